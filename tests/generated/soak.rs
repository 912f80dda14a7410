//! `make soak`: as many programs as asked, each made for one fragment.

use std::{env, fs, path::PathBuf, time::Instant};

use rand::{
    RngExt, SeedableRng,
    rngs::ChaCha8Rng,
    seq::{IndexedRandom, SliceRandom},
};

use crate::{
    campaign::{Campaign, Mode, Moment},
    catalog::{self, Fragment, Property},
    program::{Program, SUBJECT_PREFIX},
    reference::Build,
    runner::{self, LEVELS, Runner},
    summary::{CHECKPOINT, SHORTCUTS},
};

/// A soak of all fragments must meet every shortcut once it has used each fragment this many times.
const ROUNDS_FOR_EVERY_SHORTCUT: u64 = 3;
const PROGRESS_EVERY: usize = 10;

/// From the variables `SOAK_…`, which the Makefile sets. Without them, as in `make test-all`, the soak is short and
/// leaves out what is known to go wrong.
struct Options {
    programs: u64,
    seed: u64,
    carolfi: PathBuf,
    /// Families or fragments. Empty for all.
    only: Vec<String>,
    includes_known: bool,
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
        let carolfi = text("CAROLFI").unwrap_or(env!("CARGO_BIN_EXE_carolfi").into());
        Self {
            programs: number("PROGRAMS").unwrap_or(4),
            seed: number("SEED").unwrap_or(1),
            carolfi: fs::canonicalize(&carolfi).unwrap_or_else(|error| panic!("{carolfi}: {error}")),
            only: list("FRAGMENTS"),
            includes_known: switch("KNOWN").unwrap_or(false),
            shrinks: switch("SHRINK").unwrap_or(true),
            modes: if modes.is_empty() { Mode::ALL.into() } else { modes },
            threads: number("JOBS").map_or_else(runner::cores, |jobs| jobs as usize),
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
        fragments.retain(|fragment| self.includes_known || fragment.known_defect().is_none());
        assert!(!fragments.is_empty(), "no fragment is left");
        fragments.sort_by_key(|fragment| crc32fast::hash(fragment.name.as_bytes()));
        fragments
    }
}

/// The seed's own fragment, and up to three others. Most of those are plain, since one that is not turns the shortcuts
/// off for the whole program. None is known to go wrong, which would hide what else does.
fn program<'a>(seed: u64, fragments: &[&'a Fragment], rng: &mut ChaCha8Rng) -> Program<'a> {
    let mut chosen = vec![fragments[(seed % fragments.len() as u64) as usize]];
    let must_be_plain = rng.random_ratio(7, 8);
    let can_accompany = |fragment: &&Fragment| {
        fragment.known_defect().is_none()
            && !fragment.has(Property::NoGdb)
            && (fragment.has(Property::Plain) || !must_be_plain)
    };
    let others: Vec<_> = fragments.iter().copied().filter(can_accompany).collect();
    for _ in 0..rng.random_range(1..=3) {
        chosen.extend(others.choose(rng));
    }
    Program::new(seed, &chosen)
}

fn check_program(seed: u64, fragments: &[&Fragment], options: &Options, runner: &Runner) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(1);
    let program = program(seed, fragments, &mut rng);
    let builds = LEVELS.map(|level| Build::new(&program, level));
    for mode in Mode::ALL {
        // Every mode has faults in the spins at one level, since those meet every shortcut.
        let is_fixed = rng.random_ratio(1, 2) && !program.has(Property::Sleeps);
        let mut moments = [Moment::InSpin, if is_fixed { Moment::Fixed } else { Moment::Anywhere }];
        moments.shuffle(&mut rng);
        for (build, moment) in builds.iter().zip(moments) {
            // The gdb engine refuses a timed stop at which a child could take the fault, or that load makes late.
            let must_be_fixed = mode == Mode::Gdb && (program.has(Property::Forks) || options.tolerates_load);
            let moment = if must_be_fixed { Moment::Fixed } else { moment };
            let prefix = ["", SUBJECT_PREFIX].choose(&mut rng).unwrap();
            let mut campaign = Campaign::draw(&program, build, mode, moment, prefix, &mut rng);
            let is_about_registers = program.subject().is_some_and(|part| part.fragment.holds_registers());
            let has_registers = moment != Moment::Anywhere && !build.source.register_points.is_empty();
            if has_registers && (is_about_registers || rng.random_ratio(1, 3)) {
                campaign = campaign.on_registers(build, &mut rng);
            }
            campaign.is_patient |= options.tolerates_load;
            if options.modes.contains(&mode) && !(mode == Mode::Gdb && program.has(Property::NoGdb)) {
                runner.check(&program, build, &campaign);
            }
        }
    }
    let mut summary = runner.summary.lock().unwrap();
    summary.programs += 1;
    summary.without_gdb += usize::from(program.has(Property::NoGdb));
    if summary.programs.is_multiple_of(PROGRESS_EVERY) {
        println!("{} programs, {} faults, {} disagreements", summary.programs, summary.faults(), summary.findings());
    }
}

#[test]
#[ignore = "run by make soak, and briefly by make test-all"]
fn soak() {
    let options = Options::read();
    let catalog = catalog::load();
    let fragments = options.select(&catalog);
    let runner = Runner::new(options.carolfi.clone(), "soak", options.shrinks);
    let seeds = options.seed..options.seed + options.programs;
    let start = Instant::now();
    runner::in_parallel(options.threads, seeds.clone(), |seed| check_program(seed, &fragments, &options, &runner));
    let summary = runner.finish();
    println!("\n{summary}\nseeds:         {seeds:?}, in {:.0} s", start.elapsed().as_secs_f64());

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
}
