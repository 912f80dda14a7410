//! fsstress: random operations on a tree. It exits 0 whatever happens, so the errors in its log are counted.

use std::{collections::BTreeMap, process::Command};

use nix::errno::Errno;

use super::Reading;
use crate::fscheck::{Options, check::Check};

/// Operations that every file system should have and that need no privileges, with their frequencies.
const OPERATIONS: [(&str, u32); 12] = [
    ("creat", 4),
    ("mkdir", 2),
    ("link", 1),
    ("symlink", 1),
    ("rename", 2),
    ("unlink", 2),
    ("rmdir", 1),
    ("truncate", 1),
    ("write", 4),
    ("read", 2),
    ("stat", 1),
    ("readlink", 1),
];

/// The workers, and the operations of each.
pub fn planned(options: &Options) -> (u64, u64) {
    let workers = options.profile.pick(2, 4);
    (workers, options.stress_ops.div_ceil(workers))
}

pub fn prepare(command: &mut Command, options: &Options) {
    let (workers, operations) = planned(options);
    // It takes 0 to mean a random seed.
    let seed = options.seed % (1 << 30) + 1;
    command.args(format!("-d . -v -p {workers} -n {operations} -s {seed} -z").split(' '));
    for (name, frequency) in OPERATIONS {
        command.arg("-f").arg(format!("{name}={frequency}"));
    }
}

#[derive(Default)]
struct Tally {
    errors: u64,
    first: Option<Errno>,
}

pub fn read(lines: impl Iterator<Item = String>, (workers, operations): (u64, u64)) -> Reading {
    let mut tallies = BTreeMap::<&str, Tally>::new();
    let mut reached = BTreeMap::new();
    for line in lines {
        let Some((worker, number, text)) = split(&line) else { continue };
        reached.insert(worker, number.saturating_add(1));
        if let Some((name, error)) = result(text) {
            let tally = tallies.entry(name).or_default();
            if let Some(error) = error.filter(|&error| !is_provoked(name, error)) {
                tally.errors += 1;
                tally.first.get_or_insert(error);
            }
        }
    }
    let checks = tallies.into_iter().map(|(name, Tally { errors, first })| match first {
        Some(first) => Check { errors, ..Check::failed(name, format!("{errors} errors, the first {first}")) },
        None => Check::passed(name),
    });
    let done: u64 = (0..workers).map(|worker| reached.get(&worker).map_or(0, |&n| operations.min(n))).sum();
    let planned = workers * operations;
    let cut_short = (done < planned).then(|| format!("stopped short at {done} of {planned} operations"));
    Reading { checks: checks.collect(), cut_short }
}

/// Lines read `WORKER/NUMBER: TEXT`.
fn split(line: &str) -> Option<(u64, u64, &str)> {
    let (position, text) = line.split_once(": ")?;
    let (worker, number) = position.split_once('/')?;
    Some((worker.parse().ok()?, number.parse().ok()?, text))
}

/// The operation and its error, from a text that ends with an error number. Other texts are bookkeeping.
fn result(text: &str) -> Option<(&'static str, Option<Errno>)> {
    let word = text.split([' ', '(']).next()?;
    let (name, _) = OPERATIONS.iter().find(|(name, _)| *name == word)?;
    // `creat` ends with a second number, which is about XFS alone.
    let number: i32 = text.rsplit(' ').nth(usize::from(*name == "creat"))?.parse().ok()?;
    Some((name, (number != 0).then(|| Errno::from_raw(number))))
}

/// It removes folders that are not empty, and moves them into themselves, on purpose.
fn is_provoked(name: &str, error: Errno) -> bool {
    matches!((name, error), ("rmdir", Errno::ENOTEMPTY | Errno::EEXIST) | ("rename", Errno::EINVAL))
}
