//! Format 1, which is only read. Its structures never change.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

use super::{
    convert::{AsText, Load, OrNull, read_struct},
    names::{Bits, EngineChoice, KeepLogs, Model, Outcome, OutputFormat, Place, Redirect, Shortcut, Shortcuts, Site},
};
use crate::{
    config::{self, Output},
    doubt::Doubt,
    fault, outcome,
    store::record::{self, GoldFile},
};

read_struct! {
    Header for record::Header {
        format: u32,
        campaign: String,
        seed: AsText<u64>,
        iterations: u64,
        shard: AsText<record::Shard>,
        started: Start,
        resumed: Vec<Start>,
        sections: Vec<Section>,
    }
}

read_struct! {
    Start for record::Start {
        time: String,
        version: String,
        host: Host,
    }
    lacking {
        inherited: None,
    }
}

read_struct! {
    Host for record::Host {
        name: String,
        system: String,
        cpu: String,
        cores: usize,
        memory_bytes: u64,
    }
}

#[derive(Deserialize)]
pub struct Section {
    settings: Settings,
    engine: String,
    program_sha256: OrNull<String>,
    gold_sha256: String,
    stdin_sha256: OrNull<String>,
    baseline: Baseline,
    window_start: f64,
    window_end: f64,
    deadline: f64,
    jobs: usize,
    isolation: String,
    notes: Vec<String>,
    /// What was wrong with the one control, which ran after the last fault. The earliest headers lack it.
    doubt: Option<String>,
}

impl Load for Section {
    type InMemory = record::Section;

    fn load(self) -> record::Section {
        let Self {
            settings,
            engine,
            program_sha256,
            gold_sha256,
            stdin_sha256,
            baseline,
            window_start,
            window_end,
            deadline,
            jobs,
            isolation,
            notes,
            doubt,
        } = self;
        let settings = settings.load();
        let output = settings.outputs.first().cloned().unwrap_or(Output::Stdout);
        record::Section {
            sweep: None,
            early_stop: None,
            balance: None,
            timings: vec![],
            doubts: doubts(&settings, &notes),
            settings,
            engine,
            program_sha256: program_sha256.load(),
            programs: BTreeMap::new(),
            inputs: BTreeMap::new(),
            environment: None,
            needs: None,
            golds: vec![GoldFile { output, sha256: gold_sha256.clone() }],
            gold_sha256,
            stdin_sha256: stdin_sha256.load(),
            baseline: baseline.load(),
            window_start,
            window_end,
            deadline,
            jobs,
            isolation,
            notes,
            counted_until: doubt.is_some().then_some(0),
            failed_control: doubt,
            checkpoints_failed: false,
            early_verdicts_failed: false,
            checks: record::Checks::default(),
        }
    }
}

/// What is now known to weaken the results of the version that wrote it.
fn doubts(settings: &config::Settings, notes: &[String]) -> Vec<Doubt> {
    let noted = |start| notes.iter().any(|note| note.starts_with(start));
    let reused_watches =
        noted("checkpoints: on") && noted("early verdicts: on") && settings.population.site == fault::Site::Variable;
    [
        (
            settings.outputs.is_empty() && noted("discarded after each run"),
            "an earlier carolfi judged only standard output, though the program writes files; run the campaign again",
        ),
        (
            reused_watches,
            "an earlier carolfi called some faults masked on the evidence of other runs, which can hide SDCs; run the \
             campaign again",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, text)| Doubt::new("earlier-version", text))
    .collect()
}

read_struct! {
    Baseline for record::Baseline {
        lengths: Vec<f64>,
        exit_code: i32,
        seconds: f64,
        cpu_seconds: f64,
        wall_seconds: f64,
        peak_memory_bytes: u64,
        written_bytes: u64,
        threads: u32,
        hits: OrNull<u64>,
    }
    lacking {
        deaths: vec![],
        failed_exits: vec![],
        seconds_from_first_hit: None,
        seconds_in_window: None,
        lengths_in_window: vec![],
    }
}

#[derive(Deserialize)]
pub struct Settings {
    section: String,
    directory: PathBuf,
    launch: OrNull<Launch>,
    engine: EngineChoice,
    gdb: Gdb,
    gold_file: OrNull<PathBuf>,
    shared_files: Vec<String>,
    window_start: f64,
    window_end: OrNull<f64>,
    max_wait_time: OrNull<f64>,
    inject_at: OrNull<Place>,
    inject_hit: OrNull<u64>,
    population: Population,
    setup_script: OrNull<String>,
    pre_exec_script: OrNull<String>,
    pos_exec_script: OrNull<String>,
    detect_file: OrNull<PathBuf>,
    comparison: Comparison,
    keep_logs: KeepLogs,
    max_saved_bytes: u64,
    shortcuts: Shortcuts,
    debug: bool,
    output_file: OrNull<PathBuf>,
    detect_exit_code: OrNull<i32>,
}

impl Load for Settings {
    type InMemory = config::Settings;

    fn load(self) -> config::Settings {
        let Self {
            section,
            directory,
            launch,
            engine,
            gdb,
            gold_file,
            shared_files,
            window_start,
            window_end,
            max_wait_time,
            inject_at,
            inject_hit,
            population,
            setup_script,
            pre_exec_script,
            pos_exec_script,
            detect_file,
            comparison,
            keep_logs,
            max_saved_bytes,
            shortcuts,
            debug,
            output_file,
            detect_exit_code,
        } = self;
        let launch = launch.load();
        // `> FILE` made FILE the `outputFile`.
        let redirect = launch.as_ref().and_then(|launch| launch.stdout.as_ref()?.path());
        let output_file = output_file.load().filter(|file| Some(file.as_path()) != redirect);
        config::Settings {
            written_section: section.clone(),
            tags: Default::default(),
            is_sweep: false,
            success: Default::default(),
            section,
            directory,
            launch,
            engine: engine.load(),
            gdb: gdb.load(),
            gold_file: gold_file.load(),
            shared_files,
            window_start,
            window_end: window_end.load(),
            max_wait_time: max_wait_time.load(),
            inject_at: inject_at.load(),
            inject_hit: inject_hit.load(),
            population: population.load(),
            setup_script: setup_script.load(),
            pre_exec_script: pre_exec_script.load(),
            pos_exec_script: pos_exec_script.load(),
            detect_file: detect_file.load(),
            comparison: comparison.load(),
            keep_logs: keep_logs.load(),
            max_saved_bytes,
            shortcuts: shortcuts.load(),
            debug,
            outputs: Vec::from_iter(output_file.map(Output::from)),
            detect_exit_codes: Vec::from_iter(detect_exit_code.load()),
            detect_functions: vec![],
        }
    }
}

read_struct! {
    Launch for config::Launch {
        program: PathBuf,
        look_first_in: OrNull<PathBuf>,
        arguments: Vec<String>,
        directory: PathBuf,
        clear_environment: bool,
        environment: Vec<(String, Option<String>)>,
        stdin: OrNull<PathBuf>,
        stdout: OrNull<Redirect>,
        stderr: OrNull<Redirect>,
    }
}

read_struct! {
    Gdb for config::Gdb {
        executable: String,
        commands: Vec<String>,
        needed_because: OrNull<String>,
        signal_command: OrNull<String>,
        kill_commands: Vec<String>,
    }
}

read_struct! {
    Population for config::Population {
        site: Site,
        model: Model,
        bits: Vec<Bits>,
        variables: Filter,
        functions: Filter,
        files: Filter,
        registers: Filter,
        system_libraries: bool,
    }
    lacking {
        lifetime: Default::default(),
        count: 1,
        instructions: Default::default(),
        members: Default::default(),
        programs: Default::default(),
        ranks: Default::default(),
    }
}

read_struct! {
    Filter for config::Filter {
        only: Vec<String>,
        skip: Vec<String>,
    }
}

read_struct! {
    Comparison for config::Comparison {
        format: OutputFormat,
        tolerance: f64,
        abs_tolerance: f64,
        ignore_lines: OrNull<String>,
        command: OrNull<String>,
    }
    lacking {
        only_lines: None,
        ignore_text: None,
        critical_lines: None,
    }
}

read_struct! {
    Record for record::Record {
        id: String,
        campaign: String,
        section: String,
        iteration: u64,
        engine: String,
        model: Model,
        site: Site,
        outcome: Outcome,
        reason: Option<String>,
        time: Option<f64>,
        thread: Option<u32>,
        function: Option<String>,
        variable: Option<String>,
        expression: Option<String>,
        file: Option<String>,
        line: Option<u32>,
        register: Option<String>,
        address: Option<String>,
        before: Option<String>,
        after: Option<String>,
        exit_code: Option<i32>,
        signal: Option<String>,
        shortcut: Option<Shortcut>,
        output: Option<String>,
        bits: Option<Vec<u32>>,
        value_type: Option<String>,
        at_file: Option<String>,
        at_line: Option<u32>,
        population_bits: Option<u64>,
        variables_met: Option<u32>,
        optimised_out: Option<u32>,
        severity: Option<Severity>,
        false_alarm: Option<bool>,
        hit: Option<u64>,
        draws: u32,
        late_draws: u32,
        audit_shortcut: Option<Shortcut>,
        audit_outcome: Option<Outcome>,
        crash_frame: Option<String>,
        crash_latency: Option<f64>,
        window_end: Option<f64>,
        point: Option<String>,
        finished: String,
    }
    lacking {
        origin: None,
        weight: 1.0,
        doubts: vec![],
        paired: false,
        program: None,
        progress: None,
        leader: None,
        rank: None,
        member: None,
        resume: None,
        instruction: None,
        instruction_at: None,
        stuck_bit: None,
        success: None,
        critical: None,
        cpu_seconds: None,
        selection: None,
        several_injections: None,
    }
}

read_struct! {
    Severity for outcome::Severity {
        unit: String,
        differences: u64,
        first: String,
        max_relative_error: Option<f64>,
    }
}
