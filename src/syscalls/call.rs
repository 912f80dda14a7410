//! A call that a thread is making.

use std::{fmt, ops::Range};

use libc::{PATH_MAX, UIO_MAXIOV, iovec};

use super::{
    effect::{Effect, Size, Span},
    file::{Name, Use},
    index,
    row::{self, Row},
};
use crate::{arch, tracer::Memory};

static UNKNOWN: Row = row::call("", &[Effect::Unknown, Effect::Reads(Span::Anything)]);
const VECTOR: u64 = size_of::<iovec>() as u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Call {
    pub fn new(number: i64, arguments: [u64; 6]) -> Self {
        Self { number, arguments }
    }

    /// `None` if the table lacks it.
    pub fn name(&self) -> Option<&'static str> {
        index::row(self.number).map(|row| row.name)
    }

    /// What it does with these arguments.
    pub fn effects(&self) -> impl Iterator<Item = Effect> + use<> {
        index::row(self.number).unwrap_or(&UNKNOWN).effects(self.arguments)
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.effects().any(|own| own == effect)
    }

    /// Whether only another thread, a child or a signal can end it.
    pub fn waits_without_limit(&self) -> bool {
        self.effects()
            .any(|effect| matches!(effect, Effect::Blocks(limit) if limit.is_none_or(|at| self.arguments[at] == 0)))
    }

    /// The files that it names, in the order of its arguments.
    pub fn files(&self) -> impl Iterator<Item = (Name, Use)> + use<> {
        self.effects()
            .filter_map(|effect| if let Effect::File(name, usage) = effect { Some((name, usage)) } else { None })
    }

    /// Whether the kernel may read any of these bytes for it. Watchpoints do not see that.
    pub fn may_read(&self, memory: &Memory, bytes: &Range<u64>) -> bool {
        self.read_spans(memory).is_none_or(|spans| spans.iter().any(|it| bytes.start < it.end && it.start < bytes.end))
    }

    /// All that the kernel may read for it. `None` if that may be anything.
    pub fn read_spans(&self, memory: &Memory) -> Option<Vec<Range<u64>>> {
        let read = |effect| match effect {
            Effect::Reads(span) => Some(span),
            Effect::File(Name::Socket(at), _) => Some(Span::Buffer(at, Size::Given(at + 1))),
            Effect::File(name, _) => Some(Span::Text(name.argument())),
            _ => None,
        };
        let spans: Option<Vec<_>> = self.effects().filter_map(read).map(|span| self.bytes_of(span, memory)).collect();
        Some(spans?.concat().into_iter().map(|[start, length]| start..start.saturating_add(length)).collect())
    }

    /// The address and the length of each `iovec` at that argument, or `None` for one that cannot be read.
    pub fn vectors(&self, memory: &Memory, at: usize) -> impl Iterator<Item = Option<[u64; 2]>> {
        let count = self.arguments[at + 1].min(UIO_MAXIOV as u64);
        (0..count).map(move |index| memory.words(self.arguments[at].wrapping_add(VECTOR * index)).ok())
    }

    pub fn length(&self, size: Size) -> u64 {
        match size {
            Size::Bytes(length) => length as u64,
            Size::Given(length) => self.arguments[length],
            Size::Items(count, each) => self.arguments[count].saturating_mul(each as u64),
            Size::Pages(length) => self.arguments[length].saturating_add(arch::page_size() - 1),
        }
    }

    /// Each start and length.
    fn bytes_of(&self, span: Span, memory: &Memory) -> Option<Vec<[u64; 2]>> {
        match span {
            Span::Buffer(at, size) => Some(vec![[self.arguments[at], self.length(size)]]),
            Span::Text(at) => {
                let text = memory.path(self.arguments[at]);
                Some(vec![[self.arguments[at], text.map_or(PATH_MAX as u64, |text| text.as_os_str().len() as u64 + 1)]])
            }
            Span::Vectors(at) => {
                let array = [self.arguments[at], self.arguments[at + 1].saturating_mul(VECTOR)];
                self.vectors(memory, at).chain([Some(array)]).collect()
            }
            Span::Anything => None,
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "system call {}", self.number),
        }
    }
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::*;

    /// Which of the bytes the call may read.
    fn read_of(bytes: &[u8], number: i64, arguments: [u64; 6]) -> Vec<usize> {
        let memory = Memory::open(nix::unistd::gettid().into()).unwrap();
        let byte = |index: usize| (bytes.as_ptr() as u64 + index as u64)..(bytes.as_ptr() as u64 + index as u64 + 1);
        (0..bytes.len()).filter(|&index| Call::new(number, arguments).may_read(&memory, &byte(index))).collect()
    }

    #[test]
    fn a_call_reads_its_buffers_paths_and_vectors_to_the_byte() {
        let bytes = *b"abc\0defg";
        let at = |index: u64| bytes.as_ptr() as u64 + index;
        assert_eq!(read_of(&bytes, SYS_write, [1, at(2), 3, 0, 0, 0]), [2, 3, 4]);
        assert_eq!(read_of(&bytes, SYS_read, [0, at(0), 8, 0, 0, 0]), [0; 0]);
        assert_eq!(read_of(&bytes, SYS_openat, [0, at(1), 0, 0, 0, 0]), [1, 2, 3]);
        assert_eq!(read_of(&bytes, SYS_symlinkat, [at(3), 0, at(2), 0, 0, 0]), [2, 3]);
        assert_eq!(read_of(&bytes, SYS_connect, [0, at(4), 2, 0, 0, 0]), [4, 5]);
        let vectors = [[at(0), 1], [at(6), 2]];
        assert_eq!(read_of(&bytes, SYS_writev, [1, vectors.as_ptr() as u64, 2, 0, 0, 0]), [0, 6, 7]);
    }

    #[test]
    fn what_a_call_reads_can_depend_on_its_arguments() {
        assert!(read_of(&[0], SYS_ioctl, [0, TCGETS, 0, 0, 0, 0]).is_empty());
        assert_eq!(read_of(&[0], SYS_ioctl, [0, TCSETS, 0, 0, 0, 0]), [0]);
        assert!(read_of(&[0], SYS_mprotect, [0, 0, PROT_WRITE as u64, 0, 0, 0]).is_empty());
        assert_eq!(read_of(&[0], SYS_mprotect, [0, 0, PROT_EXEC as u64, 0, 0, 0]), [0]);
    }

    #[test]
    fn an_unknown_call_may_read_anything_and_is_named_by_its_number() {
        for number in [-1, 400, 999, 1 << 30] {
            assert_eq!(read_of(&[0], number, [0; 6]), [0]);
            assert_eq!(Call::new(number, [0; 6]).to_string(), format!("system call {number}"));
        }
    }
}
