//! What `run` and `submit --wait` say at a campaign's end.

use anyhow::Result;

use super::status::{Done, print_result};
use crate::{
    campaign::{Finished, Tally},
    config::{self, Shortcuts},
    notice::{self, Notice},
    outcome::Outcome,
    report::{self, closing_table},
    store::record::Section,
    text::printable,
};

pub fn conclude(Finished { header, tallies, checked }: &Finished) -> Result<Done> {
    let sections = || header.sections.iter().map(|stored| &stored.settings).zip(tallies);
    for ((settings, tally), checked) in sections().zip(checked) {
        notice::send(&Notice::SectionFinished {
            section: &settings.section,
            counts: tally.by_name(),
            checked: serde_json::json!(checked),
            text: format!("checked by {checked}"),
        });
    }
    for (settings, tally) in sections() {
        for (kind, (runs, first)) in &tally.doubts.0 {
            let text = format!("in {runs} of {} runs, {first}", tally.runs());
            notice::send(&Notice::Doubt { section: &settings.section, kind, text: &text });
        }
        if let Some(reason) = tally.commonest_failure() {
            let section = &settings.section;
            let failed = tally.count(Outcome::Failed);
            let runs = tally.runs();
            notice::info(format_args!("{section}: {failed} of {runs} runs failed, mostly: {}", printable(reason)));
        }
    }
    let counts = sections().map(|(settings, tally)| {
        let judges_output = settings.comparison.format != config::OutputFormat::None;
        (settings.section.clone(), tally.outcomes.plus(&report::tally::Tally::new(judges_output)))
    });
    let audited = || header.sections.iter().zip(tallies).filter(|(it, _)| it.settings.shortcuts == Shortcuts::Audit);
    let audits: String = audited().map(|(stored, tally)| audit(stored, tally)).collect();
    print_result(format_args!("{}{audits}\n", closing_table(counts)))?;
    let has_found = audited().any(|(stored, tally)| stored.checkpoints_failed || !tally.disagreements.is_empty());
    let has_found = has_found || sections().any(|(settings, tally)| settings.is_sweep && tally.successes > 0);
    Ok(if has_found { Done::Found } else { Done::Clean })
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
        store::record::{Header, record_of},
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
}
