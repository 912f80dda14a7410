//! A program that GDB has stopped, as the selector sees it.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    ops::Range,
};

use anyhow::Result;

use super::{
    access, children, disassembly,
    evaluator::{self, Evaluator, Value},
    registers::{self, Described},
    shapes::{self, Inspected},
    stacks::{Listed, MAX_FRAMES},
};
use crate::{
    arch::target,
    dwarf::{self, AddressSpace, Declaration},
    engine::gdb::process::{debugger::Debugger, frames, local::Local, modules::Modules, thread::Thread},
    mi::{self, Session},
    site::{Frame, Instruction, Kind, Register, Shape, Step, Stopped, Storage, Unseen, Variable},
};

/// What stays true from one stop and run to the next.
#[derive(Default)]
pub struct Cache {
    is_big_endian: Option<bool>,
    registers: Option<Vec<Described>>,
    /// The globals that GDB has found, by name and declaring file. A thread-local one may come into being later.
    globals: HashSet<(&'static str, Option<&'static str>)>,
}

pub struct View<'a> {
    gdb: Evaluator<'a>,
    cache: &'a mut Cache,
    modules: Modules,
    space: OnceCell<AddressSpace>,
    children: Vec<i32>,
    /// At `injectAt`, whose hits are the first process's, so that the others are not asked for.
    pub is_at_place: bool,
    /// These threads count as being in the system call that they are about to make.
    pub entering_calls: Vec<Thread>,
    first_thread: u64,
    /// GDB also holds its children, which take no faults.
    process: u64,
    /// By thread, with the limit that they were listed to.
    stacks: HashMap<u32, (usize, Vec<Frame>)>,
    inspected: HashMap<((u64, usize), String), Inspected>,
}

impl<'a> View<'a> {
    pub fn new(gdb: &'a mut Debugger, local: Option<Local>, cache: &'a mut Cache) -> Result<Self> {
        // The id that GDB reports may be one on another machine, or an emulator's invention.
        let children = local.map(|local| children::descendants(local.pid.as_raw())).unwrap_or_default();
        let mi = &mut gdb.mi;
        // A command's own `--language` would not do: variable objects go back to the frame's.
        mi.call("-gdb-set language c++")?;
        if cache.is_big_endian.is_none() {
            let answer = mi.call("-interpreter-exec console \"show endian\"")?.console;
            cache.is_big_endian = Some(answer.contains("big endian"));
        }
        Ok(Self {
            modules: Modules::new(mi)?,
            space: OnceCell::new(),
            children,
            is_at_place: false,
            entering_calls: vec![],
            gdb: Evaluator { mi, is_big_endian: cache.is_big_endian == Some(true) },
            cache,
            first_thread: gdb.first_thread,
            process: gdb.inferiors.first,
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
        let (holder, _) = shapes::holder(value, &self.inspect(value)?);
        access::write(&mut self.gdb, &holder, bytes)
    }

    /// The selector's for it.
    pub fn number(&self, thread: Thread) -> u32 {
        thread.0.saturating_sub(self.first_thread) as u32 + 1
    }

    fn id(&self, thread: u32) -> u64 {
        self.first_thread.saturating_add(u64::from(thread) - 1)
    }

    fn inspect(&mut self, value: &Value) -> Result<Inspected> {
        let key = (value.frame, value.expression.clone());
        if value.members.is_some() || value.shift.is_some() {
            return shapes::inspect(&mut self.gdb, value);
        } else if let Some(known) = self.inspected.get(&key) {
            return Ok(known.clone());
        }
        let inspected = shapes::inspect(&mut self.gdb, value)?;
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

    fn program(&mut self, _thread: u32) -> Option<String> {
        let path = &self.modules.main()?.path;
        // The kernel, which the other engine asks, knows a program by the end of its links.
        let path = path.canonicalize().unwrap_or_else(|_| path.clone());
        Some(path.file_name()?.to_string_lossy().into_owned())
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
            self.stacks.insert(thread, (most, frames::list(self.gdb.mi, id, most, Some(&self.modules))?));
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
            level
                .iter()
                .filter(|one| one.is_local)
                .map(|one| if is_listed(one.described_as) { 1 } else { -1 })
                .sum::<i32>()
        };
        let declarations = levels.max_by_key(likeness);
        let is_described = declarations.is_some();
        let declarations = declarations.unwrap_or_default();
        let mut variables = vec![];
        let mut seen = HashSet::new();
        // Innermost first, so a name that comes again is shadowed.
        for local in locals {
            let Some(name) = local.text("name").filter(|name| seen.insert(*name)) else { continue };
            let declared = declarations.iter().find(|declared| declared.described_as == name);
            // What our own reading of the function leaves out is the compiler's.
            if declared.is_none() && is_described {
                continue;
            }
            let (file, line) = declared.map_or((None, None), |declared| (declared.file, declared.line));
            let is_unconstructed = declared.is_some_and(|declared| declared.is_unconstructed);
            let value = Value::new((id, index), evaluator::name(name));
            let cursor = declared.map(|declared| declared.cursor).unwrap_or_default();
            let name = declared.map_or(name, |declared| declared.name);
            let may_point_past_end = is_unconstructed || dwarf::names_an_end(name);
            let value = Value { cursor, is_unconstructed, may_point_past_end, ..value };
            // GDB would show a stale slot, or even the caller's.
            let lacks_frame = declared.is_some_and(|declared| declared.lacks_frame);
            let value = (!lacks_frame && access::exists(&mut self.gdb, &value)?).then_some(value);
            variables.push(Variable { name: name.to_owned(), file: file.map(str::to_owned), line, value });
        }
        for global in declarations.iter().filter(|declared| !declared.is_local && seen.insert(declared.name)) {
            let value = Value { cursor: global.cursor, ..Value::new((id, index), evaluator::name(global.name)) };
            let key = (global.name, global.file);
            let exists = self.cache.globals.contains(&key) || access::exists(&mut self.gdb, &value)?;
            self.cache.globals.extend(exists.then_some(key));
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
        Ok(shapes::child(value, &self.inspect(value)?, index))
    }

    fn member(&self, value: &Value) -> Option<&'static str> {
        value.cursor.member
    }

    fn members_within(&self, value: &Value) -> Option<&'static dwarf::Reachable> {
        value.cursor.reachable()
    }

    fn module_at(&self, _thread: u32, pc: u64) -> Option<(&'static dwarf::Module, u64)> {
        self.modules.at(pc)?.file()
    }

    fn read(&mut self, value: &Value) -> Result<Option<Vec<u8>>> {
        let (holder, length) = shapes::holder(value, &self.inspect(value)?);
        access::read(&mut self.gdb, &holder, length)
    }

    fn storage(&mut self, value: &Value) -> Result<Storage> {
        let inspected = self.inspect(value)?;
        shapes::storage(&mut self.gdb, &shapes::holder(value, &inspected).0, &inspected)
    }

    fn instructions(&mut self, thread: u32, most: usize) -> Result<Vec<Instruction>> {
        let thread = Thread(self.id(thread));
        if self.entering_calls.contains(&thread) || thread.is_in_system_call(self.gdb.mi)? {
            return Ok(vec![]);
        }
        disassembly::next_instructions(self.gdb.mi, &self.modules, thread, most)
    }

    fn code(&mut self, thread: u32, addresses: Range<u64>) -> Result<Value> {
        let bytes = format!("(*(unsigned char (*)[{}]){:#x})", addresses.end - addresses.start, addresses.start);
        Ok(Value::new((self.id(thread), 0), bytes))
    }

    fn registers(&mut self, thread: u32) -> Result<Vec<Register<Value>>> {
        if self.cache.registers.is_none() {
            self.cache.registers = Some(registers::describe(self.gdb.mi)?);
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
        Ok(self.cache.registers.iter().flatten().filter(is_kept).map(register).collect())
    }
}
