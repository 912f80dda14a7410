//! Finds promises that may have been made before they arrived. A sync in between would hide what breaks them.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, Metadata},
    os::unix::fs::FileTypeExt,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{calls::descriptor, elsewhere::Key};
use crate::tracer::{Spawn, Tid};

/// A program that prints more than this through pipes is passing on data.
const MOST_LINES: usize = 1_000_000;
/// No standard library's buffer is smaller.
const SMALLEST_BUFFER: usize = 1024;

#[derive(Default)]
struct Process {
    parent: Option<usize>,
    syncs_before_start: usize,
    has_synced: bool,
    /// It or a descendant.
    family_has_synced: bool,
}

/// Who wrote a line other than to the terminal.
struct Origin {
    process: usize,
    /// Any process synced while it ran, before it wrote the line.
    follows_sync: bool,
    name: String,
}

#[derive(Default)]
pub struct Lateness {
    processes: Vec<Process>,
    threads: HashMap<Tid, usize>,
    syncs: usize,
    lines: HashMap<u64, usize>,
    origins: Vec<Origin>,
    /// For each pipe, the processes whose output went into it, directly or through further pipes.
    pipes: HashMap<Key, BTreeSet<usize>>,
    /// Why, and the remedy.
    pub found: Option<String>,
}

impl Lateness {
    pub fn note_spawn(&mut self, parent: Tid, child: Tid, kind: Spawn) {
        let parent = self.process(parent);
        let process = if kind == Spawn::Thread { parent } else { self.add(Some(parent)) };
        self.threads.insert(child, process);
    }

    pub fn note_sync(&mut self, tid: Tid) {
        self.syncs += 1;
        let mut next = Some(self.process(tid));
        next.inspect(|&own| self.processes[own].has_synced = true);
        while let Some(process) = next.map(|index| &mut self.processes[index]) {
            process.family_has_synced = true;
            next = process.parent;
        }
    }

    /// For a write to the standard output or error, where that is neither the terminal nor under the root.
    pub fn note_output(&mut self, tid: Tid, destination: &Metadata, text: &[u8]) {
        let process = self.process(tid);
        if !destination.is_file() {
            let upstream = self.upstream(tid);
            self.pipes.entry(destination.into()).or_default().extend(upstream.into_iter().chain([process]));
        }
        if self.lines.len().max(self.origins.len()) < MOST_LINES {
            let follows_sync = self.syncs > self.processes[process].syncs_before_start;
            for line in lines(text) {
                self.lines.entry(xxh3_64(line)).or_insert(self.origins.len());
            }
            self.origins.push(Origin { process, follows_sync, name: name(tid) });
        }
    }

    /// For a write to the terminal.
    pub fn note_print(&mut self, tid: Tid, text: &[u8]) {
        if self.found.is_some() {
            return;
        }
        let printer = self.process(tid);
        let has_synced = |process: usize| process != printer && self.processes[process].family_has_synced;
        let is_late = |origin: &&Origin| {
            let waited = origin.process != printer && origin.follows_sync && !self.processes[printer].has_synced;
            waited || has_synced(origin.process)
        };
        let mut origins = lines(text).filter_map(|line| Some(&self.origins[*self.lines.get(&xxh3_64(line))?]));
        let source = origins.find(is_late).map(|origin| origin.name.as_str());
        let source = source.or_else(|| self.upstream(tid).into_iter().any(has_synced).then_some("another program"));
        if let Some(source) = source {
            self.found = Some(format!(
                "{} passes on what {source} printed, and through a pipe or a file a promise arrives late. Let the \
                 program that saves print straight to the workload's standard output",
                name(tid)
            ));
        } else if self.syncs > 0 && text.len() >= SMALLEST_BUFFER && text.contains(&b'\n') && !text.ends_with(b"\n") {
            self.found = Some(format!("{} prints only when its buffer is full. Flush after each promise", name(tid)));
        }
    }

    /// The processes whose output reaches the thread's standard input.
    fn upstream(&self, tid: Tid) -> BTreeSet<usize> {
        let input = (!self.pipes.is_empty()).then(|| fs::metadata(descriptor(tid, 0)).ok()).flatten();
        let pipe = input.filter(|input| input.file_type().is_fifo());
        pipe.and_then(|pipe| self.pipes.get(&(&pipe).into())).cloned().unwrap_or_default()
    }

    /// Threads that were not seen to start are those of the first process.
    fn process(&mut self, tid: Tid) -> usize {
        if self.processes.is_empty() {
            self.add(None);
        }
        self.threads.get(&tid).copied().unwrap_or(0)
    }

    fn add(&mut self, parent: Option<usize>) -> usize {
        self.processes.push(Process { parent, syncs_before_start: self.syncs, ..Process::default() });
        self.processes.len() - 1
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

fn name(tid: Tid) -> String {
    format!("`{}`", String::from_utf8_lossy(fs::read(tid.proc("comm")).unwrap_or_default().trim_ascii()))
}
