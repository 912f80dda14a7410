//! Finds the functions through which a process's heap blocks are freed.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::{arch::Released, dwarf::Loaded, tracer::Memory};

/// Each ends the block that its first argument points to: C's, and those of jemalloc, tcmalloc and mimalloc.
const FREES: &str = "free realloc reallocarray reallocf cfree free_sized free_aligned_sized dallocx sdallocx rallocx \
                     xallocx tc_free tc_free_sized tc_realloc mi_free mi_free_size mi_free_aligned \
                     mi_free_size_aligned mi_realloc";
/// The parameters of `operator delete` and `operator delete[]` after the first, as they are mangled.
const DELETE_PARAMETERS: [&str; 6] =
    ["", "m", "RKSt9nothrow_t", "St11align_val_t", "mSt11align_val_t", "St11align_val_tRKSt9nothrow_t"];
/// One of these shows an allocator whose `operator delete` does not call `free`.
const REPLACEMENTS: [&str; 4] = ["__sanitizer_get_allocated_size", "mallctl", "tc_malloc", "mi_malloc"];

const STRIPPED: &str = "the program is linked statically and stripped, so its `free` cannot be found; keep its \
                        symbols, or link it dynamically";

const FAKE_STACKS: &str = "AddressSanitizer's detect_stack_use_after_return moves locals off the stack, where the \
                           return of their function is not seen";

pub(super) struct Allocator {
    pub loaded: Loaded,
    pub released: Released,
    /// Addresses of its file.
    pub entries: BTreeSet<u64>,
    /// Clauses on what is not watched.
    pub gaps: Vec<String>,
}

/// Whether the executable has a `free` beside the C library's, which may hand out the executable's own data.
pub(super) fn has_own_free(executable: &Loaded) -> bool {
    function(executable, "free").is_some() && executable.module.address_of("__libc_free").is_none()
}

/// The error is a clause with a remedy.
pub(super) fn find(modules: &[Loaded], memory: &Memory) -> Result<Vec<Allocator>> {
    // Before version 2.32, glibc's loader has a `free` that it uses until the real one is loaded.
    let is_loader = |loaded: &Loaded| loaded.module.address_of("_rtld_global").is_some() && !loaded.is_executable;
    let mut found = vec![];
    for loaded in modules {
        if let Some(free) = function(loaded, "free").filter(|_| !is_loader(loaded)) {
            let path = loaded.path.display();
            ensure!(!loaded.module.is_resolver(free), "{path} chooses its `free` as it starts; use another allocator");
            found.push(describe(loaded));
        }
    }
    if let Some(first) = found.first_mut().filter(|_| modules.iter().any(|loaded| has_fake_stacks(loaded, memory))) {
        first.gaps.push(FAKE_STACKS.to_owned());
    }
    // A static program that has its symbols and no `free` frees nothing.
    ensure!(!found.is_empty() || modules.iter().any(|it| it.module.address_of("_start").is_some()), STRIPPED);
    Ok(found)
}

/// The loader may have moved the option from the sanitizer's library into the executable.
fn has_fake_stacks(loaded: &Loaded, memory: &Memory) -> bool {
    let option = loaded.module.address_of("__asan_option_detect_stack_use_after_return");
    option.is_some_and(|address| memory.read_some(address.wrapping_add(loaded.bias), 4).iter().any(|&byte| byte != 0))
}

fn describe(loaded: &Loaded) -> Allocator {
    let defines = |symbol| loaded.module.address_of(symbol).map(|address| address.wrapping_add(loaded.bias));
    let by_function = defines("malloc_usable_size").map(|usable_size| Released::Block { usable_size });
    let by_layout = || defines("__malloc_size_classes").map(|size_classes| Released::BlockOfMusl { size_classes });
    let released = by_function.or_else(by_layout).unwrap_or(Released::FirstByte);

    // Any other `operator delete` calls `free`, or serves a pool whose blocks the allocator could not measure.
    let is_replacement = REPLACEMENTS.into_iter().any(|symbol| defines(symbol).is_some());
    let deletes = DELETE_PARAMETERS.iter().flat_map(|rest| [format!("_ZdlPv{rest}"), format!("_ZdaPv{rest}")]);
    let deletes = deletes.filter(|_| is_replacement || !loaded.is_executable);
    let names = FREES.split_whitespace().map(str::to_owned).chain(deletes);
    let entries = names.filter_map(|name| function(loaded, &name)).collect();

    let path = loaded.path.display();
    let mut gaps = vec![];
    if released == Released::FirstByte {
        gaps.push(format!(
            "{path} has a `free` but no `malloc_usable_size`, so it is seen to free only a buffer that begins its block"
        ));
    }
    if loaded.is_executable && has_own_free(loaded) && !is_replacement {
        gaps.push(format!("{path} has a `free` of its own, whose inlined calls are not seen"));
    }
    Allocator { loaded: loaded.clone(), released, entries, gaps }
}

fn function(loaded: &Loaded, name: &str) -> Option<u64> {
    loaded.module.address_of(name).filter(|&address| loaded.module.function_code(address).is_some())
}
