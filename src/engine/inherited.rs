//! What programs and their scripts inherit: our own surroundings, or a stored campaign's in their place.

use std::{
    env,
    ffi::OsString,
    ops::Range,
    sync::{PoisonError, RwLock},
};

use procfs::process::{MMapPath, Process};

use crate::workspace::Relocation;

/// The loader maps it whole before the first library, so its length decides where they all go.
pub const LIBRARY_CACHE: &str = "/etc/ld.so.cache";

pub type Variables = Vec<(OsString, OsString)>;

static REPLACEMENT: RwLock<Option<Variables>> = RwLock::new(None);

pub fn variables() -> Variables {
    REPLACEMENT.read().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_else(|| env::vars_os().collect())
}

pub fn variable(name: &str) -> Option<OsString> {
    variables().into_iter().find_map(|(other, value)| (other == name).then_some(value))
}

pub fn library_cache_bytes() -> Option<u64> {
    Relocation::current().real(LIBRARY_CACHE.as_ref()).metadata().ok().map(|cache| cache.len())
}

/// The vDSO and its data, by address.
pub fn kernel_mappings(process: &Process) -> Vec<Range<u64>> {
    let is_kernels = |path: &MMapPath| match path {
        MMapPath::Other(name) => name.starts_with("vvar"),
        path => matches!(path, MMapPath::Vdso | MMapPath::Vvar),
    };
    let maps = process.maps().into_iter().flatten().filter(|map| is_kernels(&map.pathname));
    maps.map(|map| map.address.0..map.address.1).collect()
}

/// It is the same in every process.
pub fn kernel_mapping_bytes() -> u64 {
    Process::myself().iter().flat_map(kernel_mappings).map(|range| range.end - range.start).sum()
}

/// For the engines that are opened from now on. GDB keeps our own.
pub fn replace(variables: Option<Variables>) {
    *REPLACEMENT.write().unwrap_or_else(PoisonError::into_inner) = variables;
}
