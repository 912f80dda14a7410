//! Our own records: shards, copies, damage, and export.

use std::{fs, process::Stdio};

use carolfi::{
    doubt::Doubt,
    fault::Fault,
    outcome::{self, Outcome},
    report::{
        comparison::{self, Comparison},
        page::{self, SourceSearch},
    },
    store::{
        format::record_line,
        read::{Results, find},
        record::{Header, record_of},
    },
    trial::{Finding, Injection, Origin, Trial},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use serde_json::json;

use crate::support::{
    CAROLFI, Lab,
    made_up::MadeUp,
    stats::{groups, stats},
};

fn campaign(digit: char) -> MadeUp {
    MadeUp::new(digit, "solver", "memory").with(4, "sdc", json!({})).with(8, "masked", json!({}))
}

fn keep_bytes(path: &std::path::Path, keep: impl Fn(usize) -> usize) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..keep(bytes.len())]).unwrap();
}

#[test]
fn shards_merge_and_a_shorter_copy_counts_once() {
    let lab = Lab::new();
    let whole = campaign('a');
    for (logs, shard) in [("one", "1/3"), ("nodes/two", "2/3"), ("nodes/three", "3/3")] {
        whole.write_shard(&lab, logs, shard);
    }
    MadeUp::new('a', "solver", "memory").with(4, "sdc", json!({})).write_shard(&lab, "copy", "1/3");
    let merged = stats(&lab, "copy one nodes one");
    assert_eq!((&merged["total"]["runs"], &merged["notes"]), (&json!(12), &json!([])));
}

#[test]
fn every_command_names_missing_and_unfinished_shards() {
    let lab = Lab::new();
    let whole = campaign('a');
    whole.write_shard(&lab, "logs", "1/4");
    keep_bytes(&whole.write_shard(&lab, "logs", "3/4").runs(), |length| length - 1);
    for command in ["stats", "runs", "report", "compare logs logs"] {
        let ran = lab.carolfi(command).exits(0).says("is torn");
        ran.says(
            "campaign aaaaaaaa is incomplete, with 5 of 12 runs; missing shards: 2/4, 4/4; unfinished shards: 3/4",
        );
    }
    assert!(lab.read("stats/report.html").contains("missing shards: 2/4, 4/4"));
}

#[test]
fn a_damaged_record_is_named_and_the_others_count() {
    let lab = Lab::new();
    let runs = campaign('a').write(&lab, "logs").runs();
    let text = fs::read_to_string(&runs).unwrap().replacen("\"masked\"", "\"mas", 1).replace('\n', "\r\n\r\n");
    fs::write(runs, format!("\u{feff}{text}")).unwrap();
    assert_eq!(groups(&lab, ""), ["solver=11"]);
    lab.carolfi("stats").exits(0).says("damaged records are left out: 1").says("line 9");
}

#[test]
fn extreme_numbers_lose_no_run_and_stop_no_analysis() {
    let extremes = ["0", "-1", "4294967295", "18446744073709551615", "1.7e308", "-1.7e308", "5e-324"];
    let number = regex::Regex::new(r"([:\[,] ?)[0-9][0-9.]*([,}\]])").unwrap();
    let lab = Lab::new();
    let mut rng = carolfi::seed::Rng::seed_from_u64(1);
    let severity = json!({"differences": 1, "first": "", "unit": "numbers", "max_relative_error": 0.5});
    let fields = json!({"time": 0.5, "bits": [3], "at_file": "a.c", "at_line": 1, "severity": severity});
    let made_up = campaign('a').with(4, "sdc", fields).set("jobs", json!(2));
    let mut opened = 0;
    let paths = [lab.write("a.c", "int a;\n").path("logs")];
    for _ in 0..100 {
        let part = made_up.write(&lab, "logs");
        for path in [part.header(), part.runs()] {
            let text = fs::read_to_string(&path).unwrap();
            let damaged = number.replace_all(&text, |found: &regex::Captures| match rng.random_ratio(1, 8) {
                true => format!("{}{}{}", &found[1], extremes.choose(&mut rng).unwrap(), &found[2]),
                false => found[0].to_owned(),
            });
            fs::write(path, &*damaged).unwrap();
        }
        let Ok(results) = Results::open(&paths) else { continue };
        let mut runs = 0;
        let count = |_, _: &str| {
            runs += 1;
            Ok(())
        };
        let notes = results.each(count).unwrap().notes;
        assert!(runs == 16 || notes.iter().any(|note| note.contains("damaged") || note.contains("incomplete")));
        page::render(&results, Some(&SourceSearch(vec![lab.path("")]))).unwrap();
        let comparison = Comparison::new((&results, &paths[0]), (&results, &paths[0]), &[], Some(0.0)).unwrap();
        let text = comparison::to_text(&comparison, 10);
        assert!(!comparison.fails_the_guard(), "{text}");
        opened += 1;
    }
    assert!(opened > 20, "too few headers could be read: {opened}");
}

#[test]
fn a_newer_format_is_refused() {
    let lab = Lab::new();
    let mut newer = campaign('a');
    newer.header["format"] = json!(99);
    newer.write(&lab, "logs");
    lab.carolfi("stats").exits(2).says("format 99, which needs a newer carolfi");
    lab.carolfi("compare solver solver").exits(2).says("needs a newer carolfi");
}

#[test]
fn a_section_can_be_named_even_if_it_has_no_folder() {
    let lab = Lab::new();
    campaign('a').write(&lab, "logs");
    MadeUp::new('b', "other", "memory").with(3, "crash", json!({})).write(&lab, "logs");
    assert_eq!(groups(&lab, "logs/other"), ["other=3"]);
    assert_eq!(lab.runs("logs --outcome SDC,crash").len(), 7);
}

#[test]
fn a_run_is_found_by_its_id_or_a_unique_prefix() {
    let lab = Lab::new();
    campaign('a').write(&lab, "logs");
    campaign('a').write(&lab, "logs/copy");
    MadeUp::new('b', "other", "memory").with(1, "crash", json!({})).write(&lab, "logs");
    let found = |id| find(&lab.path("logs"), id).map(|found| found.record.id).map_err(|error| error.to_string());
    assert_eq!(found("aaaaaaaa-1-1").unwrap(), "aaaaaaaa-1-1");
    assert_eq!(found("BB").unwrap(), "bbbbbbbb-1-1");
    assert!(found("aaaaaaaa-1").unwrap_err().contains("several runs"));
    assert!(found("c").unwrap_err().contains("no record"));
}

#[test]
fn csv_holds_no_formula_and_no_digits_that_would_be_rounded() {
    let lab = Lab::new();
    let fields =
        json!({"variable": " @SUM(A1)", "before": "1234567890123456", "after": "00000000000001e5", "exit_code": -1});
    MadeUp::new('a', "=1+1,\"x\"", "memory").with(1, "sdc", fields).write(&lab, "logs");
    let row = |command: &str| {
        let text = lab.carolfi(command).exits(0).stdout;
        csv::Reader::from_reader(text.as_bytes())
            .deserialize::<std::collections::HashMap<String, String>>()
            .next()
            .unwrap()
            .unwrap()
    };
    let run = row("runs --format csv");
    let group = row("stats --format csv");
    assert_eq!(
        ["section", "variable", "before", "after", "exit_code", "signal"].map(|column| &*run[column]),
        ["'=1+1,\"x\"", "' @SUM(A1)", "0x1234567890123456", "0x00000000000001e5", "-1", ""]
    );
    assert_eq!(["name", "sdc_count", "sdc_high"].map(|column| &*group[column]), ["'=1+1,\"x\"", "1", "1.0"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let lab = Lab::new();
    campaign('a').with(400, "masked", json!({})).write(&lab, "logs");
    for arguments in ["runs", "runs --format csv", "stats", "stats --format csv"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output =
            lab.command(CAROLFI).args(arguments.split(' ')).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn only_a_run_that_is_looked_up_keeps_its_point() {
    let lab = Lab::new();
    MadeUp::new('a', "s", "memory").with(1, "sdc", json!({"point": "opaque"})).write(&lab, "logs");
    for format in ["jsonl", "csv"] {
        assert!(
            !lab.carolfi(&format!("runs --format {format}")).exits(0).says("aaaaaaaa-1-1").stdout.contains("point")
        );
    }
    assert_eq!(find(&lab.path("logs"), "aaaaaaaa-1-1").unwrap().record.point.as_deref(), Some("opaque"));
}

fn injection(number: u32) -> Injection {
    let text = |name: &str| format!("{name}{number}");
    let fault = Fault {
        program: Some("solver".into()),
        rank: Some(number),
        member: Some(text("member")),
        thread: Some(number),
        function: Some(text("function")),
        variable: Some(text("variable")),
        expression: Some(text("expression")),
        file: Some(text("file")),
        line: Some(10 + number),
        at_file: Some(text("at")),
        at_line: Some(20 + number),
        value_type: Some(text("type")),
        register: Some(text("r")),
        address: Some(text("0x")),
        instruction: Some(text("instruction")),
        instruction_at: Some(text("place")),
        stuck_bit: Some(number),
        before: text("0"),
        after: text("f"),
        bits: vec![number],
        population_bits: Some(30),
        variables_met: Some(40),
        optimised_out: Some(5),
        backtrace: vec![],
    };
    Injection {
        fault,
        time: f64::from(number) / 4.0,
        hit: Some(number.into()),
        point: Some(text("point")),
        selection: Some(7),
    }
}

#[test]
fn a_record_gives_back_its_trial_however_many_faults_that_had() {
    for faults in 0..=3 {
        let lab = Lab::new();
        let part = MadeUp::new('a', "s", "memory").with(1, "sdc", json!({})).write(&lab, "logs");
        let injections = Vec::from_iter((1..=faults).map(injection));
        let finding = Finding {
            origin: Origin::Checkpoint,
            doubts: vec![Doubt::new("made-up", "it was odd")],
            ..Finding::new(outcome::Verdict::new(Outcome::Sdc), injections.clone())
        };
        let trial = Trial { iteration: 1, weight: 0.5, draws: 1, late_draws: 0, finding };
        let line = record_line(&record_of(&Header::read(&part.header()).unwrap(), 0, &trial)).unwrap();
        fs::write(part.runs(), &line).unwrap();
        assert_eq!(String::from_utf8(line).unwrap().contains("faults"), faults > 1);
        assert_eq!(find(&lab.path("logs"), "aaaaaaaa-1-1").unwrap().record.injections(), injections);

        let run = lab.runs("logs").remove(0);
        let variables =
            Vec::from_iter(run["faults"].as_array().unwrap().iter().map(|fault| fault["variable"].as_str()));
        assert_eq!(variables, Vec::from_iter(injections.iter().map(|injection| injection.fault.variable.as_deref())));
        assert_eq!(run["variable"], run["faults"][0]["variable"]);
        assert!(
            run["origin"] == "checkpoint" && run["weight"] == 0.5 && !run.to_string().contains("point\":"),
            "{run}"
        );
        assert!(!run.to_string().contains("selection"), "{run}");
        assert_eq!(run["doubts"], json!([{"kind": "made-up", "text": "it was odd"}]));
        let sheet = lab.carolfi("runs --format csv").exits(0).says(",true,checkpoint,0.5,made-up: it was odd,").stdout;
        assert_eq!(sheet.contains("variable2"), faults > 1);
    }
}

/// Scripts find columns by their place.
#[test]
fn the_columns_keep_their_names_and_their_order() {
    let lab = Lab::new();
    campaign('a').write(&lab, "logs");
    assert_eq!(
        lab.carolfi("runs --format csv").exits(0).stdout.lines().next().unwrap(),
        "id,campaign,section,iteration,engine,model,site,outcome,reason,time,thread,function,variable,expression,file,\
         line,register,address,before,after,exit_code,signal,shortcut,output,bits,value_type,at_file,at_line,\
         population_bits,variables_met,optimised_out,false_alarm,hit,draws,late_draws,audit_shortcut,audit_outcome,\
         crash_frame,crash_latency,window_end,finished,severity_unit,severity_differences,severity_first,\
         severity_max_relative_error,experiment,counted,origin,weight,doubts,faults,paired,program,progress,leader,\
         rank,member,resume,instruction,instruction_at,stuck_bit,success,critical,cpu_seconds,tags"
    );
}
