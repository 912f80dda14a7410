//! A run's memory at one moment. Images share the pages that did not change between them.

use std::{
    collections::BTreeMap,
    fs::File,
    ops::Range,
    sync::{Arc, LazyLock},
};

use anyhow::Result;
use procfs::process::{MMapPath, MemoryMap};

use super::translated_run::TranslatedRun;
use crate::{
    arch::SHADOW_BYTES,
    engine::native::{
        golden_trace::{PAGE, Page, copied_pages},
        inspect::resident,
    },
};

static ZEROS: LazyLock<Arc<Page>> = LazyLock::new(|| Arc::new([0; PAGE]));

#[derive(Default)]
pub struct MemoryImage {
    /// Those that the process has a copy of.
    pages: BTreeMap<u64, Arc<Page>>,
    /// Each with whether it is of a file.
    mappings: Vec<(Range<u64>, bool)>,
    /// What it takes beside the image before it.
    pub new_bytes: u64,
}

pub enum Content {
    Known(Arc<Page>),
    /// Whatever its file holds.
    OfFile,
}

impl MemoryImage {
    pub fn of(traced: &TranslatedRun, earlier: &Self) -> Result<Self> {
        let is_readable = |map: &&MemoryMap| match &map.pathname {
            MMapPath::Other(name) => !name.starts_with("vvar"),
            name => ![MMapPath::Vdso, MMapPath::Vvar, MMapPath::Vsyscall].contains(name),
        };
        let maps = traced.mappings.iter().filter(is_readable);
        let mappings = Vec::from_iter(maps.map(|map| (map.address.0..map.address.1, map.inode != 0)));
        let addresses = Vec::from_iter(mappings.iter().map(|(addresses, _)| addresses.clone()));
        let mut image = Self { mappings, ..Self::default() };
        let pagemap = File::open(traced.tid.proc("pagemap"))?;
        let mut page = [0; PAGE];
        for span in resident::pages(traced.tid, &addresses)? {
            for address in copied_pages(&pagemap, span)? {
                traced.memory.read(address, &mut page)?;
                let known = [earlier.pages.get(&address), Some(&ZEROS)].into_iter().flatten().find(|it| ***it == page);
                image.new_bytes += if known.is_some() { 64 } else { PAGE as u64 };
                image.pages.insert(address, known.cloned().unwrap_or_else(|| page.into()));
            }
        }
        Ok(image)
    }

    /// The page with this address in the shadow. `None` if there is none.
    pub fn find(&self, in_shadow: u64) -> Option<(u64, Content)> {
        let within = |(addresses, is_of_file): &(Range<u64>, bool)| {
            let address = addresses.start / SHADOW_BYTES * SHADOW_BYTES + in_shadow;
            addresses.contains(&address).then_some((address, *is_of_file))
        };
        let (address, is_of_file) = self.mappings.iter().find_map(within)?;
        let page = self.pages.get(&address).or((!is_of_file).then_some(&ZEROS));
        Some((address, page.cloned().map_or(Content::OfFile, Content::Known)))
    }
}
