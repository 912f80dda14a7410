//! The framing of GDB's remote protocol.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{fd::AsFd, unix::net::UnixStream},
};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, poll};

use crate::sys::interrupt;

const CTRL_C: u8 = 3;
/// In milliseconds: how often a wait looks for a signal.
pub const PATIENCE: u16 = 50;

pub struct Wire(BufReader<UnixStream>);

pub fn is_readable(socket: impl AsFd, milliseconds: u16) -> bool {
    poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], milliseconds) == Ok(1)
}

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    fn has_input(&self, milliseconds: u16) -> bool {
        !self.0.buffer().is_empty() || is_readable(self.0.get_ref(), milliseconds)
    }

    /// `None` once GDB has gone.
    fn byte(&mut self) -> Result<Option<u8>> {
        while !self.has_input(PATIENCE) {
            interrupt::check()?;
        }
        let byte = self.0.fill_buf().ok().and_then(|bytes| bytes.first().copied());
        self.0.consume(1);
        Ok(byte)
    }

    /// The next packet, or `None` once GDB has gone. A socket loses nothing, so checksums go unread.
    pub fn receive(&mut self) -> Result<Option<String>> {
        let mut packet = String::new();
        while let Some(byte) = self.byte()? {
            match byte {
                b'$' => packet.clear(),
                b'#' => return self.write(b"+").map(|()| Some(packet)).map_err(Into::into),
                _ => packet.push(byte.into()),
            }
        }
        Ok(None)
    }

    /// While the program runs: whether GDB has asked for a stop, or has gone.
    pub fn wants_stop(&mut self) -> Result<bool> {
        while self.has_input(0) {
            if self.byte()?.is_none_or(|byte| byte == CTRL_C) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn send(&mut self, reply: impl AsRef<[u8]>) -> io::Result<()> {
        let mut escaped = vec![];
        for &byte in reply.as_ref() {
            if b"$#}*".contains(&byte) { escaped.extend([b'}', byte ^ 0x20]) } else { escaped.push(byte) }
        }
        let checksum = escaped.iter().fold(0u8, |sum, byte| sum.wrapping_add(*byte));
        self.write(&[b"$", &escaped[..], format!("#{checksum:02x}").as_bytes()].concat())
    }

    /// If GDB has gone, the next read tells.
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.0.get_mut().write_all(bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(()),
            written => written,
        }
    }
}
