//! Steps a copy with a corrupted register beside its undisturbed leader, to see whether the two become equal again.
//!
//! Many such faults are read and still do nothing: a comparison comes out the same, or a mask drops the bit.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use super::{
    access::address_of,
    register::{Code, Taint},
};
use crate::tracer::{Memory, Registers, Tid, Watchpoint, general};

/// Seconds that a step of both costs, and the share of the rest of the run that they may take.
const STEP_COST: f64 = 25e-6;
const AFFORDABLE_SHARE: f64 = 0.012;
const MOST_STEPS: u32 = 64;
/// The trap and resume flags are the debugger's.
const OWN_FLAGS: u64 = 1 << 8 | 1 << 16;
/// In the XSAVE area: xmm0-15, then bytes that describe the area itself, then the upper halves of ymm0-15.
const XMM: usize = 160;
const YMM_UPPER: usize = 576;
const AFTER_YMM: usize = 832;

pub enum Likeness {
    Same,
    /// The same but for this much memory.
    ApartIn(Watchpoint),
}

/// Call it before the fault is written. The copy may have run one instruction more than its leader.
pub fn align(copy: Tid, leader: Tid) -> bool {
    let state = |tid: Tid| tid.registers().ok().map(|registers| (registers.rip, general(&registers)));
    state(copy) == state(leader) || (leader.step().is_ok_and(|signal| signal.is_none()) && state(copy) == state(leader))
}

/// Both threads are parked afterwards. An instruction that faults has not run, and faults again when they go on.
pub fn converge(copy: Tid, leader: Tid, seconds_left: f64) -> Option<Likeness> {
    let steps = ((seconds_left * AFFORDABLE_SHARE / STEP_COST) as u32).min(MOST_STEPS);
    let mut pair = Pair {
        copy,
        leader,
        code: Code::of(copy)?,
        leader_memory: Memory::open(leader).ok()?,
        written: BTreeSet::new(),
    };
    for step in 1..=steps {
        pair.step()?;
        if step.is_power_of_two() || step % 8 == 0 {
            match pair.compare() {
                Some(Likeness::ApartIn(_)) if step < 4 => {}
                Some(likeness) => return Some(likeness),
                None => {}
            }
        }
    }
    None
}

struct Pair {
    copy: Tid,
    leader: Tid,
    code: Code,
    leader_memory: Memory,
    /// Where, and how many bytes, either has stored.
    written: BTreeSet<(u64, usize)>,
}

impl Pair {
    fn step(&mut self) -> Option<()> {
        let both = [self.copy.registers().ok()?, self.leader.registers().ok()?];
        let instruction =
            self.code.at(both[0].rip).filter(|instruction| both[0].rip == both[1].rip && is_plain(instruction))?;
        for used in InstructionInfoFactory::new().info(&instruction).used_memory() {
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess) {
                let size = Some(used.memory_size().size()).filter(|size| *size > 0)?;
                for registers in &both {
                    self.written.insert((address_of(used, registers)?, size));
                }
            }
        }
        [self.copy, self.leader].iter().all(|tid| tid.step().is_ok_and(|signal| signal.is_none())).then_some(())
    }

    fn compare(&mut self) -> Option<Likeness> {
        let mut apart = vec![];
        for &(address, size) in &self.written {
            let ours = self.code.memory.read_some(address, size);
            let theirs = self.leader_memory.read_some(address, size);
            apart.extend(
                (address..).zip(ours.iter().zip(&theirs)).filter(|(_, (a, b))| a != b).map(|(address, _)| address),
            );
        }
        let likeness = match apart.iter().min().zip(apart.iter().max()) {
            Some((first, last)) => Likeness::ApartIn(Watchpoint::covering(*first, last + 1)?),
            None => Likeness::Same,
        };
        let ours = self.copy.registers().ok()?;
        let theirs = self.leader.registers().ok()?;
        self.code.proves_dead(self.copy, &general_taints(&ours, &theirs)?)?;
        self.code.proves_dead(self.copy, &vector_taints(&self.copy.xstate().ok()?, &self.leader.xstate().ok()?)?)?;
        Some(likeness)
    }
}

/// It stays out of the kernel, the decoder knows all that it writes, and stepping does not change what it does.
fn is_plain(instruction: &Instruction) -> bool {
    use Mnemonic::{Btc, Btr, Bts, Enter, Popfq, Pushfq, Syscall, Sysenter};
    !matches!(
        instruction.flow_control(),
        FlowControl::Interrupt | FlowControl::Exception | FlowControl::XbeginXabortXend
    ) && ![Syscall, Sysenter, Pushfq, Popfq, Enter, Bts, Btr, Btc].contains(&instruction.mnemonic())
        && !instruction.is_string_instruction()
        && !instruction.is_save_restore_instruction()
}

fn general_taints(ours: &Registers, theirs: &Registers) -> Option<Vec<Taint>> {
    let fixed = |registers: &Registers| [registers.rip, registers.fs_base, registers.gs_base];
    let flags = Some((ours.eflags ^ theirs.eflags) & !OWN_FLAGS).filter(|_| fixed(ours) == fixed(theirs))?;
    let pairs = (0u32..).zip(general(ours).into_iter().zip(general(theirs)));
    let mut taints: Vec<_> = pairs
        .filter_map(|(number, (a, b))| Taint::between(Register::RAX + number, &a.to_le_bytes(), &b.to_le_bytes()))
        .collect();
    if flags != 0 {
        taints.push(Taint::of_flags(flags)?);
    }
    Some(taints)
}

/// `None` if they differ in anything but ymm0-15, such as the flags of floating-point exceptions.
fn vector_taints(ours: &[u8], theirs: &[u8]) -> Option<Vec<Taint>> {
    let ymm = |area: &[u8], number: usize| {
        Some([area.get(XMM + 16 * number..)?.get(..16)?, area.get(YMM_UPPER + 16 * number..)?.get(..16)?].concat())
    };
    let rest = |area: &[u8]| Some([area.get(..XMM)?, area.get(AFTER_YMM..)?].concat());
    let mut taints = vec![];
    for number in 0..16 {
        taints.extend(Taint::between(Register::YMM0 + number as u32, &ymm(ours, number)?, &ymm(theirs, number)?));
    }
    (rest(ours)? == rest(theirs)?).then_some(taints)
}
