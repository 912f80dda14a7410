//! The target's registers, by the names that it gives them.

use anyhow::Result;

use crate::{
    arch::{RegisterClass, target},
    mi::Session,
};

/// Name, class and size in bytes.
pub type Described = (String, RegisterClass, usize);

pub fn describe(mi: &mut Session) -> Result<Vec<Described>> {
    // MI has neither sizes nor groups. The columns are name, number, relative number, offset, size, type and groups.
    let table = mi.call("-interpreter-exec console \"maintenance print register-groups\"")?.console;
    let mut registers = vec![];
    let mut is_past_pc = false;
    for line in table.lines() {
        let columns: Vec<_> = line.split_whitespace().collect();
        let [name, _, _, _, size, _, .., groups] = columns[..] else { continue };
        let Ok(size @ 1..) = size.parse() else { continue };
        // After the pc, GDB also calls segment, status and system registers general.
        let is_general =
            !is_past_pc && !target::is_fixed_register(name) && groups.split(',').any(|group| group == "general");
        let Some(class) = target::special_class(name).or(is_general.then_some(RegisterClass::General)) else {
            continue;
        };
        is_past_pc |= class == RegisterClass::ProgramCounter;
        registers.push((name.to_owned(), class, size));
    }
    Ok(registers)
}
