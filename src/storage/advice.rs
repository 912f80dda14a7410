//! Remedies that several errors share.

pub const WHERE_COMMANDS_START: &str =
    "Commands start in a scratch root, so name your own files by an absolute path, or from $CAROLFI_CWD in a shell.";

pub const UNREADABLE: &str = "cannot look into a process of the workload; it must not be set-uid or turn tracing off";

pub const NO_MOUNTS: &str = "Each job sees the root through a mount of its own. For a check that needs `sudo`, or a server \
                             that reads the root, add -j 1.";
