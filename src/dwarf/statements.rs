//! What a module's debug information says of the program's own source.

use std::collections::BTreeSet;

use super::{
    info::{die::DieRef, fields, levels::Level},
    lookup::{Memo, identity},
    module::Module,
    system::is_system_source,
};

impl Module {
    /// The statement of `name`, inlined or not, that is nearest to an address of the file and lies in the program's own
    /// source. One that comes before the address is preferred.
    pub fn own_statement(&'static self, name: Option<&str>, address: u64) -> Option<(&'static str, u32)> {
        let function = self.debug().function_at(address)?;
        let lines = function.unit.lines();
        let whole = function.outwards(function.innermost(address)).last()?;
        let code = DieRef::read(whole.die)?.ranges();
        let mut rows = Vec::from_iter(code.iter().flat_map(|range| lines.rows_in(range)));
        // Of several rows at one address, the last counts.
        rows.reverse();
        rows.sort_by_key(|row| (row.address > address, row.address.abs_diff(address)));
        rows.into_iter().find_map(|row| {
            let is_it = |level: &Level| level.routine().is_some_and(|routine| routine.name.as_deref() == name);
            let source = match Level::all(function, row.address).into_iter().find(is_it)?.callee() {
                Some(callee) => callee.called_from?,
                None => (lines.file(row.file.into())?.name.as_str(), row.line),
            };
            (!is_system_source(source.0)).then_some(source)
        })
    }

    /// The members and variables that a value may be recorded under.
    pub fn member_names(&'static self) -> &'static BTreeSet<String> {
        static NAMES: Memo<usize, BTreeSet<String>> = Memo::new();
        NAMES.get(identity(self), || fields::member_names(self.debug().units(), self.names().variables))
    }
}
