//! Call frame information: the rules that lead from each instruction of a function to its caller.

use std::{iter, ops::Range, sync::OnceLock};

use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, RegisterRule, UnwindContext, UnwindSection};

use super::{
    file::File,
    sections::{Elf, Reader, section},
};
use crate::dwarf::lookup::{Lazy, RangeMap};

#[derive(Default)]
pub struct Cfi {
    eh_frame: OnceLock<Index<EhFrame<Reader>>>,
    debug_frame: OnceLock<Index<DebugFrame<Reader>>>,
}

struct Index<Section> {
    section: Section,
    bytes: Reader,
    bases: BaseAddresses,
    no_frame: CfaRule<usize>,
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
fn body_rule(rows: &[Row], no_frame: &CfaRule<usize>) -> CfaRule<usize> {
    let mut sizes: Vec<(&CfaRule<usize>, u64)> = Vec::new();
    for row in rows.iter().filter(|row| row.cfa != *no_frame) {
        let size = row.code.end.saturating_sub(row.code.start);
        match sizes.iter_mut().find(|(rule, _)| **rule == row.cfa) {
            Some((_, total)) => *total = total.saturating_add(size),
            None => sizes.push((&row.cfa, size)),
        }
    }
    sizes.into_iter().max_by_key(|&(_, size)| size).map_or(no_frame, |(rule, _)| rule).clone()
}

impl<Section: UnwindSection<Reader> + From<Reader>> Index<Section> {
    fn new(file: &File, bytes: Reader, bases: BaseAddresses) -> Self {
        let section = Section::from(bytes);
        let mut entries = section.entries(&bases);
        let functions = iter::from_fn(|| entries.next().ok()?).filter_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(Section::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        });
        let kept = functions.filter(|fde| file.holds_code(fde.initial_address()));
        let tables = kept.map(|fde| (fde.initial_address()..fde.end_address(), Lazy::new(fde.offset()))).collect();
        let no_frame = file.architecture.instructions.map(|set| set.abi().no_frame.clone()).unwrap_or_default();
        Self { section, bytes, bases, no_frame, tables }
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
                body: body_rule(&rows, &self.no_frame),
                rows,
                section: self.bytes,
            })
        })
    }
}

impl Cfi {
    /// `debug_file` gives the file to look in for what `.eh_frame` lacks, if any may be used.
    pub fn table(
        &self,
        file: &File,
        address: u64,
        debug_file: impl FnOnce() -> Option<&'static Elf<'static>>,
    ) -> Option<&Table> {
        let eh_frame = self.eh_frame.get_or_init(|| {
            let start = |name| file.section_address(name).unwrap_or(0);
            let bases = BaseAddresses::default().set_eh_frame(start(".eh_frame")).set_text(start(".text"));
            Index::new(file, section(file.elf, ".eh_frame").unwrap_or_default(), bases)
        });
        eh_frame.table(address).or_else(|| {
            let elf = debug_file()?;
            let index = || Index::new(file, section(elf, ".debug_frame").unwrap_or_default(), BaseAddresses::default());
            self.debug_frame.get_or_init(index).table(address)
        })
    }
}
