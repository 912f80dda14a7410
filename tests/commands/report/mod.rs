//! `carolfi report`.

mod bits;
mod browser;
mod figures;
mod headlines;
mod page;
mod privacy;
mod suite;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Lab, made_up::MadeUp};

const MODELS: [&str; 5] = ["single", "double", "random", "zero", "lsb"];

fn report(lab: &Lab, arguments: &str) -> String {
    lab.carolfi(&format!("report {arguments}")).exits(0);
    lab.read("stats/report.html")
}

#[track_caller]
fn holds(page: &str, texts: &[&str]) {
    for text in texts {
        assert!(page.contains(text), "no {text:?} in:\n{page}");
    }
}

/// What the first group of a pattern matches, each time.
fn found(text: &str, pattern: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// One experiment of a suite, in a campaign of its own. `number` must differ from that of every other.
fn experiment(number: usize, section: &str, program: &str, model: &str) -> MadeUp {
    let mut campaign = MadeUp::new('a', section, "variable")
        .set("settings/launch/program", json!(program))
        .set("settings/population/model", json!(model));
    campaign.header["campaign"] = json!(format!("{number:08x}-0000-4000-8000-000000000000"));
    campaign.header["started"] = json!({"time": format!("2026-01-01T00:{:02}:{:02}+00:00", number / 60, number % 60)});
    campaign
}

/// Adds `runs` runs, of which `sdcs` are SDCs and the rest masked.
fn with_sdcs(campaign: MadeUp, sdcs: usize, runs: usize, mut fields: Value) -> MadeUp {
    fields["model"] = campaign.header["sections"][0]["settings"]["population"]["model"].clone();
    campaign.with(sdcs, "sdc", fields.clone()).with(runs - sdcs, "masked", fields)
}
