//! Call frame information: the rules that lead from each instruction of a function to its caller.

use std::{iter, ops::Range, sync::OnceLock};

use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, RegisterRule, UnwindContext, UnwindSection};
use object::{Object, ObjectSection};

use super::{
    Module, Reader,
    lookup::{Lazy, RangeMap},
    module::section,
    space::Image,
};

/// The rule on entry to a function, when only the return address is on the stack.
pub const NO_FRAME: CfaRule<usize> = CfaRule::RegisterAndOffset { register: gimli::X86_64::RSP, offset: 8 };

#[derive(Default)]
pub struct Cfi {
    eh_frame: OnceLock<Index<EhFrame<Reader>>>,
    debug_frame: OnceLock<Index<DebugFrame<Reader>>>,
}

struct Index<Section> {
    section: Section,
    bytes: Reader,
    bases: BaseAddresses,
    tables: RangeMap<Lazy<usize, Table>>,
}

pub struct Table {
    pub code: Range<u64>,
    pub is_signal_frame: bool,
    pub encoding: gimli::Encoding,
    /// The rule between prologue and epilogue.
    pub body: CfaRule<usize>,
    rows: Vec<Row>,
    section: Reader,
}

pub struct Row {
    code: Range<u64>,
    pub cfa: CfaRule<usize>,
    pub registers: Vec<(gimli::Register, RegisterRule<usize>)>,
}

impl Table {
    pub fn row(&self, address: u64) -> Option<&Row> {
        self.rows.get(self.rows.partition_point(|row| row.code.end <= address))
    }

    pub fn expression(&self, at: &gimli::UnwindExpression<usize>) -> Option<gimli::Expression<Reader>> {
        let bytes = self.section.slice().get(at.offset..)?.get(..at.length)?;
        Some(gimli::Expression(Reader::new(bytes, gimli::RunTimeEndian::Little)))
    }
}

/// The rule that covers the most code, among those of a function that has a frame.
fn body_rule(rows: &[Row]) -> CfaRule<usize> {
    let mut sizes: Vec<(&CfaRule<usize>, u64)> = Vec::new();
    for row in rows.iter().filter(|row| row.cfa != NO_FRAME) {
        let size = row.code.end.saturating_sub(row.code.start);
        match sizes.iter_mut().find(|(rule, _)| **rule == row.cfa) {
            Some((_, total)) => *total = total.saturating_add(size),
            None => sizes.push((&row.cfa, size)),
        }
    }
    sizes.into_iter().max_by_key(|&(_, size)| size).map_or(NO_FRAME, |(rule, _)| rule.clone())
}

impl<Section: UnwindSection<Reader> + From<Reader>> Index<Section> {
    fn new(module: &Module, bytes: Reader, bases: BaseAddresses) -> Self {
        let section = Section::from(bytes);
        let mut entries = section.entries(&bases);
        let functions = iter::from_fn(|| entries.next().ok()?).filter_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(Section::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        });
        let kept = functions.filter(|fde| module.holds_code(fde.initial_address()));
        let tables = kept.map(|fde| (fde.initial_address()..fde.end_address(), Lazy::new(fde.offset()))).collect();
        Self { section, bytes, bases, tables }
    }

    fn table(&self, address: u64) -> Option<&Table> {
        self.tables.at(address).next()?.get(|offset| {
            let fde = self.section.fde_from_offset(&self.bases, offset.into(), Section::cie_from_offset).ok()?;
            let mut context = UnwindContext::new();
            let mut rows = Vec::new();
            let mut table = fde.rows(&self.section, &self.bases, &mut context).ok()?;
            while let Ok(Some(row)) = table.next_row() {
                let code = row.start_address()..row.end_address();
                let registers = row.registers().cloned().collect();
                rows.push(Row { code, cfa: row.cfa().clone(), registers });
            }
            Some(Table {
                code: fde.initial_address()..fde.end_address(),
                is_signal_frame: fde.is_signal_trampoline(),
                encoding: fde.cie().encoding(),
                body: body_rule(&rows),
                rows,
                section: self.bytes,
            })
        })
    }
}

impl Image {
    /// Its addresses are the file's.
    pub(super) fn unwind_table(&self, pc: u64) -> Option<&'static Table> {
        let module = self.module;
        let address = self.in_file(pc);
        let eh_frame = module.cfi.eh_frame.get_or_init(|| {
            let start = |name| module.elf.section_by_name(name).map_or(0, |section| section.address());
            let bases = BaseAddresses::default().set_eh_frame(start(".eh_frame")).set_text(start(".text"));
            Index::new(module, section(&module.elf, ".eh_frame").unwrap_or_default(), bases)
        });
        eh_frame.table(address).or_else(|| {
            let elf = self.debug()?.elf.unwrap_or(&module.elf);
            let index =
                || Index::new(module, section(elf, ".debug_frame").unwrap_or_default(), BaseAddresses::default());
            module.cfi.debug_frame.get_or_init(index).table(address)
        })
    }
}
