//! Refuses, before the first run, a population that can hold nothing.

use anyhow::{Result, bail};
use iced_x86::Register as Iced;

use super::{
    cpu::{Register, all_registers},
    operands::name_of,
};
use crate::{
    config::{Filter, Population},
    dwarf::{self, Loaded},
    fault::Site,
    site::{Names, Selector},
};

/// `modules` are those that the baseline's processes loaded. Returns warnings.
pub fn check(population: &Population, modules: &[Loaded]) -> Result<Vec<String>> {
    let selector = Selector::new(population)?;
    let own: Vec<_> =
        modules.iter().filter(|loaded| population.system_libraries || !loaded.is_system_library).collect();
    let is_set = |filter: &Filter| *filter != Filter::default();
    let in_registers = matches!(population.site, Site::Register | Site::Operand);
    let needs_symbols = !in_registers || is_set(&population.files);
    let described = own.iter().filter(|loaded| needs_symbols && !loaded.is_system_library);
    let mut warnings: Vec<_> = described.filter_map(|loaded| loaded.module.debug_info_problem()).collect();

    let names_something = !population.variables.only.is_empty() || !population.files.only.is_empty();
    if (population.site == Site::Variable || names_something) && !own.iter().any(|own| own.module.has_debug_info()) {
        let program = own.first().map_or("the program".into(), |loaded| loaded.path.to_string_lossy());
        let remedy = if population.site == Site::Variable {
            "or set faultSite = register, operand or memory, which need none"
        } else {
            "or remove onlyVariables and onlyFiles"
        };
        warnings.insert(0, format!("{program} has no debug information: build it with -g, {remedy}"));
        bail!("{}", warnings.join("\n"));
    }

    let mut all = dwarf::Names::default();
    if [&population.variables, &population.functions, &population.files].into_iter().any(is_set) {
        for mut names in own.iter().map(|loaded| loaded.module.names()) {
            all.variables.append(&mut names.variables);
            all.functions.append(&mut names.functions);
            all.files.append(&mut names.files);
        }
    }
    warnings.extend(selector.check(&Names {
        variables: (!in_registers).then(|| all.variables.into_iter().collect()),
        functions: Some(all.functions.into_iter().collect()),
        files: Some(all.files.into_iter().collect()),
        registers: in_registers.then(|| register_names(population.site)),
    })?);
    Ok(warnings)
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
