//! `make soak`: as many programs as asked, each made for one fragment.

use std::{
    env, fs,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    time::Instant,
};

use crate::{
    campaign::Mode,
    case::{self, Case, Space},
    catalog::{self, Fragment, Property},
    runner::{self, Runner},
    summary::{CHECKPOINT, SHORTCUTS},
};

/// A soak of all fragments must meet every shortcut once it has used each fragment this many times.
const ROUNDS_FOR_EVERY_SHORTCUT: u64 = 12;
/// For each program of a soak that names its fragments, and so looks for the defects of a few.
const CAMPAIGNS_OF_A_SEARCH: u64 = 4;
const PROGRESS_EVERY: usize = 20;

/// From the variables `SOAK_…`, which the Makefile sets. Without them, as in `make test-all`, the soak is short and
/// leaves out what is known to go wrong.
struct Options {
    programs: u64,
    /// For each program.
    campaigns: u64,
    seed: u64,
    carolfi: PathBuf,
    /// Families or fragments. Empty for all.
    only: Vec<String>,
    shrinks: bool,
    modes: Vec<Mode>,
    threads: usize,
    tolerates_load: bool,
}

impl Options {
    fn read() -> Self {
        let text = |name: &str| env::var(format!("SOAK_{name}")).ok().filter(|text| !text.is_empty());
        let number =
            |name| text(name).map(|text| text.parse::<u64>().unwrap_or_else(|_| panic!("{name} is no number")));
        let list = |name| Vec::from_iter(text(name).iter().flat_map(|text| text.split([',', ' '])).map(String::from));
        let mode = |name: &String| {
            Mode::ALL.into_iter().find(|mode| mode.name() == name).expect("MODES takes on, audit, off and gdb")
        };
        let switch = |name| {
            let answer = text(name)?;
            assert!(answer == "yes" || answer == "no", "{name} is yes or no");
            Some(answer == "yes")
        };
        let modes: Vec<_> = list("MODES").iter().map(mode).collect();
        let only = list("FRAGMENTS");
        let carolfi = text("CAROLFI").unwrap_or(env!("CARGO_BIN_EXE_carolfi").into());
        Self {
            programs: number("PROGRAMS").unwrap_or(12),
            campaigns: number("CAMPAIGNS").unwrap_or(if only.is_empty() { 1 } else { CAMPAIGNS_OF_A_SEARCH }),
            seed: number("SEED").unwrap_or(1),
            carolfi: fs::canonicalize(&carolfi).unwrap_or_else(|error| panic!("{carolfi}: {error}")),
            only,
            shrinks: switch("SHRINK").unwrap_or(true),
            modes: if modes.is_empty() { Mode::ALL.into() } else { modes },
            threads: number("JOBS").map_or_else(runner::threads, |jobs| jobs.max(1) as usize),
            tolerates_load: text("PROGRAMS").is_none(),
        }
    }

    /// In the order in which seeds take them. It mixes the families, so that a short soak meets many.
    fn select<'a>(&self, catalog: &'a [Fragment]) -> Vec<&'a Fragment> {
        let is_named = |fragment: &Fragment, name: &String| [&fragment.family, &fragment.name].contains(&name);
        for name in &self.only {
            assert!(catalog.iter().any(|fragment| is_named(fragment, name)), "no family or fragment is called {name}");
        }
        let mut fragments = catalog::runnable(catalog);
        fragments.retain(|fragment| self.only.is_empty() || self.only.iter().any(|name| is_named(fragment, name)));
        assert!(!fragments.is_empty(), "no fragment is left");
        fragments.sort_by_key(|fragment| crc32fast::hash(fragment.name.as_bytes()));
        fragments
    }
}

/// A panic, such as at a fragment that does not compile, costs only its own case.
fn check(mut case: Case, runner: &Runner, start: Instant) {
    let checked = panic::catch_unwind(AssertUnwindSafe(|| {
        let (build, campaign) = case.build();
        runner.check(&case.program, &build, &campaign);
    }));
    let mut summary = runner.summary.lock().unwrap();
    if checked.is_err() {
        summary.add_unchecked(&case.program);
    } else if case.is_first_of_program {
        summary.programs += 1;
        if summary.programs.is_multiple_of(PROGRESS_EVERY) {
            println!("{:.0} s: {}", start.elapsed().as_secs_f64(), summary.progress());
        }
    }
}

#[test]
#[ignore = "run by make soak, and briefly by make test-all"]
fn soak() {
    let options = Options::read();
    let catalog = catalog::load();
    let fragments = options.select(&catalog);
    let start = Instant::now();
    let space = Space::new(fragments.clone(), &options.modes, options.tolerates_load);
    let runner = Runner::new(options.carolfi.clone(), "soak", options.shrinks);
    let seeds = options.seed..options.seed + options.programs;
    let numbers = seeds.clone().flat_map(|seed| (0..options.campaigns).map(move |number| (seed, number)));
    let cases = numbers.filter_map(|(seed, number)| space.case(seed, number));
    let (delicate, others): (Vec<_>, Vec<_>) = cases.partition(Case::needs_own_core);
    for (threads, cases) in [(options.threads.min(runner::cores()), delicate), (options.threads, others)] {
        runner::in_parallel(threads, cases.into_iter(), |case| check(case, &runner, start));
    }
    let summary = runner.finish();
    let seconds = start.elapsed().as_secs_f64();
    let cpu_seconds = case::cpu_time_of_children().as_secs_f64();
    println!("\n{summary}\nseeds:         {seeds:?}, in {seconds:.0} s and {cpu_seconds:.0} CPU seconds");

    assert!(summary.findings() == 0, "carolfi and the reference runs disagree");
    assert!(summary.faults() > 0, "no fault was checked");
    let has_shortcuts = options.modes.iter().any(|mode| matches!(mode, Mode::On | Mode::Audit));
    if !has_shortcuts || !fragments.iter().any(|fragment| fragment.has(Property::Plain)) {
        return println!("These modes and fragments are not meant to allow shortcuts, so none was required.");
    }
    let unused: Vec<_> = SHORTCUTS.into_iter().filter(|shortcut| summary.faults_with(shortcut) == 0).collect();
    let is_long = options.only.is_empty() && options.programs >= ROUNDS_FOR_EVERY_SHORTCUT * fragments.len() as u64;
    let most_unused = if is_long { 0 } else { SHORTCUTS.len() - 2 };
    assert!(unused.len() <= most_unused && !unused.contains(&CHECKPOINT), "no fault met the shortcuts {unused:?}");
    assert!(!is_long || !summary.wrapped_shortcuts.contains(&0), "a shortcut was never met behind a wrapper");
}
