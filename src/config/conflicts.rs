//! Keys that are each valid, but not together.

use std::path::{Component, Path, PathBuf};

use super::{EngineChoice, OutputFormat, RankFilter, Settings};
use crate::fault::{Model, Site};

/// A key that another one leaves with no effect.
pub struct Idle {
    pub key: &'static str,
    pub because_of: &'static str,
    pub reason: String,
    pub remedy: &'static str,
    /// Nobody who wrote both could expect another result.
    pub harmless: bool,
}

/// In the place of a key, for what the command leaves idle.
const SWEEP: &str = "sweep";

pub fn idle_keys(settings: &Settings) -> Vec<Idle> {
    let comparison = &settings.comparison;
    let site = settings.population.site;
    let mut found = vec![];
    let mut idle = |keys: &[(&'static str, bool)], because_of, when: &str, remedy| {
        found.extend(keys.iter().filter(|(_, matters)| *matters).map(|&(key, _)| Idle {
            key,
            because_of,
            reason: format!("it has no effect {when}"),
            remedy,
            harmless: ["injectAt", SWEEP].contains(&because_of) && !key.starts_with("inject"),
        }));
    };
    let tolerances = [("tolerance", comparison.tolerance > 0.0), ("absTolerance", comparison.abs_tolerance > 0.0)];
    let of_lines = ["onlyLines", "ignoreLines", "ignoreText", "criticalLines"].map(|key| (key, true));
    if comparison.format == OutputFormat::None {
        let files = [("outputFile", true), ("goldFile", true)];
        let keys = [&tolerances[..], &of_lines, &files, &[("compareCmd", true)]].concat();
        idle(&keys, "compare", "with compare = none", "remove one of the two");
    } else if comparison.command.is_some() {
        let keys = [&tolerances[..], &of_lines, &[("compare", comparison.format != OutputFormat::Exact)]].concat();
        idle(&keys, "compareCmd", "with compareCmd", "remove one of the two");
    } else if comparison.format == OutputFormat::Exact {
        idle(&tolerances, "compare", "with compare = exact", "set compare to text, f32 or f64");
    } else if comparison.format != OutputFormat::Text {
        idle(&of_lines, "compare", "on a binary array", "remove it, or set compare = text");
    }
    let at_site = format!("with faultSite = {}", site.name());
    let model = settings.population.model;
    if site == Site::Exposed {
        let filters = [("onlyMembers", true), ("skipMembers", true), ("onlyFiles", true), ("skipFiles", true)];
        idle(&filters, "faultSite", &at_site, "remove it, and name the buffers in onlyVariables or skipVariables");
        let libraries = [("systemLibraries", !settings.population.system_libraries)];
        idle(&libraries, "faultSite", &at_site, "remove it");
    } else if !matches!(site, Site::Variable | Site::Memory) {
        let filters = [("onlyVariables", true), ("skipVariables", true), ("onlyMembers", true), ("skipMembers", true)];
        idle(&filters, "faultSite", &at_site, "remove it, or set faultSite to variable or memory");
    }
    if !matches!(site, Site::Register | Site::Operand) {
        let filters = [("onlyRegisters", true), ("skipRegisters", true)];
        idle(&filters, "faultSite", &at_site, "remove it, or set faultSite to register or operand");
    }
    if !matches!(site, Site::Operand | Site::Instruction) {
        let filters = [("onlyInstructions", true), ("skipInstructions", true)];
        idle(&filters, "faultSite", &at_site, "remove it, or set faultSite to operand or instruction");
    }
    let with_model = format!("with faultModel = {model}");
    if model.is_of_control_flow() {
        idle(&[("bits", !settings.population.bits.is_empty())], "faultModel", &with_model, "remove it");
    }
    if !model.is_stuck() && site != Site::Instruction {
        let remedy = "remove it, or set faultModel to stuck0 or stuck1, or faultSite to instruction";
        idle(&[("faultDuration", true)], "faultModel", &format!("{with_model} at that site"), remedy);
    }
    if settings.is_sweep {
        let keys = [("initSignal", settings.window_start > 0.0), ("endSignal", true), ("injectAt", true)];
        let keys = [&keys[..], &[("injectHit", settings.inject_hit.is_some())]].concat();
        idle(&keys, SWEEP, "in a sweep", "remove it, and name the functions to sweep in onlyFunctions");
    } else if settings.inject_at.is_some() {
        idle(&[("initSignal", settings.window_start > 0.0), ("endSignal", true)], "injectAt", "with injectAt", "");
    } else {
        let hit = [("injectHit", settings.inject_hit.is_some())];
        idle(&hit, "injectAt", "without injectAt", "add injectAt = FUNCTION or FILE:LINE");
    }
    found
}

/// The key to blame, and the problem with its remedy.
pub fn contradiction(settings: &Settings) -> Option<(&'static str, String)> {
    let start = settings.window_start;
    if let Some(end) = settings.window_end.filter(|&end| end < start) {
        return Some(("endSignal", format!("{end} s is before initSignal, {start} s; swap them, or raise endSignal")));
    }
    if let Some(reason) = settings.gdb.needed_because.as_ref().filter(|_| settings.engine == EngineChoice::Ptrace) {
        return Some((
            "engine",
            format!("ptrace cannot run this section, because {reason}; use the engine auto or gdb"),
        ));
    }
    let ranks = || without_ranks(&settings.population.ranks);
    model_off_its_site(settings)
        .or_else(|| unsweepable(settings))
        .or_else(ranks)
        .or_else(|| file_with_two_roles(settings))
}

fn model_off_its_site(settings: &Settings) -> Option<(&'static str, String)> {
    let (site, model) = (settings.population.site, settings.population.model);
    let sites = match site {
        _ if model.is_of_control_flow() && site != Site::Instruction => "instruction",
        Site::Register | Site::Operand | Site::Instruction if model.is_stuck() => "variable, memory or exposed",
        _ => return None,
    };
    Some(("faultModel", format!("{model} cannot act with faultSite = {}; set that to {sites}", site.name())))
}

fn unsweepable(settings: &Settings) -> Option<(&'static str, String)> {
    let population = Some(&settings.population).filter(|_| settings.is_sweep)?;
    let (key, problem) = match (population.site, population.model, population.count) {
        (Site::Memory, ..) => ("faultSite", "memory has too many bits to sweep; set variable, with onlyVariables"),
        (Site::Exposed, ..) => ("faultSite", "exposed buffers cannot be swept; use carolfi run"),
        (_, Model::Random, _) => {
            ("faultModel", "random has too many values to sweep; choose another, or use carolfi run")
        }
        (.., 3..) => ("faultCount", "a sweep makes single faults or pairs; set 1 or 2, or use carolfi run"),
        _ => return None,
    };
    Some((key, problem.into()))
}

fn without_ranks(RankFilter { only, skip }: &RankFilter) -> Option<(&'static str, String)> {
    let mut skipped = skip.clone();
    skipped.sort_unstable();
    let is_skipped = |&(first, last): &(u32, u32)| {
        let past = |next: u64, &(from, to): &(u32, u32)| {
            if u64::from(from) <= next { next.max(u64::from(to) + 1) } else { next }
        };
        skipped.iter().fold(first.into(), past) > u64::from(last)
    };
    (!only.is_empty() && only.iter().all(is_skipped))
        .then(|| ("skipRanks", "it leaves none of the ranks in onlyRanks; remove one of the two".into()))
}

fn file_with_two_roles(settings: &Settings) -> Option<(&'static str, String)> {
    let launch = settings.launch.as_ref();
    let gold = ("goldFile", settings.gold_file.as_deref());
    let detect = ("detectFile", settings.detect_file.as_deref());
    let program = ("the program", launch.map(|launch| launch.program.as_path()).filter(|path| path.is_absolute()));
    let stdout = ("where standard output goes", launch.and_then(|launch| launch.stdout.as_ref()?.path()));
    let stderr = ("where standard error goes", launch.and_then(|launch| launch.stderr.as_ref()?.path()));
    let outputs = settings.output_paths().map(|path| ("outputFile", Some(path)));
    let of_outputs = outputs.flat_map(|output| [(output, gold), (detect, output), (output, program)]);
    let pairs = [(detect, gold), (gold, stdout), (gold, stderr), (detect, program), (detect, stdout)];
    of_outputs.chain(pairs).find_map(|((key, path), (role, other))| {
        let (path, other) = path.zip(other)?;
        let problem = || (key, format!("{} is also {role}; give each a file of its own", path.display()));
        (identity(path) == identity(other)).then(problem)
    })
}

/// The same for every spelling of a path, whether or not its file exists yet.
fn identity(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, component| {
        match component {
            Component::ParentDir => drop(so_far.pop()),
            _ => so_far.push(component),
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}
