//! What a check finds: the workload's path, its times, and nothing of an earlier check.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use crate::support::{
    Lab, Ran,
    storage::{SAVE, SAVED, arguments, explore},
};

const LISTED: &str = r#"[ ! -e list ] || grep -qx rows "$(cat list)""#;
const LIST: &str = r#"echo "$PWD/part" > new; sync new; mv new list; sync .; echo saved"#;

#[test]
fn a_state_has_the_path_of_the_workload_for_any_jobs_user_and_host() {
    let lab = Lab::new();
    let ways: [&dyn Fn(&str) -> Ran; 4] = [
        &|arguments| lab.carolfi(&arguments.replacen(' ', " -j 1 ", 1)),
        &|arguments| lab.carolfi(&arguments.replacen(' ', " -j 3 ", 1)),
        &|arguments| lab.carolfi_confined(&arguments.replacen(' ', " -j 3 ", 1)).says("no private mounts"),
        // The way before has left this copy.
        &|arguments| Ran::of(lab.unprivileged("./carolfi").args(shell_words::split(arguments).unwrap())),
    ];
    let counts = ways.map(|run| {
        let run = |script: &str| run(&arguments("powercut --format json", "", LISTED, script));
        run(&format!("echo rows > part; sync part .; {LIST}")).exits(0);
        let found = run(&format!("echo rows > part; {LIST}")).exits(1).json();
        (found["states"].clone(), found["broken"].clone())
    });
    assert!(counts.iter().all(|own| *own == counts[0]), "{counts:?}");
}

#[test]
fn a_state_has_the_modification_times_that_the_workload_saw() {
    let lab = Lab::new();
    let check = r#"[ ! -e index ] || [ "$(cat index)" = "$(stat -c %y data)" ]"#;
    let index = "stat -c %y data > new; sync new; mv new index; sync .; echo saved";
    for change in ["echo rows >> data", ": > data", "touch -d 1960-01-01 data", "truncate -s 9 data", "true"] {
        explore(&lab, "powercut", ": > data", check, &format!("{change}; sync data; {index}")).exits(0);
    }
    let unsynced = format!("touch -d 2001-01-01 data; {index}");
    explore(&lab, "powercut", ": > data", check, &unsynced).exits(1).says("set the time of data: lost");
}

#[test]
fn only_their_owner_can_enter_the_states() {
    let lab = Lab::new();
    let check =
        r#"[ $(stat -c %a "$CAROLFI_CWD"/carolfi-s* | sort -u) = 700 ] && { ! grep -q saved || [ -s state ]; }"#;
    for command in ["powercut", "iofault"] {
        let script = "echo v1 > state || :; echo saved";
        let found =
            explore(&lab, &format!("{command} --scratch . -j 1 --format json"), "", check, script).exits(1).json();
        let kept = lab.path(found["failures"][0]["folder"].as_str().unwrap());
        assert_eq!(fs::metadata(kept.parent().unwrap()).unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn in_a_large_root_no_check_sees_what_an_earlier_one_did() {
    let setup = "mkdir d; seq 100000 > d/big; seq 50000 > db; echo old > state";
    let script = format!("printf changed 1<> db; mv d e; {SAVE}; rm db; echo saved");
    let seen = |command, deeds: &str| {
        let lab = Lab::new();
        let show = "cat; find . -type f -exec cksum {} + | sort";
        let check = format!(r#"echo $({show}) >> "$CAROLFI_CWD/seen"; {deeds}; true"#);
        explore(&lab, command, setup, &check, &script).exits(0);
        lab.read("seen").lines().map(String::from).collect::<BTreeSet<_>>()
    };
    let deeds = "for f in */big db; do printf x 1<> $f; done; rm state; mkdir -p d/new; : > d/new/f";
    for command in ["powercut --limit-per-cut 8", "iofault --errors eio --max-runs 12"] {
        let gentle = seen(command, "true");
        assert!(gentle.len() > 2);
        assert_eq!(gentle, seen(command, deeds));
    }
}

#[test]
fn the_states_that_are_kept_of_a_very_large_root_are_whole() {
    let lab = Lab::new();
    let setup = "mkdir d; yes | head -c 70M > d/big; seq 50000 > db";
    for command in ["powercut", "iofault"] {
        let script = "printf changed 1<> db; mv d e; echo v1 > state || :; echo saved";
        let found = explore(&lab, &format!("{command} --format json"), setup, SAVED, script).exits(1).json();
        for failure in found["failures"].as_array().unwrap() {
            let whole = "yes | head -c 70M | cmp - */big && seq 50000 | cmp -i 7 - db";
            Ran::of(lab.command("sh").args(["-c", whole]).current_dir(failure["folder"].as_str().unwrap())).exits(0);
        }
    }
}

#[test]
fn a_process_that_a_check_leaves_behind_is_gone_before_the_next() {
    let lab = Lab::new();
    let leave = r#"flock -n "$CAROLFI_CWD/lock" setsid sh -c 'sleep 600 &'"#;
    explore(&lab, "powercut -j 1", "", &format!("{leave} && {{ {SAVED}; }}"), &format!("{SAVE}; echo saved")).exits(0);
}
