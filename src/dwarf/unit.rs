//! The compilation units of a module, and the index from an address to its unit.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, ensure};
use gimli::{AttributeValue, DebugInfoOffset, DebugTypeSignature, Dwarf, DwarfPackage, UnitOffset, UnitType};

use super::{
    Module, Reader,
    debug_files::{self, as_path},
    die::{Die, DieRef},
    function::Function,
    is_system_source, leak,
    lines::{LineProgram, Lines},
    lookup::RangeMap,
    module::Elf,
    outline::Outline,
    types::Type,
    variables::Declared,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
    Rust,
    /// C++, and whatever else has namespaces.
    Other,
}

#[derive(Default)]
pub struct DebugInfo {
    /// The file that it came from.
    pub elf: Option<&'static Elf<'static>>,
    pub units: Vec<&'static Unit>,
    by_address: RangeMap<&'static Unit>,
    pub problem: Option<String>,
    /// The variables that other units can refer to, by qualified name.
    pub externals: OnceLock<BTreeMap<&'static str, &'static Declared>>,
    pub records: OnceLock<HashMap<&'static str, Vec<DieRef>>>,
    pub statics: OnceLock<Vec<Declared>>,
}

/// One set of DWARF sections, within which entries refer to each other by offset.
pub struct Sections {
    pub dwarf: Arc<Dwarf<Reader>>,
    pub supplement: Option<&'static Sections>,
    /// Those of `.debug_info` first, in order.
    units: OnceLock<Vec<Unit>>,
    signatures: OnceLock<HashMap<DebugTypeSignature, DieRef>>,
}

pub struct Unit {
    pub module: &'static Module,
    pub sections: &'static Sections,
    pub raw: gimli::Unit<Reader>,
    pub line_program: Option<LineProgram>,
    language: OnceLock<Language>,
    pub lines: OnceLock<Lines>,
    pub outline: OnceLock<Outline>,
    pub defined: OnceLock<Vec<Declared>>,
    pub visible: OnceLock<Vec<&'static Declared>>,
    pub types: Mutex<HashMap<UnitOffset, &'static Type>>,
}

impl DebugInfo {
    pub fn load(module: &'static Module) -> Self {
        let mut info = Self::default();
        if let Err(problem) = info.index(module) {
            info.problem = Some(format!("{}: {problem:#}", module.path.display()));
        }
        info
    }

    /// Keeps what is sound, even if it returns an error.
    fn index(&mut self, module: &'static Module) -> Result<()> {
        let Some((elf, path)) = debug_files::main_file(module)? else { return Ok(()) };
        self.elf = Some(elf);
        let mut dwarf = debug_files::sections(elf)?;
        let supplement = debug_files::supplement(elf, &path)?.map(|dwarf| Sections::parse(module, dwarf, None, None).0);
        dwarf.sup = supplement.map(|sections| Arc::clone(&sections.dwarf));
        let (sections, is_sound) = Sections::parse(module, dwarf, supplement, None);
        let package = debug_files::package(module);
        let mut ranges = Vec::new();
        let mut outcome = Ok(());
        for skeleton in sections.units() {
            let unit = skeleton.split_half(package.as_ref()).unwrap_or_else(|missing| {
                outcome = Err(missing);
                skeleton
            });
            self.units.push(unit);
            ranges.extend(skeleton.root().iter().flat_map(Die::ranges).map(|range| (range, unit)));
        }
        self.by_address = ranges.into_iter().collect();
        ensure!(is_sound, "its debug information is damaged; rebuild it");
        outcome
    }

    pub fn describes_own_code(&self) -> bool {
        self.by_address.iter().any(|(_, unit)| !unit.is_runtime())
    }

    pub fn is_runtime_code(&self, address: u64) -> bool {
        self.unit_at(address).is_some_and(Unit::is_runtime)
    }

    pub fn function_at(&self, address: u64) -> Option<&'static Function> {
        self.by_address.at(address).find_map(|unit| unit.function_at(address))
    }

    /// The function's own unit, or else any that covers the address, as one written in assembly does.
    pub fn unit_at(&self, address: u64) -> Option<&'static Unit> {
        self.function_at(address).map(|function| function.unit).or_else(|| self.by_address.at(address).next().copied())
    }
}

impl Sections {
    /// Also says whether every unit could be read.
    fn parse(
        module: &'static Module,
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
        let units = sound.map(|raw| Unit::new(module, sections, raw, skeleton)).collect();
        sections.units.get_or_init(|| units);
        (sections, is_sound)
    }

    fn units(&'static self) -> &'static [Unit] {
        self.units.get().map_or(&[], Vec::as_slice)
    }

    pub fn at_offset(&'static self, offset: DebugInfoOffset) -> Option<DieRef> {
        let units = self.units();
        let after = units.partition_point(|unit| unit.raw.debug_info_offset().is_some_and(|start| start <= offset));
        let unit = units.get(after.checked_sub(1)?)?;
        Some(DieRef { unit, offset: offset.to_unit_offset(&unit.raw)? })
    }

    pub fn with_signature(&'static self, signature: DebugTypeSignature) -> Option<DieRef> {
        let described = |unit: &'static Unit| match unit.raw.type_() {
            UnitType::Type { type_signature, type_offset } | UnitType::SplitType { type_signature, type_offset } => {
                Some((type_signature, DieRef { unit, offset: type_offset }))
            }
            _ => None,
        };
        self.signatures.get_or_init(|| self.units().iter().filter_map(described).collect()).get(&signature).copied()
    }
}

impl Unit {
    fn new(
        module: &'static Module,
        sections: &'static Sections,
        mut raw: gimli::Unit<Reader>,
        skeleton: Option<&'static Unit>,
    ) -> Self {
        // The parsed header is large, and few units' lines are ever needed.
        let own = raw.line_program.take().map(|program| LineProgram {
            dwarf: &sections.dwarf,
            offset: program.header().offset(),
            folder: raw.comp_dir,
        });
        if let Some(skeleton) = skeleton {
            raw.copy_relocated_attributes(&skeleton.raw);
        }
        Self {
            module,
            sections,
            raw,
            line_program: skeleton.map_or(own, |skeleton| skeleton.line_program),
            language: OnceLock::new(),
            lines: OnceLock::new(),
            outline: OnceLock::new(),
            defined: OnceLock::new(),
            visible: OnceLock::new(),
            types: Mutex::default(),
        }
    }

    /// The unit that holds the entries: itself, unless it was built with `-gsplit-dwarf`.
    fn split_half(&'static self, package: Option<&DwarfPackage<Reader>>) -> Result<&'static Self> {
        let (Some(id), parent) = (self.raw.dwo_id, &self.sections.dwarf) else { return Ok(self) };
        let name = self.raw.dwo_name().ok().flatten().and_then(|name| self.gimli().attr_string(name).ok());
        let path = as_path(&self.raw.comp_dir.unwrap_or_default()).join(as_path(&name.unwrap_or_default()));
        let packaged = package.and_then(|package| package.find_cu(id, parent).ok()?);
        let dwarf = packaged.or_else(|| debug_files::split_file(self.module, parent, &path));
        let units = dwarf.map(|dwarf| Sections::parse(self.module, dwarf, None, Some(self)).0.units());
        units.and_then(|units| units.iter().find(|unit| unit.raw.dwo_id == Some(id))).with_context(|| {
            format!("{} is missing or from another build; rebuild, or leave out -gsplit-dwarf", path.display())
        })
    }

    /// Rust's standard library comes compiled, with debug information of its own, and is linked into every program.
    fn is_runtime(&self) -> bool {
        self.raw.comp_dir.is_some_and(|folder| is_system_source(&folder.to_string_lossy()))
    }

    pub fn gimli(&'static self) -> gimli::UnitRef<'static, Reader> {
        self.raw.unit_ref(&self.sections.dwarf)
    }

    pub fn root(&'static self) -> Option<Die> {
        DieRef { unit: self, offset: self.raw.root_offset() }.read()
    }

    pub fn language(&'static self) -> Language {
        let stated = |unit: &'static Self| match unit.root()?.own(gimli::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        };
        // The partial units that dwz makes state none.
        let of_module = || self.module.debug().units.iter().copied().find_map(stated);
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
            _ => Language::Other,
        })
    }
}
