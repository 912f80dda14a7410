//! Old kernels, and sandboxes that accept a request and do nothing.

use std::process::Command;

use crate::support::{CAROLFI, Lab, Ran, project};

const ORACLE: &str = "--set onlyFunctions=work -j 1 --seed 1 -- ./oracle 10000000 out";

fn lab() -> Lab {
    let lab = Lab::with("cc", "host/pretender.c");
    lab.build("cc -g -O0", "oracle.c");
    lab
}

fn on(lab: &Lab, host: &str, program: &str) -> Command {
    let mut command = lab.command("./pretender");
    command.args([host, program]);
    command
}

fn carolfi_on(lab: &Lab, host: &str, arguments: &str) -> Ran {
    Ran::of(on(lab, host, CAROLFI).args(shell_words::split(arguments).unwrap()))
}

#[test]
fn a_host_without_what_the_engine_needs_is_refused_by_name() {
    let lab = lab();
    for (host, name) in [
        ("yama", "kernel.yama.ptrace_scope"),
        ("memory", "this host lets no tracer write a program's memory"),
        ("registers", "this host lets no tracer write a program's registers"),
        ("filter", "this host lets no tracer redirect the calls"),
        ("steps", "this host gives no single steps"),
        ("vectors", "this host lets no tracer write a program's vector registers"),
        ("masks", "this host lets no tracer set a program's signal mask"),
        ("interrupts", "this host lets no tracer interrupt a program"),
        ("clocks", "this host has no exact CPU clocks"),
        ("timers", "this host has no timers that stop a program"),
    ] {
        carolfi_on(&lab, host, &format!("run -i 1 {ORACLE}")).exits(2).says(name);
        assert!(!lab.path("out").exists(), "{host}");
    }
}

#[test]
fn powercut_is_refused_where_the_filter_stops_nothing() {
    let arguments = "powercut --check true -- sh -c 'echo v1 > state; echo saved'";
    carolfi_on(&lab(), "filter", arguments).exits(2).says("this host lets no tracer redirect the calls");
}

fn every_read_value_is_an_sdc(lab: &Lab, host: &str, note: &str) {
    carolfi_on(lab, host, &format!("run -i 10 --set onlyVariables=kept {ORACLE}")).exits(0).says(note);
    let runs = lab.runs("logs");
    assert!(runs.len() == 10 && runs.iter().all(|run| run["outcome"] == "sdc"), "{runs:?}");
    assert!(!lab.path("out").exists());
}

#[test]
fn watchpoints_that_never_fire_prove_nothing() {
    every_read_value_is_an_sdc(&lab(), "watchpoints", "none for values in memory (this host gives no watchpoints)");
}

#[test]
fn a_kernel_that_hides_restartable_sequences_gets_no_watchpoints() {
    every_read_value_is_an_sdc(&lab(), "4.18", "none for values in memory (this host does not tell where");
}

#[test]
fn a_kernel_without_restartable_sequences_keeps_its_watchpoints() {
    every_read_value_is_an_sdc(&lab(), "4.14", "early verdicts: on");
}

#[test]
fn a_pagemap_that_lies_is_not_relied_on() {
    let lab = lab();
    let lack = "this host does not show in /proc/PID/pagemap which pages are in use";
    carolfi_on(&lab, "pagemap", "run -i 1 --set faultSite=memory -- ./oracle 1 out").exits(2).says(lack);
    let arguments = "check -i 100 --set onlyVariables=kept -- ./oracle 100000000 out";
    carolfi_on(&lab, "pagemap", arguments).exits(0).says(&format!("off ({lack})"));
}

#[test]
fn addresses_that_stay_random_are_reported() {
    let is_random = std::fs::read_to_string("/proc/sys/kernel/randomize_va_space").unwrap().trim() != "0";
    let said = carolfi_on(&lab(), "addresses", &format!("check {ORACLE}")).exits(0).stdout;
    assert_eq!(said.contains("this host keeps address randomisation on"), is_random, "{said}");
}

#[test]
fn without_close_range_a_program_inherits_no_descriptor() {
    let lab = lab();
    lab.write("gold", "closed\n")
        .script("probe", "[ -e /proc/self/fd/7 ] && echo open || echo closed; ./oracle 3000000 /dev/null");
    let line = format!("exec 7<gold; exec '{CAROLFI}' check --set goldFile=gold -- ./probe");
    Ran::of(on(&lab, "4.18", "sh").args(["-c", &line])).exits(0);
}

#[test]
fn the_gdb_engine_names_the_kernel_that_it_needs() {
    carolfi_on(&lab(), "4.18", &format!("check --engine gdb {ORACLE}")).exits(2).says("Linux 5.19");
}

#[test]
fn the_gdb_engine_needs_the_hosts_clocks_too() {
    let arguments = format!("check --engine gdb {ORACLE}");
    carolfi_on(&lab(), "clocks", &arguments).exits(2).says("this host has no exact CPU clocks");
    carolfi_on(&lab(), "memory", &arguments).exits(0).says("could not be tried");
}

#[test]
fn powercut_records_a_running_process_on_an_old_kernel() {
    let lab = lab();
    let record = |mut python: Command| Ran::of(python.arg(project("tests/programs/host/plugin.py")).arg(CAROLFI));
    let new = record(lab.command("python3")).exits(0).stdout;
    assert!(new.starts_with("report ") && new != "report 0\n", "{new}");
    assert_eq!(record(on(&lab, "4.18", "python3")).exits(0).stdout, new);
}
