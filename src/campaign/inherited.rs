//! What runs get from this machine and this shell: stores it, restores it where it can, and names what differs.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use procfs::{CpuInfo, Current};

use super::{environment, host, library_cache, needs::USUAL_BLOCK_BYTES, pins, request::Request, variables};
use crate::{
    engine::inherited::{self, LIBRARY_CACHE, Variables},
    store::record::{Inherited, Section, Start},
    text::printable,
    workspace::{BlockSizes, Relocation},
};

/// Those by which glibc picks its string and mathematical functions, as `/proc/cpuinfo` names them.
const CPU_FEATURES: [&str; 19] = [
    "ssse3", "sse4_1", "sse4_2", "avx", "avx2", "fma", "fma4", "bmi2", "movbe", "erms", "fsrm", "rtm", "xsavec",
    "avx512f", "avx512vl", "avx512bw", "avx_vnni", "sve", "mops",
];
/// Real caches have a few hundred kilobytes.
const LONGEST_CACHE: u64 = 1 << 30;

/// For a start whose runs are about to begin.
pub fn describe(sections: &[Section], request: &Request) -> Result<Inherited> {
    let moved = Relocation::current();
    let hashed = |seen: PathBuf| Some((seen.clone(), pins::sha256(&moved.real(&seen)).ok()?));
    let configuration =
        request.conf.as_ref().and_then(|path| path.canonicalize().ok()).filter(|path| path.to_str().is_some());
    Ok(Inherited {
        variables: variables::describe(&inherited::variables(), sections),
        libraries: sections.iter().flat_map(libraries_of).cloned().filter_map(hashed).collect(),
        library_cache_bytes: inherited::library_cache_bytes(),
        stack_limit: Some(getrlimit(Resource::RLIMIT_STACK)?.0).filter(|&limit| limit != RLIM_INFINITY),
        private_block_bytes: private_block_bytes(),
        kernel_mapping_bytes: inherited::kernel_mapping_bytes(),
        cpu_features: cpu_features(),
        logs: request.logs.canonicalize().unwrap_or(request.logs.clone()).to_string_lossy().as_ref().into(),
        configuration: configuration.and_then(|path| hashed(moved.seen(&path))).into_iter().collect(),
    })
}

fn libraries_of(section: &Section) -> impl Iterator<Item = &PathBuf> {
    section.needs.iter().flat_map(|needs| &needs.libraries)
}

fn private_block_bytes() -> u64 {
    env::temp_dir().metadata().map_or(USUAL_BLOCK_BYTES, |folder| folder.blksize())
}

fn cpu_features() -> Vec<String> {
    let info = CpuInfo::current().ok();
    let flags = info.as_ref().and_then(|info| info.get_field(0, "flags").or(info.get_field(0, "Features")));
    let has = |feature: &&str| flags.unwrap_or_default().split(' ').any(|flag| flag == *feature);
    CPU_FEATURES.into_iter().filter(has).map(str::to_owned).collect()
}

/// Where the system keeps a library in another folder than the campaign's did, runs see it in the old one.
pub fn find_libraries(sections: &[&Section], relocation: &mut Relocation) {
    let needs = sections.iter().filter_map(|section| section.needs.as_ref());
    let mut ours = None;
    for needs in needs {
        for entry in &needs.cached_libraries {
            if relocation.follow(&entry.path).exists() {
                continue;
            }
            let ours = ours.get_or_insert_with(|| library_cache::read(LIBRARY_CACHE.as_ref()));
            let same = ours.iter().find(|ours| (&ours.name, ours.flags) == (&entry.name, entry.flags));
            if let Some(real) = same.and_then(|same| same.path.canonicalize().ok()) {
                let stored = needs.libraries.iter().filter(|path| path.file_name() == real.file_name());
                let lost = Vec::from_iter(stored.filter(|path| !relocation.follow(path).exists()));
                lost.into_iter().for_each(|seen| relocation.add(seen, &real));
                relocation.add(&without_links(&entry.path), &real);
            }
        }
    }
}

/// For a path that is not all there.
fn without_links(path: &Path) -> PathBuf {
    let real = path.ancestors().find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    real.unwrap_or_else(|| path.to_owned())
}

/// Shows runs a cache that leads to the campaign's libraries, and has `bytes` if those are given.
pub fn restore_library_cache(
    sections: &[&Section],
    bytes: Option<u64>,
    relocation: &mut Relocation,
    scratch: &Path,
) -> Result<()> {
    let ours = library_cache::read(LIBRARY_CACHE.as_ref());
    let needed = || sections.iter().filter_map(|section| section.needs.as_ref()).map(|needs| &needs.cached_libraries);
    let has_length = bytes.is_none_or(|bytes| fs::metadata(LIBRARY_CACHE).is_ok_and(|cache| cache.len() == bytes));
    if has_length && needed().flatten().all(|entry| ours.contains(entry)) {
        return Ok(());
    }
    let mut entries = Vec::from_iter(needed().flatten().cloned());
    entries.sort_by(|one, other| library_cache::order(&one.name, &other.name));
    entries.dedup();
    let cache = scratch.join("ld.so.cache");
    let text = library_cache::text(&entries, bytes.unwrap_or(0).min(LONGEST_CACHE) as usize);
    fs::write(&cache, text).with_context(|| format!("cannot write {}", cache.display()))?;
    relocation.add(LIBRARY_CACHE.as_ref(), &cache);
    Ok(())
}

/// The limit decides where libraries load. Gives what is wrong if this user may not have it.
pub fn restore_stack_limit(then: &Inherited) -> Result<Option<String>> {
    let (_, most) = getrlimit(Resource::RLIMIT_STACK)?;
    let wanted = then.stack_limit.unwrap_or(RLIM_INFINITY);
    setrlimit(Resource::RLIMIT_STACK, wanted.min(most), most)?;
    let shown = then.stack_limit.map_or("unlimited".to_owned(), |bytes| (bytes >> 10).to_string());
    Ok((wanted > most)
        .then(|| format!("the campaign had `ulimit -s {shown}`, and the hard limit here is {}", most >> 10)))
}

/// `real` is the section with its real paths.
pub fn restore_block_sizes(then: &Inherited, stored: &Section, real: &Section, piped_input: Option<&Path>) {
    let Some(needs) = &stored.needs else { return };
    let moved = Relocation::current();
    let stdin = real.settings.launch.as_ref().and_then(|launch| launch.stdin.as_deref());
    let files = real.programs.keys().chain(real.inputs.keys()).map(PathBuf::as_path).chain(stdin);
    let of_files = files.filter_map(|path| path.canonicalize().ok()).map(|path| {
        let bytes = needs.block_bytes.get(&moved.seen(&path)).copied();
        (path, bytes.unwrap_or(USUAL_BLOCK_BYTES))
    });
    let of_piped = piped_input.and_then(|path| Some((path.canonicalize().ok()?, then.private_block_bytes)));
    let differs = |(path, bytes): &(PathBuf, u64)| path.metadata().is_ok_and(|file| file.blksize() != *bytes);
    let of_private_files = Some(then.private_block_bytes).filter(|&bytes| bytes != private_block_bytes());
    BlockSizes { of_real_files: of_files.chain(of_piped).filter(differs).collect(), of_private_files }.install();
}

/// Those of `variables` that a section's files name, with their fingerprints. It has its real paths.
pub fn named_variables(real: &Section, variables: &Variables) -> Result<BTreeMap<String, String>> {
    environment::named_in(
        real.programs.keys().chain(real.inputs.keys()).chain(libraries_of(real)),
        variables,
        &real.settings,
    )
}

/// A clause for those that the program names, and that are not in `variables` as the campaign had them.
pub fn differing_variables(real: &Section, variables: &Variables) -> Result<Option<String>> {
    let Some(then) = &real.environment else { return Ok(None) };
    let now = named_variables(real, variables)?;
    // The campaign also searched system files that it does not list.
    let is_same = |name: &String| match (then.get(name), variables.iter().find(|(other, _)| other == name.as_str())) {
        (Some(then), Some((_, value))) => *then == environment::fingerprint(name, value),
        _ => false,
    };
    let names: BTreeSet<_> =
        then.keys().chain(now.keys()).filter(|name| !is_same(name)).map(|name| printable(name)).collect();
    let names = Vec::from_iter(names).join(", ");
    Ok((!names.is_empty()).then(|| {
        format!("the program names {names}, which had another value in the campaign; only a hash or a length is stored")
    }))
}

/// A clause for the system libraries of these sections that are not the ones of that start.
pub fn differing_libraries(then: &Start, sections: &[&Section]) -> Option<String> {
    let hashes = &then.inherited.as_ref()?.libraries;
    let moved = Relocation::current();
    let difference = |path: &PathBuf| match pins::sha256(&moved.follow(path)) {
        Ok(sha256) => hashes.get(path).filter(|then| **then != sha256).map(|_| printable(&path.to_string_lossy())),
        Err(_) => Some(format!("{} (not here)", printable(&path.to_string_lossy()))),
    };
    let paths: BTreeSet<_> = sections.iter().flat_map(|section| libraries_of(section)).collect();
    let differing = Vec::from_iter(paths.into_iter().filter_map(difference)).join(", ");
    (!differing.is_empty()).then(|| format!("these libraries differ from the campaign's: {differing}"))
}

/// A clause for a processor on which the C library may pick other routines.
pub fn differing_processor(then: &Start) -> Option<String> {
    let (old, new) = (printable(&then.host.cpu), host::start().host.cpu);
    let ours = cpu_features();
    let theirs = then.inherited.as_ref().map_or(&ours, |inherited| &inherited.cpu_features);
    let lost = theirs
        .iter()
        .filter(|feature| !ours.contains(feature))
        .map(|feature| format!(", without {}", printable(feature)));
    let gained = ours.iter().filter(|feature| !theirs.contains(feature)).map(|feature| format!(", with {feature}"));
    let features: String = lost.chain(gained).collect();
    (old != new || !features.is_empty()).then(|| {
        format!("the processor differs, so the C library may pick other routines: it was {old}, and is {new}{features}")
    })
}
