//! Members: what they are called, and the filters on them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::reach::{campaign, text};
use crate::support::{Lab, chance::*, made_up::MadeUp, stats::*};

fn members(records: &[Value]) -> String {
    Vec::from_iter(BTreeSet::from_iter(records.iter().map(|run| text(run, "member")))).join(" ")
}

/// Each run has the member of the first of these parts that its expression has. Says which members were met.
#[track_caller]
fn assert_members(records: &[Value], by_expression: &[(&str, &str)]) -> usize {
    for run in records {
        let expected = by_expression.iter().find(|(part, _)| text(run, "expression").contains(part));
        assert_eq!(text(run, "member"), expected.map_or(text(run, "variable"), |(_, member)| member), "{run:#}");
    }
    members(records).split(' ').count()
}

#[track_caller]
fn assert_same_under_gdb(lab: &Lab, native: &[Value], keys: &str, command: &str) {
    let names = |run: &Value| (run["expression"].clone(), run["member"].clone());
    let under_gdb = campaign(lab, "gdb", 20, keys, command);
    assert_eq!(Vec::from_iter(under_gdb.iter().map(names)), Vec::from_iter(native[..20].iter().map(names)));
}

#[test]
fn one_object_under_two_names_is_ranked_by_its_arrays() {
    let lab = Lab::with("c++ -g", "members.cpp");
    campaign(&lab, "ptrace", 100, "faultSite=memory injectAt=step", "./members");
    let all = stats(&lab, "logs --by member");
    let group = |name| all["groups"].as_array().unwrap().iter().find(|group| group["member"] == name).unwrap();
    assert_eq!(all["groups"][0]["name"], "Mesh::energy");
    assert_eq!(group("Mesh::spare")["failures"]["count"], 0);
    lab.carolfi("stats logs --by variable").exits(0).says("--by member");
    lab.carolfi("report logs -o page.html --figures figures").exits(0);
    assert!(lab.read("page.html").contains("Mesh::energy"));
    assert!(lab.read("figures/members-members.svg").contains("Mesh::energy"));
    assert!(lab.read("figures/members-variables.svg").contains("mesh"));
}

#[test]
fn c_structs_are_named_by_tag_typedef_or_declaration_in_both_engines() {
    let expected = [
        ("cells", "Grid::cells"),
        ("whole", "Grid::whole"),
        ("range.low", "Grid::range::low"),
        ("stamp", "Grid::stamp"),
        ("flag", "Grid::flag"),
        ("mode", "Grid::mode"),
        ("mass", "particle::mass"),
        (">id", "particle::id"),
        ("steps", "state::steps"),
    ];
    let keys = "injectAt=ready onlyFunctions=ready";
    for compiler in ["clang -g", "cc -g"] {
        let lab = Lab::with(compiler, "members/kinds.c");
        // The seed alone decides these faults.
        let records = campaign(&lab, "ptrace", 120, &format!("{keys} skipMembers=plain,grid,particles"), "./kinds");
        assert_eq!(assert_members(&records, &expected), expected.len());
        if compiler.starts_with("cc") {
            assert_same_under_gdb(&lab, &records, &format!("{keys} skipMembers=plain,grid,particles"), "./kinds");
        }
    }
}

#[test]
fn fields_of_the_standard_library_and_of_closures_are_no_members() {
    let lab = Lab::with("c++ -g", "members/objects.cpp");
    let keys = "injectAt=ready onlyFunctions=main onlyVariables=model,hidden,closure,count";
    let records = campaign(&lab, "ptrace", 200, keys, "./objects");
    let (values, others): (Vec<_>, Vec<_>) =
        records.iter().cloned().partition(|run| run["expression"] == "model.value");
    let base = |run: &Value| if run["before"] == "01000000" { "physics::Left::value" } else { "physics::Right::value" };
    assert!(values.iter().all(|run| run["member"] == base(run)), "{values:#?}");
    assert_eq!(members(&values), "physics::Left::value physics::Right::value");
    let expected = [
        ("field.data", "physics::Field::data"),
        ("heat", "physics::Cell::heat"),
        ("cell", "physics::Model::cell"),
        ("shared", "physics::Model::shared"),
        ("bounds", "physics::Model::bounds"),
        ("origin", "physics::Model::origin"),
        ("mark", "Hidden::mark"),
        ("_vptr", "Hidden::_vptr"),
    ];
    assert_eq!(assert_members(&others, &expected), expected.len() + ["closure", "physics::Model::count"].len());
    let keys = "injectAt=ready onlyFunctions=main onlyVariables=model,hidden";
    assert_same_under_gdb(&lab, &campaign(&lab, "ptrace", 20, keys, "./objects"), keys, "./objects");
}

#[test]
fn fortran_and_rust_have_members() {
    let lab = Lab::with("gfortran -g", "members/derived.f90");
    let records = campaign(&lab, "ptrace", 20, "injectAt=ready onlyFunctions=ready onlyMembers=mesh::*", "./derived");
    assert_eq!(members(&records), "mesh::energy mesh::steps");
    let records = campaign(&lab, "ptrace", 3, "faultSite=memory injectAt=ready onlyMembers=steps", "./derived");
    assert!(records.iter().all(|run| run["population_bits"] == 32 && run["outcome"] == "sdc"), "{records:#?}");

    lab.build("rustc -g", "members/structs.rs");
    let records = campaign(&lab, "ptrace", 20, "injectAt=ready onlyFunctions=ready onlyMembers=Mesh::*", "./structs");
    assert_eq!(members(&records), "structs::Mesh::bounds structs::Mesh::energy");
    let records = campaign(&lab, "ptrace", 5, "faultSite=memory injectAt=ready onlyMembers=radius", "./structs");
    assert_eq!(members(&records), "structs::Shape::Circle::radius");
    assert_eq!(records[0]["population_bits"], 2 * 64);
}

#[test]
fn a_filter_keeps_exactly_the_bits_of_its_members() {
    let lab = Lab::with("cc -g", "members/kinds.c");
    let run = |runs, keys: &str| {
        campaign(&lab, "ptrace", runs, &format!("faultSite=memory injectAt=ready {keys}"), "./kinds")
    };
    let bits = |records: &[Value]| records[0]["population_bits"].as_u64().unwrap();
    let ids = run(100, "onlyMembers=particle::id");
    assert_eq!((bits(&ids), &*members(&ids)), (1000 * 32, "particle::id"));
    assert!(ids.iter().all(|run| run["outcome"] == "sdc"));
    let index = |run: &Value| text(run, "expression").split(['[', ']']).nth(1).unwrap().parse::<f64>().unwrap();
    assert_uniform(ids.iter().map(|run| index(run) / 1000.0), 0.0);
    assert_uniform(ids.iter().map(|run| run["bits"][0].as_f64().unwrap() / 32.0), 0.25);
    assert_eq!(bits(&run(1, "")) - bits(&run(1, "skipMembers=id")), 1000 * 32);
    let modes = run(5, "onlyMembers=mode");
    assert_eq!((bits(&modes), &*members(&modes)), (5, "Grid::mode"));

    // `alias` is nearer to the array than the field is.
    let cells = run(5, "onlyMembers=cells");
    assert_eq!((bits(&cells), &*members(&cells)), ((1001 + 1) * 64, "Grid::cells"));
    let aliased = run(10, "onlyVariables=alias");
    assert!(aliased.iter().all(|run| run["variable"] == "alias" && run["member"] == "Grid::cells"), "{aliased:#?}");
    assert_eq!(bits(&run(1, "onlyVariables=alias skipMembers=cells")), 64);
}

#[test]
fn many_small_blocks_are_all_reached() {
    let lab = Lab::with("cc -g", "members/blocks.c");
    let run = |runs, keys: &str| {
        campaign(&lab, "ptrace", runs, &format!("faultSite=memory injectAt=ready {keys}"), "./blocks 2001")
    };
    assert_eq!(run(1, "onlyVariables=store")[0]["population_bits"], (2 + 2001 * 4 + 4 * 3) * 64);
    let weights = run(50, "onlyMembers=weight");
    assert_eq!((&weights[0]["population_bits"], &*members(&weights)), (&json!(2001 * 64), "node::weight"));
    let before = |run: &Value| f64::from_le_bytes(hex::decode(text(run, "before")).unwrap().try_into().unwrap());
    assert_uniform(weights.iter().map(|run| before(run) / 2001.0), 0.0);
    let unfiltered = members(&run(runs_to_meet(2, 0.05), ""));
    assert!(unfiltered.contains("node::weight") && unfiltered.contains("store::rows"), "{unfiltered}");
}

#[test]
fn iterators_hide_nothing_of_a_deque_and_a_stale_pointer_names_nothing() {
    let lab = Lab::with("c++ -g", "members/stale.cpp");
    let run = |runs, keys: &str| {
        campaign(&lab, "ptrace", runs, &format!("faultSite=memory injectAt=ready {keys}"), "./stale")
    };
    let queued = run(10, "onlyMembers=waiting bits=mantissa");
    assert!(queued.iter().all(|run| run["value_type"] == "double"), "{queued:#?}");
    assert!(run(1, "onlyMembers=waiting")[0]["population_bits"].as_u64().unwrap() > 1000 * 64);
    assert_eq!(run(1, "onlyVariables=late injectHit=2")[0]["population_bits"], 64);
}

#[test]
fn a_pattern_that_can_match_nothing_is_refused() {
    let lab = Lab::with("cc -g", "members/kinds.c");
    let refuses = |keys, why| drop(lab.carolfi(&format!("run -i 1 {keys} -- ./kinds")).exits(2).says(why));
    refuses(
        "--set onlyMembers=Grid::cell",
        "`Grid::cell` matches none of the program's members; the nearest is `Grid::cells`",
    );
    refuses("--set skipMembers=mas --engine gdb", "the nearest is `mass`");
    refuses("--set onlyMembers=tv_sec", "matches none");
    // All of it lies in members further in.
    refuses("--set skipMembers=Grid::range", "the nearest is `Grid::range::low`");
    refuses("--set 'skipMembers=*'", "skipMembers leaves nothing");
    refuses("--set onlyMembers=mass --set faultSite=register", "onlyMembers");
}

#[test]
fn namesakes_stay_apart_and_older_records_go_by_their_variable() {
    let lab = Lab::new();
    let hit = |variable, member, line| json!({"variable": variable, "member": member, "file": "a.c", "line": line});
    let new = MadeUp::new('1', "solver", "variable").with(3, "sdc", hit("i", "i", 4)).with(2, "sdc", hit("i", "i", 9));
    new.with(2, "sdc", hit("mesh", "Mesh::e", 1)).with(2, "sdc", hit("this", "Mesh::e", 2)).write(&lab, "new");
    assert_eq!(groups(&lab, "new --by member"), ["Mesh::e=4", "i (a.c:4)=3", "i (a.c:9)=2"]);
    let old = MadeUp::new('2', "solver", "variable").with(3, "sdc", json!({"variable": "mesh"}));
    old.in_format_1().write(&lab, "old");
    assert_eq!(groups(&lab, "old --by member"), ["mesh=3"]);
    lab.carolfi("stats old --by member").exits(0).says("3 runs are from before members were recorded");
}

#[test]
fn the_statement_is_never_a_system_headers() {
    let records = campaign(
        &Lab::with("cc -g", "members/credited.c"),
        "ptrace",
        10,
        "faultSite=register onlyFunctions=work",
        "./credited",
    );
    assert!(records.iter().all(|run| text(run, "at_file").ends_with("credited.c")), "{records:#?}");
    assert!(records.iter().any(|run| run["at_line"] == 6), "{records:#?}");
}
