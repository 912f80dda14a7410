//! Refuses, before the first run, a population that can hold nothing.

use anyhow::Result;
use iced_x86::Register as Iced;

use super::{
    cpu::{Register, all_registers},
    operands::name_of,
};
use crate::{
    config::Population,
    doubt::Doubt,
    dwarf::Loaded,
    fault::Site,
    site::{Names, Part, Selector},
};

/// `modules` are those that the baseline's processes loaded. Returns caveats, to be stored with the results.
pub fn check(population: &Population, modules: &[Loaded]) -> Result<Vec<Doubt>> {
    let selector = Selector::new(population)?;
    let site = population.site;
    let parts = modules.iter().map(|loaded| Part {
        path: &loaded.path,
        module: loaded.module,
        is_system_library: loaded.is_system_library,
    });
    let mut names = Names::of(&Vec::from_iter(parts), population)?;
    names.registers = matches!(site, Site::Register | Site::Operand).then(|| register_names(site));
    selector.check(&names)
}

fn register_names(site: Site) -> Vec<String> {
    let mut registers = all_registers();
    let mut names = vec![];
    if site == Site::Operand {
        registers.retain(|(register, _)| *register != Register::Rip);
        names.extend(Iced::values().filter(|part| part.is_gpr() || part.is_st()).map(name_of));
    }
    names.extend(registers.into_iter().map(|(register, bits)| register.name(bits)));
    names
}
