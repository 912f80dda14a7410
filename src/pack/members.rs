//! What goes into an archive, and what does not.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::{campaign::Pins, store::readers::Readers};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Program,
    Input,
    DebugFile,
    Configuration,
    Added,
    Link,
    Folder,
    PipedInput,
    Gold,
    Records,
    SavedOutput,
    OldLog,
    Readme,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Input => "input",
            Self::DebugFile => "debug file",
            Self::Configuration => "configuration",
            Self::Added => "added",
            Self::Link => "link",
            Self::Folder => "folder",
            Self::PipedInput => "piped input",
            Self::Gold => "gold outputs",
            Self::Records => "records",
            Self::SavedOutput => "saved outputs",
            Self::OldLog => "logs with no records",
            Self::Readme => "instructions",
        }
    }
}

#[derive(PartialEq)]
pub(super) enum Content {
    /// So many bytes from its start.
    File(PathBuf, u64),
    Text(Vec<u8>),
    Link(PathBuf),
    Folder,
}

pub struct Member {
    pub kind: Kind,
    pub(super) content: Content,
}

impl Member {
    pub fn bytes(&self) -> u64 {
        match &self.content {
            Content::File(_, bytes) => *bytes,
            Content::Text(text) => text.len() as u64,
            Content::Link(_) | Content::Folder => 0,
        }
    }

    pub fn source(&self) -> Option<&Path> {
        if let Content::File(path, _) = &self.content { Some(path) } else { None }
    }
}

#[derive(Default)]
pub struct Members {
    /// By their paths in the archive.
    pub all: BTreeMap<PathBuf, Member>,
    /// Each with why.
    pub left_out: BTreeSet<(&'static str, PathBuf)>,
    pub notes: Vec<String>,
    /// The study's files, which must be the same once they are packed.
    pub(super) pins: Pins,
    /// The files whose content is in a [`Content::Text`].
    pub(super) copied: Vec<PathBuf>,
    /// The files that the user named singly, which are packed whatever they hold.
    pub(super) vouched_for: BTreeSet<PathBuf>,
}

impl Members {
    /// With the folders above it. The first kind that a file is added as stands.
    pub(super) fn add(&mut self, name: &Path, kind: Kind, content: Content) -> Result<()> {
        let folders = name.ancestors().skip(1).map(|folder| (folder, Kind::Folder, Content::Folder));
        for (name, kind, content) in
            folders.chain([(name, kind, content)]).filter(|(name, ..)| !name.as_os_str().is_empty())
        {
            match self.all.get(name) {
                None => drop(self.all.insert(name.to_owned(), Member { kind, content })),
                Some(known) => ensure!(
                    known.content == content,
                    "two things would be {} in the pack; leave the study's one out with --without",
                    name.display()
                ),
            }
        }
        Ok(())
    }

    pub(super) fn add_file(&mut self, name: &Path, kind: Kind, source: &Path) -> Result<()> {
        let bytes = fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?.len();
        self.add(name, kind, Content::File(source.to_owned(), bytes))
    }

    /// Those who may read every file.
    pub fn readers(&self) -> Readers {
        let sources = self.all.values().filter_map(Member::source).chain(self.copied.iter().map(PathBuf::as_path));
        sources.map(Readers::of).fold(Readers::Everyone, Readers::and)
    }
}
