//! The shortcuts go by what the table of system calls says, and by what it lacks.

use crate::support::Lab;

#[test]
fn a_value_that_only_a_call_reads_is_not_taken_for_dead() {
    let lab = Lab::with("cc -g -O0", "kernel_reads.c");
    for variable in ["letter", "target", "offset", "polled", "limit"] {
        let fault = format!("--set onlyVariables={variable} --set onlyFunctions=work --set bits=2");
        lab.carolfi(&format!("run -i 3 --logs {variable} {fault} -- ./kernel_reads"))
            .exits(0)
            .says("early verdicts: on");
        let outcomes: Vec<_> = lab.runs(variable).iter().map(|run| run["outcome"].clone()).collect();
        assert_eq!(outcomes, ["sdc"; 3], "{variable}");
    }
}

#[test]
fn an_unknown_call_fails_and_turns_the_shortcuts_off_by_name() {
    let lab = Lab::with("cc -g -O0", "kernel_reads.c");
    // One between the known numbers, and one above them.
    for number in [400, 9999] {
        let reason = format!("the program makes system call {number}, which carolfi does not know");
        lab.carolfi(&format!("check -- ./kernel_reads {number}"))
            .exits(0)
            .says(&format!("checkpoints: off ({reason})"))
            .says(&format!("early verdicts: unchanged values only once {reason}"));
    }
}
