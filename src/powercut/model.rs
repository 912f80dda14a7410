//! Which file system's states count.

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
