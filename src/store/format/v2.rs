//! Format 2, which is written. Once it is released, a new field needs `#[serde(default)]`.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    convert::{AsText, Load, OrNull, Store, stored_struct},
    names::{
        Bits, EngineChoice, GroupBy, KeepLogs, Lifetime, Model, Origin, Outcome, OutputFormat, Place, Redirect,
        Shortcut, Shortcuts, Site,
    },
};
use crate::{config, doubt, fault, outcome, sampling, store::record, trial};

stored_struct! {
    /// The seed is text since many JSON readers hold numbers as doubles, which would round it.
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

stored_struct! {
    Start for record::Start {
        time: String,
        version: String,
        host: Host,
        inherited: Option<Inherited>,
    }
}

stored_struct! {
    Inherited for record::Inherited {
        variables: Vec<Variable>,
        libraries: BTreeMap<PathBuf, String>,
        library_cache_bytes: OrNull<u64>,
        stack_limit: OrNull<u64>,
        private_block_bytes: u64,
        kernel_mapping_bytes: u64,
        cpu_features: Vec<String>,
        logs: PathBuf,
        configuration: BTreeMap<PathBuf, String>,
    }
}

stored_struct! {
    Variable for record::Variable {
        bytes: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<String>,
    }
}

stored_struct! {
    Needs for record::Needs {
        libraries: Vec<PathBuf>,
        cached_libraries: Vec<CachedLibrary>,
        links: BTreeMap<PathBuf, String>,
        folders: Vec<PathBuf>,
        unread: Vec<PathBuf>,
        block_bytes: BTreeMap<PathBuf, u64>,
    }
}

stored_struct! {
    CachedLibrary for record::CachedLibrary {
        name: String,
        path: PathBuf,
        flags: u32,
    }
}

stored_struct! {
    Host for record::Host {
        name: String,
        system: String,
        cpu: String,
        cores: usize,
        memory_bytes: u64,
    }
}

stored_struct! {
    Section for record::Section {
        settings: Settings,
        engine: String,
        program_sha256: OrNull<String>,
        programs: BTreeMap<PathBuf, String>,
        inputs: BTreeMap<PathBuf, String>,
        environment: OrNull<BTreeMap<String, String>>,
        needs: Option<Needs>,
        golds: Vec<GoldFile>,
        gold_sha256: String,
        stdin_sha256: OrNull<String>,
        baseline: Baseline,
        sweep: OrNull<Sweep>,
        early_stop: OrNull<EarlyStop>,
        balance: OrNull<Balance>,
        timings: Vec<Timing>,
        window_start: f64,
        window_end: f64,
        deadline: f64,
        jobs: usize,
        isolation: String,
        notes: Vec<String>,
        doubts: Vec<Doubt>,
        counted_until: OrNull<u64>,
        failed_control: OrNull<String>,
        checkpoints_failed: bool,
        early_verdicts_failed: bool,
        checks: Checks,
    }
}

stored_struct! {
    Sweep for record::Sweep {
        runs: u64,
        instructions: u64,
        digest: String,
        unswept_callees: Vec<String>,
    }
}

stored_struct! {
    EarlyStop for record::EarlyStop {
        margin: f64,
        look: u64,
        has_stopped: bool,
    }
}

stored_struct! {
    Balance for sampling::Balance {
        by: GroupBy,
        level: u64,
        groups: Vec<Sighted>,
    }
}

stored_struct! {
    Sighted for sampling::Sighted {
        #[serde(flatten)]
        group: Group,
        stops: u64,
    }
}

stored_struct! {
    Group for sampling::Group {
        name: OrNull<String>,
        file: OrNull<String>,
        line: OrNull<u32>,
    }
}

stored_struct! {
    Checks for record::Checks {
        untraced_runs: u64,
        why_not_untraced: OrNull<String>,
        controls: u64,
        disturbed_runs: u64,
        distrusted_runs: u64,
    }
}

stored_struct! {
    Timing for record::Timing {
        seconds: f64,
        speed_test_seconds: f64,
    }
}

stored_struct! {
    GoldFile for record::GoldFile {
        output: Output,
        sha256: String,
    }
}

stored_struct! {
    Baseline for record::Baseline {
        lengths: Vec<f64>,
        exit_code: i32,
        deaths: Vec<Death>,
        failed_exits: Vec<FailedExit>,
        seconds: f64,
        cpu_seconds: f64,
        wall_seconds: f64,
        peak_memory_bytes: u64,
        written_bytes: u64,
        threads: u32,
        hits: OrNull<u64>,
        seconds_from_first_hit: OrNull<f64>,
        seconds_in_window: OrNull<f64>,
        lengths_in_window: Vec<f64>,
    }
}

stored_struct! {
    Death for outcome::Death {
        program: String,
        signal: String,
    }
}

stored_struct! {
    FailedExit for outcome::FailedExit {
        program: String,
        status: i32,
    }
}

stored_struct! {
    Doubt for doubt::Doubt {
        kind: String,
        text: String,
    }
}

stored_struct! {
    Settings for config::Settings {
        section: String,
        written_section: String,
        tags: BTreeMap<String, String>,
        directory: PathBuf,
        launch: OrNull<Launch>,
        engine: EngineChoice,
        gdb: Gdb,
        gold_file: OrNull<PathBuf>,
        outputs: Vec<Output>,
        shared_files: Vec<String>,
        window_start: f64,
        window_end: OrNull<f64>,
        max_wait_time: OrNull<f64>,
        inject_at: OrNull<Place>,
        inject_hit: OrNull<u64>,
        is_sweep: bool,
        population: Population,
        setup_script: OrNull<String>,
        pre_exec_script: OrNull<String>,
        pos_exec_script: OrNull<String>,
        detect_exit_codes: Vec<i32>,
        detect_functions: Vec<String>,
        detect_file: OrNull<PathBuf>,
        success: Success,
        comparison: Comparison,
        keep_logs: KeepLogs,
        max_saved_bytes: u64,
        shortcuts: Shortcuts,
        debug: bool,
    }
}

stored_struct! {
    Success for config::Success {
        pattern: OrNull<String>,
        exit_codes: Vec<i32>,
    }
}

stored_struct! {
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

stored_struct! {
    Gdb for config::Gdb {
        executable: String,
        commands: Vec<String>,
        needed_because: OrNull<String>,
        signal_command: OrNull<String>,
        kill_commands: Vec<String>,
    }
}

stored_struct! {
    Population for config::Population {
        site: Site,
        model: Model,
        lifetime: Lifetime,
        count: u32,
        bits: Vec<Bits>,
        variables: Filter,
        functions: Filter,
        files: Filter,
        registers: Filter,
        instructions: Filter,
        members: Filter,
        programs: Filter,
        ranks: RankFilter,
        system_libraries: bool,
    }
}

stored_struct! {
    Filter for config::Filter {
        only: Vec<String>,
        skip: Vec<String>,
    }
}

stored_struct! {
    RankFilter for config::RankFilter {
        only: Vec<(u32, u32)>,
        skip: Vec<(u32, u32)>,
    }
}

stored_struct! {
    Comparison for config::Comparison {
        format: OutputFormat,
        tolerance: f64,
        abs_tolerance: f64,
        only_lines: OrNull<String>,
        ignore_lines: OrNull<String>,
        ignore_text: OrNull<String>,
        critical_lines: OrNull<String>,
        command: OrNull<String>,
    }
}

/// As `outputFile` spells it.
#[derive(Serialize, Deserialize)]
pub struct Output(PathBuf);

impl Load for Output {
    type InMemory = config::Output;

    fn load(self) -> config::Output {
        self.0.into()
    }
}

impl Store for Output {
    fn store(value: config::Output) -> Self {
        Self(value.into())
    }
}

stored_struct! {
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
        origin: Option<Origin>,
        weight: f64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        doubts: Vec<Doubt>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        paired: bool,
        program: Option<String>,
        progress: Option<f64>,
        leader: Option<u64>,
        rank: Option<u32>,
        member: Option<String>,
        resume: Option<usize>,
        instruction: Option<String>,
        instruction_at: Option<String>,
        stuck_bit: Option<u32>,
        success: Option<bool>,
        critical: Option<bool>,
        cpu_seconds: Option<f64>,
        selection: Option<u64>,
        #[serde(rename = "faults")]
        several_injections: Option<Vec<Injection>>,
    }
}

stored_struct! {
    Injection for trial::Injection {
        time: f64,
        hit: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        point: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        selection: Option<u64>,
        #[serde(flatten)]
        fault: Fault,
    }
}

stored_struct! {
    Fault for fault::Fault {
        program: Option<String>,
        rank: Option<u32>,
        member: Option<String>,
        thread: Option<u32>,
        function: Option<String>,
        variable: Option<String>,
        expression: Option<String>,
        file: Option<String>,
        line: Option<u32>,
        at_file: Option<String>,
        at_line: Option<u32>,
        value_type: Option<String>,
        register: Option<String>,
        address: Option<String>,
        instruction: Option<String>,
        instruction_at: Option<String>,
        before: String,
        after: String,
        bits: Vec<u32>,
        stuck_bit: Option<u32>,
        population_bits: Option<u64>,
        variables_met: Option<u32>,
        optimised_out: Option<u32>,
    }
    lacking {
        backtrace: vec![],
    }
}

stored_struct! {
    LeaderLength for trial::LeaderLength {
        leader: u64,
        seconds: f64,
    }
}

stored_struct! {
    Severity for outcome::Severity {
        unit: String,
        differences: u64,
        first: String,
        max_relative_error: Option<f64>,
    }
}
