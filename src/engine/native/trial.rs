//! One draw of a trial: reach the moment, apply the faults, run under monitors, and build the verdict from the evidence.

use std::{fs, path::Path, sync::atomic::Ordering::Relaxed};

use anyhow::{Context, Result};

use super::{
    delivery,
    fault::Action,
    leader::Leader,
    monitor::{self, Claim, Monitors, Proof, Subject},
    policy::Policy,
    process::{Hazard, Run, Stop},
    runner::Runner,
    stuck,
};
use crate::{
    doubt::Doubt,
    outcome::{Ending, Outcome, Shortcut, Verdict},
    sampling::{Answer, Draw, PlannedFault},
    trial::{Finding, Injection, Origin},
};

/// Of a proof of a hang, unless all are audited: in baseline lengths, and seconds more.
const LONGEST_AUDIT: (f64, f64) = (5.0, 1.0);

/// What a trial has observed. There is no verdict without it.
enum Evidence {
    /// It is masked, so its run was not needed, or not to its end. With the processor time that it took.
    Proof(Proof, f64),
    /// It can never end, so it was cut short.
    Stuck(Box<Run>, Shortcut, &'static str),
    /// A proof beside it is checked against what the run left.
    Ending(Box<Run>, Ending, Option<Proof>),
}

/// What a run is to take.
pub struct Faults<'a> {
    pub first: Box<dyn Action>,
    pub later: &'a [PlannedFault],
    /// Those that are delivered, and the first from the start.
    pub injections: Vec<Injection>,
}

pub(super) fn try_draw(runner: Runner, leader: &mut Leader, draw: &Draw) -> Result<Answer> {
    match leader.reach(draw.moment) {
        Ok(true) if leader.offers_nothing(draw) => return Ok(Answer::Empty),
        Ok(true) => {}
        Ok(false) => return Ok(Answer::Late),
        Err(error) if error.is::<Hazard>() && leader.starts_at_window() => {
            leader.leave_window()?;
            return try_draw(runner, leader, draw);
        }
        Err(error) => return Err(error),
    }
    let mut is_audited = None;
    let hazard = match at_stop(runner, leader, draw, &mut is_audited) {
        Err(error) => error.downcast::<Hazard>()?,
        answer => return answer,
    };
    if leader.starts_at_window() {
        return redraw(runner, leader, draw, &hazard);
    }
    // The leader's try stands for the checkpoint's only if the fault always leads there. Otherwise an outcome that
    // follows the hazard with probability p would count with p². An unseen epilogue stops checkpoints by itself,
    // and a leader's own hazard has dropped none.
    if !matches!(hazard, Hazard::UnseenEpilogue | Hazard::LeaderHasWaited) {
        leader.discard_checkpoint()?;
        let second = at_stop(runner, leader, draw, &mut is_audited);
        if !second.as_ref().is_err_and(|error| error.is::<Hazard>()) {
            let was_chance = matches!(&second, Ok(Answer::Found(finding)) if finding.origin == Origin::Checkpoint);
            runner.policy.meets_hazards_by_chance.fetch_or(was_chance, Relaxed);
            return second;
        }
    }
    leader.take_fault_itself().and_then(|()| at_stop(runner, leader, draw, &mut is_audited))
}

/// No run waits at the stop of a window's checkpoint, and a second stop is never quite the same. So that happens at most
/// once in a job.
fn redraw(runner: Runner, leader: &mut Leader, draw: &Draw, hazard: &Hazard) -> Result<Answer> {
    leader.leave_window()?;
    let mut answer = try_draw(runner, leader, draw)?;
    if let Answer::Found(finding) = &mut answer {
        let text = format!(
            "its checkpoint was dropped, since the program {hazard}; another run took the fault at about the same time"
        );
        finding.doubts.push(Doubt::new("repeated-moment", text));
    } else {
        runner.spawner.setup.survey().window_doubts.has_redrawn_run = true;
    }
    Ok(answer)
}

/// Fails with a [`Hazard`] if a checkpoint meets one. The first try settles `is_audited`, so that tries differ only by
/// the program's own chance.
fn at_stop(runner: Runner, leader: &mut Leader, draw: &Draw, is_audited: &mut Option<bool>) -> Result<Answer> {
    let Draw { mut rng, selection, .. } = draw.clone();
    let Policy { audits, pairs, .. } = runner.policy;
    let mut origin = leader.origin();
    let stopped = leader.run_to_choose_on()?;
    let chosen = match Answer::unless_kept(runner.choose(stopped, selection, &mut rng), &draw.gate, |it| &it.fault)? {
        Ok(chosen) => chosen,
        Err(answer) => return Ok(answer),
    };
    let first = runner.action(chosen);
    let injections = vec![delivery::injection(runner, stopped, first.as_ref(), selection)];
    let mut faults = Faults { first, later: &draw.later, injections };
    let mut transcript = String::new();
    let is_audited = *is_audited.get_or_insert(audits.takes_next(&mut rng));
    let evidence = match monitor::prove_without_run(&subject(runner, stopped, None, &faults)?) {
        Some(proof) if !is_audited => Evidence::Proof(proof, 0.0),
        proof => {
            let (run, leader) = leader.run_to_disturb(faults.first.as_ref())?;
            origin = leader.map_or(origin, |_| Origin::Checkpoint);
            follow(runner, run, leader, &mut faults, proof, is_audited, &mut transcript)?
        }
    };
    let mut finding =
        Finding { origin, leader: leader.id(), transcript, ..conclude(runner, evidence, faults.injections)? };
    if finding.shortcut.is_some() {
        audits.count_candidate();
    }
    if origin == Origin::Checkpoint && !finding.verdict.is_as_baseline() && finding.verdict.outcome != Outcome::Failed {
        // A proof may be right and its checkpoint wrong.
        let is_contradicted = finding.audited.is_some_and(|(_, outcome)| outcome != finding.verdict.outcome);
        if is_contradicted || pairs.takes_next(&mut rng) {
            keep_outputs(&mut finding, &runner.spawner.scratch.join("paired"))?;
            finding.is_paired = leader.pair()?;
        }
        pairs.count_candidate();
    }
    Ok(Answer::Found(Box::new(finding)))
}

/// Copies them into the folder, before the next checkpoint replaces them.
pub(super) fn keep_outputs(finding: &mut Finding, folder: &Path) -> Result<()> {
    for (number, (_, output)) in finding.verdict.wrong_outputs.iter_mut().enumerate() {
        let kept = folder.join(number.to_string());
        fs::create_dir_all(folder)?;
        // An earlier one may be read-only.
        let _ = fs::remove_file(&kept);
        fs::copy(&output, &kept)?;
        *output = kept;
    }
    Ok(())
}

/// For a run that has got to its moment in some other way, as in a replay.
pub fn finish(runner: Runner, run: Run, mut faults: Faults) -> Result<Finding> {
    let evidence = follow(runner, run, None, &mut faults, None, false, &mut String::new())?;
    conclude(runner, evidence, faults.injections)
}

fn subject<'a, 'p: 'a>(
    runner: Runner<'p>,
    run: &'a Run,
    leader: Option<&'a Run>,
    faults: &'a Faults,
) -> Result<Subject<'a, 'p>> {
    let change = faults.first.change().filter(|_| faults.later.is_empty());
    let thread = change.map(|change| run.tasks.numbered(change.target.thread)).transpose()?;
    Ok(Subject {
        run,
        leader,
        change: thread.map(|(tid, _)| tid).zip(change),
        policy: runner.policy,
        baseline: runner.plan.baseline,
        is_at_breakpoint: runner.plan.schedule.counts_hits(),
    })
}

/// Applies the faults, and lets the run go on until it ends or a monitor knows how it will. `proof` is one to audit.
fn follow(
    runner: Runner,
    mut run: Run,
    leader: Option<&Run>,
    faults: &mut Faults,
    mut proof: Option<Proof>,
    is_audited: bool,
    transcript: &mut String,
) -> Result<Evidence> {
    if faults.later.is_empty() {
        run.remove_breakpoints()?;
    }
    let mut monitors = match proof {
        None => monitor::attach(&subject(runner, &run, leader, faults)?),
        Some(_) => Monitors::default(),
    };
    delivery::apply_first(runner, &mut run, faults.first.as_mut())?;
    proof = proof.or(monitors.start(&mut run)?);
    if proof.is_none() || is_audited {
        runner.release(&mut run)?;
    }
    if !faults.later.is_empty() {
        faults.injections.extend(delivery::deliver_later(runner, &mut run, faults.later)?);
    }

    let mut deadline = run.deadline.seconds;
    let is_far_off = deadline > LONGEST_AUDIT.0 * runner.plan.baseline.seconds + LONGEST_AUDIT.1;
    let ending = loop {
        match &proof {
            // Waiting out a deadline that the user has set far off would cost more than all other runs.
            Some(Proof { claim: Claim::Hang(_), .. }) if is_far_off && !runner.policy.audits.takes_all() => break None,
            Some(_) if is_audited => monitors.detach(&mut run)?,
            Some(_) => break None,
            None => {}
        }
        if run.deadline.seconds > deadline && !monitors.run_is_undisturbed() {
            // The run was undisturbed until now, so any time past the baseline's length was ours.
            deadline += (run.clock.seconds - runner.plan.baseline.seconds).max(0.0);
        }
        run.deadline.seconds = if monitors.run_is_undisturbed() { f64::INFINITY } else { deadline };
        let stop = run.advance()?;
        if stuck::reconsider_hang(runner.spawner, runner.plan, &mut run)? {
            continue;
        }
        proof = proof.or(monitors.on_stop(&mut run, runner.policy, &stop)?);
        if let Stop::Ended(ending) = stop {
            break Some(ending);
        }
    };
    *transcript = run.transcript.take().unwrap_or_default();
    match (ending, proof) {
        (Some(Ending::Hung(_)), Some(proof @ Proof { claim: Claim::Hang(why), .. })) => {
            Ok(Evidence::Ending(Box::new(run), Ending::Hung(why.into()), Some(proof)))
        }
        (Some(ending), proof) => Ok(Evidence::Ending(Box::new(run), ending, proof)),
        (None, Some(Proof { shortcut, claim: Claim::Hang(why) })) => Ok(Evidence::Stuck(Box::new(run), shortcut, why)),
        (None, proof) => {
            Ok(Evidence::Proof(proof.context("the run was left without a proof")?, run.cpu_seconds_since_fault()))
        }
    }
}

/// The only place where a faulty run gets its verdict.
fn conclude(runner: Runner, mut evidence: Evidence, injections: Vec<Injection>) -> Result<Finding> {
    let cpu_seconds = match &mut evidence {
        Evidence::Proof(_, seconds) => *seconds,
        Evidence::Stuck(run, ..) | Evidence::Ending(run, ..) => run.cpu_seconds_since_fault(),
    };
    let finding = weigh(runner, evidence, injections)?;
    Ok(Finding { cpu_seconds: (finding.verdict.outcome != Outcome::Failed).then_some(cpu_seconds), ..finding })
}

fn weigh(runner: Runner, evidence: Evidence, injections: Vec<Injection>) -> Result<Finding> {
    let (run, ending, proof) = match evidence {
        Evidence::Proof(proof, _) => {
            let verdict = Verdict::new(proof.outcome());
            return Ok(Finding { shortcut: Some(proof.shortcut), ..Finding::new(verdict, injections) });
        }
        Evidence::Stuck(run, shortcut, why) => {
            let doubts = stuck::doubts(&runner.spawner.setup.settings, &run);
            let (verdict, stderr) = runner.judge(*run, Ending::Hung(why.into()))?;
            let shortcut = (verdict.outcome == Outcome::Hang).then_some(shortcut);
            return Ok(Finding { shortcut, doubts, stderr, ..Finding::new(verdict, injections) });
        }
        Evidence::Ending(run, ending, proof) => (run, ending, proof),
    };
    let seconds = run.time();
    if !runner.plan.schedule.counts_hits() {
        runner.spawner.setup.survey().window_doubts.note(&run);
    }
    let doubts = stuck::doubts(&runner.spawner.setup.settings, &run);
    let (verdict, stderr) = runner.judge(*run, ending)?;
    let outcome = verdict.outcome;
    if runner.policy.checkpoints.is_err() || runner.policy.forks_at_window.load(Relaxed) {
        runner.plan.schedule.observe(outcome, seconds);
    }
    // A run that something else killed says nothing of a proof.
    let proof = proof.filter(|_| outcome != Outcome::Failed);
    let contradicted = proof.as_ref().filter(|proof| proof.outcome() != outcome).map(|proof| {
        let text = format!(
            "a run that was proved {} ended as {}, so other early verdicts may be wrong; compare with shortcuts = off",
            proof.outcome().name(),
            outcome.name()
        );
        Doubt::new("proof-contradicted", text)
    });
    Ok(Finding {
        shortcut: proof.as_ref().filter(|_| contradicted.is_none()).map(|proof| proof.shortcut),
        audited: proof.map(|proof| (proof.shortcut, proof.outcome())),
        doubts: doubts.into_iter().chain(contradicted).collect(),
        stderr,
        ..Finding::new(verdict, injections)
    })
}
