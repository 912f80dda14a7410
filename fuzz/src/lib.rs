//! What the targets share.

use std::{io, path::PathBuf};

use anyhow::Result;
use carolfi::{
    report::{
        comparison::Comparison,
        export::{self, Sheet},
        groups::{By, Grouping},
        page, table,
        tally::{FAILURES, Tally},
        tolerance::Rescoring,
    },
    store::read::Results,
};
use clap::ValueEnum;
use libfuzzer_sys::fuzzer_mutate;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

const EXTREMES: &str = "0 -1 2147483647 4294967295 9223372036854775807 18446744073709551615 1.7e308 -1.7e308 5e-324 \
                        1e-200 1e200 NaN inf null";

/// Half of the time, puts an extreme number in the place of one in the text. Random bytes seldom spell those.
pub fn mutate_text(data: &mut [u8], size: usize, room: usize, seed: u32) -> usize {
    let mut random = SmallRng::seed_from_u64(seed.into());
    let in_number = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let starts: Vec<_> = (1..size).filter(|&at| in_number(&data[at]) && b" :=[,/".contains(&data[at - 1])).collect();
    let extremes: Vec<_> = EXTREMES.split(' ').collect();
    let chosen = starts.choose(&mut random).zip(extremes.choose(&mut random));
    let Some((&start, extreme)) = chosen.filter(|_| random.random()) else { return fuzzer_mutate(data, size, room) };
    let end = start + data[start..size].iter().take_while(|byte| in_number(byte)).count();
    let text = [&data[..start], extreme.as_bytes(), &data[end..size]].concat();
    let size = text.len().min(room);
    data[..size].copy_from_slice(&text[..size]);
    size
}

/// Splits an input that holds two files at its first NUL.
pub fn two_files(data: &[u8]) -> (&[u8], &[u8]) {
    let mut files = data.splitn(2, |&byte| byte == 0);
    (files.next().unwrap_or_default(), files.next().unwrap_or_default())
}

/// Does what `runs`, `stats`, `report` and `compare` do, since a damaged number fails there and not in its parser.
pub fn analyse(paths: &[PathBuf]) -> Result<()> {
    let results = Results::open(paths)?;
    let mut groupings: Vec<_> = By::value_variants().iter().map(|&by| Grouping::new(&[by])).collect();
    let (mut total, mut rescoring) = (Tally::default(), Rescoring::new(0.01));
    let (fields, mut sheet) = (export::run_fields()?, Sheet::new(io::sink(), export::run_columns()?)?);
    results.each(|mut run| {
        export::write_run(&mut io::sink(), &run, &fields)?;
        rescoring.apply(&mut run);
        total.add(&run.record);
        groupings.iter_mut().for_each(|grouping| grouping.add(&run));
        sheet.add(&export::run_json(&run)?)
    })?;
    let groups: Vec<_> = groupings.iter().flat_map(Grouping::groups).collect();
    let rows: Vec<_> = groups.iter().take(4).map(|group| (&*group.name, group.tally.clone())).collect();
    table::outcomes("group", &rows, &total, true);
    page::render(&results, None)?;
    let comparison = Comparison::new(&results, &results, FAILURES.into())?;
    let _ = (comparison.to_text(), comparison.to_json());
    Ok(())
}
