//! Headers and records as they are stored, which `docs/records.md` describes. No stored type leaves this folder.

mod convert;
mod names;
mod v1;
mod v2;

use std::{fs, path::Path, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::convert::{Load, Store};
use super::record::{FORMAT, Header, Record, WEIGHTS};
use crate::{
    sampling::{Balance, Miss},
    trial::LeaderLength,
};

/// Inside a string its quotes would be escaped, so these are found only as fields' names.
static ORIGIN: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""origin":"#));
static WEIGHT: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""weight":"#));

impl Header {
    /// In any format.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let damaged = || format!("{} is damaged; restore it from a copy", path.display());
        let Version { format } = serde_json::from_slice(&text).with_context(damaged)?;
        ensure!(format <= FORMAT, "{} is in format {format}, which needs a newer carolfi", path.display());
        ensure!(format > 0, damaged());
        let header = match format {
            1 => serde_json::from_slice(&text).map(v1::Header::load),
            _ => serde_json::from_slice(&text).map(v2::Header::load),
        };
        let header = header.with_context(damaged)?;
        ensure!(header.sections.iter().flat_map(|stored| &stored.balance).all(Balance::is_sound), damaged());
        Ok(header)
    }
}

/// The content of `header.json`, in the current format.
pub fn header_text(header: &Header) -> Result<String> {
    Ok(serde_json::to_string_pretty(&v2::Header::store(Header { format: FORMAT, ..header.clone() }))?)
}

/// One line of `runs.jsonl`. A resumed campaign has lines of both formats, and only those of format 2 have `origin` and `weight`.
pub fn parse_record(line: &[u8]) -> Result<Record> {
    let text = str::from_utf8(line)?;
    // A damaged record of format 2 must not pass for one of format 1.
    let record = match ORIGIN.find(line).or_else(|| WEIGHT.find(line)) {
        None => serde_json::from_str::<v1::Record>(text)?.load(),
        Some(_) => serde_json::from_str::<v2::Record>(text)?.load(),
    };
    check(&record).map(|()| record)
}

/// Without the fields that are null. A line without its newline is torn, and is no record.
pub fn record_line(record: &Record) -> Result<Vec<u8>> {
    fn drop_nulls(object: &mut Value) {
        object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    }
    check(record)?;
    let mut fields = serde_json::to_value(v2::Record::store(record.clone()))?;
    drop_nulls(&mut fields);
    fields.get_mut("faults").and_then(Value::as_array_mut).into_iter().flatten().for_each(drop_nulls);
    let mut line = serde_json::to_vec(&fields)?;
    line.push(b'\n');
    Ok(line)
}

/// One line of `leaders.jsonl`.
pub fn leader_line(length: LeaderLength) -> Result<String> {
    Ok(serde_json::to_string(&v2::LeaderLength::store(length))? + "\n")
}

pub fn parse_leader(line: &[u8]) -> Result<LeaderLength> {
    Ok(serde_json::from_slice::<v2::LeaderLength>(line)?.load())
}

/// One line of `misses-N.jsonl`, for an iteration and the index of one of its draws.
pub fn miss_line((iteration, draw, miss): (u64, u32, Miss)) -> Result<String> {
    Ok(serde_json::to_string(&(iteration, draw, names::Miss::store(miss)))? + "\n")
}

pub fn parse_miss(line: &[u8]) -> Result<(u64, u32, Miss)> {
    let (iteration, draw, miss): (_, _, names::Miss) = serde_json::from_slice(line)?;
    Ok((iteration, draw, miss.load()))
}

/// A record's `faults`, even where it stores no list.
pub fn faults_of(record: &Record) -> impl Serialize + use<> {
    Vec::<v2::Injection>::store(record.injections())
}

fn check(Record { id, weight, .. }: &Record) -> Result<()> {
    ensure!(WEIGHTS.contains(weight), "run {id} has the weight {weight}, which is not within {WEIGHTS:?}");
    Ok(())
}
