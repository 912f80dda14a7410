//! Exposed buffers of which the program uses only a copy.

use serde_json::json;

use crate::support::{Lab, Ran, project, stats::stats};

fn run(lab: &Lab, logs: &str, options: &str) -> Ran {
    let keys = "--set faultSite=exposed --set injectAt=step";
    lab.carolfi(&format!("run --logs {logs} {keys} {options} -- ./copied_weights")).exits(0)
}

#[test]
fn a_buffer_that_is_never_read_is_named_and_one_that_is_read_is_not() {
    const SAID: &str = "none of the 10 faults in fc.packed was ever read";
    let lab = Lab::with(&format!("cc -g -I '{}'", project("include").display()), "copied_weights.c");
    run(&lab, "copy", "-i 10 --set onlyVariables=fc.packed").says(SAID).says("computes with a copy");
    lab.carolfi("stats copy").exits(0).says(SAID);
    lab.carolfi("stats copy --fail-above sdc=50").exits(2).says("the program read none of the faults");
    lab.carolfi("report copy").exits(0);
    let page = lab.read("stats/report.html");
    assert!(page.contains(SAID) && page.contains("the program read none of them"), "{page}");

    let sound = run(&lab, "used", "-i 10 --set onlyVariables=fc.used --set bits=sign --set criticalLines=^sign");
    assert!(!sound.stderr.contains("a copy"), "{}", sound.stderr);
    let group = stats(&lab, "used --by variable,bit")["groups"][0].take();
    let found = json!([group["name"], group["type"], group["critical"]["count"]]);
    assert_eq!(found, json!(["fc.used / 31", "float32", 10]));
}
