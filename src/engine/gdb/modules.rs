//! The program's files and where GDB says that they are loaded.

use std::{ops::Range, path::PathBuf};

use anyhow::Result;
use object::{Object, ObjectSection};

use crate::{dwarf, mi::Session, sys::mapping::map_file};

pub struct Module {
    /// On this machine, unless GDB fetches it from the target.
    pub path: PathBuf,
    pub is_main: bool,
    text: u64,
    span: Range<u64>,
}

impl Module {
    pub fn is_system_library(&self) -> bool {
        let path = self.path.strip_prefix("target:").map_or(self.path.clone(), |path| PathBuf::from("/").join(path));
        !self.is_main && (path.is_relative() || dwarf::is_system_library(&path))
    }

    pub fn is_runtime_code(&self, pc: u64) -> bool {
        let file = dwarf::Module::open(&self.path).ok();
        file.zip(self.file_address(pc)).is_some_and(|(file, address)| file.is_runtime_code(address))
    }

    /// The address in the file that was loaded at `pc`.
    pub fn file_address(&self, pc: u64) -> Option<u64> {
        let bytes = map_file(&self.path).ok()?;
        let text = object::File::parse(&*bytes).ok()?.section_by_name(".text")?.address();
        Some(pc.wrapping_sub(self.text).wrapping_add(text))
    }
}

#[derive(Default)]
pub struct Modules {
    pub all: Vec<Module>,
    pub entry: Option<u64>,
}

impl Modules {
    pub fn new(mi: &mut Session) -> Result<Self> {
        // MI lists the libraries, but not where the executable itself is loaded.
        let listing = mi.call("-interpreter-exec console \"info files\"")?.console;
        let address = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let (mut modules, mut main) = (Self::default(), "");
        for line in listing.lines().map(str::trim) {
            if let Some(path) = line.strip_prefix("Symbols from \"").and_then(|rest| rest.strip_suffix("\".")) {
                main = path;
            } else if let Some(entry) = line.strip_prefix("Entry point: ") {
                modules.entry = address(entry);
            } else if let Some((range, section)) = line.split_once(" is ")
                && let Some((Some(start), Some(end))) = range.split_once(" - ").map(|(a, b)| (address(a), address(b)))
            {
                let (section, path) = section.split_once(" in ").unwrap_or((section, main));
                modules.add(path.into(), path == main, section, start..end);
            }
        }
        Ok(modules)
    }

    fn add(&mut self, path: PathBuf, is_main: bool, section: &str, range: Range<u64>) {
        if self.all.last().is_none_or(|module| module.path != path) {
            self.all.push(Module { path, is_main, text: 0, span: range.clone() });
        }
        if let Some(module) = self.all.last_mut() {
            module.text = if section == ".text" { range.start } else { module.text };
            module.span = module.span.start.min(range.start)..module.span.end.max(range.end);
        }
    }

    pub fn at(&self, pc: u64) -> Option<&Module> {
        self.all.iter().find(|module| module.span.contains(&pc))
    }

    pub fn is_in_loader(&self, pc: u64) -> bool {
        let name = self.at(pc).filter(|module| !module.is_main).and_then(|module| module.path.file_name());
        name.is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld"))
    }
}
