//! Says what varies between undisturbed runs, and which keys would deal with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    golds,
    patterns::{self, Allowance, Obstacle, Spread},
    reference::Reference,
    tokens::regex,
};
use crate::{
    compare::Comparer,
    config::{Comparison, Output, OutputFormat, Settings},
    judge::{Gold, Outputs, is_binary},
    measurement::Measurement,
    text::printable,
};

/// A larger output is compared, but gets no proposal for its text.
const LARGEST_TEXT: u64 = 64 << 20;
const LISTED: usize = 5;
/// A few runs do not show the whole spread.
const TOLERANCE_MARGIN: f64 = 100.0;
const SORTED_COMPARISON: &str =
    r#"compareCmd=[ "$(LC_ALL=C sort "$1" | sha256sum)" = "$(LC_ALL=C sort "$2" | sha256sum)" ]"#;

/// The outputs that are not as in the gold in one of the runs, each with the first difference.
pub fn differences(gold: &Gold, runs: &[Outputs]) -> Result<BTreeMap<Output, String>> {
    let mut found = BTreeMap::new();
    for run in runs {
        for output in gold.files.keys().chain(run.keys()).collect::<BTreeSet<_>>() {
            let difference = match gold.files.get(output).zip(run.get(output)) {
                _ if found.contains_key(output) => None,
                Some((expected, file)) => gold.comparer(output).difference(expected, file)?.map(|wrong| wrong.first),
                None => Some("only some runs write it".to_owned()),
            };
            found.extend(difference.map(|difference| (output.clone(), difference)));
        }
    }
    Ok(found)
}

/// A line for each of the first few.
pub fn listed(gold: &Gold, differences: &BTreeMap<Output, String>) -> String {
    let line = |(output, first): (_, &String)| format!("\n  {}: {}", printable(&gold.name(output)), printable(first));
    let more = (differences.len() > LISTED).then(|| format!("\n  and {} more", differences.len() - LISTED));
    differences.iter().take(LISTED).map(line).chain(more).collect()
}

/// The gold, with those outputs of a run with fast clocks in which durations show. `None` if there are none.
pub fn with_durations(gold: &Gold, with_fast_clocks: &Outputs) -> Result<Option<Outputs>> {
    let mut outputs = gold.files.clone();
    for (output, file) in &mut outputs {
        let Some(fast) = with_fast_clocks.get(output) else { continue };
        let texts = || text_of(gold, output, file).zip(text_of(gold, output, fast));
        if gold.difference(output, fast)?.is_some() && texts().is_some_and(|(a, b)| patterns::shows_durations(&a, &b)) {
            file.clone_from(fast);
        }
    }
    Ok((outputs != gold.files).then_some(outputs))
}

/// The lines that are compared, of a file that stands for this output.
fn text_of(gold: &Gold, output: &Output, file: &Path) -> Option<String> {
    let is_text = file.metadata().is_ok_and(|file| file.len() <= LARGEST_TEXT) && !is_binary(file);
    let bytes = is_text.then(|| fs::read(file).ok())??;
    let comparer = gold.comparer(output);
    let is_kept = |line: &&str| comparer.keeps(line.lines().next().unwrap_or_default().as_bytes());
    Some(String::from_utf8_lossy(&bytes).split_inclusive('\n').filter(is_kept).collect())
}

/// The remedy for runs that differ from the gold, ready to paste if there is one.
pub fn remedy(settings: &Settings, reference: &Reference, runs: &[Outputs]) -> Result<String> {
    const REPEATABLE: &str = "make the program repeatable: fix its random seed, or the order of its threads' output";
    let Measurement { wall_seconds, cpu_seconds, .. } = reference.baseline;
    let longest_duration = 2.0 * wall_seconds.max(cpu_seconds) + 0.05;
    if settings.comparison.command.is_none() && differs_only_in_order(&reference.judge.gold, runs)? {
        let option = shell_words::quote(SORTED_COMPARISON);
        return Ok(format!(
            "The same lines come in another order, as those of MPI ranks or threads do. If the order is no part of the \
             result, add this option:\n  --set {option}"
        ));
    }
    let Some(Proposal { keys, unjudged }) = propose(settings, &reference.judge.gold, runs, longest_duration)? else {
        let other = match settings.comparison.command {
            Some(_) => "have compareCmd overlook it",
            None => "leave it out with ignoreText, onlyLines or outputFile, or give your own check in compareCmd",
        };
        return Ok(format!(
            "That may be part of the result, so no key is proposed. If it is, {REPEATABLE}. If not, {other}. compare = \
             none judges only how a run ends."
        ));
    };
    let option = |(key, value): &(&str, String)| format!("--set {}", shell_words::quote(&format!("{key}={value}")));
    let line = |(key, value): &(&str, String)| format!("\n  {key} = {}", value.replace('\n', "\n    "));
    let dropped = if unjudged.is_empty() { String::new() } else { format!(" That leaves {unjudged} unjudged.") };
    Ok(format!(
        "If that is part of the result, {REPEATABLE}. If not, add these options:\n  {}\nor these keys:{}\n{}",
        keys.iter().map(option).collect::<Vec<_>>().join(" "),
        keys.iter().map(line).collect::<String>(),
        dropped.trim_start()
    )
    .trim_end()
    .to_owned())
}

/// Whether only standard output varies, and has the same lines in every run.
fn differs_only_in_order(gold: &Gold, runs: &[Outputs]) -> Result<bool> {
    let sorted_lines = |outputs: &Outputs| {
        let file = outputs.get(&Output::Stdout)?;
        let bytes = file.metadata().is_ok_and(|file| file.len() <= LARGEST_TEXT).then(|| fs::read(file).ok())??;
        let mut lines = Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n'));
        lines.sort_unstable();
        Some(lines.concat())
    };
    Ok(differences(gold, runs)?.keys().eq([&Output::Stdout])
        && sorted_lines(&gold.files)
            .is_some_and(|lines| runs.iter().all(|run| sorted_lines(run).as_ref() == Some(&lines))))
}

struct Proposal {
    /// As they are typed.
    keys: Vec<(&'static str, String)>,
    unjudged: String,
}

/// What is proposed has been tried on these runs.
fn propose(settings: &Settings, gold: &Gold, runs: &[Outputs], seconds: f64) -> Result<Option<Proposal>> {
    let mut proposed = settings.clone();
    let (may_hide_a_result, with_results) = loosen(&mut proposed.comparison, gold, runs, seconds)?;
    let mut loosened = Gold::new(&proposed, gold.files.clone())?;
    let varying = differences(&loosened, runs)?;
    if varying.len() == differences(gold, runs)?.len() {
        proposed.comparison = settings.comparison.clone();
    }
    loosened.files.retain(|output, _| !varying.contains_key(output));
    // A program that has a file for its result uses the streams for progress.
    let has_file = loosened.files.iter().any(|(output, file)| output.path().is_some() && !golds::is_empty(file));
    let size =
        |gold: &Gold, stream| gold.files.get(stream).and_then(|file| file.metadata().ok()).map_or(0, |it| it.len());
    let prints_far_more = size(&loosened, &Output::Stdout) > 10 * size(gold, &Output::Stderr);
    let is_no_result = |output: &Output| match output {
        Output::File(path) => is_side_file(path, settings, with_results.contains(output)),
        Output::Stdout => has_file && !with_results.contains(output),
        Output::Stderr => has_file || !with_results.contains(output) || prints_far_more,
    };
    let drops_something = may_hide_a_result || !varying.is_empty();
    let loses_all_figures = drops_something && golds::has_figures(gold)? && !golds::has_figures(&loosened)?;
    if loses_all_figures || !varying.keys().all(is_no_result) || !golds::has_content(&loosened)? {
        return Ok(None);
    }

    let mut keys = changed_keys(&settings.comparison, &proposed.comparison);
    if !varying.is_empty() {
        let steady = loosened.files.keys().map(|output| widest(output, &loosened, &varying, &settings.directory));
        let mut steady = Vec::from_iter(steady.collect::<BTreeSet<_>>());
        // `goldFile` stands for the first.
        let first = settings.outputs.first().unwrap_or(&Output::Stdout);
        steady.sort_by_key(|output| output != first);
        if settings.gold_file.is_some() && steady.first() != Some(first) {
            return Ok(None);
        }
        let path = |output: &Output| printable(&PathBuf::from(output.seen_from(&settings.directory)).to_string_lossy());
        keys.push(("outputFile", steady.iter().map(path).collect::<Vec<_>>().join("\n")));
    }
    let unjudged =
        varying.keys().take(LISTED).map(|output| printable(&gold.name(output))).collect::<Vec<_>>().join(", ");
    let keys = keys.into_iter().map(|(key, value)| (key, value.replace('%', "%%"))).collect();
    Ok(Some(Proposal { keys, unjudged }))
}

/// Whether a file that varies is unlikely to hold the result: by its name, and by whether the command names it.
fn is_side_file(path: &Path, settings: &Settings, has_varying_figures: bool) -> bool {
    const LOGS: &str = "log(s|file)?|times?|timings?|prof(ile)?|gmon|gcda|trace|stats|pid|lock|cache|history|stamp";
    const RESULTS: &str = "res(ults?)?|out(puts?|file)?|data?|sol(ution)?|answers?";
    let name = path.strip_prefix(&settings.directory).unwrap_or(path).to_string_lossy();
    let has_word = |words| regex(&format!("(?i)(^|[^a-z])({words})($|[^a-z])")).is_match(&name);
    let mut arguments = settings.launch.iter().flat_map(|launch| &launch.arguments);
    let is_named = path.file_name().is_some_and(|name| arguments.any(|word| word.contains(&*name.to_string_lossy())));
    has_word(LOGS) || !(has_varying_figures || has_word(RESULTS) || is_named)
}

/// Among many files, the highest folder that holds this one and nothing that varies.
fn widest(output: &Output, steady: &Gold, varying: &BTreeMap<Output, String>, directory: &Path) -> Output {
    let is_steady = |folder: &&Path| {
        !directory.starts_with(folder) && !varying.keys().filter_map(Output::path).any(|path| path.starts_with(folder))
    };
    let path = output.path().filter(|_| steady.files.len() > LISTED);
    let folder = path.and_then(|path| path.ancestors().take_while(is_steady).last());
    folder.map_or_else(|| output.clone(), |folder| Output::File(folder.to_owned()))
}

/// Allows for as much of the variation as a comparison can. Says whether that may hide a result, and in which outputs a
/// figure varies that may be one.
fn loosen(comparison: &mut Comparison, gold: &Gold, runs: &[Outputs], seconds: f64) -> Result<(bool, Vec<Output>)> {
    let mut with_results = vec![];
    if comparison.command.is_some() {
        return Ok((false, with_results));
    }
    let takes_text = matches!(comparison.format, OutputFormat::Exact | OutputFormat::Text);
    let texts = gold
        .files
        .iter()
        .filter(|_| takes_text)
        .filter_map(|(output, file)| Some((output, text_of(gold, output, file)?)));
    let texts: BTreeMap<_, _> = texts.collect();
    let mut patterns = BTreeSet::new();
    let mut spreads = vec![];
    let mut may_hide_a_result = false;
    for output in differences(gold, runs)?.keys() {
        let files = runs.iter().map(|run| run.get(output)).collect::<Option<BTreeSet<_>>>();
        let Some((expected, files)) = gold.files.get(output).zip(files) else { continue };
        let Some(text) = texts.get(output) else {
            spreads.extend(rounding_of_array(expected, &files));
            continue;
        };
        let others: Vec<_> = files.iter().map(|file| text_of(gold, output, file).unwrap_or_default()).collect();
        let elsewhere = texts.iter().filter(|(other, _)| **other != output).flat_map(|(other, text)| {
            let versions: Vec<_> = runs.iter().filter_map(|run| text_of(gold, other, run.get(other)?)).collect();
            steady_lines(text, &versions)
        });
        let others = Vec::from_iter(others.iter().map(String::as_str));
        match patterns::allowance(text, &others, &Vec::from_iter(elsewhere), seconds) {
            Ok(Allowance { patterns: more, rounding, may_hide_a_result: may_hide }) => {
                patterns.extend(more);
                spreads.extend((rounding != Spread::default()).then_some((OutputFormat::Text, rounding)));
                may_hide_a_result |= may_hide;
            }
            Err(Obstacle::MayBeResult) => with_results.push(output.clone()),
            Err(Obstacle::TooMuch) => {}
        }
    }
    if !patterns.is_empty() {
        comparison.ignore_text =
            Some(comparison.ignore_text.take().into_iter().chain(patterns).collect::<Vec<_>>().join("|"));
    }
    for (format, spread) in spreads {
        // An array's format would leave ignoreText without effect, and with several outputs it may not reach the array.
        let is_alone =
            || gold.files.values().filter(|file| file.metadata().is_ok_and(|file| file.len() > 0)).count() == 1;
        if format == OutputFormat::Text || format == comparison.format || is_alone() {
            comparison.format = format;
            comparison.tolerance = comparison.tolerance.max(with_margin(spread.relative));
            comparison.abs_tolerance = comparison.abs_tolerance.max(with_margin(spread.absolute));
        }
    }
    Ok((may_hide_a_result, with_results))
}

fn steady_lines<'a>(text: &'a str, versions: &[String]) -> Vec<&'a str> {
    let count = versions.len();
    let mut versions = Vec::from_iter(versions.iter().map(|version| version.lines()));
    text.lines()
        .filter(|line| versions.iter_mut().filter_map(|rest| rest.next().filter(|own| own == line)).count() == count)
        .collect()
}

/// The next power of ten above the spread and its margin.
fn with_margin(spread: f64) -> f64 {
    format!("1e{}", (spread * TOLERANCE_MARGIN).log10().ceil()).parse().unwrap_or(0.0)
}

/// The format in which binary files differ only by rounding.
fn rounding_of_array(gold: &Path, files: &BTreeSet<&PathBuf>) -> Option<(OutputFormat, Spread)> {
    [OutputFormat::F64, OutputFormat::F32].into_iter().find_map(|format| {
        let comparison = Comparison { format, ..Comparison::default() };
        let comparer = Comparer::new(&Settings { comparison, ..Settings::default() }).ok()?;
        let mut spread = Spread::default();
        for file in files {
            if let Some(severity) = comparer.difference(gold, file).ok()? {
                spread.cover(1.0, 1.0 + severity.max_relative_error?).then_some(())?;
            }
        }
        Some((format, spread))
    })
}

fn changed_keys(old: &Comparison, new: &Comparison) -> Vec<(&'static str, String)> {
    let format = serde_json::json!(new.format).as_str().unwrap_or_default().to_owned();
    let keys = [
        (old.ignore_text != new.ignore_text, "ignoreText", new.ignore_text.clone().unwrap_or_default()),
        (old.format != new.format, "compare", format),
        (old.tolerance != new.tolerance, "tolerance", format!("{:e}", new.tolerance)),
        (old.abs_tolerance != new.abs_tolerance, "absTolerance", format!("{:e}", new.abs_tolerance)),
    ];
    keys.into_iter().filter(|(has_changed, ..)| *has_changed).map(|(_, key, value)| (key, value)).collect()
}
