//! A stopped thread's calls.

use anyhow::Result;

use super::{process::Process, state::ThreadState};
use crate::{dwarf, site, tracer::Tid};

const CRASH_FRAMES: usize = 16;

pub fn site_frame(pc: u64, position: dwarf::Position) -> site::Frame {
    let dwarf::Position { function, source, in_system_library, has_system_source } = position;
    site::Frame { function, pc, source, in_system_library, has_system_source }
}

pub fn site_frames(frames: &[dwarf::Frame]) -> Vec<site::Frame> {
    frames.iter().map(|frame| site_frame(frame.pc, frame.position())).collect()
}

fn unwind(tid: Tid, most: usize) -> Result<Vec<dwarf::Frame>> {
    let process = Process::open(tid)?;
    Ok(process.space.frames(&ThreadState::new(tid, process.pages.clone())?, most))
}

/// The innermost frames of a stopped thread, one line each.
pub fn backtrace(tid: Tid) -> Result<Vec<String>> {
    Ok(site::backtrace(&site_frames(&unwind(tid, CRASH_FRAMES)?)))
}

/// Where a stopped thread's calls will return to, innermost first, as far as `main` and at most `most` frames out.
pub fn return_addresses(tid: Tid, most: usize) -> Result<Vec<u64>> {
    let mut frames = unwind(tid, most.saturating_add(1))?;
    frames.dedup_by_key(|frame| (frame.pc, frame.stack_pointer));
    Ok(frames.iter().skip(1).map(|frame| frame.pc).collect())
}
