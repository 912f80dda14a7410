//! Cases on real file systems. `src/powercut/generated/` compares the models with them on generated workloads.

use crate::support::{Lab, Ran};

fn sh(lab: &Lab, script: &str) -> String {
    Ran::of(lab.command("sh").args(["-ec", script])).exits(0).stdout
}

/// Each script mounts in a namespace of its own, so that no mount outlives it.
fn with_mounts(lab: &Lab, script: &str) -> String {
    Ran::of(lab.command("unshare").args(["--mount", "sh", "-ec", script])).exits(0).stdout
}

#[test]
#[ignore = "needs root, loop devices, mkfs.btrfs and mkfs.xfs; run by make test-all"]
fn real_btrfs_keeps_a_synced_file_and_loses_an_earlier_rename_beside_it() {
    let lab = Lab::new();
    sh(&lab, "truncate -s 1G outer; mkfs.xfs -q -m reflink=1 outer; mkdir images live");
    // A commit may come between the two steps, so there are several tries. A clone of the image is atomic.
    let script = "mount -o loop outer images; truncate -s 300M images/disk; mkfs.btrfs -q images/disk >&2
        for try in 1 2 3 4 5 6 7 8; do
            mount -t btrfs -o loop images/disk live; mkdir live/$try; cd live/$try; echo d > data.tmp; sync -f .
            mv data.tmp data; : > done; sync done
            cd ../..; cp --reflink=always images/disk images/cut; umount live
            mount -t btrfs -o loop images/cut live; found=$(echo $(ls live/$try)); umount live; rm images/cut
            [ \"$found\" = 'data done' ] || break
        done; echo $found";
    assert_eq!(with_mounts(&lab, script), "data.tmp done\n");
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
