//! Where the breakpoint goes that counts hits.

use anyhow::{Context, Result, bail, ensure};

use super::encoding::FileCode;
use crate::{arch::target::Class, config::Place, dwarf::Module};

/// An executable or a library, in one run.
#[derive(Clone, Copy)]
pub struct LoadedModule {
    pub module: &'static Module,
    pub bias: u64,
    pub is_executable: bool,
    pub is_system_library: bool,
}

/// An address that stays the same wherever its file is loaded.
#[derive(Clone, Copy)]
pub struct InFile {
    pub module: &'static Module,
    pub address: u64,
}

impl InFile {
    /// `None` while its file is not loaded.
    pub fn in_process(self, files: &[LoadedModule]) -> Option<u64> {
        let file = files.iter().find(|file| std::ptr::eq(file.module, self.module))?;
        Some(self.address.wrapping_add(file.bias))
    }
}

#[derive(Clone)]
pub enum Location {
    /// As `-break-insert` takes it.
    Named(String),
    Exact(Exact),
}

/// One instruction. GDB would neither add a file's bias to its address, nor see that it begins none.
#[derive(Clone)]
pub enum Exact {
    Offset(String, u64),
    InExecutable(u64),
    /// A run has been seen to execute it.
    Executed(InFile),
}

impl Exact {
    /// In a process with these files. `None` if a library that is yet to come may have it.
    pub fn address(&self, files: &[LoadedModule]) -> Result<Option<u64>> {
        let (place, file, address, function) = match *self {
            Self::Executed(instruction) => return Ok(instruction.in_process(files)),
            Self::InExecutable(address) => {
                let file = files.iter().find(|file| file.is_executable);
                let file =
                    file.context("injectAt needs the program's file; give GDB a copy on this machine with `file`")?;
                (Place::Address(address), file, address, address)
            }
            Self::Offset(ref name, offset) => {
                let starts = files.iter().map(|file| (file, file.module.function_starts(name)));
                let Some((file, mut starts)) = starts.into_iter().find(|(_, starts)| !starts.is_empty()) else {
                    return Ok(None);
                };
                starts.sort_unstable();
                starts.dedup();
                let place = Place::Offset(name.clone(), offset);
                let [start] = starts[..] else {
                    bail!(
                        "injectAt = {place} is in {} functions; write *ADDRESS, as `objdump -d` shows it",
                        starts.len()
                    )
                };
                (place, file, start.saturating_add(offset), start)
            }
        };
        check_start(&place, file.module, address, function)?;
        Ok(Some(address.wrapping_add(file.bias)))
    }
}

/// A breakpoint inside an instruction would be a fault of its own. `function` is an address of the one that should hold it.
fn check_start(place: &Place, module: &'static Module, address: u64, function: u64) -> Result<()> {
    let code = module.function_code(function).with_context(|| {
        format!("injectAt = {place} lies in no function of the program; give an address as `objdump -d` shows it")
    })?;
    let length = code.end - code.start;
    ensure!(code.contains(&address), "injectAt = {place} lies past the function's {length} bytes; lower the offset");
    let file = FileCode::new(module, std::slice::from_ref(&code))?;
    let leading = Vec::from_iter(file.instructions(code).take_while(|instruction| instruction.address <= address));
    let around = leading.last().filter(|last| address < last.end());
    let around = around.with_context(|| format!("injectAt = {place} lies in no code; choose another place"))?;
    ensure!(
        around.address == address,
        "injectAt = {place} lies inside an instruction; write {}, where that begins",
        module.place_name(around.address)
    );
    let mut latest_first = leading.iter().rev().zip(0..=4).skip(1);
    if let Some((it, _)) = latest_first.find(|(it, back)| matches!(it.class, Class::IfThen(count) if count >= *back)) {
        bail!(
            "injectAt = {place} lies in an IT block, where GDB sets no breakpoint; write {}",
            module.place_name(it.address)
        );
    }
    let problem = match around.class {
        // While one thread waits in the call, the others would pass it uncounted.
        Class::EntersKernel => "the instruction of a system call",
        Class::Repeated => "a repeated instruction, each round of which GDB would count as a hit",
        _ => return Ok(()),
    };
    bail!("injectAt = {place} is {problem}; choose the one before or after it")
}
