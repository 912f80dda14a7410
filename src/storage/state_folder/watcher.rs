//! Learns from inotify what a check did to a state. Times would not do: on tmpfs, a store into a mapping sets none.

use std::{collections::HashMap, ffi::OsString, io, path::Path};

use nix::{
    errno::Errno,
    sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor},
};

use crate::storage::record::Id;

const OF_ITSELF: Flags = Flags::IN_ATTRIB.union(Flags::IN_MOVE_SELF).union(Flags::IN_DELETE_SELF);
const OF_NAMES: Flags = Flags::IN_CREATE.union(Flags::IN_DELETE).union(Flags::IN_MOVE);

pub enum Trace {
    Opened(Id),
    /// Its bytes or its time may have changed.
    Written(Id),
    EntryWritten(Id, OsString),
    /// The name in this folder may stand for anything, or nothing.
    NameChanged(Id, OsString),
    /// Nothing is known of it any more.
    Altered(Id),
}

pub struct Watcher {
    inotify: Inotify,
    watched: HashMap<WatchDescriptor, Id>,
    /// For want of watches.
    unwatched: Vec<Id>,
}

impl Watcher {
    /// `None` if the user has no instance of inotify left.
    pub fn new() -> Option<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        Some(Self { inotify, watched: HashMap::new(), unwatched: Vec::new() })
    }

    /// A file has a watch of its own, since its folder hears nothing of a further hard link.
    pub fn watch(&mut self, id: Id, path: &Path, is_folder: bool) {
        let own = if is_folder { OF_NAMES | Flags::IN_MODIFY } else { Flags::IN_OPEN | Flags::IN_CLOSE_WRITE };
        match self.inotify.add_watch(path, own | OF_ITSELF | Flags::IN_DONT_FOLLOW) {
            Ok(watch) => drop(self.watched.insert(watch, id)),
            Err(_) => self.unwatched.push(id),
        }
    }

    /// All since the last call. An error means that some are lost.
    pub fn traces(&mut self) -> io::Result<Vec<Trace>> {
        let (mut traces, is_complete) = self.read()?;
        traces.extend(self.unwatched.drain(..).map(Trace::Altered));
        if is_complete { Ok(traces) } else { Err(Errno::EOVERFLOW.into()) }
    }

    /// Passes over what we did ourselves.
    pub fn skip_traces(&mut self) -> io::Result<()> {
        self.read().map(drop)
    }

    fn read(&mut self) -> io::Result<(Vec<Trace>, bool)> {
        let mut traces = Vec::new();
        let mut is_complete = true;
        loop {
            let events = match self.inotify.read_events() {
                Err(Errno::EAGAIN) => return Ok((traces, is_complete)),
                events => events?,
            };
            is_complete &= !events.iter().any(|event| event.mask.contains(Flags::IN_Q_OVERFLOW));
            traces.extend(events.into_iter().filter_map(|event| self.trace(event)));
        }
    }

    fn trace(&mut self, InotifyEvent { wd, mask, name, .. }: InotifyEvent) -> Option<Trace> {
        if mask.contains(Flags::IN_IGNORED) {
            return self.watched.remove(&wd).map(Trace::Altered);
        }
        let id = *self.watched.get(&wd)?;
        Some(match name {
            Some(name) if mask.intersects(OF_NAMES) => Trace::NameChanged(id, name),
            Some(name) => Trace::EntryWritten(id, name),
            None if mask.contains(Flags::IN_OPEN) => Trace::Opened(id),
            None if mask.intersects(Flags::IN_CLOSE_WRITE | Flags::IN_MODIFY) => Trace::Written(id),
            None => Trace::Altered(id),
        })
    }
}
