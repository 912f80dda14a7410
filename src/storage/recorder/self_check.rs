//! Makes sure that a record leads to the files that are really there.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::journal::Journal;
use crate::storage::record::{Body, Id, ROOT};

pub fn run(journal: &Journal) -> Result<()> {
    let mut ahead = vec![(PathBuf::new(), ROOT)];
    while let Some((path, id)) = ahead.pop() {
        let cannot_read = || format!("cannot read {} under the root; keep it readable by its owner", path.display());
        let differs = compare(journal, &path, id, &mut ahead).with_context(cannot_read)?;
        if let Some(path) = differs {
            bail!(
                "self-check failed: the recorded operations do not lead to the real {}, so no verdict is possible. \
                 Something changed it unseen, such as a server or another process that the workload did not start; \
                 start every writer from the workload",
                Path::new(".").join(path).display()
            );
        }
    }
    Ok(())
}

/// The path of a difference. A folder's entries are left for later.
fn compare(journal: &Journal, path: &Path, id: Id, ahead: &mut Vec<(PathBuf, Id)>) -> io::Result<Option<PathBuf>> {
    let place = journal.record.root.join(path);
    let node = journal.live(id);
    let is_same_inode = |metadata: &Metadata| journal.id(metadata) == Some(id) && metadata.mode() & 0o777 == node.mode;
    let Some(metadata) = fs::symlink_metadata(&place).ok().filter(is_same_inode) else { return Ok(Some(path.into())) };
    match &node.body {
        Body::File(_) if journal.is_as_it_was_found(id, &metadata) => {}
        Body::File(content) if content.size() == 0 && metadata.len() == 0 => {}
        Body::File(content) => return Ok((!content.equals(&File::open(place)?)?).then(|| path.into())),
        Body::Folder(entries) => {
            for entry in fs::read_dir(place)? {
                let entry = entry?;
                if !entries.contains_key(&entry.file_name()) && !entry.file_type()?.is_socket() {
                    return Ok(Some(path.join(entry.file_name())));
                }
            }
            ahead.extend(entries.iter().map(|(name, &id)| (path.join(name), id)));
        }
        Body::Symlink(_) | Body::Fifo => {}
    }
    Ok(None)
}
