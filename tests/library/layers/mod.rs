//! The imports under `src/` follow the table of layers in `docs/architecture.md`, and form no circle.

mod imports;

use std::{collections::BTreeMap, fs};

use regex::Regex;

use self::imports::{ROOT, Source, circles, folders, graph};
use crate::support::project;

/// A type is made of arrays and containers, which are made of types.
const RECURSIVE_TYPES: [&str; 3] = ["dwarf", "info", "types"];

/// Each module's row in the table, from the top.
fn layers() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(project("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| layer ")).take_while(|line| line.starts_with('|'));
    let name = Regex::new(r"`(\w+)").unwrap();
    let mut layers = BTreeMap::new();
    for (layer, row) in rows.enumerate() {
        layers.extend(name.captures_iter(row.split('|').nth(2).unwrap()).map(|found| (found[1].to_owned(), layer)));
    }
    layers
}

/// The entries of the folder `f` that are on a circle.
fn circle_in(files: &[(&str, &str)]) -> Vec<String> {
    let sources: Vec<_> = files.iter().map(|(file, text)| Source::new(file.as_ref(), text)).collect();
    circles(&graph(&sources, &["f".to_owned()])).into_keys().collect()
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let root = ("f/mod.rs", "mod a;\nmod b;\npub use self::{a::A, b::{c::C, B}};");
    let a = ("f/a.rs", "use super::B;\npub struct A;");
    let harmless = "/// [`super::A`]\nconst S: &str = \"super::A\";\n#[cfg(test)]\nmod tests {\n    use super::A;\n}";
    assert!(circle_in(&[root, a, ("f/b.rs", harmless)]).is_empty());
    for back in ["use crate::{x::{y, z}, f::{self as g, a::A}};", "fn g() { super::a::g() }", "use super::A;"] {
        assert_eq!(circle_in(&[root, a, ("f/b.rs", back)]), ["a", "b"], "{back}");
    }
    assert_eq!(circle_in(&[root, a, ("f/b/c.rs", "use super::super::A;")]), ["a", "b"]);
    let caller = ("f/mod.rs", "mod a;\npub struct T;\nfn g(t: T) { t.m() }");
    let added = ("f/a.rs", "use super::T;\nimpl T {\n    pub(super) fn m(&self) {}\n}");
    assert_eq!(circle_in(&[caller, added]), ["a", ROOT]);
}

#[test]
fn every_module_has_a_layer_and_imports_from_none_above_it() {
    let layers = layers();
    let mut graph = graph(&Source::all(&project("src")), &[]);
    graph.remove(ROOT);
    assert_eq!(Vec::from_iter(graph.keys()), Vec::from_iter(layers.keys()), "src/ and the table differ");
    for (module, imported) in &graph {
        for other in imported {
            assert!(layers[other] >= layers[module], "{module} imports {other}, which is above it");
        }
    }
}

#[test]
fn no_imports_form_a_circle_inside_any_folder() {
    let sources = Source::all(&project("src"));
    let mut found = vec![];
    for folder in folders(&sources).into_iter().filter(|folder| *folder != RECURSIVE_TYPES) {
        let circles = circles(&graph(&sources, folder));
        found.extend(circles.iter().map(|(entry, back)| format!("src/{}: {entry} imports {back:?}", folder.join("/"))));
    }
    assert!(found.is_empty(), "these imports lead back to where they start:\n{}", found.join("\n"));
}
