//! What a workload did under its root, in order and by inode.

use std::{collections::BTreeMap, ffi::OsString, ops::Range, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::{Result, ensure};

use super::content::{BLOCK, Content};

/// An inode's index in [`Record::nodes`]. Unlike the kernel's numbers, it is never used again.
pub type Id = usize;
pub const ROOT: Id = 0;

#[derive(Clone)]
pub struct Node {
    pub mode: u32,
    pub modified: SystemTime,
    /// The operation that gave it that time. Unlike the time, it does not depend on the clock's ticks.
    pub modified_by: Option<usize>,
    pub body: Body,
    /// A folder's further entries, which no operation bears on.
    pub untouched: Option<Arc<Untouched>>,
}

/// They are the same in every state, so no state has to look at them.
pub struct Untouched {
    pub entries: BTreeMap<OsString, (Id, Arc<Node>)>,
    /// As [`Node::room`], with all that lies below them.
    pub room: u64,
}

#[derive(Clone)]
pub enum Body {
    File(Content),
    Folder(BTreeMap<OsString, Id>),
    Symlink(PathBuf),
    Fifo,
}

pub struct Write {
    pub offset: u64,
    pub data: Vec<u8>,
    /// The span of `data` that differed from what the file held. A tear elsewhere would show nothing new.
    pub changed: Range<usize>,
    pub grows: bool,
}

impl Write {
    pub fn end(&self) -> u64 {
        self.offset + self.data.len() as u64
    }
}

/// A change to one inode, which a cut can take back until it is synced.
pub enum Change {
    Write(Write),
    Resize(u64),
    Chmod(u32),
    /// Only the modification time, which every operation carries.
    Times,
    /// Sets or removes names in a folder, all or none.
    Names {
        names: Vec<(OsString, Option<Id>)>,
        /// In the second half of an exchange or of a rename between folders: the first, which is the operation before.
        needs: Option<usize>,
    },
}

#[derive(Clone)]
pub enum Scope {
    Everything,
    Inode(Id),
    /// The names in a folder; or the size of a file, and the writes that lie in the range.
    Data(Id, Range<u64>),
}

impl Scope {
    /// Whether it bears on this inode, in whole or in part.
    pub fn includes(&self, id: Id) -> bool {
        self.inode().is_none_or(|own| own == id)
    }

    pub fn inode(&self) -> Option<Id> {
        match self {
            Self::Everything => None,
            Self::Inode(id) | Self::Data(id, _) => Some(*id),
        }
    }
}

pub enum Action {
    Change(Id, Change),
    /// Ends here, and covers the operations before `began`: other threads may have worked meanwhile.
    Sync {
        scope: Scope,
        began: usize,
    },
    /// The next bytes of [`Record::printed`].
    Promise(Range<usize>),
}

pub struct Op {
    pub action: Action,
    /// The modification time that it left the changed inode with.
    pub modified: SystemTime,
    /// Such as `rename a to b`.
    pub text: String,
    /// What the changed file or folder was called at the time.
    pub path: String,
    /// The innermost calls that led to it, each such as `save (writer.c:12)`.
    pub source: Vec<String>,
}

impl Op {
    pub fn change(&self) -> Option<(Id, &Change)> {
        match &self.action {
            Action::Change(id, change) => Some((*id, change)),
            _ => None,
        }
    }

    pub fn is_promise(&self) -> bool {
        matches!(self.action, Action::Promise(_))
    }

    /// The folder whose names this changes.
    pub fn folder(&self) -> Option<Id> {
        self.change().filter(|(_, change)| matches!(change, Change::Names { .. })).map(|(id, _)| id)
    }
}

#[derive(Default)]
pub struct Record {
    /// Where the workload ran.
    pub root: PathBuf,
    /// Each inode as it was before its first operation.
    pub nodes: Vec<Arc<Node>>,
    /// The last path that each inode was given.
    pub paths: Vec<PathBuf>,
    pub ops: Vec<Op>,
    /// For each `fallocate`: how many operations came before, its file, and the end of its range.
    pub allocations: Vec<(usize, Id, u64)>,
    pub printed: Vec<u8>,
    /// One of the files outside the root that the workload synced, and so meant to keep.
    pub synced_elsewhere: Option<PathBuf>,
    /// For inodes that were moved in, the length of the record when they were last synced outside.
    pub synced_before_arrival: BTreeMap<Id, usize>,
    /// Why some promise may have been made before it arrived, and the remedy.
    pub late_promise: Option<String>,
    /// A symbolic link leads out of the root.
    pub has_outward_link: bool,
    pub was_refused_io_uring: bool,
}

impl Record {
    /// The operation just before a cut. Cut number N follows N operations.
    pub fn before(&self, cut: usize) -> Option<&Op> {
        self.ops.get(cut.checked_sub(1)?)
    }

    pub fn changes_something(&self) -> bool {
        self.ops.iter().any(|op| op.change().is_some())
    }

    pub fn ensure_changes(&self) -> Result<()> {
        ensure!(
            self.changes_something(),
            "nothing was tested: the workload changed nothing under the root. Give it paths inside the folder in \
             which it starts"
        );
        Ok(())
    }

    /// Roughly the bytes that its largest state takes on a disk.
    pub fn room(&self) -> u64 {
        let written = self.ops.iter().filter_map(|op| match op.change()? {
            (_, Change::Write(write)) if write.grows => Some(write.data.len() as u64),
            _ => None,
        });
        self.nodes.iter().map(|node| node.own_room()).sum::<u64>() + written.sum::<u64>()
    }

    /// What weakens any result that rests on it.
    pub fn warning(&self) -> Option<String> {
        let path = self.synced_elsewhere.as_ref()?.display();
        Some(format!("the workload synced {path}, which is outside the root, where no fault is tried."))
    }

    /// Takes back a byte that was a signal to us, not a promise.
    pub fn drop_last_printed_byte(&mut self) {
        self.printed.pop();
        let Some(last) = self.ops.iter().rposition(Op::is_promise) else { return };
        if let Action::Promise(text) = &mut self.ops[last].action {
            text.end -= 1;
            if text.start == text.end && last + 1 == self.ops.len() {
                self.ops.pop();
            }
        }
    }

    /// The last line that had been printed, of the first `printed` bytes.
    pub fn last_promise(&self, printed: usize) -> Option<String> {
        let mut lines = self.printed[..printed].rsplit(|byte| *byte == b'\n');
        lines.find(|line| !line.trim_ascii().is_empty()).map(|line| String::from_utf8_lossy(line.trim_ascii()).into())
    }

    pub fn path(&self, id: Id) -> String {
        if id == ROOT { ".".into() } else { self.paths[id].display().to_string() }
    }

    /// What operations have in common when the same code repeats them with other numbers.
    pub fn kind(&self, op: &Op) -> String {
        let what = match &op.action {
            Action::Promise(_) => return "promise".into(),
            Action::Sync { .. } => return "sync".into(),
            Action::Change(id, Change::Write(_) | Change::Resize(_)) => format!("data {}", self.path(*id)),
            Action::Change(id, Change::Chmod(_)) => format!("mode {}", self.path(*id)),
            Action::Change(id, Change::Times) => format!("time {}", self.path(*id)),
            Action::Change(folder, Change::Names { names, .. }) => match names.iter().find_map(|(_, id)| *id) {
                Some(id) => format!("name {} in {}", self.path(id), self.path(*folder)),
                None => format!("removal in {}", self.path(*folder)),
            },
        };
        op.source.iter().take(1).fold(without_numbers(&what), |what, source| format!("{what} {source}"))
    }
}

/// Takes out counters, hashes, and folders named after a hash's first byte.
pub fn without_numbers(text: &str) -> String {
    let varies = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) || word.len() == 2 && u8::from_str_radix(word, 16).is_ok()
    };
    let words = text.split(|c: char| !c.is_alphanumeric()).map(|word| if varies(word) { "#" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

impl Node {
    pub fn new(mode: u32, modified: SystemTime, body: Body) -> Self {
        Self { mode, modified, modified_by: None, body, untouched: None }
    }

    /// For an operation of which anything was kept.
    pub fn take_time(&mut self, record: &Record, op: usize) {
        self.modified = record.ops[op].modified;
        // A folder's time would tell apart most states that have the same names.
        if record.ops[op].folder().is_none() {
            self.modified_by = Some(op);
        }
    }

    /// Roughly the bytes that it takes on a disk, with its untouched entries.
    pub fn room(&self) -> u64 {
        self.own_room() + self.untouched.as_ref().map_or(0, |untouched| untouched.room)
    }

    fn own_room(&self) -> u64 {
        BLOCK as u64 + self.content().map_or(0, Content::stored_bytes)
    }

    pub fn apply(&mut self, change: &Change) {
        match (change, &mut self.body) {
            (Change::Chmod(mode), _) => self.mode = *mode,
            (Change::Write(write), Body::File(content)) => content.write(write.offset, &write.data),
            (Change::Resize(size), Body::File(content)) => content.resize(*size),
            (Change::Names { names, .. }, Body::Folder(entries)) => {
                for (name, id) in names {
                    match id {
                        Some(id) => entries.insert(name.clone(), *id),
                        None => entries.remove(name),
                    };
                }
            }
            _ => {}
        }
    }

    /// Without the untouched ones.
    pub fn entries(&self) -> Option<&BTreeMap<OsString, Id>> {
        match &self.body {
            Body::Folder(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match &self.body {
            Body::File(content) => Some(content),
            _ => None,
        }
    }
}
