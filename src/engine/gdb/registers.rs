//! The target's registers, by the names that it gives them.

use anyhow::Result;

use crate::{mi::Session, site::RegisterClass};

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
        let is_numbered = |prefix| name.strip_prefix(prefix).is_some_and(|number: &str| number.parse::<u8>().is_ok());
        let class = match name {
            "pc" | "rip" | "eip" => RegisterClass::ProgramCounter,
            "eflags" | "cpsr" | "xpsr" => RegisterClass::Flags,
            _ if ["xmm", "ymm", "zmm", "v"].into_iter().any(is_numbered) => RegisterClass::Vector,
            // After the pc, GDB also calls segment, status and system registers general. `zero` cannot change.
            _ if !is_past_pc && name != "zero" && groups.split(',').any(|group| group == "general") => {
                RegisterClass::General
            }
            _ => continue,
        };
        is_past_pc |= class == RegisterClass::ProgramCounter;
        registers.push((name.to_owned(), class, size));
    }
    Ok(registers)
}
