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

use anyhow::{Context, Result, ensure};

use super::{
    elsewhere::{Elsewhere, Key},
    outward_links::OutwardLinks,
};
use crate::{
    storage::{
        content::Content,
        record::{Action, Body, Change, Id, Node, Op, Record, Scope, Write},
        tree::Tree,
    },
    text::counted,
};

const MOST_OPERATIONS: usize = 1_000_000;
const MOST_BYTES: u64 = 1 << 30;
/// Of the setup's files, those that are not mapped.
const MOST_BYTES_LOADED: u64 = 4 << 30;
/// From this size on a file of the setup's is mapped, up to about half of the mappings that a process may have.
const LARGE_FILE: u64 = 64 << 10;
const MOST_MAPPED: usize = 30_000;

#[derive(Default)]
pub struct Journal {
    pub record: Record,
    /// The source of the operations that come next.
    pub source: Vec<String>,
    pub elsewhere: Elsewhere,
    pub outward_links: OutwardLinks,
    /// What the workload prints, for reading without a wait.
    promises: Option<File>,
    live: Vec<Arc<Node>>,
    ids: HashMap<Key, Id>,
    /// How many names each inode has under the root.
    names: Vec<u64>,
    /// Files that had further names when they were found, and that the workload did not create.
    hard_linked: HashSet<Id>,
    /// Files whose content relies on the file itself.
    mapped: HashSet<Id>,
    /// For large files that no call has changed, when their inodes last changed before they were found.
    unchanged_since: HashMap<Id, (i64, i64)>,
    /// Symbolic links that have a new path.
    moved_links: Vec<Id>,
    has_begun: bool,
    bytes: u64,
}

impl Journal {
    /// What is under the root now is durable. It is read, unless it is `known`.
    pub fn new(root: &Path, known: Option<&Tree>, promises: Option<File>) -> Result<Self> {
        let mut journal = Self { promises, ..Self::default() };
        journal.record.root = root.into();
        match known {
            Some(tree) => journal.adopt_tree(tree)?,
            None => drop(journal.adopt(root, PathBuf::new())?),
        }
        journal.has_begun = true;
        journal.bytes = 0;
        journal.examine_links()?;
        Ok(journal)
    }

    /// The inodes keep their ids, so that a folder that holds one state needs little work to hold the next.
    fn adopt_tree(&mut self, tree: &Tree) -> Result<()> {
        let paths = tree.paths();
        let count = paths.iter().map(|&(_, id, _)| id + 1).max().unwrap_or_default();
        self.record.nodes.resize(count, Arc::new(Node::new(0, SystemTime::UNIX_EPOCH, Body::Fifo)));
        self.names.resize(count, 0);
        self.record.paths.resize(count, PathBuf::new());
        for (path, id, node) in paths {
            let metadata = fs::symlink_metadata(self.record.root.join(&path))?;
            let entries = || Body::Folder(tree.entries(node).map(|(name, id, _)| (name.clone(), id)).collect());
            self.record.nodes[id] = match node.modified_by {
                _ if metadata.is_dir() => Arc::new(Node::new(node.mode, node.modified, entries())),
                Some(_) => Arc::new(Node::new(node.mode, node.modified, node.body.clone())),
                None => Arc::clone(node),
            };
            self.names[id] += 1;
            self.record.paths[id] = path;
            self.note_found(id, &metadata);
        }
        self.live = self.record.nodes.clone();
        Ok(())
    }

    pub fn into_record(self) -> Record {
        let synced_elsewhere = self.elsewhere.synced.into_values().map(|(path, _)| path).min();
        Record { synced_elsewhere, has_outward_link: !self.outward_links.is_empty(), ..self.record }
    }

    /// The inode as the workload sees it now.
    pub fn live(&self, id: Id) -> &Node {
        &self.live[id]
    }

    /// Tells so without reading, and only of a large file.
    pub fn is_as_it_was_found(&self, id: Id, metadata: &Metadata) -> bool {
        self.unchanged_since.get(&id) == Some(&(metadata.ctime(), metadata.ctime_nsec()))
    }

    /// Call it before a call changes a file's bytes.
    pub fn prepare_write(&mut self, id: Id, metadata: &Metadata) -> Result<()> {
        self.refuse_hard_link(id, metadata)?;
        self.unchanged_since.remove(&id);
        match self.live[id].content() {
            Some(content) if self.mapped.remove(&id) => self.copy_base(content),
            _ => Ok(()),
        }
    }

    pub fn refuse_hard_link(&self, id: Id, metadata: &Metadata) -> Result<()> {
        ensure!(
            !self.hard_linked.contains(&id) || metadata.nlink() <= self.names[id],
            "the workload is about to change {}, which is a hard link to a file outside the root. The file was left \
             as it is; copy it into the root in place of the link",
            self.record.path(id)
        );
        Ok(())
    }

    fn copy_base(&self, content: &Content) -> Result<()> {
        let beside_root = self.record.root.parent().unwrap_or(&self.record.root);
        content.copy_base(beside_root).context("cannot keep a copy of a file of the setup's; choose another --scratch")
    }

    /// Call it once names have changed.
    pub fn examine_links(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.moved_links) {
            self.outward_links.examine(&self.record.root, &self.record.paths[id], &self.elsewhere)?;
        }
        Ok(())
    }

    /// For the inode's next operations.
    pub fn note_time(&mut self, id: Id, metadata: &Metadata) {
        Arc::make_mut(&mut self.live[id]).modified = modified(metadata);
    }

    pub fn id(&self, metadata: &Metadata) -> Option<Id> {
        self.ids.get(&metadata.into()).copied()
    }

    /// For an inode that was just created, perhaps with the number of one that is gone.
    pub fn forget(&mut self, metadata: &Metadata) {
        self.ids.remove(&metadata.into());
        self.elsewhere.note_creation(metadata.into());
    }

    pub fn entry(&self, folder: Id, name: &OsString) -> Option<Id> {
        self.live[folder].entries()?.get(name).copied()
    }

    /// The inode at `place`, which joins the record under `path` if it is new. `None` for a socket, which no state has.
    pub fn adopt(&mut self, place: &Path, path: PathBuf) -> Result<Option<Id>> {
        let metadata = fs::symlink_metadata(place).with_context(|| cannot_read(&path))?;
        if let Some(id) = self.id(&metadata) {
            return Ok(Some(id));
        }
        let key = Key::from(&metadata);
        let synced = self.elsewhere.synced.remove(&key);
        let Some(id) = self.adopt_new(place, &metadata, path)? else { return Ok(None) };
        self.record.synced_before_arrival.extend(synced.map(|(_, ops)| (id, ops)));
        if let Some(mode) = self.elsewhere.old_modes.remove(&key) {
            [&mut self.record.nodes[id], &mut self.live[id]]
                .into_iter()
                .for_each(|node| Arc::make_mut(node).mode = mode);
            self.chmod(id, &metadata)?;
        }
        if let Some(time) = self.elsewhere.old_times.remove(&key) {
            Arc::make_mut(&mut self.record.nodes[id]).modified = time;
            self.set_time(id, &metadata)?;
        }
        Ok(Some(id))
    }

    fn adopt_new(&mut self, place: &Path, metadata: &Metadata, path: PathBuf) -> Result<Option<Id>> {
        let cannot_read = || cannot_read(&path);
        let kind = metadata.file_type();
        if kind.is_file() && metadata.len() == 0 && metadata.mode() & 0o400 == 0 {
            // A lock or a placeholder, which nobody can read or needs to.
            return Ok(Some(self.add(metadata, Body::File(Content::default()), path)));
        } else if kind.is_file() {
            return self.adopt_file(&File::open(place).with_context(cannot_read)?, path).map(Some);
        } else if kind.is_socket() {
            return Ok(None);
        } else if kind.is_symlink() {
            return Ok(Some(self.add(metadata, Body::Symlink(fs::read_link(place)?), path)));
        } else if kind.is_fifo() {
            return Ok(Some(self.add(metadata, Body::Fifo, path)));
        }
        ensure!(kind.is_dir(), "{} is a device, which cannot be modelled; keep it outside the root", path.display());
        let entries = fs::read_dir(place).with_context(cannot_read)?.map(|entry| Ok(entry?.file_name()));
        let mut names: Vec<OsString> = entries.collect::<Result<_>>()?;
        names.sort();
        let folder = self.add(metadata, Body::Folder(BTreeMap::new()), path.clone());
        let is_unsynced = self.elsewhere.unsynced.remove(&metadata.into());
        for name in names {
            let text = format!("create {}", path.join(&name).display());
            let id = self.adopt(&place.join(&name), path.join(&name))?;
            let change = Change::Names { names: vec![(name, id)], needs: None };
            if is_unsynced {
                self.change(folder, change, text)?;
            } else {
                self.apply(folder, &change);
                Arc::make_mut(&mut self.record.nodes[folder]).apply(&change);
            }
        }
        Ok(Some(folder))
    }

    pub fn adopt_file(&mut self, file: &File, path: PathBuf) -> Result<Id> {
        let metadata = file.metadata()?;
        ensure!(
            !self.elsewhere.mapped.contains(&(&metadata).into()),
            "the workload moves {} in after mapping it outside the root, where stores are not recorded; create the \
             file under the root",
            path.display()
        );
        ensure!(
            !self.elsewhere.overwritten.remove(&(&metadata).into()) || metadata.len() > 0,
            "the workload empties {} outside the root, where its old bytes are not recorded, and moves it in unsynced; \
             create the file under the root",
            path.display()
        );
        self.elsewhere.written.remove(&(&metadata).into());
        if self.elsewhere.unsynced.remove(&(&metadata).into()) {
            let id = self.add(&metadata, Body::File(Content::default()), path);
            return self.catch_up(id, file, "write").map(|()| id);
        }
        let is_dense = stored_bytes(&metadata) == metadata.len();
        if self.has_begun || !is_dense || metadata.len() < LARGE_FILE || self.mapped.len() >= MOST_MAPPED {
            self.spend(stored_bytes(&metadata))?;
            return Ok(self.add(&metadata, Body::File(Content::load(file)?), path));
        }
        let content = Content::map(file)?;
        // Under another name, anybody may change it.
        if metadata.nlink() > 1 {
            self.copy_base(&content)?;
        }
        let id = self.add(&metadata, Body::File(content), path);
        self.mapped.insert(id);
        Ok(id)
    }

    fn add(&mut self, metadata: &Metadata, body: Body, path: PathBuf) -> Id {
        let id = self.live.len();
        let node = Arc::new(Node::new(metadata.mode() & 0o777, modified(metadata), body));
        self.record.nodes.push(Arc::clone(&node));
        self.record.paths.push(path);
        self.live.push(node);
        self.names.push(0);
        if metadata.is_file() && metadata.nlink() > 1 && !self.elsewhere.created.contains(&metadata.into()) {
            self.hard_linked.insert(id);
        }
        self.note_found(id, metadata);
        id
    }

    fn note_found(&mut self, id: Id, metadata: &Metadata) {
        self.ids.insert(metadata.into(), id);
        if metadata.is_symlink() {
            self.moved_links.push(id);
        } else if !self.has_begun && metadata.is_file() && metadata.len() >= LARGE_FILE {
            self.unchanged_since.insert(id, (metadata.ctime(), metadata.ctime_nsec()));
        }
    }

    /// Gives an inode, and all below it, the path by which reports name it.
    pub fn rename(&mut self, id: Id, path: PathBuf) {
        let mut moved = vec![(id, path)];
        while let Some((id, path)) = moved.pop() {
            moved.extend(self.live[id].entries().into_iter().flatten().map(|(name, &id)| (id, path.join(name))));
            self.moved_links.extend(matches!(self.live[id].body, Body::Symlink(_)).then_some(id));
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

    /// A call that leaves the size as it was still sets the time.
    pub fn resize(&mut self, id: Id, metadata: &Metadata) -> Result<()> {
        let size = metadata.len();
        if self.live[id].content().is_none_or(|content| content.size() == size) {
            return self.set_time(id, metadata);
        }
        self.note_time(id, metadata);
        self.change(id, Change::Resize(size), format!("resize {} to {size} bytes", self.record.path(id)))
    }

    pub fn set_time(&mut self, id: Id, metadata: &Metadata) -> Result<()> {
        self.note_time(id, metadata);
        self.change(id, Change::Times, format!("set the time of {}", self.record.path(id)))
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
        let metadata = file.metadata()?;
        self.note_time(id, &metadata);
        if self.live[id].content().is_some_and(|content| content.size() != metadata.len()) {
            self.resize(id, &metadata)?;
        }
        let Some(known) = self.live[id].content() else { return Ok(()) };
        for index in known.blocks_unlike(file)? {
            let difference = self.live[id].content().map_or(Ok(None), |known| known.difference(file, index))?;
            difference.map_or(Ok(()), |(offset, bytes)| self.write(id, offset, bytes, verb))?;
        }
        Ok(())
    }

    pub fn change(&mut self, id: Id, change: Change, text: String) -> Result<()> {
        self.apply(id, &change);
        self.push(Action::Change(id, change), text)
    }

    fn apply(&mut self, id: Id, change: &Change) {
        if let Change::Names { names, .. } = change {
            for (name, new) in names {
                new.inspect(|&new| self.names[new] += 1);
                self.entry(id, name).inspect(|&old| self.names[old] -= 1);
            }
        }
        Arc::make_mut(&mut self.live[id]).apply(change);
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
        match self.record.ops.last_mut().map(|op| &mut op.action) {
            _ if start == end => {}
            // A line that is printed in pieces is one promise.
            Some(Action::Promise(text)) if !self.record.printed[..start].ends_with(b"\n") => text.end = end,
            _ => self.push(Action::Promise(start..end), "promise".into())?,
        }
        Ok(())
    }

    fn push(&mut self, action: Action, text: String) -> Result<()> {
        ensure!(
            self.record.ops.len() < MOST_OPERATIONS,
            "the workload makes more than {MOST_OPERATIONS} file operations; give it less to do"
        );
        let changed = if let Action::Change(id, _) = &action { Some(*id) } else { None };
        let path = changed.map(|id| self.record.path(id)).unwrap_or_default();
        let modified = changed.map_or(SystemTime::UNIX_EPOCH, |id| self.live[id].modified);
        self.record.ops.push(Op { action, modified, text, path, source: self.source.clone() });
        Ok(())
    }

    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        ensure!(
            self.bytes <= MOST_BYTES_LOADED,
            "the setup leaves more than 4 GiB in small or sparse files; give it less to do"
        );
        if self.has_begun { ensure_room(self.bytes) } else { Ok(()) }
    }
}

pub fn ensure_room(bytes: u64) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, "the workload writes more than 1 GiB; give it less to do");
    Ok(())
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {} under the root; keep it readable by its owner", path.display())
}

fn modified(metadata: &Metadata) -> SystemTime {
    metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

fn stored_bytes(metadata: &Metadata) -> u64 {
    metadata.len().min(metadata.blocks().saturating_mul(512))
}
