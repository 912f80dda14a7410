//! Which states each model has, and which of them a search tries.

use std::collections::BTreeSet;

use crate::support::{Lab, Ran};

fn powercut(lab: &Lab, options: &str, setup: &str, check: &str, script: &str) -> Ran {
    let words = shell_words::join(["--setup", setup, "--check", check, "--", "sh", "-ec", script]);
    lab.carolfi(&format!("powercut --out . {options} {words}"))
}

/// What `show` prints in each state, with the promises before it.
fn states(options: &str, setup: &str, show: &str, script: &str) -> BTreeSet<String> {
    let lab = Lab::new();
    let promises =
        if script.split("; ").any(|step| step.starts_with("echo ") && !step.contains('>')) { "cat" } else { ":" };
    let check = format!(r#"echo $({promises}; {show}) >> "$CAROLFI_CWD/seen""#);
    powercut(&lab, options, setup, &check, script).exits(0);
    lab.read("seen").lines().map(String::from).collect()
}

fn set<const N: usize>(states: [&str; N]) -> BTreeSet<String> {
    states.map(String::from).into()
}

#[test]
fn a_write_is_lost_kept_torn_or_zeros() {
    let seen = states("", ": > f", "tr '\\0' 0 < f", "printf abcdef >> f");
    assert_eq!(seen, set(["", "abcdef", "000000", "a", "abc", "abcde", "abc000", "000def", "ab00ef"]));
}

#[test]
fn a_tear_falls_among_the_bytes_that_change() {
    let seen = states("", "printf ........ab > f", "cat f", "printf ........XY 1<> f");
    assert_eq!(seen, set(["........ab", "........Xb", "........aY", "........XY"]));
}

#[test]
fn each_folder_loses_its_changes_from_the_last_backwards() {
    let seen = states("", "mkdir a b", "find * -type f | sort", ": > a/1; : > a/2; : > b/3; sync a/2; echo p");
    let before = ["", "a/1", "a/1 a/2", "b/3", "a/1 b/3", "a/1 a/2 b/3"];
    let after = before.map(|files| format!("p {files}").trim().to_owned());
    assert_eq!(seen, before.map(String::from).into_iter().chain(after).collect());
}

#[test]
fn a_rename_between_folders_can_leave_both_names_but_never_neither() {
    let seen =
        states("", "mkdir -p a/d b; : > a/d/f", "find * -type f | sort", "mv a/d b; sync a; echo 1; sync b; echo 2");
    assert_eq!(seen, set(["a/d/f", "a/d/f b/d/f", "b/d/f", "1 a/d/f", "1 b/d/f", "1 2 b/d/f"]));
}

#[test]
fn a_removed_file_comes_back_with_what_was_written_after_its_removal() {
    let seen = states("", ": > f", "[ ! -e f ] || echo f=$(cat f)", "exec 3>> f; rm f; printf x >&3");
    assert_eq!(seen, set(["", "f=", "f=x"]));
}

#[test]
fn links_and_modes_are_rebuilt_within_each_state() {
    let show = "stat -c '%h %a' f; [ ! -L s ] || [ s -ef f ] || echo astray";
    let seen = states("", ": > f; chmod 644 f", show, r#"ln -s "$CAROLFI_ROOT/f" s; ln f g; sync .; chmod 755 f"#);
    assert_eq!(seen, set(["1 644", "2 644", "2 755"]));
}

#[test]
fn punched_holes_and_huge_sparse_files_are_recorded() {
    let script = "fallocate -p -o 1 -l 1 f; sync f; truncate -s 100G f";
    let seen = states("", "printf abc > f", "head -c 3 f | tr '\\0' 0; stat -c ' %s' f", script);
    assert_eq!(seen, set(["abc 3", "a0c 3", "a0c 107374182400"]));
}

#[test]
fn a_capped_search_says_so_and_depends_only_on_its_seed() {
    let script = "for i in 1 2 3 4; do echo $i$i$i >> f; done";
    let sample = |options| states(&format!("--limit-per-cut 20 {options}"), "", "cat -v f 2>&1", script);
    assert_eq!(sample("--seed 1 -j 1"), sample("--seed 1 -j 3"));
    assert_ne!(sample("--seed 1"), sample("--seed 2"));

    let lab = Lab::new();
    powercut(&lab, "--max-states 10", "", "true", script).exits(0).says("NONE FOUND").says("was capped");
    let found = powercut(&lab, "--max-states 10 --format json", "", "true", script).json();
    assert!(found["capped"] == true && found["states"].as_u64().unwrap() <= 10, "{found}");
}

#[test]
fn a_rare_step_in_a_long_workload_is_still_explored() {
    let script = "i=0; while [ $i -lt 300 ]; do i=$((i+1)); printf x >> log; [ $i != 217 ] || echo new > f; done";
    let check = "read -r text < f; [ $text = old ] || [ $text = new ]";
    powercut(&Lab::new(), "--max-states 100", "echo old > f", check, script).exits(1).says("resize f to 0 bytes");
}
