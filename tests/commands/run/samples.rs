//! The samples, run from their configurations as the comments in those say.

use serde_json::Value;

use crate::support::{Lab, Ran, chance::assert_rate, project};

fn checkout() -> Lab {
    let lab = Lab::new();
    Ran::of(lab.command("cp").arg("-r").args([project("sample-code"), project("confs")]).arg(".")).exits(0);
    Ran::of(lab.command("rm").args(["-rf", "sample-code/build"])).exits(0);
    lab
}

fn campaign(lab: &Lab, name: &str, options: &str) -> Vec<Value> {
    lab.carolfi(&format!("-c confs/{name}.conf --seed 1 --logs {name} {options}")).exits(0);
    lab.runs(name)
}

fn count(runs: &[Value], outcome: &str) -> usize {
    runs.iter().filter(|run| run["outcome"] == outcome).count()
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn each_configuration_builds_its_sample_and_injects_faults() {
    let lab = checkout();
    let mut all = vec![];
    for (name, iterations, sections) in [("quicksort", 4, 5), ("matmul", 20, 2), ("heat", 20, 2)] {
        let runs = campaign(&lab, name, &format!("-i {iterations}"));
        assert_eq!((runs.len(), count(&runs, "failed")), (iterations * sections, 0), "{name}");
        all.extend(runs);
    }
    assert_rate("masked faults", count(&all, "masked"), all.len(), 0.2..=0.8);
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn the_hardened_sample_detects_what_corrupts_the_plain_one() {
    let lab = checkout();
    // Most of the other memory is that of system libraries, where it would take many more runs to see a difference.
    let [plain, hardened] = [("nbody-plain", "bodies"), ("nbody-hardened", "bodies,twin")]
        .map(|(name, variables)| campaign(&lab, name, &format!("-i 160 --set onlyVariables={variables}")));
    assert_eq!(count(&plain, "detected"), 0);
    assert_rate("SDCs of the plain sample", count(&plain, "sdc"), 160, 0.5..=1.0);
    assert_rate("detections", count(&hardened, "detected"), 160, 0.9..=1.0);
    lab.carolfi("compare ./nbody-plain ./nbody-hardened --outcome sdc").exits(0).says("verdict: better");
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn the_tutorials_study_runs_from_its_configuration_to_its_pack() {
    let lab = checkout();
    lab.carolfi("-c confs/study.conf -i 4").exits(0);
    let rows = lab.carolfi("stats --by program,tag:opt,model --format json").exits(0).json();
    assert_eq!(rows["groups"].as_array().unwrap().len(), 40);
    lab.carolfi("report --outcome sdc --figures stats/figures").exits(0);
    assert!(lab.read("stats/figures/outcomes.svg").contains("matmul"));
    lab.carolfi("compare logs/nbody logs/nbody-hardened --outcome sdc").exits(0).says("all 10 pairs");
    lab.carolfi("pack -o study.tar.gz").exits(0).says("sample-code/build/O2/nbody-hardened");
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn a_carol_fi_configuration_runs_on_what_the_quicksort_makefile_builds() {
    let lab = checkout();
    let folder = lab.path("built").display().to_string();
    Ran::of(lab.command("make").args(["-C", "sample-code/quicksort", &format!("DIR={folder}")])).exits(0);
    let legacy = std::fs::read_to_string(project("tests/fixtures/legacy/quicksort.conf")).unwrap();
    lab.write("confs/legacy.conf", legacy.replace("/tmp/quicksort", &folder));
    let runs = campaign(&lab, "legacy", "-i 2");
    assert_eq!((runs.len(), count(&runs, "failed")), (10, 0));
}
