//! Writes the members as a compressed tar archive, which appears whole or not at all.

use std::{
    fs::{File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::GzEncoder};
use tar::{Builder, EntryType, Header};

use super::{
    members::{Content, Members},
    request::Request,
};
use crate::{notice::Progress, sys::interrupt};

pub fn check_place(Request { output, overwrites, .. }: &Request) -> Result<()> {
    let name = output.display();
    match output.symlink_metadata() {
        Ok(found) if !found.is_file() => bail!("{name} is no regular file; name one with -o, such as study.tar.gz"),
        Ok(_) => ensure!(*overwrites, "{name} exists; choose another name, or add --force to replace it"),
        Err(_) => ensure!(folder_of(output).is_dir(), "the folder of {name} does not exist; make it first"),
    }
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

/// Gives the archive's length.
pub fn write(members: &Members, Request { output, overwrites, .. }: &Request) -> Result<u64> {
    let cannot_write = || format!("cannot write {}", output.display());
    let replaced = output.canonicalize().ok();
    ensure!(
        replaced.is_none() || members.all.values().all(|member| member.source() != replaced.as_deref()),
        "{} is itself to be packed; choose another name",
        output.display()
    );
    let mut builder = tempfile::Builder::new();
    let draft =
        builder.prefix(".carolfi-pack-").permissions(Permissions::from_mode(0o600)).tempfile_in(folder_of(output));
    let draft = draft.with_context(cannot_write)?;
    let mut archive = Builder::new(GzEncoder::new(BufWriter::new(draft.as_file()), Compression::default()));
    let progress = Progress::new("packing", members.all.len() as u64);
    for (name, member) in &members.all {
        let appended = append(&mut archive, name, &member.content);
        interrupt::check()?;
        appended.with_context(|| format!("cannot pack {} into {}", name.display(), output.display()))?;
        progress.advance("");
    }
    progress.finish();
    archive.into_inner().and_then(GzEncoder::finish).and_then(|mut file| file.flush()).with_context(cannot_write)?;
    members.pins.check().context("a file changed while it was packed; try again")?;

    // A new file shows the mode that the user's umask and the folder allow.
    let sample =
        builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder_of(output)).with_context(cannot_write)?;
    members.readers().restrict(sample.as_file())?;
    let _ = draft.as_file().set_permissions(sample.as_file().metadata()?.permissions());
    draft.as_file().sync_all().with_context(cannot_write)?;
    let file = if *overwrites { draft.persist(output) } else { draft.persist_noclobber(output) };
    Ok(file.map_err(|failure| failure.error).with_context(cannot_write)?.metadata()?.len())
}

/// Anyone may read what is unpacked, and no member names its owner.
fn append(archive: &mut Builder<impl Write>, name: &Path, content: &Content) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_uid(0);
    header.set_gid(0);
    header.set_mode(0o644);
    header.set_size(0);
    header.set_mtime(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    match content {
        Content::File(path, bytes) => {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            header.set_mode(if metadata.mode() & 0o111 == 0 { 0o644 } else { 0o755 });
            header.set_mtime(metadata.mtime().max(0) as u64);
            header.set_size(*bytes);
            archive.append_data(&mut header, name, Exactly(file.take(*bytes)))
        }
        Content::Text(text) => {
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, name, &text[..])
        }
        Content::Link(target) => {
            header.set_entry_type(EntryType::Symlink);
            header.set_mode(0o777);
            archive.append_link(&mut header, name, target)
        }
        Content::Folder => {
            header.set_entry_type(EntryType::Directory);
            header.set_mode(0o755);
            archive.append_data(&mut header, name, io::empty())
        }
    }
}

/// A member that is shorter than its header says would spoil all that follow.
struct Exactly(io::Take<File>);

impl Read for Exactly {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        interrupt::check().map_err(io::Error::other)?;
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("it has become shorter; try again")),
            length => Ok(length),
        }
    }
}
