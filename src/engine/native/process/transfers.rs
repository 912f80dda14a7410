//! What is left of a transfer that a stop has cut short.
//!
//! The rest is moved in parts, each a plain call on one buffer. So no array has to be copied onto the program's stack,
//! and a message's address and control data are not sent twice.

use std::{
    fs::{self, Metadata},
    mem::offset_of,
    os::unix::fs::{FileTypeExt, MetadataExt},
};

use libc::{
    MSG_NOSIGNAL, SPLICE_F_NONBLOCK, SYS_read, SYS_recvfrom, SYS_sendto, SYS_write, UIO_MAXIOV, mmsghdr, msghdr,
};

use crate::{
    syscalls::{Call, Data, Effect, Transfer},
    tracer::{Memory, Tid},
};

/// No call moves more bytes.
const MOST_BYTES: u64 = 0x7fff_f000;
/// `/dev/zero`, `full`, `random` and `urandom`, which fill any buffer. A terminal's short count is its own.
const ENDLESS_DEVICES: [u64; 4] = [libc::makedev(1, 5), libc::makedev(1, 7), libc::makedev(1, 8), libc::makedev(1, 9)];
const MESSAGE: u64 = size_of::<mmsghdr>() as u64;
const SENT_LENGTH: u64 = offset_of!(mmsghdr, msg_len) as u64;
/// The size of an `io_event`.
const EVENT: u64 = 32;

#[derive(Clone, Copy)]
pub(super) struct Part {
    pub call: Call,
    /// Its result if nothing cuts it short.
    pub whole: u64,
    /// Its result is added to the 32-bit count at this address, and not to the result of the transfer.
    pub count_at: Option<u64>,
}

fn transfer_of(call: &Call) -> Option<Transfer> {
    call.effects().find_map(|effect| if let Effect::Transfers(how) = effect { Some(how) } else { None })
}

/// Whether a short count is a datagram's length, unless the first argument is a stream socket.
pub(super) fn needs_stream(call: &Call) -> bool {
    matches!(transfer_of(call), Some(Transfer::Receive { .. }))
}

/// For a call whose result so far is `done`. `None` if it is complete, or would have given that count anyway.
pub(super) fn next_part(tid: Tid, call: &Call, done: u64) -> Option<Part> {
    let arguments = call.arguments;
    let kind = |at: usize| file_of(tid, arguments[at]).map(|file| file.file_type());
    let piece = |bytes| piece_after(tid, call, bytes, done);
    let plain = |number, [start, length]: [u64; 2], flags| Part {
        call: Call::new(number, [arguments[0], start, length, flags, 0, 0]),
        whole: length,
        count_at: None,
    };
    let again = |whole: u64, change: &dyn Fn(&mut [u64; 6])| {
        let mut arguments = arguments;
        change(&mut arguments);
        (whole > 0).then_some(Part { call: Call::new(call.number, arguments), whole, count_at: None })
    };
    // The call that has moved some bytes gives their count when its peer leaves, and raises no SIGPIPE.
    let quietly = MSG_NOSIGNAL as u64;
    match transfer_of(call)? {
        Transfer::Write(bytes) => {
            let piece = piece(bytes)?;
            let kind = kind(0).filter(|kind| !kind.is_file() && !kind.is_block_device())?;
            Some(if kind.is_socket() { plain(SYS_sendto, piece, quietly) } else { plain(SYS_write, piece, 0) })
        }
        Transfer::Send { bytes, flags } => Some(plain(SYS_sendto, piece(bytes)?, arguments[flags] | quietly)),
        Transfer::Receive { bytes, flags } => {
            let piece = piece(bytes).filter(|_| !has_control_buffer(tid, call, bytes))?;
            Some(plain(SYS_recvfrom, piece, arguments[flags]))
        }
        Transfer::FromDevice(bytes) => {
            let piece = piece(bytes)?;
            let file = file_of(tid, arguments[0]).filter(|file| file.file_type().is_char_device())?;
            ENDLESS_DEVICES.contains(&file.rdev()).then(|| plain(SYS_read, piece, 0))
        }
        Transfer::Random => {
            let [start, length] = piece(Data::Buffer(0))?;
            again(length, &|arguments| [arguments[0], arguments[1]] = [start, length])
        }
        Transfer::Between { to, length, splice_flags } => {
            let rest = arguments[length].min(MOST_BYTES).saturating_sub(done);
            let part = again(rest, &|arguments| {
                arguments[length] = rest;
                // It waits for its source only until it has moved something.
                splice_flags.into_iter().for_each(|at| arguments[at] |= u64::from(SPLICE_F_NONBLOCK));
            });
            // Into a pipe it moves what there is room for, in one go.
            part.filter(|_| kind(to).is_some_and(|kind| !kind.is_fifo()))
        }
        how @ (Transfer::SendMessages | Transfer::ReceiveMessages) => {
            let memory = Memory::open(tid).ok()?;
            if how == Transfer::SendMessages {
                let last = arguments[1].wrapping_add(MESSAGE * (done - 1));
                let count_at = last.wrapping_add(SENT_LENGTH);
                let sent = u32::from_ne_bytes(memory.read_some(count_at, 4).try_into().ok()?);
                if let Some(piece) = message_after(&memory, last, sent.into()) {
                    return Some(Part { count_at: Some(count_at), ..plain(SYS_sendto, piece, arguments[3] | quietly) });
                }
            } else if arguments[4] != 0 && memory.words(arguments[4]).ok()? == [0, 0] {
                // The kernel has counted its time limit down.
                return None;
            }
            let most = if how == Transfer::SendMessages { UIO_MAXIOV as u32 } else { u32::MAX };
            let rest = u64::from((arguments[2] as u32).min(most)).saturating_sub(done);
            again(rest, &|arguments| [arguments[1], arguments[2]] = [arguments[1].wrapping_add(MESSAGE * done), rest])
        }
        Transfer::Events => {
            let rest = arguments[1].saturating_sub(done);
            again(rest, &|arguments| {
                arguments[1] = rest;
                arguments[2] = arguments[2].wrapping_sub(done);
                arguments[3] = arguments[3].wrapping_add(EVENT * done);
            })
        }
    }
}

pub(super) fn file_of(tid: Tid, descriptor: u64) -> Option<Metadata> {
    fs::metadata(tid.proc(format!("fd/{}", descriptor as i32))).ok()
}

/// The address and the length of what follows the first `done` bytes, up to the end of its buffer.
fn piece_after(tid: Tid, call: &Call, bytes: Data, done: u64) -> Option<[u64; 2]> {
    match bytes {
        Data::Buffer(at) => buffers_after([Some([call.arguments[at], call.arguments[at + 1]])], done),
        Data::Vectors(at) => buffers_after(call.vectors(&Memory::open(tid).ok()?, at), done),
        Data::Message(at) => message_after(&Memory::open(tid).ok()?, call.arguments[at], done),
    }
}

fn message_after(memory: &Memory, header: u64, done: u64) -> Option<[u64; 2]> {
    let [vectors, count] = memory.words(header.wrapping_add(offset_of!(msghdr, msg_iov) as u64)).ok()?;
    buffers_after(Call::new(-1, [vectors, count, 0, 0, 0, 0]).vectors(memory, 0), done)
}

fn buffers_after(buffers: impl IntoIterator<Item = Option<[u64; 2]>>, done: u64) -> Option<[u64; 2]> {
    let most = MOST_BYTES.checked_sub(done).filter(|most| *most > 0)?;
    let mut skipped = done;
    for buffer in buffers {
        let [start, length] = buffer?;
        if skipped < length {
            return Some([start.wrapping_add(skipped), (length - skipped).min(most)]);
        }
        skipped -= length;
    }
    None
}

/// The first part has overwritten that buffer's size, so a further one would lose any descriptors that came with it.
fn has_control_buffer(tid: Tid, call: &Call, bytes: Data) -> bool {
    let Data::Message(at) = bytes else { return false };
    let address = call.arguments[at].wrapping_add(offset_of!(msghdr, msg_control) as u64);
    Memory::open(tid).and_then(|memory| memory.words(address)).ok() != Some([0])
}
