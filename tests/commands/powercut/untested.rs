//! What was not tested is never passed.

use crate::support::{
    Lab,
    storage::{SAVE, SAVED, explore},
};

#[test]
fn a_check_that_asks_for_promises_needs_one_after_a_change() {
    let lab = Lab::new();
    for command in ["powercut", "iofault --errors fsync"] {
        let refuses = |check, script: &str, reason| explore(&lab, command, "", check, script).exits(2).says(reason);
        refuses(SAVED, &format!("{SAVE}; echo saved >&2"), "the workload made none.");
        refuses(SAVED, &format!("echo starting; {SAVE}; echo"), "none after its first change");
        refuses(SAVED, &format!("{SAVE}; printf saved"), "no line break");
        refuses("true", r#"echo v1 > "$CAROLFI_CWD/state"; echo saved"#, "changed nothing under the root");
        explore(&lab, command, "", SAVED, &format!("{SAVE}; echo saved")).exits(0).says("SAFE");
    }
    // It asks only in states that lack the file.
    explore(&lab, "powercut", "", "grep -qx v1 state || ! grep -q saved", SAVE).exits(2).says("made none");
}

#[test]
fn a_check_of_atomicity_alone_needs_no_promise() {
    let lab = Lab::new();
    let check = "[ ! -e state ] || grep -qx v1 state";
    for command in ["powercut", "iofault"] {
        assert_eq!(
            explore(&lab, &format!("{command} --format json"), "", check, SAVE).exits(0).json()["warnings"],
            serde_json::json!([])
        );
        explore(&lab, command, "", check, "echo v1 > state").exits(1);
    }
}

#[test]
fn a_promise_that_may_have_come_late_bears_no_pass() {
    let lab = Lab::with("cc", "early_promise.c");
    let check = r#"! grep -q "saved 1" || [ -s one ]"#;
    let run =
        |script: &str| explore(&lab, "powercut", "", check, &script.replace("EARLY", "$CAROLFI_CWD/early_promise"));
    run("EARLY").exits(1);
    for late in [
        "EARLY | tee log",
        "EARLY | sed 's/^/> /' | cat",
        r#"echo "$(EARLY)""#,
        "EARLY > ../out; cat ../out",
        "EARLY > log; cat log",
        "echo child: $(EARLY)",
    ] {
        run(late).exits(2).says("a promise arrives late");
    }
    run("printf 1 > one; sync one .; printf 'saved 1\\nsaved 2\\n'").exits(2).says("arrived together");
    run("printf 1 > one; sync one .; printf 'saved 1\\n%2000s' .; : > two; echo").exits(2).says("buffer is full");
}

#[test]
fn a_line_that_is_printed_in_pieces_is_one_promise() {
    let script = format!("{SAVE}; printf 'saved '; printf 1; echo");
    explore(&Lab::new(), "powercut", "", r#"case $(cat) in '' | 'saved 1') ;; *) false; esac"#, &script).exits(0);
}

#[test]
fn pipes_that_carry_no_late_promise_do_no_harm() {
    let lab = Lab::new();
    for script in [
        format!("{SAVE}; echo saved | tee log"),
        format!("echo '{SAVE}; echo saved' | sh"),
        format!("for word in $(echo saved); do {SAVE}; /bin/echo $word; done"),
        format!("version=$({SAVE}; cat state); echo saved $version"),
        format!("{SAVE}; cat state; /bin/echo saved"),
        format!(
            "{{ echo first; until [ -e state ]; do :; done; echo saved; }} | while read -r word; do {SAVE}; echo $word; done"
        ),
    ] {
        explore(&lab, "powercut", "", SAVED, &script).exits(0);
    }
}

#[test]
fn no_write_follows_a_link_out_of_the_root() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("data")).unwrap();
    std::os::unix::fs::symlink(lab.path("input"), lab.path("data/further")).unwrap();
    lab.write("input", "mine").write("data/f", "mine");
    let cases = [
        ("ln -s $CAROLFI_CWD/input state", "echo v1 > state"),
        ("ln -s $CAROLFI_CWD/input state", "echo v1 >> state"),
        ("ln -s $CAROLFI_CWD/input state", "echo v1 1<> $(realpath state)"),
        ("ln -s $CAROLFI_CWD/input state", "chmod 0 state"),
        ("ln -s $CAROLFI_CWD/absent state", "echo v1 > state"),
        ("", "ln -s $CAROLFI_CWD/input state; echo v1 > state"),
        ("ln -s $CAROLFI_CWD/data d", "cd d; rm f"),
        ("ln -s $CAROLFI_CWD/data d", "mv lock d/f"),
        ("ln -s $CAROLFI_CWD/data d", "echo v1 > d/further"),
        ("ln -s $CAROLFI_CWD/data d", "echo v1 >> d/further"),
        ("ln -s $CAROLFI_CWD/data d", "echo v1 | dd of=d/further conv=nocreat,notrunc"),
        ("", "ln $CAROLFI_CWD/input state; echo v1 > state"),
        ("", "echo v1 > ../elsewhere; ln -s ../elsewhere state"),
    ];
    let run = |command, setup, change| {
        explore(&lab, command, setup, "true", &format!(": > lock; {change}; echo saved")).exits(2).says("link");
        assert_eq!([lab.read("input"), lab.read("data/f")], ["mine", "mine"], "{change}");
        assert!(!lab.path("absent").exists());
    };
    for (setup, change) in cases {
        run("powercut", setup, change);
        run("iofault", setup, change);
    }
    run("powercut", "ln $CAROLFI_CWD/input state", "echo v1 >> state");
    let recover = "powercut --recover '[ -e lock ] || echo v1 > state'";
    run(recover, "ln -s $CAROLFI_CWD/input state", ":");
}

#[test]
fn a_link_out_of_the_root_can_be_read_replaced_or_lead_to_a_device() {
    let lab = Lab::new();
    lab.write("input", "v1\n");
    let setup = "ln -s $CAROLFI_CWD/input state; ln -s /dev/null log; ln -s $CAROLFI_CWD here";
    let script = "echo x > log; cat here/input > new; sync new; touch -h state; mv new state; sync .; echo saved";
    explore(&lab, "powercut", setup, SAVED, script).exits(0);
}

#[test]
fn a_sync_outside_the_root_is_pointed_out() {
    let script = "mkdir a; : > ../log; sync ../log; echo done";
    explore(&Lab::new(), "powercut", "", "true", script).exits(0).says("/log, which is outside the root");
}
