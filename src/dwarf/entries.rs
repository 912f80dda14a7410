//! The instructions that run when a function is entered, and only then.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use object::{Architecture, Object};

use super::{Module, die::Die, symbols::demangle};

pub struct Entry {
    /// In the file.
    pub address: u64,
    pub function: String,
    pub is_inlined: bool,
    /// The file's byte there, in x86-64 code.
    pub first_byte: Option<u8>,
}

impl Module {
    /// Of each wanted function, its clones and its inlined calls. The last need the debug information.
    pub fn entries(&'static self, uses_debug_info: bool, is_wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
        let mut entries = vec![];
        let mut add = |address: u64, function: &str, is_inlined| {
            let first_byte = self.x86_code(address..address.saturating_add(1)).map(|code| code[0]);
            entries.push(Entry { address, function: function.to_owned(), is_inlined, first_byte });
        };
        let units = if uses_debug_info { &self.debug().units[..] } else { &[] };
        let routines = units.iter().flat_map(|unit| unit.walk()).filter(|entry| {
            matches!(entry.abbreviation.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine)
                && entry.form(gimli::DW_AT_low_pc).or(entry.form(gimli::DW_AT_ranges)).is_some()
        });
        for die in routines.filter_map(|entry| entry.at.read()) {
            let Some(name) = die.qualified_name().filter(|name| is_wanted(name)) else { continue };
            if die.tag() == gimli::DW_TAG_subprogram {
                die.ranges().first().into_iter().for_each(|code| add(code.start, &name, false));
            } else {
                self.inlined_entries(&die).into_iter().for_each(|address| add(address, &name, true));
            }
        }
        for (code, symbol) in self.function_symbols().iter().filter(|(code, _)| self.holds_code(code.start)) {
            Some(demangle(symbol)).filter(|name| is_wanted(name)).inspect(|name| add(code.start, name, false));
        }
        entries.sort_by_key(|entry| (entry.address, entry.is_inlined));
        entries.dedup_by_key(|entry| entry.address);
        entries
    }

    /// A compiler moves loads and arithmetic out of an inlined call, to before the test that guards it. It cannot do
    /// that with a jump, a call or a store, so these are the starts of the stretches that lead straight to one.
    fn inlined_entries(&self, call: &Die) -> Vec<u64> {
        let ranges = call.ranges();
        let declared = call.own(gimli::DW_AT_entry_pc).and_then(|value| call.unit.gimli().attr_address(value).ok()?);
        let declared = declared.filter(|&address| self.holds_code(address));
        let stretches: Vec<_> = ranges.iter().flat_map(|range| self.stretches_with_effects(range)).collect();
        if stretches.is_empty() {
            return Vec::from_iter(declared.or(ranges.first().map(|code| code.start)));
        }
        let within = declared.filter(|address| stretches.iter().any(|stretch| stretch.contains(address)));
        stretches.iter().map(|stretch| stretch.start).chain(within).collect()
    }

    fn stretches_with_effects(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let code = self.x86_code(range.clone()).unwrap_or_default();
        let mut factory = InstructionInfoFactory::new();
        let mut stretches = vec![];
        let mut start = None;
        for instruction in Decoder::with_ip(64, code, range.start, DecoderOptions::NONE) {
            // Padding before a jump's target never runs.
            if instruction.mnemonic() == Mnemonic::Nop {
                continue;
            }
            let first = *start.get_or_insert(instruction.ip());
            let stores = factory.info(&instruction).used_memory().iter().any(|used| {
                !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
                    && ![Register::RSP, Register::RBP].contains(&used.base())
            });
            if stores || instruction.flow_control() != FlowControl::Next {
                stretches.push(first..instruction.next_ip());
                start = None;
            }
        }
        stretches
    }

    fn x86_code(&self, addresses: Range<u64>) -> Option<&'static [u8]> {
        self.code(addresses).filter(|code| self.elf.architecture() == Architecture::X86_64 && !code.is_empty())
    }
}
