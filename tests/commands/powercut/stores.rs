//! `powercut` and `iofault` on LevelDB and LMDB. `docs/storage-results.md` explains each cause.

use serde_json::Value;

use crate::support::{Lab, Ran};

struct Store {
    lab: Lab,
    driver: String,
}

impl Store {
    fn new(name: &str) -> Self {
        let lab = Lab::with(&format!("c++ -g -l{name}"), &format!("storage/{name}.cpp"));
        let driver = shell_words::quote(lab.path(name).to_str().unwrap()).into();
        Self { lab, driver }
    }

    /// `setup` and `workload` are the arguments of the driver's `write`. With no setup, the store is new.
    fn run(&self, command: &str, setup: Option<&str>, workload: &str) -> Ran {
        let Self { lab, driver } = self;
        let setup = setup.map_or(String::new(), |keys| format!("{driver} write {keys}"));
        let scripts = shell_words::join(["--setup", &setup, "--check", &format!("{driver} check")]);
        lab.carolfi(&format!("{command} --out . --format json --timeout 60 {scripts} -- {driver} write {workload}"))
    }
}

/// The given field of each cause.
#[track_caller]
fn causes(ran: Ran, pointer: &str) -> Vec<String> {
    let found = ran.exits(1).json();
    let field = |cause: &Value| cause.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    found["failures"].as_array().unwrap().iter().map(field).collect()
}

#[track_caller]
fn assert_any(causes: &[String], text: &str) {
    assert!(causes.iter().any(|cause| cause.contains(text)), "no {text:?} in {causes:#?}");
}

// Fewer than five keys start no background thread in LevelDB, so those runs have one schedule.

#[test]
#[ignore = "needs LevelDB; run by make test-all"]
fn leveldb_survives_a_cut_only_with_sync_and_a_folder_that_keeps_its_order() {
    let store = Store::new("leveldb");
    let run = |model: &str, keys| store.run(&format!("powercut --max-states 400 --model {model}"), Some("1 2"), keys);
    run("ext4", "3 4 sync").exits(0);
    assert_any(&causes(run("ext4", "3 4"), "/missing_syncs/0"), ".log");
    assert_any(&causes(run("posix", "3 4 sync"), "/message"), "CURRENT points to a non-existent file");
}

#[test]
#[ignore = "needs LevelDB; run by make test-all"]
fn leveldb_survives_a_second_cut_during_its_recovery_on_ext4() {
    let store = Store::new("leveldb");
    let recover = shell_words::quote(&format!("{} write 1 0", store.driver)).into_owned();
    let command = format!("powercut --max-states 300 --model ext4 --recover {recover}");
    store.run(&command, Some("1 2"), "3 4 sync").exits(0);
}

#[test]
#[ignore = "needs LevelDB; run by make test-all"]
fn leveldb_loses_keys_only_if_its_user_writes_on_after_a_failed_write() {
    let store = Store::new("leveldb");
    // This one starts the background thread, which removes a log only once its table and the manifest are synced.
    store.run("iofault --errors enospc,fsync", None, "1 6 sync").exits(0);
    assert_eq!(causes(store.run("iofault --errors enospc", None, "1 4 sync go-on"), "/path"), ["000003.log"]);
}

#[test]
#[ignore = "needs LMDB; run by make test-all"]
fn lmdb_is_broken_by_a_cut_only_if_its_meta_record_is_torn_or_it_never_syncs() {
    let store = Store::new("lmdb");
    let run = |keys| store.run("powercut --max-states 1000", Some("1 4"), keys);
    for keys in ["5 7", "5 7 writemap"] {
        for remedy in causes(run(keys), "/remedy") {
            assert!(remedy.contains("tear"), "{keys}: {remedy}");
        }
    }
    assert_any(&causes(run("5 7 nosync"), "/missing_syncs/0"), "fsync of the file data.mdb");
}

#[test]
#[ignore = "needs LMDB; run by make test-all"]
fn lmdb_survives_a_cut_on_ext4_unless_it_skips_a_sync() {
    let store = Store::new("lmdb");
    let run = |keys| store.run("powercut --max-states 600 --model ext4", Some("1 4"), keys);
    run("5 7").exits(0);
    run("5 7 writemap").exits(0);
    for keys in ["5 7 nometasync", "5 7 nosync"] {
        assert_any(&causes(run(keys), "/missing_syncs/0"), "fsync of the file data.mdb");
    }
}

#[test]
#[ignore = "needs LMDB; run by make test-all"]
fn lmdb_survives_a_failing_disk_once_it_is_created() {
    let store = Store::new("lmdb");
    // By the last key, the pages of a failed commit are used again.
    for keys in ["5 10 go-on", "5 10 writemap go-on"] {
        assert_eq!(store.run("iofault", Some("1 4"), keys).exits(0).json()["capped"], false);
    }
}

#[test]
#[ignore = "needs LMDB; run by make test-all"]
fn a_new_lmdb_is_broken_by_a_cut_or_a_short_write() {
    let store = Store::new("lmdb");
    for command in ["powercut --max-states 300", "iofault --errors short"] {
        assert_any(&causes(store.run(command, None, "1 1"), "/message"), "MDB_INVALID");
    }
}
