//! Where a program can enter a sweep's code. Only those places need a breakpoint, of which a board has few.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;

use super::{
    encoding::{self, FileCode},
    places::LoadedModule,
};
use crate::{
    arch::{
        Flow,
        target::{Class, Decoded},
    },
    config::Population,
    dwarf::Module,
    site::{SweptCode, complement, overlaps},
};

/// With one of these, control comes back into a function elsewhere than behind an open call.
const NON_LOCAL_JUMPS: [&str; 8] = [
    "_Unwind_Resume",
    "__gxx_personality_v0",
    "setjmp",
    "_setjmp",
    "sigsetjmp",
    "__sigsetjmp",
    "getcontext",
    "swapcontext",
];

/// One file's share of a sweep, in the file's addresses.
#[derive(Default)]
pub struct Swept {
    /// Ascending.
    pub code: Vec<Range<u64>>,
    /// Without the return addresses of its calls, which need a breakpoint only while the call is open.
    pub entries: BTreeSet<u64>,
}

pub struct SweptEntries {
    code: SweptCode,
    /// By the module's address, since each run asks again.
    known: Mutex<BTreeMap<usize, Arc<Swept>>>,
}

impl SweptEntries {
    pub fn new(population: &Population) -> Result<Self> {
        Ok(Self { code: SweptCode::new(population)?, known: Mutex::default() })
    }

    pub fn of(&self, file: &LoadedModule) -> Result<Arc<Swept>> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let key = std::ptr::from_ref(file.module).addr();
        if let Some(swept) = known.get(&key) {
            return Ok(swept.clone());
        }
        let mut swept = Swept::default();
        let code = self.code.in_module(file.module, file.is_system_library);
        if !code.is_empty() {
            // An assembler's debug information has the Thumb bit in its addresses.
            let unit = encoding::of(file.module)?.shortest() as u64;
            swept.code = code.iter().map(|range| range.start / unit * unit..range.end / unit * unit).collect();
            let search = Search { module: file.module, code: FileCode::new(file.module, &swept.code)?, swept: &swept };
            swept.entries = &search.by_own_shape() | &search.by_other_code();
        }
        Ok(known.entry(key).or_insert(swept.into()).clone())
    }
}

impl Swept {
    pub fn covers(&self, address: u64) -> bool {
        let range = self.code.get(self.code.partition_point(|range| range.end <= address));
        range.is_some_and(|range| range.contains(&address))
    }
}

struct Search<'a> {
    module: &'static Module,
    code: FileCode,
    swept: &'a Swept,
}

impl Search<'_> {
    /// The starts of its ranges and functions, and what none of its own instructions leads to.
    fn by_own_shape(&self) -> BTreeSet<u64> {
        let jumps_back_in = NON_LOCAL_JUMPS.iter().any(|function| self.module.uses(function));
        let all = self.swept.code.iter().flat_map(|range| self.code.instructions(range.clone()));
        let targets = BTreeSet::from_iter(all.filter_map(|instruction| instruction.target()));
        let mut entries = BTreeSet::new();
        for range in &self.swept.code {
            entries.extend(self.code.instructions(range.clone()).next().map(|first| first.address));
            let mut is_cut_off = false;
            for instruction in self.code.instructions(range.clone()) {
                let Decoded { address, flow, class, .. } = instruction;
                let is_padding = class == Class::NoOperation;
                let starts_function = self.module.function_code(address).is_some_and(|code| code.start == address);
                if starts_function || (is_cut_off && !is_padding && (jumps_back_in || !targets.contains(&address))) {
                    entries.insert(address);
                }
                if jumps_back_in && instruction.is_call() && self.swept.covers(instruction.end()) {
                    entries.insert(instruction.end());
                }
                is_cut_off = (is_cut_off && is_padding)
                    || matches!(flow, Flow::Jump(_) | Flow::Return)
                    || class == Class::IndirectJump;
            }
        }
        entries
    }

    /// Where the rest of the file jumps into it, as the function does that it is inlined into.
    fn by_other_code(&self) -> BTreeSet<u64> {
        let others = complement(self.swept.code.clone());
        let mut entries = BTreeSet::new();
        for function in self.module.code_of(false, |_| true) {
            let mut has_jump_table = false;
            for instruction in overlaps(function.clone(), &others).flat_map(|range| self.code.instructions(range)) {
                entries.extend(instruction.target().filter(|&target| self.swept.covers(target)));
                has_jump_table |= instruction.class == Class::IndirectJump;
            }
            if has_jump_table {
                let inlined = overlaps(function, &self.swept.code).flat_map(|range| self.code.instructions(range));
                entries.extend(inlined.map(|instruction| instruction.address));
            }
        }
        entries
    }
}
