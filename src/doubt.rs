//! Something that weakens a result. It is stored with that result.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Doubt {
    /// A stable name for programs, such as `dense-calls`. `docs/records.md` lists them.
    pub kind: String,
    /// A clause that starts in lower case, and names a remedy if there is one.
    pub text: String,
}

impl Doubt {
    pub fn new(kind: &'static str, text: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), text: text.into() }
    }
}

/// For each kind of doubt, how many runs have one, and the text of the first.
#[derive(Debug, Clone, Default)]
pub struct DoubtCounts(pub BTreeMap<String, (u64, String)>);

impl DoubtCounts {
    pub fn add_run(&mut self, doubts: &[Doubt]) {
        let mut kinds = BTreeSet::new();
        for Doubt { kind, text } in doubts.iter().filter(|doubt| kinds.insert(&doubt.kind)) {
            self.0.entry(kind.clone()).or_insert_with(|| (0, text.clone())).0 += 1;
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
