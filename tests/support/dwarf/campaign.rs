//! Whole campaigns on the programs of the zoo.

use crate::support::Lab;

/// Asserts that under 2% of the runs fail, and that faults in the main array corrupt the output.
pub fn reaches_the_main_array(compiler: &str, source: &str, rounds: u32, runs: usize, settings: &str) {
    let lab = Lab::new();
    lab.build(compiler, &format!("zoo/{source}"));
    lab.carolfi(&format!("run -i {runs} -j 2 --seed 1 --set keepLogs=none {settings} -- ./zoo {rounds}")).exits(0);
    let records = lab.runs("logs");
    let with = |outcome: &'static str| records.iter().filter(move |run| run["outcome"] == outcome);
    let is_array = |name: &str| name.ends_with("cells") || name == "values";
    let in_array = with("sdc").filter(|run| run["variable"].as_str().is_some_and(is_array)).count();
    let failed: Vec<_> = with("failed").collect();
    println!(
        "{compiler}: {} of {runs} failed; {in_array} of {} SDCs came from the array",
        failed.len(),
        with("sdc").count()
    );
    assert!(records.len() == runs && failed.len() * 50 < runs, "{compiler}: {failed:?}");
    assert!(in_array > 0, "{compiler}");
}
