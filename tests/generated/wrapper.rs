//! The process trees that a program may be started in. None changes its outcome.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wrapper {
    None,
    /// These three only wait and exit, and so allow checkpoints.
    Shell,
    NestedShells,
    /// It ends with the status of a success whenever the program fails.
    FailsOpen,
    LaterLines,
    /// Another process runs beside it.
    Background,
}

impl Wrapper {
    /// In the proportions of a soak.
    pub const DRAWN: [Self; 10] = {
        use Wrapper::*;
        [None, None, None, None, None, Shell, NestedShells, FailsOpen, LaterLines, Background]
    };

    pub fn name(self) -> &'static str {
        ["none", "shell", "nested shells", "fails open", "later lines", "background"][self as usize]
    }

    pub fn command(self) -> &'static [&'static str] {
        match self {
            Self::None => &["./program"],
            Self::Shell => &["sh", "-c", "./program; exit $?"],
            Self::NestedShells => &["bash", "-c", "(env ./program; exit $?); exit $?"],
            Self::FailsOpen => &["sh", "-c", "./program || exit 77"],
            Self::LaterLines => &["sh", "-c", "./program; status=$?; cat /dev/null; exit $status"],
            Self::Background => &["sh", "-c", "sleep 1000 & ./program; exit $?"],
        }
    }

    pub fn success_key(self) -> Option<&'static str> {
        (self == Self::FailsOpen).then_some("successExitCode=77")
    }

    /// The number of the program's first thread.
    pub fn main_thread(self) -> u32 {
        match self {
            Self::None => 1,
            Self::Shell | Self::FailsOpen | Self::LaterLines => 2,
            Self::NestedShells | Self::Background => 3,
        }
    }
}
