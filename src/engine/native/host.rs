//! What the engine needs of its host, and what it goes without.

use anyhow::{Result, anyhow, ensure};

use crate::{
    config::{Population, Settings},
    doubt::Doubt,
    fault::Site,
    tracer::{
        Watchpoint,
        host::{self, Lack, Mechanism, Mechanism::*},
    },
};

const OPTIONAL: [Mechanism; 7] =
    [Watchpoints, RseqAreas, Pagemap, CurrentCalls, ThreadTimes, WrittenBytes, FixedAddresses];

/// Fails by the name of the first mechanism that the section needs and that does not work.
pub fn require(settings: &Settings) -> Result<()> {
    // Asked for together, they are tried on one process.
    let _ = host::offers(&[&Mechanism::FOR_FAULTS[..], &OPTIONAL].concat());
    host::require(&Mechanism::FOR_FAULTS)?;
    host::require(if settings.population.site == Site::Memory { &[Pagemap] } else { &[] })?;
    if settings.population.model.is_stuck() { require_for_stuck_bits(&settings.population) } else { Ok(()) }
}

/// The kernel writes a thread's area for restartable sequences unseen, so its place must be known.
fn require_for_stuck_bits(Population { model, count, .. }: &Population) -> Result<()> {
    let slots = Watchpoint::SLOTS;
    ensure!(
        *count as usize <= slots,
        "faultCount is {count}, but each stuck bit takes one of the processor's {slots} debug registers; set it to at \
         most {slots}"
    );
    host::offers(&[Watchpoints, RseqAreas]).map_err(|lack| {
        anyhow!("faultModel = {model} cannot hold a bit, since {lack}; use another host, or another faultModel")
    })
}

/// The kernel reads a thread's area for restartable sequences unseen.
pub fn allows_watches() -> Result<(), Lack> {
    host::offers(&[Watchpoints, RseqAreas])
}

/// The leader's clock is put right from its pages, and only a fork's first thread inherits its area.
pub fn allows_checkpoints(threads: u32) -> Result<(), Lack> {
    host::offers(if threads > 1 { &[Pagemap, RseqAreas] } else { &[Pagemap] })
}

pub fn allows_deadlock_proofs() -> Result<(), Lack> {
    host::offers(&[CurrentCalls])
}

/// Lines for `check` and the campaign's header, on what changes no outcome.
pub fn notes() -> impl Iterator<Item = String> {
    let note = |mechanism, loss| host::offers(&[mechanism]).err().map(|lack| format!("{loss} ({lack})"));
    [
        note(CurrentCalls, "deadlocks: found only at the deadline"),
        note(FixedAddresses, "addresses: differ between runs"),
    ]
    .into_iter()
    .flatten()
}

pub fn doubts() -> impl Iterator<Item = Doubt> {
    let losses = [
        (ThreadTimes, "the calls that name a file get too few of the moments"),
        (WrittenBytes, "the limit on a run's writing goes only by the files that undisturbed runs leave"),
    ];
    losses.into_iter().filter_map(|(mechanism, loss)| {
        host::offers(&[mechanism]).err().map(|lack| Doubt::new("limited-host", format!("{lack}, so {loss}")))
    })
}
