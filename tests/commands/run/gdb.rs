//! The gdb engine, with the real GDB and gdbserver.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::{Lab, Ran, gdb::*, project, wait_until};

const SERVER: &str = "target extended-remote | gdbserver --multi -";

#[test]
fn the_oracle_gives_its_known_outcomes() {
    check_oracle(&lab_with("oracle.c"), 16, "--engine gdb --set outputFile=out -- ./oracle 5000000 out");
}

#[test]
fn the_gdbserver_example_gives_the_oracles_known_outcomes() {
    check_oracle(&lab_with("oracle.c"), 16, &format!("-c '{}'", project("confs/gdbserver.conf").display()));
}

#[test]
fn both_engines_choose_alike_in_c() {
    let different = disagreements(&lab_with("shapes.c"), "-i 10 --set injectAt=probe -- ./shapes");
    assert!(different.is_empty(), "{different:#?}");
}

#[test]
fn both_engines_choose_alike_behind_a_pointer_that_is_only_computed() {
    let lab = Lab::new();
    lab.write(
        "next.c",
        "struct { int a, b, c, d, e; } all[2];\n__attribute__((noipa)) void probe(void) {}\n\
        int main(void) { typeof(*all) *next = all + 1; probe(); return next->a; }",
    );
    Ran::of(lab.command("cc").args(["-g", "-O2", "next.c", "-o", "next"])).exits(0);
    let different =
        disagreements(&lab, "-i 4 --set injectAt=probe --set onlyVariables=next --set compare=none -- ./next");
    assert!(different.is_empty(), "{different:#?}");
}

#[test]
fn a_name_that_is_reserved_in_cpp_is_reached_in_c() {
    let lab = Lab::new();
    lab.write("word.c", "struct { char class; } new;\nint main(void) { return new.class != 0; }");
    Ran::of(lab.command("cc").args(["-g", "word.c", "-o", "word"])).exits(0);
    let run = &campaign(&lab, "--engine gdb -i 1 --set injectAt=main --set compare=none -- ./word")[0];
    assert_eq!((&run["expression"], &run["exit_code"]), (&Value::from("new.class"), &Value::from(1)));
}

#[test]
fn containers_never_lead_past_their_ends() {
    let lab = lab_with("classes.cpp");
    let filters = "--set injectAt=probe --set onlyVariables=numbers,empty,text";
    for run in campaign(&lab, &format!("--engine gdb -i 8 {filters} -- ./classes")) {
        let (name, index) = run["expression"].as_str().unwrap().split_once('[').unwrap();
        assert!(["numbers", "text"].contains(&name) && ["0]", "1]", "2]"].contains(&index), "{run}");
        assert_eq!(run["outcome"], "sdc");
    }
}

/// Both engines must put the same faults, and only into the `expected` parts, each of which takes one.
fn check_parts(compiler: &str, file: &str, source: &str, expected: &[&str]) {
    let lab = Lab::new();
    lab.write(file, source);
    Ran::of(lab.command("sh").args(["-c", &format!("{compiler} -g {file} -o program")])).exits(0);
    let variables: Vec<_> =
        expected.iter().filter_map(|part| part.trim_start_matches('*').split(['[', '.']).next()).collect();
    let keys = format!("--set injectAt=probe --set compare=none --set onlyVariables={}", variables.join(","));
    let [native, gdb] = ["ptrace", "gdb"].map(|engine| {
        let runs = campaign(&lab, &format!("--engine {engine} -i {} {keys} -- ./program", 6 * expected.len()));
        Vec::from_iter(runs.iter().map(|run| run["expression"].as_str().unwrap_or_else(|| panic!("{run}")).to_owned()))
    });
    assert_eq!(native, gdb);
    assert_eq!(BTreeSet::from_iter(gdb.iter().map(String::as_str)), BTreeSet::from_iter(expected.iter().copied()));
}

#[test]
fn both_engines_take_the_same_types_for_containers_in_cpp() {
    let source = "#include <span>\n#include <string>\n#include <vector>\nvoid probe() {}\n\
        struct Own { void *data_ptr; long length; };\n\
        int main() { std::vector<int> many{1}; std::vector<bool> bits{true}; std::string text = \"a\";\n\
        std::span<int> part{many}; std::span<int, 1> fixed{many}; Own own{nullptr, 0};\nprobe(); }";
    let elements = ["many[0]", "bits[0]", "text[0]", "part[0]", "fixed[0]"];
    let members = ["own.data_ptr", "own.length"];
    check_parts("c++ -std=c++20", "all.cpp", source, &[&elements[..], &members].concat());
}

#[test]
fn both_engines_take_the_same_types_for_containers_in_rust() {
    let source = "#![allow(unused)]\nfn probe() {}\nfn main() {\nlet many = vec![1.5_f64];\nlet text = String::from(\"a\");\n\
        let part = &many[..];\nlet word = \"b\";\nlet boxed: Box<[u16]> = Box::new([7]);\nprobe();\n}";
    check_parts("rustc", "all.rs", source, &["many[0]", "text[0]", "part[0]", "word[0]", "boxed[0]"]);
}

#[test]
fn a_register_fault_reaches_the_program() {
    let lab = Lab::new();
    lab.write(
        "half.c",
        "int printf(const char *, ...);\n__attribute__((noipa)) double same(double x) { return x; }\n\
        int main(void) { printf(\"%a\", same(1.5)); }",
    );
    Ran::of(lab.command("cc").args(["-g", "-O2", "half.c", "-o", "half"])).exits(0);
    let common = "--engine gdb -i 1 --set injectAt=same";
    for site in
        ["--set onlyVariables=x --set bits=sign", "--set faultSite=register --set onlyRegisters=xmm0 --set bits=63"]
    {
        let _ = fs::remove_dir_all(lab.path("logs0"));
        let runs = campaign(&lab, &format!("{common} {site} -- ./half"));
        assert_eq!(saved_output(&lab, &runs[0]), "-0x1.8p+0");
        assert_eq!(runs[0]["register"], "xmm0");
    }
}

fn wayward(lab: &Lab, variables: &[&str], keys: &str) -> Vec<Value> {
    let sections: String = variables.iter().map(|name| format!("[{name}]\nonlyVariables = {name}\n")).collect();
    lab.write("a.conf", format!("[DEFAULT]\nengine = gdb\ninjectAt = probe\n{keys}\n{sections}"));
    let runs = campaign(lab, "-c a.conf -i 1");
    assert_eq!(processes_in(lab), []);
    runs
}

#[test]
fn handled_signals_pass_and_standard_output_and_arguments_stay_text() {
    let arguments = r#"'a b' '$(touch x) "\' é"#;
    for keys in [
        format!("command = ./wayward {arguments}"),
        "gdbInitStrings = file wayward; SERVER; set remote exec-file ./wayward; set args é".replace("SERVER", SERVER),
    ] {
        let lab = lab_with("wayward.c");
        let run = &wayward(&lab, &["kept"], &keys)[0];
        let echoed = if keys.starts_with("command") { "a b\n$(touch x) \"\\\né\n" } else { "é\n" };
        let kept = number(run, "after") as i64;
        assert_eq!(
            saved_output(&lab, run),
            format!("^done\n*stopped,reason=\"exited\"\nhandled 2 kept {kept}\n{echoed}")
        );
    }
}

#[test]
fn fatal_signals_floods_and_detections_are_told_apart() {
    let lab = lab_with("wayward.c");
    let runs = wayward(
        &lab,
        &["alarmed", "flood", "trap", "wild"],
        "command = ./wayward\ndetectFile = detected\nmaxWaitTime = 30",
    );
    let seen: Vec<_> = runs.iter().map(|run| (run["outcome"].as_str().unwrap(), run["signal"].as_str())).collect();
    assert_eq!(seen, [("detected", None), ("hang", None), ("crash", Some("SIGTRAP")), ("crash", Some("SIGSEGV"))]);
    assert!(runs[1]["reason"].as_str().unwrap().contains("wrote more"), "{}", runs[1]);
    let logs = walkdir::WalkDir::new(lab.path("logs0/wild")).into_iter().flatten();
    assert!(logs.filter_map(|entry| fs::read_to_string(entry.path()).ok()).any(|log| log.contains(" in fall ()")));
}

#[test]
fn without_namespaces_jobs_run_in_parallel_and_the_gold_is_kept_whole() {
    let lab = lab_with("wayward.c");
    let gold = "^done\n*stopped,reason=\"exited\"\nhandled 2 kept 0\n";
    lab.write("gold", gold).write("detected", "from an earlier run");
    fs::set_permissions(lab.path("gold"), fs::Permissions::from_mode(0o666)).unwrap();
    let keys = "--set injectAt=probe --set onlyVariables=vandal --set goldFile=gold --set detectFile=detected";
    lab.carolfi_confined(&format!("run --engine gdb -i 2 -j 2 {keys} -- ./wayward")).exits(0).says("2 at a time");
    assert_eq!(lab.read("gold"), gold);
    assert_eq!(lab.runs("logs").iter().map(|run| &run["outcome"]).collect::<Vec<_>>(), ["masked"; 2]);
}

#[test]
fn any_command_may_stand_in_the_init_strings_and_acts_on_every_run() {
    let lab = lab_with("shapes.c");
    let init = "file shapes; shell echo noise; break main; run; set var größe = 1234; delete";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}\ninjectAt = probe\nonlyVariables = größe\n"));
    for run in campaign(&lab, "-c a.conf -i 2") {
        assert_eq!((number(&run, "before"), &run["outcome"]), (1234, &Value::from("sdc")));
    }
}

#[test]
fn the_output_of_a_run_in_the_init_strings_does_not_pass_for_a_faulty_runs() {
    let lab = lab_with("oracle.c");
    let keys = "outputFile = out\ninjectAt = work\nonlyVariables = skip";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = file oracle; set args 9 out; run\n{keys}\n"));
    assert_eq!(campaign(&lab, "-c a.conf -i 1")[0]["outcome"], "no-output");
}

#[test]
fn a_program_that_executes_another_is_itself_started_again() {
    let lab = Lab::new();
    lab.write(
        "relay.c",
        r#"#include <unistd.h>
        char word[] = "abc"; int main(void) { execl("/bin/echo", "echo", word, NULL); }"#,
    );
    Ran::of(lab.command("cc").args(["-g", "relay.c", "-o", "relay"])).exits(0);
    let runs = campaign(&lab, "--engine gdb -i 2 -j 1 --set injectAt=relay.c:2 -- ./relay");
    assert!(runs.iter().all(|run| run["variable"] == "word" && run["outcome"] != "failed"), "{runs:?}");
}

#[test]
fn what_cannot_work_is_refused_with_its_remedy() {
    let lab = lab_with("shapes.c");
    let refused = |options: &str| lab.carolfi(&format!("run --engine gdb -i 1 {options} -- ./shapes")).exits(2);
    refused("--set gdbExecName=no-such-gdb").says("cannot find the GDB `no-such-gdb`");
    refused("--set gdbExecName=false").says("GDB ended unexpectedly");
    refused("--set faultSite=memory").says("needs the ptrace engine");
    refused("--set onlyVariables=gird").says("the nearest is `grid`");
    refused("--set injectAt=nowhere").says("never reaches injectAt");
    lab.build("cc", "shapes.c");
    refused("").says("build it with -g");
    lab.write("a.conf", "[s]\ngdbInitStrings = file shapes; frobnicate\n");
    lab.carolfi("-c a.conf -i 1").exits(2).says("GDB could not run `frobnicate`");
}

#[test]
fn a_gdb_that_crashes_fails_the_run_and_blames_no_program() {
    // The script ends as GDB does at an internal error.
    for keys in ["", "\ngdbExecName = ./failing"] {
        let lab = lab_with("oracle.c");
        let mut carolfi = asleep(lab.script("failing", "gdb \"$@\"; exit 1"), keys);
        for (gdb, _) in processes_in(&lab).into_iter().filter(|(_, name)| name == "gdb") {
            kill(Pid::from_raw(gdb), Signal::SIGABRT).unwrap();
        }
        carolfi.code();
        let run = &lab.runs("logs")[0];
        assert!(
            run["outcome"] == "failed" && run["reason"].as_str().unwrap().contains("GDB ended unexpectedly"),
            "{run}"
        );
        assert_eq!(processes_in(&lab), []);
    }
}

#[test]
fn no_process_is_left_after_an_interrupt_or_a_kill() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let lab = lab_with("oracle.c");
        let carolfi = asleep(&lab, &format!("{SERVER}; set remote exec-file ./oracle"));
        assert!(processes_in(&lab).iter().any(|(_, name)| name == "gdbserver"));
        assert_eq!(carolfi.end_with(signal), (signal == Signal::SIGINT).then_some(130));
        wait_until("the last process is gone", || processes_in(&lab).is_empty());
    }
}

#[test]
fn a_process_that_ends_while_gdb_resumes_its_threads_keeps_its_outcome() {
    let lab = Lab::new();
    lab.build("cc -g -O0 -pthread", "idle_threads.c");
    let runs = campaign(&lab, "-i 3 --engine gdb --set injectAt=work --set onlyVariables=guard -- ./idle_threads");
    assert!(runs.iter().all(|run| run["signal"] == "SIGABRT"), "{runs:?}");
}
