//! What a job tells its user while it runs, as data. `cli` installs the one listener, which prints.

use std::{
    fmt::Display,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

use serde::{Serialize, Serializer};

/// Its JSON is the output of `--progress json`, which `docs/campaigns.md` describes.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Notice<'a> {
    CampaignStarted {
        campaign: &'a str,
        seed: u64,
        /// Such as `2/3`. `None` stands for the whole campaign.
        shard: Option<String>,
        logs: String,
    },
    SectionReady {
        section: &'a str,
        engine: &'a str,
        why_engine: &'a str,
        jobs: usize,
        why_jobs: &'a str,
        baseline_seconds: f64,
        judged: String,
        notes: &'a [String],
    },
    SweepListed {
        section: &'a str,
        runs: u64,
        /// This shard's part of them, if it is not the whole campaign.
        shard_runs: Option<u64>,
        /// Those that an undisturbed run executes.
        instructions: u64,
        model: &'a str,
        fault_count: u32,
    },
    Doubt {
        section: &'a str,
        kind: &'a str,
        text: &'a str,
    },
    Progress(&'a Count),
    SectionFinished {
        section: &'a str,
        counts: Counts,
        /// Only where a success is defined.
        #[serde(skip_serializing_if = "Option::is_none")]
        successes: Option<u64>,
        /// How much it has checked itself, in figures and in words.
        checked: serde_json::Value,
        text: String,
    },
    /// The campaign is cut short, and can be resumed.
    Stopped {
        recorded: u64,
        planned: u64,
    },
    Info {
        text: String,
    },
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    /// This and the next two end a command. `status` is its exit status.
    Finished {
        status: u8,
    },
    Interrupted {
        status: u8,
    },
    Error {
        status: u8,
        text: String,
    },
}

/// How far a task has come.
#[derive(Serialize)]
pub struct Count {
    pub task: String,
    pub done: u64,
    pub total: u64,
    /// For people.
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
    /// The task has ended, whether or not it reached its total.
    pub last: bool,
}

/// Runs by the name of their outcome.
pub struct Counts(pub Vec<(&'static str, u64)>);

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

/// Such as `12 masked, 3 sdc`.
impl Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let seen = self.0.iter().filter(|(_, count)| *count > 0);
        f.write_str(&seen.map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", "))
    }
}

/// It gets one notice at a time, and must send none.
pub trait Listener: Send {
    fn receive(&mut self, notice: &Notice);
}

static LISTENER: OnceLock<Mutex<Box<dyn Listener>>> = OnceLock::new();

/// Only the first call counts. Notices before it are dropped.
pub fn listen(listener: Box<dyn Listener>) {
    let _ = LISTENER.set(Mutex::new(listener));
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn send(notice: &Notice) {
    if let Some(listener) = LISTENER.get() {
        lock(listener).receive(notice);
    }
}

/// A notice of what the job is doing.
pub fn info(text: impl Display) {
    send(&Notice::Info { text: text.to_string() });
}

/// A notice that results may be wrong or useless.
pub fn warning(text: impl Display) {
    send(&Notice::Warning { text: text.to_string() });
}

/// A notice of what a reader of the results should know.
pub fn note(text: impl Display) {
    send(&Notice::Note { text: text.to_string() });
}

/// Sends a task's count at its start, at each step, and when it is dropped. One task runs at a time.
pub struct Progress(Mutex<Count>);

impl Progress {
    pub fn new(task: &str, total: u64) -> Self {
        Self::start(task, total, None)
    }

    /// For a task whose steps are runs. `counts` are those on record before it.
    pub fn of_runs(task: &str, total: u64, counts: Counts) -> Self {
        Self::start(task, total, Some(counts))
    }

    fn start(task: &str, total: u64, counts: Option<Counts>) -> Self {
        let count = Count { task: task.to_owned(), done: 0, total, text: String::new(), counts, last: false };
        send(&Notice::Progress(&count));
        Self(Mutex::new(count))
    }

    /// Counts one more step. `text` is shown beside the count.
    pub fn advance(&self, text: impl Display) {
        self.step(text.to_string(), None);
    }

    /// Counts one more run.
    pub fn advance_to(&self, counts: Counts) {
        self.step(counts.to_string(), Some(counts));
    }

    /// For an owner that cannot tell when it will be dropped. Only the first call counts.
    pub fn finish(&self) {
        let mut count = lock(&self.0);
        if !std::mem::replace(&mut count.last, true) {
            send(&Notice::Progress(&count));
        }
    }

    fn step(&self, text: String, counts: Option<Counts>) {
        let mut count = lock(&self.0);
        count.done += 1;
        count.text = text;
        count.counts = counts;
        send(&Notice::Progress(&count));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}
