//! What the targets share.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::Result;
use carolfi::{
    report::{
        comparison::{self, Comparison},
        export::{self, Sheet},
        groups::{By, Dimension},
        overview::{Overview, Question},
        page,
        tolerance::Rule,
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
    let fields = export::run_fields()?;
    let mut sheet = Sheet::new(io::sink(), export::run_columns()?)?;
    results.each(|run, experiment| {
        export::write_run(&mut io::sink(), &run, experiment, &fields)?;
        sheet.add(&export::run_json(&run, experiment)?)
    })?;
    for rule in [None, Rule::new(Some(0.01), None), Rule::new(None, Some("^e".into()))] {
        // A rule is refused for most results.
        let by = By::value_variants().iter().copied().map(Dimension::Field).collect();
        let question = Question { by, rule, outcomes: vec![], limits: "sdc=5".parse().into_iter().collect() };
        let Ok(mut overview) = Overview::new(&results, question) else { continue };
        overview.keep_first(4);
        let _ = (overview.to_table(), overview.to_json());
    }
    page::render(&results, None)?;
    let side = (&results, Path::new("logs"));
    let comparison = Comparison::new(side, side, &[], Some(10.0))?;
    let _ =
        (comparison::to_text(&comparison, 10), comparison::to_json(&comparison), comparison::to_svg(&comparison, 10));
    Ok(())
}
