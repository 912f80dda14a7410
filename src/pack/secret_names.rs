//! Files that may hold a secret, going by their names and by those of the links that lead to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use regex::Regex;

/// Hidden folders with these in them hold installed code, as `.venv/lib` does.
const CODE_FOLDERS: [&str; 5] = ["lib", "lib64", "bin", "site-packages", "node_modules"];
const SECRET_NAME: &str =
    r"(?i)^id_[a-z0-9]+$|\.(pem|key|p12|pfx|keytab|env)$|secret|credential|passw|(^|[^a-z])token([^a-z]|$)";

pub struct SecretNames<'a> {
    pattern: Regex,
    /// By their real targets.
    links: BTreeMap<PathBuf, Vec<&'a Path>>,
}

impl<'a> SecretNames<'a> {
    pub fn new(all_links: impl Iterator<Item = &'a PathBuf>) -> Result<Self> {
        let mut links = BTreeMap::<_, Vec<_>>::new();
        for (link, target) in all_links.filter_map(|link| Some((link.as_path(), link.canonicalize().ok()?))) {
            links.entry(target).or_default().push(link);
        }
        Ok(Self { pattern: Regex::new(SECRET_NAME)?, links })
    }

    /// The names of `base` and of the folders above it do not count.
    pub fn may_hold_secret(&self, real: &Path, base: &Path) -> bool {
        let mut followed = BTreeSet::new();
        let mut paths = vec![real.to_owned()];
        while let Some(path) = paths.pop() {
            if self.sounds_secret(&path, base) {
                return true;
            }
            for target in path.ancestors().take_while(|above| !base.starts_with(above)) {
                let below = path.components().skip(target.components().count());
                let links = self.links.get(target).into_iter().flatten().filter(|link| followed.insert(**link));
                paths.extend(links.map(|link| link.components().chain(below.clone()).collect::<PathBuf>()));
            }
        }
        false
    }

    /// A hidden file, as settings in a home folder are, or one whose name says so.
    fn sounds_secret(&self, path: &Path, base: &Path) -> bool {
        let shared = path.iter().zip(base).take_while(|(one, other)| one == other).count();
        let steps = Vec::from_iter(path.iter().skip(shared).map(|step| step.to_string_lossy()));
        let Some((name, folders)) = steps.split_last() else { return false };
        let is_code = folders.iter().any(|folder| CODE_FOLDERS.contains(&&**folder));
        let is_module = [".py", ".pyc", ".so", ".js", ".pm", ".rb"].iter().any(|ending| name.ends_with(ending));
        name.starts_with('.')
            || (!is_code && folders.iter().any(|folder| folder.starts_with('.')))
            || (!(is_code && is_module) && self.pattern.is_match(name))
    }
}
