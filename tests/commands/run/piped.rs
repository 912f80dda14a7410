//! carolfi's own standard input, when it is a pipe.

use std::{
    fs,
    io::{self, Read, Write},
};

use crate::support::{CAROLFI, Lab, Ran, study::*};

/// With input, each of these faults changes the result of `filter.c`; without, none does.
const FILTER: &str = "--set onlyVariables=table --set injectAt=main --set bits=0-31 -- ./filter";

fn piped(lab: &Lab, producer: &str, arguments: &str) -> Ran {
    Ran::of(lab.command("sh").arg("-c").arg(format!("{producer} | \"$0\" {arguments}")).arg(CAROLFI))
}

#[test]
fn piped_input_reaches_every_run_however_late_it_comes() {
    let lab = Lab::with("cc -g -static", "defaults/filter.c");
    for (logs, engine, producer) in [
        ("native", "ptrace", "seq 100000"),
        ("gdb", "gdb", "seq 1000"),
        ("late", "ptrace", "(sleep 1.5; seq 500; sleep 1.5; seq 501 1000)"),
    ] {
        piped(&lab, producer, &format!("run -i 4 --engine {engine} --logs {logs} {FILTER}")).exits(0);
        assert_eq!(count(&lab, logs, "sdc"), 4, "{logs}");
    }
    let gold = |logs| header(&parts(&lab, logs)[0])["sections"][0]["gold_sha256"].clone();
    assert!(gold("late") == gold("gdb") && gold("late") != gold("native"));
}

#[test]
fn a_resume_has_the_stored_input_and_refuses_another() {
    let lab = Lab::with("cc -g -static", "defaults/filter.c");
    piped(&lab, "seq 1000", &format!("run -i 2 {FILTER}")).exits(0);
    lab.carolfi(&format!("run -i 3 --resume {FILTER}")).exits(0);
    piped(&lab, "seq 1000", &format!("run -i 4 --resume {FILTER}")).exits(0);
    piped(&lab, "seq 999", &format!("run -i 5 --resume {FILTER}")).exits(2).says("the standard input");
    assert_eq!(count(&lab, "logs", "sdc"), 4);
    lab.carolfi(&format!("replay {}", text(&records(&lab, "logs")[0], "id"))).exits(0).says("sdc");
}

#[test]
fn an_endless_input_is_cut_where_the_program_has_had_enough() {
    let lab = Lab::new();
    piped(&lab, "yes", "run -i 2 --set faultSite=register -- head -n 100000").exits(0);
    let part = &parts(&lab, "logs")[0];
    assert_eq!(fs::read(part.gold(text(&header(part)["sections"][0], "gold_sha256"))).unwrap().len(), 200_000);
}

#[test]
fn a_pipe_that_the_program_never_reads_neither_blocks_nor_loses_a_byte() {
    let lab = study("[one]\n");
    for waiting in ["", "the next line of a loop\n"] {
        let (mut reader, mut writer) = io::pipe().unwrap();
        writer.write_all(waiting.as_bytes()).unwrap();
        Ran::of(command(&lab, "-c a.conf -i 2").stdin(reader.try_clone().unwrap())).exits(0);
        writer.write_all(b".").unwrap();
        let mut left = [0; 64];
        let length = reader.read(&mut left).unwrap();
        assert_eq!(left[..length], *format!("{waiting}.").as_bytes());
    }
}
