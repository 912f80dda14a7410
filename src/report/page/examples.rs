//! Runs to look into, with the commands that replay them.

use maud::{Markup, html};

use super::{
    counted::{Counted, plural},
    privacy,
    study::{Subject, target},
    words::{clipped, count, list},
};
use crate::{
    fault::Model,
    outcome::Outcome,
    report::{
        chart::{self, label},
        groups::file_name,
        kind::Kind,
        tally::figure,
    },
    store::read::Run,
};

const EXAMPLES: usize = 3;

/// One of each kind from each of the targets that cause the most.
pub fn examples(subject: &Subject, counted: &Counted) -> Option<Markup> {
    let mut all: Vec<_> = subject.examples.iter().collect();
    all.sort_by(|(a_key, (a, _)), (b_key, (b, _))| b.total_cmp(a).then_with(|| a_key.cmp(b_key)));
    let of =
        |&kind: &Kind| all.iter().map(|(_, (_, run))| run).filter(move |run| kind.holds(&run.record)).take(EXAMPLES);
    let runs: Vec<&Run> = counted.examples().iter().flat_map(of).collect();
    (!runs.is_empty()).then(|| {
        html! {
            p {
                "One run from each of the targets that cause the most "
                (list(counted.examples().iter().filter(|kind| of(kind).next().is_some()).map(|&kind| plural(kind)))) "."
                @if !subject.setups.is_empty() {
                    " Add " code { "--gdb" } " to a command to stop in a debugger just after the fault."
                }
            }
            @for run in runs { (example(run)) }
        }
    })
}

fn example(run: &Run) -> Markup {
    let record = &run.record;
    let text = |text: &str| html! { code { (clipped(text, 200)) } };
    let hit = record.expression.as_deref().or(target(record)).or(record.address.as_deref());
    html! {
        div.example style={ "border-color:" (chart::colour(record.outcome)) } {
            p {
                strong { @if Kind::Critical.holds(record) { "Critical " } (label(record.outcome)) ". " }
                @match record.bits.as_deref() {
                    _ if record.stuck_bit.is_some() => { "Bit " (record.stuck_bit.unwrap_or_default()) " was stuck in " }
                    _ if matches!(record.model, Model::Skip(_)) => "A skip hit ",
                    _ if record.model == Model::Branch => "A branch went the other way at ",
                    Some([bit]) => { "Bit " (bit) " flipped in " }
                    _ => "A fault hit ",
                }
                @if let Some(hit) = hit { (text(hit)) } @else { "a value" }
                @if let Some(member) = record.member.as_ref().filter(|_| record.member != record.variable) {
                    ", part of " (text(member)) ","
                }
                @if let Some(instruction) = &record.instruction { " (" (text(instruction)) ")" }
                @if let Some(rank) = record.rank { " in rank " (rank) }
                @if let Some(time) = record.time.filter(|_| !run.is_swept) {
                    " after " (figure(time)) "\u{a0}s"
                    @if run.setup.is_some_and(|(_, section)| section.baseline.seconds_in_window.is_some()) { " in the windows" }
                }
                @if let Some((file, line)) = record.at_file.as_ref().zip(record.at_line) {
                    ", at " (clipped(file_name(file), 80)) ":" (line)
                }
                ". "
                @if let Some(all) = &record.several_injections { "That was the first of its " (all.len()) " faults. " }
                @if record.success == Some(true) { "It is a success. " }
                @if let Some(severity) = &record.severity {
                    "Wrong " (clipped(&severity.unit, 20)) ": " (count(severity.differences))
                    "; the first: " (text(&privacy::redacted(&severity.first))) "."
                    @if let Some(error) = severity.max_relative_error {
                        " The largest relative error is " (figure(error)) "."
                    }
                } @else if let Some(signal) = &record.signal {
                    "It died of " (clipped(signal, 20))
                    @if let Some(frame) = &record.crash_frame { " in " (text(frame)) }
                    "."
                } @else if let Some(code) = record.exit_code.filter(|_| record.outcome == Outcome::Crash) {
                    "It exited with status " (code) "."
                }
            }
            @if let Some((source, _)) = run.setup {
                @let logs = source.logs.to_string_lossy();
                @let logs = if logs.starts_with('-') { format!("./{logs}") } else { logs.into_owned() };
                pre { (shell_words::join(["carolfi", "replay", &record.id, "--logs", &logs])) }
            } @else {
                p.absent { "Run " (clipped(&record.id, 300)) }
            }
        }
    }
}
