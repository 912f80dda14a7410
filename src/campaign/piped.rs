//! carolfi's own standard input, which can be read only once, as the input of every run.
//!
//! Nothing tells a slow producer from a pipe that was merely inherited, and the latter may belong to the loop that
//! started us. So one extra run gets the input as it arrives, and only what a program asks for is waited for or taken.

use std::{
    fs::File,
    io::{self, IsTerminal, PipeReader, PipeWriter, Read, Seek, Write},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{FileExt, FileTypeExt},
    },
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::{
    fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, tee},
    poll::{PollFd, PollFlags, poll},
};

use super::{
    errors::in_section,
    scratch::Scratch,
    target::{self, Target},
};
use crate::{config::Settings, engine::trouble::until_untouched, sys::interrupt};

const MOST_BYTES: u64 = 1 << 30;
const BLOCK: usize = 64 << 10;
const POLL_MILLISECONDS: u8 = 10;
/// A faulty run may read further than the extra one did, so so much more is taken if it comes within so long.
const SPARE: (u64, Duration) = (16 << 20, Duration::from_secs(1));

/// Gives the input to the sections that have none of their own. `kept` has, for each section, the copy that a resumed
/// campaign stored.
pub fn supply(targets: &mut [Target], scratch: &Scratch, kept: &[Option<PathBuf>]) -> Result<()> {
    let has_none = |target: &Target| target.settings.launch.as_ref().is_some_and(|launch| launch.stdin.is_none());
    let path = scratch.path().join("stdin");
    let mut input = Input::open(&path).context("cannot copy the standard input")?;
    let mut first_reader = targets.len();
    for (index, target) in targets.iter().enumerate().filter(|(_, target)| has_none(target)) {
        let Some(input) = input.as_mut().filter(|input| !input.has_ended) else { break };
        input.offer_to(&target.settings, scratch).with_context(|| in_section(&target.settings))?;
        if input.length > 0 {
            first_reader = first_reader.min(index);
        }
    }
    let is_whole = input.is_some_and(|input| input.has_ended);
    for (index, target) in targets.iter_mut().enumerate().filter(|(_, target)| has_none(target)) {
        let new = (index >= first_reader).then_some(&path);
        let kept = kept.get(index).and_then(Option::as_ref);
        // An endless input is cut at another place each time.
        if let Some(copy) = if is_whole { new.or(kept) } else { kept.or(new) } {
            *target = Target::open(&target.settings, Some(copy))?;
        }
    }
    Ok(())
}

/// `None` for a terminal, a device such as `/dev/null`, or a pipe that is closed and empty.
pub fn own_input() -> io::Result<Option<File>> {
    let stream = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let kind = stream.metadata()?.file_type();
    let may_hold_input = !stream.is_terminal() && (kind.is_fifo() || kind.is_socket() || kind.is_file());
    Ok((may_hold_input && wait_for(&stream, PollFlags::POLLIN, 0) != PollFlags::POLLHUP).then_some(stream))
}

/// For a task whose standard input only stands in for the one that `submit` could not pass on.
pub fn refuse_readers(targets: &[Target]) -> Result<()> {
    let Some(reader) = targets.iter().find(|target| target.piped_input.is_some()) else { return Ok(()) };
    bail!(
        "{}: the program reads its standard input, and that of `submit` does not reach the tasks; save it in a file, \
         and add `< FILE` to command",
        in_section(&reader.settings)
    )
}

struct Input {
    stream: File,
    copy: File,
    length: u64,
    has_ended: bool,
}

impl Input {
    fn open(copy: &Path) -> io::Result<Option<Self>> {
        let Some(stream) = own_input()? else { return Ok(None) };
        let copy = File::options().read(true).append(true).create_new(true).open(copy)?;
        Ok(Some(Self { stream, copy, length: 0, has_ended: false }))
    }

    fn offer_to(&mut self, settings: &Settings, scratch: &Scratch) -> Result<()> {
        until_untouched(|| self.offer_once(settings, scratch))
    }

    fn offer_once(&mut self, settings: &Settings, scratch: &Scratch) -> Result<()> {
        let (reader, writer) = io::pipe()?;
        let is_over = AtomicBool::new(false);
        // Unlike a named pipe, this opens at once whether or not there still is a writer.
        let name = PathBuf::from(format!("/proc/{}/fd/{}", process::id(), reader.as_raw_fd()));
        let (engine, _) = target::open_engine(settings, Some(&name))?;
        let mut worker = engine.worker(&scratch.for_job(0)?)?;
        thread::scope(|scope| {
            let relay = scope.spawn(|| self.relay(&reader, writer, &is_over));
            let ran = worker.undisturbed();
            is_over.store(true, Relaxed);
            relay.join().map_err(|_| anyhow!("cannot pass the standard input on"))?.and(ran)
        })?;
        let start = Instant::now();
        let enough = self.length + SPARE.0;
        while (1..enough).contains(&self.length) && !self.has_ended && start.elapsed() < SPARE.1 {
            self.take(BLOCK)?;
        }
        Ok(())
    }

    fn relay(&mut self, reader: &PipeReader, mut writer: PipeWriter, is_over: &AtomicBool) -> Result<()> {
        let mut sent = if self.length == 0 { self.send_first_byte(reader, &mut writer, is_over)? } else { 0 };
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut block = vec![0; BLOCK];
        while self.length > 0 && !is_over.load(Relaxed) && (sent < self.length || !self.has_ended) {
            if sent == self.length {
                self.take(BLOCK)?;
            } else if !wait_for(&writer, PollFlags::POLLOUT, POLL_MILLISECONDS).is_empty() {
                let length = self.copy.read_at(&mut block, sent)?;
                sent += writer.write(&block[..length])? as u64;
            }
        }
        Ok(())
    }

    /// Takes that byte from the stream only if the program reads it. Gives the number of bytes read.
    fn send_first_byte(&mut self, reader: &PipeReader, writer: &mut PipeWriter, is_over: &AtomicBool) -> Result<u64> {
        while wait_for(&self.stream, PollFlags::POLLIN, POLL_MILLISECONDS).is_empty() {
            if is_over.load(Relaxed) {
                return Ok(0);
            }
        }
        let is_pipe = self.stream.metadata()?.file_type().is_fifo();
        let mut byte = [0];
        let length = match is_pipe {
            true => tee(&self.stream, &*writer, 1, SpliceFFlags::empty())?,
            false => self.stream.read(&mut byte).and_then(|length| writer.write(&byte[..length]))?,
        };
        self.has_ended = length == 0;
        let is_unread = || !wait_for(reader, PollFlags::POLLIN, 0).is_empty();
        while is_unread() && !is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        if is_unread() {
            // A file can take it back.
            let _ = self.stream.seek_relative(-1);
        } else if is_pipe {
            self.take(length)?;
        } else {
            self.keep(&byte[..length])?;
        }
        Ok(self.length)
    }

    /// Copies what comes within a moment.
    fn take(&mut self, most: usize) -> Result<()> {
        interrupt::check()?;
        if wait_for(&self.stream, PollFlags::POLLIN, POLL_MILLISECONDS).is_empty() {
            return Ok(());
        }
        let mut block = vec![0; most];
        let length = self.stream.read(&mut block).context("cannot read the standard input")?;
        self.has_ended = length == 0;
        self.keep(&block[..length])
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        ensure!(self.length <= MOST_BYTES, "more than 1 GiB is piped in; save it in a file, and use `< FILE`");
        self.copy.write_all(bytes).context("cannot copy the standard input; set TMPDIR to a larger disk")
    }
}

/// What has happened to the descriptor, or nothing if the time is up.
fn wait_for(descriptor: &impl AsFd, event: PollFlags, milliseconds: u8) -> PollFlags {
    let mut polled = [PollFd::new(descriptor.as_fd(), event)];
    poll(&mut polled, milliseconds).ok().and_then(|_| polled[0].revents()).unwrap_or(PollFlags::empty())
}
