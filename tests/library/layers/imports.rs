//! Which entries of a folder of Rust source import which others.
//!
//! An entry is a file or a subfolder. A re-export is followed to the entry that defines the name. A method that one
//! file adds to another's type is imported by each file that calls it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;
use walkdir::WalkDir;

pub type Graph = BTreeMap<String, BTreeSet<String>>;

/// The entry for a folder's `mod.rs` or `lib.rs`.
pub const ROOT: &str = "mod";

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

static NOT_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)'\\?"'|"(?:[^"\\]|\\.)*"|//[^\n]*|#\[cfg\(test\)\]\nmod tests \{.*"#));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w+|::|\S"));
static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(pub(?:\(\w+\))? )?use [^;]*;"));
static MODULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmod (\w+);"));
static IMPL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?ms)^impl(?:<[^>]*>)? (?:\w+::)*(\w+)(?:<[^>]*>)? \{.*?^\}"));
static METHOD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^    pub(?:\(\w+\))? (?:const )?fn (\w+)"));
static TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:struct|enum) (\w+)"));
static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.(\w+)\(|[A-Z]\w*::(\w+)"));

pub struct Source {
    /// From the crate's root.
    module: Vec<String>,
    code: String,
}

impl Source {
    pub fn new(file: &Path, text: &str) -> Self {
        let parts = file.with_extension("");
        let parts = parts.iter().map(|part| part.to_str().unwrap().to_owned());
        let module = parts.filter(|part| !["mod", "lib"].contains(&part.as_str())).collect();
        Self { module, code: NOT_CODE.replace_all(text, " ").into_owned() }
    }

    pub fn all(src: &Path) -> Vec<Self> {
        let files = WalkDir::new(src).into_iter().map(|entry| entry.unwrap().into_path());
        files
            .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
            .filter(|path| !path.ends_with("main.rs") && !path.ends_with("tests.rs"))
            .map(|path| Self::new(path.strip_prefix(src).unwrap(), &fs::read_to_string(&path).unwrap()))
            .collect()
    }

    /// The paths in `code` that lead into this crate, from its root.
    fn paths(&self, code: &str) -> Vec<Vec<String>> {
        let children: Vec<_> = MODULE.captures_iter(&self.code).map(|found| found[1].to_owned()).collect();
        let mut tokens = TOKEN.find_iter(code).map(|found| found.as_str()).peekable();
        let mut paths = vec![];
        while let Some(&token) = tokens.peek() {
            if token.starts_with(char::is_alphabetic) {
                read_tree(&mut tokens, vec![], &mut paths);
            } else {
                tokens.next();
            }
        }
        let is_local =
            |first: &String| ["crate", "super", "self"].contains(&first.as_str()) || children.contains(first);
        paths.iter().filter(|path| path.len() > 1 && is_local(&path[0])).map(|path| self.absolute(path)).collect()
    }

    fn absolute(&self, path: &[String]) -> Vec<String> {
        let mut absolute = self.module.clone();
        for segment in path {
            match segment.as_str() {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                "self" => {}
                _ => absolute.push(segment.clone()),
            }
        }
        absolute
    }

    /// All its paths, but for re-exports that its own code does not use.
    fn imports(&self) -> Vec<Vec<String>> {
        let own_code = USE.replace_all(&self.code, "");
        let words: BTreeSet<_> = TOKEN.find_iter(&own_code).map(|found| found.as_str()).collect();
        let mut imports = self.paths(&own_code);
        for found in USE.captures_iter(&self.code) {
            let is_used = |path: &Vec<String>| found.get(1).is_none() || words.contains(path.last().unwrap().as_str());
            imports.extend(self.paths(&found[0]).into_iter().filter(is_used));
        }
        imports
    }

    fn added_methods(&self) -> Vec<String> {
        let own: Vec<_> = TYPE.captures_iter(&self.code).map(|found| found[1].to_owned()).collect();
        let foreign = IMPL.captures_iter(&self.code).filter(|found| !own.iter().any(|name| *name == found[1]));
        let methods = |block: &str| METHOD.captures_iter(block).map(|found| found[1].to_owned()).collect::<Vec<_>>();
        foreign.flat_map(|found| methods(&found[0])).collect()
    }

    fn calls(&self) -> BTreeSet<&str> {
        CALL.captures_iter(&self.code).filter_map(|found| found.get(1).or(found.get(2))).map(|m| m.as_str()).collect()
    }
}

/// Reads a path, or a tree of them as in a `use`.
fn read_tree<'a>(
    tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
    mut path: Vec<String>,
    paths: &mut Vec<Vec<String>>,
) {
    while let Some(token) = tokens.next() {
        if token == "{" {
            while tokens.next_if_eq(&"}").is_none() {
                read_tree(tokens, path.clone(), paths);
                while tokens.next_if(|token| ![",", "}"].contains(token)).is_some() {}
                tokens.next_if_eq(&",");
            }
            return;
        }
        path.push(token.to_owned());
        if tokens.next_if_eq(&"::").is_none() {
            break;
        }
    }
    paths.push(path);
}

/// The path of each module that has modules of its own.
pub fn folders(sources: &[Source]) -> BTreeSet<&[String]> {
    sources.iter().filter_map(|source| Some(source.module.split_last()?.1)).collect()
}

pub fn graph(sources: &[Source], folder: &[String]) -> Graph {
    let entry_of = |path: &[String]| Some(path.strip_prefix(folder)?.first().cloned().unwrap_or(ROOT.to_owned()));
    let inside: Vec<_> = sources.iter().filter_map(|source| Some((entry_of(&source.module)?, source))).collect();
    let mut graph: Graph = inside.iter().map(|(entry, _)| (entry.clone(), BTreeSet::new())).collect();
    let roots = inside.iter().filter(|(entry, _)| entry == ROOT);
    let passed_on: Vec<_> =
        roots.flat_map(|(_, root)| USE.find_iter(&root.code).flat_map(|found| root.paths(found.as_str()))).collect();
    let entries: BTreeSet<_> = graph.keys().cloned().collect();
    let definer = |path: &Vec<String>| {
        let name = entry_of(path)?;
        let origin = passed_on.iter().find(|origin| origin.last() == Some(&name));
        match origin {
            _ if entries.contains(&name) => Some(name),
            Some(origin) => entry_of(origin),
            None => Some(ROOT.to_owned()),
        }
    };
    let is_file = |source: &Source| source.module.len() <= folder.len() + 1;
    let added: Vec<_> = inside
        .iter()
        .filter(|(_, source)| is_file(source))
        .map(|(entry, file)| (entry, file.added_methods()))
        .collect();
    for (entry, source) in &inside {
        let calls = source.calls();
        let called = added.iter().filter(|(_, methods)| methods.iter().any(|method| calls.contains(method.as_str())));
        let imports = source.imports();
        let others = imports.iter().filter_map(definer).chain(called.map(|(other, _)| (*other).clone()));
        graph.get_mut(entry).unwrap().extend(others.filter(|other| other != entry));
    }
    graph
}

/// The entries from which imports lead back to themselves, each with its imports that do.
pub fn circles(graph: &Graph) -> Graph {
    let reaches = |from: &String, to: &String| {
        let mut open = vec![from];
        let mut seen = BTreeSet::new();
        while let Some(entry) = open.pop() {
            open.extend(graph[entry].iter().filter(|other| seen.insert(*other)));
        }
        seen.contains(to)
    };
    let back = |entry| graph[entry].iter().filter(|other| reaches(other, entry)).cloned().collect::<BTreeSet<_>>();
    graph.keys().map(|entry| (entry.clone(), back(entry))).filter(|(_, back)| !back.is_empty()).collect()
}
