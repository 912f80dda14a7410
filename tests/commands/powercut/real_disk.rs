//! The model against a real file system: a copy of a mounted loop image is what a power cut would leave of it.

use std::{collections::BTreeSet, fs};

use crate::support::{Lab, Ran};

const SETUP: &str = "mkdir a b; echo old > f; echo moving > a/m";
/// The names, contents and links of a tree, in one line.
const SHOW: &str = r#"echo $(find . -type d | sort; find . -type f -printf '%p %n %s\n' | sort; \
                             find . -type f -exec cksum {} + | sort)"#;
/// Each is a list of steps, after each of which the power is cut.
const WORKLOADS: [&[&str]; 6] = [
    &["echo new > f", "sync f", "echo more >> f"],
    &["echo new > t", "sync t", "mv t f", "sync ."],
    &["echo new > t", "mv t g", "sync ."],
    &[
        "truncate -s 9000 g",
        "yes | head -c 9000 | dd of=g bs=9000 iflag=fullblock conv=notrunc status=none",
        "sync g .",
    ],
    &["mv a/m b/m", "sync b", "ln b/m a/n", "rm b/m"],
    &["echo lazy >> f", "echo eager | dd of=g oflag=dsync status=none", "mkdir c", "sync ."],
];

fn sh(lab: &Lab, script: &str) -> String {
    Ran::of(lab.command("sh").args(["-ec", script])).exits(0).stdout
}

/// Each script mounts in a namespace of its own, so that no mount outlives it.
fn with_mounts(lab: &Lab, script: &str) -> String {
    Ran::of(lab.command("unshare").args(["--mount", "sh", "-ec", script])).exits(0).stdout
}

fn real_states(lab: &Lab, steps: &[&str], mount_options: &str) -> Vec<String> {
    sh(lab, "rm -f disk; truncate -s 16M disk; mkfs.ext4 -q -b 4096 disk; mkdir -p live copy");
    let mut script =
        format!("mount -o loop,{mount_options} disk live; mkdir live/root; cd live/root; {SETUP}; sync -f .\n");
    for (index, step) in steps.iter().enumerate() {
        // Syncing an unrelated file commits the journal, as the kernel does every few seconds.
        script += &format!("{step}; cp ../../disk ../../cut-{index}-0\n");
        script += &format!("echo . > ../other-{index}; sync ../other-{index}; cp ../../disk ../../cut-{index}-1\n");
    }
    with_mounts(lab, &script);
    let recover = |(index, kind)| {
        let image = format!("cut-{index}-{kind}");
        let tree = with_mounts(lab, &format!("mount -o loop {image} copy; cd copy/root; {SHOW}"));
        fs::remove_file(lab.path(&image)).unwrap();
        format!("{index} {}", tree.trim())
    };
    (0..steps.len()).flat_map(|index| [(index, 0), (index, 1)]).map(recover).collect()
}

/// The states at the promise that follows each step.
fn allowed_states(lab: &Lab, steps: &[&str]) -> BTreeSet<String> {
    let states_after = |index: usize| {
        lab.write("allowed", "");
        let check = format!(r#"if read -r promise; then echo {index} $({SHOW}) >> "$CAROLFI_CWD/allowed"; fi"#);
        let workload = format!("{}; echo done", steps[..=index].join("; "));
        let words = ["--setup", SETUP, "--check", &check, "--", "sh", "-ec", &workload];
        let report = lab.carolfi(&format!("powercut --format json {}", shell_words::join(words))).exits(0).json();
        assert_eq!(report["capped"], false);
        lab.read("allowed").lines().map(String::from).collect::<Vec<_>>()
    };
    (0..steps.len()).flat_map(states_after).collect()
}

#[test]
#[ignore = "needs root, loop devices and mkfs.ext4; run by make test-all"]
fn states_of_a_real_ext4_image_are_among_those_that_the_model_allows() {
    let lab = Lab::new();
    for steps in WORKLOADS {
        let allowed = allowed_states(&lab, steps);
        // The long interval keeps the kernel from committing in the middle of a copy.
        let real = ["data=ordered,commit=600", "data=writeback,noauto_da_alloc,commit=600"]
            .map(|options| real_states(&lab, steps, options))
            .concat();
        for state in &real {
            assert!(allowed.contains(state), "after {steps:?}, ext4 held\n{state}\nwhich is not in {allowed:#?}");
        }
        let different: BTreeSet<_> = real.iter().collect();
        assert!(different.len() > steps.len(), "the images of {steps:?} lost nothing, so they prove nothing");
        println!("{} images, {} different, {} allowed", real.len(), different.len(), allowed.len());
    }
}

#[test]
#[ignore = "needs root, loop devices and mkfs.xfs; run by make test-all"]
fn a_cloned_file_needs_a_sync_like_any_other() {
    let lab = Lab::new();
    let check = "if read -r promise; then cmp source copy; fi";
    let run = |synced: &str| {
        let workload = format!("cp --reflink=always source copy; sync {synced}; echo done");
        let words = ["--setup", "seq 100 > source", "--check", check, "--", "sh", "-ec", &workload];
        format!(
            "'{}' powercut --scratch xfs --out . {} > report || echo $?",
            crate::support::CAROLFI,
            shell_words::join(words)
        )
    };
    sh(&lab, "truncate -s 300M disk; mkfs.xfs -q disk; mkdir xfs");
    let script = format!("mount -o loop disk xfs; {}; echo then; {}", run(". copy"), run("."));
    assert_eq!(with_mounts(&lab, &script), "then\n1\n");
}
