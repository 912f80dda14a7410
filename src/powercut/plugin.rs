//! Serves the pytest plugin, which started this process and runs the workload and the checks in its own.
//!
//! Each message is one line of JSON. The plugin's first line says that it may be traced. After `Record` it runs the
//! workload, appends each promise to the file, and then a zero byte. It answers `Check` with a list of messages and
//! nulls.

use std::{
    fs::File,
    io::{BufRead, Write},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, ensure};
use nix::unistd::getppid;
use serde::Serialize;

use super::{
    Exploration, Options,
    check::{Check, Verdict},
    explore, recorder,
    report::{self, Report},
    scratch::Scratch,
};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Message<'a> {
    Record {
        root: &'a Path,
        promises: &'a Path,
    },
    /// Each is a folder, and how many bytes of the file of promises were there at its cut.
    Check {
        states: Vec<(&'a Path, usize)>,
    },
    Report {
        report: &'a Report,
        text: String,
        broken: Vec<BrokenState<'a>>,
    },
    Mistake {
        message: &'a str,
    },
}

#[derive(Serialize)]
struct BrokenState<'a> {
    cut_after: String,
    state: String,
    message: &'a str,
}

struct Channel<R, W> {
    input: R,
    output: W,
}

impl<R: BufRead, W: Write> Channel<R, W> {
    fn send(&mut self, message: &Message) -> Result<()> {
        self.output.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
        Ok(self.output.flush()?)
    }

    fn receive(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.input.read_line(&mut line)? > 0, "the pytest plugin went away");
        Ok(line)
    }
}

/// One job talks to the plugin while the others build their states.
struct Plugin<R, W>(Mutex<Channel<R, W>>);

impl<R, W> Plugin<R, W> {
    fn channel(&self) -> MutexGuard<'_, Channel<R, W>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: BufRead + Send, W: Write + Send> Check for Plugin<R, W> {
    fn judge(&self, states: &[(PathBuf, &[u8])]) -> Result<Vec<Verdict>> {
        let mut channel = self.channel();
        channel.send(&Message::Check {
            states: states.iter().map(|(place, printed)| (&**place, printed.len())).collect(),
        })?;
        let verdicts: Vec<Verdict> = serde_json::from_str(&channel.receive()?).unwrap_or_default();
        ensure!(verdicts.len() == states.len(), "the pytest plugin's answer makes no sense; install carolfi again");
        Ok(verdicts)
    }

    /// Waking the other process costs as much as a small check.
    fn batch(&self) -> usize {
        32
    }
}

pub fn serve(options: &Options, input: impl BufRead + Send, output: impl Write + Send) -> Result<()> {
    let plugin = Plugin(Mutex::new(Channel { input, output }));
    let send = |message: &Message| plugin.channel().send(message);
    let scratch = Scratch::new(options.scratch.as_deref())?;
    let root = scratch.root();
    let promises = scratch.beside_root("promises");
    File::create(&promises)?;
    plugin.channel().receive()?;
    let ready = || send(&Message::Record { root: &root, promises: &promises });
    let record = recorder::running_process(getppid(), &root, &promises, ready)?;
    match explore(&record, &plugin, &scratch, options)? {
        Exploration::Mistake(message) => send(&Message::Mistake { message: &message }),
        Exploration::Done(report, broken) => {
            let broken = broken.iter().map(|broken| BrokenState {
                cut_after: report::cut_after(&record, &broken.state),
                state: report::summary(&record, &broken.state),
                message: &broken.message,
            });
            send(&Message::Report { report: &report, text: report.to_string(), broken: broken.collect() })
        }
    }
}
