//! How all formats spell a choice. Names may be added, and none may change.

use super::convert::{AsText, Load, Store, stored_enum};
use crate::{config, fault, outcome, sampling, trial};

/// Some have a number, as in `burst:2`.
pub type Model = AsText<fault::Model>;

stored_enum! {
    Lifetime for fault::Lifetime {
        Once = "once",
        Seconds(seconds: f64) = "seconds",
        Permanent = "permanent",
    }
}

stored_enum! {
    Site for fault::Site {
        Variable = "variable",
        Register = "register",
        Operand = "operand",
        Memory = "memory",
        Instruction = "instruction",
        Exposed = "exposed",
    }
}

stored_enum! {
    GroupBy for sampling::GroupBy {
        Variable = "variable",
        Function = "function",
    }
}

stored_enum! {
    Miss for sampling::Miss {
        Late = "late",
        Empty = "empty",
        PassedOver = "passed-over",
    }
}

stored_enum! {
    Bits for fault::Bits {
        Range(first: u32, last: u32) = "range",
        Sign = "sign",
        Exponent = "exponent",
        Mantissa = "mantissa",
    }
}

stored_enum! {
    Outcome for outcome::Outcome {
        Masked = "masked",
        Sdc = "sdc",
        Detected = "detected",
        Crash = "crash",
        Hang = "hang",
        NoOutput = "no-output",
        Failed = "failed",
    }
}

stored_enum! {
    Shortcut for outcome::Shortcut {
        Unchanged = "unchanged",
        Overwritten = "overwritten",
        NeverRead = "never-read",
        Converged = "converged",
        Rejoined = "rejoined",
        Pruned = "pruned",
        Deadlock = "deadlock",
        Repeating = "repeating",
    }
}

stored_enum! {
    Origin for trial::Origin {
        Start = "start",
        Leader = "leader",
        Checkpoint = "checkpoint",
    }
}

stored_enum! {
    Redirect for config::Redirect {
        Truncate(path: std::path::PathBuf) = "truncate",
        Append(path: std::path::PathBuf) = "append",
        ToStdout = "to_stdout",
    }
}

stored_enum! {
    Place for config::Place {
        Function(name: String) = "function",
        Line(file: String, line: u32) = "line",
        Offset(function: String, offset: u64) = "offset",
        Address(address: u64) = "address",
    }
}

stored_enum! {
    OutputFormat for config::OutputFormat {
        Exact = "exact",
        Text = "text",
        F32 = "f32",
        F64 = "f64",
        None = "none",
    }
}

stored_enum! {
    EngineChoice for config::EngineChoice {
        Auto = "auto",
        Ptrace = "ptrace",
        Gdb = "gdb",
    }
}

stored_enum! {
    KeepLogs for config::KeepLogs {
        All = "all",
        Failures = "failures",
        None = "none",
    }
}

stored_enum! {
    Shortcuts for config::Shortcuts {
        On = "on",
        Off = "off",
        Audit = "audit",
    }
}
