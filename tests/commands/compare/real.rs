//! `compare` on real programs that only look more reliable.

use crate::support::{Lab, chance::assert_rate};

const RUNS: usize = 120;

/// The expected SDCs are truly equal, so a padding's rate must be lower by as much as its exposure is higher.
#[test]
#[ignore = "needs 480 injections; run by make test-all"]
fn padding_lowers_the_sdc_rate_but_not_the_expected_sdcs() {
    let lab = Lab::new();
    lab.build("cc -g -O1", "padded.c");
    for padding in ["none", "sleep", "spin", "memory"] {
        lab.carolfi(&format!("run -i {RUNS} --seed 1 --set faultSite=memory --logs {padding} -- ./padded {padding}"))
            .exits(0);
    }
    for padding in ["sleep", "spin", "memory"] {
        let sdc = &lab.carolfi(&format!("compare none {padding} --format json")).exits(0).json()["verdicts"]["sdc"];
        let number = |path: &str| sdc.pointer(path).unwrap().as_f64().unwrap();
        let exposure = |side| number(&format!("/{side}/expected/value")) / number(&format!("/{side}/rate"));
        let factor = exposure("b") / exposure("a");
        println!("{padding}: {factor:.2} times the exposure, {sdc}");
        // It is truly 8, but rests on the times of two campaigns, between which the machine's speed may change.
        assert!((2.0..32.0).contains(&factor), "{padding}: {sdc}");
        assert_rate("SDCs without padding", number("/a/count") as usize, RUNS, 0.8..=1.0);
        assert_rate(padding, number("/b/count") as usize, RUNS, 0.0..=0.2);
        let ratio = factor * number("/b/rate") / number("/a/rate");
        assert!((number("/ratio/value") / ratio - 1.0).abs() < 1e-6, "{padding}: {sdc}");
    }
}
