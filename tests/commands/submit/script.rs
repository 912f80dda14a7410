//! As far as it goes without Slurm: a script stands in for `sbatch`.

use std::env;

use crate::support::{Lab, Ran, study::*};

/// Runs `submit` with an `sbatch` that notes its arguments and then does `action`, with the script in `$script`.
fn submit(lab: &Lab, action: &str, arguments: &str) -> Ran {
    Ran::of(&mut submit_command(lab, action, arguments))
}

fn submit_command(lab: &Lab, action: &str, arguments: &str) -> std::process::Command {
    lab.script("sbatch", &format!("printf '%s\\n' \"$@\" > asked\nfor script; do :; done\n{action}"));
    let path = format!("{}:{}", lab.path("").display(), env::var("PATH").unwrap());
    let mut submit = command(lab, &format!("submit -c a.conf -i 6 --shards 2 {arguments}"));
    submit.env("PATH", path);
    submit
}

const BOTH_TASKS: &str = "cd /; for task in 1 2; do SLURM_ARRAY_TASK_ID=$task sh \"$script\" & done; wait";

#[test]
fn submitted_tasks_share_one_seed_one_build_and_the_configuration_as_it_was() {
    let lab = study("[one]\nsetupScript = echo built >> builds; cp oracle new; mv new oracle\n");
    let logs = "it's $(touch x)\n#SBATCH %j/logs";
    let options = format!("--wait --logs {} -- --time=5 '--comment=a b'", shell_words::quote(logs));
    submit(&lab, &format!("echo broken > a.conf; {BOTH_TASKS}"), &options).exits(0).says("masked");
    assert_whole(&lab, logs, 1, 6);
    assert!(lab.read("asked").starts_with("--wait\n--time=5\n--comment=a b\n") && !lab.path("x").exists());
    assert_eq!(lab.read("builds"), "built\n");
}

#[test]
fn a_node_that_lacks_the_program_builds_it_once() {
    let lab = study(
        "[one]\ncommand = ./local 1000000 out\nsetupScript = echo built >> builds; cp oracle local; date +%N >> local\n",
    );
    submit(&lab, &format!("rm local; {BOTH_TASKS}"), "--wait").exits(0);
    assert_whole(&lab, "logs", 1, 6);
    assert_eq!(lab.read("builds"), "built\nbuilt\n");
}

#[test]
fn a_refused_or_unfinished_array_is_an_error() {
    let lab = study("[one]\n");
    submit(&lab, "echo invalid partition >&2; exit 1", "").exits(2).says("invalid partition");
    submit(&lab, "SLURM_ARRAY_TASK_ID=1 sh \"$script\"", "--wait").exits(2).says("missing shards: 2/2").says("job.sh");
    Ran::of(command(&lab, "submit -c a.conf -i 6 --shards 2").env("PATH", "/nowhere")).exits(2).says("not in PATH");
}

#[test]
fn tasks_refuse_a_program_that_would_have_read_the_input_of_submit() {
    let lab = study("[one]\n");
    let with_input = |options| {
        let input = std::fs::File::open(lab.path("a.conf")).unwrap();
        Ran::of(submit_command(&lab, BOTH_TASKS, options).stdin(input))
    };
    with_input("--wait").exits(0);
    let reader = "--wait --set 'command=read line; exec ./oracle 1000000 out'";
    with_input(reader).exits(2).says("does not reach the tasks").says("`< FILE`");
}

#[test]
fn a_dry_run_prints_the_script_and_does_nothing() {
    let lab = study("[one]\nsetupScript = touch built\n");
    submit(&lab, "", "--dry-run --seed 3").exits(0).says("#SBATCH --array=1-2").says("--seed=3");
    assert!(["logs", "built", "asked"].iter().all(|name| !lab.path(name).exists()));
}

#[test]
fn what_sbatch_says_comes_as_events_and_tasks_write_text() {
    let lab = study("[one]\n");
    let action = format!("printf 'low on quota' >&2; exec > slurm.out 2>&1; {BOTH_TASKS}");
    let events = events(&submit(&lab, &action, "--wait --seed 3 --progress json").exits(0).stderr);
    let kinds: Vec<_> = events.iter().map(|event| text(event, "event")).collect();
    assert_eq!(kinds, ["campaign-started", "info", "section-finished", "finished"]);
    assert_eq!(events[0]["campaign"], header(&parts(&lab, "logs")[0])["campaign"]);
    assert_eq!(events[1]["text"], "low on quota");
    assert!(lab.read("slurm.out").contains("shard 2/2, seed 3"));
    assert_whole(&lab, "logs", 1, 6);
}
