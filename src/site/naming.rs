//! What each byte of a process is named after.

use std::{cell::OnceCell, collections::HashMap, ops::Range};

use anyhow::Result;

use super::{
    ranges::first_owners,
    stopped::{NamedMemory, NamedRange, Sought, Stopped},
};
use crate::sys::interrupt;

pub struct Naming<V> {
    pub memory: Box<dyn NamedMemory<V>>,
    extents: Vec<(Range<u64>, usize)>,
    owners: OnceCell<Vec<(Range<u64>, usize)>>,
}

impl<V> Naming<V> {
    pub fn search(program: &mut impl Stopped<Value = V>, process: u32, sought: Sought) -> Result<Self> {
        let memory = program.named_memory(process, sought)?;
        Ok(Self { extents: memory.extents(), memory, owners: OnceCell::new() })
    }

    /// They may overlap.
    pub fn bytes(&self) -> Vec<Range<u64>> {
        self.extents.iter().map(|(bytes, _)| bytes.clone()).collect()
    }

    /// Those that pass a test of their holder's type, each with its index.
    pub fn of_type(&self, mut test: impl FnMut(&NamedRange<V>) -> Result<bool>) -> Result<Vec<(Range<u64>, usize)>> {
        let mut answers = HashMap::new();
        let mut passed = vec![];
        for (index, (bytes, kind)) in self.extents.iter().enumerate() {
            if !answers.contains_key(kind) {
                interrupt::check()?;
                answers.insert(kind, test(&self.memory.named_range(index))?);
            }
            passed.extend(answers[kind].then(|| (bytes.clone(), index)));
        }
        Ok(passed)
    }

    /// Ascending and apart, each with the index of its best name.
    pub fn owners(&self) -> &[(Range<u64>, usize)] {
        self.owners.get_or_init(|| first_owners(self.extents.iter().map(|(bytes, _)| bytes.clone())))
    }

    pub fn at(&self, address: u64) -> Option<NamedRange<V>> {
        let owners = self.owners();
        let (bytes, index) = owners.get(owners.partition_point(|(bytes, _)| bytes.end <= address))?;
        bytes.contains(&address).then(|| self.memory.named_range(*index))
    }
}
