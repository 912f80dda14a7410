//! The heat maps, and the charts by bit.

use serde_json::{Value, json};

use super::{found, holds, report};
use crate::support::{Lab, made_up::MadeUp};

pub fn fault(buffer: &str, value_type: &str, bytes: usize, bit: usize, critical: bool) -> Value {
    json!({
        "variable": buffer, "member": buffer, "value_type": value_type, "before": "00".repeat(bytes), "bits": [bit],
        "critical": critical,
    })
}

pub fn network() -> MadeUp {
    MadeUp::new('a', "net", "exposed").set("settings/comparison/critical_lines", json!("^label"))
}

/// Each cell's height and colour, and what it says.
fn cells(svg: &str) -> Vec<String> {
    let tidy = |cell: &String| cell.replace(r#"" fill=""#, " ").replace(r#""><title>"#, " ");
    found(svg, r#"height="([\d.]+" fill="[^"]+"><title>bit[^,]+)"#).iter().map(tidy).collect()
}

#[test]
fn a_cell_shows_its_rate_and_its_runs_and_types_are_never_added_up() {
    let lab = Lab::new();
    network()
        .with(15, "sdc", fault("fc10", "float32", 4, 30, true))
        .with(5, "sdc", fault("fc10", "float32", 4, 30, false))
        .with(1, "masked", fault("fc2", "float32", 4, 0, false))
        .with(10, "masked", fault("<b>steps", "int32", 4, 30, false))
        .write(&lab, "logs");
    let page = report(&lab, "--figures .");
    holds(
        &page,
        &["48.4% of the faults caused a critical SDC", "Critical SDC rate by buffer and bit", "match ^label."],
    );
    let svg = lab.read("net-heatmap.svg");
    let (one, all, none) = ("2.4 #dfe3e8 bit 0: 0 of 1", "8.4 #3a0d08 bit 30: 20 of 20", "5 #dfe3e8 bit 30: 0 of 10");
    assert_eq!(cells(&svg), [one, all, one, all, none]);
    assert_eq!(found(&svg, r#""end">(.*?)<"#), ["fc2", "fc10", "(all)", "&lt;b&gt;steps"]);
    assert_eq!(found(&svg, ">(mantissa|exponent|sign)<"), ["mantissa", "exponent", "sign"]);
    assert_eq!(cells(&lab.read("net-heatmap-critical.svg"))[1], "8.4 #8c2410 bit 30: 15 of 20");
    holds(&lab.read("net-bits.svg"), &["Outcomes by bit of float32", "28, SDC 100.0%"]);
    assert!(!lab.read("net-bits-int32.svg").contains("SDC"));
}

#[test]
fn hundreds_of_buffers_share_rows_and_lose_no_fault() {
    let lab = Lab::new();
    let with_buffer = |so_far: MadeUp, index| so_far.with(1, "sdc", fault(&format!("w{index}"), "int8", 1, 7, false));
    (0..300).fold(network(), with_buffer).write(&lab, "logs");
    report(&lab, "--figures .");
    let svg = lab.read("net-heatmap.svg");
    assert_eq!(cells(&svg).len(), 50);
    holds(&svg, &["(252 more)", "252 of 252", "300 of 300"]);
}

#[test]
fn the_methods_speak_of_buffers_and_marked_windows() {
    let lab = Lab::new();
    let marked = network().set("baseline/seconds_in_window", json!(0.02)).set("window_end", json!(0.02));
    marked.set("settings/population/variables/only", json!(["fc*"])).with(1, "masked", json!({})).write(&lab, "logs");
    holds(
        &report(&lab, ""),
        &[
            "took 1.00 s, 0.0200 s of it in the windows",
            "uniformly from the marked windows",
            "exposed (only the buffers fc*).",
        ],
    );
}
