//! One job's share of a campaign.

use anyhow::Result;

use super::{calibration, golden, listing, runner::Runner, trial};
use crate::{
    engine::{
        Plan, Sink, Strategy, Worker,
        untraced::{self, Footprint, Section, Start},
    },
    fault::Executed,
    judge::RunResult,
    measurement::Measurement,
    outcome::Ending,
    sampling::{OpenTrial, PlannedFault, Sight},
    site::Listing,
};

pub struct GdbWorker<'a>(pub Runner<'a>);

impl Worker for GdbWorker<'_> {
    fn undisturbed(&mut self) -> Result<(Measurement, RunResult)> {
        let run = |runner: &mut Runner| match runner.setup.calibration.get() {
            Some(calibration) => runner.with_retries(|runner| golden::control(runner, calibration)),
            None => runner.with_retries(golden::run),
        };
        self.0.confirming_death(false, run, |(_, result)| match &result.ending {
            Ending::Signalled(signal) => Some(signal),
            _ => None,
        })
    }

    fn with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<RunResult>> {
        // Otherwise the clocks would get the blame.
        calibration::check_breakpoints(&mut self.0, plan)?;
        self.0.with_retries(|runner| golden::with_fast_clocks(runner, plan))
    }

    fn untraced(&mut self, plan: &Plan) -> Result<Result<RunResult, String>> {
        // The last run may have been cut short, and must show all that the program writes.
        self.undisturbed()?;
        let Runner { setup, files, .. } = &self.0;
        let footprint = Footprint::of(&files.supervisor.workspace());
        let variables = setup.sanitizer_options();
        let start = Start::AsGdbDoes;
        untraced::run(
            &Section { settings: &setup.settings, variables, start, footprint, scratch: &files.scratch },
            plan,
        )
    }

    fn prepare(&mut self, plan: &Plan) -> Result<Strategy> {
        calibration::prepare(&mut self.0, plan)
    }

    fn look(&mut self, plan: &Plan, faults: &[PlannedFault]) -> Result<Vec<Sight>> {
        listing::look(&mut self.0, plan, faults)
    }

    fn list(&mut self, plan: &Plan) -> Result<Listing> {
        self.0.with_retries(|runner| listing::list(runner, plan))
    }

    fn list_after(&mut self, plan: &Plan, firsts: &[PlannedFault], most: usize) -> Result<Vec<Vec<Executed>>> {
        firsts
            .iter()
            .map(|&first| self.0.with_retries(|runner| listing::list_after(runner, plan, first, most)))
            .collect()
    }

    fn inject(&mut self, plan: &Plan, open: &mut Vec<OpenTrial>, _is_last: bool, done: Sink) -> Result<()> {
        for open in open.drain(..) {
            let make = |runner: &mut Runner| trial::make(runner, plan, &open);
            let mut trial = self
                .0
                .confirming_death(plan.schedule.counts_hits(), make, |trial| trial.finding.verdict.signal.as_deref())?;
            trial.finding.transcript = std::mem::take(&mut self.0.transcript);
            done(trial)?;
        }
        Ok(())
    }
}
