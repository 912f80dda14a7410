//! Whether GDB's list of a thread's frames is true and complete.
//!
//! Where code has no unwind table, GDB guesses: it may stop short, leave out callers, or show calls that have long
//! returned. Where carolfi can read the target's code, the list is then checked against a walk of our own.

use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, hash_map::Entry},
};

use anyhow::{Error, Result};

use crate::{
    arch::target::Abi,
    dwarf::{self, AddressSpace, End, PossibleCall, Walk},
    engine::gdb::process::{
        frames::SIGNAL_FRAME,
        modules::{COPY_LIBRARIES, Module, Modules, is_system_library, locate},
    },
    mi::Session,
    site::{Frame, Unseen},
};

/// Past this depth a stack is taken to be a runaway recursion.
pub const MAX_FRAMES: usize = 100_000;
const USE_PTRACE: &str = "use engine = ptrace";
const PAGE: u64 = 4096;

/// One thread's stack, as GDB lists it.
pub struct Listed<'a> {
    pub modules: &'a Modules,
    pub space: &'a AddressSpace,
    /// GDB's number for the thread.
    pub id: u64,
    pub frames: &'a [Frame],
}

impl Listed<'_> {
    /// The calls that are missing from the list, or are in it by mistake.
    pub fn unseen_calls(&self, mi: &mut Session) -> Result<Option<Unseen>> {
        if self.modules.are_being_loaded() || self.is_starting_up() {
            return Ok(None);
        }
        let Some(last) = self.frames.last().filter(|_| self.frames.len() < MAX_FRAMES) else {
            return Ok(Some(self.unseen(format!("GDB cannot list a stack, or it has over {MAX_FRAMES} frames"), None)));
        };
        // GDB guesses on past the start of a goroutine, and of the stacks that Go's runtime works on.
        let outermost = self.frames.iter().rfind(|frame| frame.source.is_some());
        if self.space.has_goroutines() && outermost.is_some_and(|frame| frame.in_system_library) {
            return Ok(None);
        }
        let guessed = (0..self.frames.len()).find(|&index| self.is_guess_after(index));
        if guessed.is_none() && self.is_complete(mi, last)? {
            return Ok(None);
        }
        let doubted = guessed.map_or(last, |index| &self.frames[index]);
        if let Some(unseen) = self.unreadable_file(mi, doubted)? {
            return Ok(Some(unseen));
        }
        let possible_calls = self.abi().map(|abi| self.disagreement(mi, abi)).transpose()?.flatten();
        let place =
            doubted.function.as_ref().map_or(format!("the code at {:#x}", doubted.pc), |name| format!("`{name}`"));
        let unseen = self.unseen(format!("GDB cannot unwind the stack past {place}"), possible_calls);
        Ok(Some(unseen)
            .filter(|unseen| unseen.possible_calls.as_ref().is_none_or(|possible_calls| !possible_calls.is_empty())))
    }

    pub fn unseen_variables(&self, mi: &mut Session) -> Result<Option<Unseen>> {
        if self.space.makes_contexts() {
            return Ok(Some(self.unseen("GDB shows no stack that swapcontext has suspended".to_owned(), None)));
        }
        if let Some(unseen) = self.waiting_goroutines(mi)? {
            return Ok(Some(unseen));
        }
        let mut modules = self.frames.iter().filter_map(|frame| self.modules.at(frame.pc));
        match modules.find(|module| !module.is_system_library() && module.file().is_none()) {
            Some(module) => Ok(Some(cannot_read(module.path.display()))),
            None => self.unseen_calls(mi),
        }
    }

    /// GDB shows only those that a thread is running.
    fn waiting_goroutines(&self, mi: &mut Session) -> Result<Option<Unseen>> {
        let Some(abi) = self.abi().filter(|_| self.space.has_goroutines()) else { return Ok(None) };
        let thread =
            Remote { mi: RefCell::new(mi), id: self.id, abi, pages: RefCell::default(), lost: OnceCell::new() };
        let waiting = self.space.goroutines(&thread, &[&self.space.walk(&thread, MAX_FRAMES)], MAX_FRAMES);
        let calls = waiting.iter().flat_map(|walk| &walk.frames).map(dwarf::Frame::possible_call);
        let calls: Vec<_> = calls.filter(|call| !call.position.in_system_library).collect();
        let unseen =
            (!calls.is_empty()).then(|| self.unseen("GDB shows no goroutine that waits".to_owned(), Some(calls)));
        thread.lost.into_inner().map_or(Ok(unseen), Err)
    }

    /// The executable's first constructor has no unwind table, but only the C library's start-up code calls it.
    fn is_starting_up(&self) -> bool {
        let is_in_init = self.frames.first().is_some_and(|frame| {
            matches!(frame.function.as_deref(), Some("_init" | "call_weak_fn"))
                && self.modules.at(frame.pc).is_some_and(|module| module.is_main)
        });
        is_in_init && self.frames.iter().all(|frame| frame.source.is_none())
    }

    /// `None` if carolfi cannot walk this program's stacks itself.
    fn abi(&self) -> Option<&'static Abi> {
        self.modules.main()?.file().and(self.space.abi())
    }

    fn unseen(&self, cause: String, possible_calls: Option<Vec<PossibleCall>>) -> Unseen {
        Unseen { cause, remedy: self.abi().map(|_| USE_PTRACE.to_owned()), possible_calls }
    }

    /// Whether GDB had to guess this frame's caller. On other processors, prologues are regular enough to read.
    fn is_guess_after(&self, index: usize) -> bool {
        let frame = &self.frames[index];
        let is_interrupted =
            self.frames[..index].iter().rfind(|callee| callee.pc != frame.pc).is_none_or(is_signal_frame);
        let has_table = || self.space.function_range(frame.pc.wrapping_sub(u64::from(!is_interrupted))).is_some();
        // What only GDB can read, such as the vDSO or a board's C library, is taken to have tables.
        let is_known = |module: &Module| module.file().is_none() || self.abi().is_none() || has_table();
        !is_signal_frame(frame) && !self.modules.at(frame.pc).is_some_and(is_known)
    }

    fn is_complete(&self, mi: &mut Session, last: &Frame) -> Result<bool> {
        if last.function.as_deref() == Some("main") {
            return Ok(true);
        }
        let reply = mi.attempt(&format!("-interpreter-exec --thread {} console \"backtrace -1\"", self.id))?;
        // It gives no reason at the outermost frame, or at the main program of any language.
        let has_no_reason = reply.is_ok_and(|reply| !reply.console.contains("Backtrace stopped"));
        // Not every C library marks the code that starts a thread.
        Ok(has_no_reason || last.in_system_library && self.abi().is_none() && self.frames.iter().any(Frame::is_own))
    }

    /// Code in no file that GDB knows may be that of a library that it could not find.
    fn unreadable_file(&self, mi: &mut Session, frame: &Frame) -> Result<Option<Unseen>> {
        if self.modules.at(frame.pc).is_some() {
            return Ok(None);
        }
        let listed = mi.attempt("-file-list-shared-libraries")?.map(|reply| reply.fields).ok();
        for name in
            listed.iter().flat_map(|fields| fields.list("shared-libraries")).filter_map(|one| one.text("host-name"))
        {
            let path = locate(mi, name)?;
            let is_needed = self.abi().is_none() || !is_system_library(&path);
            if is_needed && !self.modules.all.iter().any(|module| module.path == path) {
                return Ok(Some(cannot_read(name)));
            }
        }
        Ok(None)
    }

    /// The frames of both lists from where they part. `None` if ours does not reach the thread's beginning either.
    fn disagreement(&self, mi: &mut Session, abi: &'static Abi) -> Result<Option<Vec<PossibleCall>>> {
        let thread =
            Remote { mi: RefCell::new(mi), id: self.id, abi, pages: RefCell::default(), lost: OnceCell::new() };
        let Walk { frames: own, end } = self.space.walk(&thread, MAX_FRAMES);
        let mut listed: Vec<_> = self.frames.iter().map(|frame| frame.pc).collect();
        listed.dedup();
        let mut listed = &listed[..];
        let mut agreed = 0;
        let mut has_table = true;
        for place in own.chunk_by(|callee, caller| callee.pc == caller.pc) {
            // With a table, the only frames that GDB adds are those of tail calls.
            let at = listed.iter().position(|&pc| pc == place[0].pc).filter(|&at| at == 0 || has_table);
            let Some(at) = at else { break };
            listed = &listed[at + 1..];
            agreed += place.len();
            has_table = place[0].has_table();
            // GDB would look for the callers' variables in registers that no longer hold them.
            if !has_table && place.iter().any(|frame| frame.has_moved_registers(abi)) {
                break;
            }
        }
        let mut possible_calls: Vec<_> = own[agreed..].iter().map(dwarf::Frame::possible_call).collect();
        possible_calls.extend(self.space.possible_calls(&thread, listed.iter().copied()));
        thread.lost.into_inner().map_or(Ok(matches!(end, End::Main | End::Start).then_some(possible_calls)), Err)
    }
}

fn is_signal_frame(frame: &Frame) -> bool {
    frame.function.as_deref() == Some(SIGNAL_FRAME)
}

fn cannot_read(file: impl std::fmt::Display) -> Unseen {
    Unseen { cause: format!("cannot read {file}"), remedy: Some(COPY_LIBRARIES.to_owned()), possible_calls: None }
}

/// A thread, read through GDB.
struct Remote<'a> {
    mi: RefCell<&'a mut Session>,
    id: u64,
    abi: &'static Abi,
    /// Empty if it cannot be read.
    pages: RefCell<HashMap<u64, Vec<u8>>>,
    /// Why GDB stopped answering.
    lost: OnceCell<Error>,
}

impl Remote<'_> {
    fn ask(&self, command: &str) -> Option<crate::mi::Value> {
        if self.lost.get().is_some() {
            return None;
        }
        let answer = self.mi.borrow_mut().attempt(command).map_err(|error| self.lost.set(error));
        Some(answer.ok()?.ok()?.fields)
    }

    fn page(&self, number: u64) -> Option<Vec<u8>> {
        let answer = self.ask(&format!("-data-read-memory-bytes {:#x} {PAGE}", number * PAGE))?;
        hex::decode(answer.list("memory").first()?.text("contents")?).ok().filter(|page| page.len() == PAGE as usize)
    }
}

impl dwarf::Thread for Remote<'_> {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        let mut pages = self.pages.borrow_mut();
        into.iter_mut().zip(0..).all(|(byte, offset)| {
            let at = address.wrapping_add(offset);
            let page = match pages.entry(at / PAGE) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.page(at / PAGE).unwrap_or_default()),
            };
            page.get((at % PAGE) as usize).map(|read| *byte = *read).is_some()
        })
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        let id = self.id;
        let name = self.abi.names.get(usize::from(number))?;
        let answer =
            self.ask(&format!("-data-evaluate-expression --thread {id} --frame 0 \"(unsigned long long)${name}\""))?;
        Some(answer.number("value")?.to_le_bytes().to_vec())
    }

    fn thread_pointer(&self) -> Option<u64> {
        None
    }
}
