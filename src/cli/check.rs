//! `carolfi check`

use std::{
    io::{self, Write},
    iter,
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use indicatif::{HumanBytes, HumanDuration};

use super::{
    options::{Balancing, Options, Size, Subject},
    progress::{Format, Progress, gist},
    status::Done,
};
use crate::{
    campaign::{self, Forecast, Length},
    config,
    fault::{Lifetime, Site},
    report::successes,
    sampling::Schedule,
    seed,
    store::record::{Section, Shard},
    sys::interrupt,
    text,
};

const USUAL_MARGIN: f64 = 5.0;

/// Validate a configuration, run its baseline, and say what a campaign would use and cost
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    balancing: Balancing,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    progress: Progress,
    /// Check a line of `sweep`, and count its runs
    #[arg(long, conflicts_with_all = ["Size", "balance"])]
    sweep: bool,
    /// The seed of the campaign's random choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Estimate only part K of N
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Has no effect; accepted so that a line of `run` can be checked as it is
    #[arg(long = "logs", value_name = "DIR")]
    _logs: Option<PathBuf>,
    /// Has no effect either: the estimate is for the whole campaign
    #[arg(long = "resume")]
    _resume: bool,
    /// Nor has this: the estimate is for the most runs that the margin can need
    #[arg(long, requires = "margin", conflicts_with = "iter")]
    stop_early: bool,
}

const USAGE: &str = "\
carolfi check [OPTIONS] -c <FILE>
       carolfi check [OPTIONS] -- <PROGRAM> [ARGUMENT]...";

const EXAMPLES: &str = "\
Examples:
  carolfi check -c solver.conf --margin 1
  carolfi check -- ./solver input.dat";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let sections = self.subject.sections(&self.options, self.sweep)?;
        let length = self.size.length(self.stop_early);
        let iterations = length.unwrap_or(Length::Margin(USUAL_MARGIN)).runs();
        let shard = self.shard.unwrap_or_default();
        let seed = self.seed.unwrap_or_else(seed::random);
        let (balance, of_margin) = (self.balancing.balance, length.and_then(Length::runs_for_margin));
        campaign::check_margin(balance.and(of_margin).is_some(), shard.count())?;
        interrupt::catch()?;
        let forecasts = campaign::check(&sections, seed, self.options.jobs, shard.share(iterations), balance)?;
        let iterations =
            campaign::planned_runs(of_margin, forecasts.iter().map(|it| &it.section)).unwrap_or(iterations);
        let runs_of = |it: &Forecast| shard.share(it.section.sweep.as_ref().map_or(iterations, |sweep| sweep.runs));
        // People find the same on standard output.
        if self.progress.format == Format::Json {
            forecasts.iter().for_each(Forecast::announce);
        }
        let mut out = io::stdout().lock();
        for alike in forecasts.chunk_by(is_variant) {
            let first = describe(&alike[0], runs_of(&alike[0]));
            let name = &alike[0].section.settings.section;
            writeln!(out, "[{name}]")?;
            first.iter().try_for_each(|(topic, text)| writeln!(out, "  {}", text::labelled(topic, 10, text)))?;
            for forecast in &alike[1..] {
                let lines = describe(forecast, runs_of(forecast));
                writeln!(out, "[{}] as [{name}], but for", forecast.section.settings.section)?;
                let has = |lines: &[(&str, String)], topic, text: &str| {
                    lines.iter().any(|it| it.0 == topic && gist(&it.1) == gist(text))
                };
                for (topic, text) in lines.iter().filter(|(topic, text)| !has(&first, *topic, text)) {
                    writeln!(out, "  {}", text::labelled(topic, 10, text))?;
                }
                for (_, text) in first.iter().filter(|(topic, text)| *topic == "doubt" && !has(&lines, *topic, text)) {
                    writeln!(out, "  {}", text::labelled("no doubt", 10, text))?;
                }
            }
            writeln!(out)?;
        }
        let seconds = forecasts.iter().map(|forecast| seconds_for(forecast, runs_of(forecast))).sum();
        let runs = forecasts.iter().map(runs_of).fold(0, u64::saturating_add);
        writeln!(out, "Ready: {runs} injections would take about {}.", duration(seconds))?;
        Ok(Done::Clean)
    }
}

/// Whether the second is made by the same lists, and differs only in its faults.
fn is_variant(first: &Forecast, second: &Forecast) -> bool {
    let [a, b] = [first, second].map(|forecast| &forecast.section.settings);
    second.shares_golden_runs && a.written_section == b.written_section && config::have_same_golden_runs(a, b)
}

fn describe(forecast: &Forecast, iterations: u64) -> Vec<(&'static str, String)> {
    let Section { settings, engine, baseline, window_start, window_end, deadline, jobs, .. } = &forecast.section;
    let when = match &settings.inject_at {
        Some(place) => format!("at {place}"),
        None if settings.is_sweep => "at each executed instruction of the chosen functions".into(),
        None => format!("from {window_start:.3} s to {window_end:.3} s"),
    };
    let when = when + baseline.seconds_in_window.map_or("", |_| " within the windows that the program marks");
    let hits = baseline.hits.map(|hits| format!(" (hits in a run: {hits})")).unwrap_or_default();
    let gold = settings.gold_file.as_ref().map(|path| format!(" (the gold of the first is {})", path.display()));
    let runs = baseline.lengths.len();
    let memory = HumanBytes(baseline.peak_memory_bytes);
    let mut lines = Vec::from_iter(forecast.program.as_ref().map(|path| ("program", path.display().to_string())));
    lines.extend([
        ("engine", format!("{engine} ({})", forecast.why_engine)),
        ("baseline", format!("{:.3} s (median of {runs}), {memory}, threads: {}", baseline.seconds, baseline.threads)),
        ("judged", campaign::judged(&forecast.section) + &gold.unwrap_or_default()),
        ("faults", format!("{}, {}, {when}{hits}", settings.population.site.name(), settings.population.model.name())),
    ]);
    let population = &settings.population;
    let drawn = if settings.is_sweep { "as every pair" } else { "each drawn by itself" };
    lines.extend((population.count > 1).then(|| ("count", format!("{} faults a run, {drawn}", population.count))));
    lines.extend(match population.lifetime {
        Lifetime::Once => (population.site == Site::Instruction).then(|| ("duration", "one execution".into())),
        Lifetime::Seconds(seconds) => Some(("duration", format!("{seconds} s"))),
        Lifetime::Permanent => Some(("duration", "until the run ends".into())),
    });
    let mnemonics = [("only", &population.instructions.only), ("all but", &population.instructions.skip)];
    let mnemonics = mnemonics.into_iter().filter(|(_, patterns)| !patterns.is_empty());
    lines.extend(mnemonics.map(|(word, patterns)| ("mnemonics", format!("{word} {}", patterns.join(", ")))));
    lines.extend(settings.success.is_set().then(|| ("success", successes::definition(&settings.success))));
    let hang = match baseline.seconds_from_first_hit.filter(|_| settings.max_wait_time.is_none()) {
        Some(_) => {
            let schedule = Schedule::new(settings, &campaign::measurement_of(baseline)).ok();
            let seconds = schedule.as_ref().and_then(|it| it.deadline_after_fault).unwrap_or(*deadline);
            let grace = schedule.and_then(|it| it.grace_for_success);
            let grace = grace.map(|grace| format!(", or {grace} s more unless it loops")).unwrap_or_default();
            format!("{seconds:.3} s after its fault{grace}")
        }
        None => format!("after {deadline:.3} s"),
    };
    lines.extend([
        ("hang", hang),
        ("files", forecast.section.isolation.clone()),
        ("jobs", format!("{jobs} ({})", forecast.why_jobs)),
    ]);
    let topics = iter::once("processes").chain(iter::repeat(""));
    lines.extend(topics.zip(forecast.process_tree.iter().cloned()));
    let tags = Vec::from_iter(settings.tags.iter().map(|(name, value)| format!("{name}={value}")));
    lines.extend((!tags.is_empty()).then(|| ("tags", tags.join(", "))));
    let why_not = forecast.section.checks.why_not_untraced.as_ref();
    lines.push(("untraced", why_not.map_or("a run matches the gold".into(), |why| format!("no run ({why})"))));
    lines.extend(forecast.section.notes.iter().map(|note| ("note", note.clone())));
    lines.extend(forecast.section.doubts.iter().map(|doubt| ("doubt", doubt.to_string())));
    let time = duration(seconds_for(forecast, iterations));
    lines.push(("estimate", format!("{time} for {iterations} injections, and more if many hang")));
    lines
}

fn seconds_for(forecast: &Forecast, iterations: u64) -> f64 {
    let Forecast { section: Section { baseline, .. }, runs_at_once: jobs, .. } = forecast;
    let repeats = baseline.lengths.len().saturating_sub(1);
    let baseline_rounds = if forecast.shares_golden_runs { 0 } else { 1 + repeats.div_ceil(*jobs) };
    baseline_rounds as f64 * baseline.wall_seconds + iterations.div_ceil(*jobs as u64) as f64 * forecast.seconds_each
}

fn duration(seconds: f64) -> HumanDuration {
    HumanDuration(Duration::from_secs(seconds.ceil().min(u32::MAX.into()) as u64))
}
