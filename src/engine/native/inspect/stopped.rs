//! Answers the selector's questions.

use std::{cell::OnceCell, collections::BTreeMap};

use anyhow::{Context, Result};
use procfs::process::MMPermissions;

use super::{
    Home, Place, Register, Value, View,
    cell::cell,
    cpu::all_registers,
    holdings::Search,
    live::{Live, PAGE},
    mapping_at,
    operands::{self, LONGEST_INSTRUCTION},
    regions,
    roots::Roots,
    site_frame, site_frames, site_variable, stacks,
};
use crate::site::{
    self, Cell, Frame, Holding, Kind, Operand, Shape, Span, Step, Stopped, Storage, Unseen, Variable, Wanted,
};

impl Stopped for View<'_> {
    type Value = Value;

    fn is_big_endian(&self) -> bool {
        false
    }

    fn threads(&mut self) -> Result<Vec<u32>> {
        let kept = self.threads.iter().filter(|(_, seen)| self.includes_launchers || !seen.process.is_launcher());
        Ok(kept.map(|(&number, _)| number).collect())
    }

    fn frames(&mut self, thread: u32) -> Result<Vec<Frame>> {
        Ok(site_frames(self.seen(thread)?.frames()))
    }

    fn describe_system_libraries(&mut self) {
        if self.system_libraries {
            self.threads.values().for_each(|seen| seen.process.space.describe_system_libraries());
        }
    }

    fn suspended_frames(&mut self, thread: u32) -> Result<Vec<Frame>> {
        Ok(self.suspended(self.seen(thread)?)?.into_iter().flat_map(|walk| site_frames(&walk.frames)).collect())
    }

    fn unseen_calls(&mut self, thread: u32) -> Result<Option<Unseen>> {
        stacks::unseen_calls(self.seen(thread)?)
    }

    fn unseen_variables(&mut self, thread: u32) -> Result<Option<Unseen>> {
        let seen = self.seen(thread)?;
        stacks::unseen_variables(seen, &self.threads_of(seen.process.id()))
    }

    fn affordable_elements(&self) -> u32 {
        1 << 21
    }

    fn innermost_frames(&mut self, thread: u32, most: usize) -> Result<Vec<Frame>> {
        let seen = self.seen(thread)?;
        let space = &seen.process.space;
        let pc = seen.live.registers.rip;
        Ok(if most == 1 {
            vec![site_frame(pc, space.position(pc))]
        } else {
            site_frames(&space.frames(&seen.live, most))
        })
    }

    fn variables(&mut self, thread: u32, frame: usize) -> Result<Vec<Variable<Value>>> {
        let seen = self.seen(thread)?;
        let suspended = self.suspended(seen)?.into_iter().flat_map(|walk| &walk.frames);
        let frame = seen.frames().iter().chain(suspended).nth(frame).context("there is no such frame")?;
        let variables = frame.variables(&seen.live);
        Ok(variables.into_iter().map(|variable| site_variable(thread, variable)).collect())
    }

    fn shape(&mut self, value: &Value) -> Result<Shape> {
        Ok(match &value.place {
            Place::Typed(typed) => typed.shape(&self.seen(value.thread)?.live),
            Place::Raw(piece) => Shape::Scalar { kind: Kind::Unsigned, bits: piece.bits as u32 },
        })
    }

    fn child(&mut self, value: &Value, index: u64) -> Result<Option<(Step, Value)>> {
        let Place::Typed(typed) = &value.place else { return Ok(None) };
        let child = typed.child(&self.seen(value.thread)?.live, index);
        Ok(child.map(|(step, child)| (step, Value::typed(value.thread, child))))
    }

    fn read(&mut self, value: &Value) -> Result<Option<Vec<u8>>> {
        let seen = self.seen(value.thread)?;
        let target = value.target();
        for piece in &target.pieces {
            // Not even a debugger can write to a shared mapping that is read-only.
            if let Home::Memory(address) = piece.home
                && let Some(map) = mapping_at(seen.process.maps()?, address)
                && !map.perms.intersects(MMPermissions::WRITE | MMPermissions::PRIVATE)
            {
                return Ok(None);
            }
        }
        Ok(target.read_in(&seen.live).filter(|bytes| !bytes.is_empty()))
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
        let mut all = all_registers();
        if self.seen(thread)?.thread.in_syscall {
            // The kernel keeps the state of the call in these two.
            all.retain(|(register, _)| !matches!(register, Register::General(0) | Register::Rip));
        }
        Ok(all.into_iter().map(|(register, bits)| part_of(thread, register, register.name(bits), 0, bits)).collect())
    }

    fn operands(&mut self, thread: u32) -> Result<Vec<Operand<Value>>> {
        let seen = self.seen(thread)?;
        let pc = seen.live.registers.rip;
        let mut code = [0; LONGEST_INSTRUCTION];
        let in_page = LONGEST_INSTRUCTION.min((PAGE - pc % PAGE) as usize);
        let length = [LONGEST_INSTRUCTION, in_page].into_iter().find(|&n| seen.live.pages.read(pc, &mut code[..n]));
        let Some(length) = length.filter(|_| !seen.thread.in_syscall) else { return Ok(vec![]) };
        let operand = |used: operands::Use| Operand {
            whole: used.register.name(used.bits),
            is_written: used.is_written,
            register: part_of(thread, used.register, used.name, used.bit_offset, used.bits),
        };
        Ok(operands::uses(&code[..length]).into_iter().map(operand).collect())
    }

    fn step(&mut self, thread: u32) -> Result<bool> {
        let seen = self.threads.get_mut(&thread).context("there is no such thread")?;
        if !(self.step)(seen.thread.tid)? {
            return Ok(false);
        }
        seen.process.pages.forget();
        seen.live = Live::new(seen.thread.tid, seen.process.pages.clone())?;
        seen.walk = OnceCell::new();
        Ok(true)
    }

    fn memory(&mut self, threads: &[u32], system_libraries: bool) -> Result<Vec<Span>> {
        let mut firsts = BTreeMap::new();
        for &thread in threads {
            let seen = self.seen(thread)?;
            firsts.entry(seen.process.id()).or_insert(seen);
        }
        let mut firsts: Vec<_> = firsts.into_values().collect();
        firsts.sort_by_key(|seen| seen.thread.number);
        let mut spans = vec![];
        for first in firsts {
            spans.extend(regions::spans(first, &self.threads_of(first.process.id()), threads, system_libraries)?);
        }
        Ok(spans)
    }

    fn holder(&mut self, span: &Span, address: u64) -> Result<Option<Holding<Value>>> {
        Ok(Roots::new(self, span.process)?.holder(address).and_then(|root| root.own_holding()))
    }

    fn holdings(&mut self, process: u32, wanted: Option<Wanted>) -> Result<Vec<Holding<Value>>> {
        Ok(Search::new(Roots::new(self, process)?).holdings(wanted))
    }

    fn cell(&mut self, span: &Span, holding: Option<&Holding<Value>>, at: (u64, u32)) -> Result<Cell<Value>> {
        let thread = holding.map_or(span.thread, |holding| holding.holder.thread);
        Ok(cell(self.seen(thread)?, holding, at))
    }
}

fn part_of(thread: u32, register: Register, name: String, bit_offset: u64, bits: u64) -> site::Register<Value> {
    let value = Value::raw(thread, Home::Register(register), bit_offset, bits);
    site::Register { name, class: register.class(), bits: bits as u32, value }
}
