//! Programs that are built with `-fsanitize`.
//!
//! LeakSanitizer traces its own program, which fails under a tracer, and then ends it with its output unwritten.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use memchr::memmem;
use object::{Object, ObjectSection};

use super::inherited;
use crate::{config::Launch, doubt::Doubt, sys::mapping::map_file};

const ADDRESS: &str = "ASAN_OPTIONS";
const LEAK: &str = "LSAN_OPTIONS";
/// Each runtime's variable, and the short name in its library's.
const RUNTIMES: [(&str, &str); 5] =
    [(ADDRESS, "asan"), (LEAK, "lsan"), ("TSAN_OPTIONS", "tsan"), ("MSAN_OPTIONS", "msan"), ("UBSAN_OPTIONS", "ubsan")];
/// An option that every runtime knows. Its name outlasts `strip`.
const COMMON_OPTION: &str = "external_symbolizer_path";

/// How far out a thread's frames are searched for a report.
pub const REPORT_FRAMES: usize = 256;
/// Seconds. A report that lasts longer is stuck.
pub const LONGEST_REPORT: f64 = 600.0;
pub const LEAK_CHECK_SAYS: &str = "LeakSanitizer has encountered a fatal error";
pub const LEAK_CHECK_DIED: &str = "LeakSanitizer cannot run under a tracer, and ends the program early. carolfi sets \
    detect_leaks=0, but that does not reach the program: add it to ASAN_OPTIONS and LSAN_OPTIONS in whatever starts the \
    program, and do not call __lsan_do_leak_check";

/// The variables of the runtimes that undisturbed runs have loaded.
#[derive(Default)]
pub struct Sanitizers(Mutex<BTreeSet<&'static str>>);

impl Sanitizers {
    fn variables(&self) -> MutexGuard<'_, BTreeSet<&'static str>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Looks for a runtime in an executable or a library. True if it has a new one, so that the run must be repeated.
    pub fn look_in(&self, file: &Path, is_system_library: bool) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if is_system_library && !name.contains("san") {
            return false;
        }
        // A target's library may not be on this machine.
        let by_name = || {
            let named = RUNTIMES.iter().filter(|(_, short)| name.contains(&format!("lib{short}.")));
            named.map(|(variable, _)| *variable).collect()
        };
        let found = variables_in(file).unwrap_or_else(by_name);
        let mut known = self.variables();
        let before = known.len();
        known.extend(found);
        known.len() > before
    }

    pub fn learn_from(&self, other: &Self) {
        let found = other.variables().clone();
        self.variables().extend(found);
    }

    pub fn are_present(&self) -> bool {
        !self.variables().is_empty()
    }

    pub fn check_leaks(&self) -> bool {
        self.variables().iter().any(|variable| [ADDRESS, LEAK].contains(variable))
    }

    /// The variables to set, with the user's own options in them.
    pub fn options(&self, launch: Option<&Launch>) -> Vec<(&'static str, OsString)> {
        let own = |variable: &str| match launch.and_then(|l| l.environment.iter().rfind(|(name, _)| name == variable)) {
            Some((_, value)) => value.as_ref().map(OsString::from),
            None => inherited::variable(variable).filter(|_| launch.is_none_or(|launch| !launch.clear_environment)),
        };
        let is_set = |option: &str| {
            RUNTIMES.iter().filter_map(|(variable, _)| own(variable)).any(|own| own.to_string_lossy().contains(option))
        };
        let with_ours = |&variable: &&'static str| {
            // Suppressions name functions, and so need the symbols.
            let wants_symbols = is_set("symbolize=") || is_set("suppressions=");
            let mut value = own(variable).unwrap_or_default();
            value.push(if wants_symbols { ":detect_leaks=0" } else { ":symbolize=0:detect_leaks=0" });
            (variable, value)
        };
        self.variables().iter().map(with_ours).collect()
    }

    pub fn doubt(&self) -> Option<Doubt> {
        let text = "LeakSanitizer cannot run under a tracer and is turned off, so a fault that only leaks memory \
                      counts as masked";
        self.check_leaks().then(|| Doubt::new("no-leak-check", text))
    }
}

/// `None` if the file cannot be read.
fn variables_in(file: &Path) -> Option<Vec<&'static str>> {
    let bytes = map_file(file).ok()?;
    let constants = object::File::parse(&*bytes).ok()?.section_by_name(".rodata")?.data().ok()?;
    let holds = |text: &str| memmem::find(constants, format!("{text}\0").as_bytes()).is_some();
    let runtimes = if holds(COMMON_OPTION) { &RUNTIMES[..] } else { &[] };
    Some(runtimes.iter().map(|(variable, _)| *variable).filter(|variable| holds(variable)).collect())
}

/// Whether a thread with this function among its frames is writing a report.
pub fn reports(function: &str) -> bool {
    let name = function.to_lowercase();
    let Some(name) = name.strip_prefix("__") else { return false };
    (name.starts_with("sanitizer") || RUNTIMES.iter().any(|(_, short)| name.starts_with(short)))
        && ["report", "::die", "deadly", "ubsan_handle", "symboliz"].iter().any(|word| name.contains(word))
}
