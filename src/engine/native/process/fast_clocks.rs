//! Makes each interval that a program measures seem longer, to show the timings in its output and what else goes by them.

use anyhow::Result;

use crate::{
    outcome::Ending,
    syscalls::{self, Call, Effect, Inheritance, Question, Unit},
    tracer::{Memory, Registers, Rewrite, SyscallRegisters, Tid, Trap},
};

/// How far ahead clocks get that are to show timings.
const MOST_SECONDS: u64 = 500;
/// Stops are off the run's clock, so the deadline alone would not end a loop that only reads the time.
const MOST_READINGS: u64 = 200_000;

pub fn fast_clock_traps() -> impl Iterator<Item = Trap> {
    syscalls::traps(|effect| matches!(effect, Effect::ReadsClock { .. } | Effect::WaitsUntil { .. })).into_iter()
}

pub(super) fn reads_clock(call: &Call) -> bool {
    call.effects().any(|effect| matches!(effect, Effect::ReadsClock { .. }))
}

pub(super) fn reads_wall_clock(call: &Call) -> bool {
    reads_clock(call) && !matches!(Inheritance::of(call), Inheritance::Asks(Question::CpuClock))
}

/// For a run with [`fast_clock_traps`] in its filter.
pub struct FastClocks {
    readings: u64,
    /// The seconds that each reading gains, until the clocks are so far ahead.
    step: u64,
    most: u64,
}

impl FastClocks {
    pub fn for_timings() -> Self {
        Self { readings: 0, step: 1, most: MOST_SECONDS }
    }

    /// At every reading.
    pub fn gaining(seconds: u64) -> Self {
        Self { readings: 0, step: seconds, most: u64::MAX }
    }

    /// At the first reading alone.
    pub fn gaining_once(seconds: u64) -> Self {
        Self { readings: 0, step: seconds, most: seconds }
    }

    fn gain(&self) -> u64 {
        (self.readings * self.step).min(self.most)
    }

    /// At a trapped call: takes the gain out of a time to wait for.
    pub(super) fn correct_wait(&self, tid: Tid, registers: Registers) -> Result<Option<Rewrite>> {
        let call = Call::new(registers.syscall(), registers.arguments());
        let found = call.effects().find(|effect| matches!(effect, Effect::WaitsUntil { .. }));
        let Some(Effect::WaitsUntil { argument, words_before: before }) = found else { return Ok(None) };
        let mut words = vec![[0; 8]; before + 2];
        if Memory::open(tid)?.read(call.arguments[argument], words.as_flattened_mut()).is_err() {
            return Ok(None);
        }
        // A time of zero disarms a timer, so none is made and none is moved.
        let seconds = u64::from_ne_bytes(words[before]);
        words[before] = seconds.saturating_sub(self.gain()).max(seconds.min(1)).to_ne_bytes();
        Ok(Some(Rewrite::make(tid, registers, words.as_flattened(), |arguments, copy| arguments[argument] = copy)?))
    }

    /// At the exit from a call that has read a clock.
    pub(super) fn advance_reading(&mut self, tid: Tid) -> Result<Option<Ending>> {
        let mut registers = tid.registers()?;
        let memory = Memory::open(tid)?;
        let call = Call::new(registers.syscall(), registers.arguments());
        let found = call.effects().find(|effect| matches!(effect, Effect::ReadsClock { .. }));
        let Some(Effect::ReadsClock { answer, unit, in_result }) = found.filter(|_| registers.result() >= 0) else {
            return Ok(None);
        };
        self.readings += 1;
        let seconds = self.gain();
        let gain = match unit {
            Unit::Seconds => seconds,
            Unit::Ticks => seconds * procfs::ticks_per_second(),
        };
        let answer = call.arguments[answer];
        if let Ok([value]) = memory.words(answer) {
            memory.write(answer, &value.wrapping_add(gain).to_ne_bytes())?;
        }
        registers.set_result(registers.result() + if in_result { gain as i64 } else { 0 });
        tid.set_registers(registers)?;
        Ok((self.readings > MOST_READINGS).then(|| Ending::Hung("it reads its clocks too often".into())))
    }
}
