//! Which processes a run may signal. A corrupted id, or a script's kill by name, must not reach other runs or the
//! user's own processes.

use std::collections::{BTreeMap, BTreeSet};

use nix::unistd::Pid;

use super::tasks::Tasks;
use crate::{
    sys::fdinfo::FdInfo,
    syscalls::{Call, Effect},
    tracer::Tid,
};

#[derive(Default)]
pub(super) struct Signalling {
    /// Every id that the run has had.
    ids: BTreeSet<Tid>,
    /// In a checkpoint: the leader's ids, which the program may have stored, and its own.
    aliases: BTreeMap<Tid, Tid>,
    /// The processes for which the run itself has asked for a SIGKILL.
    to_be_killed: BTreeSet<Pid>,
}

impl Signalling {
    pub fn add(&mut self, tid: Tid) {
        self.ids.insert(tid);
    }

    pub fn add_alias(&mut self, leaders: Tid, own: Tid) {
        self.add(own);
        self.aliases.insert(leaders, own);
    }

    /// For one of the threads that a checkpoint began with.
    pub fn leaders_id(&self, own: Tid) -> Option<Tid> {
        self.aliases.iter().find(|(_, alias)| **alias == own).map(|(leaders, _)| *leaders)
    }

    /// Whether the run has, or has had, a thread or process that goes by this id.
    pub fn has_had(&self, id: Tid) -> bool {
        self.ids.contains(&id) || self.aliases.contains_key(&id)
    }

    /// A checkpoint still knows itself by its leader's ids.
    pub fn translate(&self, mut call: Call) -> Call {
        for effect in call.effects() {
            let Effect::NamesTask(argument) = effect else { continue };
            let id = call.arguments[argument] as i32;
            if let Some(own) = self.aliases.get(&Tid(id.wrapping_abs())) {
                call.arguments[argument] = i64::from(own.0 * id.signum()) as u64;
            }
        }
        call
    }

    /// The receiver's id, if it belongs to the run.
    pub fn own_receiver(&self, sender: Tid, receiver: i32, by_descriptor: bool) -> Option<i32> {
        let receiver = if by_descriptor { FdInfo::of(sender.0, receiver).ok()?.pid } else { Some(receiver) };
        receiver.filter(|&id| id == 0 || self.ids.contains(&Tid(id.wrapping_abs())))
    }

    /// An id that is not positive stands for a process group.
    pub fn expect_sigkill(&mut self, tasks: &Tasks, receiver: i32) {
        let meant = tasks.all().filter(|(tid, _)| receiver <= 0 || tid.0 == receiver);
        self.to_be_killed.extend(meant.map(|(_, thread)| thread.process));
    }

    pub fn has_asked_to_kill(&self, process: Pid) -> bool {
        self.to_be_killed.contains(&process)
    }
}
