//! What the filters could match in a program that GDB has run.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    config::Population,
    doubt::Doubt,
    dwarf::Module,
    engine::gdb::process::{
        debugger::Debugger,
        modules::{COPY_LIBRARIES, Modules, is_system_library, locate},
    },
    fault::Site,
    site::{Names, Part},
};

/// Those of the program as it was `at_start`, of what it has become by `exec`, and of every library that it has loaded
/// under this GDB, if only for a while.
pub fn names(gdb: &mut Debugger, at_start: &Modules, population: &Population) -> Result<Names> {
    let at_end = Modules::new(&mut gdb.mi)?;
    let needs_variables = population.site == Site::Variable;
    let Some(main) = at_start.main() else {
        ensure!(
            !needs_variables && !Names::are_needed(population),
            "GDB knows no program; add `file PROGRAM` to gdbInitStrings"
        );
        return Ok(Names::default());
    };
    let mut paths: Vec<PathBuf> = at_start.all.iter().chain(&at_end.all).map(|module| module.path.clone()).collect();
    for library in &gdb.libraries {
        paths.push(locate(&mut gdb.mi, library)?);
    }
    paths.sort_by_key(|path| (*path != main.path, path.clone()));
    paths.dedup();
    let mut parts = vec![];
    let mut doubts = vec![];
    for path in &paths {
        let is_system_library = is_system_library(path)
            && ![at_start, &at_end].into_iter().filter_map(Modules::main).any(|main| main.path == *path);
        if let Ok(module) = Module::open(path) {
            parts.push(Part { path, module, is_system_library });
        } else if !is_system_library && (needs_variables || Names::are_needed(population)) {
            let name = path.display();
            ensure!(*path != main.path, "cannot read {name}; give GDB a copy on this machine with `file`");
            let text = format!("cannot read {name}, so its names are unknown; {COPY_LIBRARIES}");
            doubts.push(Doubt::new("unreadable-library", text));
        }
    }
    let mut names = Names::of(&parts, population)?;
    names.doubts.extend(doubts);
    Ok(names)
}
