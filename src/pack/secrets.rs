//! The values of our secret variables, and how to tell them in what is packed.

use std::{collections::BTreeSet, env, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Result, bail};
use regex::bytes::{Regex, RegexBuilder};

use crate::{campaign::secret_values, text::printable};

/// So many bytes of a value do not turn up by chance.
const FRAGMENT: usize = 8;
/// Fewer tell it where a quotation ends, and are what a point keeps of a word.
const SHORT_FRAGMENT: usize = 4;

pub struct Secrets {
    /// Each name with its value, as it is and as messages and JSON write it.
    spellings: BTreeSet<(String, Vec<u8>)>,
    wholes: Regex,
    fragments: Regex,
    words: BTreeSet<u32>,
}

impl Secrets {
    /// None if there are none.
    pub fn of_environment() -> Result<Option<Self>> {
        let values = secret_values();
        let mut spellings = BTreeSet::new();
        for (name, value) in env::vars_os().filter(|(_, value)| values.contains(value)) {
            let (name, text) = (name.to_string_lossy().into_owned(), value.to_string_lossy());
            // These only say where something is.
            let is_path = Path::new(&value).is_absolute() && Path::new(&value).exists();
            if is_path || (name.to_lowercase().ends_with("_proxy") && !text.contains('@')) {
                continue;
            }
            let json = serde_json::to_vec(&text)?;
            let forms = [value.as_bytes().to_vec(), printable(&text).into_bytes(), json[1..json.len() - 1].to_vec()];
            spellings.extend(forms.map(|form| (name.clone(), form)));
        }
        if spellings.is_empty() {
            return Ok(None);
        }
        let values = || spellings.iter().map(|(_, value)| &value[..]);
        Ok(Some(Self {
            wholes: any_of(values())?,
            fragments: any_of(values().flat_map(|value| value.windows(FRAGMENT.min(value.len()))))?,
            words: values().flat_map(|value| value.array_windows().copied().map(u32::from_le_bytes)).collect(),
            spellings,
        }))
    }

    pub fn has_fragment_in(&self, bytes: &[u8]) -> bool {
        self.fragments.is_match(bytes)
    }

    /// Whether some of these numbers, together, are a fragment's worth of a value.
    pub fn has_words_in(&self, numbers: impl Iterator<Item = u32>) -> bool {
        BTreeSet::from_iter(numbers.filter(|number| self.words.contains(number))).len() >= FRAGMENT / SHORT_FRAGMENT
    }

    /// The variables that a message quotes, if only in part: a quotation is clipped, and a fault may have changed it.
    pub fn quoted_in(&self, message: &str) -> BTreeSet<&str> {
        let has_fragment = self.has_fragment_in(message.as_bytes());
        let is_quoted = |value: &[u8]| {
            let is_clipped = |piece: &[u8]| {
                (SHORT_FRAGMENT..FRAGMENT.min(value.len())).any(|length| {
                    piece.ends_with(&value[..length]) || piece.starts_with(&value[value.len() - length..])
                })
            };
            let is_inside = |fragment| memchr::memmem::find(message.as_bytes(), fragment).is_some();
            (has_fragment && value.windows(FRAGMENT).any(is_inside))
                || message.split('`').map(str::as_bytes).any(is_clipped)
        };
        self.names(is_quoted)
    }

    /// The variables whose whole values are there.
    pub fn held_in(&self, bytes: &[u8]) -> BTreeSet<&str> {
        let has_any = self.wholes.is_match(bytes);
        self.names(|value| has_any && memchr::memmem::find(bytes, value).is_some())
    }

    fn names(&self, is_found: impl Fn(&[u8]) -> bool) -> BTreeSet<&str> {
        self.spellings.iter().filter(|(_, value)| is_found(value)).map(|(name, _)| name.as_str()).collect()
    }
}

/// Fails if there are any `names`.
pub fn refuse(names: BTreeSet<&str>, holder: &str, remedy: &str) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let unset = shell_words::join(names.iter().flat_map(|name| ["-u", name]));
    bail!(
        "{} holds the value of {}, which may be a secret. {remedy}. If it is no secret, use `env {} carolfi pack …`",
        printable(holder),
        printable(&Vec::from_iter(names).join(", ")),
        printable(&unset)
    )
}

fn any_of<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Result<Regex> {
    let escaped = |text: &[u8]| String::from_iter(text.iter().map(|byte| format!("\\x{byte:02x}")));
    let pattern = Vec::from_iter(BTreeSet::from_iter(texts).into_iter().map(escaped)).join("|");
    Ok(RegexBuilder::new(&pattern).unicode(false).size_limit(1 << 30).build()?)
}
