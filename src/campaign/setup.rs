//! `setupScript`: once for a campaign, and once for each machine that its shards run on.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::{
    errors::in_section,
    host,
    pins::{self, Pins},
    pool::WorkerPool,
    scratch::Scratch,
    target::Target,
};
use crate::{
    child,
    config::{Settings, have_same_golden_runs},
    engine::{Worker, trouble::until_untouched},
    notice,
    store::write::{lock_within, open_to_append},
    sys::interrupt,
};

/// Runs each distinct script once, and opens each section after its own.
pub fn open_all(sections: &[Settings], run_scripts: bool) -> Result<Vec<Target>> {
    let mut scripts = HashSet::new();
    let mut targets = Vec::new();
    let mut inputs = Vec::new();
    for settings in sections {
        if run_scripts && scripts.insert(&settings.setup_script) {
            if settings.setup_script.is_some() {
                pin_inputs(&targets, &mut inputs)?;
            }
            run_script(settings).with_context(|| in_section(settings))?;
        }
        targets.push(Target::open(settings, None).with_context(|| in_section(settings))?);
    }
    for (index, target) in targets.iter().enumerate() {
        let read = inputs.get(index).cloned().unwrap_or_default();
        let gold = target.settings.gold_file.clone().zip(target.gold_file_sha256.clone());
        Pins(target.pins.0.clone().into_iter().chain(read.0).chain(gold).collect()).check().with_context(|| {
            let section = in_section(&target.settings);
            format!("{section}: a later section's setupScript overwrites its files; give each section its own")
        })?;
    }
    Ok(targets)
}

/// Adds what each further target reads, which takes a run: after the next script, an input that it has overwritten could
/// not be told from the section's own. A run that fails shows less, and the baseline will report it.
fn pin_inputs(targets: &[Target], inputs: &mut Vec<Pins>) -> Result<()> {
    for (index, Target { settings, .. }) in targets.iter().enumerate().skip(inputs.len()) {
        let mut pins = Pins::default();
        if !targets[..index].iter().any(|earlier| have_same_golden_runs(&earlier.settings, settings)) {
            // With an engine of its own, since this is no golden run.
            let target = Target::open(settings, None)?;
            let scratch = Scratch::new()?;
            let run = |worker: &mut dyn Worker| until_untouched(|| worker.undisturbed().map(drop));
            let _ = WorkerPool::with(&scratch, |pool| pool.one(&target, run));
            interrupt::check()?;
            target.pin_sources(&mut pins)?;
        }
        inputs.push(pins);
    }
    Ok(())
}

pub fn run_script(settings: &Settings) -> Result<()> {
    let Some(script) = &settings.setup_script else { return Ok(()) };
    notice::info(format_args!("{}: running setupScript", settings.section));
    let finished = child::run(child::shell(script).current_dir(&settings.directory), None)?;
    ensure!(finished.succeeded(), "setupScript failed ({}): {script}\n{}", finished.ending(), finished.output);
    Ok(())
}

/// Opens the sections of one shard, without rebuilding files under a shard that is using them.
///
/// A mark in `folder` says that the scripts have produced the files as they are now. It counts while another shard
/// runs on this machine, and always if `lasting`. Only this machine takes the locks. Keep the returned one while the
/// files are in use.
pub fn open_shared(sections: &[Settings], folder: &Path, lasting: bool) -> Result<(Vec<Target>, Option<File>)> {
    if sections.iter().all(|settings| settings.setup_script.is_none()) {
        return Ok((open_all(sections, false)?, None));
    }
    let host = host::tag();
    let create = |name: String| {
        let file = fs::create_dir_all(folder).and_then(|()| open_to_append(&folder.join(name)));
        file.with_context(|| format!("cannot write in {}", folder.display()))
    };
    let turn = create(format!("{host}.turn"))?;
    let users = create(format!("{host}.users"))?;
    lock_within(&turn, Duration::MAX)?;
    let alone = lock_within(&users, Duration::ZERO)?;
    let state = state_of(sections);
    let times = times_of(sections);
    let marked = [format!("{host}-{state}"), state].iter().any(|mark| folder.join(mark).exists());
    let ready = marked && (lasting || !alone);
    let targets = open_all(sections, !ready)?;
    if !ready {
        // Scripts that leave the named files alone may make others, which another machine may lack.
        let state = state_of(sections);
        create(if times == times_of(sections) { format!("{host}-{state}") } else { state })?;
    }
    let _ = users.try_lock_shared();
    Ok((targets, Some(users)))
}

/// The files that the sections name as their programs, golds, inputs and arguments, where they exist.
fn named_files(sections: &[Settings]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for settings in sections {
        files.extend(settings.gold_file.clone());
        if let Some(launch) = &settings.launch {
            files.extend(launch.find_program().ok().into_iter().chain(launch.stdin.clone()));
            let arguments = launch.arguments.iter().map(|argument| launch.directory.join(argument));
            files.extend(arguments.filter(|path| !settings.output_paths().any(|output| output == path)));
        }
    }
    files.retain(|path| path.is_file());
    files
}

fn state_of(sections: &[Settings]) -> String {
    let contents = named_files(sections).into_iter().filter_map(|path| pins::sha256(&path).ok());
    hex::encode(&Sha256::digest(contents.collect::<String>())[..8])
}

fn times_of(sections: &[Settings]) -> Vec<std::time::SystemTime> {
    named_files(sections).iter().filter_map(|path| fs::metadata(path).ok()?.modified().ok()).collect()
}
