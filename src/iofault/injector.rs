//! Makes one call of a run fail, or lists those that could.

use std::collections::{BTreeSet, HashMap};

use libc::{EIO, ENOSPC};

use super::{
    fault::{Error, Fault},
    outcome,
};
use crate::{
    storage::{
        record::{Id, Record, Scope},
        recorder::{CallKind, FileCall, Interceptor, Interference},
    },
    text::counted,
};

/// A call that was made.
pub struct Seen {
    pub call: FileCall,
    pub calls_before: usize,
    pub source: Vec<String>,
}

/// Lets every call through.
#[derive(Default)]
pub struct Survey {
    counts: HashMap<&'static str, usize>,
    pub seen: Vec<Seen>,
}

impl Interceptor for Survey {
    fn intercept(
        &mut self,
        call: FileCall,
        _: &Record,
        source: &mut dyn FnMut() -> Vec<String>,
    ) -> Option<Interference> {
        let count = self.counts.entry(call.name).or_default();
        self.seen.push(Seen { call, calls_before: *count, source: source() });
        *count += 1;
        None
    }
}

pub struct Delivered {
    pub seen: Seen,
    /// Such as `fails with EIO`.
    pub effect: String,
    /// How much had been printed by then.
    pub printed: usize,
}

pub struct Injector {
    fault: Fault,
    calls: usize,
    /// For each file, how long the record was at its last `close` or `open`. The writes before are no `close`'s to lose.
    flushed: HashMap<Id, usize>,
    /// As in Linux, the error of a `close` is also that of the file's next sync.
    unreported: Option<(Id, i32)>,
    pub delivered: Option<Delivered>,
    /// The writes that never reach the disk.
    pub dropped: BTreeSet<usize>,
}

impl Injector {
    pub fn new(fault: Fault) -> Self {
        Self { fault, calls: 0, flushed: HashMap::new(), unreported: None, delivered: None, dropped: BTreeSet::new() }
    }

    fn deliver(&mut self, kind: &CallKind, record: &Record) -> (Interference, String) {
        let (errno, name) = if self.fault.error == Error::Enospc { (ENOSPC, "ENOSPC") } else { (EIO, "EIO") };
        let interference = match kind {
            &CallKind::Write { short: Some((length, short)) } if self.fault.error == Error::Short => {
                // A copy asks for more than there is.
                let all = if length < i32::MAX as u64 / 2 { format!(" of {length}") } else { String::new() };
                return (Interference::Shorten(short), format!("writes only {}{all}", counted(short as usize, "byte")));
            }
            CallKind::Sync(scopes) => {
                self.dropped.extend(scopes.iter().flat_map(|scope| outcome::dirty_writes(record, scope, 0)));
                Interference::FailAndEvict(errno, outcome::damaged_files(record, &self.dropped))
            }
            &CallKind::Close(id) => {
                let since = self.flushed.get(&id).copied().unwrap_or(0);
                self.dropped = outcome::dirty_writes(record, &Scope::Inode(id), since).into_iter().collect();
                self.unreported = (!self.dropped.is_empty()).then_some((id, errno));
                Interference::FailAfterwards(errno)
            }
            _ => Interference::Fail(errno),
        };
        let rest = match self.dropped.len() {
            _ if self.fault.lasts => ", and the disk stays full".into(),
            0 => String::new(),
            writes => format!(", and the data of {} is dropped", counted(writes, "write")),
        };
        (interference, format!("fails with {name}{rest}"))
    }

    fn follow_up(&mut self, kind: &CallKind) -> Option<Interference> {
        match kind {
            CallKind::Write { .. } | CallKind::Allocate if self.fault.lasts => Some(Interference::Fail(ENOSPC)),
            CallKind::Sync(scopes) => {
                let covers = |id| scopes.iter().any(|scope| scope.includes(id));
                self.unreported.take_if(|&mut (id, _)| covers(id)).map(|(_, errno)| Interference::Fail(errno))
            }
            _ => None,
        }
    }
}

impl Interceptor for Injector {
    fn intercept(
        &mut self,
        call: FileCall,
        record: &Record,
        source: &mut dyn FnMut() -> Vec<String>,
    ) -> Option<Interference> {
        if self.delivered.is_some() {
            return self.follow_up(&call.kind);
        }
        let Fault { error, lasts, calls_before, .. } = self.fault;
        self.calls += usize::from(call.name == self.fault.call);
        let is_due = call.name == self.fault.call && self.calls == calls_before + 1;
        if !is_due || !error.durations(&call.kind).contains(&lasts) {
            if let CallKind::Close(id) | CallKind::Open(id) = call.kind {
                self.flushed.insert(id, record.ops.len());
            }
            return None;
        }
        let (interference, effect) = self.deliver(&call.kind, record);
        self.delivered = Some(Delivered {
            seen: Seen { call, calls_before, source: source() },
            effect,
            printed: record.printed.len(),
        });
        Some(interference)
    }
}
