//! Finds a stored campaign's files where they are now, and gives its sections their real paths.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    io::ErrorKind,
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::{pins, target::is_own};
use crate::{
    config::{Output, Redirect, Settings},
    notice,
    store::{
        layout::Part,
        record::{Section, Start},
    },
    text::printable,
    workspace::Relocation,
};

/// What a pack adds to each of its parts.
#[derive(Default, Serialize, Deserialize)]
pub struct Places {
    /// By the path that the campaign knew: where that folder is, from the top of the pack.
    pub folders: BTreeMap<PathBuf, PathBuf>,
    /// The inputs that were not packed.
    pub left_out: BTreeSet<PathBuf>,
}

impl Places {
    pub const FILE: &str = "places.json";

    fn read(part: &Part) -> Result<Option<Self>> {
        let path = part.0.join(Self::FILE);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = || format!("{} is damaged; unpack it again", path.display());
        let places: Self = serde_json::from_slice(&text).with_context(damaged)?;
        let is_inside = |place: &PathBuf| place.components().all(|step| matches!(step, Component::Normal(_)));
        ensure!(places.folders.iter().all(|(seen, place)| seen.is_absolute() && is_inside(place)), damaged());
        Ok(Some(places))
    }
}

/// Where the files of some sections are.
pub struct Whereabouts {
    pub relocation: Relocation,
    pub is_packed: bool,
    /// The study's folder, if the user neither works in it nor keeps the logs there. Nothing may be written in it.
    pub foreign: Option<PathBuf>,
    /// The inputs that a pack has left out, and that are not here either.
    pub lacking: BTreeSet<PathBuf>,
    /// The other files that are missing or have changed, by the paths that the campaign knew.
    pub wrong: Vec<PathBuf>,
}

/// The study's own files, by the paths that the campaign knew, with their hashes.
pub fn files_of(section: &Section) -> BTreeMap<PathBuf, String> {
    let launch = section.settings.launch.as_ref();
    let program = launch.map(|launch| launch.look_first_in.clone().unwrap_or_default().join(&launch.program));
    let program = program.filter(|path| path.is_absolute() && section.programs.is_empty());
    let stdin = launch.and_then(|launch| launch.stdin.clone());
    let named = [program.zip(section.program_sha256.clone()), stdin.zip(section.stdin_sha256.clone())];
    let all = section.programs.clone().into_iter().chain(section.inputs.clone()).chain(named.into_iter().flatten());
    all.filter(|(path, _)| is_own(path, &section.settings)).collect()
}

/// Logs that came with their study belong to that copy, and only our own folder can stand in for it. For others, tries
/// the folders around the logs, ours and the old one, and takes the first that has the most of the files. With `study`,
/// that folder alone is tried.
pub fn find(part: &Part, start: &Start, sections: &[&Section], study: Option<&Path>) -> Result<Whereabouts> {
    let directory = &sections.first().context("the campaign has no sections")?.settings.directory;
    let files: BTreeMap<_, _> = sections.iter().flat_map(|section| files_of(section)).collect();
    let places = Places::read(part)?;
    let folder = part.0.canonicalize().with_context(|| format!("cannot read {}", part.0.display()))?;
    // A logs folder may be a link to another disk.
    let as_named = std::path::absolute(&part.0)?;
    let around = as_named.ancestors().skip(4).chain(folder.ancestors().skip(4)).chain(folder.ancestors().nth(3));
    let around = Vec::from_iter(around.filter_map(|base| base.canonicalize().ok()));
    let ours = env::current_dir().and_then(|ours| ours.canonicalize()).ok();
    let logs = folder.ancestors().nth(3).context("the campaign is in no logs folder")?;
    let moved_to = |base: &Path| match &places {
        Some(places) => unpacked_in(base, places),
        None => with_neighbours(directory, base, &files),
    };
    let mut candidates = Vec::from_iter(around.iter().chain(&ours).map(|base| moved_to(base)));
    let old_logs = start.inherited.as_ref().map(|inherited| &inherited.logs);
    let logs_stayed = places.is_none() && old_logs.is_some_and(|old| old.canonicalize().is_ok_and(|old| old == logs));
    let has_own_files = files.keys().any(|path| path.starts_with(directory));
    let shows_no_move = places.is_none() && is_open_folder(directory) && (!has_own_files || logs_stayed);
    candidates.insert(if shows_no_move { 0 } else { candidates.len() }, Relocation::default());
    let configuration = start.inherited.iter().flat_map(|inherited| inherited.configuration.keys());
    let marks = Vec::from_iter(files.keys().chain(configuration).filter(|path| path.starts_with(directory)));
    let has_marks = |candidate: &Relocation| marks.iter().any(|path| candidate.real(path).symlink_metadata().is_ok());
    let beside_logs = old_logs.filter(|_| places.is_none()).and_then(|old| as_seen_from(logs, old, directory));
    let copy = beside_logs
        .map(|new| (shares_names(directory, &new, logs), moved_to(&new)))
        .into_iter()
        .chain(around.iter().map(|base| (false, moved_to(base))))
        .find_map(|(is_alike, candidate)| (is_alike || has_marks(&candidate)).then_some(candidate))
        .or_else(|| places.as_ref().and(around.first()).map(|top| moved_to(top)))
        .filter(|_| !logs_stayed);
    let home = copy.as_ref().map(|copy| copy.real(directory));
    if let Some(study) = study {
        candidates.retain(|candidate| candidate.real(directory) == study);
        candidates.push(with_neighbours(directory, study, &files));
    } else if let Some(copy) = copy {
        candidates = Vec::from_iter([copy].into_iter().chain(ours.as_deref().map(moved_to)));
    }
    let mut best: Option<(Relocation, Vec<PathBuf>, _)> = None;
    for candidate in candidates {
        let wrong = files.iter().filter(|(path, sha256)| !has(&candidate.follow(path), sha256));
        let wrong = Vec::from_iter(wrong.map(|(path, _)| path.clone()));
        let missing = wrong.iter().filter(|path| !candidate.follow(path).exists()).count();
        // Where no folder has any of the files, setupScript may yet make them in the old one.
        let is_home = match &home {
            Some(home) => candidate.real(directory) == *home,
            None => candidate.is_empty() && folder.starts_with(directory),
        };
        let rank = (wrong.len(), missing, !is_home);
        if best.as_ref().is_none_or(|(.., lowest)| rank < *lowest) {
            best = Some((candidate, wrong, rank));
        }
        if best.as_ref().is_some_and(|(_, wrong, _)| wrong.is_empty()) {
            break;
        }
    }
    let (mut relocation, mut wrong, _) = best.context("cannot find the study's folder")?;
    let used = relocation.real(directory);
    let has_logs = match &home {
        Some(home) => *home == used,
        None => logs.starts_with(&used) || around.first() == Some(&used),
    };
    let is_ours = |ours: &PathBuf| *ours == used || (logs_stayed && logs.starts_with(ours) && used.starts_with(ours));
    let foreign = (study.is_none() && !has_logs && !ours.as_ref().is_some_and(is_ours)).then(|| used.clone());
    if foreign.is_some() || (!has_logs && home.is_some()) {
        notice::info(format_args!("the study's files are taken from {}, which does not hold these logs", shown(&used)));
    }
    let stayed = files.keys().filter(|path| used != *directory && relocation.real(path) == **path && path.exists());
    for outside in stayed.filter_map(|path| path.parent()).collect::<BTreeSet<_>>() {
        notice::info(format_args!("{} has not moved with the study, and its files are read there", shown(outside)));
    }
    if relocation.seen(&folder) == folder {
        relocation.add(&folder, &folder);
    }
    let was_left_out = |path: &mut PathBuf| places.as_ref().is_some_and(|places| places.left_out.contains(path));
    let lacking = wrong.extract_if(.., was_left_out).collect();
    Ok(Whereabouts { relocation, is_packed: places.is_some(), foreign, lacking, wrong })
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// Where `path` is now, if it has moved with the logs.
fn as_seen_from(logs: &Path, old_logs: &Path, path: &Path) -> Option<PathBuf> {
    let mut pairs = old_logs.ancestors().zip(logs.ancestors());
    let (old, new) = pairs.find(|(old, _)| path.starts_with(old))?;
    let lie_alike = old_logs.strip_prefix(old) == logs.strip_prefix(new);
    new.join(path.strip_prefix(old).ok()?).canonicalize().ok().filter(|_| lie_alike)
}

/// Whether more than the results was copied, even if none of the campaign's files is left.
fn shares_names(old: &Path, new: &Path, logs: &Path) -> bool {
    let is_result = |path: &Path| logs.starts_with(path) || path.ends_with("summary-carolfi.log");
    let mut entries = fs::read_dir(new).into_iter().flatten().flatten();
    entries.any(|entry| !is_result(&entry.path()) && old.join(entry.file_name()).exists())
}

fn has(path: &Path, sha256: &str) -> bool {
    pins::sha256(path).is_ok_and(|found| found == sha256)
}

fn is_open_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir()) && access(path, AccessFlags::X_OK).is_ok()
}

fn unpacked_in(top: &Path, places: &Places) -> Relocation {
    let mut relocation = Relocation::default();
    for (seen, place) in &places.folders {
        relocation.add(seen, &top.components().chain(place.components()).collect::<PathBuf>());
    }
    relocation
}

/// Files outside the study's folder have moved with it if they lie as they did, seen from there.
fn with_neighbours(old: &Path, new: &Path, files: &BTreeMap<PathBuf, String>) -> Relocation {
    let mut relocation = Relocation::default();
    relocation.add(old, new);
    for path in files.keys().filter(|path| old != new && !path.starts_with(old)) {
        let shared =
            old.ancestors().zip(new.ancestors()).find_map(|(old, new)| Some((old, new, path.strip_prefix(old).ok()?)));
        if let Some((old, new, rest)) = shared
            && let Some(branch) = rest.iter().next()
            && new.join(rest).is_file()
        {
            relocation.add(&old.join(branch), &new.join(branch));
        }
    }
    relocation
}

impl Whereabouts {
    pub fn has_moved(&self) -> bool {
        self.is_packed || !self.relocation.is_empty()
    }

    /// For runs that are to use the real `sharedFiles`.
    pub fn refuse_foreign_shared_files(&self, stored: &Settings) -> Result<()> {
        if let Some(folder) = self.foreign.as_deref().filter(|_| !stored.shared_files.is_empty()) {
            bail!(
                "runs would change the sharedFiles of {}, which is neither this folder nor that of the logs; work in \
                 that folder, or copy the study to the logs",
                shown(folder)
            );
        }
        let has_moved = self.relocation.real(&stored.directory) != stored.directory;
        for (then, now) in stored.shared_files.iter().zip(self.settings(stored).shared_files) {
            if has_moved && *then == now {
                notice::warning(format_args!(
                    "sharedFiles {} has not moved, and runs change it there",
                    printable(then)
                ));
            }
        }
        Ok(())
    }

    /// Why `setupScript` may not run. No tracer redirects the paths in its text.
    pub fn why_no_script(&self, stored: &Settings) -> Option<String> {
        let script = stored.setup_script.as_ref()?;
        let old = &stored.directory;
        match &self.foreign {
            Some(folder) => Some(format!("{} is neither this folder nor that of the logs", shown(folder))),
            None => (self.relocation.real(old) != *old && script.contains(&*old.to_string_lossy()))
                .then(|| format!("it names the study's old folder, {}", shown(old))),
        }
    }

    /// After [`Self::add_stand_ins`], whose links may lead to more of the files.
    pub fn check_again(&mut self, sections: &[&Section]) {
        let files: BTreeMap<_, _> = sections.iter().flat_map(|section| files_of(section)).collect();
        self.wrong.retain(|path| !files.get(path).is_some_and(|sha256| has(&self.relocation.follow(path), sha256)));
    }

    /// Such as `/a/solver has changed`, for each wrong file.
    pub fn problems(&self) -> Vec<String> {
        let problem = |seen: &PathBuf| {
            let real = self.relocation.follow(seen);
            let what = match fs::File::open(&real) {
                Ok(_) => "has changed since the campaign",
                Err(error) if error.kind() == ErrorKind::NotFound => "is missing",
                Err(_) => "cannot be read",
            };
            format!("{} {what}", real.display())
        };
        self.wrong.iter().map(problem).collect()
    }

    /// Makes stand-ins in `scratch` for the folders and links that runs need, and that are not here as they were.
    pub fn add_stand_ins(&mut self, sections: &[&Section], scratch: &Path) -> Result<()> {
        let relocation = &mut self.relocation;
        let needs = || sections.iter().filter_map(|section| section.needs.as_ref());
        let links: BTreeMap<_, _> = needs().flat_map(|needs| &needs.links).collect();
        let directories = sections.iter().map(|section| &section.settings.directory);
        let used = Vec::from_iter(directories.chain(needs().flat_map(|needs| &needs.folders)));
        let moved = Vec::from_iter(relocation.pairs().map(|(seen, _)| seen.to_owned()));
        let above = moved.iter().chain(links.keys().copied()).filter_map(|path| path.parent());
        let folders: BTreeSet<_> =
            used.iter().map(|path| path.as_path()).chain(above).flat_map(Path::ancestors).collect();
        let mut count = 0;
        let mut stand_in = |relocation: &mut Relocation, seen: &Path| {
            if !relocation.real(seen).starts_with(scratch) {
                count += 1;
                relocation.add(seen, &scratch.join(format!("stand-in-{count}")));
            }
            relocation.real(seen)
        };
        for folder in folders {
            if !is_open_folder(&relocation.real(folder)) {
                fs::create_dir_all(stand_in(relocation, folder))?;
            }
        }
        for (link, target) in links {
            if !relocation.real(link).read_link().is_ok_and(|found| found == Path::new(target)) {
                symlink(target, stand_in(relocation, link))?;
            }
        }
        let own = used.into_iter().filter(|folder| folder.parent().is_some());
        relocation.as_owner_in = own.map(|folder| relocation.real(folder)).collect();
        Ok(())
    }

    /// With the paths by which we reach its files. Its program keeps the name that it is started by.
    pub fn settings(&self, stored: &Settings) -> Settings {
        let moved = &self.relocation;
        let mut settings = with_paths(stored, &|path| moved.real(path));
        settings.gold_file = stored.gold_file.as_deref().map(|path| moved.follow(path));
        if let Some((launch, stored)) = settings.launch.as_mut().zip(stored.launch.as_ref()) {
            launch.program.clone_from(&stored.program);
            launch.directory = moved.follow(&stored.directory);
            launch.stdin = stored.stdin.as_deref().map(|path| moved.follow(path));
        }
        settings
    }

    pub fn section(&self, stored: &Section) -> Section {
        let real = |path: &Path| self.relocation.real(path);
        let mut section = Section { settings: self.settings(&stored.settings), ..stored.clone() };
        for files in [&mut section.programs, &mut section.inputs] {
            let kept = std::mem::take(files).into_iter().filter(|(path, _)| !self.lacking.contains(path));
            *files = kept.map(|(path, sha256)| (real(&path), sha256)).collect();
        }
        section.golds.iter_mut().for_each(|gold| change_output(&mut gold.output, &real));
        section
    }
}

/// Words of commands and scripts stay as they are.
pub fn with_paths(settings: &Settings, change: &dyn Fn(&Path) -> PathBuf) -> Settings {
    let mut settings = settings.clone();
    let Settings { directory, launch, gold_file, detect_file, outputs, shared_files, .. } = &mut settings;
    let escaped = |path: &Path| globset::escape(&path.to_string_lossy());
    let (old, new) = (escaped(directory), escaped(&change(directory)));
    for pattern in shared_files {
        let below =
            Path::new(pattern).strip_prefix(&old).map(|rest| Path::new(&new).components().chain(rest.components()));
        *pattern = below.map_or_else(|_| change(pattern.as_ref()), PathBuf::from_iter).to_string_lossy().into();
    }
    let mut paths = Vec::from_iter([directory].into_iter().chain(gold_file).chain(detect_file));
    if let Some(launch) = launch {
        paths.extend([&mut launch.program, &mut launch.directory]);
        paths.extend(launch.look_first_in.iter_mut().chain(&mut launch.stdin));
        for stream in launch.stdout.iter_mut().chain(&mut launch.stderr) {
            if let Redirect::Truncate(path) | Redirect::Append(path) = stream {
                paths.push(path);
            }
        }
    }
    paths.into_iter().for_each(|path| *path = change(path));
    outputs.iter_mut().for_each(|output| change_output(output, change));
    settings
}

fn change_output(output: &mut Output, change: &dyn Fn(&Path) -> PathBuf) {
    if let Output::File(path) = output {
        *path = change(path);
    }
}
