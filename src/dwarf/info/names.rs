//! Every name in a module, against which filters are checked.

use std::collections::BTreeSet;

use super::{
    die::{DieRef, Skimmed},
    regions::routine_name,
    unit::Unit,
    variables,
};

#[derive(Debug, Clone, Default)]
pub struct Names {
    pub variables: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    pub files: BTreeSet<String>,
}

impl Names {
    pub(in crate::dwarf) fn gather(symbols: impl Iterator<Item = String>, units: &[&'static Unit]) -> Self {
        let mut names = Self { functions: symbols.collect(), ..Self::default() };
        for unit in units {
            names.files.extend(unit.lines().files.iter().flatten().map(|file| file.name.clone()));
            names.variables.extend(variables::defined(unit).iter().map(|variable| variable.name.clone()));
            DieRef::root(unit).walk().for_each(|entry| names.add(&entry));
        }
        names
    }

    fn add(&mut self, entry: &Skimmed) {
        match entry.abbreviation.tag() {
            gimli::DW_TAG_subprogram if entry.form(gimli::DW_AT_declaration).is_none() => {
                self.functions.extend(entry.at.read().and_then(|die| routine_name(&die)));
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
                if entry.form(gimli::DW_AT_name).is_some() && entry.form(gimli::DW_AT_declaration).is_none() =>
            {
                if let Some(name) = entry
                    .at
                    .read()
                    .and_then(|die| variables::written_name(&die))
                    .filter(|name| !self.variables.contains(*name))
                {
                    self.variables.insert(name.to_owned());
                }
            }
            _ => {}
        }
    }
}
