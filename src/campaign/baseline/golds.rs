//! Chooses what is judged, copies it, and refuses a comparison that could see no SDC.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::ending::stderr_excerpt;
use crate::{
    campaign::{pins, scratch::Scratch},
    config::{Output, OutputFormat, Redirect, Settings},
    doubt::Doubt,
    judge::{Gold, Outputs, RunResult},
    store::{
        layout::Part,
        record::{GoldFile, Section},
    },
    text::{first_few, printable},
};

const LISTED: usize = 5;

/// What an undisturbed run produced. Standard error counts if it was written to, or asked for.
pub fn produced(settings: &Settings, result: &RunResult) -> Outputs {
    let mut outputs = result.outputs.clone();
    outputs.retain(|output, place| *output != Output::Stderr || !is_empty(place) || settings.outputs.contains(output));
    outputs
}

pub fn is_empty(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.len() == 0)
}

/// Copies of the first run's outputs, but of `goldFile` for the one that it stands for.
pub fn from_first_run(settings: &Settings, first: &Outputs, scratch: &Scratch) -> Result<Outputs> {
    let mut golds = first.clone();
    if let Some(gold_file) = &settings.gold_file {
        let meant = settings.outputs.first().unwrap_or(&Output::Stdout);
        let place = golds.get_mut(meant).with_context(|| {
            format!("goldFile stands for {meant}, of which a run leaves no file; name one first in outputFile")
        })?;
        *place = copy(gold_file, scratch)?;
    }
    Ok(golds)
}

/// The copies beside a stored campaign's header.
pub fn kept(part: &Part, stored: &Section) -> Result<Outputs> {
    let find = |GoldFile { output, sha256 }: &GoldFile| {
        let gold = std::path::absolute(part.gold(sha256))?;
        ensure!(gold.is_file(), "the campaign's copy of the gold, {}, is missing; restore it", gold.display());
        Ok((output.clone(), gold))
    };
    stored.golds.iter().map(find).collect()
}

/// The one that `goldFile` would stand for comes first.
pub fn to_store(settings: &Settings, golds: &Outputs) -> Result<Vec<GoldFile>> {
    let file =
        |(output, gold): (&Output, &PathBuf)| Ok(GoldFile { output: output.clone(), sha256: pins::digest(gold)? });
    let mut files = golds.iter().map(file).collect::<Result<Vec<_>>>()?;
    files.sort_by_key(|file| Some(&file.output) != settings.outputs.first());
    Ok(files)
}

/// Copies that outlast the worker's next run.
pub fn copies(outputs: &Outputs, scratch: &Scratch) -> Result<Outputs> {
    outputs.iter().map(|(output, place)| Ok((output.clone(), copy(place, scratch)?))).collect()
}

/// Files with the same content share one.
fn copy(source: &Path, scratch: &Scratch) -> Result<PathBuf> {
    let copy = || -> Result<PathBuf> {
        let path = scratch.path().join(format!("gold-{}", pins::digest(source)?));
        if !path.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(scratch.path())?;
            io::copy(&mut File::open(source)?, &mut draft)?;
            let mut permissions = draft.as_file().metadata()?.permissions();
            permissions.set_readonly(true);
            fs::set_permissions(&draft, permissions)?;
            draft.persist(&path)?;
        }
        Ok(path)
    };
    copy().with_context(|| format!("cannot copy the gold {} into {}", source.display(), scratch.path().display()))
}

/// Whether such a byte is among those that are compared.
fn compares_any(gold: &Gold, wanted: fn(&u8) -> bool) -> Result<bool> {
    let found = gold.files.iter().map(|(output, file)| gold.comparer(output).compares_any(file, wanted));
    Ok(found.collect::<Result<Vec<_>>>()?.contains(&true))
}

pub fn has_content(gold: &Gold) -> Result<bool> {
    compares_any(gold, |byte| !byte.is_ascii_whitespace())
}

/// In text or in binary.
pub fn has_figures(gold: &Gold) -> Result<bool> {
    compares_any(gold, |byte| byte.is_ascii_digit() || *byte == 0)
}

/// Gives the doubts of a comparison that is not blind.
pub fn refuse_blind(settings: &Settings, gold: &Gold, exit_code: i32, first: &RunResult) -> Result<Vec<Doubt>> {
    const SELF_CHECKING: &str = "If the program checks itself, judge only how it ends with --set compare=none";
    if settings.comparison.format == OutputFormat::None {
        return Ok(vec![]);
    }
    if !settings.success.exit_codes.is_empty() && gold.files.values().all(|file| is_empty(file)) {
        refuse_without_critical_lines(settings, gold)?;
        return Ok(vec![Doubt::new(
            "empty-gold",
            "an undisturbed run produces no output, so hardly any SDC can be seen",
        )]);
    }
    let said = stderr_excerpt(first);
    // What it prints then is most likely a complaint.
    let has_result = |(output, file): (&Output, &PathBuf)| {
        !is_empty(file) && (*output != Output::Stderr || settings.outputs.contains(output))
    };
    ensure!(
        exit_code == 0 || gold.files.iter().any(has_result),
        "an undisturbed run exited with {exit_code} and no output; check its arguments and input. If its result is \
         on standard error, add --set outputFile=/dev/stderr{said}"
    );
    let keys = settings.comparison.filters();
    let unselected = refuse_unmatched(settings, gold)?;
    if !has_content(gold)? {
        if keys.is_empty() || gold.files.values().all(|file| is_empty(file)) {
            let what = if settings.outputs.is_empty() { "produces no output" } else { "leaves outputFile empty" };
            bail!(
                "an undisturbed run {what}, so no SDC could be seen. Check its arguments and input, or have it print \
                 its result. {SELF_CHECKING}{said}"
            );
        }
        bail!(
            "nothing of the output is left to judge after {}, so no SDC could be seen. Leave out only what varies, \
             with ignoreText. {SELF_CHECKING}",
            keys.join(" and ")
        );
    }
    refuse_without_critical_lines(settings, gold)?;
    let mut filled = gold.files.iter().filter(|(_, file)| !is_empty(file));
    let checked = filled.find_map(|(output, file)| Some((gold.comparer(output).user_check.as_ref()?, file)));
    let mut doubts = checked.map(|(check, file)| check.refuse_blind(file)).transpose()?.unwrap_or_default();
    if !keys.is_empty() {
        let whole = Gold::new(&Settings::default(), gold.files.clone())?;
        let ignores_all_figures = !has_figures(gold)? && has_figures(&whole)?;
        let text = format!("{} leaves no figure to judge", keys.join(" or "));
        doubts.extend(ignores_all_figures.then(|| Doubt::new("no-figures", text)));
    }
    doubts.extend(unselected);
    Ok(doubts)
}

/// Fails if standard output is thrown away, and no file could show `successPattern` either.
pub fn refuse_unsearched(settings: &Settings, first: &RunResult) -> Result<Option<Doubt>> {
    let Some(launch) = settings.launch.as_ref().filter(|_| settings.success.pattern.is_some()) else { return Ok(None) };
    let lost =
        |to: &Option<Redirect>| to.as_ref()?.path().filter(|path| path.exists() && !path.is_file()).map(Path::to_owned);
    let Some(device) = lost(&launch.stdout).or(lost(&launch.stderr)) else { return Ok(None) };
    let text = format!("successPattern cannot be sought in what goes to {}; remove that redirection", device.display());
    let has_text = first.searched.iter().chain(first.outputs.values()).any(|file| !is_empty(file));
    ensure!(has_text, text);
    Ok(Some(Doubt::new("unseen-output", text)))
}

fn refuse_without_critical_lines(settings: &Settings, gold: &Gold) -> Result<()> {
    let Some(pattern) = settings.comparison.critical_pattern() else { return Ok(()) };
    let filters = settings.comparison.filters().join(" or ");
    ensure!(
        gold.has_critical_lines()?,
        "criticalLines = {} matches no compared line of {}, so no critical SDC could be seen. Check its letter case and \
         the blanks at a line's start, and put \\ before a literal ( or [{}",
        printable(pattern),
        printable(&first_few(&Vec::from_iter(gold.files.keys().map(|output| gold.name(output))), LISTED)),
        if filters.is_empty() { String::new() } else { format!(". Or {filters} may leave those lines out") }
    );
    Ok(())
}

/// Fails if `onlyLines` matches nothing. Gives a doubt if it leaves a whole file unjudged.
fn refuse_unmatched(settings: &Settings, gold: &Gold) -> Result<Option<Doubt>> {
    let Some(pattern) = &settings.comparison.only_lines else { return Ok(None) };
    let (unselected, has_match) = gold.unselected()?;
    let names = |outputs: &mut dyn Iterator<Item = &Output>| {
        printable(&first_few(&Vec::from_iter(outputs.map(|output| gold.name(output))), LISTED))
    };
    ensure!(
        has_match || gold.files.values().all(|file| is_empty(file)),
        "onlyLines = {} matches no line of {}, so no SDC could be seen there. Check its letter case and the blanks at \
         a line's start, and put \\ before a literal ( or [",
        printable(pattern),
        names(&mut gold.files.keys())
    );
    // The streams carry progress and timings, which is what the key is there to leave out.
    let files = names(&mut unselected.into_iter().filter(|it| it.path().is_some() || settings.outputs.contains(it)));
    let text = format!("onlyLines matches no line of {files}, so nothing in there is judged");
    Ok((!files.is_empty()).then(|| Doubt::new("unselected-files", text)))
}
