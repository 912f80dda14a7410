//! Seeded workloads, with so few names that they collide, and the program that carries them out.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use tempfile::TempDir;

use crate::{
    seed::Rng,
    storage::{
        record::{Action, Op, Record},
        recorder::{self, TimeLimits},
        scratch::Scratch,
    },
};

const NAMES: [&str; 3] = ["x", "y", "z"];
const SETUP: &str = "mkdir a - 0 0 0\nmkdir b - 0 0 0\nmkdir a/z - 0 0 0\ncreate x - 0 0 0\ncreate a/x - 0 0 0\n\
    create a/y - 0 0 0\ncreate b/x - 0 0 0\ncreate a/z/x - 0 0 0\nappend x - 0 14000 201\nappend a/x - 0 100 202\n\
    append a/y - 0 4096 203\nappend b/x - 0 6000 204\nappend a/z/x - 0 10 205\nsyncfs - - 0 0 0\n";
const OFFSETS: [u64; 8] = [0, 0, 50, 4000, 4096, 5000, 8192, 13000];
const LENGTHS: [u64; 7] = [1, 60, 200, 4096, 5000, 9000, 16384];

/// Each verb's weight in workloads that are mostly about names, about data, and about both.
const VERBS: [(&str, [u32; 3]); 21] = [
    ("create", [10, 3, 8]),
    ("append", [2, 12, 8]),
    ("write", [0, 12, 5]),
    ("write-sync", [0, 1, 1]),
    ("write-dsync", [0, 2, 1]),
    ("truncate", [0, 8, 3]),
    ("allocate", [0, 2, 1]),
    ("punch", [0, 2, 1]),
    ("chmod", [2, 1, 2]),
    ("rename", [24, 1, 12]),
    ("exchange", [4, 0, 2]),
    ("link", [6, 1, 3]),
    ("symlink", [1, 0, 1]),
    ("remove", [9, 0, 5]),
    ("mkdir", [5, 0, 3]),
    ("fsync", [14, 2, 9]),
    ("fdatasync", [4, 2, 4]),
    ("write-back", [0, 12, 5]),
    ("sync-other", [3, 3, 3]),
    ("commit", [1, 6, 2]),
    ("syncfs", [1, 1, 1]),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Folder,
    Symlink,
}

/// A line for `powercut_steps.c`.
#[derive(Clone)]
pub struct Step {
    verb: &'static str,
    path: PathBuf,
    second: PathBuf,
    at: u64,
    length: u64,
    /// Each step writes a byte of its own, so that a file shows which writes arrived.
    byte: u8,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { verb, path, second, at, length, byte } = self;
        writeln!(f, "{verb} {} {} {at} {length} {byte}", path.display(), second.display())
    }
}

pub fn text(steps: &[Step]) -> String {
    steps.iter().map(Step::to_string).collect()
}

pub fn generate(seed: u64, length: usize) -> Vec<Step> {
    let folders = [".", "./a", "./b", "./a/z"].map(|path| (path.into(), Kind::Folder));
    let files = ["./x", "./a/x", "./a/y", "./b/x", "./a/z/x"].map(|path| (path.into(), Kind::File));
    let paths = folders.into_iter().chain(files).collect();
    let mut generator = Generator { rng: Rng::seed_from_u64(seed), paths, recent: Vec::new() };
    let mut steps = Vec::new();
    while steps.len() < length {
        let verb = VERBS.choose_weighted(&mut generator.rng, |(_, weights)| weights[seed as usize % 3]).unwrap().0;
        steps.extend(generator.step(verb, steps.len() as u8 + 1));
    }
    steps
}

struct Generator {
    rng: Rng,
    paths: BTreeMap<PathBuf, Kind>,
    recent: Vec<PathBuf>,
}

impl Generator {
    /// `None` if the step would fail.
    fn step(&mut self, verb: &'static str, byte: u8) -> Option<Step> {
        let mut at = *OFFSETS.choose(&mut self.rng)?;
        let mut length = *LENGTHS.choose(&mut self.rng)?;
        let mut second = PathBuf::from("-");
        let path = match verb {
            "create" | "mkdir" | "symlink" => {
                let path = self.any_name()?;
                let kind = match verb {
                    "create" => Kind::File,
                    "mkdir" => Kind::Folder,
                    _ => Kind::Symlink,
                };
                self.paths.get(&path).is_none_or(|old| *old == Kind::File && kind == Kind::File).then_some(())?;
                self.paths.insert(path.clone(), kind);
                path
            }
            "rename" | "exchange" | "link" => {
                let path = self.existing(|_| true).filter(|path| path != Path::new("."))?;
                second = self.any_name()?;
                self.relink(verb, &path, &second)?;
                path
            }
            "remove" => {
                let path = self.existing(|_| true).filter(|path| path != Path::new(".") && self.is_leaf(path))?;
                self.paths.remove(&path);
                path
            }
            "chmod" => {
                at = self.rng.random_range(0..0o100);
                self.existing(|kind| kind != Kind::Symlink).filter(|path| path != Path::new("."))?
            }
            "fsync" | "fdatasync" => self.existing(|kind| kind != Kind::Symlink)?,
            _ => self.existing(|kind| kind == Kind::File)?,
        };
        if verb == "write-back" {
            length = length.min(5000);
        }
        self.recent.extend([path.clone(), second.clone()]);
        Some(Step { verb, path, second, at, length, byte })
    }

    fn relink(&mut self, verb: &str, from: &Path, to: &Path) -> Option<()> {
        let is_folder = self.paths[from] == Kind::Folder;
        let target = self.paths.get(to).copied();
        let is_possible = match verb {
            "link" => !is_folder && target.is_none(),
            "exchange" => target.is_some(),
            _ => target.is_none_or(|kind| (kind == Kind::Folder) == is_folder && self.is_leaf(to)),
        };
        (is_possible && !to.starts_with(from) && !from.starts_with(to)).then_some(())?;
        let old = std::mem::take(&mut self.paths);
        for (path, kind) in old {
            let below = |base: &Path, rest: &Path| base.components().chain(rest.components()).collect::<PathBuf>();
            let places = match (path.strip_prefix(from), path.strip_prefix(to), verb) {
                (Ok(_), _, "link") => vec![path.clone(), to.into()],
                (Ok(rest), ..) => vec![below(to, rest)],
                (_, Ok(rest), "exchange") => vec![below(from, rest)],
                (_, Ok(_), _) => Vec::new(),
                _ => vec![path.clone()],
            };
            self.paths.extend(places.into_iter().map(|place| (place, kind)));
        }
        Some(())
    }

    fn is_leaf(&self, path: &Path) -> bool {
        self.paths.keys().all(|other| other.parent() != Some(path))
    }

    /// Mostly one that a recent step used, or its folder.
    fn existing(&mut self, suits: impl Fn(Kind) -> bool) -> Option<PathBuf> {
        let recent = &self.recent[self.recent.len().saturating_sub(6)..];
        let weight = |path: &&PathBuf| {
            let is_parent = recent.iter().any(|recent| recent.parent() == Some(path));
            if recent.contains(path) { 8 } else { 1 + 2 * u32::from(is_parent) }
        };
        let paths: Vec<_> = self.paths.iter().filter(|(_, kind)| suits(**kind)).map(|(path, _)| path).collect();
        paths.choose_weighted(&mut self.rng, weight).ok().map(|&path| path.clone())
    }

    fn any_name(&mut self) -> Option<PathBuf> {
        let recent = self.recent[self.recent.len().saturating_sub(6)..].choose(&mut self.rng).cloned();
        let has_folder = |path: &PathBuf| path.parent().is_some_and(|up| self.paths.get(up) == Some(&Kind::Folder));
        match recent.filter(has_folder) {
            Some(path) if self.rng.random_bool(0.5) => Some(path),
            _ => Some(self.existing(|kind| kind == Kind::Folder)?.join(NAMES.choose(&mut self.rng)?)),
        }
    }
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// `powercut_steps.c`, built.
pub struct Runner(TempDir);

impl Runner {
    pub fn new() -> Self {
        let runner = Self(tempfile::tempdir().unwrap());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/powercut_steps.c");
        output(Command::new("cc").args([source, "-o"]).arg(runner.0.path().join("run")));
        runner
    }

    pub fn set_up(&self, root: &Path) {
        output(&mut self.command(SETUP, root));
    }

    pub fn command(&self, steps: &str, root: &Path) -> Command {
        let [program, steps] = self.words(steps);
        let mut command = Command::new(program);
        command.arg(steps).current_dir(root);
        command
    }

    /// With a promise after each step.
    pub fn record(&self, steps: &[Step]) -> Record {
        // In memory, where a sync costs nothing.
        let scratch = Scratch::new(Some(Path::new("/dev/shm"))).unwrap();
        self.set_up(scratch.root());
        let time = TimeLimits { whole: None, children: Duration::from_secs(60) };
        let command = recorder::Command::workload(&self.words(&text(steps)), &scratch).unwrap();
        let run = command.record(&scratch, None, time, None).unwrap();
        assert_eq!(run.failure(), None, "{}", run.errors);
        run.record
    }

    fn words(&self, steps: &str) -> [OsString; 2] {
        fs::write(self.0.path().join("steps"), steps).unwrap();
        ["run", "steps"].map(|name| self.0.path().join(name).into())
    }
}

/// For each step, the cut at the promise that follows it.
pub fn cuts(record: &Record) -> Vec<usize> {
    let lines = |op: &Op| match &op.action {
        Action::Promise(text) => memchr::memchr_iter(b'\n', &record.printed[text.clone()]).count(),
        _ => 0,
    };
    record.ops.iter().zip(1..).flat_map(|(op, cut)| std::iter::repeat_n(cut, lines(op))).collect()
}
