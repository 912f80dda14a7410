//! The outcome of a run, as JSON, as Markdown and for the terminal.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{
    Options, Profile, Suite,
    causes::{Failure, Finding},
    check::{Attempt, Check, FINISHES, Status},
    difference::{Difference, Gap, Pair},
    place::Place,
    verdict::{self, Verdict},
};
use crate::text::{self, counted, printable};

pub const HEADING: &str = "# File-system check";
const FORMAT: u32 = 1;
const STEP_COLUMNS: [&str; 5] = ["step", "here", "baseline", "seconds here", "seconds on baseline"];

/// A line of a list, and the lines under it.
type Entry = (String, Vec<String>);

#[derive(Serialize)]
pub struct Summary {
    format: u32,
    carolfi: &'static str,
    verdict: Verdict,
    doubts: Vec<String>,
    here: Folder,
    baseline: Option<Folder>,
    same_file_system: bool,
    profile: Profile,
    seed: u64,
    root: bool,
    fsx_ops: u64,
    stress_ops: u64,
    pjdfstest_groups: Vec<String>,
    timeout: u64,
    #[serde(flatten)]
    difference: Difference,
    pub(super) steps: Vec<Pair>,
    left_behind: Vec<String>,
    #[serde(skip)]
    out: String,
}

#[derive(Serialize)]
struct Folder {
    path: String,
    file_system: String,
    mount_options: String,
}

impl From<&Place> for Folder {
    fn from(place: &Place) -> Self {
        Self {
            path: place.path.display().to_string(),
            file_system: place.kind.clone(),
            mount_options: place.options.clone(),
        }
    }
}

impl Summary {
    pub(super) fn new(
        options: &Options,
        here: &Place,
        baseline: Option<&Place>,
        out: &Path,
        steps: Vec<Pair>,
        left_behind: Vec<PathBuf>,
    ) -> Self {
        let same_file_system = baseline.is_some_and(|baseline| baseline.stores_on(here));
        let difference = Difference::of(&steps, same_file_system);
        let doubts = verdict::doubts(options, &steps, &difference, same_file_system);
        let verdict = match (difference.fail_here_only.is_empty(), doubts.is_empty()) {
            (false, _) => Verdict::Findings,
            (true, false) => Verdict::Inconclusive,
            (true, true) => Verdict::Passed,
        };
        Self {
            format: FORMAT,
            carolfi: env!("CARGO_PKG_VERSION"),
            verdict,
            doubts,
            here: here.into(),
            baseline: baseline.map(Folder::from),
            same_file_system,
            profile: options.profile,
            seed: options.seed,
            root: nix::unistd::geteuid().is_root(),
            fsx_ops: options.fsx_ops,
            stress_ops: options.stress_ops,
            pjdfstest_groups: options.pjdfstest_groups.clone(),
            timeout: options.limit.as_secs(),
            difference,
            steps,
            left_behind: left_behind.iter().map(|path| path.display().to_string()).collect(),
            out: out.display().to_string(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What keeps the run from passing, apart from its findings.
    pub fn doubts(&self) -> &[String] {
        &self.doubts
    }

    pub(super) fn doubt(&mut self, reason: String) {
        self.doubts.push(reason);
        if self.verdict == Verdict::Passed {
            self.verdict = Verdict::Inconclusive;
        }
    }

    fn headline(&self) -> String {
        let name = |folder: &Folder| format!("{} ({})", folder.path, folder.file_system);
        let against = match &self.baseline {
            None => "with no baseline".to_owned(),
            Some(baseline) if self.same_file_system => format!("against the same file system at {}", baseline.path),
            Some(baseline) => format!("against {}", name(baseline)),
        };
        let skipped = self.steps.iter().filter(|pair| pair.here.status == Status::Skipped).count();
        let verdict = match self.verdict {
            Verdict::Findings => counted(self.difference.fail_here_only.len(), "finding"),
            Verdict::Inconclusive => "No verdict".to_owned(),
            Verdict::Passed if self.same_file_system => "No difference between two folders".to_owned(),
            Verdict::Passed if skipped > 0 => {
                format!("No findings in the {} that ran", counted(self.steps.len() - skipped, "step"))
            }
            Verdict::Passed => "No findings".to_owned(),
        };
        let total = |status| self.steps.iter().map(|pair| pair.here.count(status)).sum::<usize>();
        let checks = format!("{} passed and {} failed", counted(total(Status::Passed), "check"), total(Status::Failed));
        let unfinished = |pair: &&Pair| {
            let mut sides = pair.baseline.iter().chain([&pair.here]);
            sides.any(|side| matches!(side.status, Status::Skipped | Status::TimedOut))
        };
        let unfinished = self.steps.iter().filter(unfinished).count();
        let steps = counted(self.steps.len(), "step");
        let here = name(&self.here);
        format!("{verdict} on {here} {against}. {checks}; {unfinished} of {steps} skipped or timed out.")
    }

    /// The titled lists, in the order in which they matter.
    fn sections(&self, examples: usize) -> Vec<(&'static str, Vec<Entry>)> {
        let Difference { fail_here_only, fail_both, fail_uncompared, fail_baseline_only, skipped } = &self.difference;
        let listed = |findings: &[Finding]| findings.iter().map(|finding| entry(finding, examples)).collect();
        let same_gap = |a: &Gap, b: &Gap| a.suite == b.suite && a.reason == b.reason && a.checks == b.checks;
        let sections: [(_, Vec<_>); 7] = [
            (if self.baseline.is_some() { "Fails only here" } else { "Fails here" }, listed(fail_here_only)),
            ("Left open", self.doubts.iter().map(|doubt| (doubt.clone(), Vec::new())).collect()),
            ("Fails here, and could not be compared", listed(fail_uncompared)),
            ("Fails on both", listed(fail_both)),
            ("Fails only on the baseline", listed(fail_baseline_only)),
            ("Not covered", skipped.chunk_by(same_gap).map(|gaps| (gap_line(gaps), Vec::new())).collect()),
            ("Scratch folders that may remain", self.left_behind.iter().map(|p| (p.clone(), Vec::new())).collect()),
        ];
        sections.into_iter().filter(|(_, entries)| !entries.is_empty()).collect()
    }

    fn step_rows(&self) -> impl Iterator<Item = Vec<String>> {
        let status = |side: Option<&Attempt>| match side {
            Some(side) if side.status == Status::Failed && side.checks.len() > 2 => {
                let failed = side.count(Status::Failed);
                format!("failed {failed} of {}", failed + side.count(Status::Passed))
            }
            Some(side) => side.status.to_string(),
            None => "-".to_owned(),
        };
        let seconds = |side: Option<&Attempt>| side.map_or("-".to_owned(), |side| format!("{:.1}", side.seconds));
        self.steps.iter().map(move |pair| {
            let here = Some(&pair.here);
            let baseline = pair.baseline.as_ref();
            vec![pair.name.clone(), status(here), status(baseline), seconds(here), seconds(baseline)]
        })
    }

    fn feature_rows(&self) -> Vec<Vec<String>> {
        let cell = |check: Option<&Check>| match check {
            Some(check) if check.status == Status::Failed => "no".to_owned(),
            Some(check) if check.status == Status::Passed => format!("yes {}", check.detail).trim_end().to_owned(),
            _ => "-".to_owned(),
        };
        let checks = self.steps.iter().filter(|pair| pair.suite == Suite::Probe).flat_map(Pair::checks);
        let features = checks.filter(|&(name, ..)| name != FINISHES);
        features.map(|(name, here, baseline)| vec![name.to_owned(), cell(here), cell(baseline)]).collect()
    }

    pub fn text(&self) -> String {
        let mut blocks = vec![printable(&self.headline())];
        for (title, entries) in self.sections(2) {
            blocks.push(format!("{title}:\n{}", list(&entries, ("  ", "      "), printable)));
        }
        blocks.push(match self.steps.as_slice() {
            [Pair { suite: Suite::Probe, .. }] => text::table(&["feature", "here", "baseline"], self.feature_rows(), 3),
            _ => text::table(&STEP_COLUMNS, self.step_rows(), 3),
        });
        blocks.push(format!("Results: {}", printable(&self.out)));
        blocks.join("\n\n")
    }

    pub(super) fn markdown(&self) -> String {
        let user = if self.root { "as root" } else { "without root" };
        let settings = format!(
            "carolfi {}, profile {}, seed {}, {user}, {} s for each step.",
            self.carolfi,
            self.profile.pick("smoke", "full"),
            self.seed,
            self.timeout
        );
        let mut blocks = vec![HEADING.to_owned(), escaped(&self.headline()), settings];
        for (title, entries) in self.sections(10) {
            blocks.push(format!("## {title}\n\n{}", list(&entries, ("- ", "  - "), escaped)));
        }
        let features = self.feature_rows();
        if !features.is_empty() {
            blocks.push(format!("## Features\n\n{}", markdown_table(&["feature", "here", "baseline"], features)));
        }
        blocks.push(format!("## Steps\n\n{}\n", markdown_table(&STEP_COLUMNS, self.step_rows().collect())));
        blocks.join("\n\n")
    }
}

fn entry(Finding { title, failures, .. }: &Finding, examples: usize) -> Entry {
    let line = |Failure { step, check, detail, .. }: &Failure| format!("{step} {check}: {detail}");
    let mut lines: Vec<_> = failures.iter().take(examples).map(line).collect();
    if failures.len() > examples {
        lines.push(format!("and {} more in summary.json", failures.len() - examples));
    }
    (format!("{title} ({})", counted(failures.len(), "failure")), lines)
}

/// One line for neighbouring steps that were left out for the same reason.
fn gap_line(gaps: &[Gap]) -> String {
    let steps: Vec<_> = gaps.iter().map(|gap| gap.step.as_str()).collect();
    let Some(Gap { reason, checks, .. }) = gaps.first() else { return String::new() };
    let which = match checks.len() {
        0 => String::new(),
        1..=3 => format!(" ({})", checks.join(", ")),
        many => format!(" ({many} checks)"),
    };
    format!("{}{which}: {reason}", steps.join(", "))
}

fn list(entries: &[Entry], (outer, inner): (&str, &str), safe: fn(&str) -> String) -> String {
    let lines = entries.iter().flat_map(|(line, under)| {
        [format!("{outer}{}", safe(line))].into_iter().chain(under.iter().map(|line| format!("{inner}{}", safe(line))))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn markdown_table(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.iter().map(|c| escaped(c)).collect::<Vec<_>>().join(" | "));
    let top = [format!("| {} |", header.join(" | ")), "|---".repeat(header.len()) + "|"];
    top.into_iter().chain(rows.into_iter().map(row)).collect::<Vec<_>>().join("\n")
}

/// Keeps paths and suites' messages from being read as Markdown or HTML.
fn escaped(text: &str) -> String {
    let escape = |c| r"\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escape).collect()
}
