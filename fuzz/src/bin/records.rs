//! A campaign's `header.json`, a NUL, and its `runs.jsonl`.
#![no_main]

use std::fs;

use carolfi::store::{layout::Part, record::Shard};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let logs = tempfile::tempdir().unwrap();
    let (header, runs) = carolfi_fuzz::two_files(data);
    let part = Part::new(logs.path(), "campaign", Shard::default());
    fs::create_dir_all(&part.0).unwrap();
    fs::write(part.header(), header).unwrap();
    fs::write(part.runs(), runs).unwrap();
    let _ = carolfi_fuzz::analyse(&[logs.path().into()]);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    carolfi_fuzz::mutate_text(data, size, room, seed)
});
