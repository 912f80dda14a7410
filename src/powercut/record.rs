//! What a workload did under its root, in order and by inode.

use std::{collections::BTreeMap, ffi::OsString, ops::Range, path::PathBuf, sync::Arc};

use super::content::Content;

/// An inode's index in [`Record::nodes`]. Unlike the kernel's numbers, it is never used again.
pub type Id = usize;
pub const ROOT: Id = 0;

#[derive(Clone)]
pub struct Node {
    pub mode: u32,
    pub body: Body,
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
    /// Sets or removes names in a folder, all or none.
    Names {
        names: Vec<(OsString, Option<Id>)>,
        /// The other half of a rename between folders, without which this half has no effect.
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
    pub printed: Vec<u8>,
    /// One of the files outside the root that the workload synced, and so meant to keep.
    pub synced_elsewhere: Option<PathBuf>,
}

impl Record {
    /// The operation just before a cut. Cut number N follows N operations.
    pub fn before(&self, cut: usize) -> Option<&Op> {
        self.ops.get(cut.checked_sub(1)?)
    }

    pub fn changes_something(&self) -> bool {
        self.ops.iter().any(|op| op.change().is_some())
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
            Action::Change(folder, Change::Names { names, .. }) => match names.iter().find_map(|(_, id)| *id) {
                Some(id) => format!("name {} in {}", self.path(id), self.path(*folder)),
                None => format!("removal in {}", self.path(*folder)),
            },
        };
        // Counters, hashes, and folders named after a hash's first byte.
        let varies = |word: &str| {
            word.contains(|c: char| c.is_ascii_digit()) || word.len() == 2 && u8::from_str_radix(word, 16).is_ok()
        };
        let words = what.split(|c: char| !c.is_alphanumeric()).map(|word| if varies(word) { "#" } else { word });
        words.chain(op.source.first().map(String::as_str)).collect::<Vec<_>>().join(" ")
    }
}

impl Node {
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
