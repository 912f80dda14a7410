//! One `carolfi run` on a generated program: its settings, its command line and what it recorded.

use std::{
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use rand::{RngExt, rngs::ChaCha8Rng, seq::IndexedRandom};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    catalog::Property,
    program::{COMMON_VARIABLES, IGNORED_VARIABLE, Program},
    reference::Build,
    wrapper::Wrapper,
};

/// Each with its first index in `registers` of `fragments/registers.c`.
pub const REGISTERS: [(&str, usize); 6] = [("rbx", 0), ("rdx", 1), ("r8", 2), ("r9", 3), ("ymm1", 4), ("ymm2", 8)];
/// A campaign that takes longer is reported as stopped.
const PATIENCE_SECONDS: &str = "300";
const SELF_CHECK_DOUBTS: [&str; 3] = ["distrusted-shortcut", "failed-control", "untraced-differed"];

/// The ptrace engine with a value of `shortcuts`, or the gdb engine, which has none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    On,
    Audit,
    Off,
    Gdb,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::On, Self::Audit, Self::Off, Self::Gdb];

    pub fn name(self) -> &'static str {
        ["on", "audit", "off", "gdb"][self as usize]
    }

    /// Checkpoints need 8. The modes without them cost most for each fault.
    fn faults(self) -> usize {
        [24, 12, 6, 4][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// At a pass of `injectAt`.
    Fixed,
    /// At a random time within a spin, whose function tells the point.
    InSpin,
    /// At any time, in a variable whose effect does not depend on it.
    Anywhere,
}

#[derive(Clone)]
pub struct Campaign {
    pub mode: Mode,
    pub moment: Moment,
    pub wrapper: Wrapper,
    pub in_registers: bool,
    /// Variables or registers.
    pub targets: Vec<String>,
    /// `None` for all.
    pub point: Option<usize>,
    pub model: &'static str,
    pub bits: Option<RangeInclusive<usize>>,
    pub faults: usize,
    pub jobs: usize,
    pub seed: u32,
    /// A deadline that no load comes near, instead of the default.
    pub is_patient: bool,
}

/// The fields of `carolfi runs` that are checked.
#[derive(Deserialize)]
pub struct Record {
    pub iteration: u64,
    pub origin: String,
    pub outcome: String,
    pub success: Option<bool>,
    pub reason: Option<String>,
    pub signal: Option<String>,
    pub output: Option<PathBuf>,
    pub shortcut: Option<String>,
    pub audit_shortcut: Option<String>,
    pub audit_outcome: Option<String>,
    pub paired: Option<bool>,
    pub leader: Option<u64>,
    pub hit: Option<usize>,
    pub thread: Option<u32>,
    pub function: Option<String>,
    pub variable: Option<String>,
    pub expression: Option<String>,
    pub register: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub bits: Option<Vec<usize>>,
}

pub struct Results {
    place: TempDir,
    pub status: Option<i32>,
    pub messages: String,
    pub records: Vec<Record>,
}

impl Results {
    pub fn logs(&self) -> PathBuf {
        self.place.path().join("logs")
    }

    pub fn used_checkpoints(&self) -> bool {
        self.records.iter().any(|record| record.origin == "checkpoint")
    }

    /// What the header says of a check that disagreed.
    pub fn failed_self_check(&self) -> Option<String> {
        let campaign = fs::read_dir(self.logs().join("_records")).ok()?.next()?.unwrap().path();
        let header = fs::read(campaign.join("1-of-1/header.json")).ok()?;
        let section = &serde_json::from_slice::<Value>(&header).unwrap()["sections"][0];
        let mut doubts = section["doubts"].as_array().expect("a section's doubts").iter();
        let doubt = doubts.find(|doubt| SELF_CHECK_DOUBTS.iter().any(|kind| doubt["kind"] == *kind));
        let stored = doubt.and_then(|doubt| doubt["text"].as_str()).or(section["failed_control"].as_str());
        let flag = ["checkpoints_failed", "early_verdicts_failed"].into_iter().find(|flag| section[flag] == true);
        stored.or(flag).map(String::from)
    }
}

impl Campaign {
    /// A campaign on variables. Those of the fragments are kept to the ones that start with `prefix`.
    pub fn draw(
        program: &Program,
        build: &Build,
        mode: Mode,
        moment: Moment,
        prefix: &str,
        rng: &mut ChaCha8Rng,
    ) -> Self {
        let locals = build.source.locals.iter().filter(|_| moment == Moment::Fixed).map(|(name, _)| name);
        let own = build.source.globals.iter().chain(locals).filter(|name| name.starts_with(prefix));
        let mut variables: Vec<_> = own.cloned().collect();
        if moment == Moment::Anywhere {
            variables = COMMON_VARIABLES.map(String::from).into();
        } else if prefix.is_empty() || variables.is_empty() {
            variables.push(IGNORED_VARIABLE.into());
        }
        // A local variable is there at only some of the points.
        let has_one_point = moment == Moment::Fixed && build.source.locals.is_empty() && rng.random_ratio(1, 6);
        Self {
            mode,
            moment,
            wrapper: Wrapper::None,
            in_registers: false,
            targets: variables,
            point: build.points.choose(rng).copied().filter(|_| has_one_point),
            model: ["single", "single", "single", "double", "random", "zero"].choose(rng).unwrap(),
            bits: rng.random_ratio(1, 6).then_some(1..=6),
            faults: mode.faults(),
            jobs: if program.has(Property::Parallel) { 8 } else { *[1, 1, 1, 2].choose(rng).unwrap() },
            seed: rng.random(),
            is_patient: program.has(Property::Slow),
        }
    }

    pub fn on_registers(self, build: &Build, rng: &mut ChaCha8Rng) -> Self {
        // Vector registers have most of the bits. GDB cannot write them on every processor.
        let count = if self.mode != Mode::Gdb && rng.random_ratio(1, 3) { REGISTERS.len() } else { 4 };
        Self {
            in_registers: true,
            targets: REGISTERS[..count].iter().map(|(name, _)| (*name).into()).collect(),
            point: build.source.register_points.choose(rng).copied().filter(|_| self.moment == Moment::Fixed),
            model: "single",
            bits: None,
            ..self
        }
    }

    /// False if the program lacks what the campaign names.
    pub fn fits(&self, build: &Build) -> bool {
        let source = &build.source;
        let is_declared = |name: &String| {
            COMMON_VARIABLES.contains(&name.as_str())
                || source.globals.contains(name)
                || source.locals.iter().any(|(local, _)| local == name)
        };
        if self.in_registers {
            !source.register_points.is_empty() && (self.moment != Moment::Fixed || self.point.is_some())
        } else {
            self.targets.iter().all(is_declared)
        }
    }

    fn place_keys(&self, build: &Build) -> Vec<String> {
        let source = &build.source;
        let spin = |point: &usize| format!("point_{point}");
        let functions = match (self.moment, self.point) {
            (Moment::Anywhere, _) => vec!["body".into()],
            (Moment::Fixed, _) if !self.in_registers => {
                source.locals.iter().map(|(_, function)| function.clone()).chain(["mark".into()]).collect()
            }
            (_, Some(point)) => vec![spin(&point)],
            _ if self.in_registers => source.register_points.iter().map(spin).collect(),
            _ => vec!["point_*".into()],
        };
        let mut keys = vec![format!("onlyFunctions={}", functions.join(","))];
        let start =
            source.lead_in_seconds.filter(|_| self.moment != Moment::Fixed && self.point != Some(build.points[0]));
        keys.extend(start.map(|seconds| format!("initSignal={seconds}")));
        if self.moment == Moment::Fixed && self.in_registers {
            keys.push(format!("injectAt={}", functions[0]));
        } else if self.moment == Moment::Fixed {
            keys.push("injectAt=mark".into());
            let passes = build.points.iter().position(|point| Some(*point) == self.point);
            keys.extend(passes.map(|passes| format!("injectHit={}", passes + usize::from(!source.has_window))));
        }
        keys
    }

    /// For a command in the program's folder.
    pub fn arguments(&self, build: &Build) -> Vec<String> {
        let mut keys = self.place_keys(build);
        let targets = self.targets.join(",");
        if self.in_registers {
            keys.extend(["faultSite=register".into(), format!("onlyRegisters={targets}")]);
        } else {
            keys.push(format!("onlyVariables={targets}"));
        }
        keys.extend([format!("faultModel={}", self.model), "goldFile=gold.txt".into(), "keepLogs=failures".into()]);
        keys.extend(self.bits.as_ref().map(|bits| format!("bits={}-{}", bits.start(), bits.end())));
        keys.extend(self.is_patient.then(|| "maxWaitTime=1".into()));
        keys.extend(self.wrapper.success_key().map(String::from));
        keys.extend(match self.mode {
            Mode::Gdb => vec!["engine=gdb".into()],
            mode => vec!["engine=ptrace".into(), format!("shortcuts={}", mode.name())],
        });
        let options = format!("run -i {} -j {} --seed {}", self.faults, self.jobs, self.seed);
        let keys = keys.into_iter().flat_map(|key| ["--set".into(), key]);
        let command = ["--"].iter().chain(self.wrapper.command()).map(|word| (*word).into());
        options.split(' ').map(String::from).chain(keys).chain(command).collect()
    }

    pub fn run(&self, carolfi: &Path, build: &Build) -> Results {
        let place = tempfile::Builder::new().prefix("generated-logs-").tempdir().unwrap();
        let logs = place.path().join("logs").to_str().unwrap().to_owned();
        let mut arguments = self.arguments(build);
        arguments.splice(1..1, ["--logs".into(), logs.clone()]);
        let ran = execute(carolfi, &arguments, build);
        let listed = execute(carolfi, &["runs".into(), "--format".into(), "jsonl".into(), logs], build);
        let rows = serde_json::Deserializer::from_slice(&listed.stdout).into_iter();
        Results {
            place,
            status: ran.status.code(),
            messages: String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into(),
            records: rows.map(|row| row.expect("a row of `carolfi runs`")).collect(),
        }
    }
}

fn execute(carolfi: &Path, arguments: &[String], build: &Build) -> Output {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--kill-after=10", PATIENCE_SECONDS]).arg(carolfi).args(arguments);
    command.env_remove("FAULT").current_dir(build.folder()).stdin(Stdio::null()).output().unwrap()
}
