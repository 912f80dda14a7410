//! Changes in mid-campaign, which must never pass for the faults' work.

use std::fs;

use crate::{study::*, support::Lab};

fn release(lab: &Lab) {
    fs::remove_file(lab.path("hold")).unwrap();
}

#[test]
fn a_program_rebuilt_in_mid_campaign_stops_it() {
    let (lab, mut campaign) = held_campaign("");
    release(lab.build("cc -g -O1", "oracle.c"));
    assert_eq!((campaign.code(), recorded(&lab, "logs")), (Some(2), 2));
}

#[test]
fn an_input_that_no_argument_names_stops_the_campaign_until_it_is_restored() {
    for engine in ["ptrace", "gdb"] {
        let keys = format!("engine = {engine}\nposExecScript = cat input >> out\nonlyVariables = unused\n");
        let (lab, mut campaign) = held_campaign(&keys);
        release(lab.write("input", "second\n"));
        assert_eq!((campaign.code(), recorded(&lab, "logs")), (Some(2), 2), "{engine}");
        lab.carolfi("-c a.conf --resume").exits(2).says("the input").says("/input");
        lab.write("input", "first\n").carolfi("-c a.conf --resume").exits(0);
        assert_eq!(count(&lab, "logs", "masked"), 6);
        let measured_again = records(&lab, "logs").iter().map(|run| run["window_end"].is_f64()).collect::<Vec<_>>();
        assert_eq!(measured_again, [false, false, true, true, true, true]);
    }
}

#[test]
fn an_input_that_is_saved_again_as_it_was_stops_nothing() {
    let (lab, mut campaign) = held_campaign("posExecScript = cat input >> out\nonlyVariables = unused\n");
    fs::rename(lab.write("copy", "first\n").path("copy"), lab.path("input")).unwrap();
    release(&lab);
    assert_eq!((campaign.code(), count(&lab, "logs", "masked")), (Some(0), 6));
}

#[test]
fn runs_that_a_failed_control_puts_in_doubt_are_set_aside_and_repeated() {
    let keys = "posExecScript = if [ -e flag ]; then echo more >> out; fi\nonlyVariables = unused\n";
    let (lab, mut campaign) = held_campaign(keys);
    release(lab.write("flag", ""));
    assert_eq!((campaign.code(), count(&lab, "logs", "sdc")), (Some(2), 0));
    assert!(fs::read_to_string(parts(&lab, "logs")[0].set_aside()).unwrap().contains(r#""outcome":"sdc""#));
    assert!(!lab.read("summary-carolfi.log").contains("SDC") && run_folders(&lab, "logs").len() <= 2);
    lab.carolfi("stats").says("a run without a fault ended as sdc");
    lab.carolfi("-c a.conf --resume").exits(2).says("changed since the campaign began");

    fs::remove_file(lab.path("flag")).unwrap();
    lab.carolfi("-c a.conf --resume").exits(0);
    assert_whole(&lab, "logs", 1, 6);
    lab.carolfi("stats").exits(0).says("were repeated");
}
