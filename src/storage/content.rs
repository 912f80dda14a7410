//! A file's bytes, as shared blocks: a copy is cheap, and a hole costs nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, OnceLock},
};

use memmap2::Advice;
use nix::{
    errno::Errno,
    unistd::{Whence, lseek},
};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::sys::mapping::{Mmap, map_unchanging};

pub const BLOCK: usize = 4096;
const STRIDE: u64 = BLOCK as u64;
/// How much one system call reads or writes.
const CHUNK: usize = 64 * BLOCK;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

#[derive(Clone)]
struct Block {
    bytes: [u8; BLOCK],
    digest: OnceLock<u128>,
}

/// A large file as the setup left it, which is neither read nor hashed until it is needed.
struct Base {
    original: Mmap,
    copy: OnceLock<Mmap>,
}

impl Base {
    fn mapping(&self) -> &Mmap {
        self.copy.get().unwrap_or(&self.original)
    }
}

/// Bytes past `size` are zero in every block.
#[derive(Clone, Default)]
pub struct Content {
    size: u64,
    /// These take the place of the base's.
    blocks: BTreeMap<u64, Arc<Block>>,
    base: Option<Arc<Base>>,
    /// How many of the base's blocks no truncation has removed.
    base_blocks: u64,
}

impl Content {
    pub fn load(file: &File) -> io::Result<Self> {
        let mut content = Self { size: file.metadata()?.len(), ..Self::default() };
        read_data(file, content.size, |offset, data| content.write(offset, data))?;
        Ok(content)
    }

    /// Relies on the file itself, which must not change before [`Self::copy_base`].
    pub fn map(file: &File) -> io::Result<Self> {
        let original = map_unchanging(file)?;
        let base_blocks = original.len() as u64 / STRIDE;
        let mut content = Self { size: original.len() as u64, base_blocks, ..Self::default() };
        content.write(base_blocks * STRIDE, &original[base_blocks as usize * BLOCK..]);
        content.base = Some(Arc::new(Base { original, copy: OnceLock::new() }));
        Ok(content)
    }

    /// Frees the file that was mapped, for this content and all its clones, by a nameless copy in `folder`.
    pub fn copy_base(&self, folder: &Path) -> io::Result<()> {
        if let Some(base) = self.base.as_ref().filter(|base| base.copy.get().is_none()) {
            let file = tempfile::tempfile_in(folder)?;
            file.write_all_at(&base.original, 0)?;
            let _ = base.copy.set(map_unchanging(&file)?);
        }
        Ok(())
    }

    pub fn has_base(&self) -> bool {
        self.base.is_some()
    }

    /// Into an empty file.
    pub fn store(&self, file: &File) -> io::Result<()> {
        // One call in place of a page fault for every few pages. Before Linux 5.14 it fails.
        self.base.iter().for_each(|base| drop(base.mapping().advise(Advice::PopulateRead)));
        file.write_all_at(self.base_bytes(), 0)?;
        self.store_blocks(file, self.blocks.keys().copied())
    }

    /// Into a file that holds `old`, or anything if that is not known.
    pub fn store_over(&self, file: &File, old: Option<&Self>) -> io::Result<()> {
        match old.filter(|old| old.base_address() == self.base_address()) {
            Some(old) => {
                let truncated = old.base_blocks.min(self.base_blocks)..old.base_blocks.max(self.base_blocks);
                let held = old.blocks.keys().chain(self.blocks.keys()).copied().chain(truncated);
                let differs = |&index: &u64| {
                    let [ours, theirs] = [self, old].map(|content| content.block(index));
                    !std::ptr::eq(ours, theirs) && ours != theirs
                };
                self.store_blocks(file, held.filter(differs).collect::<BTreeSet<_>>())
            }
            None => self.store_blocks(file, self.blocks_unlike(file)?),
        }
    }

    fn store_blocks(&self, file: &File, indices: impl IntoIterator<Item = u64>) -> io::Result<()> {
        let mut run = Vec::new();
        let mut start = 0;
        for index in indices.into_iter().take_while(|index| index * STRIDE < self.size) {
            if start + run.len() as u64 != index * STRIDE || run.len() == CHUNK {
                file.write_all_at(&run, start)?;
                run.clear();
                start = index * STRIDE;
            }
            run.extend_from_slice(&self.block(index)[..(self.size - index * STRIDE).min(STRIDE) as usize]);
        }
        file.write_all_at(&run, start)?;
        file.set_len(self.size)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Roughly the room that it takes on a disk.
    pub fn stored_bytes(&self) -> u64 {
        self.size.min((self.base_blocks + self.blocks.len() as u64) * STRIDE)
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        for (index, inside, part) in pieces(offset, data.len()) {
            if self.block(index)[inside.clone()] != data[part.clone()] {
                self.block_mut(index)[inside].copy_from_slice(&data[part]);
            }
        }
        if !data.is_empty() {
            self.grow_to(offset + data.len() as u64);
        }
    }

    pub fn grow_to(&mut self, size: u64) {
        self.size = self.size.max(size);
    }

    pub fn resize(&mut self, size: u64) {
        let last = size / STRIDE;
        if last < self.base_blocks || self.blocks.contains_key(&last) {
            self.block_mut(last)[(size % STRIDE) as usize..].fill(0);
        }
        self.blocks.split_off(&size.div_ceil(STRIDE));
        self.base_blocks = self.base_blocks.min(last);
        self.size = size;
    }

    /// The part of `data` from the first to the last byte that writing it at `offset` would change or add.
    pub fn changed_by(&self, offset: u64, data: &[u8]) -> Range<usize> {
        let overlap = self.size.saturating_sub(offset).min(data.len() as u64) as usize;
        let overwritten = pieces(offset, overlap).filter_map(|(index, inside, part)| {
            let span = differing(&self.block(index)[inside], &data[part.clone()])?;
            Some(part.start + span.start..part.start + span.end)
        });
        let added = (overlap < data.len()).then_some(overlap..data.len());
        overwritten.chain(added).reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    pub fn equals(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.len() == self.size && self.blocks_unlike(file)?.is_empty())
    }

    /// The blocks in which the file differs, if both are taken to go on with zeros.
    pub fn blocks_unlike(&self, file: &File) -> io::Result<BTreeSet<u64>> {
        let mut unlike = BTreeSet::new();
        let mut holes = Vec::new();
        let mut compared = 0;
        read_data(file, file.metadata()?.len(), |offset, data| {
            holes.push(compared..offset / STRIDE);
            for (bytes, index) in data.chunks(BLOCK).zip(offset / STRIDE..) {
                let (ours, rest) = self.block(index).split_at(bytes.len());
                unlike.extend((ours != bytes || *rest != ZEROS[..rest.len()]).then_some(index));
                compared = index + 1;
            }
        })?;
        for hole in holes.into_iter().chain(std::iter::once(compared..u64::MAX)) {
            let own = self.blocks.range(hole.clone()).map(|(&index, _)| index);
            let held = own.chain(hole.start..hole.end.min(self.base_blocks));
            unlike.extend(held.filter(|&index| *self.block(index) != ZEROS));
        }
        Ok(unlike)
    }

    /// The file's bytes in one block from their first difference to their last, with their offset.
    pub fn difference(&self, file: &File, index: u64) -> io::Result<Option<(u64, Vec<u8>)>> {
        let mut bytes = [0; BLOCK];
        let length = file.read_at(&mut bytes, index * STRIDE)?;
        let span = differing(&self.block(index)[..length], &bytes[..length]);
        Ok(span.map(|span| (index * STRIDE + span.start as u64, bytes[span].to_vec())))
    }

    /// Equal bytes on the same base feed the same input, however they came about.
    pub fn hash_into(&self, hasher: &mut Xxh3) {
        for number in [self.size, self.base_blocks, self.base_address() as u64] {
            hasher.update(&number.to_le_bytes());
        }
        for (&index, block) in self.blocks.iter().filter(|&(&index, block)| block.bytes != *self.base_block(index)) {
            hasher.update(&index.to_le_bytes());
            hasher.update(&block.digest.get_or_init(|| xxh3_128(&block.bytes)).to_le_bytes());
        }
        hasher.update(&u64::MAX.to_le_bytes());
    }

    fn base_address(&self) -> usize {
        self.base.as_ref().map_or(0, |base| Arc::as_ptr(base).addr())
    }

    fn base_bytes(&self) -> &[u8] {
        let length = self.base_blocks as usize * BLOCK;
        self.base.as_ref().map_or(&[], |base| &base.mapping()[..length])
    }

    fn base_block(&self, index: u64) -> &[u8; BLOCK] {
        self.base_bytes().as_chunks().0.get(index as usize).unwrap_or(&ZEROS)
    }

    fn block(&self, index: u64) -> &[u8; BLOCK] {
        self.blocks.get(&index).map_or_else(|| self.base_block(index), |block| &block.bytes)
    }

    fn block_mut(&mut self, index: u64) -> &mut [u8; BLOCK] {
        let new = (!self.blocks.contains_key(&index)).then(|| *self.base_block(index));
        let new = || Arc::new(Block { bytes: new.unwrap_or(ZEROS), digest: OnceLock::new() });
        let block = Arc::make_mut(self.blocks.entry(index).or_insert_with(new));
        block.digest.take();
        &mut block.bytes
    }
}

/// Passes on all of a file but its holes, in pieces that begin where a block does.
fn read_data(file: &File, size: u64, mut take: impl FnMut(u64, &[u8])) -> io::Result<()> {
    let mut buffer = vec![0; size.min(CHUNK as u64) as usize];
    let mut offset = 0;
    while offset < size {
        offset = match lseek(file, offset as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => break,
            found => found? as u64 / STRIDE * STRIDE,
        };
        let data = &mut buffer[..size.saturating_sub(offset).min(CHUNK as u64) as usize];
        file.read_exact_at(data, offset)?;
        take(offset, data);
        offset += data.len() as u64;
    }
    Ok(())
}

/// Splits `length` bytes at `offset` by block: its index, the range in the block, and the range in those bytes.
fn pieces(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let position = offset + done as u64;
        let start = done;
        let inside = (position % STRIDE) as usize;
        let count = (BLOCK - inside).min(length - done);
        done += count;
        (count > 0).then_some((position / STRIDE, inside..inside + count, start..done))
    })
}

fn differing(old: &[u8], new: &[u8]) -> Option<Range<usize>> {
    if old == new {
        return None;
    }
    let pairs = || old.iter().zip(new);
    Some(pairs().position(|(a, b)| a != b)?..pairs().rposition(|(a, b)| a != b)? + 1)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use proptest::prelude::*;

    use super::*;

    fn digest(content: &Content) -> u128 {
        let mut hasher = Xxh3::new();
        content.hash_into(&mut hasher);
        hasher.digest128()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn content_behaves_as_a_vector_of_bytes(
            steps in prop::collection::vec((0..10_000usize, prop::option::of((1..6_000usize, 0..3u8))), 1..8),
            base in prop::option::of(1..14_000usize),
        ) {
            let mut plain = vec![1; base.unwrap_or(0)];
            let original = tempfile::tempfile()?;
            original.write_all_at(&plain, 0)?;
            let first = if base.is_some() { Content::map(&original)? } else { Content::default() };
            let mut content = first.clone();
            for (offset, write) in steps {
                digest(&content);
                if let Some((length, byte)) = write {
                    let mut changed = (0..length).filter(|at| plain.get(offset + at) != Some(&byte));
                    let first = changed.next();
                    let expected = first.map_or(0..0, |first| first..changed.next_back().unwrap_or(first) + 1);
                    prop_assert_eq!(content.changed_by(offset as u64, &vec![byte; length]), expected);
                    content.write(offset as u64, &vec![byte; length]);
                    plain.resize(plain.len().max(offset + length), 0);
                    plain[offset..offset + length].fill(byte);
                } else {
                    content.resize(offset as u64);
                    plain.resize(offset, 0);
                }
            }
            let read = |mut file: &File| {
                let mut bytes = Vec::new();
                file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
            };
            let file = tempfile::tempfile()?;
            content.store(&file)?;
            prop_assert_eq!(&read(&file)?, &plain);
            prop_assert!(content.equals(&file)?);
            prop_assert!(base.is_some() || digest(&Content::load(&file)?) == digest(&content));
            for is_known in [true, false] {
                first.store_over(&file, is_known.then_some(&content))?;
                prop_assert_eq!(read(&file)?, read(&original)?);
                content.store_over(&file, is_known.then_some(&first))?;
                prop_assert_eq!(&read(&file)?, &plain);
            }
        }
    }
}
