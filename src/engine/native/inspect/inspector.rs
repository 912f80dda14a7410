//! Answers the selector's questions.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    iter,
    ops::Range,
    rc::Rc,
    sync::Arc,
};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

use super::{
    code::{self, Hidden},
    element::element_with_bit,
    frames::{site_frame, site_frames},
    lifetimes::{OnStacks, is_still_held},
    pointees::Search,
    process::{Process, mapping_at},
    regions,
    roots::Roots,
    stacks,
    target::{Home, Piece},
    thread::{InspectedThread, Thread},
    value::{Place, Value, site_variable},
};
use crate::{
    arch::{self, Register},
    dwarf,
    site::{
        self, Buffers, Cell, Frame, Kind, NamedRange, Operand, Shape, Span, Step, Stopped, Storage, Unseen, Variable,
    },
    tracer::Tid,
};

/// One stop of a program. It is stale once any thread has run, except by its own `step`.
pub struct Inspector<'a> {
    threads: BTreeMap<u32, InspectedThread>,
    /// The MPI rank of each thread that has one.
    pub ranks: BTreeMap<u32, u32>,
    /// Those of each process that has exposed any.
    pub buffers: BTreeMap<Pid, Arc<Buffers>>,
    /// Those of them that were exposed on a stack.
    pub on_stacks: BTreeMap<Pid, Arc<OnStacks>>,
    pub hidden: Hidden,
    /// No choice will be applied, so none needs its step.
    pub only_looks: bool,
    pub has_left_out_a_step: bool,
    system_libraries: bool,
    step: &'a mut dyn FnMut(Tid) -> Result<bool>,
}

impl<'a> Inspector<'a> {
    /// The threads may belong to several processes. `step` runs one instruction of a thread, and says whether it could.
    pub fn new(
        threads: &[Thread],
        system_libraries: bool,
        step: &'a mut dyn FnMut(Tid) -> Result<bool>,
    ) -> Result<Self> {
        let mut processes = BTreeMap::new();
        let mut all = BTreeMap::new();
        for &thread in threads {
            let process = match processes.entry(thread.pid) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Rc::new(Process::open(thread.tid)?)),
            };
            all.insert(thread.number, InspectedThread::new(thread, process.clone())?);
        }
        Ok(Self {
            threads: all,
            ranks: BTreeMap::new(),
            buffers: BTreeMap::new(),
            on_stacks: BTreeMap::new(),
            hidden: Hidden::new(),
            only_looks: false,
            has_left_out_a_step: false,
            system_libraries,
            step,
        })
    }

    fn inspected(&self, thread: u32) -> Result<&InspectedThread> {
        self.threads.get(&thread).with_context(|| format!("there is no thread {thread}"))
    }

    fn suspended<'s>(&'s self, inspected: &'s InspectedThread) -> Result<Vec<&'s dwarf::Walk>> {
        stacks::suspended(inspected, &self.threads_of(inspected.process.id()))
    }

    fn threads_of(&self, process: u32) -> Vec<&InspectedThread> {
        self.threads.values().filter(|inspected| inspected.process.id() == process).collect()
    }
}

impl Stopped for Inspector<'_> {
    type Value = Value;

    fn is_big_endian(&self) -> bool {
        false
    }

    fn threads(&mut self) -> Result<Vec<u32>> {
        Ok(self.threads.keys().copied().collect())
    }

    fn program(&mut self, thread: u32) -> Option<String> {
        self.threads.get(&thread)?.process.program()
    }

    fn rank(&mut self, thread: u32) -> Option<u32> {
        self.ranks.get(&thread).copied()
    }

    fn frames(&mut self, thread: u32) -> Result<Vec<Frame>> {
        Ok(site_frames(self.inspected(thread)?.frames()))
    }

    fn describe_system_libraries(&mut self) {
        if self.system_libraries {
            self.threads.values().for_each(|inspected| inspected.process.space.describe_system_libraries());
        }
    }

    fn suspended_frames(&mut self, thread: u32) -> Result<Vec<Frame>> {
        Ok(self.suspended(self.inspected(thread)?)?.into_iter().flat_map(|walk| site_frames(&walk.frames)).collect())
    }

    fn unseen_calls(&mut self, thread: u32) -> Result<Option<Unseen>> {
        stacks::unseen_calls(self.inspected(thread)?)
    }

    fn unseen_variables(&mut self, thread: u32) -> Result<Option<Unseen>> {
        let inspected = self.inspected(thread)?;
        stacks::unseen_variables(inspected, &self.threads_of(inspected.process.id()))
    }

    fn affordable_elements(&self) -> u32 {
        1 << 21
    }

    fn innermost_frames(&mut self, thread: u32, most: usize) -> Result<Vec<Frame>> {
        let inspected = self.inspected(thread)?;
        let space = &inspected.process.space;
        let pc = inspected.state.registers.pc();
        Ok(if most == 1 {
            vec![site_frame(pc, space.position(pc))]
        } else {
            site_frames(&space.frames(&inspected.state, most))
        })
    }

    fn variables(&mut self, thread: u32, frame: usize) -> Result<Vec<Variable<Value>>> {
        let inspected = self.inspected(thread)?;
        let suspended = self.suspended(inspected)?.into_iter().flat_map(|walk| &walk.frames);
        let frame = inspected.frames().iter().chain(suspended).nth(frame).context("there is no such frame")?;
        let variables = frame.variables(&inspected.state);
        Ok(variables.into_iter().map(|variable| site_variable(thread, variable)).collect())
    }

    fn shape(&mut self, value: &Value) -> Result<Shape> {
        Ok(match &value.place {
            Place::Typed(typed) => typed.shape(&self.inspected(value.thread)?.state),
            Place::Raw(piece) => Shape::Scalar { kind: Kind::Unsigned, bits: piece.bits as u32 },
        })
    }

    fn child(&mut self, value: &Value, index: u64) -> Result<Option<(Step, Value)>> {
        let Place::Typed(typed) = &value.place else { return Ok(None) };
        let child = typed.child(&self.inspected(value.thread)?.state, index);
        Ok(child.map(|(step, child)| (step, Value::typed(value.thread, child))))
    }

    fn member(&self, value: &Value) -> Option<&'static str> {
        value.described()?.member_name()
    }

    fn members_within(&self, value: &Value) -> Option<&'static dwarf::Reachable> {
        value.described().map(dwarf::Value::reachable)
    }

    fn module_at(&self, thread: u32, pc: u64) -> Option<(&'static dwarf::Module, u64)> {
        self.threads.get(&thread)?.process.space.module_at(pc).map(|loaded| (loaded.module, loaded.bias))
    }

    fn read(&mut self, value: &Value) -> Result<Option<Vec<u8>>> {
        let inspected = self.inspected(value.thread)?;
        let target = value.target();
        for piece in &target.pieces {
            // Not even a debugger can write to a shared mapping that is read-only.
            if let Home::Memory(address) = piece.home
                && let Some(map) = mapping_at(inspected.process.maps()?, address)
                && !map.perms.intersects(MMPermissions::WRITE | MMPermissions::PRIVATE)
            {
                return Ok(None);
            }
        }
        Ok(target.read_in(&inspected.state).filter(|bytes| !bytes.is_empty()))
    }

    fn storage(&mut self, value: &Value) -> Result<Storage> {
        let mut storage = Storage::default();
        for piece in value.target().pieces.iter().rev() {
            match piece.home {
                Home::Memory(address) => storage.address = Some(address),
                Home::Register(register) => storage.register = Some(register.name(piece.bit_offset + piece.bits)),
            }
        }
        if let Place::Typed(typed) = &value.place {
            storage.type_name = Some(typed.type_name());
        }
        Ok(storage)
    }

    fn registers(&mut self, thread: u32) -> Result<Vec<site::Register<Value>>> {
        let mut all = Register::all();
        if self.inspected(thread)?.thread.in_syscall {
            all.retain(|(register, _)| !register.holds_call_state());
        }
        Ok(all.into_iter().map(|(register, bits)| part_of(thread, register, register.name(bits), 0, bits)).collect())
    }

    fn operands(&mut self, thread: u32) -> Result<Vec<Operand<Value>>> {
        let inspected = self.inspected(thread)?;
        let instruction = code::decode(inspected, &self.hidden, inspected.state.registers.pc());
        let operand = |used: arch::Operand<Register>| Operand {
            whole: used.register.name(used.bits),
            is_written: used.is_written,
            register: part_of(thread, used.register, used.name, used.bit_offset, used.bits),
        };
        Ok(instruction.iter().flat_map(|(instruction, _)| instruction.operands()).map(operand).collect())
    }

    fn instructions(&mut self, thread: u32, most: usize) -> Result<Vec<site::Instruction>> {
        let inspected = self.inspected(thread)?;
        let mut next = inspected.state.registers.pc();
        let instructions = iter::from_fn(|| {
            code::describe(inspected, &self.hidden, next).inspect(|instruction| next += instruction.bytes.len() as u64)
        });
        Ok(instructions.take(most).collect())
    }

    fn code(&mut self, thread: u32, addresses: Range<u64>) -> Result<Value> {
        Ok(Value::raw(thread, Home::Memory(addresses.start), 0, 8 * (addresses.end - addresses.start)))
    }

    fn can_hold_bits(&mut self, value: &Value) -> Result<bool> {
        let process = &self.inspected(value.thread)?.process;
        let maps = process.maps()?;
        let unseen = self.written_unseen(process.id());
        let can_hold = |piece: &Piece| {
            let Home::Memory(start) = piece.home else { return false };
            let end = start.saturating_add((piece.bit_offset + piece.bits).div_ceil(8));
            // Whoever else maps it writes unseen, as the kernel does its clocks.
            let is_private = |map: &MemoryMap| {
                let is_kernels = matches!(&map.pathname, MMapPath::Other(name) if name.starts_with("vvar"));
                map.perms.contains(MMPermissions::PRIVATE) && map.pathname != MMapPath::Vvar && !is_kernels
            };
            [start, end.saturating_sub(1)].into_iter().all(|at| mapping_at(maps, at).is_some_and(is_private))
                && !unseen.iter().any(|bytes| bytes.start < end && start < bytes.end)
        };
        Ok(value.target().pieces.iter().all(can_hold))
    }

    fn written_unseen(&self, process: u32) -> Vec<Range<u64>> {
        self.threads_of(process).into_iter().filter_map(|inspected| inspected.thread.tid.rseq_area()).collect()
    }

    fn step(&mut self, thread: u32) -> Result<bool> {
        if self.only_looks {
            self.has_left_out_a_step = true;
            return Ok(true);
        }
        let inspected = self.threads.get_mut(&thread).context("there is no such thread")?;
        if !(self.step)(inspected.thread.tid)? {
            return Ok(false);
        }
        inspected.process.pages.forget();
        *inspected = InspectedThread::new(inspected.thread, inspected.process.clone())?;
        Ok(true)
    }

    fn memory(&mut self, threads: &[u32], system_libraries: bool) -> Result<Vec<Span>> {
        let mut firsts = BTreeMap::new();
        for &thread in threads {
            let inspected = self.inspected(thread)?;
            firsts.entry(inspected.process.id()).or_insert(inspected);
        }
        let mut firsts: Vec<_> = firsts.into_values().collect();
        firsts.sort_by_key(|inspected| inspected.thread.number);
        let mut spans = vec![];
        for first in firsts {
            spans.extend(regions::spans(first, &self.threads_of(first.process.id()), threads, system_libraries)?);
        }
        Ok(spans)
    }

    fn buffers(&mut self, threads: &[u32]) -> Result<Vec<(u32, Arc<Buffers>)>> {
        let mut left = self.buffers.clone();
        let mut found = vec![];
        for &thread in threads {
            let inspected = self.inspected(thread)?;
            let Some(mut buffers) = left.remove(&inspected.thread.pid) else { continue };
            let all = self.threads_of(inspected.process.id());
            for (name, on_stack) in self.on_stacks.get(&inspected.thread.pid).into_iter().flat_map(|it| it.iter()) {
                if let Some(buffer) = buffers.get(name)
                    && !is_still_held(name, buffer.span.start, on_stack, &all)?
                {
                    Arc::make_mut(&mut buffers).remove(name);
                }
            }
            found.push((thread, buffers));
        }
        Ok(found)
    }

    fn is_private(&mut self, thread: u32, address: u64) -> Result<bool> {
        let mapping = mapping_at(self.inspected(thread)?.process.maps()?, address);
        Ok(mapping.is_some_and(|mapping| mapping.perms.contains(MMPermissions::PRIVATE)))
    }

    fn element(&mut self, thread: u32, address: u64, bits: u32) -> Result<Value> {
        Ok(Value::raw(thread, Home::Memory(address), 0, bits.into()))
    }

    fn holder(&mut self, span: &Span, address: u64) -> Result<Option<NamedRange<Value>>> {
        Ok(Roots::new(self.threads_of(span.process))?.holder(address).and_then(|root| root.own_named_range()))
    }

    fn named_memory(&mut self, process: u32, sought: site::Sought) -> Result<Box<dyn site::NamedMemory<Value>>> {
        Ok(Box::new(Search::new(Roots::new(self.threads_of(process))?, sought).run()?))
    }

    fn cell(&mut self, span: &Span, named_range: Option<&NamedRange<Value>>, at: (u64, u32)) -> Result<Cell<Value>> {
        let thread = named_range.map_or(span.thread, |named_range| named_range.holder.thread);
        Ok(element_with_bit(self.inspected(thread)?, named_range, at))
    }
}

fn part_of(thread: u32, register: Register, name: String, bit_offset: u64, bits: u64) -> site::Register<Value> {
    let value = Value::raw(thread, Home::Register(register), bit_offset, bits);
    site::Register { name, class: register.class(), bits: bits as u32, value }
}
