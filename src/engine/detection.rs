//! `detectFunction`: where a run enters a function that reports an error.

use std::{
    collections::BTreeSet,
    ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail};
use globset::{Glob, GlobMatcher};

use crate::{
    config::Settings,
    doubt::Doubt,
    dwarf::{Entry, Module},
    site::without_templates,
};

pub struct Detector {
    patterns: Vec<GlobMatcher>,
    searched: Mutex<Vec<Searched>>,
}

#[derive(Clone)]
struct Searched {
    module: &'static Module,
    is_system_library: bool,
    entries: Arc<[Entry]>,
}

impl Detector {
    /// `None` without the key.
    pub fn new(settings: &Settings) -> Result<Option<Arc<Self>>> {
        let compile = |pattern: &String| {
            let glob = Glob::new(pattern).with_context(|| format!("detectFunction: `{pattern}` is not a glob pattern"));
            glob.map(|glob| glob.compile_matcher())
        };
        let patterns: Vec<_> = settings.detect_functions.iter().map(compile).collect::<Result<_>>()?;
        Ok((!patterns.is_empty()).then(|| Arc::new(Self { patterns, searched: Mutex::default() })))
    }

    fn searched(&self) -> MutexGuard<'_, Vec<Searched>> {
        self.searched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `other` has the same patterns.
    pub fn learn_from(&self, other: &Self) {
        let searched = other.searched().clone();
        *self.searched() = searched;
    }

    /// In a system library only the symbols count.
    pub fn entries(&self, module: &'static Module, is_system_library: bool) -> Arc<[Entry]> {
        let mut searched = self.searched();
        if let Some(known) = searched.iter().find(|known| ptr::eq(known.module, module)) {
            return known.entries.clone();
        }
        let is_wanted = |name: &str| self.patterns.iter().any(|pattern| matches(pattern, name));
        let entries: Arc<[Entry]> = module.entries(!is_system_library, is_wanted).into();
        searched.push(Searched { module, is_system_library, entries: entries.clone() });
        entries
    }

    /// Those that have been found, by the names that GDB may know them by.
    pub fn functions(&self) -> BTreeSet<String> {
        let searched = self.searched();
        let names = searched.iter().flat_map(|known| known.entries.iter()).map(|entry| entry.function.as_str());
        // GDB spells a clone's suffix in another way in C++, and finds the clone by its stem.
        names
            .flat_map(|name| [name, name.split('.').next().unwrap_or(name)])
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Call it after an undisturbed run. Fails unless each pattern matches some of the code that it loaded.
    pub fn check(&self) -> Result<()> {
        let searched = self.searched();
        let is_found = |pattern: &GlobMatcher| {
            let has_it = |known: &Searched| {
                // Of several names for one address, the entries keep one.
                known.entries.iter().any(|entry| matches(pattern, &entry.function))
                    || !known.entries.is_empty()
                        && !known.module.entries(!known.is_system_library, |name| matches(pattern, name)).is_empty()
            };
            searched.iter().any(has_it)
        };
        let Some(pattern) = self.patterns.iter().find(|pattern| !is_found(pattern)) else { return Ok(()) };
        let own = searched.iter().filter(|known| !known.is_system_library);
        let names: Vec<_> = own.flat_map(|known| known.module.names().functions).collect();
        let text = pattern.glob().glob();
        if let Some(name) = names.iter().find(|name| matches(pattern, name)) {
            bail!("detectFunction: the compiler has left no code of {name}; give it an effect, and mark it noinline");
        }
        let likeness = |name: &str| strsim::jaro_winkler(&text.to_lowercase(), &name.to_lowercase());
        let short = names.iter().filter_map(|name| name.rsplit(':').next());
        let nearest = short.max_by(|a, b| likeness(a).total_cmp(&likeness(b)).then(b.cmp(a)));
        let hint = nearest.map(|name| format!("; the nearest is `{name}`")).unwrap_or_default();
        bail!(
            "detectFunction: `{text}` matches none of the program's functions{hint}. Correct it, or build with -g if \
             the function is inlined or the program is stripped"
        )
    }

    pub fn doubt(&self) -> Option<Doubt> {
        let searched = self.searched();
        if let Some(name) = searched.iter().flat_map(|known| known.entries.iter()).find_map(|entry| entry.folded) {
            let text = format!(
                "detectFunction cannot tell apart `{name}`, which share their code; link without --icf, and give GCC \
                 -fno-ipa-icf"
            );
            return Some(Doubt::new("folded-functions", text));
        }
        let inlined = searched.iter().flat_map(|known| known.entries.iter()).find(|entry| entry.is_inlined)?;
        let text = format!(
            "the compiler has inlined {}, which detectFunction matches, and where it has merged that code with another \
             path's the two cannot be told apart; mark the function noinline",
            inlined.function
        );
        Some(Doubt::new("inlined-detector", text))
    }
}

/// With or without its scopes, its template arguments and the suffix of a compiler's clone.
fn matches(pattern: &GlobMatcher, name: &str) -> bool {
    let or_tail = |name: &str| {
        let tails = name.match_indices("::").map(|(at, _)| &name[at + 2..]);
        // Not from inside template arguments.
        let mut tails = tails.filter(|tail| tail.matches('<').count() >= tail.matches('>').count());
        pattern.is_match(name) || tails.any(|tail| pattern.is_match(tail))
    };
    let can_be_plainer = name.contains(['<', '.']) && !name.contains("operator") && !name.starts_with(['<', '.']);
    or_tail(name) || can_be_plainer && without_templates(name).split('.').next().is_some_and(or_tail)
}
