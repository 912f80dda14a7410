//! A configuration file. It is only parsed: nothing that it names is run.
#![no_main]

use std::path::Path;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Err(error) = carolfi::config::parse(data, "x.conf", Path::new("/nowhere"), &Default::default()) {
        assert!(error.to_string().starts_with("x.conf"), "an error without its place: {error:#}");
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    carolfi_fuzz::mutate_text(data, size, room, seed)
});
