//! The run without a tracer catches a gold that is not the program's own, and raises no false alarm.

use std::{fs, os::unix::process::CommandExt, process::Command};

use nix::{sys::signal::Signal, unistd::geteuid};

use crate::support::{Background, CAROLFI, Lab, Ran, wait_until};

const IS_UNTRACED: &str = "grep -q 'TracerPid:.0' /proc/self/status";
/// Neither root nor the id that stands for all others in a user namespace.
const USER: u32 = 4321;

/// `None` is the user of the tests.
fn users() -> Vec<Option<u32>> {
    if geteuid().is_root() { vec![None, Some(USER)] } else { vec![None] }
}

fn command(lab: &Lab, user: Option<u32>, program: &str) -> Command {
    let mut command = lab.command(program);
    if let Some(user) = user {
        command.uid(user).gid(user);
    }
    command
}

/// Each run has `script` in it, and something to take a fault.
fn study(user: Option<u32>, script: &str, keys: &str) -> Lab {
    let lab = Lab::with("cc -g -O0", "oracle.c");
    lab.script("job", &format!("{script}\n./oracle 3000000 /dev/null; echo done"));
    lab.write("a.conf", format!("[a]\ncommand = ./job\nonlyVariables = unused\n{keys}\n"));
    Ran::of(lab.command("cp").args([CAROLFI, "carolfi"])).exits(0);
    Ran::of(command(&lab, user, "sh").args(["-c", "mkdir data other; seq 100 > data/input; echo old > spare"]))
        .exits(0);
    lab
}

fn carolfi(lab: &Lab, user: Option<u32>) -> Command {
    let mut carolfi = command(lab, user, "./carolfi");
    carolfi.args(["-c", "a.conf", "-i", "1", "-j", "1", "--progress", "json"]);
    carolfi
}

/// The campaign, if the host allows that user the namespaces. If not, it must say so.
fn campaign(lab: &Lab, user: Option<u32>) -> Option<Ran> {
    let ran = Ran::of(&mut carolfi(lab, user));
    if has_namespaces(lab, user) {
        return Some(ran);
    }
    ran.exits(0).says("this host allows no");
    None
}

fn has_namespaces(lab: &Lab, user: Option<u32>) -> bool {
    ["-mpf", "-Urmpf"]
        .iter()
        .any(|flags| Ran::of(command(lab, user, "unshare").args([flags, "--mount-proc", "true"])).code == Some(0))
}

fn real_files_are_unchanged(lab: &Lab) {
    assert_eq!(lab.read("data/input").lines().count(), 100);
    assert_eq!(lab.read("spare"), "old\n");
    assert_eq!(["data", "other"].map(|folder| fs::read_dir(lab.path(folder)).unwrap().count()), [1, 0]);
}

#[test]
fn what_real_programs_do_to_files_matches_the_gold() {
    let script = "sort -r -o data/input data/input; gzip -n data/input; mv data moved; rm spare; ln -s moved link\n\
                  t=$(mktemp); cat before > $t; ln $t hard; mv $t result; ls link; echo $PPID; echo y >> log";
    for user in users() {
        let lab = study(user, script, "preExecScript = echo 1 > before\nposExecScript = rm before\nsharedFiles = log");
        if let Some(ran) = campaign(&lab, user) {
            ran.exits(0).says(r#""untraced_runs":1"#);
        }
        real_files_are_unchanged(&lab);
        assert!(!lab.path("result").exists() && lab.path("log").exists());
    }
}

#[test]
fn a_large_file_that_the_program_replaces_is_not_counted_as_written() {
    let lab = study(None, "sleep 0.2; echo new > large", "");
    fs::File::create(lab.path("large")).unwrap().set_len(80 << 20).unwrap();
    if let Some(ran) = campaign(&lab, None) {
        ran.exits(0).says(r#""untraced_runs":1"#);
    }
}

#[test]
fn a_file_that_grows_by_no_write_is_within_the_limit() {
    for engine in ["ptrace", "gdb"] {
        let lab = study(None, "", "");
        lab.write("a.conf", format!("[a]\ncommand = truncate -s 80M large\nfaultSite = register\nengine = {engine}"));
        if let Some(ran) = campaign(&lab, None) {
            ran.exits(0).says(r#""untraced_runs":1"#);
        }
    }
}

#[test]
fn both_engines_addresses_and_streams_are_kept() {
    for engine in ["ptrace", "gdb"] {
        let lab = study(None, "", "");
        let command = "X=1 ./addresses < data/input >> spare 2>&1";
        lab.build("cc -g -O0", "host/addresses.c")
            .write("a.conf", format!("[a]\ncommand = {command}\nengine = {engine}"));
        if let Some(ran) = campaign(&lab, None) {
            ran.exits(0).says(r#""untraced_runs":1"#);
        }
        real_files_are_unchanged(&lab);
    }
}

#[test]
fn another_result_without_a_tracer_refuses_the_campaign() {
    for user in users() {
        let lab = study(user, &format!("{IS_UNTRACED}; echo $? >> data/input"), "");
        if let Some(ran) = campaign(&lab, user) {
            ran.exits(2).says("with no tracer");
        }
        real_files_are_unchanged(&lab);
    }
}

#[test]
fn a_write_that_golden_runs_do_not_make_changes_no_real_file() {
    for user in users() {
        let lab =
            study(user, &format!("echo > new; {IS_UNTRACED} && tee spare data/input other/new < /dev/null 2>&1"), "");
        if let Some(ran) = campaign(&lab, user) {
            ran.exits(0).says("fails with EROFS");
        }
        real_files_are_unchanged(&lab);
    }
}

#[test]
fn what_the_namespaces_change_is_no_alarm() {
    let user = users().pop().unwrap();
    for (script, reason) in [("stat -c %u /etc/passwd", "files' owners"), ("cat /proc/self/uid_map", "uid_map")] {
        if let Some(ran) = campaign(&study(user, script, ""), user) {
            ran.exits(0).says(reason);
        }
    }
}

#[test]
fn a_container_has_none_and_says_so() {
    let lab = study(None, "", "");
    lab.carolfi_confined("-c a.conf -i 1").exits(0).says("this host allows no new namespaces");
}

#[test]
fn it_signals_no_stranger_and_ends_with_carolfi() {
    let mut stranger = Background::start(Command::new("sleep").arg("600"));
    let daemon = "setsid flock shared/lock sh -c 'touch shared/started; sleep 600' &";
    let script = format!("if {IS_UNTRACED}; then kill {}; {daemon} while :; do sleep 1; done; fi", stranger.0.id());
    let lab = study(None, &script, "sharedFiles = shared");
    fs::create_dir(lab.path("shared")).unwrap();
    if !has_namespaces(&lab, None) {
        return assert!(campaign(&lab, None).is_none());
    }
    let running = Background::start(&mut carolfi(&lab, None));
    wait_until("the untraced run has its daemon", || lab.path("shared/started").exists());
    running.end_with(Signal::SIGKILL);
    let lock = fs::File::open(lab.path("shared/lock")).unwrap();
    wait_until("the daemon is gone", || lock.try_lock().is_ok());
    assert!(stranger.0.try_wait().unwrap().is_none());
}
