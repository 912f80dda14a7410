//! What the runs of an MPI job have shown of it, and what its user is told.

use anyhow::{Result, bail, ensure};

use super::process::Run;
use crate::{
    doubt::Doubt,
    engine::{
        clock::{self, Clock},
        cores::Demand,
    },
    judge::RunResult,
    outcome::Ending,
    site::{Census, is_mpi_command, name_ranks},
    text::{counted, printable},
};

/// Start-up alone has a little, when the launcher and its ranks are all awake.
const BEARABLE_CONTENTION: f64 = 0.25;
/// In seconds. Less says nothing of the machine.
const LEAST_CONTENTION: f64 = 1.0;
const SHOWN_LINES: usize = 12;
const CONTENDED: &str = "ranks often waited for cores that other programs held, and spun meanwhile; waits inside MPI got \
                         more than their share of the moments, so repeat the campaign on an idle machine";

#[derive(Clone, Default)]
pub struct Ranks {
    /// `None` without ranks.
    pub demand: Option<Demand>,
    /// In an undisturbed run one has failed, or the launcher has ended them.
    pub fail_undisturbed: bool,
    seconds: f64,
    contended_seconds: f64,
}

impl Ranks {
    /// From a golden run that has ended.
    pub(super) fn learn(&mut self, run: &Run) {
        self.fail_undisturbed |= run.job.has_failed();
        let ranks = run.job.census.ranks().len();
        if ranks > 0 {
            let demand = self.demand.get_or_insert_default();
            // MPI's own threads wake now and then.
            demand.busy = demand.busy.max(ranks).max((run.clock.busy_threads() - 0.25).ceil() as usize);
            demand.bound.extend(&run.job.bound_cores);
        }
    }

    /// From any run that has ended.
    pub(super) fn note_contention(&mut self, clock: &Clock) {
        if self.demand.is_some() {
            self.seconds += clock.seconds;
            self.contended_seconds += clock.contended_seconds;
        }
    }

    pub(super) fn doubt(&self) -> Option<Doubt> {
        let bearable = (BEARABLE_CONTENTION * self.seconds).max(LEAST_CONTENTION);
        (self.contended_seconds > bearable).then(|| Doubt::new("contended-ranks", CONTENDED))
    }

    pub(super) fn note(&self) -> Option<String> {
        let demand = self.demand.as_ref()?;
        let moved = if demand.moves_ranks() { "; bound ranks are moved to their run's cores" } else { "" };
        let (runs, cores) = (counted(demand.runs_at_once(), "run"), counted(clock::cores(), "core"));
        Some(format!("MPI: at most {runs} at a time on {cores}, since ranks that share a core spin{moved}"))
    }
}

/// For a golden run that has ended. Under PBS or LSF, a launcher reaches other hosts without any agent to stop.
pub(super) fn ensure_all_here(run: &Run, ending: &Ending) -> Result<()> {
    let (ranks, size) = (run.job.census.ranks(), run.job.size);
    ensure!(
        ranks.len() >= size as usize || run.job.has_failed() || !matches!(ending, Ending::Exited(_)),
        "the MPI job has {size} ranks, but only {} ran where carolfi can follow; keep all ranks on this host, and use \
         shards for further hosts",
        name_ranks(&ranks)
    );
    Ok(())
}

/// For a golden run. Its launcher's refusal would otherwise pass for the program's usual way to end.
pub(super) fn ensure_started(census: &Census, result: &RunResult) -> Result<()> {
    let Some(launcher) = census.identities().find(|process| is_mpi_command(&process.program)) else { return Ok(()) };
    let has_failed = matches!(result.ending, Ending::Exited(1..))
        || result.processes.failed_exits.iter().any(|exit| exit.program == launcher.program);
    if !has_failed || !census.ranks().is_empty() {
        return Ok(());
    }
    let remedy = if result.stderr.contains("--allow-run-as-root") {
        "Open MPI refuses to run as root; run carolfi as another user, or give mpirun --allow-run-as-root"
    } else if result.stderr.contains("not enough slots") {
        "Open MPI has not enough slots for so many; ask for fewer ranks, or give mpirun --oversubscribe"
    } else {
        "make its command work without carolfi first"
    };
    let lines = result.stderr.lines().filter(|line| line.chars().any(char::is_alphanumeric)).take(SHOWN_LINES);
    let said: String = lines.map(|line| format!("\n  {}", printable(line))).collect();
    let title = if said.is_empty() { "" } else { "\nIts standard error:" };
    bail!("{} started no rank: {remedy}{title}{said}", printable(&launcher.command))
}
