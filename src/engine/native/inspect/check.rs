//! Refuses, before the first run, a population that can hold nothing.

use anyhow::Result;

use crate::{
    arch::{Instruction, Register},
    config::Population,
    doubt::Doubt,
    dwarf::Loaded,
    fault::Site,
    site::{Names, Part, Selector},
};

/// `modules` are those that the baseline's processes loaded. Returns doubts, to be stored with the results.
pub fn check(population: &Population, modules: &[Loaded]) -> Result<Vec<Doubt>> {
    let selector = Selector::new(population)?;
    let site = population.site;
    let parts = modules.iter().map(|loaded| Part {
        path: &loaded.path,
        module: loaded.module,
        is_system_library: loaded.is_system_library,
    });
    let mut names = Names::of(&Vec::from_iter(parts), population)?;
    names.registers = match site {
        Site::Register => Some(Register::all().into_iter().map(|(register, bits)| register.name(bits)).collect()),
        Site::Operand => Some(Instruction::operand_names()),
        _ => None,
    };
    names.instructions = population.goes_by_instruction().then(Instruction::mnemonics);
    selector.check(&names)
}
