//! Calls on the address space.

use libc::{MADV_DONTFORK, MADV_WIPEONFORK, MAP_ANONYMOUS, MAP_SHARED, MS_SYNC, PROT_EXEC, PROT_WRITE};

use super::notation::*;
use crate::{syscalls::effect::SyncScope, tracer::Test};

/// The processor may then fetch the bytes as instructions, which no watchpoint sees.
const EXECUTABLE: Test = has(2, PROT_EXEC);
const PROTECTIONS: &[(Test, &[Effect])] = &[(EXECUTABLE, &[ANYTHING]), (has(2, PROT_WRITE), &[MakesWritable])];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("brk", &[]),
    call("mmap", &[]).when(&[
        (EXECUTABLE, &[MapsCode, ANYTHING]),
        (has(3, MAP_SHARED), &[MapsShared]),
        (masked(3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED), &[MapsFileShared]),
    ]),
    call("munmap", &[]),
    // It carries the bytes to another address.
    call("mremap", &[reads(0, Pages(1))]),
    call("remap_file_pages", &[ANYTHING]),
    call("map_shadow_stack", &[]),
    call("mprotect", &[]).when(PROTECTIONS),
    call("pkey_mprotect", &[]).when(PROTECTIONS),
    call("pkey_alloc", &[SETTING]),
    call("pkey_free", &[SETTING]),
    call("mseal", &[SETTING]),
    call("msync", &[reads(0, Pages(1))]).when(&[(has(2, MS_SYNC), &[Syncs(SyncScope::Mapped)])]),
    call("madvise", &[]).when(&[
        (is(2, MADV_DONTFORK), &[Leaves(UnforkableMemory)]),
        (is(2, MADV_WIPEONFORK), &[Leaves(UnforkableMemory)]),
    ]),
    call("userfaultfd", &[Leaves(UnforkableMemory), ANYTHING]),
    // It tells which pages have been touched.
    call("mincore", &[reads(0, Pages(1))]),
    call("membarrier", &[SETTING]),

    call("mlock", &[Leaves(MemoryLock)]),
    call("mlock2", &[Leaves(MemoryLock)]),
    call("mlockall", &[Leaves(MemoryLock)]),
    call("munlock", &[]),
    call("munlockall", &[]),

    call("mbind", &[SETTING, ANYTHING]),
    call("set_mempolicy", &[SETTING, ANYTHING]),
    call("set_mempolicy_home_node", &[SETTING]),
    call("get_mempolicy", &[]),
    call("migrate_pages", &[NamesTask(0), ANYTHING]),
    call("move_pages", &[NamesTask(0), ANYTHING]),

    call("memfd_create", &[Leaves(SharedMemory), text(0)]),
    call("memfd_secret", &[Leaves(Handle)]),
    call("shmget", &[Leaves(SystemWide)]),
    call("shmat", &[Leaves(SharedMemory), ANYTHING]),
    call("shmdt", &[ANYTHING]),
    call("shmctl", &[ANYTHING]),

    call("process_vm_readv", &[NamesTask(0), ANYTHING]),
    call("process_vm_writev", &[NamesTask(0), ANYTHING]),
    call("process_madvise", &[ANYTHING]),
    call("process_mrelease", &[]),
];
