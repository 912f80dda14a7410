//! Variables, stacks and debug files of real programs, against known answers.

use std::fs;

use carolfi::dwarf::{Home, Module, Step};

use crate::support::{
    Lab, Ran,
    dwarf::{Halted, open, show},
};

const C_GLOBALS: &str = "
    table = [[1, 2, 3], [4, 5, 6]]
    flags = {ready: 1, level: -3, wide: 78187493530}
    extended = 0x3fffc000000000000000
    wave = {real: 3, imag: 4}
    mine = 77
    head = {id: 1, next: &{id: 2, next: pointer, {real: 0.5, raw: 1056964608}}, {real: 0.000000000000000000000000000000000000000000013, raw: 9}}
    opaque = pointer";

fn built(compiler: &str, source: &str) -> Lab {
    let lab = Lab::new();
    lab.build(compiler, &format!("zoo/{source}"));
    lab
}

fn shell(lab: &Lab, script: &str) {
    Ran::of(lab.command("sh").args(["-ec", script])).exits(0);
}

#[test]
fn c_variables_are_found_however_they_were_compiled() {
    for compiler in [
        "gcc -g -O0",
        "gcc -gdwarf-4 -O0 -no-pie -fdebug-types-section",
        "gcc -g -gz -O0 -static -fno-asynchronous-unwind-tables",
        "gcc -g -gsplit-dwarf -O0",
        "clang -g -O0",
    ] {
        println!("{compiler}");
        let lab = built(compiler, "zoo.c");
        let mut halted = Halted::at_checkpoint(&lab, "zoo");
        assert_eq!(halted.functions(), ["checkpoint", "inspect", "main"]);
        halted.sees("inspect", C_GLOBALS);
        halted.sees("inspect", "grid = [[10, 11, 12], [13, 14, 15]]\nshadowed = 2");
        halted.run_to("checkpoint");
        halted.sees("inspect", "shadowed = 1");
        halted.run_to("fold");
        halted.sees("fold", "calls = 0\nindex = 8\nsums = {low: 0, high: 24}");
    }
}

#[test]
fn a_bit_field_is_written_without_its_neighbours() {
    let lab = built("gcc -g", "zoo.c");
    let halted = Halted::at_checkpoint(&lab, "zoo");
    let (_, level) = halted.value("main", "flags").unwrap().child(&halted, 1).unwrap();
    halted.write(&level, &[0b01010]);
    halted.sees("main", "flags = {ready: 1, level: 10, wide: 78187493530}");
}

#[test]
fn slots_are_not_offered_before_or_after_the_frame_exists() {
    for compiler in ["gcc -g -O0", "clang -g -O0", "clang -g -O0 -fomit-frame-pointer"] {
        let lab = built(compiler, "zoo.c");
        let mut halted = Halted::start(&lab, "zoo");
        halted.run_to("zoo.c:44");
        let mut seen = Vec::new();
        while seen.is_empty() || halted.functions().len() > 2 {
            halted.step();
            if halted.functions()[0] == "fold" {
                seen.push(halted.value("fold", "index").map(|index| show(&halted, &index)));
            }
        }
        seen.dedup();
        assert_eq!(seen, [None, Some("8".to_owned()), None], "{compiler}");
    }
}

#[test]
fn cpp_containers_give_only_their_live_elements() {
    for compiler in ["g++ -g -O0", "clang++ -g -O0"] {
        println!("{compiler}");
        let lab = built(compiler, "zoo.cpp");
        let mut halted = Halted::at_checkpoint(&lab, "zoo");
        let expected = "
            both = {{{mass: 11}, left: 12}, {{mass: 11}, right: 13}, own: 14}
            physics::Both::count = 15
            physics::steps = 5
            numbers = [7, 8, 9]
            none = []
            bits = [0, 1, 67 more, 1]
            brief = [104, 105]
            lengthy = [120, 120, 17 more, 120]
            rows = [[1], [2, 3]]
            end = {_M_current: pointer}
            alias = &8";
        halted.sees("inspect", expected);
        halted.run_to("checkpoint");
        halted.sees("inspect", "later = [1, 2]");
        halted.run_to("checkpoint");
        // Its header still points to the freed elements of the first call.
        halted.sees("inspect", "later = []");
        halted.run_to("Smoother::blend");
        assert_eq!(halted.functions(), ["physics::Smoother<double>::blend", "physics::Smoother<double>::step", "main"]);
    }
}

#[test]
fn fortran_arrays_keep_their_bounds_and_strides() {
    let lab = built("gfortran -g -O0", "zoo.f90");
    let mut halted = Halted::start(&lab, "zoo");
    halted.run_to("CheckPoint");
    assert_eq!(halted.functions(), ["checkpoint", "zoo::inspect", "zoo"]);
    halted.sees("inspect", "section = [1: 6, 4, 2]\nword = [1: 97, 98, 99]\nabsent = gone");
    halted.sees("inspect", "one = {id: 9, path: [1: 0.5, 1.5]}");
    let expected = "
        field::cells = [1: [1, 4, 5 more, 64], [81, 100, 5 more, 256], [289, 324, 5 more, 576]]
        field::unused = []
        field::offsets = [-1: 7, 8, 9]
        field::wave = {real: 3, imag: 4}
        limit = 42";
    halted.sees("zoo", expected);
    let section = halted.value("inspect", "section").unwrap();
    let lowest = section.elements_memory(&halted).unwrap().start;
    assert_eq!(section.child_at(&halted, lowest).unwrap().0, Step::Index(3));
    assert!(section.child_at(&halted, lowest + 4).is_none(), "that is between two elements");
}

#[test]
fn rust_enums_give_their_live_variant() {
    let lab = built("rustc -g", "zoo.rs");
    let halted = Halted::at_checkpoint(&lab, "zoo");
    assert_eq!(halted.functions()[1..], ["zoo::inspect", "zoo::main"]);
    let expected = "
        numbers = [7, 8, 9]
        middle = [8, 9]
        text = [104, 105]
        word = [97, 98, 99]
        frame = {tag: 2, Frame: {width: 3, height: 4}}
        point = {tag: 0}
        some = {Some: {__0: &6}}
        none = {tag: 0}
        finished = {ptr: {pointer: pointer}, end_or_len: pointer, _marker: {}}
        twice = 2
        zoo::UPDATES = 5";
    halted.sees("inspect", expected);
}

#[test]
fn a_variable_in_a_saved_register_is_written_wherever_that_is_at_each_instruction() {
    for compiler in ["gcc -g -O2 -fno-ipa-ra", "clang -g -O2"] {
        let lab = built(compiler, "stacks.c");
        let mut halted = Halted::start(&lab, "stacks saved");
        halted.run_to("keep");
        let mut homes = Vec::new();
        while homes.is_empty() || halted.functions().len() > 2 {
            halted.step();
            if halted.functions().len() > 2 {
                halted.sees("keep", "kept = 1000");
                let home = halted.value("keep", "kept").unwrap().pieces()[0].home;
                homes.push((matches!(home, Home::Memory(_)), halted.tid.registers().unwrap().sp()));
            }
        }
        // It is in rbx, which is pushed last.
        let lowest = homes.iter().filter(|home| home.0).map(|home| home.1).max().unwrap();
        assert_eq!(lowest, homes[0].1 - 40, "{compiler}");
        assert!(homes.iter().all(|&(is_saved, rsp)| is_saved == (rsp <= lowest)), "{compiler}: {homes:?}");

        let halted = Halted::at_checkpoint(&lab, "stacks saved");
        halted.write(&halted.value("keep", "kept").unwrap(), &1234_u64.to_le_bytes());
        halted.finish();
        assert_eq!(lab.read("out"), "1234\n");
    }
}

#[test]
fn gcc_keeps_a_variable_in_a_scratch_register_that_the_callee_leaves_alone() {
    let lab = built("gcc -g -O2", "stacks.c");
    let halted = Halted::at_checkpoint(&lab, "stacks saved");
    halted.sees("keep", "kept = 1000");
    assert!(matches!(halted.value("keep", "kept").unwrap().pieces()[0].home, Home::Register(0..=2 | 4 | 5 | 8..=11)));
}

#[test]
fn a_pointer_that_is_only_a_formula_still_leads_to_its_target() {
    let lab = built("gcc -g -O2", "stacks.c");
    Halted::at_checkpoint(&lab, "stacks formula").sees("relay", "source = {1000}");
}

#[test]
fn deep_interrupted_and_broken_stacks_unwind() {
    let lab = built("gcc -g -O1 -fno-omit-frame-pointer", "stacks.c");
    let deep = Halted::at_checkpoint(&lab, "stacks deep");
    let frames = deep.frames();
    assert_eq!(frames.len(), 10_003);
    let depth = frames[9001].variables(&deep).into_iter().find(|variable| variable.name == "depth").unwrap();
    assert_eq!(show(&deep, &depth.value.unwrap()), "9000");
    assert_eq!(deep.space().frames(&deep, 5).len(), 5);
    drop(deep);
    for (mode, functions) in [
        ("signal", &["checkpoint", "handle", "main"][..]),
        ("null", &["?", "main"]),
        ("clock", &["main"]),
        ("smashed", &["checkpoint", "smash", "smash"]),
    ] {
        assert_eq!(Halted::at_checkpoint(&lab, &format!("stacks {mode}")).functions(), functions);
    }
}

#[test]
fn each_of_64_threads_has_its_own_thread_local() {
    let lab = built("gcc -g -O2 -pthread", "stacks.c");
    let mut halted = Halted::at_checkpoint(&lab, "stacks threads");
    assert_eq!(halted.threads.len(), 64);
    for (index, tid) in halted.threads.clone().into_iter().enumerate() {
        halted.switch_to(tid);
        halted.sees("work", &format!("mine = {}", index + 1));
    }
}

#[test]
fn libraries_are_read_whether_linked_or_opened() {
    let lab = built("gcc -g", "stacks.c");
    for model in ["global-dynamic", "initial-exec"] {
        lab.build(&format!("gcc -g -shared -fPIC -ftls-model={model}"), "zoo/plugin.c");
        Halted::at_checkpoint(&lab, "stacks plugin").sees("enter", "visits = 42\nexported = [1, 2, 3]");
    }
    lab.build("gcc -g ./plugin", "zoo/client.c");
    let halted = Halted::at_checkpoint(&lab, "client");
    halted.sees("enter", "visits = 42\nexported = [1, 20, 3]");
    let modules = halted.space().modules();
    let own: Vec<_> = modules.iter().filter(|loaded| !loaded.is_system_library).map(|loaded| &loaded.path).collect();
    assert_eq!(own, [&lab.path("client"), &lab.path("plugin")]);
}

#[test]
fn an_extern_declaration_leads_to_its_definition() {
    let lab = Lab::new();
    lab.build(&format!("gcc -g {}", crate::support::project("tests/programs/zoo/plugin.c").display()), "zoo/client.c");
    Halted::at_checkpoint(&lab, "client").sees("main", "exported = [1, 20, 3]");
}

#[test]
fn separate_debug_files_are_used_only_if_they_match() {
    for build_id in ["sha1", "none"] {
        let lab = built(&format!("gcc -g -Wl,--build-id={build_id}"), "zoo.c");
        lab.build("gcc -g", "zoo/stacks.c");
        shell(
            &lab,
            &format!(
                "objcopy --only-keep-debug --compress-debug-sections zoo good.debug; cp good.debug stale.debug
                 for name in good stale; do objcopy -S --add-gnu-debuglink=$name.debug zoo $name-{build_id}; done
                 objcopy --only-keep-debug stacks stale.debug"
            ),
        );
        Halted::at_checkpoint(&lab, &format!("good-{build_id}")).sees("inspect", C_GLOBALS);
        let stale = open(&lab, &format!("stale-{build_id}"));
        assert!(!stale.has_debug_info());
        assert!(stale.debug_info_problem().unwrap().contains("stale.debug is missing or from another build"));
    }
}

#[test]
fn split_units_are_found_in_a_package_and_missed_aloud() {
    let lab = built("gcc -gdwarf-4 -gsplit-dwarf", "zoo.c");
    shell(&lab, "cp zoo packed; cp zoo lonely; dwp -e packed; rm *.dwo");
    Halted::at_checkpoint(&lab, "packed").sees("inspect", C_GLOBALS);
    assert!(open(&lab, "lonely").debug_info_problem().unwrap().contains("zoo.dwo is missing"));
}

#[test]
fn symbols_name_code_that_has_no_debug_information() {
    let lab = built("gcc -O0", "zoo.c");
    let module = open(&lab, "zoo");
    assert!(!module.has_debug_info() && module.debug_info_problem().is_none());
    let halted = Halted::at_checkpoint(&lab, "zoo");
    assert_eq!(halted.functions(), ["checkpoint", "inspect", "main"]);
    let pc = halted.frames()[0].pc;
    assert_eq!(halted.space().function_range(pc).unwrap().start, pc - 4);
}

#[test]
fn a_module_lists_its_names_and_globals() {
    let lab = built("gcc -g -O2", "zoo.c");
    let names = open(&lab, "zoo").names();
    let halted = Halted::at_checkpoint(&lab, "zoo");
    assert!(["cells", "calls", "weight", "columns"].iter().all(|&name| names.variables.contains(name)));
    assert!(names.functions.contains("blend") && names.files.iter().any(|file| file.ends_with("/zoo.c")));
    assert!(
        ["nowhere", "zoo.c:9999", "zoo.c:0", "oo.c:42", ""]
            .iter()
            .all(|place| open(&lab, "zoo").breakpoints(place).is_empty())
    );
    let space = halted.space();
    let globals = space.globals(&halted, &space.modules()[0]);
    assert!(globals.iter().any(|global| global.name == "calls"));
    let table = globals.into_iter().find(|global| global.name == "table").unwrap();
    assert_eq!(table.line, Some(14));
    let (table, memory) = table.value.map(|table| (table.clone(), table.memory(&halted).unwrap())).unwrap();
    let (step, row) = table.child_at(&halted, memory.end - 3).unwrap();
    assert_eq!((step, show(&halted, &row.child_at(&halted, memory.end - 3).unwrap().1)), (Step::Index(1), "5".into()));
}

#[test]
fn a_file_that_is_no_program_is_refused_by_name() {
    let lab = Lab::new();
    fs::write(lab.path("script"), "#!/bin/sh\n").unwrap();
    let error = Module::open(&lab.path("script")).err().unwrap();
    assert!(format!("{error:#}").contains("script: it is not a sound ELF file"), "{error:#}");
}

#[test]
fn damaged_programs_are_read_without_a_panic() {
    crate::support::dwarf::damage::survives("gcc -g -O2", "zoo/zoo.c", 50);
    crate::support::dwarf::damage::survives("gfortran -gdwarf-4 -O0", "zoo/zoo.f90", 50);
}
