//! Reads and writes the format of glibc's `/etc/ld.so.cache`.

use std::{
    cmp::Ordering,
    ffi::{CStr, OsStr},
    fs,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use crate::store::record::CachedLibrary;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_BYTES: usize = 48;
const ENTRY_BYTES: usize = 24;

/// In the cache's order, on which the loader's search relies. Empty if there is none, or it has another format.
pub fn read(cache: &Path) -> Vec<CachedLibrary> {
    fs::read(cache).ok().and_then(|bytes| parse(&bytes)).unwrap_or_default()
}

fn parse(file: &[u8]) -> Option<Vec<CachedLibrary>> {
    // Before glibc 2.32 a table in an older format comes first.
    let bytes = &file[memchr::memmem::find(file, MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let text = |at: usize| CStr::from_bytes_until_nul(bytes.get(number(at)? as usize..)?).ok();
    let entry = |at: usize| {
        let path = OsStr::from_bytes(text(at + 8)?.to_bytes()).into();
        Some(CachedLibrary { flags: number(at)?, name: text(at + 4)?.to_string_lossy().into(), path })
    };
    (0..number(MAGIC.len())? as usize).map(|index| entry(HEADER_BYTES + index * ENTRY_BYTES)).collect()
}

/// That of a cache's names: descending, with numbers by their value and above any other character.
pub fn order(one: &str, other: &str) -> Ordering {
    let key = |name: &str| {
        let pieces = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
        let number = |piece: &[u8]| str::from_utf8(piece).ok()?.parse::<u64>().ok();
        Vec::from_iter(pieces.map(|piece| number(piece).map_or((false, piece[0].into()), |number| (true, number))))
    };
    key(other).cmp(&key(one))
}

/// A cache of these entries, filled up to `length` bytes.
pub fn text(entries: &[CachedLibrary], length: usize) -> Vec<u8> {
    let strings_start = HEADER_BYTES + entries.len() * ENTRY_BYTES;
    let (mut table, mut strings) = (vec![], vec![]);
    for CachedLibrary { name, path, flags } in entries {
        table.extend(flags.to_ne_bytes());
        for text in [name.as_bytes(), path.as_os_str().as_bytes()] {
            table.extend(((strings_start + strings.len()) as u32).to_ne_bytes());
            strings.extend(text.iter().chain(&[0]));
        }
        table.resize(table.len().next_multiple_of(ENTRY_BYTES), 0);
    }
    let mut bytes = [MAGIC, &(entries.len() as u32).to_ne_bytes(), &(strings.len() as u32).to_ne_bytes()].concat();
    bytes.resize(HEADER_BYTES, 0);
    bytes.extend(table.into_iter().chain(strings));
    bytes.resize(bytes.len().max(length), 0);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machines_cache_is_read_and_written_again_and_a_cut_one_is_none() {
        let entries = read("/etc/ld.so.cache".as_ref());
        assert!(entries.iter().any(|entry| entry.name == "libc.so.6" && entry.path.is_file()));
        assert!(entries.is_sorted_by(|one, next| order(&one.name, &next.name).is_le()));
        let written = text(&entries, 4 << 20);
        assert_eq!(written.len(), 4 << 20);
        assert_eq!(parse(&written), Some(entries));
        assert_eq!(parse(&written[..100]), None);
    }
}
