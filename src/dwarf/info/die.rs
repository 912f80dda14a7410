//! Debugging information entries, with the attributes that they inherit.

use std::{iter, ops::Range};

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, UnitOffset};

use super::unit::Unit;
use crate::dwarf::elf::sections::Reader;

/// Real chains of origins and specifications have three links; damaged ones may be circles.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone, Copy)]
pub struct DieRef {
    pub unit: &'static Unit,
    pub offset: UnitOffset,
}

#[derive(Clone)]
pub struct Die {
    pub unit: &'static Unit,
    pub entry: DebuggingInformationEntry<Reader>,
}

impl DieRef {
    pub fn root(unit: &'static Unit) -> Self {
        Self { unit, offset: unit.raw.root_offset() }
    }

    /// The entry that an attribute in `unit` refers to.
    pub fn referred(unit: &'static Unit, reference: AttributeValue<Reader>) -> Option<Self> {
        unit.target_of(reference).map(|(unit, offset)| Self { unit, offset })
    }

    /// This entry and all below it, in order. Much faster than reading each.
    pub fn walk(self) -> impl Iterator<Item = Skimmed> {
        let unit = self.unit;
        let mut entries = unit.raw.entries_raw(Some(self.offset)).ok();
        iter::from_fn(move || {
            let entries = entries.as_mut()?;
            loop {
                let offset = entries.next_offset();
                let depth = entries.next_depth();
                if depth <= 0 && offset != self.offset {
                    return None;
                }
                if let Some(abbreviation) = entries.read_abbreviation().ok()? {
                    entries.skip_attributes(abbreviation.attributes()).ok()?;
                    return Some(Skimmed { at: DieRef { unit, offset }, depth, abbreviation });
                }
            }
        })
        .fuse()
    }

    pub fn read(self) -> Option<Die> {
        Some(Die { unit: self.unit, entry: self.unit.raw.entry(self.offset).ok()? })
    }
}

impl Die {
    pub fn at(&self) -> DieRef {
        DieRef { unit: self.unit, offset: self.entry.offset }
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag
    }

    pub fn own(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.entry.attr_value(name)
    }

    pub fn own_reference(&self, name: DwAt) -> Option<DieRef> {
        DieRef::referred(self.unit, self.own(name)?)
    }

    pub fn is_declaration(&self) -> bool {
        self.entry.has_attr(gimli::DW_AT_declaration)
    }

    /// The entries that this one is an instance or the definition of, nearest first.
    pub fn origins(&self) -> impl Iterator<Item = Die> + use<> {
        let origin = |die: &Die| {
            let instance_of = die.own_reference(gimli::DW_AT_abstract_origin);
            instance_of.or_else(|| die.own_reference(gimli::DW_AT_specification))?.read()
        };
        iter::successors(origin(self), origin).take(LONGEST_CHAIN)
    }

    /// Its own or an origin's, with the unit in which the value has its meaning.
    pub fn attribute(&self, name: DwAt) -> Option<(&'static Unit, AttributeValue<Reader>)> {
        let own = |die: &Die| Some((die.unit, die.own(name)?));
        own(self).or_else(|| self.origins().find_map(|origin| own(&origin)))
    }

    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.attribute(name), Some((_, AttributeValue::Flag(true))))
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.1.udata_value()
    }

    pub fn reference(&self, name: DwAt) -> Option<DieRef> {
        let (unit, value) = self.attribute(name)?;
        DieRef::referred(unit, value)
    }

    pub fn text(&self, name: DwAt) -> Option<&'static str> {
        let (unit, value) = self.attribute(name)?;
        str::from_utf8(unit.gimli().attr_string(value).ok()?.slice()).ok()
    }

    pub fn name(&self) -> Option<&'static str> {
        self.text(gimli::DW_AT_name)
    }

    pub fn linkage_name(&self) -> Option<&'static str> {
        self.text(gimli::DW_AT_linkage_name).or_else(|| self.text(gimli::DW_AT_MIPS_linkage_name))
    }

    pub fn file(&self, name: DwAt) -> Option<&'static str> {
        match self.attribute(name)? {
            (unit, AttributeValue::FileIndex(index)) => Some(&unit.lines().file(index)?.name),
            _ => None,
        }
    }

    pub fn line(&self, name: DwAt) -> Option<u32> {
        self.number(name)?.try_into().ok().filter(|&line| line > 0)
    }

    pub fn has_code(&self) -> bool {
        self.entry.has_attr(gimli::DW_AT_low_pc) || self.entry.has_attr(gimli::DW_AT_ranges)
    }

    /// The code that it covers, the part with the entry point first.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.unit.gimli().die_ranges(&self.entry) else { return Vec::new() };
        let all = iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end);
        all.filter(|range| !range.is_empty() && self.unit.peers.file.holds_code(range.start)).collect()
    }

    pub fn children(&self) -> impl Iterator<Item = Die> + use<> {
        let unit = self.unit;
        let mut cursor = unit.raw.entries_at_offset(self.entry.offset).ok().filter(|_| self.entry.has_children);
        let mut is_first = true;
        iter::from_fn(move || {
            let cursor = cursor.as_mut()?;
            let entry = if std::mem::take(&mut is_first) {
                cursor.next_entry().and_then(|_| cursor.next_entry()).ok()?;
                cursor.current()
            } else {
                cursor.next_sibling().ok()?
            };
            Some(Die { unit, entry: entry?.clone() })
        })
        .fuse()
    }

    pub fn children_tagged(&self, tag: DwTag) -> impl Iterator<Item = Die> + use<> {
        self.children().filter(move |child| child.tag() == tag)
    }
}

/// An entry met on a walk, of which only the abbreviation has been read.
pub struct Skimmed {
    pub at: DieRef,
    pub depth: isize,
    pub abbreviation: &'static gimli::Abbreviation,
}

impl Skimmed {
    /// Whether it is a function or an inlined call that has code.
    pub fn is_routine(&self) -> bool {
        matches!(self.abbreviation.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine)
            && self.form(gimli::DW_AT_low_pc).or(self.form(gimli::DW_AT_ranges)).is_some()
    }

    pub fn form(&self, name: DwAt) -> Option<gimli::DwForm> {
        self.abbreviation.attributes().iter().find(|attribute| attribute.name() == name).map(|found| found.form())
    }
}
