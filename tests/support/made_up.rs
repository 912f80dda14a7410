//! Campaigns with known contents, written without running anything.

use std::fs;

use carolfi::{
    config::{Launch, Settings},
    store::{
        format::header_text,
        layout::Part,
        record::{Header, Section, Shard},
    },
};
use serde_json::{Value, json};

use crate::support::Lab;

pub struct MadeUp {
    /// With the names of format 2. What it lacks is filled in as it is written.
    pub header: Value,
    pub records: Vec<Value>,
}

impl MadeUp {
    /// One section of a program that runs for a second. `digit` makes up the campaign's id and its seed.
    pub fn new(digit: char, section: &str, site: &str) -> Self {
        let campaign = "xxxxxxxx-0000-4000-8000-000000000000".replace('x', &digit.to_string());
        let population = json!({"site": site, "system_libraries": site != "variable"});
        let settings = json!({"section": section, "written_section": section, "launch": {"program": "solver"}, "population": population});
        let baseline = json!({"seconds": 1.0, "lengths": [1.0, 1.0, 1.0]});
        let section = json!({
            "settings": settings, "engine": "ptrace", "baseline": baseline, "window_end": 1.0, "environment": {},
        });
        let seed = u32::from(digit).to_string();
        Self {
            header: json!({"format": 2, "campaign": campaign, "seed": seed, "sections": [section]}),
            records: vec![],
        }
    }

    /// Adds runs with these fields.
    pub fn with(mut self, runs: usize, outcome: &str, fields: Value) -> Self {
        let campaign = self.header["campaign"].as_str().unwrap();
        let settings = &self.header["sections"][0]["settings"];
        for iteration in (self.records.len() + 1..).take(runs) {
            let mut record = json!({
                "id": format!("{}-1-{iteration}", &campaign[..8]), "campaign": campaign, "section": settings["section"],
                "iteration": iteration, "engine": "ptrace", "model": "single", "site": settings["population"]["site"],
                "outcome": outcome, "before": "00", "after": "01", "population_bits": 1000, "draws": 1,
                "late_draws": 0, "finished": "2026-01-01T12:00:00+00:00", "origin": "start", "weight": 1.0,
            });
            record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            self.records.push(record);
        }
        self.header["iterations"] = json!(self.records.len());
        let runs = json!(self.records.len());
        self.set("counted_until", runs)
    }

    /// Makes the runs so far a whole sweep.
    pub fn swept(self) -> Self {
        let sweep = json!({"runs": self.records.len(), "instructions": self.records.len(), "unswept_callees": [], "digest": "d"});
        self.set("sweep", sweep).set("settings/is_sweep", json!(true))
    }

    pub fn in_format_1(mut self) -> Self {
        self.header["format"] = json!(1);
        self
    }

    /// Keeps the records of these iterations.
    pub fn keeping(mut self, is_kept: impl Fn(u64) -> bool) -> Self {
        self.records.retain(|record| is_kept(record["iteration"].as_u64().unwrap()));
        self
    }

    /// Sets a field of the section, such as `settings/window_end`.
    pub fn set(mut self, path: &str, value: Value) -> Self {
        *path.split('/').fold(&mut self.header["sections"][0], |object, field| &mut object[field]) = value;
        self
    }

    pub fn write(&self, lab: &Lab, logs: &str) -> Part {
        self.write_shard(lab, logs, "1/1")
    }

    pub fn write_shard(&self, lab: &Lab, logs: &str, shard: &str) -> Part {
        let mut header = self.whole_header();
        header["shard"] = json!(shard);
        let shard: Shard = shard.parse().unwrap();
        let mut records = self.records.clone();
        records.retain(|record| shard.holds(record["iteration"].as_u64().unwrap()));
        if header["format"] == 1 {
            let section = &mut header["sections"][0];
            section["doubt"] = section["failed_control"].take();
            section["settings"]["output_file"] = Value::Null;
            section["settings"]["detect_exit_code"] = Value::Null;
            for record in &mut records {
                record.as_object_mut().unwrap().retain(|field, _| !["origin", "weight"].contains(&&**field));
            }
        }
        let part = Part::new(&lab.path(logs), header["campaign"].as_str().unwrap(), shard);
        fs::create_dir_all(&part.0).unwrap();
        fs::write(part.header(), header.to_string()).unwrap();
        fs::write(part.runs(), records.iter().map(|record| format!("{record}\n")).collect::<String>()).unwrap();
        part
    }

    fn whole_header(&self) -> Value {
        let settings = Settings { launch: Some(Launch::default()), ..Settings::default() };
        let blank = Header { sections: vec![Section { settings, ..Section::default() }], ..Header::default() };
        let mut blank: Value = serde_json::from_str(&header_text(&blank).unwrap()).unwrap();
        blank["resumed"] = json!([blank["started"]]);
        let mut header = self.header.clone();
        header.as_object_mut().unwrap().entry("resumed").or_insert(json!([]));
        fill(&mut header, &blank);
        header
    }
}

/// Adds the fields that `value` lacks. A blank list's first item stands for all.
fn fill(value: &mut Value, blank: &Value) {
    match (value, blank) {
        (Value::Object(fields), Value::Object(blanks)) => {
            blanks.iter().for_each(|(name, blank)| fill(fields.entry(name).or_insert_with(|| blank.clone()), blank))
        }
        (Value::Array(items), _) => items.iter_mut().for_each(|item| fill(item, &blank[0])),
        _ => {}
    }
}
