//! Lets a checkpoint's CPU clocks and other counters go on from its leader's. A fork starts them from zero.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;
use libc::{CLOCK_THREAD_CPUTIME_ID, RUSAGE_THREAD};

use crate::{
    syscalls::{Call, Question},
    tracer::{Memory, Remote, Tid, syscall_instruction},
};

/// How the two values of a field are joined.
#[derive(Clone, Copy)]
enum Field {
    /// Seconds, and a second word with this many to the second.
    Time(u64),
    Largest,
    /// So many words.
    Counts(usize),
}

/// What the leader's threads have answered. They wait for as long as the checkpoint lives.
#[derive(Default)]
pub(super) struct Counters(HashMap<(Tid, i64, u64), Vec<u64>>);

/// Whether the call asks for its thread's figures, and not for its process's.
pub(super) fn is_for_thread(question: Question, call: &Call) -> bool {
    let what = call.arguments[0] as i32;
    matches!((question, what), (Question::CpuClock, CLOCK_THREAD_CPUTIME_ID) | (Question::ResourceUsage, RUSAGE_THREAD))
}

impl Counters {
    /// At the successful return from the call: adds what the leader's thread gets from the same.
    pub fn add_leaders(&mut self, question: Question, call: &Call, memory: &Memory, leader: Tid) -> Result<()> {
        let (argument, fields, words): (_, &[_], _) = match question {
            Question::CpuClock => (1, &[Field::Time(1_000_000_000)], 2),
            Question::ResourceUsage => {
                (1, &[Field::Time(1_000_000), Field::Time(1_000_000), Field::Largest, Field::Counts(13)], 18)
            }
            _ => (0, &[Field::Counts(4)], 4),
        };
        let address = call.arguments[argument];
        if address == 0 {
            return Ok(());
        }
        let what = if argument == 0 { 0 } else { call.arguments[0] };
        let earlier = match self.0.entry((leader, call.number, what)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(ask(leader, *call, argument, words)?),
        };
        let sum = join(fields, earlier, read(memory, address, words)?);
        Ok(memory.write(address, &Vec::from_iter(sum.iter().flat_map(|word| word.to_ne_bytes())))?)
    }
}

fn ask(thread: Tid, mut call: Call, argument: usize, words: usize) -> Result<Vec<u64>> {
    let mut remote = Remote::borrow(thread, syscall_instruction(thread)?)?;
    call.arguments[argument] = remote.place_words(&vec![0; words])?;
    remote.call(call.number, &call.arguments)?;
    read(&remote.memory, call.arguments[argument], words)
}

fn read(memory: &Memory, address: u64, words: usize) -> Result<Vec<u64>> {
    let mut bytes = vec![[0; 8]; words];
    memory.read(address, bytes.as_flattened_mut())?;
    Ok(bytes.into_iter().map(u64::from_ne_bytes).collect())
}

fn join(fields: &[Field], earlier: &[u64], mut own: Vec<u64>) -> Vec<u64> {
    let mut at = 0;
    for field in fields {
        at += match *field {
            Field::Time(parts) => {
                let fraction = own[at + 1] + earlier[at + 1];
                own[at] += earlier[at] + fraction / parts;
                own[at + 1] = fraction % parts;
                2
            }
            Field::Largest => {
                own[at] = own[at].max(earlier[at]);
                1
            }
            Field::Counts(words) => {
                (at..at + words).for_each(|at| own[at] += earlier[at]);
                words
            }
        };
    }
    own
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_carry_peaks_stay_peaks_and_counts_add_up() {
        let fields = [Field::Time(1000), Field::Largest, Field::Counts(2)];
        assert_eq!(join(&fields, &[1, 700, 50, 3, 4], vec![2, 600, 20, 10, 20]), [4, 300, 50, 13, 24]);
    }
}
