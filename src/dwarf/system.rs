//! Which libraries and sources are the system's rather than the program's.

use std::path::Path;

pub const VDSO: &str = "[vdso]";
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
/// MPI and what it runs on, likewise. Their files have a version, which tells them from most namesakes.
const MPI_LIBRARIES: &str = "libmpi libmpich libmpichfort libmpichcxx libmpifort libmpicxx liboshmem libpmi libpmi2 libpmix \
                             libhwloc libevent_core libevent_pthreads libfabric libpsm2 libucm libucp libucs libuct";
/// How the names of the loaders, and of MPI's bindings and plug-ins, start.
const NAME_STARTS: &str = "ld-linux ld-musl libmpi_mpifh libmpi_usempi libmpi_cxx libopen-pal libopen-rte \
                           libmca_common_ libuct_ mca_btl_ mca_coll_ mca_mtl_ mca_osc_ mca_pml_ mca_pmix_";

/// Whether a shared library at this path belongs to the system rather than to the program.
pub fn is_system_library(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let stem = stem(name);
    path == Path::new(VDSO)
        || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || RUNTIMES.contains(&stem)
        || (name.contains(".so.") && MPI_LIBRARIES.split(' ').any(|library| library == stem))
        || NAME_STARTS.split(' ').any(|start| name.starts_with(start))
}

/// Without the version or the hash, as in `libc-2.31.so` or a wheel's `libgomp-a34b3233.so.1`.
fn stem(name: &str) -> &str {
    let stem = name.split('.').next().unwrap_or_default();
    let is_version = |part: &str| {
        part.bytes().all(|byte| byte.is_ascii_digit())
            || (part.len() >= 8 && part.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    stem.split_once('-').filter(|(_, rest)| rest.split('-').all(is_version)).map_or(stem, |(start, _)| start)
}

/// Whether a source file belongs to a standard library, a compiler or the system's headers.
pub fn is_system_source(file: &str) -> bool {
    let is_in = |folder| file.contains(folder);
    ["/usr/include/", "/rustc/", "/rust/deps/"].iter().any(|folder| file.starts_with(folder))
        || is_in("/include/c++/")
        || is_in("/lib/rustlib/")
        || (is_in("/lib/gcc/") || is_in("/lib/clang/")) && is_in("/include/")
}

/// The first parts of the import paths of Go's standard library.
const GO_PACKAGES: &str = "archive bufio bytes cmp compress container context crypto database debug embed encoding errors \
                           expvar flag fmt go hash html image index internal io iter log maps math mime net os path \
                           plugin reflect regexp runtime slices sort strconv strings structs sync syscall testing text \
                           time unicode unique unsafe vendor weak";

/// Whether an import path is of Go's runtime or standard library. File names would not tell after `-trimpath`.
pub fn is_go_package(path: &str) -> bool {
    let root = path.split('/').next();
    GO_PACKAGES.split(' ').any(|package| Some(package) == root)
}

/// The same for a function or type, such as `sort.Slice`. The compiler's own begin with `type` or `go`.
pub fn is_go_library(name: &str) -> bool {
    let package = name.split(['.', ':']).next().unwrap_or(name);
    // Not a host such as `go.uber.org` or `image.example.com`.
    let is_host =
        name.split(['[', '(']).next().and_then(|path| path.split_once('/')).is_some_and(|(root, _)| root.contains('.'));
    package == "type" || !is_host && is_go_package(package)
}
