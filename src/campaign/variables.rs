//! Stores the shape of an environment, and builds one like it.
//!
//! The number and the lengths of its entries decide addresses in a program, whatever they hold. So each entry's length
//! is stored, and its name and value only where they matter and can be no secret.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

use super::environment::{SECRET, SWITCHES};
use crate::{
    engine::inherited::Variables,
    store::record::{Section, Variable},
};

/// Settings of the loader, the C library and common runtimes.
const HARMLESS: &str = r"(?x)
    ^(LANG|LANGUAGE|LC_(ALL|CTYPE|NUMERIC|TIME|COLLATE|MONETARY|MESSAGES|PAPER|NAME|ADDRESS|TELEPHONE|MEASUREMENT|IDENTIFICATION)
    |TZ|TERM|COLUMNS|LINES|POSIXLY_CORRECT|PATH|LOCPATH|GCONV_PATH|GLIBC_TUNABLES|MALLOC_[A-Z_]+
    |LD_(LIBRARY_PATH|PRELOAD|AUDIT|BIND_NOW|BIND_NOT|DEBUG|HWCAP_MASK)
    |PYTHON(PATH|HOME|HASHSEED|IOENCODING|OPTIMIZE)|RUST_BACKTRACE|GOMAXPROCS|GOGC|GFORTRAN_[A-Z_]+|KMP_[A-Z_]+
    |G?OMP_[A-Z_]+|[A-Z]+_NUM_THREADS|(A|L|M|T|UB)SAN_OPTIONS)$";
/// These say who and where the user is. Their values are stored only where the header's paths tell them anyway.
const PERSONAL: [&str; 5] = ["HOME", "TMPDIR", "PWD", "USER", "LOGNAME"];
/// These suit one machine or session, so a repeat takes ours.
const LOCAL: &str = "^(DISPLAY|SHELL|[A-Z0-9_]*PATH|[A-Z]+_VISIBLE_DEVICES)$";
/// The kernel's limit for one entry.
const LONGEST: usize = 128 << 10;

static PATTERNS: LazyLock<[Regex; 3]> =
    LazyLock::new(|| [HARMLESS, LOCAL, SECRET].map(|pattern| Regex::new(pattern).expect("it is constant")));

fn is_harmless(name: &str) -> bool {
    let [harmless, _, secret] = &*PATTERNS;
    harmless.is_match(name) && !secret.is_match(name)
}

fn is_always_named(name: &str) -> bool {
    is_harmless(name) || PERSONAL.contains(&name) || PATTERNS[1].is_match(name)
}

fn length((name, value): &(OsString, OsString)) -> usize {
    name.len() + 1 + value.len()
}

/// Those of our own variables whose names sound like a secret's, if they are too long to turn up by chance.
pub fn secret_values() -> Vec<OsString> {
    let is_secret =
        |(name, value): &(OsString, OsString)| PATTERNS[2].is_match(&name.to_string_lossy()) && value.len() >= 8;
    std::env::vars_os().filter(is_secret).map(|(_, value)| value).collect()
}

pub fn describe(variables: &Variables, sections: &[Section]) -> Vec<Variable> {
    let folders =
        |section: &'_ Section| section.needs.iter().flat_map(|needs| needs.folders.clone()).collect::<Vec<_>>();
    let paths: BTreeSet<_> = sections
        .iter()
        .flat_map(|it| {
            it.programs.keys().chain(it.inputs.keys()).chain([&it.settings.directory]).cloned().chain(folders(it))
        })
        .collect();
    let is_told = |value: &str| {
        paths.iter().any(|path| {
            (Path::new(value).is_absolute() && path.starts_with(value)) || path.iter().any(|step| step == value)
        })
    };
    let commands: String =
        sections.iter().filter_map(|section| serde_json::to_string(&section.settings).ok()).collect();
    let is_used = |name: &str| {
        sections.iter().filter_map(|section| section.environment.as_ref()).any(|named| named.contains_key(name))
            || [format!("${name}"), format!("${{{name}")].iter().any(|expansion| commands.contains(expansion))
    };
    let describe = |entry @ (name, value): &(OsString, OsString)| {
        let name = name.to_str().filter(|name| is_used(name) || (is_always_named(name) && !PATTERNS[2].is_match(name)));
        let may_store = |value: &&str| {
            name.is_some_and(|name| {
                is_harmless(name)
                    || (PERSONAL.contains(&name) && is_told(value))
                    || (!is_always_named(name) && SWITCHES.contains(value))
            })
        };
        Variable {
            bytes: length(entry),
            name: name.map(str::to_owned),
            value: value.to_str().filter(may_store).map(str::to_owned),
        }
    };
    variables.iter().map(describe).collect()
}

/// An environment of the stored shape. `named` are those of `ours` that the program names.
pub fn with_shape(stored: &[Variable], ours: &Variables, named: &BTreeSet<String>) -> Variables {
    let is_known = |name: &str| {
        is_always_named(name) || named.contains(name) || stored.iter().any(|entry| entry.name.as_deref() == Some(name))
    };
    // The campaign's own shell gets all of its variables back in this way.
    let mut spare = Vec::from_iter(ours.iter().filter(|(name, _)| !name.to_str().is_some_and(is_known)));
    let rebuild = |(index, entry): (usize, &Variable)| {
        let bytes = entry.bytes.clamp(2, LONGEST);
        let found = match &entry.name {
            Some(name) => value_for(name, entry, ours).map(|value| (name.into(), value)),
            None => spare.iter().position(|spare| length(spare) == bytes).map(|at| spare.remove(at).clone()),
        };
        found.unwrap_or_else(|| {
            let name: String = format!("V{index}_").chars().take(bytes - 1).collect();
            let value = "x".repeat(bytes - 1 - name.len());
            (name.into(), value.into())
        })
    };
    stored.iter().enumerate().map(rebuild).collect()
}

fn value_for(name: &str, stored: &Variable, ours: &Variables) -> Option<OsString> {
    let own = ours.iter().find(|(other, _)| other == name).map(|(_, value)| value.clone());
    let length = stored.bytes.min(LONGEST).saturating_sub(name.len() + 1);
    let filled = |start: &str, filler: &str| {
        Some(start.chars().chain(filler.chars().cycle()).take(length).collect::<String>().into())
    };
    match name {
        _ if stored.value.is_some() => stored.value.clone().map(OsString::from),
        _ if !PERSONAL.contains(&name) || own.as_ref().is_some_and(|own| own.len() == length) => own,
        "TMPDIR" => filled("/tmp", "/"),
        "HOME" | "PWD" => filled("/", "x"),
        _ => filled("", "x"),
    }
}

/// All of ours, but with the stored values, and without those that matter and that the campaign did not have.
pub fn with_values(stored: &[Variable], ours: &Variables, named: &BTreeSet<String>) -> Variables {
    let entry_of = |name: &OsStr| stored.iter().find(|entry| entry.name.as_deref().is_some_and(|known| name == known));
    let is_kept = |(name, _): &&(OsString, OsString)| match entry_of(name) {
        Some(entry) => entry.value.is_none(),
        None => !name.to_str().is_some_and(|name| is_harmless(name) || named.contains(name)),
    };
    let restored = stored.iter().filter_map(|entry| Some((entry.name.clone()?.into(), entry.value.clone()?.into())));
    restored.chain(ours.iter().filter(is_kept).cloned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    fn variables(text: &str) -> Variables {
        text.split(' ')
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn section(directory: &str) -> Section {
        let environment = Some([("SIZE".to_owned(), "00".to_owned())].into());
        Section {
            settings: Settings { directory: directory.into(), ..Settings::default() },
            environment,
            ..Section::default()
        }
    }

    #[test]
    fn only_harmless_values_and_what_the_paths_tell_are_stored() {
        let then = variables("LANG=C HOME=/home/ann USER=bob SIZE=77 DB_URL=a:b@c OMP_KEY=1 LC_NOTE=hush");
        let stored = describe(&then, &[section("/home/ann/study")]);
        let shown = |entry: &Variable| {
            format!("{}={}", entry.name.as_deref().unwrap_or(""), entry.value.as_deref().unwrap_or(""))
        };
        assert_eq!(
            Vec::from_iter(stored.iter().map(shown)),
            ["LANG=C", "HOME=/home/ann", "USER=", "SIZE=", "=", "=", "="]
        );
    }

    #[test]
    fn any_environment_gets_the_stored_shape_and_the_same_one_stays_as_it_is() {
        let then = variables("A= LANG=C HOME=/home/ann TMPDIR=/scratch OTHER=12345 MORE=123456");
        let stored = describe(&then, &[section("/study")]);
        assert_eq!(with_shape(&stored, &then, &BTreeSet::new()), then);
        let rebuilt =
            with_shape(&stored, &variables("LC_ALL=1234 HOME=/ NAMED=12345 Z=1"), &["NAMED".to_owned()].into());
        assert_eq!(rebuilt, variables("V= LANG=C HOME=/xxxxxxxx TMPDIR=/tmp//// V4_=xxxxxxx V5_=xxxxxxx"));
    }
}
