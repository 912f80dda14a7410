//! The code that a sweep covers, and what an undisturbed run executes of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;

use super::{
    filter::{Matcher, Subject},
    ranges::{complement, overlaps, union},
    register::INLINED_FRAMES,
    selector::Selector,
    stopped::Stopped,
};
use crate::{
    config::Population,
    doubt::Doubt,
    dwarf::Module,
    fault::Executed,
    text::{first_few, printable},
};

const LISTED: usize = 8;

/// The instructions of the chosen functions, with what is inlined into them, and wherever they are inlined themselves.
pub struct SweptCode {
    functions: Matcher,
    system_libraries: bool,
    /// By the module's address, since each run asks again.
    known: Mutex<BTreeMap<usize, Arc<[Range<u64>]>>>,
}

impl SweptCode {
    pub fn new(population: &Population) -> Result<Self> {
        let functions = Matcher::new(Subject::Functions, &population.functions)?;
        Ok(Self { functions, system_libraries: population.system_libraries, known: Mutex::default() })
    }

    /// Addresses of the file, ascending. Each range begins with an instruction.
    pub fn in_module(&self, module: &'static Module, is_system_library: bool) -> Arc<[Range<u64>]> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.entry(std::ptr::from_ref(module).addr());
        found.or_insert_with(|| self.search(module, is_system_library).into()).clone()
    }

    fn search(&self, module: &'static Module, is_system_library: bool) -> Vec<Range<u64>> {
        let functions = &self.functions;
        let chosen = match is_system_library {
            true if !(self.system_libraries && functions.has_only()) => return vec![],
            false if !functions.has_only() => module.own_code(),
            _ => module.code_of(!is_system_library, |name| functions.admits(Some(name))),
        };
        let skipped =
            functions.has_skip().then(|| module.code_of(!is_system_library, |name| functions.skips(Some(name))));
        let kept = complement(skipped.unwrap_or_default());
        union(chosen).into_iter().flat_map(|range| overlaps(range, &kept)).collect()
    }
}

/// What an undisturbed run executes of that code.
#[derive(Default)]
pub struct Listing {
    pub executed: Vec<Executed>,
    places: BTreeSet<u64>,
    functions: BTreeSet<String>,
    callees: BTreeSet<String>,
    /// The variables that lead through a pointer.
    pointers: BTreeSet<String>,
}

impl Listing {
    /// At each hit.
    pub fn add(&mut self, selector: &Selector, program: &mut impl Stopped, thread: u32) -> Result<()> {
        let executed = selector.count(program, thread)?;
        self.executed.push(executed);
        if self.places.insert(executed.place) {
            let frames = program.innermost_frames(thread, INLINED_FRAMES)?;
            let here = frames.iter().take_while(|frame| frame.pc == frames[0].pc);
            self.functions.extend(here.filter_map(|frame| frame.function.clone()));
            if let Some(pc) = frames.first().map(|frame| frame.pc)
                && let Some((module, bias)) = program.module_at(thread, pc)
            {
                self.functions.extend(module.symbol_names_at(pc.wrapping_sub(bias)));
            }
            self.callees.extend(program.instructions(thread, 1)?.pop().and_then(|instruction| instruction.callee));
            self.pointers.extend(selector.followed_pointers(program, thread)?);
        }
        Ok(())
    }

    /// Ascending.
    pub fn unswept_callees(&self, population: &Population) -> Result<Vec<String>> {
        let functions = Matcher::new(Subject::Functions, &population.functions)?;
        Ok(self.callees.difference(&self.functions).filter(|name| !functions.admits(Some(name))).cloned().collect())
    }

    /// What a user might take to be covered, and is not.
    pub fn doubts(&self, population: &Population) -> Result<Vec<Doubt>> {
        let functions = Matcher::new(Subject::Functions, &population.functions)?;
        let unswept = self.unswept_callees(population)?;
        let idle = functions.idle_patterns(&Vec::from_iter(self.functions.iter().cloned()))?;
        let unswept = (!unswept.is_empty()).then(|| {
            let names = printable(&first_few(&unswept, LISTED));
            Doubt::new("unswept-callees", format!("the swept code leads to {names}, which onlyFunctions leaves out"))
        });
        let idle = (!idle.is_empty()).then(|| {
            let patterns = printable(&first_few(&idle, LISTED));
            let text = format!("an undisturbed run executes nothing of {patterns}, so no first fault lands there. Where the C library picks \
                 a routine for the processor, as for memcmp, link statically and name its variants, as in __memcmp_*");
            Doubt::new("unexecuted-functions", text)
        });
        let pointers = (!self.pointers.is_empty()).then(|| {
            let names = printable(&first_few(&Vec::from_iter(&self.pointers), LISTED));
            let text = format!(
                "of an array that {names} may point to, only the first element is swept; add the function that declares it \
                 to onlyFunctions, or sweep faultSite = operand"
            );
            Doubt::new("first-elements", text)
        });
        Ok(unswept.into_iter().chain(idle).chain(pointers).collect())
    }
}
