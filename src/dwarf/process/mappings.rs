//! Which modules a process has loaded, and where.

use std::{
    cell::{Cell, OnceCell},
    fs,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result};

use super::image::{Image, Loaded};
use crate::{
    arch::target::{self, InstructionSet, Thread},
    dwarf::{
        elf::sections::as_path,
        module::Module,
        system::{VDSO, is_system_library},
    },
};

/// The modules of a process at one stop. Each is opened when an address first leads to it.
pub struct Mappings {
    /// `None` if carolfi cannot read the process's code.
    pub instructions: Option<&'static dyn InstructionSet>,
    proc: PathBuf,
    executable: PathBuf,
    system_libraries: Cell<bool>,
    /// All that can be executed, generated code included, by address.
    code: Vec<Range<u64>>,
    /// By address.
    files: Vec<MappedFile>,
}

struct MappedFile {
    path: PathBuf,
    start: u64,
    code: Range<u64>,
    code_offset: u64,
    image: OnceCell<Option<Image>>,
}

struct Mapping<'a> {
    addresses: Range<u64>,
    is_code: bool,
    offset: u64,
    path: &'a Path,
}

impl<'a> Mapping<'a> {
    /// By hand, because paths need not be UTF-8.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (start, end) = text()?.split_once('-')?;
        let permissions = text()?;
        let offset = text()?;
        let path = fields.nth(2).unwrap_or_default().trim_ascii_start();
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_code: permissions.contains('x'),
            offset: hex(offset)?,
            path: as_path(path),
        })
    }
}

impl Mappings {
    pub fn of_process(pid: i32, system_libraries: bool) -> Result<Self> {
        let proc = PathBuf::from(format!("/proc/{pid}"));
        let maps = fs::read(proc.join("maps")).with_context(|| format!("cannot read the mappings of process {pid}"))?;
        let mut mappings: Vec<_> = maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect();
        let code = mappings.iter().filter(|mapping| mapping.is_code).map(|mapping| mapping.addresses.clone()).collect();
        mappings.retain(|mapping| mapping.path.is_absolute() || mapping.path == Path::new(VDSO));
        let files = mappings.chunk_by(|one, next| one.path.as_os_str() == next.path.as_os_str()).filter_map(|parts| {
            let first = parts.first()?;
            let code = parts.iter().find(|part| part.is_code)?;
            Some(MappedFile {
                path: first.path.to_owned(),
                start: first.addresses.start,
                code: code.addresses.clone(),
                code_offset: code.offset,
                image: OnceCell::new(),
            })
        });
        let executable = fs::read_link(proc.join("exe")).unwrap_or_default();
        let instructions = target::host().instructions;
        Ok(Self {
            instructions,
            files: files.collect(),
            code,
            proc,
            executable,
            system_libraries: system_libraries.into(),
        })
    }

    pub fn of_files(files: &[(&'static Module, u64)], mut code: Vec<Range<u64>>) -> Self {
        let executable = files.first().map(|(module, _)| module.file.path.clone()).unwrap_or_default();
        let instructions = files.first().and_then(|(module, _)| module.architecture().instructions);
        let mapped = |&(module, bias): &(&'static Module, u64)| {
            let is_executable = module.file.path == executable;
            let is_system_library = !is_executable && is_system_library(&module.file.path);
            let image = Image { module, bias, is_system_library, is_executable, uses_debug_info: !is_system_library };
            MappedFile {
                path: module.file.path.clone(),
                start: bias,
                code: 0..0,
                code_offset: 0,
                image: Some(image).into(),
            }
        };
        for &(module, bias) in files {
            code.extend(
                module.file.code_segments().map(|code| code.start.wrapping_add(bias)..code.end.wrapping_add(bias)),
            );
        }
        let mut files: Vec<_> = files.iter().map(mapped).collect();
        files.sort_by_key(|file| file.start);
        code.sort_by_key(|code| code.start);
        Self { instructions, files, code, proc: PathBuf::new(), executable, system_libraries: false.into() }
    }

    pub fn describe_system_libraries(&self) {
        self.system_libraries.set(true);
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.code.get(self.code.partition_point(|code| code.end <= address)).is_some_and(|code| code.start <= address)
    }

    pub fn unreadable_library(&self, thread: &dyn Thread, address: u64) -> Option<&Path> {
        let file = self.files.iter().find(|file| file.code.contains(&address) && self.image(file).is_none())?;
        let mut magic = [0; 4];
        let is_elf = thread.read_memory(file.start, &mut magic) && magic == *b"\x7fELF";
        (is_elf && !is_system_library(&file.path)).then_some(&file.path)
    }

    pub fn own_modules(&self) -> impl Iterator<Item = &'static Module> {
        let own = self.files.iter().filter(|file| file.path == self.executable || !is_system_library(&file.path));
        own.filter_map(|file| Some(self.image(file)?.module))
    }

    pub fn modules(&self) -> Vec<Loaded> {
        let mut modules: Vec<_> = self.files.iter().filter_map(|file| self.loaded(file)).collect();
        modules.sort_by_key(|loaded| loaded.path != self.executable);
        modules
    }

    pub fn module_at(&self, address: u64) -> Option<Loaded> {
        self.loaded(self.file_at(address)?)
    }

    pub fn function_range(&self, pc: u64) -> Option<Range<u64>> {
        let image = self.image_at(pc)?;
        let code = &image.unwind_table(pc)?.code;
        Some(code.start.wrapping_add(image.bias)..code.end.wrapping_add(image.bias))
    }

    pub fn image_at(&self, address: u64) -> Option<Image> {
        self.image(self.file_at(address)?)
    }

    pub fn image_of(&self, loaded: &Loaded) -> Option<Image> {
        self.image(self.files.iter().find(|file| file.path == loaded.path)?)
    }

    pub fn executable(&self) -> Option<Image> {
        self.image(self.files.iter().find(|file| file.path == self.executable)?)
    }

    fn file_at(&self, address: u64) -> Option<&MappedFile> {
        let file = self.files.get(self.files.partition_point(|file| file.start <= address).checked_sub(1)?)?;
        self.image(file).filter(|image| image.module.file.holds(image.in_file(address))).map(|_| file)
    }

    fn loaded(&self, file: &MappedFile) -> Option<Loaded> {
        let Image { module, bias, is_system_library, is_executable, uses_debug_info } = self.image(file)?;
        Some(Loaded { module, path: file.path.clone(), bias, is_system_library, is_executable, uses_debug_info })
    }

    fn image(&self, file: &MappedFile) -> Option<Image> {
        *file.image.get_or_init(|| {
            let is_executable = file.path == self.executable;
            let module = match file.path.strip_prefix("/") {
                _ if is_executable => Module::open_through(&self.proc.join("exe"), &file.path).ok()?,
                Ok(relative) => Module::open_through(&self.proc.join("root").join(relative), &file.path).ok()?,
                Err(_) => self.vdso(&file.code)?,
            };
            let is_system_library = !is_executable && is_system_library(&file.path);
            let uses_debug_info = !is_system_library || self.system_libraries.get();
            let bias = module.file.bias(file.code.start, file.code_offset)?;
            Some(Image { module, bias, is_system_library, is_executable, uses_debug_info })
        })
    }

    /// It is the same in every process, and has no file.
    fn vdso(&self, addresses: &Range<u64>) -> Option<&'static Module> {
        static MODULE: OnceLock<Option<&'static Module>> = OnceLock::new();
        if let Some(&known) = MODULE.get() {
            return known;
        }
        let mut bytes = vec![0; addresses.clone().count()];
        fs::File::open(self.proc.join("mem")).ok()?.read_exact_at(&mut bytes, addresses.start).ok()?;
        *MODULE.get_or_init(|| Module::parse(bytes.leak(), Path::new(VDSO)).ok())
    }
}
