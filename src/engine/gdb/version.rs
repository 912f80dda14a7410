//! Which GDBs can be trusted with which programs.

use std::{fmt, path::Path};

use anyhow::{Context, Result, bail, ensure};
use gimli::{DebugInfo, RunTimeEndian};
use object::{Object, ObjectSection};

use crate::{dwarf::Module, mi::Session, sys::mapping::map_file};

/// That of RHEL 8.
const OLDEST: Version = Version(8, 2);
/// Older ones lose or misplace the variables of such a file, often without a word.
const READS_DWARF_5: Version = Version(11, 0);
const FOLLOWS_CHILDREN: Version = Version(10, 0);
const NEWER_GDB: &str = "name a newer GDB in gdbExecName";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "GDB {}.{}", self.0, self.1)
    }
}

impl Version {
    /// Refuses one that is too old.
    pub fn of(mi: &mut Session) -> Result<Self> {
        let banner = mi.call("-gdb-version")?.console;
        let line = banner.lines().next().unwrap_or_default();
        let version =
            Self::parse(line).with_context(|| format!("cannot tell GDB's version from `{line}`; check gdbExecName"))?;
        ensure!(version >= OLDEST, "{version} is too old, as the gdb engine needs {OLDEST} or later; {NEWER_GDB}");
        Ok(version)
    }

    /// A vendor's own version stands in the parentheses, before GDB's.
    fn parse(line: &str) -> Option<Self> {
        let rest = line.strip_prefix("GNU gdb")?;
        let mut depth = 0;
        let is_outside = |letter: &char| {
            depth += i32::from(*letter == '(') - i32::from(*letter == ')');
            depth == 0
        };
        let rest: String = rest.chars().filter(is_outside).collect();
        rest.split_whitespace().find_map(|word| {
            let (major, rest) = word.split_once('.')?;
            let minor = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
            Some(Self(major.parse().ok()?, minor.parse().ok()?))
        })
    }

    pub fn check_children(self) -> Result<()> {
        ensure!(
            self >= FOLLOWS_CHILDREN,
            "{self} gets stuck when a program's children end; use engine = ptrace, or {NEWER_GDB} (10 or later)"
        );
        Ok(())
    }

    /// Without its unwind tables and symbols, stacks through it and the program's threads would be guesses.
    pub fn refuse_library(self, library: &str) -> Result<()> {
        bail!(
            "{self} cannot read {library}, whose format is newer than it; link the program with -static, or {NEWER_GDB}"
        )
    }

    /// Refuses a file whose debug information this GDB would misread.
    pub fn check_file(self, path: &Path) -> Result<()> {
        if self >= READS_DWARF_5 || !Module::open(path).is_ok_and(Module::has_debug_info) {
            return Ok(());
        }
        let name = path.display();
        let newest = newest_dwarf(path).with_context(|| {
            format!(
                "{self} misreads DWARF 5, which the separate debug information of {name} may be; build it with \
                 -gdwarf-4 and leave it unstripped, or {NEWER_GDB} (11 or later)"
            )
        })?;
        ensure!(
            newest < 5,
            "{self} misreads the debug information of {name}, which is DWARF {newest}; build it with -gdwarf-4, or \
             {NEWER_GDB} (11 or later)"
        );
        Ok(())
    }
}

/// Of the units in the file itself.
fn newest_dwarf(path: &Path) -> Option<u16> {
    let bytes = map_file(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let section = file.section_by_name(".debug_info")?.uncompressed_data().ok()?;
    let order = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let mut units = DebugInfo::new(&section, order).units();
    std::iter::from_fn(|| units.next().ok()?).map(|unit| unit.version()).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_gdbs_and_not_its_vendors() {
        for (line, version) in [
            ("GNU gdb (GDB) 8.3.1", Some(Version(8, 3))),
            ("GNU gdb (Ubuntu 9.2-0ubuntu1~20.04.1) 9.2", Some(Version(9, 2))),
            ("GNU gdb (GDB) Red Hat Enterprise Linux 8.2-20.el8", Some(Version(8, 2))),
            ("GNU gdb (GDB; SUSE Linux Enterprise 15) 12.1", Some(Version(12, 1))),
            ("GNU gdb (Arm GNU Toolchain 13.2.rel1 (Build arm-13.7)) 14.0.90.20231008-git", Some(Version(14, 0))),
            ("lldb version 15.0", None),
        ] {
            assert_eq!(Version::parse(line), version, "{line}");
        }
    }
}
