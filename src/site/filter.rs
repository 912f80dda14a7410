//! The `only…` and `skip…` keys.

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSet};

use crate::{
    arch::target::register_aliases,
    config::Filter,
    dwarf::{folded_functions, without_templates},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Variables,
    /// They go by the keys for variables.
    Buffers,
    Members,
    Functions,
    Files,
    Registers,
    Instructions,
}

impl Subject {
    /// What follows `only` or `skip` in its keys.
    fn in_keys(self) -> String {
        format!("{:?}", if self == Self::Buffers { Self::Variables } else { self })
    }

    /// Whether `test` holds for one of the ways in which a user may write the name.
    fn any_spelling(self, name: &str, test: impl Fn(&str) -> bool) -> bool {
        let or_tail = |name: &str, separator: &str| {
            let tails = name.match_indices(separator).map(|(at, _)| &name[at + separator.len()..]);
            // Not from inside template arguments.
            test(name) || tails.filter(|tail| tail.matches('<').count() >= tail.matches('>').count()).any(&test)
        };
        match self {
            Self::Files => or_tail(name, "/"),
            // Only Go has such names: `example.org/mesh.Grid::cells`, and `&total` for a local that lives on the heap.
            Self::Variables | Self::Members if name.starts_with('&') || without_templates(name).contains('.') => {
                or_tail(name.trim_start_matches('&'), "::") || or_tail(name, "/") || or_tail(name, ".")
            }
            Self::Variables | Self::Members | Self::Functions => {
                folded_functions(name).into_iter().any(|name| or_tail(name, "::") || or_tail(&plain(name), "::"))
            }
            Self::Buffers | Self::Instructions => test(name),
            Self::Registers => test(name) || register_aliases(name).iter().any(|alias| test(alias)),
        }
    }

    fn glob_set(self, key: &str, patterns: &[String]) -> Result<GlobSet> {
        let mut set = GlobSet::builder();
        for pattern in patterns {
            let bare = match self {
                Self::Registers => pattern.trim_start_matches(['$', '%']),
                Self::Files => pattern.trim_start_matches("./"),
                _ => pattern,
            };
            let glob =
                GlobBuilder::new(bare).case_insensitive(matches!(self, Self::Registers | Self::Instructions)).build();
            set.add(glob.with_context(|| format!("{key}{}: `{pattern}` is not a glob pattern", self.in_keys()))?);
        }
        Ok(set.build()?)
    }
}

/// Without template arguments, and without the suffix of a compiler's clone, as in `kernel._omp_fn.0`.
fn plain(name: &str) -> String {
    if name.contains("operator") || name.starts_with(['<', '.']) {
        return name.to_owned();
    }
    without_templates(name).chars().take_while(|&c| c != '.').collect()
}

pub struct Matcher {
    subject: Subject,
    patterns: Filter,
    only: GlobSet,
    skip: GlobSet,
}

impl Matcher {
    pub fn new(subject: Subject, filter: &Filter) -> Result<Self> {
        let only = subject.glob_set("only", &filter.only)?;
        let skip = subject.glob_set("skip", &filter.skip)?;
        Ok(Self { subject, patterns: filter.clone(), only, skip })
    }

    pub fn has_only(&self) -> bool {
        !self.only.is_empty()
    }

    pub fn has_skip(&self) -> bool {
        !self.skip.is_empty()
    }

    pub fn is_set(&self) -> bool {
        self.has_only() || self.has_skip()
    }

    /// Whether the `only…` key, if there is one, lets it in.
    pub fn admits(&self, name: Option<&str>) -> bool {
        !self.has_only() || name.is_some_and(|name| self.matches(&self.only, name))
    }

    pub fn skips(&self, name: Option<&str>) -> bool {
        self.has_skip() && name.is_some_and(|name| self.matches(&self.skip, name))
    }

    pub fn keeps(&self, name: Option<&str>) -> bool {
        self.admits(name) && !self.skips(name)
    }

    /// Whether one of the names is admitted and none is skipped.
    pub fn keeps_group<'a>(&self, mut names: impl Iterator<Item = &'a str> + Clone) -> bool {
        !names.clone().any(|name| self.skips(Some(name)))
            && (!self.has_only() || names.any(|name| self.admits(Some(name))))
    }

    fn matches(&self, set: &GlobSet, name: &str) -> bool {
        self.subject.any_spelling(name, |spelling| set.is_match(spelling))
    }

    /// One of the keys that are set.
    pub fn key(&self) -> String {
        format!("{}{}", if self.has_only() { "only" } else { "skip" }, self.subject.in_keys())
    }

    /// A line for each pattern that matches none of the program's names.
    pub fn unmatched(&self, names: &[String]) -> Result<Vec<String>> {
        let subject = self.subject;
        let mut lines = vec![];
        for (key, patterns) in [("only", &self.patterns.only), ("skip", &self.patterns.skip)] {
            for pattern in patterns {
                let set = subject.glob_set(key, std::slice::from_ref(pattern))?;
                if !names.iter().any(|name| self.matches(&set, name)) {
                    let things = format!("{subject:?}").to_lowercase();
                    let hint = self.nearest(pattern, names).map(|name| format!("; the nearest is `{name}`"));
                    let hint = hint.unwrap_or_else(|| "; remove it".to_owned());
                    let key = key.to_owned() + &subject.in_keys();
                    lines.push(format!("{key}: `{pattern}` matches none of the program's {things}{hint}"));
                }
            }
        }
        Ok(lines)
    }

    /// Those of the `only…` key that match none of the names.
    pub fn idle_patterns(&self, names: &[String]) -> Result<Vec<&str>> {
        let mut idle = vec![];
        for pattern in &self.patterns.only {
            let set = self.subject.glob_set("only", std::slice::from_ref(pattern))?;
            idle.extend((!names.iter().any(|name| self.matches(&set, name))).then_some(pattern.as_str()));
        }
        Ok(idle)
    }

    pub fn check_kept(&self, names: &[String]) -> Result<()> {
        let keeps_some = !self.has_skip() || names.iter().any(|name| self.keeps(Some(name)));
        ensure!(keeps_some, "skip{} leaves nothing to corrupt; skip less", self.subject.in_keys());
        Ok(())
    }

    fn nearest(&self, pattern: &str, names: &[String]) -> Option<String> {
        let pattern = pattern.to_lowercase();
        let separator = if self.subject == Subject::Files { '/' } else { ':' };
        let short = names.iter().filter_map(|name| name.rsplit(separator).next());
        // A member keeps its type, unless the pattern has none.
        let is_whole = self.subject == Subject::Members && pattern.contains("::");
        let short: Vec<&str> = if is_whole { names.iter().map(String::as_str).collect() } else { short.collect() };
        let scored = short.into_iter().map(|name| (strsim::jaro_winkler(&pattern, &name.to_lowercase()), name));
        scored.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1))).map(|(_, name)| name.to_owned())
    }
}
