//! The program's files and where GDB says that they are loaded.

use std::{
    cell::OnceCell,
    ffi::OsStr,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{dwarf, engine::gdb::places::LoadedModule, mi::Session};

pub const COPY_LIBRARIES: &str = "give GDB a copy on this machine with `set sysroot` or `set solib-search-path`";
const VDSO: &str = "system-supplied DSO";

pub struct Module {
    /// On this machine, unless GDB fetches it from the target.
    pub path: PathBuf,
    pub is_main: bool,
    text: u64,
    pub span: Range<u64>,
    file: OnceCell<Option<(&'static dwarf::Module, u64)>>,
}

/// `path` is as GDB spells it.
pub fn is_system_library(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.starts_with(VDSO) || dwarf::is_system_library(text.trim_start_matches("target:").as_ref())
}

/// The loader names a library as it found it, and GDB opens that name from its own folder.
pub fn locate(mi: &mut Session, name: &str) -> Result<PathBuf> {
    if ["/", "target:", VDSO].iter().any(|start| name.starts_with(start)) {
        return Ok(name.into());
    }
    let path = Path::new(mi.call("-environment-pwd")?.fields.text("cwd").unwrap_or_default()).join(name);
    Ok(path.canonicalize().unwrap_or(path))
}

impl Module {
    pub fn is_system_library(&self) -> bool {
        !self.is_main && is_system_library(&self.path)
    }

    pub fn is_vdso(&self) -> bool {
        self.path.to_string_lossy().starts_with(VDSO)
    }

    /// With what is added to its addresses. `None` if it is not on this machine.
    pub fn file(&self) -> Option<(&'static dwarf::Module, u64)> {
        *self.file.get_or_init(|| {
            let file = dwarf::Module::open(&self.path).ok()?;
            Some((file, self.text.wrapping_sub(file.text().unwrap_or(0))))
        })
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
        let mut modules = Self::default();
        let mut main = "";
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
        for module in &mut modules.all {
            module.path = locate(mi, &module.path.to_string_lossy())?;
        }
        Ok(modules)
    }

    fn add(&mut self, path: PathBuf, is_main: bool, section: &str, range: Range<u64>) {
        if self.all.last().is_none_or(|module| module.path != path) {
            self.all.push(Module { path, is_main, text: 0, span: range.clone(), file: OnceCell::new() });
        }
        if let Some(module) = self.all.last_mut() {
            module.text = if section == ".text" { range.start } else { module.text };
            module.span = module.span.start.min(range.start)..module.span.end.max(range.end);
        }
    }

    pub fn main(&self) -> Option<&Module> {
        self.all.iter().find(|module| module.is_main)
    }

    pub fn at(&self, pc: u64) -> Option<&Module> {
        self.all.iter().find(|module| module.span.contains(&pc))
    }

    pub fn is_in_loader(&self, pc: u64) -> bool {
        let name = self.at(pc).filter(|module| !module.is_main).and_then(|module| module.path.file_name());
        name.is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld"))
    }

    /// Whether glibc's loader has yet to announce any library. It runs some of their code before that, but none of the
    /// program's.
    pub fn are_being_loaded(&self) -> bool {
        let libraries = Vec::from_iter(self.all.iter().filter(|module| !module.is_main && !module.is_vdso()));
        let is_loader = |name: &OsStr| name.as_encoded_bytes().starts_with(b"ld-linux");
        matches!(libraries[..], [only] if only.path.file_name().is_some_and(is_loader))
    }

    /// Those that are on this machine, the executable first.
    pub fn files(&self) -> Vec<LoadedModule> {
        let all = self.main().into_iter().chain(self.all.iter().filter(|module| !module.is_main));
        let loaded = |it: &Module| {
            let (module, bias) = it.file()?;
            Some(LoadedModule { module, bias, is_executable: it.is_main, is_system_library: it.is_system_library() })
        };
        all.filter_map(loaded).collect()
    }

    /// The same files, for reading them ourselves.
    pub fn space(&self) -> dwarf::AddressSpace {
        let files = self.main().into_iter().chain(self.all.iter().filter(|module| !module.is_main));
        let vdso = self.all.iter().filter(|module| module.is_vdso()).map(|module| module.span.clone());
        dwarf::AddressSpace::of_files(&Vec::from_iter(files.filter_map(Module::file)), vdso.collect())
    }
}
