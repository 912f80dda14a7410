//! The record as it grows, with the files as the running workload sees them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{ErrorKind, Read},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    powercut::{
        content::Content,
        disk::Disk,
        model::Model,
        record::{Action, Body, Change, Id, Node, Op, Record, Scope, Write},
        tree::Tree,
    },
    text::counted,
};

const MOST_OPERATIONS: usize = 1_000_000;
const MOST_BYTES: u64 = 1 << 30;

/// An inode. Its time of birth tells it from an earlier one with the same number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64, u64, Option<SystemTime>);

impl From<&Metadata> for Key {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino(), metadata.created().ok())
    }
}

#[derive(Default)]
pub struct Journal {
    pub record: Record,
    /// The source of the operations that come next.
    pub source: Vec<String>,
    /// Inodes outside the root that the workload changed and did not sync. They may yet be moved in.
    pub unsynced_elsewhere: HashSet<Key>,
    /// Files outside the root that it mapped for writing. Their stores are not followed.
    pub mapped_elsewhere: HashSet<Key>,
    /// Files that it synced and has not moved in.
    synced_elsewhere: HashMap<Key, PathBuf>,
    /// What the workload prints, for reading without a wait.
    promises: Option<File>,
    live: Vec<Node>,
    ids: HashMap<Key, Id>,
    bytes: u64,
}

impl Journal {
    /// What is under the root now is durable.
    pub fn new(root: &Path, promises: Option<File>) -> Result<Self> {
        let mut journal = Self { promises, ..Self::default() };
        journal.record.root = root.into();
        journal.adopt(root, PathBuf::new())?;
        Ok(journal)
    }

    /// Ends the record, and makes sure that it leads to the files that are really there.
    pub fn finish(mut self) -> Result<Record> {
        self.collect_promises()?;
        drop(self.live);
        let record = Record { synced_elsewhere: self.synced_elsewhere.into_values().min(), ..self.record };
        let real = Self::new(&record.root, None)?.record;
        let final_tree = |record: &Record| -> Tree { Disk::at(record, Model::Posix, record.ops.len()).tree(&[]) };
        if let Some(path) = final_tree(&record).difference(&final_tree(&real)) {
            bail!(
                "self-check failed: the recorded operations do not lead to the real {}, so no verdict is possible. \
                 Something changed it unseen, such as a server or another process that the workload did not start; \
                 start every writer from the workload",
                Path::new(".").join(path).display()
            );
        }
        Ok(record)
    }

    pub fn id(&self, metadata: &Metadata) -> Option<Id> {
        self.ids.get(&metadata.into()).copied()
    }

    /// For an inode that was just created, perhaps with the number of one that is gone.
    pub fn forget(&mut self, metadata: &Metadata) {
        self.ids.remove(&metadata.into());
        self.unsynced_elsewhere.remove(&metadata.into());
        self.mapped_elsewhere.remove(&metadata.into());
    }

    /// Does nothing for a file of the record.
    pub fn note_sync_elsewhere(&mut self, metadata: &Metadata, descriptor: &Path) {
        if metadata.is_file() && self.id(metadata).is_none() {
            self.synced_elsewhere.extend(fs::read_link(descriptor).map(|path| (metadata.into(), path)));
        }
    }

    pub fn entry(&self, folder: Id, name: &OsString) -> Option<Id> {
        self.live[folder].entries()?.get(name).copied()
    }

    /// The inode at `place`, which joins the record under `path` if it is new. `None` for a socket, which no state has.
    pub fn adopt(&mut self, place: &Path, path: PathBuf) -> Result<Option<Id>> {
        let cannot_read = || format!("cannot read {} under the root; keep it readable by its owner", path.display());
        let metadata = fs::symlink_metadata(place).with_context(cannot_read)?;
        let kind = metadata.file_type();
        if let Some(id) = self.id(&metadata) {
            return Ok(Some(id));
        } else if kind.is_file() {
            return self.adopt_file(&File::open(place).with_context(cannot_read)?, path).map(Some);
        } else if kind.is_socket() {
            return Ok(None);
        } else if kind.is_symlink() {
            return Ok(Some(self.add(&metadata, Body::Symlink(fs::read_link(place)?), path)));
        } else if kind.is_fifo() {
            return Ok(Some(self.add(&metadata, Body::Fifo, path)));
        }
        ensure!(kind.is_dir(), "{} is a device, which cannot be modelled; keep it outside the root", path.display());
        let entries = fs::read_dir(place).with_context(cannot_read)?.map(|entry| Ok(entry?.file_name()));
        let mut names: Vec<OsString> = entries.collect::<Result<_>>()?;
        names.sort();
        let folder = self.add(&metadata, Body::Folder(BTreeMap::new()), path.clone());
        let is_unsynced = self.unsynced_elsewhere.remove(&(&metadata).into());
        for name in names {
            let text = format!("create {}", path.join(&name).display());
            let id = self.adopt(&place.join(&name), path.join(&name))?;
            let change = Change::Names { names: vec![(name, id)], needs: None };
            if is_unsynced {
                self.change(folder, change, text)?;
            } else {
                self.live[folder].apply(&change);
                Arc::make_mut(&mut self.record.nodes[folder]).apply(&change);
            }
        }
        Ok(Some(folder))
    }

    pub fn adopt_file(&mut self, file: &File, path: PathBuf) -> Result<Id> {
        let metadata = file.metadata()?;
        ensure!(
            !self.mapped_elsewhere.contains(&(&metadata).into()),
            "the workload moves {} in after mapping it outside the root, where stores are not recorded; create the \
             file under the root",
            path.display()
        );
        self.synced_elsewhere.remove(&(&metadata).into());
        if self.unsynced_elsewhere.remove(&(&metadata).into()) {
            let id = self.add(&metadata, Body::File(Content::default()), path);
            return self.catch_up(id, file, "write").map(|()| id);
        }
        self.spend(stored_bytes(&metadata))?;
        Ok(self.add(&metadata, Body::File(Content::load(file)?), path))
    }

    fn add(&mut self, metadata: &Metadata, body: Body, path: PathBuf) -> Id {
        let node = Node { mode: metadata.mode() & 0o777, body };
        self.ids.insert(metadata.into(), self.live.len());
        self.record.nodes.push(Arc::new(node.clone()));
        self.record.paths.push(path);
        self.live.push(node);
        self.live.len() - 1
    }

    /// Gives an inode, and all below it, the path by which reports name it.
    pub fn rename(&mut self, id: Id, path: PathBuf) {
        let mut moved = vec![(id, path)];
        while let Some((id, path)) = moved.pop() {
            moved.extend(self.live[id].entries().into_iter().flatten().map(|(name, &id)| (id, path.join(name))));
            self.record.paths[id] = path;
        }
    }

    pub fn write(&mut self, id: Id, offset: u64, data: Vec<u8>, verb: &str) -> Result<()> {
        let Some(content) = self.live[id].content() else { return Ok(()) };
        let length = data.len() as u64;
        let path = self.record.path(id);
        let changed = content.changed_by(offset, &data);
        let grows = offset + length > content.size();
        let text = format!("{verb} {} at {offset} of {path}", counted(data.len(), "byte"));
        self.spend(length)?;
        self.change(id, Change::Write(Write { offset, data, changed, grows }), text)
    }

    pub fn resize(&mut self, id: Id, size: u64) -> Result<()> {
        if self.live[id].content().is_none_or(|content| content.size() == size) {
            return Ok(());
        }
        self.change(id, Change::Resize(size), format!("resize {} to {size} bytes", self.record.path(id)))
    }

    pub fn chmod(&mut self, id: Id, metadata: &Metadata) -> Result<()> {
        let mode = metadata.mode() & 0o777;
        if self.live[id].mode == mode {
            return Ok(());
        }
        self.change(id, Change::Chmod(mode), format!("chmod {mode:o} {}", self.record.path(id)))
    }

    /// Records whatever tells the real file from what the record makes of it, as one write for each block.
    pub fn catch_up(&mut self, id: Id, file: &File, verb: &str) -> Result<()> {
        ensure_room(stored_bytes(&file.metadata()?))?;
        let real = Content::load(file)?;
        self.resize(id, real.size())?;
        let differences = self.live[id].content().map(|known| known.differences(&real)).unwrap_or_default();
        differences.into_iter().try_for_each(|(offset, bytes)| self.write(id, offset, bytes.to_vec(), verb))
    }

    pub fn change(&mut self, id: Id, change: Change, text: String) -> Result<()> {
        self.live[id].apply(&change);
        self.push(Action::Change(id, change), text)
    }

    pub fn sync(&mut self, scope: Scope, began: usize) -> Result<()> {
        self.push(Action::Sync { scope, began }, "sync".into())
    }

    /// Call it before recording a call's effects: a promise must never seem later than it was.
    pub fn collect_promises(&mut self) -> Result<()> {
        let Some(promises) = &self.promises else { return Ok(()) };
        let start = self.record.printed.len();
        match promises.take(MOST_BYTES).read_to_end(&mut self.record.printed) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                return Err(error).context("cannot read what the workload prints");
            }
            _ => {}
        }
        let end = self.record.printed.len();
        self.spend((end - start) as u64)?;
        if start < end { self.push(Action::Promise(start..end), "promise".into()) } else { Ok(()) }
    }

    fn push(&mut self, action: Action, text: String) -> Result<()> {
        ensure!(
            self.record.ops.len() < MOST_OPERATIONS,
            "the workload makes more than {MOST_OPERATIONS} file operations; give it less to do"
        );
        let path = if let Action::Change(id, _) = &action { self.record.path(*id) } else { String::new() };
        self.record.ops.push(Op { action, text, path, source: self.source.clone() });
        Ok(())
    }

    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        ensure_room(self.bytes)
    }
}

pub fn ensure_room(bytes: u64) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, "the setup and the workload write more than 1 GiB; give them less to do");
    Ok(())
}

fn stored_bytes(metadata: &Metadata) -> u64 {
    metadata.len().min(metadata.blocks().saturating_mul(512))
}
