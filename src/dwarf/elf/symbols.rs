//! The ELF symbol tables, which name code that has no debug information.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Mutex, OnceLock, PoisonError},
};

use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolFlags, SymbolKind, elf::STT_GNU_IFUNC};

use super::sections::Elf;
use crate::dwarf::lookup::RangeMap;

/// Ends the name of what Clang makes of a function's OpenMP regions.
pub const REGION: &str = ".omp_outlined";

type Symbol = <Elf<'static> as Object<'static>>::Symbol<'static>;

pub struct Symbols {
    elf: &'static Elf<'static>,
    functions: OnceLock<RangeMap<&'static str>>,
    used: OnceLock<HashSet<&'static str>>,
    exported_data: OnceLock<HashMap<&'static str, u64>>,
    /// The names that have been looked for.
    addresses: Mutex<HashMap<String, Option<u64>>>,
}

impl Symbols {
    pub fn new(elf: &'static Elf<'static>) -> Self {
        Self {
            elf,
            functions: OnceLock::new(),
            used: OnceLock::new(),
            exported_data: OnceLock::new(),
            addresses: Mutex::default(),
        }
    }

    /// Their names are still mangled.
    pub fn functions(&self) -> &RangeMap<&'static str> {
        self.functions.get_or_init(|| {
            let all = self.elf.symbols().chain(self.elf.dynamic_symbols());
            let section = |symbol: &Symbol| self.elf.section_by_index(symbol.section_index()?).ok();
            let code_end = |symbol: &Symbol| {
                let code = section(symbol).filter(|section| section.kind() == SectionKind::Text)?;
                Some(code.address().saturating_add(code.size())).filter(|&end| symbol.address() < end)
            };
            // Assembly often gives a function neither a type nor a size. Its local labels are no functions.
            let is_bare = |it: &Symbol| it.is_global() && it.kind() == SymbolKind::Unknown && code_end(it).is_some();
            let all =
                Vec::from_iter(all.filter(|it| (it.kind() == SymbolKind::Text && !it.is_undefined()) || is_bare(it)));
            // The lowest bit marks a function as Thumb code.
            let thumb_bit = u64::from(self.elf.architecture() == object::Architecture::Arm);
            let start = |symbol: &Symbol| symbol.address() & !thumb_bit;
            let starts = BTreeSet::from_iter(all.iter().map(start));
            let size = |symbol: &Symbol| match code_end(symbol).filter(|_| symbol.size() == 0 && symbol.is_global()) {
                Some(end) => *starts.range(start(symbol) + 1..end).next().unwrap_or(&end) - start(symbol),
                None => symbol.size().max(1),
            };
            let mut functions =
                Vec::from_iter(all.iter().filter_map(|it| Some((start(it), size(it), it.name().ok()?))));
            // Of several names for one address the last is found, and the shortest is the one that people know.
            functions.sort_by_key(|&(_, _, name)| std::cmp::Reverse(name.len()));
            functions.into_iter().map(|(start, size, name)| (start..start.saturating_add(size), name)).collect()
        })
    }

    pub fn at(&self, address: u64) -> Option<&'static str> {
        self.functions().at(address).next().copied()
    }

    /// Whether the function at this address only picks, as a program starts, the routine that its name stands for.
    pub fn is_resolver(&self, address: u64) -> bool {
        let mut here = self.elf.symbols().chain(self.elf.dynamic_symbols()).filter(|it| it.address() == address);
        here.any(|it| matches!(it.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_type() == STT_GNU_IFUNC))
    }

    /// The symbols of all functions that share their code with another, by address. Weak names of C are only aliases.
    pub fn shared(&self) -> BTreeMap<u64, Vec<&'static str>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for symbol in self.elf.symbols().chain(self.elf.dynamic_symbols()) {
            let is_function = symbol.kind() == SymbolKind::Text && !symbol.is_undefined() && symbol.size() > 0;
            let name = symbol.name().ok().filter(|name| is_function && (!symbol.is_weak() || name.starts_with("_Z")));
            name.inspect(|&name| all.entry(symbol.address()).or_default().push(name));
        }
        all.retain(|_, names| names.iter().any(|name| *name != names[0]));
        all
    }

    pub fn uses(&self, function: &str) -> bool {
        let used = self.used.get_or_init(|| {
            let imported = self.elf.dynamic_symbols().filter(|symbol| symbol.is_undefined());
            let names = imported.filter_map(|symbol| symbol.name().ok()).filter(|name| !name.is_empty());
            let names: HashSet<_> = names.collect();
            if names.is_empty() { self.functions().iter().map(|(_, name)| *name).collect() } else { names }
        });
        used.contains(function)
    }

    /// Of the function or the data that the file defines under this very name. Of several local ones, none.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let search = || {
            let all = self.elf.symbols().chain(self.elf.dynamic_symbols());
            let defined = all.filter(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(name.as_bytes()));
            let (global, local): (Vec<_>, Vec<_>) = defined.partition(ObjectSymbol::is_global);
            global.first().or(local.first().filter(|_| local.len() == 1)).map(ObjectSymbol::address)
        };
        *self.addresses.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_insert_with(search)
    }

    pub fn exported_data(&self, name: &str) -> Option<u64> {
        let exported = self.exported_data.get_or_init(|| {
            let data = self.elf.dynamic_symbols().filter(|symbol| symbol.kind() == SymbolKind::Data);
            let defined = data.filter(|symbol| symbol.is_definition());
            defined.filter_map(|symbol| Some((symbol.name().ok()?, symbol.address()))).collect()
        });
        exported.get(name).copied()
    }
}

/// Whether Clang made this function for an OpenMP construct.
pub fn is_region(name: &str) -> bool {
    name.contains(REGION) || name.starts_with(".omp.") || name.starts_with(".omp_") || name.contains(".omp.reduction.")
}

/// A function's name without its parameter list. A compiler's suffix, such as `._omp_fn.0`, stays.
pub fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let (stem, suffix) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp =
        stem.starts_with("_Z").then(|| cpp_demangle::Symbol::new(stem).ok()?.demangle_with_options(&options).ok());
    cpp.flatten().map_or_else(|| symbol.to_owned(), |name| name + suffix)
}
