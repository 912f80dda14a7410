//! Calls on the machine as a whole.

use super::notation::*;
use crate::syscalls::effect::Transfer;

const ADMINISTERS: &[Effect] = &[Leaves(SystemWide), ANYTHING];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("getrandom", &[Transfers(Transfer::Random)]),
    call("uname", &[]),
    call("sysinfo", &[]),
    call("ustat", &[]),
    call("sysfs", &[ANYTHING]),
    call("statmount", &[ANYTHING]),
    call("listmount", &[ANYTHING]),
    call("lsm_list_modules", &[reads(1, INT)]),

    call("perf_event_open", &[Leaves(Channel), NamesTask(1), ANYTHING]),
    call("bpf", &[Leaves(Handle), ANYTHING]),
    call("uprobe", &[ANYTHING]),
    call("uretprobe", &[ANYTHING]),
    call("iopl", &[SETTING]),
    call("ioperm", &[SETTING]),

    call("add_key", ADMINISTERS),
    call("request_key", ADMINISTERS),
    call("keyctl", ADMINISTERS),
    call("syslog", ADMINISTERS),
    call("sethostname", ADMINISTERS),
    call("setdomainname", ADMINISTERS),
    call("swapoff", ADMINISTERS),
    call("quotactl", ADMINISTERS),
    call("quotactl_fd", ADMINISTERS),
    call("vhangup", ADMINISTERS),
    call("reboot", ADMINISTERS),
    call("kexec_load", ADMINISTERS),
    call("kexec_file_load", ADMINISTERS),
    call("init_module", ADMINISTERS),
    call("finit_module", ADMINISTERS),
    call("delete_module", ADMINISTERS),

    // Only older kernels have these.
    call("_sysctl", ADMINISTERS),
    call("lookup_dcookie", &[]),

    // These have a number, and always fail.
    call("create_module", &[]),
    call("get_kernel_syms", &[]),
    call("query_module", &[]),
    call("nfsservctl", &[]),
    call("getpmsg", &[]),
    call("putpmsg", &[]),
    call("afs_syscall", &[]),
    call("tuxcall", &[]),
    call("security", &[]),
    call("vserver", &[]),
    call("epoll_ctl_old", &[]),
    call("epoll_wait_old", &[]),

    // The C library needs these on RISC-V or POWER, where private files would otherwise refuse them.
    call("riscv_flush_icache", &[ANYTHING]),
    call("riscv_hwprobe", &[ANYTHING]),
    call("_llseek", &[]),
    call("_newselect", &[ANYTHING]),
    call("fstatfs64", &[]),
    call("ipc", ADMINISTERS),
    call("recv", &[FailsAfterStop]),
    call("send", &[ANYTHING]),
    call("swapcontext", &[ANYTHING]),
    call("sync_file_range2", &[]),
    call("ugetrlimit", &[]),
    call("waitpid", &[NamesTask(0)]),
];
