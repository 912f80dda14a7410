//! Whether a run's promises can bear a pass. Each reason against is an error, if the check asked for them.

use anyhow::{Result, bail};

use super::record::{Action, Op, Record};

const ATOMICITY_ALONE: &str = "A check of atomicity alone needs none, if it leaves its promises unread";

pub fn ensure_made(record: &Record) -> Result<()> {
    let first_change = record.ops.iter().position(|op| op.change().is_some()).unwrap_or(0);
    let has_text =
        |op: &Op| matches!(&op.action, Action::Promise(text) if !record.printed[text.clone()].trim_ascii().is_empty());
    if record.printed.trim_ascii().is_empty() {
        bail!(
            "nothing was tested: the check asks for promises, and the workload made none. Print a line on the \
             standard output after each save. {ATOMICITY_ALONE}"
        );
    } else if !record.ops[first_change..].iter().any(has_text) {
        bail!(
            "nothing was tested: the check asks for promises, and the workload made none after its first change. \
             Print a line on the standard output after each save. {ATOMICITY_ALONE}"
        );
    } else if !record.printed.ends_with(b"\n") {
        bail!(
            "no verdict is possible: the last promise has no line break. A program may hold such a line back until \
             it exits, and the shell's `read` fails on it; end each promise with one"
        );
    }
    Ok(())
}

/// A promise that arrives after a later sync hides the bug that breaks it.
pub fn ensure_prompt(record: &Record) -> Result<()> {
    if let Some(reason) = &record.late_promise {
        bail!("no verdict is possible: {reason}");
    }
    let from_first_promise = || record.ops.iter().skip_while(|op| !op.is_promise());
    let came_at_once = record.printed.trim_ascii().contains(&b'\n')
        && from_first_promise().filter(|op| op.is_promise() || op.change().is_some()).count() == 1;
    if came_at_once {
        bail!(
            "no verdict is possible: all promises arrived together at the end, as from a buffer. Flush the output \
             after each, or make the promise one line"
        );
    }
    Ok(())
}
