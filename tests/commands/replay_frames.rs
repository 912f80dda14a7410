//! Where `replay --gdb` opens, and which sources `report` lists, for C++ as it is really built.

use std::fs;

use crate::support::{Lab, Ran, project};

/// GDB has no pretty-printers, and so no `operator[]`.
fn in_gdb(lab: &Lab, options: &str, commands: &str) -> Ran {
    let _ = fs::remove_dir_all(lab.path("logs"));
    lab.write(".gdbinit", "set auto-load off\n").write("commands", commands);
    lab.carolfi(&format!("run -i 1 --set injectAt=step {options} -- ./nested")).exits(0);
    let mut replay = lab.carolfi_command(&format!("replay {} --gdb", lab.runs("logs")[0]["id"]));
    Ran::of(replay.env("HOME", lab.path("")).stdin(fs::File::open(lab.path("commands")).unwrap()))
}

#[test]
fn gdb_opens_in_the_variables_frame_though_it_is_inlined_or_a_template_in_a_worker_thread() {
    let lab = Lab::with("g++ -g -O1 -pthread", "nested.cpp");
    let level = "printf \"<%d>\\n\", level\n";
    for site in ["variable", "memory"] {
        for (variable, value, expected) in [("in_inlined", 21, "<2>"), ("in_template", 11, "<1>")] {
            let options = format!("--set faultSite={site} --set onlyVariables={variable} --set bits=0");
            in_gdb(&lab, &options, level).says(&format!("{variable}:\n$1 = {value}\n")).says(expected);
        }
    }
}

#[test]
fn gdb_prints_and_watches_an_element_of_a_container() {
    let lab = Lab::with("g++ -g -O0 -pthread", "nested.cpp");
    let ran = in_gdb(
        &lab,
        "--set onlyVariables=grid --set bits=sign --set onlyMembers=cells",
        "awatch -l *$fault\ncontinue\n",
    );
    ran.says("grid.cells[0]:\n$1 = -1\n$fault = (double *) 0x").says("Value = -1");
}

#[test]
fn gdb_prints_an_element_that_the_frames_language_spells_otherwise() {
    let lab = Lab::new();
    let source = "subroutine step()\nend\nprogram p\nreal(8) :: a(3, 2)\na = 1\ncall step()\nprint *, a\nend\n";
    Ran::of(lab.write("a.f90", source).command("gfortran").args(["-g", "a.f90", "-o", "nested"])).exits(0);
    in_gdb(&lab, "--set onlyVariables=a --set bits=sign", "").says("]:\n$1 = -1\n");
}

#[test]
fn the_report_lists_the_programs_own_source_from_where_it_was_compiled_and_after_a_move() {
    let lab = Lab::new();
    for folder in ["study/code/build/deep", "study/code/src", "study/runs"] {
        fs::create_dir_all(lab.path(folder)).unwrap();
    }
    fs::copy(project("tests/programs/lines.c"), lab.path("study/code/src/lines.c")).unwrap();
    let mut cc = lab.command("cc");
    cc.current_dir(lab.path("study/code/build/deep")).args(["-g", "../../src/lines.c", "-o", "../../../runs/lines"]);
    Ran::of(&mut cc).exits(0);
    let mut run = lab.carolfi_command("run -i 2 --set injectAt=step --set onlyVariables=word -- ./lines");
    Ran::of(run.current_dir(lab.path("study/runs"))).exits(0);
    let check = |logs: &str| {
        lab.carolfi(&format!("report {logs}")).exits(0);
        let page = lab.read("stats/report.html");
        assert!(page.contains("<h4>lines.c</h4>") && !page.contains("<h4>stdio.h") && !page.contains("Not found"));
        page
    };
    check("study/runs/logs");
    fs::remove_dir_all(lab.path("study/code/build")).unwrap();
    fs::rename(lab.path("study"), lab.path("moved")).unwrap();
    check("moved/runs/logs");

    let records = Ran::of(lab.command("find").args(["moved", "-name", "runs.jsonl"])).stdout;
    let at_file = regex::Regex::new(r#""at_file":"[^"]*""#).unwrap();
    let as_older = at_file.replace_all(&lab.read(records.trim()), r#""at_file":"/usr/include/stdio.h""#).into_owned();
    lab.write(records.trim(), as_older);
    assert!(check("moved/runs/logs").contains("own, and not shown: stdio.h"));
}
