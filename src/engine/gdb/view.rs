//! A program that GDB has stopped, as the selector sees it.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use anyhow::Result;

use super::{
    children,
    debugger::Debugger,
    modules::Modules,
    registers::{self, Described},
    stacks::{Listed, MAX_FRAMES, SIGNAL_FRAME},
    values::{self, Evaluator, Inspected, Value},
    watch::Local,
};
use crate::{
    arch::target,
    dwarf::{self, AddressSpace, Declaration},
    mi::{self, Session},
    site::{Frame, Kind, Register, Shape, Step, Stopped, Storage, Unseen, Variable},
};

/// What stays true from one stop and run to the next.
#[derive(Default)]
pub struct Memory {
    is_big_endian: Option<bool>,
    registers: Option<Vec<Described>>,
    /// The globals that GDB has found, by name and declaring file. A thread-local one may come into being later.
    globals: HashSet<(&'static str, Option<&'static str>)>,
}

pub struct View<'a> {
    gdb: Evaluator<'a>,
    memory: &'a mut Memory,
    modules: Modules,
    space: OnceCell<AddressSpace>,
    children: Vec<i32>,
    /// At `injectAt`, whose hits are the first process's, so that the others are not asked for.
    pub is_at_place: bool,
    first_thread: u64,
    /// GDB also holds its children, which take no faults.
    process: u64,
    /// By thread, with the limit that they were listed to.
    stacks: HashMap<u32, (usize, Vec<Frame>)>,
    inspected: HashMap<((u64, usize), String), Inspected>,
}

/// The innermost frames of the thread that GDB knows by this number.
pub fn frames(mi: &mut Session, thread: u64, most: usize, modules: Option<&Modules>) -> Result<Vec<Frame>> {
    let Ok(reply) = mi.attempt(&format!("-stack-list-frames --thread {thread} 0 {}", most.max(1) - 1))? else {
        return Ok(vec![]);
    };
    let frame = |frame: &mi::Value| {
        let pc = frame.number("addr").unwrap_or(0);
        let file = frame.text("file").map(str::to_owned);
        let has_system_source = frame.text("fullname").is_some_and(dwarf::is_system_source);
        let is_rust = file.as_deref().is_some_and(|file| file.ends_with(".rs"));
        Frame {
            has_system_source,
            function: frame.text("func").filter(|name| *name != "??").map(str::to_owned),
            pc,
            source: file.zip(frame.number("line").map(|line| line as u32)),
            in_system_library: modules.is_some_and(|modules| match modules.at(pc) {
                Some(module) => {
                    module.is_system_library() || has_system_source && is_rust && module.is_runtime_code(pc)
                }
                None => frame.text("func") == Some(SIGNAL_FRAME),
            }),
        }
    };
    Ok(reply.fields.list("stack").iter().map(frame).collect())
}

impl<'a> View<'a> {
    pub fn new(gdb: &'a mut Debugger, local: Option<Local>, memory: &'a mut Memory) -> Result<Self> {
        // The id that GDB reports may be one on another machine, or an emulator's invention.
        let children = local.map(|local| children::descendants(local.pid.as_raw())).unwrap_or_default();
        let mi = &mut gdb.mi;
        // A command's own `--language` would not do: variable objects go back to the frame's.
        mi.call("-gdb-set language c++")?;
        if memory.is_big_endian.is_none() {
            let answer = mi.call("-interpreter-exec console \"show endian\"")?.console;
            memory.is_big_endian = Some(answer.contains("big endian"));
        }
        Ok(Self {
            modules: Modules::new(mi)?,
            space: OnceCell::new(),
            children,
            is_at_place: false,
            gdb: Evaluator { mi, is_big_endian: memory.is_big_endian == Some(true) },
            memory,
            first_thread: gdb.first_thread,
            process: gdb.family.first,
            stacks: HashMap::new(),
            inspected: HashMap::new(),
        })
    }

    pub fn register_names(&mut self) -> Result<Vec<String>> {
        Ok(registers::describe(self.gdb.mi)?.into_iter().map(|(name, ..)| name).collect())
    }

    fn with_stack<T>(&mut self, thread: u32, look: impl FnOnce(&Listed, &mut Session) -> Result<T>) -> Result<T> {
        let frames = self.frames(thread)?;
        let id = self.id(thread);
        let space = self.space.get_or_init(|| self.modules.space());
        look(&Listed { modules: &self.modules, space, id, frames: &frames }, self.gdb.mi)
    }

    pub fn write(&mut self, value: &Value, bytes: &[u8]) -> Result<()> {
        let (holder, _) = Evaluator::holder(value, &self.inspect(value)?);
        self.gdb.write(&holder, bytes)
    }

    fn id(&self, thread: u32) -> u64 {
        self.first_thread.saturating_add(u64::from(thread) - 1)
    }

    fn inspect(&mut self, value: &Value) -> Result<Inspected> {
        let key = (value.frame, value.expression.clone());
        if value.members.is_some() || value.shift.is_some() {
            return self.gdb.inspect(value);
        } else if let Some(known) = self.inspected.get(&key) {
            return Ok(known.clone());
        }
        let inspected = self.gdb.inspect(value)?;
        self.inspected.insert(key, inspected.clone());
        Ok(inspected)
    }

    /// GDB tells neither where a local is declared nor which globals a unit has, so both are read from the file.
    fn declarations(&self, frame: &Frame, is_innermost: bool) -> Vec<Vec<Declaration>> {
        // A return address may lie past the end of the caller's block.
        let pc = frame.pc.saturating_sub(u64::from(!is_innermost));
        let file = self.modules.at(pc).and_then(|module| module.file());
        file.map(|(file, bias)| file.declarations(pc.wrapping_sub(bias))).unwrap_or_default()
    }
}

impl Stopped for View<'_> {
    type Value = Value;

    fn is_big_endian(&self) -> bool {
        self.gdb.is_big_endian
    }

    fn threads(&mut self) -> Result<Vec<u32>> {
        let listed = self.gdb.mi.call(&format!("-list-thread-groups i{}", self.process))?.fields;
        let number = |thread: &mi::Value| Some(thread.number("id")?.checked_sub(self.first_thread)? as u32 + 1);
        let mut numbers: Vec<_> = listed.list("threads").iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn frames(&mut self, thread: u32) -> Result<Vec<Frame>> {
        self.innermost_frames(thread, MAX_FRAMES)
    }

    fn unseen_processes(&mut self) -> Option<Unseen> {
        if self.is_at_place { None } else { children::unseen(&self.children) }
    }

    fn unseen_calls(&mut self, thread: u32) -> Result<Option<Unseen>> {
        self.with_stack(thread, |stack, mi| stack.unseen_calls(mi))
    }

    fn unseen_variables(&mut self, thread: u32) -> Result<Option<Unseen>> {
        self.with_stack(thread, |stack, mi| stack.unseen_variables(mi))
    }

    fn innermost_frames(&mut self, thread: u32, most: usize) -> Result<Vec<Frame>> {
        if self.stacks.get(&thread).is_none_or(|(limit, _)| *limit < most) {
            let id = self.id(thread);
            self.stacks.insert(thread, (most, frames(self.gdb.mi, id, most, Some(&self.modules))?));
        }
        Ok(self.stacks.get(&thread).into_iter().flat_map(|(_, frames)| frames).take(most).cloned().collect())
    }

    fn variables(&mut self, thread: u32, index: usize) -> Result<Vec<Variable<Value>>> {
        let frames = self.innermost_frames(thread, index + 1)?;
        let id = self.id(thread);
        let Some(frame) = frames.last() else { return Ok(vec![]) };
        let listed = self.gdb.mi.call(&format!("-stack-list-variables --thread {id} --frame {index} --no-values"))?;
        let locals = listed.fields.list("variables");
        let is_listed = |name| locals.iter().any(|local| local.text("name") == Some(name));
        // Of the calls that are inlined here, the one that this frame stands for.
        let levels = self.declarations(frame, frames.iter().all(|inner| inner.pc == frame.pc)).into_iter().rev();
        let likeness = |level: &Vec<Declaration>| {
            level.iter().filter(|one| one.is_local).map(|one| if is_listed(one.name) { 1 } else { -1 }).sum::<i32>()
        };
        let declarations = levels.max_by_key(likeness).unwrap_or_default();
        let mut variables = vec![];
        let mut seen = HashSet::new();
        // Innermost first, so a name that comes again is shadowed.
        for local in locals {
            let Some(name) = local.text("name").filter(|name| seen.insert(*name)) else { continue };
            let declared = declarations.iter().find(|declared| declared.name == name);
            let (file, line) = declared.map_or((None, None), |declared| (declared.file, declared.line));
            // In Rust, a variable's scope begins only after its declaration.
            let is_unconstructed = local.get("arg").is_none()
                && frame.source.as_ref().is_some_and(|(here, at)| {
                    !here.ends_with(".rs") && file.is_some_and(|file| file.ends_with(here)) && Some(*at) <= line
                });
            let value = Value::new((id, index), values::name(name));
            let value = Value { is_unconstructed, may_point_past_end: dwarf::names_an_end(name), ..value };
            let value = self.gdb.exists(&value)?.then_some(value);
            variables.push(Variable { name: name.to_owned(), file: file.map(str::to_owned), line, value });
        }
        for global in declarations.iter().filter(|declared| !declared.is_local && seen.insert(declared.name)) {
            let value = Value::new((id, index), values::name(global.name));
            let key = (global.name, global.file);
            let exists = self.memory.globals.contains(&key) || self.gdb.exists(&value)?;
            self.memory.globals.extend(exists.then_some(key));
            let name = global.name.to_owned();
            let file = global.file.map(str::to_owned);
            variables.push(Variable { name, file, line: global.line, value: exists.then_some(value) });
        }
        Ok(variables)
    }

    fn shape(&mut self, value: &Value) -> Result<Shape> {
        Ok(self.inspect(value)?.shape)
    }

    fn child(&mut self, value: &Value, index: u64) -> Result<Option<(Step, Value)>> {
        Ok(Evaluator::child(value, &self.inspect(value)?, index))
    }

    fn read(&mut self, value: &Value) -> Result<Option<Vec<u8>>> {
        let (holder, length) = Evaluator::holder(value, &self.inspect(value)?);
        self.gdb.read(&holder, length)
    }

    fn storage(&mut self, value: &Value) -> Result<Storage> {
        let inspected = self.inspect(value)?;
        self.gdb.storage(&Evaluator::holder(value, &inspected).0, &inspected)
    }

    fn registers(&mut self, thread: u32) -> Result<Vec<Register<Value>>> {
        if self.memory.registers.is_none() {
            self.memory.registers = Some(registers::describe(self.gdb.mi)?);
        }
        let frame = (self.id(thread), 0);
        let mut kernels: &[&str] = &[];
        for call in target::system_call_registers() {
            if self.gdb.number(&Value::new(frame, format!("${}", call.number)), "# >= 0")? == Some(1) {
                kernels = call.state;
            }
        }
        let is_kept = |(name, ..): &&Described| !kernels.contains(&name.as_str());
        let register = |(name, class, size): &Described| {
            let value = Value::new(frame, format!("${name}"));
            let bits = 8 * *size as u32;
            self.inspected.insert(
                (frame, value.expression.clone()),
                Inspected::plain(Shape::Scalar { kind: Kind::Unsigned, bits }),
            );
            Register { name: name.clone(), class: *class, bits, value }
        };
        Ok(self.memory.registers.iter().flatten().filter(is_kept).map(register).collect())
    }
}
