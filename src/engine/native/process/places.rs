//! The instructions whose executions are counted as hits.

use std::{ops::Range, sync::Arc};

use anyhow::{Result, bail, ensure};

use crate::{
    arch::{Instruction, SYSCALL},
    config::{Place, Settings},
    dwarf::Loaded,
    site::SweptCode,
};

#[derive(Clone)]
pub enum Places {
    /// `injectAt`.
    At(Place),
    Swept(Arc<SweptCode>),
}

impl Places {
    pub fn of(settings: &Settings) -> Result<Option<Self>> {
        Ok(match settings.is_sweep {
            true => Some(Self::Swept(SweptCode::new(&settings.population)?.into())),
            false => settings.inject_at.clone().map(Self::At),
        })
    }

    /// Where their instructions begin in a process with these modules, and the code in which every address counts.
    pub(super) fn find(&self, modules: &[Loaded]) -> Result<(Vec<u64>, Vec<Range<u64>>)> {
        let (mut starts, mut swept) = (vec![], vec![]);
        for loaded in modules {
            let in_process = |address: u64| address.wrapping_add(loaded.bias);
            match self {
                // Searching a system library's symbols is slow, and a program's own names come first.
                Self::At(_) if loaded.is_system_library && !starts.is_empty() => {}
                Self::At(place) => starts.extend(addresses(place, loaded)?),
                Self::Swept(code) => {
                    for range in code.in_module(loaded.module, loaded.is_system_library).iter() {
                        starts.extend(instruction_starts(loaded, range.clone()).map(in_process));
                        swept.push(in_process(range.start)..in_process(range.end));
                    }
                }
            }
        }
        swept.sort_by_key(|range| range.start);
        Ok((starts, swept))
    }
}

fn addresses(place: &Place, loaded: &Loaded) -> Result<Vec<u64>> {
    let exact = |address: u64, function| {
        check_start(place, loaded, address, function).map(|()| address.wrapping_add(loaded.bias))
    };
    let found = match place {
        Place::Function(_) | Place::Line(..) => loaded.breakpoints(&place.to_string()),
        Place::Offset(function, offset) => {
            let starts = loaded.module.function_starts(function).into_iter();
            starts.map(|start| exact(start.saturating_add(*offset), Some(start))).collect::<Result<_>>()?
        }
        Place::Address(address) if loaded.is_executable => vec![exact(*address, None)?],
        Place::Address(_) => vec![],
    };
    for start in found.iter().map(|address| address.wrapping_sub(loaded.bias)) {
        // While one thread waits in the call, the others would pass it uncounted.
        ensure!(
            loaded.module.code(start..start.saturating_add(SYSCALL.len() as u64)) != Some(SYSCALL),
            "injectAt = {place} begins with the instruction of a system call; choose the line before or after it"
        );
    }
    Ok(found)
}

/// A trap inside an instruction would be a fault of its own. `function` is where the function begins that should hold it.
fn check_start(place: &Place, loaded: &Loaded, address: u64, function: Option<u64>) -> Result<()> {
    let Some(code) = loaded.module.function_code(function.unwrap_or(address)) else {
        bail!(
            "injectAt = {place} lies in no function of {}; give an address as `objdump -d` shows it",
            loaded.path.display()
        );
    };
    let length = code.end - code.start;
    ensure!(code.contains(&address), "injectAt = {place} lies past the function's {length} bytes; lower the offset");
    let before = instruction_starts(loaded, code).take_while(|&start| start <= address).last().unwrap_or(address);
    ensure!(
        before == address,
        "injectAt = {place} lies inside an instruction; write {}, where that begins",
        loaded.module.place_name(before)
    );
    Ok(())
}

/// Addresses of the file. They end before any bytes that are no instruction.
fn instruction_starts(loaded: &Loaded, code: Range<u64>) -> impl Iterator<Item = u64> {
    let bytes = loaded.module.code(code.clone()).unwrap_or_default();
    let decode = move |address: u64| {
        Some((address, Instruction::decode(bytes.get((address - code.start) as usize..)?, address)?))
    };
    std::iter::successors(decode(code.start), move |(_, last)| decode(last.end())).map(|(address, _)| address)
}
