//! CAROL-FI's summary log, a NUL, and a run's flipvalue log.
#![no_main]

use std::fs;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (summary, flip) = carolfi_fuzz::two_files(data);
    let paths = ["logs", "summary-carolfi.log"].map(|name| folder.path().join(name));
    let run = paths[0].join("section/sdcs/2026_01_01/id-2026_01_01_12_00_00");
    fs::create_dir_all(&run).unwrap();
    fs::write(run.join("carolfi-flipvalue-id.log"), flip).unwrap();
    fs::write(&paths[1], summary).unwrap();
    let _ = carolfi_fuzz::analyse(&paths);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    carolfi_fuzz::mutate_text(data, size, room, seed)
});
