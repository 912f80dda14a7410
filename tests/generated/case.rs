//! What a soak does for one seed: a program, and a campaign on it.

use std::time::Duration;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};

use crate::{
    campaign::{Campaign, Mode, Moment},
    catalog::{Fragment, Property},
    program::{LEAD_IN_OF_WINDOW, MILLISECONDS_WITH_WINDOW, Program, SUBJECT_PREFIX},
    reference::Build,
    runner::LEVELS,
    wrapper::Wrapper,
};

/// A fragment's programs take these in turn.
const DESIGNS: [Design; 12] = [
    Design(Mode::On, Moment::InSpin),
    Design(Mode::Off, Moment::Anywhere),
    Design(Mode::On, Moment::Fixed),
    Design(Mode::Gdb, Moment::InSpin),
    Design(Mode::Audit, Moment::InSpin),
    Design(Mode::On, Moment::Anywhere),
    Design(Mode::On, Moment::InSpin),
    Design(Mode::Audit, Moment::Fixed),
    Design(Mode::Gdb, Moment::Fixed),
    Design(Mode::On, Moment::InSpin),
    Design(Mode::On, Moment::Fixed),
    Design(Mode::On, Moment::InSpin),
];
/// Checkpoints need 10.
const MILLISECONDS_WITH_SHORTCUTS: u64 = 12;
const MILLISECONDS_WITHOUT: u64 = 6;
/// With a long deadline each hang takes seconds.
const MOST_FAULTS_WITH_LONG_HANGS: usize = 12;

#[derive(Clone, Copy)]
struct Design(Mode, Moment);

/// What all cases of a soak are drawn from.
pub struct Space<'a> {
    fragments: Vec<&'a Fragment>,
    designs: Vec<Design>,
    /// No deadline and no stop may depend on the machine's load.
    tolerates_load: bool,
    /// How many times faster than at 3 GHz this machine spins, and at least 1.
    speed: f64,
}

pub struct Case<'a> {
    pub program: Program<'a>,
    pub is_first_of_program: bool,
    design: Design,
    tolerates_load: bool,
    rng: ChaCha8Rng,
}

/// Of all children that have ended, and theirs.
pub fn cpu_time_of_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

fn spin_speed() -> f64 {
    let program = Program::new(0, &[]);
    let build = Build::new(&program, LEVELS[0]);
    let seconds = |_| {
        let before = cpu_time_of_children();
        build.run_with_spins();
        (cpu_time_of_children() - before).as_secs_f64()
    };
    (1e-3 * program.milliseconds as f64 / (0..5).map(seconds).fold(f64::INFINITY, f64::min)).max(1.0)
}

impl<'a> Space<'a> {
    pub fn new(fragments: Vec<&'a Fragment>, modes: &[Mode], tolerates_load: bool) -> Self {
        let designs = DESIGNS.into_iter().filter(|design| modes.contains(&design.0)).collect();
        Self { fragments, designs, tolerates_load, speed: spin_speed() }
    }

    /// The seed's campaign with this number, from 0. `None` if no mode that was asked for can run its program.
    pub fn case(&self, seed: u64, number: u64) -> Option<Case<'a>> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(1);
        let mut program = self.program(seed, &mut rng);
        rng.set_stream(2 + number);
        let count = self.fragments.len() as u64;
        let turn = ((seed / count + seed % count + number) % self.designs.len() as u64) as usize;
        let mut designs = self.designs[turn..].iter().chain(&self.designs);
        let Design(mode, moment) = *designs.find(|design| design.0 != Mode::Gdb || !program.has(Property::NoGdb))?;
        let moment = match (mode, moment) {
            // The gdb engine refuses a timed stop at which a child could take the fault, or that load makes late.
            (Mode::Gdb, _) if program.has(Property::Forks) || self.tolerates_load => Moment::Fixed,
            (Mode::Gdb, _) | (_, Moment::Fixed) if program.has(Property::Sleeps) => Moment::Anywhere,
            (Mode::Off, _) | (Mode::Gdb, Moment::InSpin) => {
                let others = [Moment::InSpin, Moment::Anywhere, Moment::Fixed];
                *others[..if mode == Mode::Off { 3 } else { 2 }].choose(&mut rng).unwrap()
            }
            _ => moment,
        };
        // Runs that wait for each other reach their deadline only if they are long.
        if mode != Mode::Gdb && !program.has(Property::Parallel) && !self.tolerates_load {
            program.has_lead_in = mode != Mode::Off;
            program.milliseconds = if program.has_lead_in { MILLISECONDS_WITH_SHORTCUTS } else { MILLISECONDS_WITHOUT };
        }
        if program.has_lead_in && moment == Moment::InSpin && rng.random() {
            program.window_lead_in = Some(LEAD_IN_OF_WINDOW);
            program.milliseconds = MILLISECONDS_WITH_WINDOW;
        }
        program.speed = self.speed;
        let design = Design(mode, moment);
        Some(Case { program, is_first_of_program: number == 0, design, tolerates_load: self.tolerates_load, rng })
    }

    /// The seed's own fragment, and up to three others. Most of those are plain, since one that is not turns the
    /// shortcuts off for the whole program.
    fn program(&self, seed: u64, rng: &mut ChaCha8Rng) -> Program<'a> {
        let mut chosen = vec![self.fragments[(seed % self.fragments.len() as u64) as usize]];
        let must_be_plain = rng.random_ratio(7, 8);
        let can_accompany =
            |fragment: &&Fragment| !fragment.has(Property::NoGdb) && (fragment.has(Property::Plain) || !must_be_plain);
        let others: Vec<_> = self.fragments.iter().copied().filter(can_accompany).collect();
        for _ in 0..rng.random_range(1..=3) {
            chosen.extend(others.choose(rng));
        }
        Program::new(seed, &chosen)
    }
}

impl Case<'_> {
    /// The gdb engine fails a run whose timed stop keeps coming late.
    pub fn needs_own_core(&self) -> bool {
        self.design.0 == Mode::Gdb && self.design.1 != Moment::Fixed
    }

    /// About as many as cost what the baseline and the controls do. One from a checkpoint is cheapest.
    fn faults(&self) -> usize {
        match self.design.0 {
            Mode::Gdb => 6,
            Mode::Off => 48,
            _ if self.program.parts.iter().all(|part| part.fragment.has(Property::Plain)) => 96,
            _ => 36,
        }
    }

    pub fn build(&mut self) -> (Build, Campaign) {
        let needs_own_core = self.needs_own_core();
        let faults = self.faults();
        let Self { program, design: Design(mode, moment), rng, .. } = self;
        let build = Build::new(program, LEVELS.choose(rng).unwrap());
        let prefix = ["", SUBJECT_PREFIX].choose(rng).unwrap();
        let mut campaign = Campaign { faults, ..Campaign::draw(program, &build, *mode, *moment, prefix, rng) };
        let is_about_registers = program.subject().is_some_and(|part| part.fragment.holds_registers());
        let has_registers = *moment != Moment::Anywhere && !build.source.register_points.is_empty();
        if has_registers && (is_about_registers || rng.random_ratio(1, 3)) {
            campaign = campaign.on_registers(&build, rng);
        }
        if *mode != Mode::Gdb {
            campaign.wrapper = *Wrapper::DRAWN.choose(rng).unwrap();
        }
        campaign.is_patient |= self.tolerates_load;
        if campaign.is_patient && program.has(Property::Hangs) {
            campaign.faults = campaign.faults.min(MOST_FAULTS_WITH_LONG_HANGS);
        }
        if needs_own_core && !program.has(Property::Parallel) {
            campaign.jobs = 1;
        }
        (build, campaign)
    }
}
