//! The other processes of a local program. They take no faults, so nothing in them may qualify for one.

use std::{fs, os::unix::fs::FileExt};

use procfs::process::{MMapPath, Process, Task};

use crate::{
    dwarf::{self, AddressSpace, PossibleCall},
    engine::gdb::process::local::is_qemu_user,
    site::{Unseen, is_launcher},
};

/// A process's descendants, without the launchers.
pub fn descendants(pid: i32) -> Vec<i32> {
    let children = tasks(pid).flat_map(|task| task.children().unwrap_or_default()).map(u32::cast_signed);
    // One that has ended has no executable.
    let works = |child: &i32| fs::read_link(format!("/proc/{child}/exe")).is_ok_and(|path| !is_launcher(&path));
    children.flat_map(|child| Some(child).filter(works).into_iter().chain(descendants(child))).collect()
}

pub fn unseen(children: &[i32]) -> Option<Unseen> {
    let cause =
        "the program has started another process, and the gdb engine puts faults only into the first".to_owned();
    // Its stacks are the emulator's, and do not show what the program does there.
    if children.iter().copied().any(is_qemu_user) {
        return Some(Unseen { cause, remedy: Some("set injectAt".to_owned()), possible_calls: None });
    }
    let possible_calls: Vec<_> = children.iter().filter_map(|&child| possible_calls(child)).flatten().collect();
    (!possible_calls.is_empty()).then(|| Unseen {
        cause,
        remedy: Some("use engine = ptrace".to_owned()),
        possible_calls: Some(possible_calls),
    })
}

fn tasks(pid: i32) -> impl Iterator<Item = Task> {
    Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten()
}

/// `None` if it has ended.
fn possible_calls(pid: i32) -> Option<Vec<PossibleCall>> {
    let space = AddressSpace::of_process(pid, false).ok()?;
    let maps = Process::new(pid).ok()?.maps().ok()?;
    let memory = fs::File::open(format!("/proc/{pid}/mem")).ok().map(Memory);
    let mut possible_calls = vec![];
    for task in tasks(pid) {
        // Unless the thread is running, this ends with its stack pointer and its pc.
        let call = fs::read_to_string(format!("/proc/{pid}/task/{}/syscall", task.tid)).unwrap_or_default();
        let mut numbers = call.split_whitespace().rev().map_while(|word| u64::from_str_radix(word.get(2..)?, 16).ok());
        let pc = numbers.next();
        let pointer = numbers.next();
        possible_calls.extend(space.possible_calls_at(pc.unwrap_or(0)));
        let stack = maps.iter().find_map(|map| match pointer {
            Some(pointer) => (map.address.0..map.address.1).contains(&pointer).then_some(pointer..map.address.1),
            None => (map.pathname == MMapPath::Stack).then_some(map.address.0..map.address.1),
        });
        if let Some((memory, stack)) = memory.as_ref().zip(stack) {
            possible_calls.extend(space.possible_calls(memory, dwarf::words(memory, stack).map(|(_, word)| word)));
        }
    }
    Some(possible_calls)
}

struct Memory(fs::File);

impl dwarf::Thread for Memory {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        self.0.read_exact_at(into, address).is_ok()
    }

    fn register(&self, _: u16) -> Option<Vec<u8>> {
        None
    }

    fn thread_pointer(&self) -> Option<u64> {
        None
    }
}
