//! Which process of a run started which, and what each has done that outlasts a call.

use std::collections::BTreeMap;

use nix::unistd::Pid;

use super::hazard::Hazard;

/// For a process and each of its ancestors but the first, how many its parent had started before it. Unlike an id, it
/// is the same in every run of a script.
pub type Lineage = Vec<u32>;

#[derive(Clone, Default)]
pub(super) struct Member {
    pub parent: Option<Pid>,
    pub lineage: Lineage,
    /// How many processes it has started.
    pub children: u32,
    /// The first thing after which its private memory may be read with no call. It lasts until `exec`.
    pub exposure: Option<Hazard>,
    /// It has had a signal other than `SIGCHLD`.
    pub was_signalled: bool,
}

/// Of the processes that have not ended.
#[derive(Default)]
pub(super) struct Ancestry(BTreeMap<Pid, Member>);

impl Ancestry {
    pub fn of_root(root: Pid) -> Self {
        Self(BTreeMap::from([(root, Member::default())]))
    }

    /// For a fork of the process, alone in a run of its own.
    pub fn for_fork(&self, process: Pid, fork: Pid) -> Self {
        let exposure = self.get(process).and_then(|member| member.exposure.clone());
        Self(BTreeMap::from([(fork, Member { exposure, ..Member::default() })]))
    }

    pub fn get(&self, process: Pid) -> Option<&Member> {
        self.0.get(&process)
    }

    pub fn update(&mut self, process: Pid, change: impl FnOnce(&mut Member)) {
        self.0.get_mut(&process).map(change);
    }

    pub fn on_spawn(&mut self, parent: Pid, child: Pid) {
        let Some(member) = self.0.get_mut(&parent) else { return };
        let lineage = [&member.lineage[..], &[member.children]].concat();
        member.children += 1;
        let member = Member { parent: Some(parent), lineage, exposure: member.exposure.clone(), ..Member::default() };
        self.0.insert(child, member);
    }

    pub fn forget(&mut self, process: Pid) {
        self.0.remove(&process);
    }

    pub fn living_children(&self, parent: Pid) -> impl Iterator<Item = Pid> {
        self.0.iter().filter(move |(_, member)| member.parent == Some(parent)).map(|(process, _)| *process)
    }

    pub fn descends_from(&self, process: Pid, ancestor: Pid) -> bool {
        let both = self.get(process).zip(self.get(ancestor));
        process != ancestor && both.is_some_and(|(member, ancestor)| member.lineage.starts_with(&ancestor.lineage))
    }

    /// From the first process down to the last, if each has started the next and there are no others.
    pub fn only_line(&self, root: Pid) -> Option<Vec<Pid>> {
        let line = Vec::from_iter(std::iter::successors(Some(root), |&parent| self.living_children(parent).next()));
        (line.len() == self.0.len()).then_some(line)
    }
}
