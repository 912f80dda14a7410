//! Real campaigns, from the first fault to the verdict.

use crate::support::{Lab, Ran, project};

fn campaign(lab: &Lab, logs: &str, runs: u32, rest: &str) {
    lab.carolfi(&format!("run -i {runs} --seed 1 --logs {logs} --set faultSite=memory {rest}")).exits(0);
}

#[test]
fn the_hardened_sample_is_better_for_sdcs_and_the_report_says_what_needed_it() {
    let lab = Lab::new();
    std::fs::create_dir_all(lab.path("project/build")).unwrap();
    std::fs::copy(project("sample-code/nbody/nbody.c"), lab.path("project/nbody.c")).unwrap();
    for flags in ["-o build/plain", "-o build/hardened -DHARDENED"] {
        let mut cc = lab.command("cc");
        Ran::of(cc.current_dir(lab.path("project")).args(["-g", "-O2", "nbody.c", "-lm"]).args(flags.split(' ')))
            .exits(0);
    }
    campaign(&lab, "plain", 80, "-- project/build/plain 8");
    campaign(&lab, "hardened", 120, "--set detectExitCode=77 -- project/build/hardened 8");
    lab.carolfi("compare plain hardened --outcome sdc --fail-if-worse").exits(0).says("verdict: better (sdc)");

    assert_eq!(crate::stats(&lab, "plain summary-carolfi.log hardened")["total"]["runs"], 200);
    lab.carolfi("report plain").exits(0);
    let page = lab.read("stats/report.html");
    for text in ["bodies (nbody.c:", "static void accelerate(", "--logs plain"] {
        assert!(page.contains(text), "no {text:?} in:\n{page}");
    }
}
