//! What `run`, `sweep` and `submit --wait` say at a campaign's end.

use anyhow::{Result, ensure};

use super::status::{Done, print_result};
use crate::{
    campaign::{Finished, Tally},
    config::{self, Shortcuts},
    notice::{self, Notice},
    outcome::Outcome,
    report::{
        self, closing_table,
        source::{Finder, SourceLines},
        successes,
    },
    store::record::{Header, Section},
    text::{self, printable},
};

pub fn conclude(Finished { header, tallies, checked }: &Finished) -> Result<Done> {
    let sections = || header.sections.iter().map(|stored| &stored.settings).zip(tallies);
    for ((settings, tally), checked) in sections().zip(checked) {
        notice::send(&Notice::SectionFinished {
            section: &settings.section,
            counts: tally.by_name(),
            successes: settings.success.is_set().then_some(tally.successes.count),
            checked: serde_json::json!(checked),
            text: format!("checked by {checked}"),
        });
    }
    for (settings, tally) in sections() {
        for (kind, (runs, first)) in &tally.doubts.0 {
            let text = format!("in {runs} of {} runs, {first}", tally.runs());
            notice::send(&Notice::Doubt { section: &settings.section, kind, text: &text });
        }
        for text in tally.unread.warnings(settings.comparison.format != config::OutputFormat::None) {
            notice::send(&Notice::Doubt { section: &settings.section, kind: "unread-buffers", text: &text });
        }
        if let Some(reason) = tally.commonest_failure() {
            let section = &settings.section;
            let failed = tally.count(Outcome::Failed);
            let runs = tally.runs();
            notice::info(format_args!("{section}: {failed} of {runs} runs failed, mostly: {}", printable(reason)));
        }
    }
    for stored in &header.sections {
        let (runs, most) = (header.iterations_of(stored), header.iterations);
        if let Some(stop) = stored.early_stop.filter(|_| runs < most) {
            notice::info(format_args!(
                "{}: stopped after {runs} of at most {most} runs, with every outcome's rate within ±{} points",
                stored.settings.section, stop.margin
            ));
        }
    }
    let counts = sections().map(|(settings, tally)| {
        let judges_output = settings.comparison.format != config::OutputFormat::None;
        (
            settings.section.clone(),
            tally.outcomes.plus(&report::tally::Tally::new(judges_output)).exact_if(settings.is_sweep),
        )
    });
    let audited = || header.sections.iter().zip(tallies).filter(|(it, _)| it.settings.shortcuts == Shortcuts::Audit);
    let audits: String = audited().map(|(stored, tally)| audit(stored, tally)).collect();
    let swept = || header.sections.iter().zip(tallies).filter(|(stored, _)| stored.settings.is_sweep);
    let part = (swept().next().is_some() && header.shard.count() > 1).then(|| {
        format!(
            "\nShard {} is only a part of the sweep, and so are these counts; `carolfi stats` on all shards gives the whole.",
            header.shard
        )
    });
    let successes: String = swept().filter_map(|(stored, tally)| successes_of(header, stored, tally)).collect();
    print_result(format_args!("{}{}{audits}\n{successes}", closing_table(counts), part.unwrap_or_default()))?;
    let has_found = audited().any(|(stored, tally)| stored.checkpoints_failed || !tally.disagreements.is_empty());
    let has_found = has_found || swept().any(|(_, tally)| tally.successes.count > 0);
    let failed: u64 = swept().map(|(_, tally)| tally.count(Outcome::Failed)).sum();
    ensure!(
        has_found || failed == 0,
        "the sweep was not exhaustive, since {failed} of its runs got no fault or broke the harness; `carolfi runs \
         --outcome failed` gives the reasons. Remove those, and sweep again"
    );
    Ok(if has_found { Done::Found } else { Done::Clean })
}

/// Of one section of a sweep, if it defines a success. It claims no more than the runs have tried.
fn successes_of(header: &Header, stored: &Section, tally: &Tally) -> Option<String> {
    let settings = Some(&stored.settings).filter(|settings| settings.success.is_set())?;
    let (found, runs) =
        (successes::counted(tally.successes.count), text::counted(tally.outcomes.injected() as usize, "run"));
    let whose = if header.shard.count() > 1 { format!(" of shard {}", header.shard) } else { String::new() };
    let has_doubts = !stored.doubts.is_empty() || !tally.doubts.0.is_empty();
    let gaps = [
        (tally.count(Outcome::Failed) > 0).then(|| format!("{} more failed", tally.count(Outcome::Failed))),
        (tally.count(Outcome::Hang) > 0).then(|| format!("{} hung and got cut off", tally.count(Outcome::Hang))),
        has_doubts.then(|| "mind the warnings, which `carolfi stats` repeats".into()),
    ];
    let gaps: String = gaps.into_iter().flatten().map(|gap| format!("; {gap}")).collect();
    let list = tally.successes.to_text(&mut SourceLines::new(Finder::in_place(header, stored)));
    Some(format!("\n{}: {found} in {runs}{whose}{gaps}\n{list}", printable(&settings.section)))
}

fn audit(stored: &Section, Tally { audited, disagreements, .. }: &Tally) -> String {
    let section = &stored.settings.section;
    let name = |shortcut| serde_json::json!(shortcut).as_str().unwrap_or_default().to_owned();
    let kinds: Vec<_> = audited.iter().map(|(shortcut, count)| format!("{count} {}", name(*shortcut))).collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
    let total = audited.values().sum::<u64>();
    let wrong = disagreements.len();
    let mut text = format!("\n{section}: audited {total} early verdicts{kinds}, disagreements: {wrong}");
    for run in disagreements {
        let shortcut = run.audit_shortcut.map(name).unwrap_or_default();
        let said = run.audit_outcome.map_or("", Outcome::name);
        let hit = printable(run.expression.as_deref().or(run.register.as_deref()).unwrap_or("memory"));
        text +=
            &format!("\n  run {} ({hit}): {shortcut} said {said}, the whole run gave {}", run.id, run.outcome.name());
    }
    if stored.checkpoints_failed {
        text += "\n  an unfaulted checkpoint differed from the gold, so these runs were made without checkpoints";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        outcome::{Shortcut, Verdict},
        store::record::record_of,
        trial::{Finding, Trial},
    };

    #[test]
    fn an_audit_names_each_disagreement_and_counts_as_a_finding() {
        let settings = config::Settings { section: "lud".into(), shortcuts: Shortcuts::Audit, ..Default::default() };
        let sections = vec![Section { settings, ..Section::default() }];
        let header = Header { campaign: "0123abcd-".into(), sections, ..Header::default() };
        let mut tally = Tally::default();
        for (iteration, outcome) in [(1, Outcome::Masked), (2, Outcome::Sdc)] {
            let audited = Some((Shortcut::NeverRead, Outcome::Masked));
            let finding = Finding { audited, ..Finding::new(Verdict::new(outcome), vec![]) };
            tally.add(&record_of(&header, 0, &Trial { iteration, weight: 1.0, draws: 1, late_draws: 0, finding }));
        }
        assert_eq!(
            audit(&header.sections[0], &tally),
            "\nlud: audited 2 early verdicts (2 never-read), disagreements: 1\
             \n  run 0123abcd-1-2 (memory): never-read said masked, the whole run gave sdc"
        );
        assert!(matches!(conclude(&Finished::new(header, vec![tally])), Ok(Done::Found)));
    }

    #[test]
    fn a_sweep_with_failed_runs_is_an_error_unless_it_has_a_success() {
        let success = config::Success { exit_codes: vec![0], pattern: None };
        let settings = config::Settings { section: "pin".into(), is_sweep: true, success, ..Default::default() };
        let header = Header { sections: vec![Section { settings, ..Section::default() }], ..Header::default() };
        let tally_with = |successes: usize| {
            let success = Verdict { is_success: true, ..Verdict::new(Outcome::Sdc) };
            let verdicts =
                [Verdict::failed("made up"), Verdict::new(Outcome::Hang)].into_iter().chain(vec![success; successes]);
            let mut tally = Tally::default();
            for (iteration, finding) in (1..).zip(verdicts.map(|verdict| Finding::new(verdict, vec![]))) {
                tally.add(&record_of(&header, 0, &Trial { iteration, weight: 1.0, draws: 1, late_draws: 0, finding }));
            }
            tally
        };
        let text = |successes| successes_of(&header, &header.sections[0], &tally_with(successes)).unwrap();
        assert_eq!(text(0), "\npin: no success in 1 run; 1 more failed; 1 hung and got cut off\n");
        assert!(text(1000).lines().count() < 60 && text(1000).contains("and 950 more"));
        let ending = |successes| conclude(&Finished::new(header.clone(), vec![tally_with(successes)]));
        assert!(ending(0).is_err_and(|error| error.to_string().contains("not exhaustive")));
        assert!(matches!(ending(1), Ok(Done::Found)));
    }
}
