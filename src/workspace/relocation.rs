//! Lets the runs of a study that has moved see it in its old place.
//!
//! carolfi works with real paths. Only what a run says, and what it is told, is translated.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

use nix::unistd::{AccessFlags, access};

/// These stay this machine's own even if the study was in a folder above them.
const FIXED_FOLDERS: [&str; 10] =
    ["/proc", "/sys", "/dev", "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc"];
/// The kernel's limit.
pub(super) const MOST_LINKS: u32 = 40;
/// How the names of our own temporary folders begin.
const SCRATCH: &[u8] = b"carolfi-";

static CURRENT: LazyLock<RwLock<Arc<Relocation>>> = LazyLock::new(RwLock::default);
static TEMPORARY: LazyLock<PathBuf> = LazyLock::new(|| env::temp_dir().canonicalize().unwrap_or_default());

/// Files and folders, each by the path that runs see and by its real one. The longest match decides.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Relocation {
    pairs: Vec<(PathBuf, PathBuf)>,
    /// The real folders in which a run may do what their owner may. It changes only its own copies.
    pub as_owner_in: Vec<PathBuf>,
}

impl Relocation {
    /// The one that new workspaces get.
    pub fn current() -> Arc<Self> {
        Arc::clone(&CURRENT.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn install(self) {
        *CURRENT.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(self);
    }

    /// Neither path has links or dots.
    pub fn add(&mut self, seen: &Path, real: &Path) {
        if self.real(seen) != real {
            self.pairs.retain(|(other, _)| other != seen);
            self.pairs.push((seen.to_owned(), real.to_owned()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.pairs.iter().map(|(seen, real)| (seen.as_path(), real.as_path()))
    }

    fn reversed(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.pairs().map(|(seen, real)| (real, seen))
    }

    pub fn real(&self, seen: &Path) -> PathBuf {
        translate(seen, longest_match(seen, self.pairs()))
    }

    pub fn seen(&self, real: &Path) -> PathBuf {
        translate(real, longest_match(real, self.reversed()))
    }

    /// A path by which we reach the file that a run reaches by `seen`, whose links and dots may lead out of its folder.
    pub fn follow(&self, seen: &Path) -> PathBuf {
        let direct = self.real(seen);
        if self.is_empty() || seen.is_relative() {
            return direct;
        }
        let steps = |path: &Path| Vec::from_iter(path.components().rev().map(|step| PathBuf::from(step.as_os_str())));
        let (mut ahead, mut reached, mut links) = (steps(seen), PathBuf::new(), 0);
        while let Some(step) = ahead.pop() {
            match step.components().next() {
                Some(Component::ParentDir) => drop(reached.pop()),
                Some(Component::CurDir) => {}
                _ => reached.push(step),
            }
            if let Some(target) = self.real(&reached).read_link().ok().filter(|_| links < MOST_LINKS) {
                links += 1;
                reached.pop();
                ahead.extend(steps(&target));
            }
        }
        let real = self.real(&reached);
        if is_same_file(&direct, &real, true) || !real.exists() { direct } else { real }
    }

    /// As `access` with `W_OK`.
    pub(super) fn check_writable(&self, real: &Path) -> nix::Result<()> {
        let owner_may = || real.metadata().is_ok_and(|file| file.mode() & 0o200 != 0);
        let is_allowed = || self.as_owner_in.iter().any(|folder| real.starts_with(folder)) && owner_may();
        access(real, AccessFlags::W_OK).or_else(|errno| if is_allowed() { Ok(()) } else { Err(errno) })
    }

    /// For an absolute path that a run names. It may have learnt a real one, as from `/proc/self/maps`.
    pub fn meant(&self, named: PathBuf) -> PathBuf {
        let length = |found: Option<(&Path, &Path)>| found.map(|(start, _)| start.as_os_str().len());
        let as_real = longest_match(&named, self.reversed());
        if length(as_real) <= length(longest_match(&named, self.pairs())) {
            return named;
        }
        let mut seen = translate(&named, as_real);
        if named.as_os_str().as_encoded_bytes().ends_with(b"/") {
            seen.push("");
        }
        seen
    }
}

fn longest_match<'a>(path: &Path, pairs: impl Iterator<Item = (&'a Path, &'a Path)>) -> Option<(&'a Path, &'a Path)> {
    let (start, other) =
        pairs.filter(|(start, _)| path.starts_with(start)).max_by_key(|(start, _)| start.as_os_str().len())?;
    let is_nearer = |folder: &Path| path.starts_with(folder) && !start.starts_with(folder);
    let entry = path.strip_prefix(&*TEMPORARY).ok().and_then(|inner| inner.iter().next());
    let scratch = entry.filter(|name| name.as_encoded_bytes().starts_with(SCRATCH)).map(|name| TEMPORARY.join(name));
    let is_fixed = FIXED_FOLDERS.iter().map(Path::new).chain([&**TEMPORARY]).chain(scratch.as_deref()).any(is_nearer);
    (!is_fixed).then_some((start, other))
}

fn translate(path: &Path, found: Option<(&Path, &Path)>) -> PathBuf {
    let Some((start, other)) = found else { return path.to_owned() };
    other.components().chain(path.components().skip(start.components().count())).collect()
}

/// Whether the kernel comes to one file by both paths.
pub(super) fn is_same_file(one: &Path, other: &Path, follow: bool) -> bool {
    let identity = |path: &Path| {
        let metadata = if follow { path.metadata() } else { path.symlink_metadata() };
        metadata.ok().map(|file| (file.dev(), file.ino()))
    };
    identity(one).is_some_and(|file| Some(file) == identity(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocation(pairs: &[(&str, &str)]) -> Relocation {
        let mut relocation = Relocation::default();
        pairs.iter().for_each(|(seen, real)| relocation.add(seen.as_ref(), real.as_ref()));
        relocation
    }

    #[test]
    fn the_longest_match_decides_in_both_directions() {
        let moved = relocation(&[("/a/study", "/b"), ("/a", "/b/outside/1")]);
        for (seen, real) in
            [("/a/study", "/b"), ("/a/study/x", "/b/x"), ("/a/study2", "/b/outside/1/study2"), ("/c", "/c")]
        {
            assert_eq!(moved.real(seen.as_ref()).as_os_str(), real);
            assert_eq!(moved.seen(real.as_ref()).as_os_str(), seen);
        }
    }

    #[test]
    fn a_copy_inside_its_original_is_not_translated_twice() {
        let moved = relocation(&[("/a", "/a/copy")]);
        for named in ["/a/x", "/a/copy/x"] {
            assert_eq!(moved.real(&moved.meant(named.into())), Path::new("/a/copy/x"));
        }
    }

    #[test]
    fn a_study_in_the_root_does_not_take_the_system_along() {
        let moved = relocation(&[("/", "/b"), ("/usr/src/app", "/c")]);
        assert_eq!(moved.real("/solver".as_ref()), Path::new("/b/solver"));
        assert_eq!(moved.real("/usr/lib/libc.so.6".as_ref()), Path::new("/usr/lib/libc.so.6"));
        assert_eq!(moved.real("/usr/src/app/x".as_ref()), Path::new("/c/x"));
    }
}
