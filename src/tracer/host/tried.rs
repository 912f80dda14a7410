//! Tries each mechanism when it is first asked for, and keeps the answer.

use std::{
    collections::BTreeMap,
    fmt, panic,
    sync::{Mutex, PoisonError},
    thread,
};

use anyhow::{Result, anyhow};

use super::{figures, mechanism::Mechanism, stops, subject::Subject};
use crate::{arch, sys::interrupt};

/// A stranger's signal, or a suspension, can spoil one.
const TRIES: u32 = 3;

static TRIED: Mutex<BTreeMap<Mechanism, Result<(), Lack>>> = Mutex::new(BTreeMap::new());

/// A mechanism that does not work. It shows as a clause that starts with "this host".
#[derive(Debug, Clone, PartialEq)]
pub struct Lack {
    mechanism: Mechanism,
    /// What happened instead.
    seen: String,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "this host {}", self.mechanism.absence())
    }
}

impl Lack {
    pub fn with_remedy(&self) -> String {
        format!("{self} ({}); {}", self.seen, self.mechanism.remedy())
    }
}

/// Fails, with a remedy, unless all of them work, and those for tracing too.
pub fn require(mechanisms: &[Mechanism]) -> Result<()> {
    arch::ensure_ported("tracing")?;
    let offered = offers(mechanisms);
    interrupt::check()?;
    offered.map_err(|lack| anyhow!(lack.with_remedy()))
}

/// The first of them that does not work. Those that are asked for together share one process.
pub fn offers(mechanisms: &[Mechanism]) -> Result<(), Lack> {
    let mut tried = TRIED.lock().unwrap_or_else(PoisonError::into_inner);
    let all = || Mechanism::FOR_TRACING.iter().chain(mechanisms);
    let mut answers = all().map(|mechanism| tried.get(mechanism));
    match answers.find(|answer| !matches!(answer, Some(Ok(())))) {
        None => return Ok(()),
        Some(Some(lack)) => return lack.clone(),
        Some(None) => {}
    }
    let tried = &mut *tried;
    let try_all = || {
        let mut subject = None;
        all().try_for_each(|&next| tried.entry(next).or_insert_with(|| try_a_few_times(next, &mut subject)).clone())
    };
    // The calling thread may have tracees of its own.
    thread::scope(|scope| scope.spawn(try_all).join()).unwrap_or_else(|payload| panic::resume_unwind(payload))
}

fn try_a_few_times(mechanism: Mechanism, subject: &mut Option<Subject>) -> Result<(), Lack> {
    let mut seen = String::new();
    for _ in 0..TRIES {
        let Err(error) = try_once(mechanism, subject) else { return Ok(()) };
        seen = format!("{error:#}");
        *subject = None;
    }
    Err(Lack { mechanism, seen })
}

fn try_once(mechanism: Mechanism, subject: &mut Option<Subject>) -> Result<()> {
    let test: fn(&mut Subject) -> Result<()> = match mechanism {
        // With another namespace's, we would write into a stranger's memory.
        Mechanism::OwnProc => return figures::own_proc(),
        Mechanism::FixedAddresses => {
            let first = subject.take().map_or_else(Subject::start, Ok)?.first_addresses;
            return figures::same_addresses(first, subject.insert(Subject::start()?));
        }
        Mechanism::Tracing => |_| Ok(()),
        Mechanism::Memory => stops::memory,
        Mechanism::Breakpoints => stops::breakpoint,
        Mechanism::Registers => stops::registers,
        Mechanism::Filter => stops::filter,
        Mechanism::Forks => stops::fork,
        Mechanism::Descriptors => figures::descriptors,
        Mechanism::Steps => stops::step,
        Mechanism::VectorRegisters => stops::vector_registers,
        Mechanism::SignalMasks => stops::signal_mask,
        Mechanism::Vdso => figures::vdso,
        Mechanism::Interrupts => stops::interrupt,
        Mechanism::CpuClocks => figures::cpu_clock,
        Mechanism::Timers => stops::timer,
        Mechanism::States => figures::states,
        Mechanism::Watchpoints => stops::watchpoints,
        Mechanism::RseqAreas => figures::rseq_area,
        Mechanism::Pagemap => figures::pagemap,
        Mechanism::CurrentCalls => figures::current_call,
        Mechanism::ThreadTimes => figures::thread_time,
        Mechanism::WrittenBytes => figures::written_bytes,
    };
    let started = subject.take().map_or_else(Subject::start, Ok)?;
    test(subject.insert(started))
}
