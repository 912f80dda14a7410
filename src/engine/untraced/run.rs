//! The untraced run, and whether a difference from the gold counts.

use anyhow::{Context, Result, bail, ensure};

use super::attempt::{Attempt, Section};
use crate::{
    arch,
    disk::ensure_room,
    engine::interface::{OutsideTrouble, Plan},
    judge::{Gold, RunResult},
    outcome::{Ending, Outcome},
    sys::interrupt,
    workspace::Relocation,
};

/// The inner error says why there can be no such run, or why its result would prove nothing.
pub fn run(section: &Section, plan: &Plan) -> Result<Result<RunResult, String>> {
    let result = run_or_explain(section, plan);
    interrupt::check()?;
    ensure_room(section.scratch)?;
    match result {
        Err(error) if error.is::<OutsideTrouble>() => Err(error),
        result => Ok(result.map_err(|error| format!("{error:#}"))),
    }
}

fn run_or_explain(section: &Section, plan: &Plan) -> Result<RunResult> {
    ensure!(Relocation::current().is_empty(), "the study has moved, and only a tracer can show it in its old place");
    let gdb = &section.settings.gdb;
    if let Some(why) = gdb.needed_because.as_ref().filter(|_| !gdb.commands.is_empty()) {
        bail!("only GDB can run this section: {why}");
    }
    let is_right = |result: &RunResult| plan.judge.verdict(result).is_ok_and(|verdict| verdict.is_as_baseline());
    let mut attempt = Attempt::new(section, plan, "untraced", false)?;
    let (result, was_suspended) = loop {
        match attempt.run() {
            Ok((result, _)) if is_right(&result) => return Ok(result),
            _ if attempt.folders.has_left_out => attempt = Attempt::new(section, plan, "untraced", true)?,
            ran => break ran?,
        }
    };
    ensure!(!was_suspended, OutsideTrouble("the untraced run was suspended".into()));
    // The program may end so without a tracer every time, and that is then a difference.
    if let Ending::Signalled(signal) = &result.ending
        && interrupt::SIGNALS_FROM_OUTSIDE.map(|known| known.as_str()).contains(&&**signal)
        && Attempt::new(section, plan, "again", true)?.run()?.0.ending != result.ending
    {
        bail!(OutsideTrouble(format!("the untraced run was killed by {signal}")));
    }
    rule_out_namespaces(section, plan, &attempt, &result.ending)?;
    Ok(result)
}

/// A false alarm would refuse a good campaign. The error says how the namespaces may have made the difference.
fn rule_out_namespaces(section: &Section, plan: &Plan, untraced: &Attempt, ending: &Ending) -> Result<()> {
    const UNKNOWN: &str = "it differed from the gold, and its namespaces cannot be ruled out as the cause";
    if let Some(folder) = untraced.folders.listed_in_another_order.first() {
        bail!("the program lists {}, whose copy in TMPDIR has its entries in another order", folder.display());
    }
    arch::ensure_ported("that").context(UNKNOWN)?;
    let watched = |name, alters| {
        let (result, sign) = Attempt::new(section, plan, name, true)?.run_watched(alters).context(UNKNOWN)?;
        ensure!(matches!(ending, Ending::Hung(_)) || !matches!(result.ending, Ending::Hung(_)), UNKNOWN);
        sign.map_or(Ok(result), |sign| bail!(sign))
    };
    let mut plain = watched("plain", false)?;
    plain.outputs.retain(|output, _| plan.judge.gold.files.contains_key(output));
    let altered = watched("altered", true)?;
    let has_same_outputs = Gold::new(section.settings, plain.outputs)?.verdict(&altered.outputs)?.outcome;
    ensure!(
        plain.ending == altered.ending && has_same_outputs == Outcome::Masked,
        "the program's result depends on files' owners, on a folder's attributes, on process ids or on its stack's \
         address, which such a run cannot keep"
    );
    Ok(())
}
