//! Which system calls stop for a supervisor. All others run at full speed.

use std::{collections::BTreeSet, mem::offset_of, ops::Range};

use anyhow::{Result, ensure};
use libc::*;

use crate::arch::AUDIT_ARCH;
pub use crate::sys::listener::EXEMPT;

/// A test of the low 32 bits of an argument, under a mask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Equals { argument: usize, mask: u32, value: u32 },
    AnyBit { argument: usize, mask: u32 },
    NoneOf { argument: usize, mask: u32, values: &'static [i32] },
}

impl Test {
    pub fn holds(self, arguments: [u64; 6]) -> bool {
        match self {
            Self::Equals { argument, mask, value } => arguments[argument] as u32 & mask == value,
            Self::AnyBit { argument, mask } => arguments[argument] as u32 & mask != 0,
            Self::NoneOf { argument, mask, values } => !values.contains(&((arguments[argument] as u32 & mask) as i32)),
        }
    }

    /// Skips the next `length` instructions unless it holds.
    fn compile(self, length: u8) -> Vec<sock_filter> {
        let load_argument = |argument: usize| load(offset_of!(seccomp_data, args) + 8 * argument);
        match self {
            Self::Equals { argument, mask, value } => {
                vec![
                    load_argument(argument),
                    instruction(BPF_ALU | BPF_AND | BPF_K, mask),
                    only_if(BPF_JEQ, value, length),
                ]
            }
            Self::AnyBit { argument, mask } => vec![load_argument(argument), only_if(BPF_JSET, mask, length)],
            Self::NoneOf { argument, mask, values } => {
                let unless = |(value, after): (&i32, usize)| sock_filter {
                    jt: after as u8 + length,
                    ..only_if(BPF_JEQ, *value as u32, 0)
                };
                let masked = [load_argument(argument), instruction(BPF_ALU | BPF_AND | BPF_K, mask)];
                masked.into_iter().chain(values.iter().zip((0..values.len()).rev()).map(unless)).collect()
            }
        }
    }
}

/// Calls by their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trap {
    Always(i64),
    When(i64, Test),
    /// From the first to the last.
    Between(i64, i64),
}

impl Trap {
    pub fn matches(self, number: i64, arguments: [u64; 6]) -> bool {
        self.numbers().contains(&number) && self.test().is_none_or(|test| test.holds(arguments))
    }

    fn numbers(self) -> Range<i64> {
        match self {
            Self::Always(number) | Self::When(number, _) => number..number + 1,
            Self::Between(first, last) => first..last + 1,
        }
    }

    fn test(self) -> Option<Test> {
        if let Self::When(_, test) = self { Some(test) } else { None }
    }
}

/// A call that acts on the memory that two of its arguments give.
#[derive(Clone, Copy)]
pub struct MemoryTrap {
    pub call: i64,
    pub test: Option<Test>,
    pub address: usize,
    /// `None` if it may reach any distance.
    pub length: Option<usize>,
}

impl MemoryTrap {
    /// Goes on past its end unless the call reaches into these bytes.
    fn compile(self, bytes: &Range<u64>) -> Vec<sock_filter> {
        let low = |argument: usize| load(offset_of!(seccomp_data, args) + 8 * argument);
        let high = |argument: usize| load(offset_of!(seccomp_data, args) + 8 * argument + 4);
        let jump = |test, value: u64, jt, jf| sock_filter { jt, ..only_if(test, value as u32, jf) };
        let (to_index, add_index) = (instruction(BPF_MISC | BPF_TAX, 0), instruction(BPF_ALU | BPF_ADD | BPF_X, 0));
        let mut body = vec![answer(SECCOMP_RET_TRACE)];
        if let Some(length) = self.length {
            #[rustfmt::skip]
            let ends_above = [
                low(length), to_index, low(self.address), add_index, instruction(BPF_ST, 0),
                // The carry.
                sock_filter { jt: 2, ..instruction(BPF_JMP | BPF_JGE | BPF_X, 0) },
                instruction(BPF_LDX | BPF_IMM, 1), instruction(BPF_JMP | BPF_JA, 1), instruction(BPF_LDX | BPF_IMM, 0),
                high(length), add_index, to_index, high(self.address), add_index,
                jump(BPF_JGT, bytes.start >> 32, 3, 0), jump(BPF_JEQ, bytes.start >> 32, 0, 3),
                instruction(BPF_LD | BPF_MEM, 0), jump(BPF_JGT, bytes.start, 0, 1),
            ];
            body.splice(..0, ends_above);
        }
        let rest = body.len() as u8;
        #[rustfmt::skip]
        let starts_below = [
            high(self.address), jump(BPF_JGT, bytes.end >> 32, rest + 3, 0), jump(BPF_JEQ, bytes.end >> 32, 0, 2),
            low(self.address), jump(BPF_JGE, bytes.end, rest, 0),
        ];
        body.splice(..0, starts_below);
        body.splice(..0, self.test.map(|test| test.compile(rest + starts_below.len() as u8)).unwrap_or_default());
        [&[load(offset_of!(seccomp_data, nr)), only_if(BPF_JEQ, self.call as u32, body.len() as u8)], &body[..]]
            .concat()
    }
}

/// The numbers from `first` up to the next stretch, which are all treated alike.
struct Stretch {
    first: u32,
    /// They stop if one of these holds, or with `None`, always.
    tests: Option<Vec<Test>>,
}

#[derive(Clone)]
pub struct Filter(pub Vec<sock_filter>);

impl Filter {
    /// For a tracer. A process under it is killed by `SIGSYS` if it makes a 32-bit call.
    pub fn new(traps: impl IntoIterator<Item = Trap>) -> Result<Self> {
        Self::compile(traps, &[answer(SECCOMP_RET_TRACE)], SECCOMP_RET_KILL_PROCESS)
    }

    /// To add to one of those: the calls stop only if they reach into these bytes.
    pub fn for_memory(traps: &[MemoryTrap], bytes: &Range<u64>) -> Self {
        Self(traps.iter().flat_map(|trap| trap.compile(bytes)).chain([answer(SECCOMP_RET_ALLOW)]).collect())
    }

    /// For a listener, which also hears of every 32-bit call.
    pub fn notifying(traps: impl IntoIterator<Item = Trap>) -> Result<Self> {
        let upper_half = load(offset_of!(seccomp_data, args) + 5 * 8 + 4);
        let stop = [upper_half, only_if(BPF_JEQ, EXEMPT, 1), answer(SECCOMP_RET_ALLOW), answer(SECCOMP_RET_USER_NOTIF)];
        Self::compile(traps, &stop, SECCOMP_RET_USER_NOTIF)
    }

    fn compile(traps: impl IntoIterator<Item = Trap>, stop: &[sock_filter], foreign: u32) -> Result<Self> {
        let unless_own = sock_filter { jt: 1, ..only_if(BPF_JEQ, AUDIT_ARCH, 0) };
        let mut program = vec![load(offset_of!(seccomp_data, arch)), unless_own, answer(foreign)];
        program.push(load(offset_of!(seccomp_data, nr)));
        // No trap has a negative number, by which a tracer skips a call.
        program.extend(search(&stretches(&Vec::from_iter(traps)), stop));
        ensure!(program.len() <= BPF_MAXINSNS as usize, "too many system calls are trapped");
        Ok(Self(program))
    }
}

/// They cover all numbers, in order.
fn stretches(traps: &[Trap]) -> Vec<Stretch> {
    let edges: BTreeSet<_> = traps.iter().flat_map(|trap| [0, trap.numbers().start, trap.numbers().end]).collect();
    let stretch = |first: i64| {
        let tests = traps.iter().filter(|trap| trap.numbers().contains(&first)).map(|trap| trap.test()).collect();
        Stretch { first: first as u32, tests }
    };
    let mut stretches: Vec<_> = edges.into_iter().map(stretch).collect();
    stretches.dedup_by(|next, last| next.tests == last.tests);
    stretches
}

/// A binary search for the call's number, so that a long list of traps costs a call next to nothing.
fn search(stretches: &[Stretch], stop: &[sock_filter]) -> Vec<sock_filter> {
    match stretches {
        [] => vec![answer(SECCOMP_RET_ALLOW)],
        [Stretch { tests: None, .. }] => stop.to_vec(),
        [Stretch { tests: Some(tests), .. }] => {
            let tested = tests.iter().flat_map(|test| [&test.compile(stop.len() as u8), stop].concat());
            tested.chain([answer(SECCOMP_RET_ALLOW)]).collect()
        }
        _ => {
            let (lower, upper) = stretches.split_at(stretches.len() / 2);
            let lower = search(lower, stop);
            let in_upper = |jt, jf| sock_filter { jt, ..only_if(BPF_JGE, upper[0].first, jf) };
            // A conditional jump reaches only so far.
            let branch = match u8::try_from(lower.len()) {
                Ok(length) => vec![in_upper(length, 0)],
                Err(_) => vec![in_upper(0, 1), instruction(BPF_JMP | BPF_JA, lower.len() as u32)],
            };
            [branch, lower, search(upper, stop)].concat()
        }
    }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn answer(action: u32) -> sock_filter {
    instruction(BPF_RET | BPF_K, action)
}

/// Skips the next `length` instructions unless the test holds.
fn only_if(test: u32, value: u32, length: u8) -> sock_filter {
    sock_filter { jf: length, ..instruction(BPF_JMP | test | BPF_K, value) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The filter's answer, and how many instructions it took.
    fn run(Filter(program): &Filter, convention: u32, number: i32, arguments: [u64; 6]) -> (u32, usize) {
        let halves = arguments.into_iter().flat_map(|argument| [argument as u32, (argument >> 32) as u32]);
        let data: Vec<u32> = [number as u32, convention, 0, 0].into_iter().chain(halves).collect();
        let mut value = 0_u32;
        let (mut index, mut stored) = (0, 0);
        let mut next = 0;
        for steps in 1.. {
            let sock_filter { code, jt, jf, k } = program[next];
            let jump = |holds: bool| usize::from(if holds { jt } else { jf });
            next += 1;
            match u32::from(code) {
                BPF_RET => return (k, steps),
                code if code == BPF_LD | BPF_W | BPF_ABS => value = data[k as usize / 4],
                code if code == BPF_ALU | BPF_AND => value &= k,
                code if code == BPF_JMP | BPF_JA => next += k as usize,
                code if code == BPF_JMP | BPF_JEQ => next += jump(value == k),
                code if code == BPF_JMP | BPF_JGE => next += jump(value >= k),
                code if code == BPF_JMP | BPF_JSET => next += jump(value & k != 0),
                code if code == BPF_JMP | BPF_JGT => next += jump(value > k),
                code if code == BPF_JMP | BPF_JGE | BPF_X => next += jump(value >= index),
                code if code == BPF_ALU | BPF_ADD | BPF_X => value = value.wrapping_add(index),
                code if code == BPF_MISC | BPF_TAX => index = value,
                code if code == BPF_LDX | BPF_IMM => index = k,
                code if code == BPF_LD | BPF_MEM => value = stored,
                BPF_ST => stored = value,
                code => panic!("instruction {code:#x}"),
            }
        }
        unreachable!()
    }

    fn trap() -> impl Strategy<Value = Trap> {
        let test = prop_oneof![
            (0..6usize, 0..8u32, 0..8u32).prop_map(|(argument, mask, value)| Test::Equals { argument, mask, value }),
            (0..6usize, 0..8u32).prop_map(|(argument, mask)| Test::AnyBit { argument, mask }),
            (0..6usize, 0..8u32).prop_map(|(argument, mask)| Test::NoneOf { argument, mask, values: &[0, 2, 5] }),
        ];
        prop_oneof![
            (0..500i64).prop_map(Trap::Always),
            (0..500i64, test).prop_map(|(number, test)| Trap::When(number, test)),
            (0..500i64, 0..4i64).prop_map(|(first, more)| Trap::Between(first, first + more)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 40,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_filter_stops_just_the_calls_that_match_a_trap(
            mut traps in prop::collection::vec(trap(), 0..250),
            arguments in prop::array::uniform6(0..8u64),
        ) {
            traps.push(Trap::Between(505, i32::MAX.into()));
            let tracing = Filter::new(traps.clone()).unwrap();
            let notifying = Filter::notifying(traps.clone()).unwrap();
            let mut exempt = arguments;
            exempt[5] |= u64::from(EXEMPT) << 32;
            for number in (-2..510).chain([1 << 30, i32::MAX, i32::MIN]) {
                let stops = traps.iter().any(|trap| trap.matches(number.into(), arguments));
                let expected = |stop| if stops { stop } else { SECCOMP_RET_ALLOW };
                prop_assert_eq!(run(&tracing, AUDIT_ARCH, number, arguments).0, expected(SECCOMP_RET_TRACE));
                prop_assert_eq!(run(&notifying, AUDIT_ARCH, number, arguments).0, expected(SECCOMP_RET_USER_NOTIF));
                prop_assert_eq!(run(&notifying, AUDIT_ARCH, number, exempt).0, SECCOMP_RET_ALLOW);
            }
        }
    }

    #[test]
    fn a_call_on_memory_stops_just_if_it_reaches_into_the_bytes() {
        let edges = [1, 2, 3].into_iter().flat_map(|high: u64| [(high << 32) - 1, high << 32, (high << 32) + 5]);
        let spans = Vec::from_iter(edges.clone().flat_map(|start| edges.clone().map(move |end| start..end)));
        let test = Some(Test::AnyBit { argument: 0, mask: 1 });
        let traps = [
            MemoryTrap { call: 7, test, address: 4, length: Some(2) },
            MemoryTrap { call: 8, test: None, address: 4, length: None },
        ];
        for bytes in spans.iter().filter(|bytes| !bytes.is_empty()) {
            let filter = Filter::for_memory(&traps, bytes);
            for Range { start, end } in spans.iter().filter(|span| !span.is_empty()).cloned() {
                let stops = |call, flag| {
                    run(&filter, AUDIT_ARCH, call, [flag, 0, end - start, 0, start, 0]).0 == SECCOMP_RET_TRACE
                };
                let expected = [start < bytes.end && bytes.start < end, false, start < bytes.end, false];
                assert_eq!(
                    [stops(7, 1), stops(7, 0), stops(8, 0), stops(9, 1)],
                    expected,
                    "{bytes:x?} {start:x}..{end:x}"
                );
            }
        }
    }

    #[test]
    fn a_call_passes_hundreds_of_traps_in_a_few_steps() {
        let filter = Filter::new((0..250).map(|half| Trap::Always(2 * half))).unwrap();
        assert!((0..600).all(|number| run(&filter, AUDIT_ARCH, number, [0; 6]).1 <= 16));
    }

    #[test]
    fn only_a_foreign_call_fails_a_filter_with_no_traps() {
        let filter = Filter::new([]).unwrap();
        assert_eq!(run(&filter, AUDIT_ARCH, 0, [0; 6]).0, SECCOMP_RET_ALLOW);
        assert_eq!(run(&filter, !AUDIT_ARCH, 0, [0; 6]).0, SECCOMP_RET_KILL_PROCESS);
    }
}
