//! What is left of a call that a stop has cut short after it had moved some of its data.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use libc::{iovec, msghdr};
use nix::{sys::stat::major, unistd::Pid};
use procfs::process::Process;

use crate::{
    syscalls::{Call, Data, Effect, Transfer},
    tracer::{Memory, Tid},
};

/// Of `/dev/zero` and `/dev/urandom`. From any other device a short count is normal.
const MEMORY_DEVICES: u64 = 1;
/// The kernel moves no more in one call.
const MOST_BYTES: u64 = 0x7fff_f000;

pub enum Rest {
    /// The call gave what it would have given without the stop.
    Nothing,
    /// This call moves the next piece, which has so many bytes.
    Piece(Call, u64),
    /// It may have been cut short, and cannot be continued.
    Unknown,
}

/// `moved` is the call's result, above 0. `process` is `None` if the caller is on another machine.
pub fn rest_of(call: &Call, moved: u64, process: Option<Pid>) -> Rest {
    let arguments = call.arguments;
    let descriptor = |at: usize| descriptor(call, at, process);
    let kind = |at| fs::metadata(descriptor(at)?).ok();
    let is_endless = || kind(0).is_some_and(|it| it.file_type().is_char_device() && major(it.rdev()) == MEMORY_DEVICES);
    let is_pipe = |at| kind(at).is_some_and(|it| it.file_type().is_fifo());
    let unknown_below = |wanted: u64| if moved < wanted { Rest::Unknown } else { Rest::Nothing };
    // The call itself, with a shorter length.
    let shortened = |address: Option<usize>, length: usize| {
        let left = arguments[length].min(MOST_BYTES).saturating_sub(moved);
        let mut piece = *call;
        piece.arguments[length] = left;
        address.inspect(|&at| piece.arguments[at] += moved);
        if left > 0 { Rest::Piece(piece, left) } else { Rest::Nothing }
    };
    // Several buffers go one by one, each with the call `simple`, so that the program's memory stays as it is.
    let rest = |data: Data, simple: i64, flags: u64| match data {
        Data::Buffer(at) => shortened(Some(at), at + 1),
        _ => match process.and_then(|process| next_buffer(process, call, data, moved)) {
            None => Rest::Unknown,
            Some([_, 0]) => Rest::Nothing,
            Some([start, left]) => Rest::Piece(Call::new(simple, [arguments[0], start, left, flags, 0, 0]), left),
        },
    };
    let transfer = call.effects().find_map(|effect| if let Effect::Transfers(how) = effect { Some(how) } else { None });
    match transfer {
        // No signal cuts a write to a file short, and only files have offsets.
        Some(Transfer::Write(_)) if kind(0).is_some_and(|it| it.is_file() || it.file_type().is_block_device()) => {
            Rest::Nothing
        }
        Some(Transfer::Write(data)) => rest(data, libc::SYS_write, 0),
        Some(Transfer::Send { bytes, flags }) => rest(bytes, libc::SYS_sendto, arguments[flags]),
        Some(Transfer::Receive { bytes, flags })
            if process.zip(descriptor(0)).is_none_or(|(process, socket)| is_stream(process, &socket)) =>
        {
            let may_pass_descriptors =
                matches!(bytes, Data::Message(_)) && descriptor(0).is_some_and(|it| is_unix(&it));
            match rest(bytes, libc::SYS_recvfrom, arguments[flags]) {
                Rest::Piece(..) if may_pass_descriptors => Rest::Unknown,
                rest => rest,
            }
        }
        Some(Transfer::FromDevice(data)) if is_endless() => rest(data, libc::SYS_read, 0),
        Some(Transfer::Random) => shortened(Some(0), 1),
        // With a pipe at either end a short count is normal.
        Some(Transfer::Between { to, length, splice_flags: None }) if !is_pipe(to) => shortened(None, length),
        Some(Transfer::SendMessages | Transfer::ReceiveMessages) if arguments[3] & libc::MSG_DONTWAIT as u64 == 0 => {
            unknown_below(arguments[2])
        }
        Some(Transfer::Events) => unknown_below(arguments[1]),
        // It counts what it has submitted, whatever has become of its wait.
        None if call.name() == Some("io_uring_enter") && arguments[2] > 0 => Rest::Unknown,
        _ => Rest::Nothing,
    }
}

fn descriptor(call: &Call, at: usize, process: Option<Pid>) -> Option<PathBuf> {
    Some(Tid::from(process?).proc(format!("fd/{}", call.arguments[at] as i32)))
}

/// The start and the length of what is left of the first buffer that is not yet done. The length is 0 if all are.
fn next_buffer(process: Pid, call: &Call, data: Data, mut moved: u64) -> Option<[u64; 2]> {
    let memory = Memory::open(process.into()).ok()?;
    let [array, count] = match data {
        Data::Message(at) => memory.words(call.arguments[at] + std::mem::offset_of!(msghdr, msg_iov) as u64).ok()?,
        Data::Vectors(at) => [call.arguments[at], call.arguments[at + 1]],
        Data::Buffer(_) => return None,
    };
    let most = MOST_BYTES.saturating_sub(moved);
    for index in 0..count {
        let [start, length] = memory.words(array + index * size_of::<iovec>() as u64).ok()?;
        if moved < length {
            return Some([start + moved, most.min(length - moved)]);
        }
        moved -= length;
    }
    Some([0, 0])
}

fn protocol(descriptor: &Path) -> String {
    let name = xattr::get_deref(descriptor, "system.sockprotoname").ok().flatten().unwrap_or_default();
    String::from_utf8_lossy(&name).into()
}

/// Elsewhere `MSG_WAITALL` does not join messages.
fn is_stream(process: Pid, descriptor: &Path) -> bool {
    if !is_unix(descriptor) {
        let protocol = protocol(descriptor);
        return protocol.contains("TCP") || protocol.contains("STREAM");
    }
    // Before Linux 5.15 the protocol's name does not tell.
    let inode = fs::metadata(descriptor).map(|socket| socket.ino()).ok();
    let sockets = Process::new(process.as_raw()).and_then(|process| process.unix()).unwrap_or_default();
    sockets
        .iter()
        .find(|socket| Some(socket.inode) == inode)
        .is_none_or(|it| i32::from(it.socket_type) == libc::SOCK_STREAM)
}

fn is_unix(descriptor: &Path) -> bool {
    protocol(descriptor).starts_with("UNIX")
}

/// Whether a `connect` that has failed with `EINTR` has begun nothing. Over a network, a second call would end its
/// wait with another error than the first.
pub fn can_connect_again(call: &Call, process: Option<Pid>) -> bool {
    descriptor(call, 0, process).is_some_and(|socket| is_unix(&socket))
}
