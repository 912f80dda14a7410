//! Makes each interval that a program measures seem at least a second longer, to show the timings in its output.

use anyhow::Result;
use libc::*;

use super::guard::when;
use crate::{
    outcome::Ending,
    tracer::{Amendment, Memory, Registers, SyscallRegisters, Tid, Trap},
};

const READINGS: [i64; 5] = [SYS_clock_gettime, SYS_gettimeofday, SYS_time, SYS_times, SYS_getrusage];
/// The calls that wait until a given time: the argument that points to it, and how many words lie before it there.
const ABSOLUTE_TIMES: [(Trap, usize, usize); 4] = [
    (when(SYS_clock_nanosleep, 1, TIMER_ABSTIME, TIMER_ABSTIME), 2, 0),
    (when(SYS_futex, 1, 0x7f, FUTEX_WAIT_BITSET), 3, 0),
    (when(SYS_timer_settime, 1, TIMER_ABSTIME, TIMER_ABSTIME), 2, 2),
    (when(SYS_timerfd_settime, 1, TFD_TIMER_ABSTIME, TFD_TIMER_ABSTIME), 2, 2),
];
/// Each of the first readings gains a second, until the clocks are this far ahead.
const MOST_SECONDS: u64 = 500;
/// Stops are off the run's clock, so the deadline alone would not end a loop that only reads the time.
const MOST_READINGS: u64 = 200_000;

pub fn fast_clock_traps() -> impl Iterator<Item = Trap> {
    READINGS.map(Trap::Always).into_iter().chain(ABSOLUTE_TIMES.map(|(trap, ..)| trap))
}

pub(super) fn reads_clock(call: i64) -> bool {
    READINGS.contains(&call)
}

/// For a run with [`fast_clock_traps`] in its filter.
#[derive(Default)]
pub(super) struct FastClocks {
    readings: u64,
}

impl FastClocks {
    /// At a trapped call: takes the gain out of a time to wait for.
    pub fn correct_wait(&self, tid: Tid, registers: Registers) -> Result<Option<Amendment>> {
        let readings = self.readings;
        let call = registers.syscall();
        let arguments = registers.arguments();
        let found = ABSOLUTE_TIMES.iter().find(|(trap, ..)| trap.matches(call, arguments));
        let Some(&(_, argument, before)) = found else { return Ok(None) };
        let mut words = vec![[0; 8]; before + 2];
        if Memory::open(tid)?.read(arguments[argument], words.as_flattened_mut()).is_err() {
            return Ok(None);
        }
        // A time of zero disarms a timer, so none is made and none is moved.
        let seconds = u64::from_ne_bytes(words[before]);
        words[before] = seconds.saturating_sub(readings.min(MOST_SECONDS)).max(seconds.min(1)).to_ne_bytes();
        Ok(Some(Amendment::make(tid, registers, words.as_flattened(), |arguments, copy| arguments[argument] = copy)?))
    }

    /// At the exit from a call that has read a clock.
    #[allow(non_upper_case_globals, reason = "libc names the calls")]
    pub fn advance_reading(&mut self, tid: Tid) -> Result<Option<Ending>> {
        let mut registers = tid.registers()?;
        let memory = Memory::open(tid)?;
        if registers.result() < 0 {
            return Ok(None);
        }
        self.readings += 1;
        let seconds = self.readings.min(MOST_SECONDS);
        let [first, second, ..] = registers.arguments();
        let ticks = seconds * procfs::ticks_per_second();
        // Each answer starts with the seconds, or the ticks, that matter most.
        let (answer, gain, result_gain) = match registers.syscall() {
            SYS_time => (first, seconds, seconds),
            SYS_times => (first, ticks, ticks),
            SYS_gettimeofday => (first, seconds, 0),
            _ => (second, seconds, 0),
        };
        if let Ok([value]) = memory.words(answer) {
            memory.write(answer, &value.wrapping_add(gain).to_ne_bytes())?;
        }
        registers.set_result(registers.result() + result_gain as i64);
        tid.set_registers(registers)?;
        Ok((self.readings > MOST_READINGS).then(|| Ending::Hung("it reads its clocks too often".into())))
    }
}
