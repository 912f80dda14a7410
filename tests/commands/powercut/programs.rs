//! `carolfi powercut` on real programs. The writers in Python are in `python/tests`.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::support::{CAROLFI, Lab, Ran, project, wait_until};

const FILES: &str = "echo old > f; echo new > source; mkdir a b";
const NEW_ONCE_PROMISED: &str = r#"if read -r promise; then read -r text < f && [ "$text" = new ]; fi"#;

fn arguments(options: &str, setup: &str, check: &str, workload: &str) -> String {
    let setup = shell_words::quote(setup);
    let check = shell_words::quote(check);
    format!("powercut --out . {options} --setup {setup} --check {check} -- {workload}")
}

fn powercut(lab: &Lab, options: &str, setup: &str, check: &str, workload: &str) -> Ran {
    lab.carolfi(&arguments(options, setup, check, workload))
}

fn shell(script: &str) -> String {
    shell_words::join(["sh", "-ec", script])
}

#[track_caller]
fn report(lab: &Lab, is_safe: bool, setup: &str, check: &str, workload: &str) -> Value {
    let ran = powercut(lab, "--format json", setup, check, workload);
    assert_eq!(ran.code, Some(i32::from(!is_safe)), "{workload}\n{}\n{}", ran.stdout, ran.stderr);
    ran.json()
}

#[test]
fn the_sample_names_its_causes_with_their_lines_and_keeps_their_states() {
    let lab = Lab::new();
    let sample = project("sample-code/powercut");
    Ran::of(lab.command("cc").arg("-g").arg(sample.join("writer.c")).args(["-o", "writer"])).exits(0);
    let check = format!(". '{}'", sample.join("check.sh").display());
    powercut(&lab, "", "", &check, "./writer correct").exits(0).says("SAFE").says("not probabilities");

    let found = report(&lab, false, "", &check, "./writer broken");
    let source = fs::read_to_string(sample.join("writer.c")).unwrap();
    let line = |text: &str| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    let [data, name] = &found["failures"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!(data["missing_syncs"], json!(["fsync of the file state.tmp"]));
    assert_eq!(data["lost"][0]["source"][0], format!("save_broken (writer.c:{})", line("dprintf")));
    assert_eq!(lab.read(&format!("{}/state.json", data["folder"].as_str().unwrap())), "");
    assert_eq!(name["missing_syncs"], json!(["fsync of the directory ."]));
    assert_eq!(name["lost"][0]["source"][0], format!("save_broken (writer.c:{})", line("rename(")));
    assert_eq!((&name["promise"], &name["message"]), (&json!("v1"), &json!("state.json is missing")));
    assert_eq!(data["states"].as_u64().unwrap() + name["states"].as_u64().unwrap(), found["broken"]);
}

#[test]
fn a_tear_and_a_loss_of_one_write_are_two_causes() {
    let check = "read -r text < f; [ $text = new ] || { [ $text = old ] && ! read -r promise; }";
    let found = report(&Lab::new(), false, FILES, check, &shell("echo new 1<> f; echo saved"));
    let missing = found["failures"].as_array().unwrap().iter().map(|cause| &cause["missing_syncs"]);
    assert_eq!(Vec::from_iter(missing), [&json!([]), &json!(["fsync of the file f"])]);
}

#[test]
fn a_file_system_of_its_own_tears_an_overwrite_only_across_sectors() {
    let lab = Lab::new();
    let check = "[ $(tr -cd x < f | wc -c) = 0 ] || grep -q xxxx f";
    let run = |model: &str, offset: u32| {
        let workload = shell(&format!("printf xxxx | dd of=f bs=4 seek={offset} oflag=seek_bytes conv=notrunc"));
        powercut(&lab, &format!("--model {model}"), "truncate -s 1024 f", check, &workload)
    };
    run("posix", 508).exits(1).says("writes a sector whole");
    for model in ["ext4", "xfs", "btrfs"] {
        run(model, 508).exits(0);
        run(model, 509).exits(1);
        let setup = "for letter in a b; do printf %2048s | tr ' ' $letter > $letter; done";
        let check = "! fold -w 512 a | grep -qE 'ab|ba'";
        powercut(&lab, &format!("--model {model}"), setup, check, "dd if=b of=a bs=2048 conv=notrunc").exits(0);
    }
}

#[test]
fn a_file_that_is_moved_in_brings_along_what_was_not_synced() {
    let lab = Lab::new();
    let run = |check: &str, steps: &str| {
        let script = format!("echo new > ../g; {steps}; mv ../g f; sync .; echo saved");
        powercut(&lab, "", FILES, check, &shell(&script))
    };
    for (change, test) in [("chmod 755", "[ -x f ]"), ("touch -d @1000", "[ $(stat -c %Y f) = 1000 ]")] {
        let check = format!("! read -r promise || {test}");
        run(&check, &format!("{change} ../g; sync ../g")).exits(0);
        run(&check, &format!("{change} ../g; sync -d ../g")).exits(1);
        run(&check, &format!("sync ../g; {change} ../g")).exits(1);
    }
    run("true", "sync ../g; : > ../g").exits(2).says("empties f outside the root");
    let replace = "echo 1 > t; sync t; mv t f; sync .";
    run("[ -s f ]", &format!("sync ../g; {replace}")).exits(1).says("fsync of the file that is moved");
    run("[ -s f ]", &format!("{replace}; sync ../g")).exits(0);
}

#[test]
fn no_sync_is_asked_for_that_the_workload_has_made() {
    let workload = shell("truncate -s 2 f; sync f; truncate -s 9 f");
    let found = report(&Lab::new(), false, FILES, "[ $(wc -c < f) != 9 ] || ! grep -q old f", &workload);
    assert_eq!(found["failures"][0]["missing_syncs"], json!([]), "{found:#}");
}

#[test]
fn every_way_to_change_a_file_is_safe_with_its_sync_and_broken_without() {
    let lab = Lab::new();
    lab.build("cc -pthread", "powercut_calls.c");
    let ways = "pwrite writev append copy_file_range sendfile duplicate hard-link symlink fallocate splice inherited \
                mprotect link-then-unlink exchange between-folders tmpfile dsync rwf-dsync sync_file_range syncfs \
                dsync-saves-only-its-own-bytes msync from-outside dsync-outside";
    for way in ways.split_whitespace() {
        let safe = report(&lab, true, FILES, NEW_ONCE_PROMISED, &format!("./powercut_calls {way} sync"));
        assert_eq!((&safe["capped"], &safe["warnings"]), (&json!(false), &json!([])), "{way}");
        report(&lab, false, FILES, NEW_ONCE_PROMISED, &format!("./powercut_calls {way} skip"));
    }
}

#[test]
fn threads_that_share_an_offset_are_recorded_in_their_true_order_without_root() {
    let lab = Lab::new();
    lab.build("cc -pthread", "powercut_calls.c");
    let options = arguments("--format json --max-states 20", FILES, NEW_ONCE_PROMISED, "./powercut_calls threads sync");
    // One creation, 100 writes by the threads, the last write, its sync and the promise.
    assert_eq!(lab.carolfi_confined(&options).exits(0).json()["operations"], 104);
}

#[test]
fn read_only_folders_are_rebuilt_and_removed_without_root() {
    let lab = Lab::new();
    let workload = shell("mkdir d; (umask 777; : > d/f); chmod 500 d; sync d . ; echo done");
    let check = "if read -r promise; then [ -e d/f ] && [ ! -w d ]; fi";
    lab.carolfi_confined(&arguments("--scratch .", "", check, &workload)).exits(0);
    assert!(fs::read_dir(lab.path("")).unwrap().all(|entry| entry.unwrap().path().is_file()));
}

#[test]
fn a_store_into_a_mapping_can_land_before_a_later_synced_write() {
    let lab = Lab::new();
    lab.build("cc -pthread", "powercut_calls.c");
    let check = "read -r text < f; [ $text = old ] || [ $(wc -c < source) = 8 ]";
    report(&lab, false, FILES, check, "./powercut_calls store-then-dsync sync");
}

#[test]
fn files_elsewhere_are_left_alone_and_background_writers_are_awaited() {
    let lab = Lab::new();
    let workload = shell(r#"echo once >> "$CAROLFI_CWD/log"; (sleep 0.05; echo new > f; echo done > /dev/stdout) &"#);
    assert_eq!(report(&lab, false, FILES, NEW_ONCE_PROMISED, &workload)["operations"], 3);
    assert_eq!(lab.read("log"), "once\n");
}

#[test]
fn sqlite_keeps_a_committed_row_only_in_the_modes_that_sync_enough() {
    let lab = Lab::new();
    let check = r#"found=$(sqlite3 db 'PRAGMA integrity_check; SELECT count(*) FROM t' 2>&1)
                   if read -r promise; then [ "$found" = "ok
1" ]; else [ "${found%??}" = ok ]; fi"#;
    let modes = [
        ("DELETE", "FULL", Some("fsync of the directory .")),
        ("WAL", "NORMAL", Some("fsync of the file db-wal")),
        ("DELETE", "OFF", Some("fsync of the file db")),
        ("DELETE", "EXTRA", None),
        ("TRUNCATE", "FULL", None),
        ("WAL", "FULL", None),
    ];
    for (journal, synchronous, missing) in modes {
        let setup = format!("sqlite3 db 'PRAGMA journal_mode={journal}; CREATE TABLE t(x)'");
        let settings = format!("PRAGMA journal_mode={journal}; PRAGMA synchronous={synchronous}");
        let commands = [".output /dev/null", &settings, "INSERT INTO t VALUES (1)", ".output", ".print committed"];
        let workload = format!("sqlite3 db {}", shell_words::join(commands));
        let ran = powercut(&lab, "--max-states 120", &setup, check, &workload).exits(missing.is_some().into());
        ran.says(missing.unwrap_or("none of"));
    }
}

#[test]
fn a_git_commit_can_leave_an_empty_object_file() {
    let lab = Lab::new();
    let git = "env GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 git -c user.name=test -c user.email=test@invalid";
    let setup = format!("{git} init -q --template= && echo text > file && {git} add file");
    let check = format!("if read -r promise; then {git} --git-dir=.git fsck --no-dangling; fi");
    let workload = shell(&format!("{git} commit -qm first; echo committed"));
    powercut(&lab, "--limit-per-cut 80 --max-states 600", &setup, &check, &workload).exits(1).says("is empty");
}

#[test]
fn a_check_that_hangs_marks_its_state_as_broken() {
    let ran = powercut(&Lab::new(), "--timeout 10", "", "[ -e a ] || sleep 60", "mkdir a");
    ran.exits(1).says("did not end within 10s");
}

#[test]
fn what_cannot_be_modelled_is_an_error() {
    let lab = Lab::new();
    lab.build("cc -pthread", "powercut_calls.c");
    for (way, message) in [
        ("aio", "io_submit"),
        ("xattr", "extended attribute on f"),
        ("mapped-outside", "after mapping it outside the root"),
    ] {
        powercut(&lab, "", FILES, "true", &format!("./powercut_calls {way} sync")).exits(2).says(message);
    }
}

#[test]
fn a_probe_for_io_uring_is_answered_as_by_a_kernel_without_it() {
    let lab = Lab::with("cc -pthread", "powercut_calls.c");
    let probe = "$CAROLFI_CWD/powercut_calls io_uring";
    let found = report(&lab, false, FILES, NEW_ONCE_PROMISED, &shell(&format!("echo new > f; {probe} probes")));
    assert_eq!(found["io_uring_refused"], true);
    powercut(&lab, "", FILES, "true", &shell(&format!("{probe} sync"))).exits(2).says("has no io_uring");
}

#[test]
fn a_change_by_an_untraced_process_fails_the_self_check() {
    let lab = Lab::new();
    let script = r#"ln -s "$PWD" "$CAROLFI_CWD/root"; until [ -s g ]; do sleep 0.01; done"#;
    let mut command = lab.command(CAROLFI);
    command.args(["powercut", "--check", "true", "--", "sh", "-c", script]).stderr(Stdio::piped());
    let running = command.spawn().unwrap();
    wait_until("the root is known", || fs::write(lab.path("root/g"), "unseen").is_ok());
    let ended = running.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("do not lead to the real ./g"));
}

#[test]
fn mistakes_are_errors_that_name_their_cause() {
    let lab = Lab::new();
    let fails = |options, setup, check, workload: &str| powercut(&lab, options, setup, check, workload).exits(2);
    fails("", "", "echo never content; false", "mkdir a").says("complete final state").says("never content");
    fails("", "echo no luck; false", "true", "mkdir a").says("--setup failed").says("no luck");
    fails("", "", "true", &shell("echo oops >&2; exit 3")).says("exited with status 3").says("oops");
    fails("", "", "true", "./absent").says("cannot find the workload ./absent");
    fails("", "", " ", "mkdir a").says("--check is empty");
    fails("--timeout 0", "", "true", "mkdir a").says("above zero");
    fails("--timeout 0.1", "", "true", &shell("sleep 60 &")).says("left a process running");
    // What the workload left beside the root, where no cut is tried, is gone by then.
    fails("", "", "[ -e ../copy ]", "touch f ../copy").says("final state");
}
