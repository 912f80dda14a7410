//! Runs campaigns on several threads, checks them, and shrinks what fails.

use std::{collections::HashSet, num::NonZero, path::PathBuf, sync::Mutex, thread};

use crate::{
    campaign::{Campaign, Results},
    check::{self, Kind},
    program::{Part, Program, SUBJECT_PREFIX},
    reference::Build,
    shrink::Failure,
    summary::Summary,
};

pub const LEVELS: [&str; 2] = ["-O0", "-O2"];
const THREADS_PER_CORE: usize = 4;

pub struct Runner {
    carolfi: PathBuf,
    /// Where failures are kept.
    folder: PathBuf,
    shrinks: bool,
    pub summary: Mutex<Summary>,
    /// The subjects of failures that were shrunk, and the fragments that were left of them. Shrinking is slow, so a
    /// further failure of that kind with one of these is only kept.
    shrunk: Mutex<HashSet<(String, Kind)>>,
    /// Each program is kept once for each kind.
    kept: Mutex<HashSet<(u64, Kind)>>,
}

impl Runner {
    pub fn new(carolfi: PathBuf, name: &str, shrinks: bool) -> Self {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("generated").join(name);
        Self { carolfi, folder, shrinks, summary: Mutex::default(), shrunk: Mutex::default(), kept: Mutex::default() }
    }

    pub fn check(&self, program: &Program, build: &Build, campaign: &Campaign) -> Results {
        let results = campaign.run(&self.carolfi, build);
        let findings = check::findings(campaign, build, &results);
        self.summary.lock().unwrap().add(campaign, &results, &findings);
        let is_new = |kind| self.kept.lock().unwrap().insert((program.seed, kind));
        if let Some(finding) = findings.into_iter().next().filter(|finding| is_new(finding.kind)) {
            self.report(Failure::new(program, build, campaign, &results, finding));
        }
        results
    }

    fn report(&self, mut failure: Failure) {
        let subject = failure.program.subject().map(|part| part.fragment.name.clone()).unwrap_or_default();
        let seed = failure.program.seed;
        let kind = failure.finding.kind;
        let is_first = {
            let mut shrunk = self.shrunk.lock().unwrap();
            let is_explained = |part: &Part| {
                (part.prefix == SUBJECT_PREFIX || failure.is_in(part))
                    && shrunk.contains(&(part.fragment.name.clone(), kind))
            };
            !failure.program.parts.iter().any(is_explained) && shrunk.insert((subject, kind))
        };
        // A failed run has its own reason, which is most often the load of the machine.
        let is_shrunk = is_first && self.shrinks && kind != Kind::FailedRun;
        if is_shrunk {
            failure = failure.shrink(&self.carolfi);
            if let [part] = &failure.program.parts[..] {
                self.shrunk.lock().unwrap().insert((part.fragment.name.clone(), kind));
            }
        }
        let folder = self.folder.join(format!("{seed}-{kind}").replace(' ', "-"));
        failure.keep(&self.carolfi, &folder);
        let mut lines = vec![
            format!("{} with seed {seed}: {}", failure.finding.kind, failure.program.fragment_names()),
            format!("{}: {}", failure.campaign.mode.name(), failure.finding.description),
        ];
        lines.push(format!("{}: sh {}/repeat.sh", if is_shrunk { "shrunk" } else { "not shrunk" }, folder.display()));
        let report = lines.join("\n    ");
        println!("{report}");
        if is_first {
            self.summary.lock().unwrap().reports.push(report);
        }
    }

    pub fn finish(self) -> Summary {
        self.summary.into_inner().unwrap()
    }
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Campaigns sleep and wait. Their baselines and closing controls also go by the wall clock, and so cost less on a
/// crowded core.
pub fn threads() -> usize {
    THREADS_PER_CORE * cores()
}

pub fn in_parallel<T>(threads: usize, items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    let next = || items.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}
