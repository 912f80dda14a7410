//! Refuses, before the first run, a population that can hold nothing.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::{
    arch::{Instruction, Register},
    config::Population,
    doubt::Doubt,
    dwarf::Loaded,
    fault::Site,
    site::{Names, Part, Selector},
};

/// The baseline's processes loaded the `modules`, and exposed the `buffers`. Returns doubts, to be stored with the results.
pub fn check(population: &Population, modules: &[Loaded], buffers: &BTreeSet<String>) -> Result<Vec<Doubt>> {
    let selector = Selector::new(population)?;
    let site = population.site;
    let parts = modules.iter().map(|loaded| Part {
        path: &loaded.path,
        module: loaded.module,
        is_system_library: loaded.is_system_library,
    });
    let mut names = Names::of(&Vec::from_iter(parts), population).map_err(|error| match buffers.first() {
        Some(name) => {
            anyhow::anyhow!("{error:#}\nFor the buffers that it exposes, such as `{name}`, set faultSite = exposed")
        }
        None => error,
    })?;
    if site == Site::Exposed {
        ensure!(
            !buffers.is_empty(),
            "an undisturbed run exposes no buffer that has an element; name one with carolfi.expose in Python or \
             CAROLFI_EXPOSE from `carolfi header`, or choose another faultSite"
        );
        names.variables = Some(buffers.iter().cloned().collect());
    }
    names.registers = match site {
        Site::Register => Some(Register::all().into_iter().map(|(register, bits)| register.name(bits)).collect()),
        Site::Operand => Some(Instruction::operand_names()),
        _ => None,
    };
    names.instructions = population.goes_by_instruction().then(Instruction::mnemonics);
    selector.check(&names)
}
