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

use super::{Module, Thread, debug_files::as_path, function::Function, unit::DebugInfo};

const VDSO: &str = "[vdso]";
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// Language runtimes, which clusters and toolchains install in folders of their own.
const RUNTIMES: [&str; 21] = [
    "ld",
    "libc",
    "libm",
    "libmvec",
    "libdl",
    "librt",
    "libpthread",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgomp",
    "libomp",
    "libiomp5",
    "libgfortran",
    "libquadmath",
    "libstd",
    "libasan",
    "libtsan",
    "liblsan",
    "libubsan",
    "libclang_rt",
];

/// Whether a shared library at this path belongs to the system rather than to the program.
pub fn is_system_library(path: &Path) -> bool {
    let stem = path.file_name().and_then(|name| name.to_str()?.split(['.', '-']).next());
    path == Path::new(VDSO)
        || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || stem.is_some_and(|stem| RUNTIMES.contains(&stem))
}

/// Whether a source file belongs to a standard library, a compiler or the system's headers.
pub fn is_system_source(file: &str) -> bool {
    let is_in = |folder| file.contains(folder);
    ["/usr/include/", "/rustc/", "/rust/deps/"].iter().any(|folder| file.starts_with(folder))
        || is_in("/include/c++/")
        || is_in("/lib/rustlib/")
        || (is_in("/lib/gcc/") || is_in("/lib/clang/")) && is_in("/include/")
}

/// A module in a process.
#[derive(Clone)]
pub struct Loaded {
    pub module: &'static Module,
    pub path: PathBuf,
    /// Added to the module's addresses.
    pub bias: u64,
    /// Never true of the main executable.
    pub is_system_library: bool,
    pub is_executable: bool,
    pub(super) uses_debug_info: bool,
}

/// What frames and values need of a loaded module.
#[derive(Clone, Copy)]
pub(super) struct Image {
    pub module: &'static Module,
    pub bias: u64,
    pub is_system_library: bool,
    pub is_executable: bool,
    pub uses_debug_info: bool,
}

impl Image {
    pub fn in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    pub fn debug(&self) -> Option<&'static DebugInfo> {
        self.uses_debug_info.then(|| self.module.debug())
    }

    pub fn function_at(&self, address: u64) -> Option<&'static Function> {
        self.debug()?.function_at(self.in_file(address))
    }
}

/// The modules of a process at one stop. Each is opened when an address first leads to it.
pub struct AddressSpace {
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

impl AddressSpace {
    /// Reads `/proc/PID/maps`. The debug information of system libraries is used only if `system_libraries`.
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
        Ok(Self { files: files.collect(), code, proc, executable, system_libraries: system_libraries.into() })
    }

    /// A process that another debugger holds: its files with their load biases, the executable first, and
    /// the code that it has beside them.
    pub fn of_files(files: &[(&'static Module, u64)], mut code: Vec<Range<u64>>) -> Self {
        let executable = files.first().map(|(module, _)| module.path.clone()).unwrap_or_default();
        let mapped = |&(module, bias): &(&'static Module, u64)| {
            let is_executable = module.path == executable;
            let is_system_library = !is_executable && is_system_library(&module.path);
            let image = Image { module, bias, is_system_library, is_executable, uses_debug_info: !is_system_library };
            MappedFile { path: module.path.clone(), start: bias, code: 0..0, code_offset: 0, image: Some(image).into() }
        };
        for &(module, bias) in files {
            code.extend(module.code_segments().map(|code| code.start.wrapping_add(bias)..code.end.wrapping_add(bias)));
        }
        let mut files: Vec<_> = files.iter().map(mapped).collect();
        files.sort_by_key(|file| file.start);
        code.sort_by_key(|code| code.start);
        Self { files, code, proc: PathBuf::new(), executable, system_libraries: false.into() }
    }

    /// A program that is never started, at the addresses of its file. This is how damaged ones are tested.
    pub fn of_file(bytes: &'static [u8], path: &Path) -> Result<Self> {
        let module = Module::parse(bytes, path)?;
        Ok(Self::of_files(&[(module, 0)], vec![]))
    }

    /// Uses the debug information of system libraries after all. Call it before anything else.
    pub fn describe_system_libraries(&self) {
        self.system_libraries.set(true);
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.code.get(self.code.partition_point(|code| code.end <= address)).is_some_and(|code| code.start <= address)
    }

    /// The library of the program's own that has this code, if its file cannot be read, as when it was deleted.
    pub fn unreadable_library(&self, thread: &dyn Thread, address: u64) -> Option<&Path> {
        let file = self.files.iter().find(|file| file.code.contains(&address) && self.image(file).is_none())?;
        let mut magic = [0; 4];
        let is_elf = thread.read_memory(file.start, &mut magic) && magic == *b"\x7fELF";
        (is_elf && !is_system_library(&file.path)).then_some(&file.path)
    }

    pub(super) fn own_modules(&self) -> impl Iterator<Item = &'static Module> {
        let own = self.files.iter().filter(|file| file.path == self.executable || !is_system_library(&file.path));
        own.filter_map(|file| Some(self.image(file)?.module))
    }

    /// The main executable first.
    pub fn modules(&self) -> Vec<Loaded> {
        let mut modules: Vec<_> = self.files.iter().filter_map(|file| self.loaded(file)).collect();
        modules.sort_by_key(|loaded| loaded.path != self.executable);
        modules
    }

    pub fn module_at(&self, address: u64) -> Option<Loaded> {
        self.loaded(self.file_at(address)?)
    }

    /// The code of the function around `pc`, from its unwind entry.
    pub fn function_range(&self, pc: u64) -> Option<Range<u64>> {
        let image = self.image_at(pc)?;
        let code = &image.unwind_table(pc)?.code;
        Some(code.start.wrapping_add(image.bias)..code.end.wrapping_add(image.bias))
    }

    pub(super) fn image_at(&self, address: u64) -> Option<Image> {
        self.image(self.file_at(address)?)
    }

    pub(super) fn image_of(&self, loaded: &Loaded) -> Option<Image> {
        self.image(self.files.iter().find(|file| file.path == loaded.path)?)
    }

    pub(super) fn executable(&self) -> Option<Image> {
        self.image(self.files.iter().find(|file| file.path == self.executable)?)
    }

    fn file_at(&self, address: u64) -> Option<&MappedFile> {
        let file = self.files.get(self.files.partition_point(|file| file.start <= address).checked_sub(1)?)?;
        self.image(file).filter(|image| image.module.holds(image.in_file(address))).map(|_| file)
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
            let bias = module.bias(file.code.start, file.code_offset)?;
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
