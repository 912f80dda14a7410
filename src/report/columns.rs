//! Runs by column, for `python/carolfi/frame.py`. Rows of JSON or CSV take several times as long to write and to parse.
//!
//! Each field gets a line `{"field", "rows", "values"}`, and then for each row the index of its value, as a
//! little-endian `u32`.

use std::{collections::HashMap, io::Write, ops::Range};

use anyhow::Result;
use serde::{
    Serialize, Serializer,
    ser::{Error as _, Impossible, SerializeMap},
};
use serde_json::Error;

use super::export;
use crate::store::read::{Experiment, Run};

/// Beyond so many, a column's values seldom repeat, and looking them up costs more than it saves.
const MOST_KNOWN_VALUES: usize = 1 << 13;

/// A value's index, and its place among the bytes of all.
type Place = (u32, Range<usize>);

#[derive(Default)]
struct Column {
    /// As JSON, each with a comma after it.
    values: Vec<u8>,
    count: u32,
    known: HashMap<Box<[u8]>, Place>,
    /// Most values are that of the row before, such as null.
    last: Place,
    rows: Vec<u8>,
}

impl Column {
    fn add(&mut self, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
        let start = self.values.len();
        serde_json::to_writer(&mut self.values, value)?;
        let text = &self.values[start..];
        let has_room = self.known.len() < MOST_KNOWN_VALUES;
        let is_repeated = *text == self.values[self.last.1.clone()];
        if !is_repeated {
            self.last = match has_room.then(|| self.known.get(text)).flatten() {
                Some(known) => known.clone(),
                None => (self.count, start..self.values.len()),
            };
        }
        self.rows.extend(self.last.0.to_le_bytes());
        if self.last.0 < self.count {
            self.values.truncate(start);
            return Ok(());
        }
        if has_room {
            self.known.insert(text.into(), self.last.clone());
        }
        self.values.push(b',');
        self.count += 1;
        Ok(())
    }

    fn write(&self, out: &mut impl Write, field: &str) -> Result<()> {
        write!(out, r#"{{"field":"{field}","rows":{},"values":["#, self.rows.len() / size_of::<u32>())?;
        out.write_all(self.values.strip_suffix(b",").unwrap_or_default())?;
        out.write_all(b"]}\n")?;
        Ok(out.write_all(&self.rows)?)
    }
}

#[derive(Default)]
pub struct Columns {
    columns: Vec<Column>,
    /// Their names are known only once all runs have been read.
    experiments: Vec<usize>,
    error: Option<Error>,
}

impl Columns {
    /// `fields` are [`export::run_fields`]. An error is kept for [`Self::write`].
    pub fn add(&mut self, run: &Run, fields: &[String]) {
        self.columns.resize_with(fields.len(), Column::default);
        self.experiments.push(run.experiment);
        let added = export::serialize_briefly(Row(self.columns.iter_mut()), run, fields);
        self.error = self.error.take().or(added.err());
    }

    pub fn write(mut self, out: &mut impl Write, fields: &[String], experiments: &[Experiment]) -> Result<()> {
        self.error.map_or(Ok(()), Err)?;
        self.columns.resize_with(fields.len(), Column::default);
        let ids = Vec::from_iter(experiments.iter().map(Experiment::id));
        for (field, mut column) in fields.iter().zip(self.columns) {
            if field == "experiment" {
                column = Column::default();
                self.experiments.iter().try_for_each(|&index| column.add(&ids[index]))?;
            }
            column.write(out, field)?;
        }
        Ok(())
    }
}

/// Takes a map, and gives each of its values to the next column.
struct Row<'a>(std::slice::IterMut<'a, Column>);

impl SerializeMap for Row<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Error> {
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.0.next().ok_or_else(|| Error::custom("a run has more fields than there are columns"))?.add(value)
    }

    fn end(self) -> Result<(), Error> {
        (self.0.len() == 0).then_some(()).ok_or_else(|| Error::custom("a run has fewer fields than there are columns"))
    }
}

macro_rules! refuse {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $result:ident;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<Self::$result, Error> {
            Err(Error::custom("a row must be a map"))
        }
    )*};
}

impl Serializer for Row<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeMap = Self;
    type SerializeSeq = Impossible<(), Error>;
    type SerializeTuple = Impossible<(), Error>;
    type SerializeTupleStruct = Impossible<(), Error>;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeStruct = Impossible<(), Error>;
    type SerializeStructVariant = Impossible<(), Error>;

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    refuse! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_str(&str) -> Ok; serialize_bytes(&[u8]) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok; serialize_i64(i64) -> Ok;
        serialize_u8(u8) -> Ok; serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok; serialize_u64(u64) -> Ok;
        serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok;
        serialize_none() -> Ok; serialize_some<T>(&T) -> Ok; serialize_unit() -> Ok;
        serialize_unit_struct(&'static str) -> Ok;
        serialize_unit_variant(&'static str, u32, &'static str) -> Ok;
        serialize_newtype_struct<T>(&'static str, &T) -> Ok;
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant;
        serialize_struct(&'static str, usize) -> SerializeStruct;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant;
    }
}
