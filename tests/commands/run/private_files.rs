//! Nothing that carolfi starts for a run changes the user's files, and each run sees its own changes.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, lchown, symlink},
        net::UnixListener,
    },
    path::PathBuf,
    process::Command,
};

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{CAROLFI, Lab, Ran};

const ENGINES: [&str; 2] = ["ptrace", "gdb"];
const NOBODY: u32 = 65534;

/// Gives `data` one of each kind of file, all owned by the confined user.
fn furnish(lab: &Lab) {
    for folder in ["data/folder", "data/closed", "data/empty"] {
        fs::create_dir_all(lab.path(folder)).unwrap();
    }
    for name in "a b c d e f g h i j k l m folder/inner closed/inner ../input.dat".split(' ') {
        lab.write(&format!("data/{name}"), format!("text of {name}"));
    }
    for name in ["data/link-to-g", "data/folder/link-to-g"] {
        fs::hard_link(lab.path("data/g"), lab.path(name)).unwrap();
    }
    xattr::set(lab.path("data/h"), "user.label", b"first").unwrap();
    symlink("j", lab.path("data/to-j")).unwrap();
    UnixListener::bind(lab.path("data/socket")).unwrap();
    Ran::of(lab.command("mkfifo").arg("data/fifo")).exits(0);
    if nix::unistd::geteuid().is_root() {
        users_files(lab).for_each(|path| lchown(path, Some(NOBODY), Some(NOBODY)).unwrap());
    }
}

fn users_files(lab: &Lab) -> impl Iterator<Item = PathBuf> {
    WalkDir::new(lab.path("data")).into_iter().map(|entry| entry.unwrap().into_path()).chain([lab.path("input.dat")])
}

/// Any change to a file's content, attributes or links moves the time of its last change.
fn state(lab: &Lab) -> BTreeMap<PathBuf, (u64, u32, u64, i64, i64)> {
    let look = |path: PathBuf| {
        let file = path.symlink_metadata().unwrap();
        (path, (file.ino(), file.mode(), file.len(), file.ctime(), file.ctime_nsec()))
    };
    users_files(lab).map(look).collect()
}

/// A lab with those files and a program.
fn lab_with(source: &str) -> Lab {
    let lab = Lab::with("cc -g -O0", source);
    furnish(&lab);
    lab
}

/// Runs carolfi, confined, and checks that the user's files are as they were.
#[track_caller]
fn harmless(lab: &Lab, arguments: &str) -> Ran {
    let before = state(lab);
    let ran = Ran::of(lab.confined().env("HOME", lab.path("")).args(shell_words::split(arguments).unwrap()));
    assert_eq!(state(lab), before, "{arguments}\n{}", ran.stderr);
    ran
}

/// What a command prints in another such lab, confined but without carolfi.
fn true_output(source: &str, words: &[&str]) -> String {
    let lab = lab_with(source);
    let mut command = lab.confined();
    lab.script("carolfi", "exec \"$@\"");
    let before = state(&lab);
    let ran = Ran::of(command.env("HOME", lab.path("")).args(words)).exits(0);
    for folder in ["data/folder", "data/closed"] {
        fs::set_permissions(lab.path(folder), Permissions::from_mode(0o755)).unwrap();
    }
    assert_ne!(state(&lab), before);
    ran.stdout
}

fn outcomes(lab: &Lab, logs: &str) -> Vec<Value> {
    lab.runs(logs).into_iter().map(|mut run| run["outcome"].take()).collect()
}

#[test]
fn a_fault_that_turns_a_read_into_a_truncation_spares_the_input() {
    let lab = lab_with("defaults/reader.c");
    for engine in ENGINES {
        let keys = "--set injectAt=main --set onlyVariables=flags --set bits=9 --set 'killStrs=rm -f core'";
        harmless(&lab, &format!("run -i 2 --logs {engine} --engine {engine} {keys} -- ./reader")).exits(0);
        assert_eq!(outcomes(&lab, engine), ["sdc"; 2]);
    }
}

#[test]
fn a_fault_in_a_mode_spares_the_folder() {
    let lab = lab_with("defaults/reader.c");
    for engine in ENGINES {
        let keys = "--set injectAt=main --set onlyVariables=mode --set bits=0-8";
        harmless(&lab, &format!("run -i 4 --logs {engine} --engine {engine} {keys} -- ./reader")).exits(0);
        assert_eq!(outcomes(&lab, engine), ["masked"; 4]);
    }
}

#[test]
fn a_process_that_hides_from_tracers_has_private_files_too() {
    let lab = lab_with("defaults/escapes.c");
    for engine in ENGINES {
        harmless(&lab, &format!("check --engine {engine} -- ./escapes hidden")).exits(0).says("input.dat");
    }
}

#[test]
fn a_run_sees_each_of_its_changes_as_it_would_without_carolfi() {
    let lab = lab_with("meddler.c");
    for (engine, words) in [("ptrace", &["./meddler", "enter"][..]), ("gdb", &["./meddler"])] {
        lab.write("gold", true_output("meddler.c", words));
        let keys = "--set outputFile=- --set goldFile=gold --set injectAt=main --set onlyVariables=unused";
        harmless(&lab, &format!("check --engine {engine} {keys} -- {}", words.join(" "))).exits(0);
    }
}

#[test]
fn so_does_each_script() {
    let steps = "echo x >> input.dat; ./meddler enter; cd data/made; echo echo ran > tool; chmod +x tool; ./tool; \
                 cp /bin/echo .; ./echo copied; cd ../..; rm -r data/made; ls data; cat input.dat";
    let lab = lab_with("meddler.c");
    lab.build("cc -g -O0", "oracle.c")
        .write("steps", steps)
        .write("gold", true_output("meddler.c", &["sh", "-c", steps]));
    for engine in ENGINES {
        for key in ["preExecScript", "posExecScript"] {
            let keys = format!("--set '{key}=sh steps > seen' --set outputFile=seen --set goldFile=gold");
            harmless(&lab, &format!("check --engine {engine} {keys} --set injectAt=work -- ./oracle 9 out")).exits(0);
        }
    }
    assert!(!lab.path("seen").exists() && !lab.path("out").exists());
}

#[test]
fn what_a_run_holds_of_a_file_follows_its_changes_as_it_would_without_carolfi() {
    let lab = lab_with("files/observer.c");
    for (engine, words) in [("ptrace", &["./observer", "all"][..]), ("gdb", &["./observer"])] {
        lab.write("gold", true_output("files/observer.c", words));
        let keys = "--set outputFile=- --set goldFile=gold --set injectAt=main --set onlyVariables=unused";
        harmless(&lab, &format!("check --engine {engine} {keys} -- {}", words.join(" "))).exits(0);
    }
}

#[test]
fn standard_input_and_a_descriptor_that_the_run_waits_at_see_its_writes() {
    let lab = lab_with("files/holder.c");
    lab.write("gold", "5\n");
    for engine in ENGINES {
        for arguments in ["stdin < input.dat", "poll"] {
            let keys = "outputFile = -\ngoldFile = gold\ninjectAt = probe";
            lab.write("a.conf", format!("[s]\ngdbInitStrings = file holder; set args {arguments}\n{keys}\n"));
            harmless(&lab, &format!("check --engine {engine} -c a.conf")).exits(0);
        }
    }
}

#[test]
fn a_descriptor_sees_a_write_that_only_faulty_runs_make() {
    let lab = lab_with("files/holder.c");
    for engine in ENGINES {
        let keys = "--set outputFile=- --set injectAt=probe --set onlyVariables=flags --set bits=0";
        harmless(&lab, &format!("run -i 3 --logs {engine} --engine {engine} {keys} -- ./holder faulty")).exits(0);
        assert_eq!(outcomes(&lab, engine), ["sdc"; 3]);
    }
}

#[test]
fn a_run_meets_no_lock_of_another_run_or_from_outside() {
    let lab = lab_with("files/holder.c");
    let input = fs::File::open(lab.path("input.dat")).unwrap();
    input.lock().unwrap();
    for engine in ENGINES {
        for lock in ["shared", "exclusive"] {
            let logs = format!("{engine}-{lock}");
            let keys = "--set injectAt=probe --set onlyVariables=sum --set maxWaitTime=60 --set shortcuts=off";
            harmless(&lab, &format!("run -i 4 -j 2 --logs {logs} --engine {engine} {keys} -- ./holder {lock}"))
                .exits(0);
            assert_eq!(outcomes(&lab, &logs), ["masked"; 4]);
        }
    }
}

#[test]
fn runs_that_lock_a_shared_file_take_turns_and_the_lock_is_real() {
    let lab = lab_with("files/holder.c");
    let keys = "--set injectAt=probe --set onlyVariables=sum --set maxWaitTime=60 --set shortcuts=off \
                --set sharedFiles=input.dat";
    lab.carolfi(&format!("run -i 24 -j 4 {keys} -- ./holder exclusive")).exits(0).says("one at a time");
    assert_eq!(outcomes(&lab, "logs"), ["masked"; 24]);
    let input = fs::File::open(lab.path("input.dat")).unwrap();
    input.lock().unwrap();
    lab.carolfi(&format!("check {keys} -- ./holder exclusive")).exits(0).says("undisturbed run exits with 1");
}

#[test]
fn what_cannot_be_private_is_refused_by_name_with_a_remedy_that_works() {
    let cases = [
        ("device", "locks /dev/null with flock", "/dev/null", &ENGINES[..]),
        ("ioctl", "ioctl 0x66fa on", "input.dat", &ENGINES),
        ("leave", "data/empty while it works in it", "data/*", &ENGINES),
        ("message", "sendmsg cannot reach socket", "socket", &["ptrace"]),
    ];
    for (usage, refusal, shared, engines) in cases {
        let lab = lab_with("files/holder.c");
        for engine in engines {
            let check = format!("check --engine {engine} --set injectAt=probe");
            harmless(&lab, &format!("{check} -- ./holder {usage}")).exits(2).says(refusal).says("sharedFiles");
        }
        let keys = format!("--set 'sharedFiles={shared}' --set 'preExecScript=mkdir -p data/empty'");
        lab.carolfi(&format!("check -j 1 --set injectAt=probe {keys} -- ./holder {usage}")).exits(0);
    }
}

#[test]
fn under_gdb_a_message_to_a_scripts_private_socket_is_refused_too() {
    let lab = lab_with("files/holder.c");
    let check = "check --engine gdb --set injectAt=probe --set 'posExecScript=./holder message'";
    harmless(&lab, &format!("{check} -- ./holder nothing")).exits(2).says("sendmsg cannot reach socket");
}

#[test]
fn what_cannot_be_private_under_gdb_is_refused_with_a_remedy_that_works() {
    let lab = lab_with("meddler.c");
    let check = "check --engine gdb --set outputFile=- --set injectAt=main";
    harmless(&lab, &format!("{check} -- ./meddler enter")).exits(2).says("cannot enter").says("make it in setupScript");
    let keys = "--set sharedFiles=data/made --set 'preExecScript=rm -rf data/made'";
    lab.carolfi_confined(&format!("{check} {keys} -- ./meddler enter")).exits(0);
    assert!(lab.path("data/fifo").exists());
}

#[test]
fn a_timer_that_breaks_off_calls_under_gdb_is_refused_with_a_remedy_that_works() {
    let lab = lab_with("defaults/interrupted.c");
    lab.write("gold", "0\n");
    let check = "check --set goldFile=gold --set outputFile=-";
    lab.carolfi(&format!("{check} --engine gdb -- ./interrupted")).exits(2).says("EINTR; use engine = ptrace");
    lab.carolfi(&format!("{check} --engine ptrace -- ./interrupted")).exits(0);
}

#[test]
fn calls_that_would_lead_around_the_copies_fail() {
    let lab = Lab::new();
    lab.write(
        "probe.c",
        r#"#include <errno.h>
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        char parameters[120], status[4096];
        int main(void) {
            fread(status, 1, sizeof status - 1, fopen("/proc/self/status", "r"));
            long ring = syscall(425, 1, parameters) < 0 ? errno : 0, later = syscall(400, -1, 0, 0, 0, 0, 0) < 0 ? errno : 0;
            printf("%d %d\n", ring == ENOSYS || strstr(status, "TracerPid:\t0\n"), later == ENOSYS);
        }"#,
    );
    Ran::of(lab.write("gold", "1 1\n").command("cc").args(["-g", "probe.c", "-o", "probe"])).exits(0);
    for engine in ENGINES {
        let keys = "--set outputFile=- --set goldFile=gold --set injectAt=main";
        lab.carolfi(&format!("check --engine {engine} {keys} -- ./probe")).exits(0);
    }
}

#[test]
fn a_shared_folder_is_shared_with_all_that_it_holds_by_any_name() {
    for engine in ENGINES {
        let lab = lab_with("oracle.c");
        symlink("data/folder", lab.path("short")).unwrap();
        let script = "mkdir -p data/folder/deep; echo ran > data/folder/deep/log; echo ran > data/a";
        let keys = format!("--set sharedFiles=short --set 'preExecScript={script}' --set injectAt=work");
        lab.carolfi(&format!("check --engine {engine} {keys} -- ./oracle 9 out")).exits(0);
        assert_eq!([lab.read("data/folder/deep/log"), lab.read("data/a")], ["ran\n", "text of a"]);
    }
}

#[test]
fn each_call_of_compare_cmd_has_files_of_its_own() {
    let lab = lab_with("oracle.c");
    lab.script("same", "set -eC; cat \"$2\" > data/scratch; rm input.dat; cmp \"$1\" data/scratch");
    for (variable, outcome) in [("kept", "sdc"), ("unused", "masked")] {
        let keys = format!("--set compareCmd=./same --set outputFile=out --set onlyVariables={variable}");
        harmless(&lab, &format!("run -i 4 -j 2 --logs {variable} {keys} --set injectAt=work -- ./oracle 9 out"))
            .exits(0);
        assert_eq!(outcomes(&lab, variable), [outcome; 4]);
    }
}

/// Sends a number from standard input to the file that its argument names.
fn relay() -> Lab {
    let lab = Lab::new();
    lab.write(
        "relay.c",
        r#"#include <stdio.h>
        int number; void probe(void) {}
        int main(int argc, char **argv) {
            if (scanf("%d", &number) != 1) return 0;
            probe();
            fprintf(fopen(argv[1], "a"), "%d\n", number);
        }"#,
    );
    Ran::of(lab.command("cc").args(["-g", "relay.c", "-o", "relay"])).exits(0);
    lab
}

fn piped(lab: &Lab, arguments: &str) -> Command {
    let mut command = lab.command("sh");
    command.args(["-c", "echo 7 | \"$@\"", "sh", CAROLFI]).args(shell_words::split(arguments).unwrap());
    command
}

#[test]
fn under_gdb_piped_input_reaches_every_run_and_all_that_it_leaves_is_judged() {
    let lab = relay();
    let far = Lab::new();
    let server = "target extended-remote | gdbserver --multi -; set remote exec-file ./relay;";
    let far_file = far.path("result").display().to_string();
    for (logs, link, output) in [("a", "", &*far_file), ("b", "", "/dev/stderr"), ("c", server, "/dev/stderr")] {
        let keys = "engine = gdb\ninjectAt = probe\nonlyVariables = number";
        lab.write("a.conf", format!("[s]\ngdbInitStrings = file relay; {link} set args {output}\n{keys}\n"));
        Ran::of(&mut piped(&lab, &format!("run -c a.conf -i 2 -j 2 --logs {logs}"))).exits(0);
        assert_eq!(outcomes(&lab, logs), ["sdc"; 2]);
    }
    assert!(!far.path("result").exists());
}

#[test]
fn piped_input_that_cannot_reach_the_program_is_refused() {
    let lab = relay();
    lab.write(
        "a.conf",
        "[s]\ngdbInitStrings = file relay; set startup-with-shell off; set args out\noutputFile = out\n",
    );
    Ran::of(&mut piped(&lab, "check -c a.conf")).exits(2).says("piped input cannot reach");
}

#[test]
fn a_process_whose_paths_cannot_be_read_is_refused() {
    let lab = lab_with("oracle.c");
    Ran::of(lab.command("install").args(["-m", "111", "/bin/rm", "hidden"])).exits(0);
    for engine in ENGINES {
        let check = format!("check --engine {engine} --set 'preExecScript=./hidden -f input.dat' --set injectAt=work");
        harmless(&lab, &format!("{check} -- ./oracle 9 out")).exits(2).says("cannot see which files `hidden` uses");
    }
}

#[test]
fn every_file_that_a_run_or_its_scripts_depend_on_is_pinned() {
    for engine in ENGINES {
        let lab = lab_with("defaults/reader.c");
        Ran::of(lab.command("cp").args(["/bin/true", "tool"])).exits(0);
        Ran::of(lab.command("cp").args(["/bin/true", "interpreter"])).exits(0);
        lab.write("draft", format!("#!{}\n", lab.path("interpreter").display()));
        Ran::of(lab.command("install").args(["draft", "script"])).exits(0);
        let script = "./tool; ./script; mv data/folder moved; ln data/a linked; cat /proc/self/cwd/data/b; \
                      echo new > data/c; mv data/c data/d";
        let keys = format!("--set 'preExecScript={script}' --set injectAt=main --set onlyVariables=mode");
        lab.carolfi(&format!("run -i 1 --engine {engine} {keys} -- ./reader")).exits(0);
        let mut stored = WalkDir::new(lab.path("logs")).into_iter().flatten();
        let header = stored.find(|entry| entry.file_name() == "header.json").unwrap();
        let header: Value = serde_json::from_slice(&fs::read(header.path()).unwrap()).unwrap();
        let section = &header["sections"][0];
        let pinned = ["programs", "inputs"].into_iter().flat_map(|kind| section[kind].as_object().unwrap().keys());
        let folder = format!("{}/", lab.path("").canonicalize().unwrap().display());
        let mut names: Vec<_> = pinned.filter_map(|path| path.strip_prefix(&folder)).collect();
        names.sort();
        let expected = "data/a data/b data/folder/inner data/folder/link-to-g input.dat interpreter reader script tool";
        assert_eq!(names.join(" "), expected, "{engine}");
    }
}

#[test]
fn a_program_cannot_write_to_its_own_executable() {
    let lab = Lab::with("cc -g -O0", "own_file.c");
    for engine in ENGINES {
        let keys = "--set injectAt=work --set onlyVariables=chosen";
        lab.carolfi(&format!("run -i 2 --engine {engine} --logs {engine} {keys} -- ./own_file")).exits(0);
        let runs = lab.runs(engine);
        assert!(runs.iter().all(|run| run["outcome"] == "crash" && run["exit_code"] == libc::ETXTBSY), "{runs:?}");
    }
}
