//! Notices a program that may not use the buffers that it exposes. A runtime often computes with a copy of its
//! weights, and then every fault is masked however weak the model is.

use std::collections::BTreeMap;

use crate::{
    fault::Site,
    outcome::{Outcome, Shortcut},
    stats::{self, Count},
    store::record::Record,
    text::{first_few, printable},
};

/// Fewer may all have come too late by chance.
const UNREAD_FAULTS: u64 = 10;
/// The same for faults that may have been read, of which most are masked in any case.
const HARMLESS_FAULTS: u64 = 30;
const UNLIKELY: f64 = 1e-3;
const LISTED: usize = 8;

/// What became of one experiment's faults in exposed buffers.
#[derive(Default)]
pub struct Unread {
    buffers: BTreeMap<String, Faults>,
}

#[derive(Default)]
struct Faults {
    all: u64,
    unread: u64,
    with_effect: u64,
}

impl Unread {
    pub fn add(&mut self, record: &Record) {
        let is_idle = record.outcome == Outcome::Failed || record.shortcut == Some(Shortcut::Unchanged);
        let Some(buffer) = record.variable.as_ref().filter(|_| record.site == Site::Exposed && !is_idle) else {
            return;
        };
        let is_masked = record.outcome == Outcome::Masked;
        let faults = self.buffers.entry(buffer.clone()).or_default();
        faults.all += 1;
        faults.unread += u64::from(is_masked && record.shortcut.or(record.audit_shortcut) == Some(Shortcut::NeverRead));
        faults.with_effect += u64::from(!is_masked || record.success == Some(true));
    }

    fn faults(&self) -> u64 {
        self.buffers.values().map(|faults| faults.all).sum()
    }

    /// Whether there were enough faults, and each is proved never to have been read.
    pub fn is_all(&self) -> bool {
        self.faults() >= UNREAD_FAULTS && self.buffers.values().all(|faults| faults.unread == faults.all)
    }

    /// Where no output is judged, faults that have no effect are no surprise.
    pub fn warnings(&self, judges_output: bool) -> Vec<String> {
        const COPY: &str = "computes with a copy, as ONNX Runtime does with prepacking and JAX may with NumPy arrays";
        const REMEDY: &str = "expose the memory that it reads, or turn the copying off";
        let is_all = self.is_all();
        let is_unread = |faults: &Faults| is_all || (faults.unread == faults.all && faults.all >= UNREAD_FAULTS);
        let unread = Vec::from_iter(self.buffers.iter().filter(|(_, faults)| is_unread(faults)));
        let of_unread = (!unread.is_empty()).then(|| {
            format!(
                "none of the {} was ever read, so an SDC rate of 0% there says nothing of the values. The \
                 program probably {COPY}; {REMEDY}. Or it is done with them before the faults fall; mark a window \
                 around their use",
                faults_in(&unread)
            )
        });
        let mut harmless = if judges_output { self.harmless() } else { vec![] };
        harmless.retain(|(_, faults)| !is_unread(faults));
        let of_harmless = (!harmless.is_empty()).then(|| {
            format!(
                "none of the {} had any effect. Before you report 0%, try them with bits = exponent or faultModel = \
                 random, and no tolerance. If that has none either, the program probably {COPY}; {REMEDY}",
                faults_in(&harmless)
            )
        });
        of_unread.into_iter().chain(of_harmless).collect()
    }

    /// All buffers if no fault had an effect, and else those whose lack of any the others make unlikely. A runtime may
    /// copy its matrices and not its biases, and not every fault that is never read can be proved so.
    fn harmless(&self) -> Vec<(&String, &Faults)> {
        if self.buffers.values().all(|faults| faults.with_effect == 0) {
            return Vec::from_iter(self.buffers.iter().filter(|_| self.faults() >= HARMLESS_FAULTS));
        }
        let (mut suspects, others): (Vec<_>, Vec<_>) =
            self.buffers.iter().partition(|(_, faults)| faults.with_effect == 0 && faults.all >= HARMLESS_FAULTS);
        let sum = |of: fn(&Faults) -> u64| Count::plain(others.iter().map(|(_, faults)| of(faults)).sum());
        let rate = stats::rate(sum(|faults| faults.with_effect), sum(|faults| faults.all)).low;
        suspects.retain(|(_, faults)| (1.0 - rate).powf(faults.all as f64) < UNLIKELY);
        suspects
    }
}

/// Such as `20 faults in fc1, fc2`.
fn faults_in(buffers: &[(&String, &Faults)]) -> String {
    let names = first_few(&Vec::from_iter(buffers.iter().map(|(name, _)| name)), LISTED);
    format!("{} faults in {}", buffers.iter().map(|(_, faults)| faults.all).sum::<u64>(), printable(&names))
}
