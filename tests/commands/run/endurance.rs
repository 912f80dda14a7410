//! Long campaigns on machines that kill them and fill up.

use std::{
    fs::{self, File},
    io,
    thread::sleep,
    time::Duration,
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, unshare},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::support::{Background, Lab, Ran, study::*, wait_until};

/// Its notices and errors go to the file `said`.
fn start(lab: &Lab, arguments: &str) -> Background {
    Background(command(lab, arguments).stderr(File::create(lab.path("said")).unwrap()).spawn().unwrap())
}

#[test]
#[ignore = "needs half a minute; run by make test-all"]
fn fifty_kills_lose_and_repeat_nothing() {
    let lab =
        study("[timed]\ncommand = ./oracle 10000000 out\ninjectAt =\nonlyFunctions = work\n[plain]\nshortcuts = off\n");
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut iterations = 0;
    for kill in 0..50 {
        // The campaign grows, so that each kill finds it at work on a machine of any speed.
        let before = recorded(&lab, "logs");
        iterations = iterations.max(before as u64 + 40);
        let mut campaign = start(&lab, &format!("-c a.conf -i {iterations} -j 2 --resume"));
        if kill % 3 != 0 {
            wait_until("a run is added", || {
                recorded(&lab, "logs") > before || campaign.0.try_wait().unwrap().is_some()
            });
        }
        sleep(Duration::from_micros(rng.random_range(0..if kill % 3 == 0 { 150_000 } else { 20_000 })));
        campaign.0.kill().unwrap();
        assert_eq!(campaign.code(), None, "it ended by itself: {}", lab.read("said"));
    }
    Ran::of(&mut command(&lab, &format!("-c a.conf -i {iterations} --resume"))).exits(0);
    assert_whole(&lab, "logs", 2, iterations);
    assert_nothing_left(&lab);
}

/// A small file system that only this thread and its children see.
struct Disk(std::path::PathBuf);

impl Disk {
    fn mount(lab: &Lab, name: &str) -> Self {
        let path = lab.path(name);
        fs::create_dir_all(&path).unwrap();
        unshare(CloneFlags::CLONE_NEWNS).expect("mounting needs root");
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
        mount(Some("tmpfs"), &path, Some("tmpfs"), MsFlags::empty(), Some("size=16m")).unwrap();
        Self(path)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = umount2(&self.0, MntFlags::MNT_DETACH);
    }
}

fn fill_in_mid_campaign(folder: &str) {
    let lab = study("[one]\n");
    let disk = Disk::mount(&lab, folder);
    let arguments = "-c a.conf -i 200 -j 2 --logs results/logs --resume";
    let mut campaign = start(&lab, arguments);
    wait_until("runs are on record", || recorded(&lab, "results/logs") >= 10);
    let mut filler = File::create(disk.0.join("filler")).unwrap();
    // Runs that end give their space back.
    while campaign.0.try_wait().unwrap().is_none() {
        io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
    }
    assert_eq!(campaign.code(), Some(2));
    assert!(["No space left", "is full"].iter().any(|words| lab.read("said").contains(words)), "{}", lab.read("said"));
    drop(filler);
    fs::remove_file(disk.0.join("filler")).unwrap();
    Ran::of(&mut command(&lab, arguments)).exits(0);
    assert_whole(&lab, "results/logs", 1, 200);
    assert_nothing_left(&lab);
}

#[test]
#[ignore = "needs root; run by make test-all"]
fn a_full_logs_disk_stops_the_campaign_until_it_is_resumed() {
    fill_in_mid_campaign("results");
}

#[test]
#[ignore = "needs root; run by make test-all"]
fn a_full_scratch_disk_is_never_blamed_on_a_fault() {
    fill_in_mid_campaign("tmp");
}

/// `benches/endurance.sh` shows the same for 100,000 runs, with their pace.
#[test]
#[ignore = "needs half a minute; run by make test-all"]
fn memory_and_descriptors_stay_flat() {
    const RUNS: usize = 3000;
    let lab = study("[one]\ncommand = ./oracle 300000 out\n");
    let mut campaign = Background::start(&mut command(&lab, &format!("-c a.conf -i {RUNS} -j 2")));
    let process = procfs::process::Process::new(campaign.0.id() as i32).unwrap();
    let mut early = (0, 0);
    let mut late = (0, 0);
    while campaign.0.try_wait().unwrap().is_none() {
        let peaks = if recorded(&lab, "logs") < RUNS / 3 { &mut early } else { &mut late };
        let kib = process.status().ok().and_then(|status| status.rssanon).unwrap_or(0);
        *peaks = (peaks.0.max(kib), peaks.1.max(process.fd_count().unwrap_or(0)));
        sleep(Duration::from_millis(100));
    }
    assert!(late.0 > 0 && late.0 < early.0 + 2048 && late.1 < early.1 + 32, "KiB and descriptors: {early:?}, {late:?}");
    assert_whole(&lab, "logs", 1, RUNS as u64);
}
