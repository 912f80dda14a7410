//! Finds the caller of code that has no unwind table, by following that code. The stack is never searched.

use std::collections::{HashSet, VecDeque};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, Register};

use super::{
    abi::{ABI, RAX, RBP, RSP, in_context},
    machine::Machine,
    patterns::{self, call_before, is_return_address, is_sigreturn},
};
use crate::arch::target::{Callee, Code, Registers, Saved, Thread, live_registers};

const MOST_INSTRUCTIONS: usize = 50_000;
const SIGRETURN: u64 = 15;
/// Stands for the stack pointer on entry to a function. No program has this address.
const ON_ENTRY: u64 = 1 << 62;
const LARGEST_FRAME: u64 = 1 << 32;

/// The caller's registers, and whether a signal interrupted it.
pub fn caller(code: &dyn Code, callee: &Callee) -> Option<(Registers, bool)> {
    if !code.is_code(callee.address()) {
        // After a call through a bad pointer, the return address is on top of the stack.
        let address = Saved::Slot(callee.stack_pointer);
        let registers =
            ABI.after_return(|number| callee.register(number), address, callee.stack_pointer.checked_add(8)?);
        return is_return_address(code, address.value(code.thread())?).then_some((registers, false));
    }
    if !callee.is_interrupted && is_sigreturn(code, callee.pc) {
        return Some((in_context(callee.stack_pointer), true));
    }
    to_return(code, callee).or_else(|| {
        let mut entries = code.entries_before(callee.address()).into_iter();
        entries.find_map(|entry| from_entry(code, callee, entry)).map(|registers| (registers, false))
    })
}

/// One way through the code.
#[derive(Clone)]
struct Path {
    pc: u64,
    machine: Machine,
    /// It has passed a call that may never return, and so may have strayed into the next function.
    may_have_strayed: bool,
}

/// Visits each instruction once, on a path with the fewest calls, because any call may be one that never returns.
struct Paths<'a> {
    code: &'a dyn Code,
    /// Gives the machine its values.
    thread: &'a dyn Thread,
    open: VecDeque<Path>,
    seen: HashSet<u64>,
    factory: InstructionInfoFactory,
}

impl<'a> Paths<'a> {
    fn new(code: &'a dyn Code, thread: &'a dyn Thread) -> Self {
        Self { code, thread, open: VecDeque::new(), seen: HashSet::new(), factory: InstructionInfoFactory::new() }
    }

    /// The next instruction, with the path up to it.
    fn next(&mut self) -> Option<(Instruction, Path)> {
        while self.seen.len() < MOST_INSTRUCTIONS {
            let path = self.open.pop_front()?;
            if let Some(instruction) =
                self.seen.insert(path.pc).then(|| patterns::instruction(self.code, path.pc)).flatten()
            {
                return Some((instruction, path));
            }
        }
        None
    }

    fn follow(&mut self, instruction: &Instruction, mut path: Path) {
        path.machine.execute(self.thread, instruction, &mut self.factory);
        path.pc = instruction.next_ip();
        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Hlt => {}
            _ if instruction.mnemonic() == Mnemonic::Syscall => self.open.push_front(path),
            FlowControl::Next | FlowControl::XbeginXabortXend => self.open.push_front(path),
            FlowControl::UnconditionalBranch => {
                self.open.push_front(Path { pc: instruction.near_branch_target(), ..path });
            }
            FlowControl::ConditionalBranch => {
                self.open.push_front(Path { pc: instruction.near_branch_target(), ..path.clone() });
                self.open.push_front(path);
            }
            FlowControl::Call | FlowControl::IndirectCall => self.return_to(path),
            _ => {}
        }
    }

    /// Goes on after a call, unless that ends its function.
    fn return_to(&mut self, mut path: Path) {
        match self.code.symbol_range(path.pc.wrapping_sub(1)) {
            Some(function) if function.end <= path.pc => return,
            Some(_) => {}
            None => path.may_have_strayed |= path.machine.value(self.thread, RSP).is_none_or(is_aligned),
        }
        self.open.push_back(path);
    }
}

/// As the ABI wants the stack pointer at a call.
fn is_aligned(stack_pointer: u64) -> bool {
    stack_pointer.is_multiple_of(16)
}

/// Runs on to the function's return, which leaves the registers as the caller has them.
fn to_return(code: &dyn Code, callee: &Callee) -> Option<(Registers, bool)> {
    let thread = code.thread();
    let mut paths = Paths::new(code, thread);
    let start = Path { pc: callee.pc, machine: Machine::new(*callee.registers), may_have_strayed: false };
    if callee.is_interrupted {
        paths.open.push_back(start);
    } else {
        paths.return_to(start);
    }
    let returned = |path: &Path, arguments: u64| {
        let slot = path.machine.value(thread, RSP)?;
        let address = path.machine.load(slot);
        let above = slot.checked_add(8)?;
        // A function that was entered without a call returns with the stack out of line.
        let is_sound = (!path.may_have_strayed || is_aligned(above)) && is_return_address(code, address.value(thread)?);
        let kept = |number: u16| path.machine.registers[usize::from(number)];
        is_sound.then(|| (ABI.after_return(kept, address, above.wrapping_add(arguments)), false))
    };
    let mut tail_call = None;
    while let Some((instruction, path)) = paths.next() {
        match instruction.flow_control() {
            FlowControl::Return => {
                if let Some(found) = returned(&path, instruction.try_immediate(0).unwrap_or(0)) {
                    return Some(found);
                }
            }
            // Or a `switch`, so a return counts for more.
            FlowControl::IndirectBranch => {
                tail_call = tail_call.or_else(|| returned(&path, 0)).or_else(|| long_jump(code, &instruction, &path));
            }
            _ if instruction.mnemonic() == Mnemonic::Syscall
                && path.machine.value(thread, RAX) == Some(SIGRETURN)
                && [9, 7].into_iter().any(|length| is_sigreturn(code, instruction.next_ip().wrapping_sub(length))) =>
            {
                return Some((in_context(path.machine.value(thread, RSP)?), true));
            }
            _ => paths.follow(&instruction, path),
        }
    }
    tail_call
}

/// `longjmp` leaves by a jump through its buffer, to where `setjmp` once returned.
fn long_jump(code: &dyn Code, jump: &Instruction, Path { machine, .. }: &Path) -> Option<(Registers, bool)> {
    let is_through_buffer = jump.memory_base() == Register::RDI && jump.memory_index() == Register::None;
    let target = machine.operand(code.thread(), jump, 0).filter(|_| is_through_buffer)?;
    call_before(code, target.value(code.thread())?)?;
    let kept = |number: u16| machine.registers[usize::from(number)];
    Some((ABI.after_return(kept, target, machine.value(code.thread(), RSP)?), false))
}

/// For a function that never returns: runs from its entry to where it is, which shows the layout of its frame.
fn from_entry(code: &dyn Code, callee: &Callee, entry: u64) -> Option<Registers> {
    let mut on_entry = live_registers();
    on_entry[usize::from(RSP)] = Saved::Computed(ON_ENTRY);
    let mut paths = Paths::new(code, &Unknown);
    paths.open.push_back(Path { pc: entry, machine: Machine::new(on_entry), may_have_strayed: false });
    let mut arrived = None;
    let mut at_switch = None;
    let mut changed = HashSet::new();
    while let Some((instruction, path)) = paths.next() {
        let is_changed = |&number: &u16| path.machine.registers[usize::from(number)] != Saved::Live(number);
        changed.extend(ABI.callee_saved.iter().copied().filter(is_changed));
        if callee.pc == if callee.is_interrupted { instruction.ip() } else { instruction.next_ip() } {
            arrived.get_or_insert_with(|| path.machine.clone());
        } else if instruction.flow_control() == FlowControl::IndirectBranch {
            at_switch.get_or_insert_with(|| path.machine.clone());
        }
        paths.follow(&instruction, path);
    }
    // The cases of a `switch` have the frame that its jump has, but they may change any register.
    let is_all_seen = at_switch.is_none();
    let machine = arrived.or(at_switch.filter(|_| code.symbol_range(callee.address()).is_some()))?;
    let through = |number: u16| {
        let depth = ON_ENTRY.checked_sub(machine.value(&Unknown, number)?).filter(|&depth| depth < LARGEST_FRAME)?;
        callee.register(number).value(code.thread())?.checked_add(depth)
    };
    let slot = through(RSP).or_else(|| through(RBP))?;
    let address = Saved::Slot(slot);
    let above = slot.checked_add(8)?;
    let kept = |number: u16| {
        let mut slots = machine.stored.iter().map(|&(at, _)| at).filter(|&at| machine.load(at) == Saved::Live(number));
        match slots.next() {
            Some(at) => Saved::Slot(slot.wrapping_add(at).wrapping_sub(ON_ENTRY)),
            None if is_all_seen && !changed.contains(&number) => callee.register(number),
            None => Saved::Lost,
        }
    };
    let is_in_line = callee.is_interrupted || is_aligned(above) || code.symbol_range(callee.address()).is_some();
    (is_in_line && is_return_address(code, address.value(code.thread())?))
        .then(|| ABI.after_return(kept, address, above))
}

/// A thread as it was on entry to a function, of which nothing is known.
struct Unknown;

impl Thread for Unknown {
    fn read_memory(&self, _: u64, _: &mut [u8]) -> bool {
        false
    }

    fn register(&self, _: u16) -> Option<Vec<u8>> {
        None
    }

    fn thread_pointer(&self) -> Option<u64> {
        None
    }
}
