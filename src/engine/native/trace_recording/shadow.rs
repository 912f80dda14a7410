//! Which bytes a translated run has touched since the last landmark, and which of them it read before it wrote them.

use std::{ops::Range, sync::Arc};

use anyhow::{Result, ensure};
use procfs::process::{MMapPath, MemoryMap};

use super::translated_run::TranslatedRun;
use crate::{
    arch::{SHADOW_BYTES, Translator},
    engine::native::{
        golden_trace::{Bytes, PAGE},
        inspect::resident,
    },
    tracer::Memory,
};

const PAGES_A_READ: usize = 256;
const TOUCHED: u64 = Translator::PLANES[0];
const READ_FIRST: u64 = Translator::PLANES[1];

pub struct PageAccesses {
    /// Modulo the shadow's size.
    pub address: u64,
    pub touched: Arc<Bytes>,
    pub read_first: Arc<Bytes>,
    /// The bytes that hold copies of registers, by their offsets, with their labels.
    pub copies: Vec<(usize, u8)>,
    /// Those of the copies that were used.
    pub used_labels: u8,
}

/// For what the kernel reads.
pub fn mark_read(memory: &Memory, bytes: &Range<u64>) -> Result<()> {
    let (offset, length) = place(bytes)?;
    let mut read_first = memory.read_some(READ_FIRST + offset, length);
    read_first.iter_mut().zip(memory.read_some(TOUCHED + offset, length)).for_each(|(read, touched)| *read |= !touched);
    memory.write(READ_FIRST + offset, &read_first)?;
    mark_written(memory, bytes)
}

pub fn mark_written(memory: &Memory, bytes: &Range<u64>) -> Result<()> {
    let (offset, length) = place(bytes)?;
    Ok(memory.write(TOUCHED + offset, &vec![u8::MAX; length])?)
}

fn place(bytes: &Range<u64>) -> Result<(u64, usize)> {
    let (offset, length) = (bytes.start % SHADOW_BYTES, bytes.end - bytes.start);
    ensure!(length <= SHADOW_BYTES - offset, "has more memory than can be traced");
    Ok((offset, length as usize))
}

pub fn is_read_first(memory: &Memory, bytes: &Range<u64>) -> Result<bool> {
    let (offset, length) = place(bytes)?;
    Ok(memory.read_some(READ_FIRST + offset, length).iter().any(|byte| *byte != 0))
}

/// A write to one of two bytes that shared their shadow would hide a read of the other.
pub fn ensure_unambiguous(mappings: &[MemoryMap]) -> Result<()> {
    let used = mappings.iter().filter(|map| map.pathname != MMapPath::Vsyscall);
    let mut places: Vec<_> = used.map(|map| place(&(map.address.0..map.address.1))).collect::<Result<_>>()?;
    places.sort();
    ensure!(places.windows(2).all(|it| it[0].0 + it[0].1 as u64 <= it[1].0), "has more memory than can be traced");
    Ok(())
}

/// Of a stopped run.
pub fn read(traced: &TranslatedRun) -> Result<Vec<PageAccesses>> {
    let mut pages = vec![];
    let (none, all) = (Arc::new([0; PAGE / 8]), Arc::new([u8::MAX; PAGE / 8]));
    let shared =
        |bytes: Bytes| [&none, &all].into_iter().find(|it| ***it == bytes).cloned().unwrap_or_else(|| bytes.into());
    let mut planes = [vec![0; PAGES_A_READ * PAGE], vec![0; PAGES_A_READ * PAGE]];
    for span in resident::pages(traced.tid, std::slice::from_ref(&(TOUCHED..TOUCHED + SHADOW_BYTES)))? {
        for start in span.clone().step_by(PAGES_A_READ * PAGE) {
            let length = ((span.end - start) as usize).min(PAGES_A_READ * PAGE);
            let [touched, read_first] = planes.each_mut().map(|plane| &mut plane[..length]);
            traced.memory.read(start, touched)?;
            traced.memory.read(start - TOUCHED + READ_FIRST, read_first)?;
            let addresses = (start - TOUCHED..).step_by(PAGE);
            for (address, (touched, read_first)) in addresses.zip(touched.chunks(PAGE).zip(read_first.chunks(PAGE))) {
                pages.push(PageAccesses {
                    address,
                    touched: shared(bits(touched)),
                    read_first: shared(bits(read_first)),
                    copies: labelled(touched).map(|(offset, byte)| (offset, !byte)).collect(),
                    used_labels: labelled(read_first).fold(0, |all, (_, byte)| all | byte),
                });
            }
        }
    }
    Ok(pages)
}

pub fn clear(traced: &mut TranslatedRun) -> Result<()> {
    let remote = traced.run.tasks.remote(traced.tid)?;
    let clear = |plane| remote.call(libc::SYS_madvise, &[plane, SHADOW_BYTES, libc::MADV_DONTNEED as u64]).map(drop);
    Translator::PLANES.into_iter().try_for_each(clear)
}

/// The bytes that are neither all clear nor all set, with their offsets.
fn labelled(page: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let is_labelled = |byte: &u8| byte.wrapping_add(1) > 1;
    // Without a branch, this looks at many bytes at once.
    let has_any = page.iter().fold(false, |any, byte| any | is_labelled(byte));
    page.iter().copied().enumerate().take(if has_any { PAGE } else { 0 }).filter(move |(_, byte)| is_labelled(byte))
}

fn bits(page: &[u8]) -> Bytes {
    let words: &[[u8; 8]] = page.as_chunks().0;
    // The product gathers the lowest bit of each byte in the highest byte.
    let gather = |word: u64| ((word & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    std::array::from_fn(|index| gather(u64::from_le_bytes(words[index])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_has_its_own_bit() {
        for byte in [0, 1, 7, 8, 13, PAGE - 1] {
            let mut page = [0; PAGE];
            page[byte] = u8::MAX;
            let mut expected = [0; PAGE / 8];
            expected[byte / 8] = 1 << (byte % 8);
            assert_eq!(bits(&page), expected);
        }
    }
}
