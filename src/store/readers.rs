//! Keeps what is stored no more readable than what it was made from.

use std::{
    fs::{self, File, Metadata, OpenOptions, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const READ: u32 = 0o444;
const SEARCH: u32 = 0o111;

/// Who may read a file, besides its owner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    Everyone,
    Group(u32),
    Owner,
}

impl Readers {
    /// Those who can reach this file and read it.
    pub fn of(path: &Path) -> Self {
        let Ok(path) = path.canonicalize() else { return Self::Owner };
        let folders = path.ancestors().skip(1).map(|folder| Self::allowed(fs::metadata(folder), SEARCH));
        folders.fold(Self::of_mode(&path), Self::and)
    }

    /// The same for a file that is not in its own folder, such as a run's private copy.
    pub fn of_mode(path: &Path) -> Self {
        Self::allowed(fs::metadata(path), READ)
    }

    fn allowed(metadata: io::Result<Metadata>, right: u32) -> Self {
        let has = |file: &Metadata, class| file.mode() & right & class != 0;
        match metadata {
            Ok(file) if has(&file, GROUP) && has(&file, OTHERS) => Self::Everyone,
            Ok(file) if has(&file, GROUP) => Self::Group(file.gid()),
            _ => Self::Owner,
        }
    }

    /// Those who are among both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Everyone, fewer) | (fewer, Self::Everyone) => fewer,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }

    /// As `File::create`, for no other readers than these. The file never holds anything while it has more.
    pub fn create(self, path: &Path) -> io::Result<File> {
        self.open(path, File::options().write(true).truncate(true))
    }

    /// The same for a file to read and to append to.
    pub fn append(self, path: &Path) -> io::Result<File> {
        self.open(path, File::options().read(true).append(true))
    }

    fn open(self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let mode = match self {
            Self::Everyone => 0o666,
            Self::Group(_) => 0o660,
            Self::Owner => 0o600,
        };
        let file = options.create(true).mode(mode).open(path)?;
        self.restrict(&file).map(|()| file)
    }

    /// Takes the rights of all other readers away.
    pub fn restrict(self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        let denied = match self {
            Self::Everyone => 0,
            Self::Group(group) if group == metadata.gid() => OTHERS,
            _ => GROUP | OTHERS,
        };
        if metadata.is_file() && metadata.mode() & denied != 0 {
            match file.set_permissions(Permissions::from_mode(metadata.mode() & !denied)) {
                // File systems such as FAT give all files one mode, those of the study too.
                Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {}
                changed => changed?,
            }
        }
        Ok(())
    }
}
