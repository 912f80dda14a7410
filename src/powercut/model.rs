//! Which file system's states count. `docs/crash-model.md` gives each model's rules and their grounds.

use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// All that any of the others can leave, and more
    #[default]
    Posix,
    /// ext4 with its default options
    Ext4,
    /// XFS with its default options
    Xfs,
    /// Btrfs with its default options
    Btrfs,
}

impl Model {
    /// Whether changes of names and modes go through one journal, and so are lost from the last backwards.
    pub fn has_journal(self) -> bool {
        matches!(self, Self::Ext4 | Self::Xfs)
    }
}
