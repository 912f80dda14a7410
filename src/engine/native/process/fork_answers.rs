//! Gives a checkpoint the answers that its leader would get. A call for which that cannot be done is a hazard, which
//! ends the checkpoint before the call is made.

use std::{
    fs,
    mem::offset_of,
    os::unix::fs::{FileTypeExt, MetadataExt},
    sync::LazyLock,
};

use anyhow::{Result, anyhow, ensure};
use procfs::process::{MMapPath, MemoryMap, Process};

use super::{
    call_history::locks_description,
    counters::{self, Counters},
    file_identities::{self, FileIdentities},
    file_mappings::remaps_several,
    hazard::Hazard,
    robust_list::holds_robust_mutex,
    signalling::Signalling,
    tasks::Tasks,
};
use crate::{
    syscalls::{Call, Effect, Inheritance, Question},
    tracer::{Filter, Memory, SyscallRegisters, Tid},
    workspace::Workspace,
};

/// A leader makes these calls at no cost. A checkpoint may make so many, and so many more for each second that it has.
const MOST_QUESTIONS: (f64, f64) = (200.0, 500.0);

/// What a checkpoint stops for, beside all that its leader does.
pub(super) fn filter() -> Result<&'static Filter> {
    static FILTER: LazyLock<Result<Filter>> = LazyLock::new(|| {
        Filter::new(Inheritance::traps(|call| matches!(call, Inheritance::Asks(_) | Inheritance::Differs)))
    });
    FILTER.as_ref().map_err(|error| anyhow!("{error}"))
}

pub(super) struct ForkAnswers {
    leader: Tid,
    files: FileIdentities,
    counters: Counters,
    questions_left: f64,
}

impl ForkAnswers {
    pub fn new(leader: Tid, files: FileIdentities, deadline: f64) -> Self {
        let questions_left = MOST_QUESTIONS.0 + MOST_QUESTIONS.1 * deadline;
        Self { leader, files, counters: Counters::default(), questions_left }
    }

    /// Gives the question to correct at the call's return.
    pub fn on_trap(
        &mut self,
        tid: Tid,
        call: &Call,
        tasks: &Tasks,
        ids: &Signalling,
        workspace: &Workspace,
    ) -> Result<Option<Question>, Hazard> {
        if let Some(path) = workspace.reach_beyond_view(tid, call) {
            return Err(Hazard::Reaches(path));
        }
        let question = match Inheritance::of(call) {
            Inheritance::Whole if remaps_several(tid, call, workspace) => return Err(Hazard::Call(*call)),
            Inheritance::Whole => return Ok(None),
            Inheritance::Asks(Question::ExitWord) | Inheritance::Differs | Inheritance::Unlisted => {
                return Err(Hazard::Call(*call));
            }
            Inheritance::Asks(question) => question,
        };
        let stops_leader_too =
            call.effects().any(|effect| matches!(effect, Effect::File(..) | Effect::Locks(_) | Effect::Alters(..)));
        self.questions_left -= f64::from(!stops_leader_too && question != Question::ThreadExit);
        let hazard = match question {
            _ if self.questions_left < 0.0 => Some(Hazard::FrequentQuestions),
            Question::Listing => {
                let folder = fs::read_link(tid.proc(format_args!("fd/{}", call.arguments[0] as i32)));
                folder.is_ok_and(|folder| workspace.holds(&folder)).then_some(Hazard::PrivateListing)
            }
            // Its mutexes hold the id of the leader's thread, by which the kernel would not know them.
            Question::ThreadExit => ids.leaders_id(tid).filter(|_| tasks.living().count() > 1).and_then(|leaders| {
                let holds = |memory| [tid, leaders].iter().any(|tid| holds_robust_mutex(*tid, &memory));
                Memory::open(tid).map_or(true, holds).then_some(Hazard::RobustMutex)
            }),
            Question::ById => None,
            Question::ByDescriptor
                if locks_description(call) && maps_file_of(tid, call.arguments[0] as i32, workspace) =>
            {
                Some(Hazard::Call(*call))
            }
            Question::ByDescriptor => shared_file(tid, call, workspace),
            Question::LockTest => return shared_file(tid, call, workspace).map_or(Ok(Some(question)), Err),
            _ => return Ok(Some(question)),
        };
        hazard.map_or(Ok(None), Err)
    }

    /// The call's arguments are the program's own again.
    pub fn on_return(&mut self, tid: Tid, question: Question, ids: &Signalling) -> Result<()> {
        let mut registers = tid.registers()?;
        let call = Call::new(registers.syscall(), registers.arguments());
        ensure!(Inheritance::of(&call) == Inheritance::Asks(question), Hazard::Call(call));
        if (-4095..0).contains(&registers.result()) {
            return Ok(());
        }
        let memory = Memory::open(tid)?;
        match question {
            Question::OwnId => {
                ids.leaders_id(Tid(registers.result() as i32))
                    .into_iter()
                    .for_each(|id| registers.set_result(id.0.into()));
                Ok(tid.set_registers(registers)?)
            }
            // Which of several locks it tells of depends on the order in which they were taken.
            Question::LockTest => {
                let kind = memory.read_some(call.arguments[2] + offset_of!(libc::flock, l_type) as u64, 2);
                ensure!(kind == (libc::F_UNLCK as i16).to_ne_bytes(), Hazard::Call(call));
                Ok(())
            }
            Question::Status(at) => self.files.correct(&memory, call.arguments[at], &file_identities::STAT),
            Question::ExtendedStatus(at) => self.files.correct(&memory, call.arguments[at], &file_identities::STATX),
            _ => {
                let leader =
                    if counters::is_for_thread(question, &call) { ids.leaders_id(tid) } else { Some(self.leader) };
                leader.map_or(Ok(()), |leader| self.counters.add_leaders(question, &call, &memory, leader))
            }
        }
    }
}

/// What the call's descriptor has open, if the leader would see what is done to it. A device is not opened anew.
fn shared_file(tid: Tid, call: &Call, workspace: &Workspace) -> Option<Hazard> {
    let link = tid.proc(format_args!("fd/{}", call.arguments[0] as i32));
    let path = fs::read_link(&link).ok()?;
    let is_device = fs::metadata(link).is_ok_and(|file| file.file_type().is_char_device());
    (is_device || (workspace.stays_real(&path) && !workspace.holds(&path))).then_some(Hazard::Reaches(path))
}

/// Whether the descriptor's file is private and mapped. That mapping may have come from another `open` than in its leader.
fn maps_file_of(tid: Tid, descriptor: i32, workspace: &Workspace) -> bool {
    let Ok(file) = tid.proc(format_args!("fd/{descriptor}")).metadata() else { return false };
    let is_private = |mapping: &MemoryMap| matches!(&mapping.pathname, MMapPath::Path(path) if workspace.holds(path));
    let Ok(mappings) = Process::new(tid.0).and_then(|process| process.maps()) else { return true };
    mappings.iter().any(|mapping| mapping.inode == file.ino() && is_private(mapping))
}
