//! Every name in a module, against which filters are checked.

use std::collections::BTreeSet;

use super::{Module, die::Glimpse};

#[derive(Debug, Clone, Default)]
pub struct Names {
    pub variables: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    pub files: BTreeSet<String>,
}

impl Module {
    pub fn names(&'static self) -> Names {
        self.names.get_or_init(|| self.gather_names()).clone()
    }

    fn gather_names(&'static self) -> Names {
        let mut names = Names::default();
        names.functions.extend(self.function_names());
        for unit in &self.debug().units {
            names.files.extend(unit.lines().files.iter().flatten().map(|file| file.name.clone()));
            names.variables.extend(unit.defined().iter().map(|variable| variable.name.clone()));
            unit.walk().for_each(|entry| names.add(&entry));
        }
        names
    }
}

impl Names {
    fn add(&mut self, entry: &Glimpse) {
        match entry.abbreviation.tag() {
            gimli::DW_TAG_subprogram if entry.form(gimli::DW_AT_declaration).is_none() => {
                self.functions.extend(entry.at.read().and_then(|die| die.qualified_name()));
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
                if entry.form(gimli::DW_AT_name).is_some() && entry.form(gimli::DW_AT_declaration).is_none() =>
            {
                if let Some(name) =
                    entry.at.read().and_then(|die| die.name()).filter(|name| !self.variables.contains(*name))
                {
                    self.variables.insert(name.to_owned());
                }
            }
            _ => {}
        }
    }
}
