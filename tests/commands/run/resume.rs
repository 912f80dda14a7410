//! Campaigns that are stopped, damaged and continued.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::{Background, Lab, Ran, study::*, wait_until};

#[test]
fn a_signalled_campaign_keeps_its_runs_and_resumes() {
    for (signal, status) in [(Signal::SIGINT, Some(130)), (Signal::SIGTERM, Some(143)), (Signal::SIGKILL, None)] {
        let (lab, campaign) = held_campaign("");
        assert_eq!(campaign.end_with(signal), status);
        assert_eq!(fs::read_dir(lab.path("tmp")).unwrap().count(), usize::from(signal == Signal::SIGKILL));
        lab.carolfi("stats").exits(0).says("incomplete");
        let before = records(&lab, "logs");
        fs::remove_file(lab.path("hold")).unwrap();
        Ran::of(&mut command(&lab, "-c a.conf --resume")).exits(0).says("resuming with 2 of 6");
        assert!(records(&lab, "logs").starts_with(&before));
        assert_whole(&lab, "logs", 1, 6);
        assert_nothing_left(&lab);
    }
}

#[test]
fn a_running_campaign_is_neither_resumed_nor_robbed_of_its_scratch() {
    let (lab, mut campaign) = held_campaign("");
    Ran::of(&mut command(&lab, "-c a.conf --resume")).exits(2).says("already running");
    fs::remove_file(lab.path("hold")).unwrap();
    assert!(campaign.0.wait().unwrap().success());
    assert_whole(&lab, "logs", 1, 6);
}

#[test]
fn a_larger_count_extends_a_campaign_and_a_smaller_is_refused() {
    let lab = study("[one]\n[two]\n");
    lab.carolfi("-c a.conf -i 3 --resume").exits(0).says("no such campaign");
    lab.carolfi("-c a.conf -i 5 --resume").exits(0);
    lab.carolfi("-c a.conf --resume").exits(0).says("10 of 10");
    lab.carolfi("-c a.conf -i 4 --resume").exits(2).says("cannot be shortened");
    assert_whole(&lab, "logs", 2, 5);
}

#[test]
fn whatever_has_changed_is_named() {
    let lab = study("[one]\ngoldFile = gold\n");
    Ran::of(lab.command("./oracle").args(["1", "gold"])).exits(0);
    lab.carolfi("-c a.conf -i 2 --seed 5").exits(0);
    let resume = |options: &str| lab.carolfi(&format!("-c a.conf -i 4 --resume {options}")).exits(2);
    resume("--set faultModel=zero").says("faultModel in [one]");
    resume("--seed 6").says("--seed (it was 5)");
    resume("--shard 1/2").says("--shard (it was 1/1)");
    lab.write("gold", "other");
    resume("").says("the gold");
    lab.build("cc -g -O1", "oracle.c");
    resume("").says("the program");
    lab.write("a.conf", lab.read("a.conf") + "[two]\n");
    resume("").says("the sections (they were one)");
    assert_whole(&lab, "logs", 1, 2);
}

#[test]
fn a_changed_input_is_named_and_any_other_change_shows_against_the_kept_gold() {
    let lab = study("[one]\nposExecScript = cat extra >> out; if [ -e flag ]; then echo more >> out; fi\n");
    lab.write("extra", "1\n").carolfi("-c a.conf -i 2").exits(0);
    lab.write("extra", "2\n").carolfi("-c a.conf -i 4 --resume").exits(2).says("the input").says("extra");
    lab.write("extra", "1\n").write("flag", "");
    lab.carolfi("-c a.conf -i 4 --resume").exits(2).says("changed since the campaign began");
    assert_eq!((&header(&parts(&lab, "logs")[0])["iterations"], recorded(&lab, "logs")), (&2.into(), 2));
}

#[test]
fn damaged_records_summaries_and_folders_are_brought_back_in_step() {
    let lab = study("[one]\nonlyVariables = unused, guard\n");
    lab.carolfi("-c a.conf -i 6 --seed 1").exits(0);
    let path = parts(&lab, "logs")[0].runs();
    lab.carolfi("-c a.conf -i 6 --seed 2").exits(0);
    let mut stored = fs::read(&path).unwrap();
    stored[10..40].fill(0);
    fs::write(&path, &stored[..stored.len() - 20]).unwrap();
    let first = header(&carolfi::store::layout::Part(path.parent().unwrap().into()));
    let own = run_folders(&lab, "logs").into_iter().filter(|f| f.to_str().unwrap().contains(text(&first, "campaign")));
    own.take(3).for_each(|folder| fs::remove_dir_all(folder).unwrap());
    lab.write("summary-carolfi.log", lab.read("summary-carolfi.log") + "[SUMMARY -- 20");
    lab.carolfi("-c a.conf --resume --seed 1").exits(0).says("torn").says("damaged").says("4 of 6");
    assert_whole(&lab, "logs", 2, 6);
}

#[test]
fn a_folder_that_cannot_be_written_stops_the_campaign_until_it_is_resumed() {
    let lab = study("[one]\n");
    fs::create_dir_all(lab.path("logs/one")).unwrap();
    lab.write("logs/one/crashes", "");
    lab.carolfi("-c a.conf -i 12 --seed 1").exits(2).says("cannot write").says("--resume");
    fs::remove_file(lab.path("logs/one/crashes")).unwrap();
    lab.carolfi("-c a.conf -i 12 --resume").exits(0);
    assert_whole(&lab, "logs", 1, 12);
}

#[test]
fn a_resume_asks_no_draw_that_has_missed() {
    let lab = Lab::with("cc -g -O0 -static -DROUNDS=300000", "balance/twentieth.c");
    let campaign = "-j 1 --set onlyVariables=vital -- ./twentieth";
    lab.carolfi(&format!("run -i 1 {campaign}")).exits(0);
    let misses = parts(&lab, "logs")[0].misses(0);
    assert!(!misses.exists());
    let endless = || Background::start(&mut lab.carolfi_command(&format!("run --resume -i 1000000 {campaign}")));
    let running = endless();
    wait_until("a draw has missed", || fs::read_to_string(&misses).is_ok_and(|lines| lines.contains("\"empty\"]\n")));
    running.end_with(Signal::SIGKILL);

    // Hardly any trial has so many late draws by itself.
    let made_up = (1..=1000).flat_map(|it| (0..200).map(move |draw| format!("[{it},{draw},\"late\"]\n")));
    fs::write(&misses, String::from_iter(made_up) + "[1,").unwrap();
    let before = recorded(&lab, "logs");
    let running = endless();
    wait_until("more runs are on record", || recorded(&lab, "logs") >= before + 3);
    running.end_with(Signal::SIGINT);
    let later = &records(&lab, "logs")[before..before + 3];
    assert!(later.iter().all(|run| run["late_draws"].as_u64() >= Some(200)), "{later:#?}");
}
