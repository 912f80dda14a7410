//! A file-system suite's log, a NUL, and stress-ng's metrics. Every suite's reader gets them; no suite is run.
#![no_main]

use std::{fs, os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use carolfi::fscheck::{Baseline, Options, Profile, suites};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (text, metrics) = carolfi_fuzz::two_files(data);
    let log = folder.path().join("step.log");
    fs::write(&log, text).unwrap();
    fs::write(log.with_extension("yaml"), metrics).unwrap();
    let options = Options {
        dir: folder.path().into(),
        baseline: Baseline::None,
        out: None,
        profile: Profile::Smoke,
        only: vec![],
        seed: 1,
        fsx_ops: 4,
        stress_ops: 4,
        pjdfstest_groups: vec![],
        limit: Duration::ZERO,
    };
    let mut steps = suites::plan(&options);
    steps.dedup_by_key(|step| step.suite);
    let status = [None, Some(0), Some(1), Some(3)][data.len() % 4].map(|code| ExitStatus::from_raw(code << 8));
    for step in steps {
        step.read(&log, status, &options).unwrap();
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    carolfi_fuzz::mutate_text(data, size, room, seed)
});
