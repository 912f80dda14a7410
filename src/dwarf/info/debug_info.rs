//! The index from an address to its unit and function.

use std::sync::OnceLock;

use anyhow::Result;

use super::{
    die::{Die, DieRef},
    function::{Function, Functions},
    unit::{Found, Unit, Units},
    variables::{self, Declared},
};
use crate::dwarf::{
    elf::{debug_files, file::File, sections::Elf},
    lookup::RangeMap,
};

#[derive(Default)]
pub struct DebugInfo {
    /// The file that it came from.
    pub elf: Option<&'static Elf<'static>>,
    pub problem: Option<String>,
    units: &'static [&'static Unit],
    by_address: RangeMap<&'static Functions>,
    statics: OnceLock<Vec<Declared>>,
}

impl DebugInfo {
    pub fn load(file: &'static File) -> Self {
        let mut info = Self::default();
        if let Err(problem) = info.index(file) {
            info.problem = Some(format!("{}: {problem:#}", file.path.display()));
        }
        info
    }

    /// Keeps what is sound, even if it returns an error.
    fn index(&mut self, file: &'static File) -> Result<()> {
        let Some((elf, path)) = debug_files::main_file(file)? else { return Ok(()) };
        self.elf = Some(elf);
        let Found { units, skeletons, completeness } = Units::load(file, elf, &path)?;
        self.units = units;
        let all: &[_] = Vec::from_iter(units.iter().copied().map(Functions::new)).leak();
        let mut ranges = Vec::new();
        for (skeleton, functions) in skeletons.iter().zip(all) {
            ranges.extend(DieRef::root(skeleton).read().iter().flat_map(Die::ranges).map(|range| (range, functions)));
        }
        self.by_address = ranges.into_iter().collect();
        completeness
    }

    pub fn units(&self) -> &'static [&'static Unit] {
        self.units
    }

    pub fn describes_own_code(&self) -> bool {
        self.by_address.iter().any(|(_, functions)| !functions.unit.is_runtime())
    }

    pub fn is_runtime_code(&self, address: u64) -> bool {
        self.unit_at(address).is_some_and(Unit::is_runtime)
    }

    pub fn function_at(&self, address: u64) -> Option<&'static Function> {
        self.by_address.at(address).find_map(|functions| functions.at(address))
    }

    /// Several where a linker has folded them, or several units use one inline function.
    pub fn functions_at(&self, address: u64) -> impl Iterator<Item = &'static Function> {
        self.by_address.at(address).flat_map(move |functions| functions.all_at(address))
    }

    /// The function's own unit, or else any that covers the address, as one written in assembly does.
    pub fn unit_at(&self, address: u64) -> Option<&'static Unit> {
        let covering = || self.by_address.at(address).next().map(|functions| functions.unit);
        self.function_at(address).map(|function| function.unit).or_else(covering)
    }

    /// The program's own variables at fixed addresses, those inside functions included.
    pub fn statics(&self) -> &[Declared] {
        let own = self.units.iter().filter(|unit| !unit.is_runtime());
        self.statics.get_or_init(|| own.flat_map(|unit| variables::statics(unit)).collect())
    }
}
