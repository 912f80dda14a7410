//! `compare` on real programs that only look more reliable.

use crate::support::Lab;

/// The true ratio is 1, which a sound interval misses now and then. So the test allows for that, and still fails far
/// from the ratio of the rates.
#[test]
#[ignore = "needs 480 injections; run by make test-all"]
fn padding_lowers_the_sdc_rate_but_not_the_expected_sdcs() {
    let lab = Lab::new();
    lab.build("cc -g -O1", "padded.c");
    for padding in ["none", "sleep", "spin", "memory"] {
        lab.carolfi(&format!("run -i 120 --seed 1 --set faultSite=memory --logs {padding} -- ./padded {padding}"))
            .exits(0);
    }
    for padding in ["sleep", "spin", "memory"] {
        let sdc = &lab.carolfi(&format!("compare none {padding} --format json")).exits(0).json()["verdicts"]["sdc"];
        let number = |path| sdc.pointer(path).unwrap().as_f64().unwrap();
        assert!(number("/b/rate") < 0.6 * number("/a/rate"), "{padding}: {sdc}");
        assert!(number("/ratio/high") > 0.8 && number("/ratio/low") < 1.25, "{padding}: {sdc}");
    }
}
