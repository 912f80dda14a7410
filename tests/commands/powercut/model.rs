//! Which states each model has, and which of them a search tries.

use std::collections::BTreeSet;

use crate::support::{Lab, Ran};

const FILES: &str = "find * -type f | sort";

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
fn each_model_loses_its_own_sets_of_names_and_saves_its_own_with_a_file() {
    let script = ": > a/1; : > a/2; : > b/3; sync a/2; echo p";
    let any = ["", "a/1", "a/2", "b/3", "a/1 a/2", "a/1 b/3", "a/2 b/3", "a/1 a/2 b/3"];
    let in_order = ["", "a/1", "a/1 a/2", "a/1 a/2 b/3"];
    for (model, before, is_saved) in
        [("posix", &any[..], false), ("btrfs", &any, true), ("ext4", &in_order, true), ("xfs", &in_order, true)]
    {
        let after = before.iter().filter(|files| !is_saved || files.contains("a/2")).map(|files| format!("p {files}"));
        let expected = before.iter().map(|&files| files.into()).chain(after).map(|state| state.trim().into());
        let seen = states(&format!("--model {model}"), "mkdir a b", FILES, script);
        assert_eq!(seen, expected.collect(), "{model}");
    }
}

#[test]
fn a_new_file_can_outlast_an_earlier_rename_beside_it() {
    let run = |model: &str, script: &str| {
        let options = format!("{model} --format json");
        powercut(&Lab::new(), &options, "echo d > data.tmp", "[ ! -e done ] || [ -e data ]", script)
    };
    let script = "mv data.tmp data; : > done; sync done; sync .; echo saved";
    for model in ["", "--model btrfs"] {
        let found = run(model, script).exits(1).json();
        let [cause] = &found["failures"].as_array().unwrap()[..] else { panic!("{found:#}") };
        assert_eq!(cause["lost"][0]["operation"], "rename data.tmp to data");
        assert_eq!(cause["remedy"], "missing fsync of the directory ., before: create done");
    }
    assert_eq!(run("--model ext4", script).exits(0).json()["model"], "ext4");
    run("--model xfs", script).exits(0);
    run("", "mv data.tmp data; sync .; : > done; sync .; echo saved").exits(0);
}

#[test]
fn what_the_workload_never_removes_never_vanishes() {
    for script in [
        "mv a/f a/g; : > a/f",
        "mv a/f b; : > a/f; sync a",
        "mv a/f a/g; mv a/g a/h; : > a/g",
        "ln a/f a/g; rm a/f",
        "ln a/f a/g; : > a/t; mv a/t a/f",
        "mv a/f b; rmdir a",
        "mkdir -p c/d; mv a/f c/d; sync c/d",
        "mkdir c; mv a c; sync c",
        "mv a b; mv b/a c; mv b c",
    ] {
        let check = "grep -rq precious .";
        powercut(&Lab::new(), "", "mkdir a b; echo precious > a/f", check, script).exits(0).says("SAFE");
    }
}

#[test]
fn a_rename_from_another_folder_can_take_a_synced_name_away_unless_its_file_was_just_synced() {
    let run = |options, sync| {
        let script = format!("mv a/1 b/f; sync b; {sync} mv a/2 b/f; sync b");
        powercut(&Lab::new(), options, "mkdir a b; touch a/1 a/2 b/f", "[ -e b/f ]", &script)
    };
    run("", "")
        .exits(1)
        .says("missing fsync of the file that is moved, or of its old directory, right before: rename a/2 to b/f");
    run("", "sync a/2;").exits(0);
    run("--model ext4", "").exits(0);
}

#[test]
fn a_link_in_another_folder_does_not_hold_back_a_removal() {
    let seen = |options| states(options, "mkdir a b; : > a/f", FILES, "ln a/f b; rm a/f");
    assert_eq!(seen(""), set(["a/f", "a/f b/f", "b/f", ""]));
    assert_eq!(seen("--model xfs"), set(["a/f", "a/f b/f", "b/f"]));
}

#[test]
fn names_that_are_used_again_and_again_leave_a_search_uncapped() {
    let script = "for i in 1 2 3 4 5 6 7 8 9; do printf $i > t; sync t; mv t f; done";
    powercut(&Lab::new(), "", "printf 0 > f", "[ -s f ]", script).exits(0).says("SAFE");
}

#[test]
fn any_of_the_blocks_of_a_write_can_arrive() {
    let setup = "yes o | head -c 16384 > f; yes n | head -c 16384 > new";
    let show = "sed -n '1024p; 3072p; 5120p; 7168p' f";
    let seen = states("", setup, show, "dd if=new of=f bs=16384 conv=notrunc status=none");
    assert_eq!(seen.len(), 16, "{seen:?}");
}

#[test]
fn a_write_across_the_end_can_arrive_without_the_new_size() {
    assert!(states("", "printf abcd > f", "cat -v f", "printf ABCDEFGHIJ 1<> f").contains("ABCD"));
}

#[test]
fn a_truncation_clears_the_rest_of_its_block_independently_of_the_size() {
    let seen = states("", "printf abcd > f", "tr '\\0' 0 < f", "truncate -s 2 f; truncate -s 5 f");
    assert_eq!(seen, set(["abcd", "ab", "ab00", "ab000", "abcd0"]));
    let script = "truncate -s 2 f; printf x | dd of=f bs=1 seek=5000 oflag=dsync conv=notrunc status=none; echo p";
    let seen = states("", "printf abcd > f", "head -c 4 f | tr '\\0' 0", script);
    assert_eq!(Vec::from_iter(seen.iter().filter(|state| state.starts_with('p'))), ["p ab00", "p abcd"]);
    let script = "truncate -s 2 f; sync f; echo p; truncate -s 5 f";
    for (model, is_stale) in [("--model btrfs", true), ("--model xfs", false)] {
        assert_eq!(states(model, "printf abcd > f", "tr '\\0' 0 < f", script).contains("p abcd0"), is_stale);
    }
}

#[test]
fn a_rename_between_folders_can_leave_both_names_but_never_neither() {
    let seen = |options| states(options, "mkdir a b; : > a/f", FILES, "mv a/f b; sync a; echo 1; sync b; echo 2");
    assert_eq!(seen(""), set(["a/f", "a/f b/f", "b/f", "1 a/f", "1 b/f", "1 2 b/f"]));
    assert_eq!(seen("--model ext4"), set(["a/f", "b/f", "1 b/f", "1 2 b/f"]));
}

#[test]
fn a_folder_has_one_name() {
    let seen = states("", "mkdir -p a/d b; : > a/d/f", FILES, "mv a/d b; sync a; echo 1; sync b; echo 2");
    assert_eq!(seen, set(["a/d/f", "b/d/f", "1 a/d/f", "1 b/d/f", "1 2 b/d/f"]));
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
