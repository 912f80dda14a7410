//! How long an experiment's undisturbed runs take, from all through its campaigns.

use crate::{
    config::Settings,
    stats::{self, Measured},
    store::record::Section,
};

#[derive(Clone, Default)]
pub struct RunTime {
    lengths: Vec<f64>,
    speed_tests: Vec<f64>,
}

impl RunTime {
    pub fn of<'a>(sections: impl Iterator<Item = &'a Section>) -> Self {
        let mut all = Self::default();
        for Section { baseline, timings, .. } in sections {
            all.lengths.extend(baseline.lengths.iter().copied().chain(timings.iter().map(|timing| timing.seconds)));
            all.speed_tests.extend(timings.iter().map(|timing| timing.speed_test_seconds));
        }
        all
    }

    pub fn timed_runs(&self) -> usize {
        self.lengths.len()
    }

    pub fn whole(&self) -> Option<Measured> {
        self.part(|length| length)
    }

    pub fn window(&self, settings: &Settings) -> Option<Measured> {
        self.part(|length| (length.min(settings.window_end.unwrap_or(length)) - settings.window_start).max(0.0))
    }

    fn part(&self, part: impl Fn(f64) -> f64) -> Option<Measured> {
        let parts = Vec::from_iter(self.lengths.iter().copied().map(part));
        Some(Measured::duration(&parts)).filter(|duration| duration.value > 0.0)
    }

    /// How many times as long the same work took on its machine as on the other's, where both were tested.
    pub fn slowness_against(&self, other: &Self) -> Option<f64> {
        let slowness = stats::unloaded(&self.speed_tests)? / stats::unloaded(&other.speed_tests)?;
        Some(slowness).filter(|slowness| slowness.is_normal() && *slowness > 0.0)
    }
}

/// Whether the two run the same code on the same input, so that any difference in their times is the machine's.
pub fn is_same_work(a: &Section, b: &Section) -> bool {
    let work = |section: &Section| {
        let Section { settings, program_sha256, programs, inputs, stdin_sha256, environment, golds, .. } = section;
        let launch = settings.launch.as_ref().filter(|_| settings.shared_files.is_empty())?;
        let mut hashes = Vec::from_iter(programs.values().chain(inputs.values()).cloned());
        hashes.sort();
        let golds = Vec::from_iter(golds.iter().map(|gold| gold.sha256.clone()));
        let files = (program_sha256.clone()?, hashes, stdin_sha256.clone(), golds);
        let start =
            (launch.program.file_name()?.to_owned(), launch.arguments.clone(), settings.pre_exec_script.clone());
        Some((files, start, environment.clone()?, launch.environment.clone(), launch.clear_environment))
    };
    work(a).is_some_and(|of_a| Some(of_a) == work(b))
}
