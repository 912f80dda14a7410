//! The right answers: a program runs untraced, and applies a fault to itself.

use std::{
    cell::RefCell,
    collections::HashMap,
    fmt, fs,
    io::Read,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    path::Path,
    process::{Command, Output, Stdio},
    time::Duration,
};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::program::{Program, Source};

const INPUT: &str = "Some fragments read this file, map it or lock it.\n";
const COMPILER_FLAGS: [&str; 5] = ["-g", "-pthread", "-fno-strict-aliasing", "-fwrapv", "-w"];
/// Only a defect in a fragment takes a reference run this far.
const PATIENCE: Duration = Duration::from_secs(300);

/// A fault in the terms of `prelude.c`.
#[derive(Clone)]
pub struct Flip {
    pub point: usize,
    pub expression: String,
    pub index: usize,
    pub mask: u64,
}

impl fmt::Display for Flip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {} {:#x}", self.point, self.expression, self.index, self.mask)
    }
}

#[derive(Clone)]
pub struct Answer {
    pub outcome: &'static str,
    pub signal: Option<&'static str>,
    pub output: Vec<u8>,
    /// The value that the fault met, or `None` if the program knows no such expression at that point.
    pub before: Option<u64>,
}

/// A compiled program, in a folder with `program.c`, `program`, `input.dat` and `gold.txt`.
pub struct Build {
    folder: TempDir,
    pub level: &'static str,
    pub source: Source,
    /// In the order in which a run passes them.
    pub points: Vec<usize>,
    gold: Vec<u8>,
    /// By fault.
    answers: RefCell<HashMap<String, Answer>>,
}

impl Build {
    /// Panics at a defect in a fragment, which is no finding about carolfi.
    pub fn new(program: &Program, level: &'static str) -> Self {
        let folder = tempfile::Builder::new().prefix("generated-").tempdir().unwrap();
        let mut build =
            Self { folder, level, source: program.source(), points: vec![], gold: vec![], answers: RefCell::default() };
        let name = format!("seed {} ({}) at {level}", program.seed, program.fragment_names());
        fs::write(build.folder().join("program.c"), &build.source.text).unwrap();
        fs::write(build.folder().join("input.dat"), INPUT).unwrap();
        let compiler =
            Command::new("cc").args(build.compiler_arguments()).current_dir(build.folder()).output().unwrap();
        assert!(compiler.status.success(), "{name} does not compile:\n{}", String::from_utf8_lossy(&compiler.stderr));

        let run = build.run("");
        let log = String::from_utf8_lossy(&run.stderr);
        assert!(run.status.success(), "{name} fails without a fault, with {}:\n{log}", run.status);
        assert!(run.stdout == build.run("").stdout, "{name} does not print the same each time");
        for point in log.lines().filter_map(|line| line.strip_prefix("point ")?.parse().ok()) {
            assert!(!build.points.contains(&point), "{name} passes point {point} twice");
            build.points.push(point);
        }
        fs::write(build.folder().join("gold.txt"), &run.stdout).unwrap();
        Self { gold: run.stdout, ..build }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn compiler_arguments(&self) -> Vec<&'static str> {
        [&[self.level][..], &COMPILER_FLAGS, &["program.c", "-o", "program"]].concat()
    }

    pub fn answer(&self, flip: &Flip) -> Answer {
        let mut answers = self.answers.borrow_mut();
        answers.entry(flip.to_string()).or_insert_with_key(|fault| self.find_answer(fault)).clone()
    }

    pub fn run_with_spins(&self) {
        let mut command = Command::new(self.folder().join("program"));
        assert!(command.env_remove("FAULT").current_dir(self.folder()).output().unwrap().status.success());
    }

    fn find_answer(&self, fault: &str) -> Answer {
        let run = self.run(fault);
        let log = String::from_utf8_lossy(&run.stderr);
        let signal = run.status.signal().map(|number| Signal::try_from(number).unwrap().as_str());
        let outcome = match run.status.code() {
            Some(0) if log.lines().any(|line| line == "hang") => "hang",
            Some(0) if run.stdout == self.gold => "masked",
            Some(0) => "sdc",
            _ => "crash",
        };
        let before = log.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("before ")?, 16).ok());
        Answer { outcome, signal, output: run.stdout, before }
    }

    /// Each run has a folder of its own, and its output goes to a file, as under carolfi.
    fn run(&self, fault: &str) -> Output {
        let place = tempfile::tempdir_in(self.folder()).unwrap();
        let stdout = place.path().join("stdout");
        fs::write(place.path().join("input.dat"), INPUT).unwrap();
        // Unlike a pipe, a socket can be read with a timeout.
        let (mut log, their_end) = UnixStream::pair().unwrap();
        log.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut child = Command::new(self.folder().join("program"))
            .env("FAULT", fault)
            .current_dir(place.path())
            .stdin(Stdio::null())
            .stdout(fs::File::create(&stdout).unwrap())
            .stderr(OwnedFd::from(their_end))
            .spawn()
            .unwrap();
        let mut stderr = vec![];
        let has_ended = log.read_to_end(&mut stderr).is_ok();
        if !has_ended {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap();
        assert!(has_ended, "FAULT='{fault}' hangs without about_to_hang():\n{}", self.source.text);
        Output { status, stdout: fs::read(stdout).unwrap(), stderr }
    }
}
