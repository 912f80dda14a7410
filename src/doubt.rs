//! Something that weakens a result. It is stored with that result.

use std::fmt;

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

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
