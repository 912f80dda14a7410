//! Damaged programs give less information, never a panic or an endless loop.

use std::{fs, os::unix::fs::PermissionsExt};

use carolfi::dwarf::{Module, Shape, Thread, Value};
use object::{Object, ObjectSection};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};

use super::Halted;
use crate::support::{Lab, Ran};

fn explore(thread: &dyn Thread, value: &Value, depth: u32) -> u32 {
    let _ = (value.type_name(), value.elements_memory(thread), value.stores(thread, &[0; 64]));
    value.memory(thread).and_then(|memory| value.child_at(thread, memory.end.wrapping_sub(1)));
    let last = match value.shape(thread) {
        Shape::Array { length: count } | Shape::Record { fields: count } => count.saturating_sub(1),
        _ => 0,
    };
    let children = [0, last].into_iter().filter(|_| depth > 0).filter_map(|index| value.child(thread, index));
    children.map(|(_, child)| explore(thread, &child, depth - 1)).sum::<u32>() + u32::from(value.read(thread).is_some())
}

pub fn survives(compiler: &str, source: &str, cases: u32) {
    let lab = Lab::new();
    lab.build(compiler, source);
    let sound = fs::read(lab.path("zoo")).unwrap();
    let elf = object::File::parse(&*sound).unwrap();
    // What the program does not need in order to run.
    let is_fair = |name: &str| name.starts_with(".debug_") || [".eh_frame", ".symtab"].contains(&name);
    let fair = elf.sections().filter(|section| section.name().is_ok_and(is_fair));
    let mut parts: Vec<_> = fair.filter_map(|section| section.file_range()).collect();
    parts.push((sound.len() as u64 - 1024, 1024));
    parts.extend([elf.section_by_name(".debug_info").unwrap().file_range().unwrap(); 6]);
    let stop = Module::open(&lab.path("zoo")).unwrap().breakpoints("checkpoint");
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let mut scalars = 0;
    for case in 0..cases {
        let mut bytes = sound.clone();
        let name = format!("zoo-{case}");
        for _ in 0..random.random_range(1..12) {
            let &(start, size) = parts.choose(&mut random).unwrap();
            let at = (start + random.random_range(0..size)) as usize;
            let any = random.random();
            let length = random.random_range(1..=8_usize).saturating_sub(4).max(1);
            let byte = *[0, 0x7f, 0xff, any, any].choose(&mut random).unwrap();
            bytes[at..].iter_mut().take(length).for_each(|old| *old = byte);
        }
        // A copy made by another process is never open for writing in a thread of this one that forks.
        fs::write(lab.path("draft"), &bytes).unwrap();
        Ran::of(lab.command("cp").args(["draft", &name])).exits(0);
        fs::set_permissions(lab.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
        let Ok(module) = Module::open(&lab.path(&name)) else { continue };
        let _ = (
            module.names(),
            module.breakpoints("inspect"),
            module.breakpoints("zoo.c:42"),
            module.debug_info_problem(),
        );
        let mut halted = Halted::start(&lab, &name);
        halted.run_to_any(&stop);
        let space = halted.space();
        let mut variables = space.globals(&halted, &space.modules()[0]);
        for frame in halted.frames() {
            frame.position();
            variables.extend(frame.variables(&halted));
        }
        scalars +=
            variables.iter().flat_map(|variable| &variable.value).map(|value| explore(&halted, value, 3)).sum::<u32>();
    }
    assert!(scalars > cases * 10, "the damage left too little to read: {scalars}");
}
