//! What the report must not give away.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::json;

use crate::support::{Lab, made_up::MadeUp};

#[test]
fn the_page_holds_no_value_of_an_environment_variable() {
    let lab = Lab::new();
    let quote = "line 1, byte 1: expected \"hunter2\", found \"hunter3\"";
    let severity = json!({"unit": "bytes", "differences": 1, "first": quote});
    let places = [
        ("settings/launch/environment", json!([["TOKEN", "hunter2"]])),
        ("settings/launch/arguments", json!(["-c", "export TOKEN=hunter2; ./solver | cat"])),
        ("settings/launch/arguments", json!(["-genv", "TOKEN", "hunter2"])),
        ("settings/gdb/commands", json!(["set environment TOKEN hunter2"])),
        ("settings/setup_script", json!("TOKEN=hunter2 make")),
        ("settings/comparison/command", json!("TOKEN=hunter2 ./check")),
        ("failed_control", json!(format!("a run without a fault ended as sdc ({quote})"))),
    ];
    for (digit, (path, value)) in ('1'..).zip(places) {
        let campaign = MadeUp::new(digit, "s", "memory").with(1, "sdc", json!({"severity": severity}));
        campaign.set(path, value).write(&lab, "logs");
    }
    lab.carolfi("report").exits(0);
    let page = lab.read("stats/report.html");
    assert!(!page.contains("hunter"), "{page}");
    assert!(page.contains("ended as sdc (line 1, byte 1)") && page.contains("environment #2"), "{page}");
}

#[test]
fn the_page_and_its_figures_are_no_more_readable_than_the_results_or_the_source() {
    let lab = Lab::new();
    let fault = json!({"at_file": "a.c", "at_line": 1});
    let part = MadeUp::new('a', "s", "memory").with(1, "sdc", fault).write(&lab, "logs");
    let chmod = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    lab.write("a.c", "secret();").write("page.html", "").write("outcomes.svg", "");
    for private in [part.header(), part.runs(), lab.path("logs"), lab.path("a.c")] {
        let before = private.metadata().unwrap().permissions().mode();
        chmod(private.clone(), before & 0o700);
        chmod(lab.path("page.html"), 0o644);
        chmod(lab.path("outcomes.svg"), 0o644);
        lab.carolfi("report -o page.html --figures .").exits(0);
        for written in ["page.html", "outcomes.svg"] {
            assert_eq!(lab.path(written).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{private:?}");
        }
        chmod(private, before);
    }
}
