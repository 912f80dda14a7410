//! The programs and inputs, and their places in the archive.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use chrono::DateTime;

use super::{
    added::{Added, real_path},
    debug_files,
    members::{Content, Kind, Members},
    request::Request,
    secret_names::SecretNames,
};
use crate::{
    campaign::{
        Places,
        contents::{Contents, UNREAD},
    },
    store::read::Source,
};

/// Holds the folders that are not below the study's.
const OUTSIDE: &str = "_outside";
const MAY_BE_SECRET: &str = "may hold a secret; --add packs it";
const AS_ASKED: &str = "as asked";
const LEADS_OUT: &str = "a link to what is not packed";

/// Where real folders go in the archive.
pub struct Layout {
    folders: BTreeMap<PathBuf, PathBuf>,
    /// The real inputs that go nowhere.
    left_out: BTreeSet<PathBuf>,
}

impl Layout {
    /// The study's folder is the top. Each other gets a number, so that no member's name tells where it was.
    fn new<'a>(top: &Path, others: impl Iterator<Item = &'a Path>) -> Self {
        let mut folders = BTreeMap::from([(top.to_owned(), PathBuf::new())]);
        let mut free =
            (1..).map(|number| Path::new(OUTSIDE).join(number.to_string())).filter(|name| !top.join(name).exists());
        for folder in others.collect::<BTreeSet<_>>() {
            if !folder.ancestors().any(|above| folders.contains_key(above)) {
                folders.extend(free.next().map(|name| (folder.to_owned(), name)));
            }
        }
        Self { folders, left_out: BTreeSet::new() }
    }

    fn name_of(&self, real: &Path) -> Option<PathBuf> {
        let (folder, name) = real.ancestors().find_map(|above| self.folders.get_key_value(above))?;
        Some(name.components().chain(real.strip_prefix(folder).ok()?.components()).collect())
    }

    /// What a campaign needs to find its files in the pack.
    pub fn places(&self, Contents { relocation, lacking, inputs, .. }: &Contents) -> Places {
        let own = self.folders.keys().map(|real| (relocation.seen(real), real.as_path()));
        let earlier = relocation.pairs().map(|(seen, real)| (seen.to_owned(), real));
        // Of a study that has moved, the old path leads to other files than those that were packed from there.
        let folders = own.filter(|(seen, real)| relocation.real(seen) == *real).chain(earlier);
        let left_out = inputs.intersection(&self.left_out).map(|real| relocation.seen(real));
        Places {
            folders: folders.filter_map(|(seen, real)| Some((seen, self.name_of(real)?))).collect(),
            left_out: left_out.chain(lacking.iter().cloned()).collect(),
        }
    }
}

pub fn add(members: &mut Members, campaigns: &[(&Source, &Contents)], request: &Request) -> Result<Layout> {
    let omitted = request.omitted.iter().map(|path| real_path("--without", path)).collect::<Result<Vec<_>>>()?;
    let is_omitted = |path: &Path| omitted.iter().any(|omitted| path.starts_with(omitted));
    let added = Added::find(request)?;
    let followed_links = campaigns.iter().flat_map(|(_, contents)| &contents.links);
    let names = SecretNames::new(followed_links.clone().chain(&added.links))?;
    let mut files = BTreeSet::new();
    let mut left_out = BTreeSet::new();
    for (_, contents) in campaigns {
        for program in &contents.programs {
            ensure!(!is_omitted(program), "no run can do without {}; name only other sections", program.display());
            files.insert((Kind::Program, program.clone(), program.clone()));
            files.extend(debug_files::of(program).into_iter().map(|(file, place)| (Kind::DebugFile, file, place)));
        }
        let sources = contents.others.iter().filter(|(path, why)| *why == UNREAD && has_compiled_form(path, contents));
        for input in contents.inputs.iter().chain(sources.map(|(path, _)| path)) {
            let is_meant = contents.named.contains(input) || added.named.contains(input);
            if !is_meant && names.may_hold_secret(input, &contents.directory) {
                left_out.insert((MAY_BE_SECRET, input.clone()));
            } else {
                files.insert((Kind::Input, input.clone(), input.clone()));
            }
        }
        files.extend(contents.configuration.iter().map(|path| (Kind::Configuration, path.clone(), path.clone())));
    }
    let (withheld, found): (Vec<_>, Vec<_>) =
        added.found.iter().partition(|(folder, path)| names.may_hold_secret(path, folder));
    let found_files = found.iter().map(|(_, path)| path);
    files.extend(added.named.iter().chain(found_files).map(|path| (Kind::Added, path.clone(), path.clone())));
    members.vouched_for.clone_from(&added.named);
    left_out.extend(files.extract_if(.., |(_, path, _)| is_omitted(path)).map(|(_, path, _)| (AS_ASKED, path)));

    let latest =
        campaigns.iter().max_by_key(|(source, _)| DateTime::parse_from_rfc3339(&source.header.started.time).ok());
    let top = &latest.context("there is no campaign to pack")?.1.directory;
    let directories = campaigns.iter().map(|(_, contents)| contents.directory.as_path());
    let parents = files.iter().map(|(.., place)| place).chain(&added.links).filter_map(|place| place.parent());
    let mut layout = Layout::new(top, directories.clone().chain(parents));
    for (kind, path, place) in &files {
        members.pins.add(path)?;
        members.add_file(
            &layout.name_of(place).with_context(|| format!("{} has no place", place.display()))?,
            *kind,
            path,
        )?;
    }
    let folders = campaigns.iter().flat_map(|(_, contents)| &contents.folders).map(PathBuf::as_path).chain(directories);
    for name in folders.filter(|folder| !is_omitted(folder)).filter_map(|folder| layout.name_of(folder)) {
        members.add(&name, Kind::Folder, Content::Folder)?;
    }
    for link in followed_links {
        if let Some((name, target)) = link_within(link, &layout).filter(|_| !is_omitted(link)) {
            members.add(&name, Kind::Link, Content::Link(target))?;
        }
    }
    let packed: BTreeSet<_> = files.iter().map(|(_, path, _)| path).collect();
    let has_packed =
        |path: &Path| packed.range::<PathBuf, _>(path.to_owned()..).next().is_some_and(|next| next.starts_with(path));
    for link in &added.links {
        let is_kept = !is_omitted(link) && link.canonicalize().is_ok_and(|target| has_packed(&target));
        if let Some((name, target)) = link_within(link, &layout).filter(|_| is_kept) {
            members.add(&name, Kind::Link, Content::Link(target))?;
        } else if layout.name_of(link).is_none_or(|name| !members.all.contains_key(&name)) {
            members.left_out.insert((if is_omitted(link) { AS_ASKED } else { LEADS_OUT }, link.clone()));
        }
    }
    for (folder, path) in withheld.into_iter().filter(|(_, path)| !packed.contains(path)) {
        // One row stands for all of a folder such as `.git`.
        let above = path.ancestors().take_while(|above| above != folder);
        let hidden = above.filter(|above| is_hidden(above) && !has_packed(above)).last();
        members.left_out.insert((MAY_BE_SECRET, hidden.unwrap_or(path).to_owned()));
    }
    members.left_out.extend(added.skipped.iter().cloned());
    left_out.retain(|(_, path)| !packed.contains(path));
    layout.left_out = left_out.iter().map(|(_, path)| path.clone()).collect();
    let others = campaigns.iter().flat_map(|(_, contents)| &contents.others).filter(|(path, _)| !packed.contains(path));
    members.left_out.extend(left_out.into_iter().chain(others.map(|(path, why)| (*why, path.clone()))));
    Ok(layout)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Python reads `__pycache__/NAME.*.pyc` only while `NAME.py` is there.
fn has_compiled_form(source: &Path, contents: &Contents) -> bool {
    let (Some(folder), Some(stem)) = (source.parent(), source.file_stem()) else { return false };
    let cache = folder.join("__pycache__");
    let mut compiled = contents.inputs.range(cache.clone()..).take_while(|path| path.starts_with(&cache));
    source.extension().is_some_and(|extension| extension == "py")
        && compiled.any(|path| path.file_prefix() == Some(stem))
}

/// A link's name and a relative target, if both are in the archive. Runs get the true target from the header.
fn link_within(link: &Path, layout: &Layout) -> Option<(PathBuf, PathBuf)> {
    let name = layout.name_of(link)?;
    let written = link.read_link().ok()?;
    if written.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
        return Some((name, written));
    }
    let target = layout.name_of(&link.canonicalize().ok()?)?;
    let shared = name.parent()?.iter().zip(&target).take_while(|(one, other)| one == other).count();
    let up = iter::repeat_n(Component::ParentDir, name.iter().count() - 1 - shared);
    let relative = PathBuf::from_iter(up.chain(target.components().skip(shared)));
    Some((name, if relative.as_os_str().is_empty() { ".".into() } else { relative }))
}
