//! What a program's files offer to the filters, and what they lack.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::{
    config::{Filter, Population},
    doubt::Doubt,
    dwarf::{self, Module},
    fault::Site,
};

/// All the names that a program has, of each kind whose filter is to be checked.
#[derive(Debug, Default)]
pub struct Names {
    pub variables: Option<Vec<String>>,
    pub members: Option<Vec<String>>,
    pub functions: Option<Vec<String>>,
    pub files: Option<Vec<String>>,
    pub registers: Option<Vec<String>>,
    /// The mnemonics.
    pub instructions: Option<Vec<String>>,
    /// What its files lack.
    pub doubts: Vec<Doubt>,
}

/// An executable or a library of the program.
pub struct Part<'a> {
    pub path: &'a Path,
    pub module: &'static Module,
    pub is_system_library: bool,
}

impl Part<'_> {
    /// As are the tools that a script calls, which nobody expects to have debug information.
    fn is_installed(&self) -> bool {
        self.is_system_library || ["/bin", "/sbin", "/usr/bin", "/usr/sbin"].iter().any(|at| self.path.starts_with(at))
    }
}

/// Whether the debug information of system libraries is read. That is slow, and only their variables need it.
pub fn describes_system_libraries(population: &Population) -> bool {
    population.site == Site::Variable && population.system_libraries
}

fn is_set(filter: &Filter) -> bool {
    *filter != Filter::default()
}

impl Names {
    /// Whether a filter goes by the names in the program's files.
    pub fn are_needed(population: &Population) -> bool {
        [&population.variables, &population.members, &population.functions, &population.files].into_iter().any(is_set)
    }

    /// All but the registers, instructions and buffers. `parts` has the executable first. Fails without debug information, where that is needed.
    pub fn of(parts: &[Part], population: &Population) -> Result<Self> {
        let mut names = if Self::are_needed(population) { Self::gather(parts, population) } else { Self::default() };
        if population.site == Site::Variable {
            let otherwise = "set faultSite = register, operand or memory, which need none";
            names.doubts = Self::check_debug_info(parts, population.system_libraries, otherwise)?;
        } else if population.site != Site::Exposed
            && [&population.variables, &population.members, &population.files].into_iter().any(is_set)
        {
            names.doubts = Self::check_debug_info(parts, false, "remove the filters on variables, members and files")?;
        }
        Ok(names)
    }

    fn gather(parts: &[Part], population: &Population) -> Self {
        let mut all = dwarf::Names::default();
        let mut members = vec![];
        for part in parts {
            if !part.is_system_library || describes_system_libraries(population) {
                let mut names = part.module.names();
                all.variables.append(&mut names.variables);
                all.functions.append(&mut names.functions);
                all.files.append(&mut names.files);
                if is_set(&population.members) {
                    members.extend(part.module.member_names().iter().cloned());
                }
            } else if population.site != Site::Variable {
                all.functions.extend(part.module.function_names());
            }
        }
        Self {
            variables: Some(Vec::from_iter(all.variables)),
            members: Some(members),
            functions: Some(Vec::from_iter(all.functions)),
            files: Some(Vec::from_iter(all.files)),
            ..Self::default()
        }
    }

    /// For a population that rests on debug information: fails if there is none, or if a file has lost some of its own.
    /// Returns a doubt for each file that has none. `otherwise` says how to do without.
    fn check_debug_info(parts: &[Part], system_libraries: bool, otherwise: &str) -> Result<Vec<Doubt>> {
        let own = || parts.iter().filter(|part| !part.is_system_library);
        let is_described = |part: &Part| part.module.has_debug_info();
        if !(own().any(is_described) || (system_libraries && parts.iter().any(is_described))) {
            let program = own().find(|part| !part.is_installed()).or(parts.first());
            let name = program.map_or("the program".into(), |part| part.path.to_string_lossy());
            let problem = program.and_then(|part| part.module.debug_info_problem());
            let problem = problem.map(|problem| format!("\n{problem}")).unwrap_or_default();
            bail!("{name} has no debug information: build it with -g, or {otherwise}{problem}");
        }
        let mut doubts = vec![];
        for part in own() {
            let problem = part.module.debug_info_problem();
            if is_described(part) {
                ensure!(problem.is_none(), "{}, or {otherwise}", problem.unwrap_or_default());
            } else if !part.is_installed() {
                let name = part.path.file_name().unwrap_or_default().display();
                let remedy = problem.unwrap_or_else(|| "build it with -g".to_owned());
                let text = format!("{name} has no debug information, so its variables are left out; {remedy}");
                doubts.push(Doubt::new("no-debug-info", text));
            }
        }
        Ok(doubts)
    }
}
