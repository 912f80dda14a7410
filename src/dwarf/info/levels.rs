//! The functions, inlined into each other, that an instruction belongs to, and what each declares there.

use std::collections::HashSet;

use super::{
    cursor::MemberCursor,
    function::{Block, Function, Routine},
    unit::Unit,
    variables::{self, Declared},
};

#[derive(Clone, Copy, Default)]
pub struct Level {
    /// Its innermost block around the instruction, and its outermost.
    blocks: Option<(&'static Block, &'static Block)>,
    /// The inlined call that it is making.
    callee: Option<&'static Block>,
}

#[derive(Debug, Clone, Copy)]
pub struct Declaration {
    /// A global's is qualified.
    pub name: &'static str,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub is_local: bool,
    pub cursor: MemberCursor,
    /// The name that debuggers know it by.
    pub described_as: &'static str,
    /// Whether what it holds is left over from something else. Only `Module::declarations` works that out.
    pub is_unconstructed: bool,
    /// Whether its place is in a frame that is yet to be made, or already gone. The same holds for that.
    pub lacks_frame: bool,
}

impl Level {
    /// Innermost first.
    pub fn all(function: &'static Function, address: u64) -> Vec<Self> {
        let mut levels = Vec::new();
        let mut innermost = None;
        let mut callee = None;
        for block in function.outwards(function.innermost(address)) {
            innermost = innermost.or(Some(block));
            if block.is_routine {
                levels.push(Self { blocks: innermost.take().zip(Some(block)), callee: callee.replace(block) });
            }
        }
        levels
    }

    /// Those that are not shadowed, each with whether it is a local.
    pub fn declared(&self, function: &'static Function) -> impl Iterator<Item = (&'static Declared, bool)> + use<> {
        let mut declared = Vec::new();
        for block in self.blocks.iter().flat_map(|(innermost, _)| function.outwards(innermost)) {
            declared.extend(block.locals().own.iter().map(|own| (own, true)));
            declared.extend(block.locals().imported.iter().map(|&imported| (imported, false)));
            if block.is_routine {
                break;
            }
        }
        if !self.routine().is_some_and(|routine| routine.is_helper) {
            declared.extend(variables::visible(function.unit).iter().map(|&global| (global, false)));
        }
        let mut names = HashSet::new();
        declared.into_iter().filter(move |&(declared, _)| names.insert(declared.name.as_str()))
    }

    pub fn declarations(&self, function: &'static Function) -> Vec<Declaration> {
        let declaration = |(declared, is_local): (&'static Declared, bool)| Declaration {
            name: &declared.name,
            file: declared.file,
            line: declared.line,
            is_local,
            cursor: MemberCursor::new(declared.ty),
            described_as: declared.alias.unwrap_or(&declared.name),
            is_unconstructed: false,
            lacks_frame: false,
        };
        self.declared(function).map(declaration).collect()
    }

    pub fn is_inlined(&self) -> bool {
        self.blocks.is_some_and(|(_, outermost)| outermost.is_inside_another())
    }

    /// `None` without debug information.
    pub fn routine(&self) -> Option<&'static Routine> {
        self.blocks.map(|(_, outermost)| outermost.routine())
    }

    /// The file and line that it is executing, given the instruction's address.
    pub fn source(&self, unit: &'static Unit, address: u64) -> Option<(&'static str, u32)> {
        self.callee().map_or_else(|| unit.lines().source_at(address), |callee| callee.called_from)
    }

    /// The same call, at another of the function's instructions.
    pub fn at(&self, function: &'static Function, address: u64) -> Option<Self> {
        let (_, call) = self.blocks?;
        Self::all(function, address)
            .into_iter()
            .find(|level| level.blocks.is_some_and(|(_, its)| std::ptr::eq(its, call)))
    }

    /// The inlined call that it is making.
    pub fn callee(&self) -> Option<&'static Routine> {
        self.callee.map(Block::routine)
    }
}
