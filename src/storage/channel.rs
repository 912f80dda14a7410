//! The conversation with the pytest plugin, which started this process and runs the workload and the checks itself.
//!
//! Each message is one line of JSON. The plugin's first line says that it may be traced.

use std::{
    io::{BufRead, Write},
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::check::{self, Verdict};

const NONSENSE: &str = "the pytest plugin's answer makes no sense; install carolfi again";

/// One job talks to the plugin while the others build their states.
pub struct Channel<'a> {
    ends: Mutex<(&'a mut (dyn BufRead + Send), &'a mut (dyn Write + Send))>,
    has_read_promises: AtomicBool,
}

#[derive(Deserialize)]
struct Verdicts {
    verdicts: Vec<Verdict>,
    has_read_promises: bool,
}

impl<'a> Channel<'a> {
    pub fn open(input: &'a mut (dyn BufRead + Send), output: &'a mut (dyn Write + Send)) -> Result<Self> {
        receive::<Value>(input)?;
        Ok(Self { ends: Mutex::new((input, output)), has_read_promises: AtomicBool::new(false) })
    }

    pub fn send(&self, message: &Value) -> Result<()> {
        send(self.ends.lock().unwrap_or_else(PoisonError::into_inner).1, message)
    }

    pub fn ask<T: DeserializeOwned>(&self, message: &Value) -> Result<T> {
        let (input, output) = &mut *self.ends.lock().unwrap_or_else(PoisonError::into_inner);
        send(output, message)?;
        receive(input)
    }

    /// Each state is a folder, and how many bytes of promises it has. `link` is to lead to each in its turn.
    pub fn check(&self, states: &[(PathBuf, usize)], link: Option<&Path>) -> Result<Vec<Verdict>> {
        let answer: Verdicts = self.ask(&json!({ "kind": "check", "states": states, "link": link }))?;
        ensure!(answer.verdicts.len() == states.len(), NONSENSE);
        self.has_read_promises.fetch_or(answer.has_read_promises, Ordering::Relaxed);
        let tidy = |(verdict, (folder, _)): (Verdict, &(PathBuf, _))| Some(check::tidy(&verdict?, folder));
        Ok(answer.verdicts.into_iter().zip(states).map(tidy).collect())
    }

    pub fn has_read_promises(&self) -> bool {
        self.has_read_promises.load(Ordering::Relaxed)
    }
}

fn send(output: &mut dyn Write, message: &Value) -> Result<()> {
    output.write_all(format!("{message}\n").as_bytes())?;
    Ok(output.flush()?)
}

fn receive<T: DeserializeOwned>(input: &mut dyn BufRead) -> Result<T> {
    let mut line = String::new();
    ensure!(input.read_line(&mut line)? > 0, "the pytest plugin went away");
    serde_json::from_str(&line).context(NONSENSE)
}

/// JSON has no room for a path that is no text.
pub fn ensure_text(path: &Path) -> Result<()> {
    ensure!(path.to_str().is_some(), "{} is not UTF-8; set TMPDIR to another folder", path.display());
    Ok(())
}
