//! The imports under `src/` follow the table of layers in `docs/architecture.md`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use regex::Regex;
use walkdir::WalkDir;

use crate::support::project;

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

/// The first segment of each path that starts with `crate::`, in a group or alone.
fn imports(source: &str) -> BTreeSet<String> {
    let code = Regex::new(r"(?m)^\s*//.*").unwrap().replace_all(source, "");
    let token = Regex::new(r"\w+|[{},]").unwrap();
    let mut modules = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        let mut is_first = true;
        for token in token.find_iter(rest).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => is_first = depth == 1,
                name if std::mem::take(&mut is_first) => drop(modules.insert(name.to_owned())),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    modules
}

/// For each module, the others that it imports.
fn graph() -> BTreeMap<String, BTreeSet<String>> {
    let src = project("src");
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for path in WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path()) {
        if path.extension().is_some_and(|extension| extension == "rs") {
            let top = path.strip_prefix(&src).unwrap().iter().next().unwrap();
            let module = top.to_str().unwrap().trim_end_matches(".rs");
            let others = imports(&fs::read_to_string(&path).unwrap()).into_iter().filter(|other| other != module);
            graph.entry(module.to_owned()).or_default().extend(others);
        }
    }
    graph.retain(|module, _| module != "lib" && module != "main");
    graph
}

#[test]
fn imports_are_found_in_nested_groups_and_in_expressions() {
    let source = "use crate::{a::{b, c}, d, e::{f::{g}, h}};\n/// [`crate::i`]\nfn j() { crate::k::l(m, n) }";
    assert_eq!(Vec::from_iter(imports(source)), ["a", "d", "e", "k"]);
}

#[test]
fn every_module_has_a_layer_and_imports_from_none_above_it() {
    let layers = layers();
    let graph = graph();
    assert_eq!(Vec::from_iter(graph.keys()), Vec::from_iter(layers.keys()), "src/ and the table differ");
    for (module, imported) in &graph {
        for other in imported {
            assert!(layers[other] >= layers[module], "{module} imports {other}, which is above it");
        }
    }
}

#[test]
fn no_imports_form_a_circle() {
    let mut graph = graph();
    while let Some(leaf) = graph.iter().find(|(_, imported)| imported.iter().all(|other| !graph.contains_key(other))) {
        graph.remove(&leaf.0.clone());
    }
    assert!(graph.is_empty(), "a circle runs through some of {:?}", graph.keys());
}
