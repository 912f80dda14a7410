//! Notices for programs: one JSON object a line.

use std::{
    io::{self, Write},
    panic,
    time::{Duration, Instant},
};

use crate::notice::{Listener, Notice};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);

pub struct JsonLines {
    last_progress: Instant,
}

impl JsonLines {
    pub fn new() -> Self {
        // The usual message would be a line that is no JSON.
        panic::set_hook(Box::new(|panic| write(&Notice::Warning { text: format!("a bug in carolfi: {panic}") })));
        Self { last_progress: Instant::now() }
    }
}

impl Listener for JsonLines {
    fn receive(&mut self, notice: &Notice) {
        if let Notice::Progress(count) = notice {
            if count.done > 0 && !count.last && self.last_progress.elapsed() < PROGRESS_EVERY {
                return;
            }
            self.last_progress = Instant::now();
        }
        write(notice);
    }
}

/// In one call, so that processes which share the stream do not mix their lines.
fn write(notice: &Notice) {
    if let Ok(line) = serde_json::to_string(notice) {
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }
}
