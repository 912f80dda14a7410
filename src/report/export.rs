//! Runs and groups as JSON and CSV.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use anyhow::Result;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::{Value, json};

use crate::{
    outcome::{Outcome, Severity},
    store::{format::faults_of, read::Run, record::Record},
};

/// Rows of JSON values as CSV that a spreadsheet opens safely. A column is a path of fields, such as `severity/unit`.
pub struct Sheet<W: Write> {
    writer: csv::Writer<W>,
    columns: Vec<String>,
}

impl<W: Write> Sheet<W> {
    pub fn new(out: W, columns: Vec<String>) -> Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(columns.iter().map(|column| title(column))).map_err(cause)?;
        Ok(Self { writer, columns })
    }

    pub fn add(&mut self, row: &Value) -> Result<()> {
        let cells = self.columns.iter().map(|column| match column.split('/').fold(row, |value, field| &value[field]) {
            // Bare digits would be read as a number, and rounded.
            Value::String(digits) if (column == "before" || column == "after") && !digits.is_empty() => {
                format!("0x{digits}")
            }
            value => cell(value),
        });
        self.writer.write_record(cells).map_err(cause)
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}

fn title(column: &str) -> String {
    match column.split_once('/') {
        Some(("tags", name)) => format!("tag:{name}"),
        // `line` is taken: it is the number alone, and may be that of a declaration.
        Some(("keys", "line")) => "statement".into(),
        Some(("keys" | "outcomes", rest)) => rest.replace(['/', '-'], "_"),
        _ => column.replace(['/', '-'], "_"),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(cell).collect::<Vec<_>>().join(" | ")
        }
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        Value::Object(pairs) => {
            let pairs = pairs.iter().map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
            cell(&Vec::from_iter(pairs).join(", ").into())
        }
        other => other.to_string(),
    }
}

/// Keeps a closed pipe recognisable.
fn cause(error: csv::Error) -> anyhow::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe => io::Error::from(cause.kind()).into(),
        _ => error.into(),
    }
}

/// A structure's fields in the order of their declaration.
fn fields(blank: &impl Serialize) -> Result<Vec<String>> {
    let text = serde_json::to_string(blank)?;
    let mut fields: Vec<String> =
        serde_json::from_str::<serde_json::Map<_, _>>(&text)?.into_iter().map(|(field, _)| field).collect();
    fields.sort_by_key(|field| text.find(&format!("\"{field}\":")));
    Ok(fields)
}

/// A record, with what it takes to add it up rightly.
#[derive(Serialize)]
struct Listed<'a, Faults> {
    #[serde(flatten)]
    record: &'a Record,
    experiment: &'a str,
    counted: bool,
    faults: Faults,
    tags: Option<&'a BTreeMap<String, String>>,
}

/// They come last, since scripts may find the others by their place.
const FORMAT_2_COLUMNS: [&str; 17] = [
    "origin",
    "weight",
    "doubts",
    "faults",
    "paired",
    "program",
    "progress",
    "leader",
    "rank",
    "member",
    "resume",
    "instruction",
    "instruction_at",
    "stuck_bit",
    "success",
    "critical",
    "cpu_seconds",
];

pub fn run_fields() -> Result<Vec<String>> {
    fields(&Listed {
        record: &Record::blank("", "", Outcome::Failed),
        experiment: "",
        counted: true,
        faults: (),
        tags: None,
    })
}

pub fn run_columns() -> Result<Vec<String>> {
    let mut columns = fields(&Record::blank("", "", Outcome::Failed))?;
    columns.retain(|column| column != "severity" && !FORMAT_2_COLUMNS.contains(&column.as_str()));
    columns.extend(fields(&Severity::default())?.iter().map(|field| format!("severity/{field}")));
    columns.extend(["experiment", "counted"].into_iter().chain(FORMAT_2_COLUMNS).chain(["tags"]).map(String::from));
    Ok(columns)
}

/// A row for a [`Sheet`], with null for all that CAROL-FI's formats do not hold. `faults` is filled only where the
/// other columns cannot say it all.
pub fn run_json(run: &Run, experiment: &str) -> Result<Value> {
    let record = &run.record;
    let faults = record.several_injections.as_ref().map(|_| serde_json::to_string(&faults_of(record))).transpose()?;
    let mut row = serde_json::to_value(Listed { record, experiment, counted: run.counts(), faults, tags: run.tags() })?;
    row["doubts"] = record.doubts.iter().map(|doubt| format!("{}: {}", doubt.kind, doubt.text)).collect();
    if run.setup.is_none() {
        row["model"] = json!(run.model);
        row["site"] = json!(run.site);
        for (field, value) in row.as_object_mut().into_iter().flatten() {
            if *value == "" || ["iteration", "draws", "late_draws", "doubts", "paired"].contains(&&**field) {
                *value = Value::Null;
            }
        }
    }
    Ok(row)
}

pub fn write_run(out: &mut impl Write, run: &Run, experiment: &str, fields: &[String]) -> Result<()> {
    let record = &run.record;
    if run.setup.is_some() {
        serde_json::to_writer(
            &mut *out,
            &Listed { record, experiment, counted: run.counts(), faults: faults_of(record), tags: run.tags() },
        )
    } else {
        serialize_old_style(&mut serde_json::Serializer::new(&mut *out), run, experiment, fields)
    }
    .map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}

/// As [`write_run`] lists it, but without its experiment, and with `faults` only if there are several.
pub(super) fn serialize_briefly<S: Serializer>(to: S, run: &Run, fields: &[String]) -> Result<S::Ok, S::Error> {
    if run.setup.is_none() {
        return serialize_old_style(to, run, "", fields);
    }
    let record = &run.record;
    let faults = record.several_injections.as_ref().map(|_| faults_of(record));
    Listed { record, experiment: "", counted: run.counts(), faults, tags: run.tags() }.serialize(to)
}

fn serialize_old_style<S: Serializer>(
    to: S,
    run: &Run,
    experiment: &str,
    fields: &[String],
) -> Result<S::Ok, S::Error> {
    let mut row = run_json(run, experiment).map_err(S::Error::custom)?;
    if run.record.several_injections.is_some() {
        row["faults"] = json!(faults_of(&run.record));
    }
    to.collect_map(fields.iter().map(|field| (field, &row[field])))
}

pub fn group_columns() -> Vec<String> {
    let shares = Outcome::ALL.map(|outcome| format!("outcomes/{}", outcome.name())).into_iter();
    let shares = shares.chain(["failures", "share_of_failures"].map(String::from));
    let mut columns = ["name", "runs", "injected"].map(String::from).to_vec();
    columns.extend(shares.flat_map(|share| ["count", "rate", "low", "high"].map(|field| format!("{share}/{field}"))));
    columns.extend(["unchanged", "false_alarms", "optimised_out_share", "variable", "file", "line"].map(String::from));
    columns.extend(["experiment", "notes", "section", "written_section", "program", "site", "model"].map(String::from));
    columns.extend(["successes/count", "successes/rate", "successes/low", "successes/high", "exact"].map(String::from));
    columns.extend(["count", "rate", "low", "high"].map(|field| format!("critical/{field}")));
    columns
}
