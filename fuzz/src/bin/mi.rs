//! A line of GDB/MI output.
#![no_main]

use carolfi::mi::{Record, parse, quote};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    parse(data);
    let text = String::from_utf8_lossy(data).into_owned();
    assert_eq!(parse(format!("~{}", quote(&text)).as_bytes()), Some(Record::Console(text)));
});
