//! Commands sent to one GDB, and the answers and events that come back.

use std::{
    collections::VecDeque,
    fmt,
    io::{Read, Write},
    os::fd::AsFd,
    process::{ChildStdin, ChildStdout},
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};

use super::{Record, Value, parse, quote};
use crate::sys::interrupt;

const MAX_LINE: usize = 64 << 20;
/// A command that changes nothing, and works while the target runs.
const PING: &str = "-list-target-features";
const MAX_TRANSCRIPT: usize = 1 << 20;
/// How often a wait looks for Ctrl-C.
const GLANCE: Duration = Duration::from_millis(50);

/// GDB died, stopped answering or lost its target. The session is of no more use.
#[derive(Debug)]
pub struct Lost(pub String);

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lost {}

#[derive(Debug)]
pub struct Reply {
    pub fields: Value,
    pub console: String,
    /// The command set the target running, so a `stopped` event will follow.
    pub is_running: bool,
}

#[derive(Debug)]
pub struct Event {
    pub class: String,
    pub fields: Value,
}

pub struct Session {
    input: ChildStdin,
    output: ChildStdout,
    unread: VecDeque<u8>,
    /// How many of the unread bytes are known to hold no line end.
    searched: usize,
    token: u64,
    /// Of the last command that GDB has answered.
    answered: u64,
    /// Of the last command whose answer nobody waits for.
    sent: Option<u64>,
    events: VecDeque<Event>,
    /// How long GDB may take over one command.
    pub patience: Duration,
    /// GDB's latest warning or error.
    pub last_log: String,
    /// The first library whose format GDB did not know.
    pub unreadable_library: Option<String>,
    /// GDB has closed its pipes.
    pub has_ended: bool,
    /// GDB has let a child of the program go, for which it has no event.
    pub has_detached_child: bool,
    /// Both sides of the conversation, up to a limit, while it is `Some`.
    pub transcript: Option<String>,
}

impl Session {
    pub fn new(input: ChildStdin, output: ChildStdout, patience: Duration) -> Self {
        Self {
            input,
            output,
            unread: VecDeque::new(),
            searched: 0,
            token: 0,
            answered: 0,
            sent: None,
            events: VecDeque::new(),
            patience,
            last_log: String::new(),
            unreadable_library: None,
            has_ended: false,
            has_detached_child: false,
            transcript: None,
        }
    }

    fn write(&mut self, command: &str) -> Result<()> {
        self.token += 1;
        let line = format!("{}{command}\n", self.token);
        self.note(line.as_bytes());
        Ok(self.input.write_all(line.as_bytes()).map_err(|_| self.died())?)
    }

    /// Does not wait for the answer. A refusal fails a later wait.
    pub fn send(&mut self, command: &str) -> Result<()> {
        self.write(command)?;
        self.sent = Some(self.token);
        // GDB answers `^running` before it resumes the target. Only its next answer shows that it has done so.
        self.write(PING)
    }

    /// GDB has not yet been seen to finish all its commands.
    pub fn is_busy(&self) -> bool {
        self.answered < self.token
    }

    /// Fails unless GDB still answers. All its earlier events have then arrived.
    pub fn ping(&mut self) -> Result<()> {
        self.call(PING).map(drop)
    }

    /// The inner error is GDB's reason for refusing the command.
    pub fn attempt(&mut self, command: &str) -> Result<Result<Reply, String>> {
        self.write(command)?;
        let until = Instant::now() + self.patience;
        let mut console = String::new();
        loop {
            match self.record(until)? {
                None => {
                    let seconds = self.patience.as_secs();
                    return Err(Lost(format!("GDB did not answer `{command}` within {seconds} s")).into());
                }
                Some(Record::Console(text)) if console.len() < MAX_LINE => console += &text,
                Some(Record::Answer { token, class, fields }) if token == Some(self.token) => {
                    return Ok(match class.as_str() {
                        "error" => Err(fields.text("msg").unwrap_or_default().to_owned()),
                        _ => Ok(Reply { fields, console, is_running: class == "running" }),
                    });
                }
                Some(_) => {}
            }
        }
    }

    /// For a command that only a broken GDB or target refuses.
    pub fn call(&mut self, command: &str) -> Result<Reply> {
        Ok(self.attempt(command)?.map_err(|reason| Lost(format!("GDB refused `{command}`: {reason}")))?)
    }

    /// Runs a line as if it were typed at GDB's prompt.
    pub fn console(&mut self, line: &str) -> Result<Result<Reply, String>> {
        self.attempt(&format!("-interpreter-exec console {}", quote(line)))
    }

    /// The oldest event not yet taken, if one comes in time.
    pub fn event(&mut self, wait: Duration) -> Result<Option<Event>> {
        let until = Instant::now() + wait;
        while self.events.is_empty() && self.record(until)?.is_some() {}
        Ok(self.events.pop_front())
    }

    pub fn has_event(&self, class: &str) -> bool {
        self.events.iter().any(|event| event.class == class)
    }

    /// The next record. Events and log lines are also kept.
    fn record(&mut self, until: Instant) -> Result<Option<Record>> {
        while let Some(line) = self.line(until)? {
            self.note(&line);
            let record = parse(&line);
            if let Some(Record::Answer { token: Some(token), .. }) = record {
                self.answered = token;
            }
            match record {
                Some(Record::Event { class, fields }) => {
                    self.events.push_back(Event { class, fields });
                    return Ok(Some(Record::Prompt));
                }
                Some(Record::Answer { token: token @ Some(_), class, fields })
                    if token == self.sent && class == "error" =>
                {
                    let reason = fields.text("msg").unwrap_or_default();
                    return Err(Lost(format!("GDB refused a command: {reason}")).into());
                }
                Some(Record::Log(text)) if text.contains("Shared library architecture unknown") => {
                    let name = text.split(['`', '\'']).nth(1).unwrap_or("a library");
                    self.unreadable_library.get_or_insert_with(|| name.to_owned());
                }
                Some(Record::Log(text)) if !text.trim().is_empty() => text.trim().clone_into(&mut self.last_log),
                Some(Record::Console(text)) if text.starts_with("[Detaching after") => self.has_detached_child = true,
                Some(record) => return Ok(Some(record)),
                None => {}
            }
        }
        Ok(None)
    }

    fn line(&mut self, until: Instant) -> Result<Option<Vec<u8>>> {
        let mut is_late = false;
        loop {
            if let Some(end) = self.unread.range(self.searched..).position(|&byte| byte == b'\n') {
                return Ok(Some(self.unread.drain(..=std::mem::take(&mut self.searched) + end).collect()));
            }
            self.searched = self.unread.len();
            interrupt::check()?;
            if self.searched > MAX_LINE {
                return Err(Lost(format!("GDB wrote a line of over {} MiB", MAX_LINE >> 20)).into());
            }
            // The second test ends a wait for a GDB that talks without ever answering.
            if is_late || until.elapsed() > self.patience {
                return Ok(None);
            }
            let wait = until.saturating_duration_since(Instant::now()).min(GLANCE);
            let mut pipe = [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)];
            if ppoll(&mut pipe, Some(wait.into()), None).is_ok_and(|ready| ready > 0) {
                let mut chunk = [0; 16 << 10];
                match self.output.read(&mut chunk) {
                    Ok(length @ 1..) => self.unread.extend(&chunk[..length]),
                    _ => return Err(self.died().into()),
                }
            } else {
                is_late = Instant::now() >= until;
            }
        }
    }

    fn note(&mut self, line: &[u8]) {
        if let Some(transcript) = &mut self.transcript
            && transcript.len() + line.len() <= MAX_TRANSCRIPT
        {
            *transcript += &String::from_utf8_lossy(line);
        }
    }

    fn died(&mut self) -> Lost {
        self.has_ended = true;
        Lost("GDB ended unexpectedly".to_owned())
    }
}
