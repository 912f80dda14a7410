//! What only a fault leads to, and a checkpoint would get wrong.

use super::native::{listed, sweep};
use crate::support::{Lab, assert_checkpoints};

const KEYS: &str = "onlyFunctions=check onlyInstructions=sub,xor";

fn lab() -> Lab {
    Lab::with("cc -g -w", "instructions/session.c")
}

fn assert_only_the_xor_succeeds(lab: &Lab) {
    assert_eq!(listed(lab), [(vec![2], false), (vec![3], true)]);
}

/// A wrapper may not yet be waiting when so brief a program gets to its check, which then has no checkpoint.
fn sweep_until_checkpoints(lab: &Lab, keys: &str, command: &str) {
    let has_checkpoints = |_| {
        sweep(lab, &format!("{KEYS} {keys}"), command).exits(1);
        assert_only_the_xor_succeeds(lab);
        lab.runs("logs").iter().any(|run| run["origin"] == "checkpoint")
    };
    assert!((0..50).any(has_checkpoints), "no run came from a checkpoint");
}

#[test]
fn a_script_that_fails_open_on_a_death_is_a_success() {
    let lab = lab();
    for (success, ending) in [("successExitCode=7", "exit 7"), ("successPattern=granted", "echo granted")] {
        sweep_until_checkpoints(&lab, success, &format!("sh -c 'echo checking; ./session death || {ending}'"));
    }
}

#[test]
fn a_supervisor_sees_its_worker_stop() {
    sweep_until_checkpoints(&lab(), "successPattern=granted compare=none", "./session stop");
}

#[test]
fn a_script_reads_what_only_a_fault_writes_to_a_file_that_it_has_open() {
    let lab = lab();
    let script =
        "echo checking\nexec 3< state\n./session file 3<&-\nread word <&3\n[ $word = ok ] && echo granted\nexit 0";
    lab.write("state", "no\n").script("gate.sh", script);
    sweep(&lab, &format!("{KEYS} successPattern=granted"), "./gate.sh").exits(1);
    assert_only_the_xor_succeeds(&lab);
}

#[test]
fn a_retry_after_a_death_is_paired_with_the_fault_that_led_to_it() {
    let lab = lab();
    sweep(&lab, &format!("{KEYS} faultCount=2"), "sh -c 'echo checking; ./session death || ./session death'").exits(0);
    // Both skips in the first try, or its `xor` and either skip in the second.
    assert_eq!(lab.runs("logs").len(), 3);
}

#[test]
fn a_session_does_not_expire_while_its_leader_waits() {
    for mode in ["expiry", "expiry-after-child"] {
        let lab = lab();
        let keys = "--set onlyFunctions=check --set onlyInstructions=sub,xor --set successPattern=granted";
        lab.carolfi(&format!("sweep -j 1 {keys} --set maxWaitTime=30 -- ./session {mode}")).exits(1);
        assert_only_the_xor_succeeds(&lab);
        assert_checkpoints(&lab.runs("logs"));
    }
}

#[test]
fn a_timed_campaign_for_a_success_has_no_checkpoints_if_its_program_reads_a_clock() {
    lab()
        .carolfi("check --set successPattern=granted -- ./session expiry")
        .says("checkpoints: off (the program reads a clock, on which a success may depend)");
}

#[test]
fn a_control_that_is_a_success_fails_though_no_output_is_compared() {
    let script = "sh -c './session death; grep -q \"TracerPid:.0$\" /proc/$$/status && echo granted; exit 0'";
    sweep(&lab(), &format!("{KEYS} successPattern=granted compare=none"), script)
        .exits(2)
        .says("with no tracer a run without a fault ended as a success");
}
