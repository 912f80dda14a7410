//! Keeps the values of secret variables out of a pack. Records are redacted; what cannot be changed is refused.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::{
    members::{Content, Kind, Members},
    secrets::{Secrets, refuse},
};
use crate::{
    sys::{interrupt, mapping::map_file},
    text::counted,
};

const REDACTED: &str = "redacted";
/// With these a message begins to quote an output.
const QUOTES: [&str; 2] = [": expected ", "; compareCmd said: "];
const IN_OUTPUT: &str = "it holds the value of a secret variable";
const IN_RECORDS: &str = "redacted: they quote a secret variable";

pub fn apply(members: &mut Members) -> Result<()> {
    let Some(secrets) = Secrets::of_environment()? else { return Ok(()) };
    let mut outputs = vec![];
    for (name, member) in &mut members.all {
        interrupt::check()?;
        let source = member.source().unwrap_or(name).to_owned();
        let cannot_read = || format!("cannot read {}", source.display());
        if member.kind == Kind::Records && name.extension().is_some_and(|extension| extension == "jsonl") {
            // Not mapped, since a campaign that is running may shorten it.
            let mut lines = fs::read(&source).with_context(cannot_read)?;
            lines.truncate(member.bytes() as usize);
            let (lines, changed) = redact_lines(&lines, &secrets)?;
            if changed > 0 {
                let part = format!("parts of {} in {}", counted(changed, "record"), source.display());
                members.left_out.insert((IN_RECORDS, part.into()));
                members.copied.push(source.clone());
                member.content = Content::Text(lines);
            }
        }
        let mapped;
        let bytes = match &member.content {
            Content::File(path, _) if !members.vouched_for.contains(path) => {
                mapped = map_file(path).with_context(cannot_read)?;
                &mapped[..mapped.len().min(member.bytes() as usize)]
            }
            Content::Text(text) => text,
            _ => continue,
        };
        if member.kind != Kind::SavedOutput {
            check(member.kind, &source, bytes, &secrets)?;
        } else if secrets.has_fragment_in(bytes) {
            outputs.push(name.clone());
            members.left_out.insert((IN_OUTPUT, source));
        }
    }
    for name in outputs {
        members.all.remove(&name);
    }
    Ok(())
}

fn check(kind: Kind, path: &Path, bytes: &[u8], secrets: &Secrets) -> Result<()> {
    let mut names = secrets.held_in(bytes);
    if kind == Kind::Records && path.ends_with("header.json") {
        add_quoted(&serde_json::from_slice(bytes)?, secrets, &mut names);
    }
    let remedy = match kind {
        Kind::Input | Kind::DebugFile | Kind::Configuration | Kind::Added => {
            "Leave it out with --without, or name it with --add to pack it anyway"
        }
        Kind::Program => "Make the campaign again with a build that lacks it, or name it with --add to pack it anyway",
        Kind::OldLog => "Move that run's folder out of the logs",
        _ => {
            "A pack needs that file as it is, so make the campaign again without the secret, or pack only the others, as LOGS@ID"
        }
    };
    refuse(names, &format!("{} ({})", path.display(), kind.name()), remedy)
}

/// A header's doubts may quote the output of a control.
fn add_quoted<'a>(value: &Value, secrets: &'a Secrets, names: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => {
            names.extend(quote_start(text).into_iter().flat_map(|at| secrets.quoted_in(&text[at..])))
        }
        Value::Array(items) => items.iter().for_each(|item| add_quoted(item, secrets, names)),
        Value::Object(fields) => fields.values().for_each(|field| add_quoted(field, secrets, names)),
        _ => {}
    }
}

fn quote_start(text: &str) -> Option<usize> {
    QUOTES.iter().filter_map(|start| text.find(start)).min()
}

/// Also gives how many lines have changed.
fn redact_lines(lines: &[u8], secrets: &Secrets) -> Result<(Vec<u8>, usize)> {
    let (mut kept, mut changed) = (Vec::with_capacity(lines.len()), 0);
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        interrupt::check()?;
        let redacted = match serde_json::from_slice::<Value>(line) {
            Ok(mut record) => redact(&mut record, secrets).then(|| record.to_string()),
            // A damaged line stays one.
            Err(_) => secrets.has_fragment_in(line).then(|| REDACTED.to_owned()),
        };
        changed += usize::from(redacted.is_some());
        kept.extend(redacted.map_or_else(|| line.to_vec(), |text| (text + "\n").into_bytes()));
    }
    Ok((kept, changed))
}

/// Says whether it changed anything.
fn redact(value: &mut Value, secrets: &Secrets) -> bool {
    let mut has_changed = false;
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| has_changed |= redact(item, secrets)),
        Value::Object(fields) => {
            has_changed = redact_fault(fields, secrets);
            for (name, field) in fields {
                has_changed |= match (name.as_str(), field) {
                    ("first" | "reason" | "text", Value::String(message)) => redact_message(message, secrets),
                    (_, field) => redact(field, secrets),
                };
            }
        }
        _ => {}
    }
    has_changed
}

/// The whole quotation goes, since what stands beside a fragment may be more of the value.
fn redact_message(message: &mut String, secrets: &Secrets) -> bool {
    if secrets.quoted_in(message).is_empty() {
        return false;
    }
    let place = quote_start(message).map(|at| &message[..at]).filter(|place| secrets.quoted_in(place).is_empty());
    *message = place.map_or(REDACTED.to_owned(), |place| format!("{place}: {REDACTED}"));
    true
}

/// A point has parts of the registers and the stack, and is of no use without the fault's values.
fn redact_fault(fields: &mut Map<String, Value>, secrets: &Secrets) -> bool {
    let text = |name: &str| fields.get(name).and_then(Value::as_str).unwrap_or_default();
    let (before, after) = (text("before"), text("after"));
    let in_values = [before, after].iter().flat_map(hex::decode).any(|bytes| secrets.has_fragment_in(&bytes));
    let numbers = text("point").split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    let in_point = secrets.has_words_in(numbers);
    if in_values {
        // `stats` counts the faults that changed nothing.
        let after = if before == after { REDACTED.to_owned() } else { format!("{REDACTED}, changed") };
        fields.extend([("before".into(), REDACTED.into()), ("after".into(), after.into())]);
        // The bits that zeroing a value changes are that value.
        if let Some(Value::Array(bits)) = fields.get_mut("bits") {
            bits.truncate(2);
        }
    }
    if in_values || in_point {
        fields.remove("point");
    }
    in_values || in_point
}
