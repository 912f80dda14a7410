//! Which processes of a run take faults: `onlyPrograms`, `onlyRanks` and their `skip…` twins.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobMatcher};

use super::launchers::{Purpose, is_mpi_command, is_mpi_daemon};
use crate::{
    config::{Population, RankFilter},
    text::{first_few, printable},
};

const LISTED_PROGRAMS: usize = 20;

/// What a process is, from one `exec` to the next. Its forks are the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub rank: Option<u32>,
    /// The file name of its executable.
    pub program: String,
    /// The name that it was started by, such as `mpirun` for `orterun`.
    pub command: String,
    pub purpose: Purpose,
}

impl Identity {
    pub fn new(executable: PathBuf, command: String, rank: Option<u32>) -> Self {
        let program = executable.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { rank, program, command, purpose: Purpose::of(&executable) }
    }

    pub fn is_mpi_launcher(&self) -> bool {
        is_mpi_command(&self.program) || is_mpi_daemon(&self.program)
    }
}

#[derive(Clone)]
struct Pattern(GlobMatcher);

impl Pattern {
    fn all(key: &str, patterns: &[String]) -> Result<Vec<Self>> {
        let compile = |pattern: &String| {
            ensure!(!pattern.contains('/'), "{key}: `{pattern}` has a folder; give only the executable's file name");
            let glob = Glob::new(pattern).with_context(|| format!("{key}: `{pattern}` is not a glob pattern"))?;
            Ok(Self(glob.compile_matcher()))
        };
        patterns.iter().map(compile).collect()
    }

    fn text(&self) -> &str {
        self.0.glob().glob()
    }

    /// A command counts only if it is spelled out, so that `s*` does not reach a `dash` that runs as `sh`.
    fn matches(&self, process: &Identity) -> bool {
        self.0.is_match(&process.program) || self.text() == process.command
    }
}

#[derive(Clone, Default)]
pub struct ProcessFilter {
    only: Vec<Pattern>,
    skip: Vec<Pattern>,
    ranks: RankFilter,
    /// The kind that takes faults without `onlyPrograms`.
    purpose: Purpose,
}

impl ProcessFilter {
    pub fn new(population: &Population) -> Result<Self> {
        Ok(Self {
            only: Pattern::all("onlyPrograms", &population.programs.only)?,
            skip: Pattern::all("skipPrograms", &population.programs.skip)?,
            ranks: population.ranks.clone(),
            purpose: Purpose::Program,
        })
    }

    /// Where undisturbed runs have only tools and launchers, the tools are the program; with only launchers, those are,
    /// but for MPI's.
    pub fn among<'a>(&self, processes: impl Iterator<Item = &'a Identity>) -> Self {
        Self { purpose: processes.map(|process| process.purpose).min().unwrap_or_default(), ..self.clone() }
    }

    /// One of the keys that are set.
    pub fn key(&self) -> Option<&'static str> {
        let keys = [
            ("onlyPrograms", self.only.len()),
            ("skipPrograms", self.skip.len()),
            ("onlyRanks", self.ranks.only.len()),
            ("skipRanks", self.ranks.skip.len()),
        ];
        keys.into_iter().find(|(_, items)| *items > 0).map(|(key, _)| key)
    }

    pub fn keeps(&self, process: &Identity) -> bool {
        let has_rank = |ranges: &[(u32, u32)]| {
            process.rank.is_some_and(|rank| ranges.iter().any(|&(first, last)| (first..=last).contains(&rank)))
        };
        let matches = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(process));
        let is_default = process.purpose <= self.purpose && !process.is_mpi_launcher();
        (if self.only.is_empty() { is_default } else { matches(&self.only) })
            && !matches(&self.skip)
            && (self.ranks.only.is_empty() || has_rank(&self.ranks.only))
            && !has_rank(&self.ranks.skip)
    }

    /// Fails if a pattern or a rank matches none of the undisturbed runs' processes, or if none is kept.
    pub fn check(&self, processes: &[&Identity]) -> Result<()> {
        let programs = BTreeSet::from_iter(processes.iter().map(|it| (it.purpose, printable(&it.program))));
        let programs = first_few(&Vec::from_iter(programs.into_iter().map(|(_, name)| name)), LISTED_PROGRAMS);
        let ranks = BTreeSet::from_iter(processes.iter().filter_map(|process| process.rank));
        let mut lines = vec![];
        for (key, patterns) in [("onlyPrograms", &self.only), ("skipPrograms", &self.skip)] {
            let unmatched = patterns.iter().filter(|pattern| !processes.iter().any(|process| pattern.matches(process)));
            lines.extend(unmatched.map(|pattern| {
                format!("{key}: `{}` matches none of the programs of an undisturbed run: {programs}", pattern.text())
            }));
        }
        for (key, ranges) in [("onlyRanks", &self.ranks.only), ("skipRanks", &self.ranks.skip)] {
            let missing = ranges.iter().flat_map(|&(first, last)| first..=last).find(|rank| !ranks.contains(rank));
            lines.extend(missing.map(|rank| match ranks.is_empty() {
                true => format!("{key}: an undisturbed run has no MPI ranks; start it with mpirun, or remove the key"),
                false => format!("{key}: an undisturbed run has no rank {rank}, only {}", name_ranks(&ranks)),
            }));
        }
        ensure!(lines.is_empty(), "{}", lines.join("\n"));
        ensure!(
            processes.iter().any(|process| self.keeps(process)),
            "{} leaves no process to corrupt; an undisturbed run has {programs}{}. Shells, launchers and small tools take \
             faults only if onlyPrograms names them",
            self.key().unwrap_or("the run"),
            if ranks.is_empty() { String::new() } else { format!(", and {}", name_ranks(&ranks)) }
        );
        Ok(())
    }
}

/// Such as `rank 1` or `ranks 0,2-3`.
pub fn name_ranks(ranks: &BTreeSet<u32>) -> String {
    let ranks = Vec::from_iter(ranks.iter().copied());
    let ranges = ranks.chunk_by(|rank, next| rank + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, Vec::from_iter(ranges).join(","))
}
