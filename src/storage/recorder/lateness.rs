//! Finds promises that may have been made before they arrived. A sync in between would hide what breaks them.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, Metadata},
    iter::successors,
    os::unix::fs::FileTypeExt,
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{calls::descriptor, elsewhere::Key};
use crate::tracer::{Spawn, Tid};

/// A program that prints more than this through pipes is passing on data.
const MOST_LINES: usize = 1_000_000;
/// A line that another process prints amid its own words is found if it has no more words than this.
const MOST_WORDS: usize = 8;
/// No standard library's buffer is smaller.
const SMALLEST_BUFFER: usize = 1024;

#[derive(Default)]
struct Process {
    parent: Option<usize>,
    syncs_before_start: usize,
    has_synced: bool,
    /// It or a descendant.
    family_has_synced: bool,
    /// How many it wrote other than to the terminal.
    lines: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    /// Into a pipe, or the standard output into a file outside the root: it is there to be read.
    Captured,
    /// Into any other file, which is more often data or a log.
    Stored,
}

/// Who wrote a line other than to the terminal.
struct Origin {
    process: usize,
    /// Any process synced while it ran, before it wrote the line.
    follows_sync: bool,
    name: String,
    output: Output,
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

    /// For a write to the standard output or error, where that is not the terminal.
    pub fn note_output(&mut self, tid: Tid, destination: &Metadata, output: Output, text: &[u8]) {
        let process = self.process(tid);
        if !destination.is_file() {
            let upstream = self.upstream(tid);
            self.pipes.entry(destination.into()).or_default().extend(upstream.into_iter().chain([process]));
        }
        if self.lines.len().max(self.origins.len()) < MOST_LINES {
            let follows_sync = self.syncs > self.processes[process].syncs_before_start;
            for line in lines(text) {
                self.lines.entry(hash(&line)).or_insert(self.origins.len());
                self.processes[process].lines += 1;
            }
            self.origins.push(Origin { process, follows_sync, name: name(tid), output });
        }
    }

    /// For a write to the terminal.
    pub fn note_print(&mut self, tid: Tid, text: &[u8]) {
        if self.found.is_some() {
            return;
        }
        let printer = self.process(tid);
        let has_synced = |process: usize| process != printer && self.processes[process].family_has_synced;
        let late_origin = |words: &[&[u8]], is_whole: bool| {
            let origin = &self.origins[*self.lines.get(&hash(words))?];
            self.is_late(origin, printer, is_whole).then_some(origin.name.as_str())
        };
        let source = lines(text).take_while(|_| !self.lines.is_empty()).find_map(|line| {
            let mut parts = (1..=MOST_WORDS).flat_map(|length| line.windows(length));
            late_origin(&line, true).or_else(|| parts.find_map(|part| late_origin(part, false)))
        });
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

    /// Whether a line that `printer` prints, whole or amid others' words, is a promise that had to wait.
    fn is_late(&self, origin: &Origin, printer: usize, is_whole: bool) -> bool {
        let source = &self.processes[origin.process];
        let is_ancestor = |one, of| successors(Some(of), |&at: &usize| self.processes[at].parent).any(|at| at == one);
        // A client's promises wait as well, while its server syncs. A printer that saves has promises of its own.
        let waited = || match is_ancestor(printer, origin.process) {
            true => origin.follows_sync && !self.processes[printer].has_synced,
            false => origin.follows_sync && !self.processes[printer].family_has_synced,
        };
        match origin.output {
            _ if origin.process == printer => false,
            Output::Captured if is_whole => source.family_has_synced || waited(),
            // One line is a result, such as a hash, that the printer makes its own promise of.
            Output::Captured => source.family_has_synced && source.lines > 1,
            Output::Stored => is_whole && source.has_synced && source.lines > 1,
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

/// Each as its words.
fn lines(text: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let words = |line| Vec::from_iter(<[u8]>::split(line, u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    text.split(|&byte| byte == b'\n').map(words).filter(|words| !words.is_empty())
}

fn hash(words: &[&[u8]]) -> u64 {
    words.iter().fold(0, |hash, word| xxh3_64_with_seed(word, hash))
}

fn name(tid: Tid) -> String {
    format!("`{}`", String::from_utf8_lossy(fs::read(tid.proc("comm")).unwrap_or_default().trim_ascii()))
}
