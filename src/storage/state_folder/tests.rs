use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};

use super::*;
use crate::{
    seed::Rng,
    storage::{record::Body, recorder::read_tree},
};

const SETUP: &str = "mkdir -p a/b c; seq 60000 > big; seq 30000 > a/b/large; echo 1 > a/f; echo 2 > c/g; ln c/g h; \
                     ln -s a/f link; mkfifo c/pipe";
/// What checks do to a state. `../outside` stands for the user's files.
const DEEDS: [&str; 22] = [
    "true",
    "cat big a/f",
    "echo more >> a/f",
    "printf x 1<> big",
    "cp -p h ../time; printf x 1<> h; touch -r ../time h",
    "truncate -s 5000 a/b/large",
    ": > big",
    "rm big",
    "rm h",
    "rm -r a",
    "mv a/b c/b",
    "mv a ../gone; rm -r ../gone",
    "rm -r a; ln -s ../outside a",
    "mv big a/f",
    "ln big ../second; printf y 1<> ../second; rm ../second",
    "mkdir -p a/b/new/deep; : > a/b/new/deep/file",
    "chmod 500 a/b",
    "chmod 400 big",
    "touch -m a/b big",
    "touch -h link",
    "rm -r c; echo file > c",
    "cd ..; mv root old; mkdir root; rm -r old",
];

fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-c", script]).current_dir(folder).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn listing(folder: &Path) -> String {
    sh(folder, "(find . -printf '%p %y %m %n %T@ %l\n'; find . -type f -exec cksum {} +) | sort")
}

/// The setup's tree with a few names and bytes changed.
fn variant(setup: &Tree, rng: &mut Rng) -> Tree {
    let mut nodes = BTreeMap::new();
    for (_, id, node) in setup.paths() {
        let entries = setup.entries(node).map(|(name, id, _)| (name.clone(), id)).collect();
        let folder = || Arc::new(Node::new(node.mode, node.modified, Body::Folder(entries)));
        nodes.insert(id, node.entries().map_or_else(|| Arc::clone(node), |_| folder()));
    }
    let ids: Vec<Id> = nodes.keys().copied().collect();
    for _ in 0..rng.random_range(1..6) {
        let other = *ids[1..].choose(rng).unwrap();
        let name = OsString::from(["a", "b", "big", "h", "z"].choose(rng).unwrap());
        match &mut Arc::make_mut(nodes.get_mut(ids.choose(rng).unwrap()).unwrap()).body {
            Body::File(content) if rng.random() => content.write(rng.random_range(0..90_000), b"changed"),
            Body::File(content) => content.resize(rng.random_range(0..90_000)),
            Body::Folder(entries) if rng.random() => drop(entries.insert(name, other)),
            Body::Folder(entries) => drop(entries.remove(&name)),
            _ => {}
        }
    }
    Tree::walk(|id| Arc::clone(&nodes[&id]))
}

#[test]
fn a_state_made_from_the_last_equals_one_built_from_nothing() {
    let lab = tempfile::tempdir().unwrap();
    let path = |name: &str| lab.path().join(name);
    sh(lab.path(), &format!("mkdir -p setup outside/b; echo mine > outside/f; cd setup; {SETUP}"));
    let setup = read_tree(&path("setup")).unwrap();
    let outside = listing(&path("outside"));
    let mut folder = StateFolder::new(path("root"), path("spares"));
    folder.show(&setup).unwrap();
    assert_eq!(listing(&path("root")), listing(&path("setup")));

    let mut rng = Rng::seed_from_u64(1);
    for (deed, round) in DEEDS.iter().flat_map(|deed| [0, 1, 2].map(|round| (deed, round))) {
        let changed = (round == 1).then(|| variant(&setup, &mut rng));
        let tree = changed.as_ref().unwrap_or(&setup);
        sh(&path("root"), deed);
        let root = fs::File::open(path("root")).unwrap();
        folder.show(tree).unwrap();
        let is_same_root = root.metadata().unwrap().nlink() > 0;
        assert!(is_same_root || deed.contains("mv root"), "after {deed}, all was built anew");
        StateFolder::new(path("fresh"), path("unused")).show(tree).unwrap();
        assert_eq!(listing(&path("root")), listing(&path("fresh")), "{deed}, round {round}");
    }
    assert_eq!(listing(&path("outside")), outside);
}

#[test]
fn a_file_that_a_check_leaves_open_is_replaced() {
    let lab = tempfile::tempdir().unwrap();
    sh(lab.path(), &format!("mkdir setup; cd setup; {SETUP}"));
    let setup = read_tree(&lab.path().join("setup")).unwrap();
    let mut folder = StateFolder::new(lab.path().join("root"), lab.path().join("spares"));
    let open = || fs::File::open(lab.path().join("root/big")).unwrap();
    folder.show(&setup).unwrap();
    let held = open();
    held.lock().unwrap();
    folder.show(&setup).unwrap();
    open().try_lock().unwrap();
}
