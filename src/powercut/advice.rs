//! Remedies that several errors share.

pub const WHERE_COMMANDS_START: &str =
    "Commands start in a scratch root, so name your own files by an absolute path, or from $CAROLFI_CWD in a shell.";

pub const UNREADABLE: &str = "cannot look into a process of the workload; it must not be set-uid or turn tracing off";
