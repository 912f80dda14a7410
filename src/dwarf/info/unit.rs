//! The compilation units of a file.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use gimli::{AttributeValue, DebugInfoOffset, DebugTypeSignature, Dwarf, DwarfPackage, UnitOffset, UnitType};

use super::lines::{LineProgram, Lines};
use crate::dwarf::{
    elf::{
        debug_files,
        file::File,
        sections::{Elf, Reader, as_path},
    },
    lookup::leak,
    system::{is_go_package, is_system_source},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
    Rust,
    Go,
    /// C++, and whatever else has namespaces.
    Other,
}

/// All the units of a file. An entry in one may stand for a definition in another.
pub struct Units {
    pub file: &'static File,
    all: OnceLock<Vec<&'static Unit>>,
}

/// What [`Units::load`] has found.
pub struct Found {
    pub units: &'static [&'static Unit],
    /// For each unit, the one that tells which code it covers: its skeleton, if it is split, or else itself.
    pub skeletons: &'static [Unit],
    /// Why some are missing or incomplete.
    pub completeness: Result<()>,
}

/// One set of DWARF sections, within which entries refer to each other by offset.
struct Sections {
    dwarf: Arc<Dwarf<Reader>>,
    supplement: Option<&'static Sections>,
    /// Those of `.debug_info` first, in order.
    units: OnceLock<Vec<Unit>>,
    signatures: OnceLock<HashMap<DebugTypeSignature, (&'static Unit, UnitOffset)>>,
}

pub struct Unit {
    pub peers: &'static Units,
    sections: &'static Sections,
    pub raw: gimli::Unit<Reader>,
    line_program: Option<LineProgram>,
    language: OnceLock<Language>,
    lines: OnceLock<Lines>,
}

impl Units {
    /// `elf` holds the DWARF of `file`, and is at `path`. Keeps what is sound, even if some units are not.
    pub fn load(file: &'static File, elf: &Elf<'static>, path: &Path) -> Result<Found> {
        let peers = leak(Self { file, all: OnceLock::new() });
        let mut dwarf = debug_files::sections(elf)?;
        let supplement = debug_files::supplement(elf, path)?.map(|dwarf| Sections::parse(peers, dwarf, None, None).0);
        dwarf.sup = supplement.map(|sections| Arc::clone(&sections.dwarf));
        let (sections, is_sound) = Sections::parse(peers, dwarf, supplement, None);
        let package = debug_files::package(file);
        let mut completeness = Ok(());
        let with_entries = |skeleton: &'static Unit| {
            skeleton.split_half(package.as_ref()).unwrap_or_else(|missing| {
                completeness = Err(missing);
                skeleton
            })
        };
        let units = peers.all.get_or_init(|| sections.units().iter().map(with_entries).collect());
        if !is_sound {
            completeness = Err(anyhow!("its debug information is damaged; rebuild it"));
        }
        Ok(Found { units, skeletons: sections.units(), completeness })
    }

    pub fn all(&self) -> &[&'static Unit] {
        self.all.get().map_or(&[], Vec::as_slice)
    }
}

impl Sections {
    /// Also says whether every unit could be read.
    fn parse(
        peers: &'static Units,
        dwarf: Dwarf<Reader>,
        supplement: Option<&'static Self>,
        skeleton: Option<&'static Unit>,
    ) -> (&'static Self, bool) {
        let dwarf = Arc::new(dwarf);
        let sections = leak(Self { dwarf, supplement, units: OnceLock::new(), signatures: OnceLock::new() });
        let dwarf = &sections.dwarf;
        let mut is_sound = true;
        let mut abbreviations = HashMap::new();
        let mut parse = |header: gimli::UnitHeader<Reader>| {
            let shared =
                abbreviations.entry(header.debug_abbrev_offset().0).or_insert_with(|| dwarf.abbreviations(&header));
            gimli::Unit::new_with_abbreviations(dwarf, header, Arc::clone(shared.as_ref().map_err(|error| *error)?))
        };
        let parsed = dwarf.units().chain(dwarf.type_units()).map(|header| parse(header?));
        let sound = parsed.filter_map(|raw| raw.inspect_err(|_| is_sound = false).ok());
        let units = sound.map(|raw| Unit::new(peers, sections, raw, skeleton)).collect();
        sections.units.get_or_init(|| units);
        (sections, is_sound)
    }

    fn units(&'static self) -> &'static [Unit] {
        self.units.get().map_or(&[], Vec::as_slice)
    }

    fn at_offset(&'static self, offset: DebugInfoOffset) -> Option<(&'static Unit, UnitOffset)> {
        let units = self.units();
        let after = units.partition_point(|unit| unit.raw.debug_info_offset().is_some_and(|start| start <= offset));
        let unit = units.get(after.checked_sub(1)?)?;
        Some((unit, offset.to_unit_offset(&unit.raw)?))
    }

    fn with_signature(&'static self, signature: DebugTypeSignature) -> Option<(&'static Unit, UnitOffset)> {
        let described = |unit: &'static Unit| match unit.raw.type_() {
            UnitType::Type { type_signature, type_offset } | UnitType::SplitType { type_signature, type_offset } => {
                Some((type_signature, (unit, type_offset)))
            }
            _ => None,
        };
        self.signatures.get_or_init(|| self.units().iter().filter_map(described).collect()).get(&signature).copied()
    }
}

impl Unit {
    fn new(
        peers: &'static Units,
        sections: &'static Sections,
        mut raw: gimli::Unit<Reader>,
        skeleton: Option<&'static Unit>,
    ) -> Self {
        // The parsed header is large, and few units' lines are ever needed.
        let own = raw.line_program.take().map(|program| LineProgram {
            dwarf: &sections.dwarf,
            offset: program.header().offset(),
            folder: raw.comp_dir,
            unit_name: raw.name,
            address_size: raw.header.address_size(),
        });
        if let Some(skeleton) = skeleton {
            raw.copy_relocated_attributes(&skeleton.raw);
        }
        let of_skeleton = |skeleton: &Unit| Some(LineProgram { unit_name: raw.name, ..skeleton.line_program? });
        let line_program = skeleton.map_or(own, of_skeleton);
        Self { peers, sections, raw, line_program, language: OnceLock::new(), lines: OnceLock::new() }
    }

    /// The unit that holds the entries: itself, unless it was built with `-gsplit-dwarf`.
    fn split_half(&'static self, package: Option<&DwarfPackage<Reader>>) -> Result<&'static Self> {
        let (Some(id), parent) = (self.raw.dwo_id, &self.sections.dwarf) else { return Ok(self) };
        let name = self.raw.dwo_name().ok().flatten().and_then(|name| self.gimli().attr_string(name).ok());
        let path = as_path(&self.raw.comp_dir.unwrap_or_default()).join(as_path(&name.unwrap_or_default()));
        let packaged = package.and_then(|package| package.find_cu(id, parent).ok()?);
        let dwarf = packaged.or_else(|| debug_files::split_file(self.peers.file, parent, &path));
        let units = dwarf.map(|dwarf| Sections::parse(self.peers, dwarf, None, Some(self)).0.units());
        units.and_then(|units| units.iter().find(|unit| unit.raw.dwo_id == Some(id))).with_context(|| {
            format!("{} is missing or from another build; rebuild, or leave out -gsplit-dwarf", path.display())
        })
    }

    /// The standard libraries of Rust and Go come with debug information of their own, and are linked into every program.
    pub fn is_runtime(&'static self) -> bool {
        match self.language() {
            // A unit is a package.
            Language::Go => self.raw.name.is_some_and(|package| is_go_package(&package.to_string_lossy())),
            _ => self.raw.comp_dir.is_some_and(|folder| is_system_source(&folder.to_string_lossy())),
        }
    }

    pub fn gimli(&'static self) -> gimli::UnitRef<'static, Reader> {
        self.raw.unit_ref(&self.sections.dwarf)
    }

    pub fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| Lines::new(self.peers.file, self.line_program))
    }

    /// The unit and the offset of the entry that one of its attributes refers to.
    pub fn target_of(&'static self, reference: AttributeValue<Reader>) -> Option<(&'static Self, UnitOffset)> {
        match reference {
            AttributeValue::UnitRef(offset) => Some((self, offset)),
            AttributeValue::DebugInfoRef(offset) => self.sections.at_offset(offset),
            AttributeValue::DebugInfoRefSup(offset) => self.sections.supplement?.at_offset(offset),
            AttributeValue::DebugTypesRef(signature) => self.sections.with_signature(signature),
            _ => None,
        }
    }

    pub fn language(&'static self) -> Language {
        let stated = |unit: &'static Self| match unit
            .raw
            .entry(unit.raw.root_offset())
            .ok()?
            .attr_value(gimli::DW_AT_language)?
        {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        };
        // The partial units that dwz makes state none.
        let of_module = || self.peers.all().iter().copied().find_map(stated);
        *self.language.get_or_init(|| match stated(self).or_else(of_module) {
            Some(
                gimli::DW_LANG_C89 | gimli::DW_LANG_C | gimli::DW_LANG_C99 | gimli::DW_LANG_C11 | gimli::DW_LANG_C17,
            ) => Language::C,
            Some(
                gimli::DW_LANG_Fortran77
                | gimli::DW_LANG_Fortran90
                | gimli::DW_LANG_Fortran95
                | gimli::DW_LANG_Fortran03
                | gimli::DW_LANG_Fortran08,
            ) => Language::Fortran,
            Some(gimli::DW_LANG_Rust) => Language::Rust,
            Some(gimli::DW_LANG_Go) => Language::Go,
            _ => Language::Other,
        })
    }
}
