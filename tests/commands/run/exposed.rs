//! `faultSite = exposed`.

use std::fs;

use serde_json::Value;

use super::reach::{campaign, text};
use crate::support::{Lab, Ran, chance::assert_rate, project};

/// Each with its type and its bits. `tied` has the memory of `fc.weight`.
const BUFFERS: [(&str, &str, u32); 5] = [
    ("fc.weight", "float32", 3840),
    ("view", "float64", 1920),
    ("brain", "bfloat16", 480),
    ("half", "float16", 480),
    ("bytes", "int8", 480),
];

fn bit(run: &Value) -> u64 {
    run["bits"][0].as_u64().unwrap()
}

#[test]
fn faults_fall_by_size_on_the_elements_that_their_records_name() {
    let lab = Lab::with("cc -O2", "marks/buffers.c");
    let runs = campaign(&lab, "ptrace", 160, "faultSite=exposed", "./buffers");
    for run in &runs {
        let printed = lab.read(&format!("logs/{}", text(run, "output")));
        assert_eq!(printed, format!("{} {:x}\ndone\n", text(run, "expression"), 1_u64 << bit(run)));
        assert!((6000..8400).contains(&run["population_bits"].as_u64().unwrap()), "{run}");
    }
    let all: u32 = BUFFERS.iter().map(|(.., bits)| bits).sum();
    for (name, value_type, bits) in BUFFERS {
        let own = Vec::from_iter(runs.iter().filter(|run| run["variable"] == name));
        let share = f64::from(bits) / f64::from(all);
        assert_rate(name, own.len(), runs.len(), share..=share);
        assert!(own.iter().all(|run| run["value_type"] == value_type && run["member"] == name), "{own:?}");
    }
    lab.carolfi(&format!("replay {}", text(&runs[0], "id"))).exits(0).says(text(&runs[0], "expression"));
}

#[test]
fn bits_know_each_type_of_element() {
    let lab = Lab::with("cc -O2", "marks/buffers.c");
    let runs = campaign(&lab, "ptrace", 60, "faultSite=exposed bits=exponent onlyVariables=b*,half", "./buffers");
    for run in &runs {
        let exponent = if run["variable"] == "brain" { 7..=14 } else { 10..=14 };
        assert!(exponent.contains(&bit(run)) && run["population_bits"] == 30 * (8 + 5), "{run}");
    }
    assert!(runs.iter().any(|run| bit(run) < 10) && runs.iter().any(|run| run["variable"] == "half"));
}

#[test]
fn a_campaign_that_could_not_reach_its_buffers_is_refused() {
    let lab = Lab::with("cc -O2", "marks/buffers.c");
    let refusal = |keys: &str, mode: &str| lab.carolfi(&format!("run -i 4 {keys} -- ./buffers {mode}")).exits(2);
    let exposed = "--set faultSite=exposed";
    refusal(exposed, "none").says("exposes no buffer");
    refusal(exposed, "overlapping").says("`sliding` is a view that may overlap itself");
    refusal(exposed, "shared").says("`mapped` is not all in the program's private memory");
    refusal(&format!("{exposed} --set onlyVariables=weight"), "")
        .says("none of the program's buffers")
        .says("`fc.weight`");
    refusal(&format!("{exposed} --set onlyMembers=view"), "").says("onlyVariables");
    refusal(&format!("{exposed} --engine gdb"), "").says("needs the ptrace engine");
    refusal("", "").says("no debug information").says("set faultSite = exposed");
}

#[test]
fn a_stuck_bit_ends_with_its_buffer() {
    let lab = Lab::with("cc -g -O1", "marks/reused.c");
    let runs = campaign(&lab, "ptrace", 4, "faultSite=exposed faultModel=stuck1", "./reused");
    assert!(runs.iter().all(|run| run["outcome"] == "masked"), "{runs:#?}");
}

#[test]
fn the_bytecode_that_only_a_campaign_imports_is_not_judged() {
    let lab = Lab::new();
    Ran::of(lab.command("cp").arg("-r").arg(project("python/carolfi")).arg(".")).exits(0);
    let _ = fs::remove_dir_all(lab.path("carolfi/__pycache__"));
    lab.write("main.py", "import carolfi\ndata = bytearray(8)\ncarolfi.expose('data', data)\nprint(data)\n");
    let mut check = lab.carolfi_command("check -i 1 --set faultSite=register -- /usr/bin/python3 main.py");
    let checked = Ran::of(check.env_remove("PYTHONDONTWRITEBYTECODE")).exits(0);
    assert!(!checked.stdout.contains(".pyc"), "{}", checked.stdout);
}
