//! A function's blocks, inlined calls and call sites.

use std::{iter, ops::Range, sync::OnceLock};

use gimli::UnitOffset;

use super::{
    die::{Die, DieRef},
    location::Location,
    outline::Outline,
    regions::{is_helper, routine_name},
    unit::{Language, Unit},
    variables::{self, Locals},
};
use crate::dwarf::{
    lookup::{Lazy, RangeMap},
    system::is_go_library,
};

/// Those of one unit. Each is parsed when an address first leads to it.
pub struct Functions {
    pub unit: &'static Unit,
    index: OnceLock<Index>,
}

struct Index {
    functions: Vec<Lazy<UnitOffset, Function>>,
    by_address: RangeMap<usize>,
}

pub struct Function {
    pub unit: &'static Unit,
    pub is_from_gcc: bool,
    pub is_optimised: bool,
    pub frame_base: Location,
    /// From the entry point until the arguments are in their slots.
    pub prologue: Range<u64>,
    /// The function itself, then what it holds, each block after the one around it.
    blocks: Vec<Block>,
    calls: Vec<DieRef>,
    calls_by_return: OnceLock<Vec<(u64, DieRef)>>,
}

pub struct Block {
    pub die: DieRef,
    ranges: Vec<Range<u64>>,
    parent: Option<usize>,
    /// The function or an inlined call, rather than a lexical block.
    pub is_routine: bool,
    routine: OnceLock<Routine>,
    locals: OnceLock<Locals>,
}

#[derive(Default)]
pub struct Routine {
    pub name: Option<String>,
    pub is_main: bool,
    /// It only serves an OpenMP region, and holds none of the program's statements.
    pub is_helper: bool,
    /// Where it is defined.
    pub file: Option<&'static str>,
    /// Of Go's standard library, or written by its compiler.
    pub is_go_library: bool,
    /// For an inlined one.
    pub called_from: Option<(&'static str, u32)>,
}

impl Functions {
    pub fn new(unit: &'static Unit) -> Self {
        Self { unit, index: OnceLock::new() }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let outline = Outline::of(self.unit);
            Index {
                functions: outline.functions.iter().copied().map(Lazy::new).collect(),
                by_address: outline.code.iter().cloned().collect(),
            }
        })
    }

    /// Several, where a linker has folded them.
    pub fn all_at(&self, address: u64) -> impl Iterator<Item = &Function> {
        let index = self.index();
        index.by_address.at(address).filter_map(|&number| {
            index.functions.get(number)?.get(|offset| Function::parse(&DieRef { unit: self.unit, offset }.read()?))
        })
    }

    pub fn at(&self, address: u64) -> Option<&Function> {
        let mut all = self.all_at(address).peekable();
        let first = all.next()?;
        if all.peek().is_none() {
            return Some(first);
        }
        // Of functions that a linker has folded, the one whose lines are used.
        let line = self.unit.lines().rows_in(&(first.prologue.start..u64::MAX)).next().map_or(0, |row| row.line);
        let folded = all.filter(|other| other.prologue.start == first.prologue.start);
        iter::once(first).chain(folded).min_by_key(|function| {
            let declared = function.outermost().die.read().and_then(|die| die.line(gimli::DW_AT_decl_line));
            line.wrapping_sub(declared.unwrap_or(0))
        })
    }
}

impl Function {
    fn parse(die: &Die) -> Option<Self> {
        let mut blocks = vec![Block::new(die, None)];
        let mut calls = Vec::new();
        let mut open = vec![(0, 0)];
        let mut nested_function = None;
        for entry in die.at().walk().skip(1) {
            if nested_function.is_some_and(|depth| entry.depth > depth) {
                continue;
            }
            nested_function = None;
            while open.pop_if(|(depth, _)| *depth >= entry.depth).is_some() {}
            match entry.abbreviation.tag() {
                gimli::DW_TAG_subprogram => nested_function = Some(entry.depth),
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => calls.push(entry.at),
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    if let Some(block) = entry.at.read().filter(Die::has_code) {
                        let parent = open.last().map(|&(_, index)| index);
                        open.push((entry.depth, blocks.len()));
                        blocks.push(Block::new(&block, parent));
                    }
                }
                _ => {}
            }
        }
        let prologue = prologue(die.unit, blocks.first()?.ranges.first()?);
        let frame_base = Location::of(die, gimli::DW_AT_frame_base);
        let is_from_gcc = Outline::of(die.unit).is_from_gcc;
        // Clang tracks a variable-length array's address even at -O0, but describes calls only when it optimises.
        let has_calls =
            [gimli::DW_AT_call_all_calls, gimli::DW_AT_GNU_all_call_sites].iter().any(|&name| die.flag(name));
        let is_optimised = if is_from_gcc {
            Outline::of(die.unit).has_location_lists
        } else {
            has_calls || die.unit.language() == Language::Go
        };
        Some(Self {
            unit: die.unit,
            is_optimised,
            is_from_gcc,
            frame_base,
            prologue,
            blocks,
            calls,
            calls_by_return: OnceLock::new(),
        })
    }

    pub fn outermost(&self) -> &Block {
        &self.blocks[0]
    }

    /// The part with the entry point first.
    pub fn code(&self) -> &[Range<u64>] {
        &self.outermost().ranges
    }

    pub fn innermost(&self, address: u64) -> &Block {
        let holds = |block: &&Block| block.ranges.iter().any(|range| range.contains(&address));
        self.blocks.iter().rfind(holds).unwrap_or(self.outermost())
    }

    /// The block and those around it, out to the function.
    pub fn outwards<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a Block> {
        iter::successors(Some(block), |block| self.blocks.get(block.parent?))
    }

    pub fn call_returning_to(&self, address: u64) -> Option<Die> {
        let with_return = |&call: &DieRef| {
            let die = call.read()?;
            let value = die.own(gimli::DW_AT_call_return_pc).or_else(|| die.own(gimli::DW_AT_low_pc))?;
            Some((self.unit.gimli().attr_address(value).ok()??, call))
        };
        let calls = self.calls_by_return.get_or_init(|| self.calls.iter().filter_map(with_return).collect());
        calls.iter().find(|call| call.0 == address)?.1.read()
    }
}

/// LLVM marks the end. GCC starts a second line there, unless it optimises and so describes every instruction.
fn prologue(unit: &'static Unit, code: &Range<u64>) -> Range<u64> {
    let file = unit.lines().rows_in(code).next().map(|row| row.file);
    // GDB overlooks a mark on code inlined from another file.
    let end = match unit.lines().rows_in(code).find(|row| row.ends_prologue) {
        Some(marked) => Some(marked).filter(|marked| Some(marked.file) == file),
        None => unit.lines().rows_in(code).nth(1).filter(|_| !Outline::of(unit).has_location_lists),
    };
    code.start..end.map_or(code.start, |row| row.address)
}

impl Block {
    fn new(die: &Die, parent: Option<usize>) -> Self {
        let is_routine = die.tag() != gimli::DW_TAG_lexical_block;
        Self {
            die: die.at(),
            ranges: die.ranges(),
            parent,
            is_routine,
            routine: OnceLock::new(),
            locals: OnceLock::new(),
        }
    }

    pub fn is_inside_another(&self) -> bool {
        self.parent.is_some()
    }

    pub fn routine(&self) -> &Routine {
        let describe = |die: Die| {
            let name = routine_name(&die);
            Routine {
                is_main: name.as_deref() == Some("main") || die.flag(gimli::DW_AT_main_subprogram),
                is_go_library: die.unit.language() == Language::Go && name.as_deref().is_some_and(is_go_library),
                is_helper: is_helper(&die),
                name,
                file: die.file(gimli::DW_AT_decl_file),
                called_from: die.file(gimli::DW_AT_call_file).zip(die.line(gimli::DW_AT_call_line)),
            }
        };
        self.routine.get_or_init(|| self.die.read().map(describe).unwrap_or_default())
    }

    pub fn locals(&self) -> &Locals {
        self.locals.get_or_init(|| self.die.read().map(|die| variables::locals(&die)).unwrap_or_default())
    }
}
