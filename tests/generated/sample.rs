//! The quick sample: every fragment, in a few large programs.

use std::{collections::BTreeSet, sync::Mutex};

use rand::{SeedableRng, rngs::ChaCha8Rng};

use crate::{
    campaign::{Campaign, Mode, Moment},
    catalog::{self, Fragment, Property},
    program::{Program, SUBJECT_PREFIX},
    reference::Build,
    runner::{self, LEVELS, Runner},
    wrapper::Wrapper,
};

const GROUPS: [u64; 6] = [1, 2, 3, 4, 5, 6];
const PLAIN_GROUPS: [u64; 4] = [3, 4, 5, 6];
/// Load stretches the window's calls far more than the spin before it, and checkpoints must pay there all the same.
const WINDOW_LEAD_IN: u64 = 12;
/// Of its spins. A brief window has no checkpoints if the caches happen to be cold.
const WINDOW_MILLISECONDS: u64 = 30;

/// For each level. Under load the gdb engine fails a run whose timed stop keeps coming late, so it gets no such stop.
const CAMPAIGNS: [[(Mode, Moment); 4]; 2] = [
    [
        (Mode::On, Moment::Fixed),
        (Mode::Audit, Moment::InSpin),
        (Mode::Off, Moment::Anywhere),
        (Mode::Gdb, Moment::Fixed),
    ],
    [
        (Mode::On, Moment::InSpin),
        (Mode::Audit, Moment::Anywhere),
        (Mode::Off, Moment::Fixed),
        (Mode::Gdb, Moment::Fixed),
    ],
];

/// For the campaigns whose stops fall in spins, by program and level.
const WRAPPERS: [[Wrapper; 2]; GROUPS.len()] = {
    use Wrapper::*;
    [
        [Shell, LaterLines],
        [Background, None],
        [Shell, None],
        [NestedShells, FailsOpen],
        [LaterLines, NestedShells],
        [None, None],
    ]
};

/// The seed of the program that a fragment goes into. Those that turn the shortcuts off share one.
fn group(fragment: &Fragment) -> u64 {
    match fragment.family.as_str() {
        "waits" => 1,
        // A sample of the clock that meets even the briefest sleep counts a millisecond, which is much for a short run.
        _ if !fragment.has(Property::Plain) || fragment.name == "sleep-length" => 2,
        "stores" | "vectors" | "heap" => 3,
        "registers" | "control" | "threads" => 4,
        // The golden trace needs a lone thread that takes no input.
        "landmarks" => 6,
        _ => 5,
    }
}

/// Whether any fault went into a checkpoint.
fn check(runner: &Runner, program: &Program, level: usize) -> bool {
    let mut rng = ChaCha8Rng::seed_from_u64(program.seed);
    rng.set_stream(1 + level as u64);
    let build = Build::new(program, LEVELS[level]);
    let mut used_checkpoints = false;
    for (mode, moment) in CAMPAIGNS[level] {
        let mut check_on = |program: &Program, build: &Build| {
            let is_wrapped = moment == Moment::InSpin;
            let wrapper = if is_wrapped { WRAPPERS[program.seed as usize - 1][level] } else { Wrapper::None };
            let campaign =
                Campaign { is_patient: true, wrapper, ..Campaign::draw(program, build, mode, moment, "", &mut rng) };
            used_checkpoints |= runner.check(program, build, &campaign).used_checkpoints();
            if mode == Mode::On && !build.source.register_points.is_empty() {
                runner.check(program, build, &campaign.on_registers(build, &mut rng));
            }
        };
        if mode == Mode::Gdb && program.has(Property::NoGdb) {
            let mut smaller = program.clone();
            smaller.parts.retain(|part| !part.fragment.has(Property::NoGdb));
            check_on(&smaller, &Build::new(&smaller, LEVELS[level]));
        } else {
            check_on(program, &build);
        }
    }
    used_checkpoints
}

/// Few random faults end in a proof of a hang or in `unchanged`, and the sample must not meet them only by chance.
fn check_rare_shortcuts(runner: &Runner, fragments: &[&Fragment], name: &str) {
    let hanging = fragments.iter().find(|fragment| fragment.name == name).unwrap();
    let program = Program::new(0, &[hanging]);
    let build = Build::new(&program, LEVELS[0]);
    let mut rng = ChaCha8Rng::seed_from_u64(program.seed);
    let drawn = Campaign::draw(&program, &build, Mode::On, Moment::Fixed, SUBJECT_PREFIX, &mut rng);
    let point = Some(build.points[0]);
    for model in ["single", "zero"] {
        runner.check(&program, &build, &Campaign { model, point, faults: 2, is_patient: true, ..drawn.clone() });
    }
}

/// With the fragments that leave the most in the kernel.
#[test]
fn checkpoints_at_a_window_agree_with_their_reference_runs() {
    let catalog = catalog::load();
    let fragments = Vec::from_iter(catalog::runnable(&catalog).into_iter().filter(|fragment| group(fragment) == 5));
    let program = Program {
        window_lead_in: Some(WINDOW_LEAD_IN),
        milliseconds: (WINDOW_LEAD_IN + 1) * WINDOW_MILLISECONDS,
        ..Program::new(5, &fragments)
    };
    let build = Build::new(&program, LEVELS[1]);
    let drawn = Campaign::draw(&program, &build, Mode::On, Moment::InSpin, "", &mut ChaCha8Rng::seed_from_u64(0));
    let runner = Runner::new(env!("CARGO_BIN_EXE_carolfi").into(), "window", false);
    let results = runner.check(&program, &build, &Campaign { is_patient: true, ..drawn });
    let summary = runner.finish();
    assert!(summary.findings() == 0, "carolfi and the reference runs disagree:\n{summary}");
    assert!(summary.window_checkpoints > 0, "no checkpoint was made at a window:\n{}", results.messages);
}

#[test]
fn a_fixed_sample_agrees_with_its_reference_runs() {
    let catalog = catalog::load();
    let fragments = catalog::runnable(&catalog);
    let members = |seed| Vec::from_iter(fragments.iter().copied().filter(|fragment| group(fragment) == seed));
    let programs = GROUPS.map(|seed| Program::new(seed, &members(seed)));
    let runner = Runner::new(env!("CARGO_BIN_EXE_carolfi").into(), "sample", false);
    let jobs = programs.iter().flat_map(|program| (0..LEVELS.len()).map(move |level| (program, level)));
    let with_checkpoints = Mutex::new(BTreeSet::new());
    runner::in_parallel(runner::threads(), jobs, |(program, level)| {
        if check(&runner, program, level) {
            with_checkpoints.lock().unwrap().insert(program.seed);
        }
    });
    for name in ["deadlock", "repeating-loop"] {
        check_rare_shortcuts(&runner, &fragments, name);
    }
    let mut summary = runner.finish();
    summary.programs = programs.len() + 2;
    println!("{summary}");
    assert!(summary.findings() == 0, "carolfi and the reference runs disagree");
    let with_checkpoints = with_checkpoints.into_inner().unwrap();
    for seed in PLAIN_GROUPS {
        assert!(with_checkpoints.contains(&seed), "program {seed}, of plain fragments, had no checkpoints");
    }
    assert!(!summary.wrapped_shortcuts.contains(&0), "a shortcut was never met behind a wrapper");
    // Whether a fault converges or meets a landmark depends on where stops fall, so only a soak requires those.
    for shortcut in ["unchanged", "overwritten", "never-read", "deadlock", "repeating"] {
        assert!(summary.faults_with(shortcut) > 0, "no fault met the shortcut `{shortcut}`");
    }
}
