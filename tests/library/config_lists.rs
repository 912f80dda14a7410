//! Lists, tags and `forEach`: the sections that one written section stands for.

use carolfi::{
    config::{self, Settings},
    fault::{Bits, Model, Site},
};

use crate::config::{assert_refused, load};

fn sections(text: &str, overrides: &[&str]) -> Vec<Settings> {
    load(text, overrides).unwrap().sections
}

fn names(keys: &str, overrides: &[&str]) -> String {
    let all = sections(&format!("[s]\ncommand = p\n{keys}"), overrides);
    Vec::from_iter(all.into_iter().map(|settings| settings.section)).join(" ")
}

fn tags(settings: &Settings) -> String {
    Vec::from_iter(settings.tags.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

#[test]
fn a_name_adds_what_varies() {
    assert_eq!(names("faultModel = zero\nfaultSite = memory", &[]), "s");
    assert_eq!(names("faultModel = ALL # five", &[]), "s-single s-double s-random s-zero s-lsb");
    for list in ["3, Single", "\"zero,0\"", "zero, # first\n  single", "\n  zero\n  'single'"] {
        assert_eq!(names(&format!("faultModel = {list}"), &[]), "s-zero s-single", "{list}");
    }
    assert_eq!(
        names("faultModel = all", &["faultModel=0,1", "faultSite=memory, register"]),
        "s-memory-single s-memory-double s-register-single s-register-double"
    );
    let two = "s-O0-gcc s-O0-clang s-O2-gcc s-O2-clang";
    assert_eq!(names("forEach = opt = O0, O2\n  cc = gcc, clang", &[]), two);
    assert_eq!(names("", &["forEach=opt=O0,O2;cc=gcc,clang"]), two);
    assert_eq!(names("forEach = opt = O0, O2\n  cc = gcc, clang", &["OPT=O2"]), "s-O2-gcc s-O2-clang");
    assert_eq!(names("forEach = opt = O0, O2", &["forEach="]), "s");
}

#[test]
fn the_manuals_study_has_forty_experiments_and_eight_baselines() {
    let manual = std::fs::read_to_string(crate::support::project("docs/configuration.md")).unwrap();
    let all = sections(manual.split("```ini").nth(2).unwrap().split("```").next().unwrap(), &[]);
    let last = &all[39];
    assert_eq!((all.len(), &*last.section, &*last.written_section), (40, "gemm-O2-lsb", "gemm"));
    assert_eq!((last.population.model, tags(last)), (Model::Lsb, "opt=O2 suite=polybench".into()));
    assert!(last.launch.as_ref().unwrap().program.ends_with("build/O2/gemm"));
    assert_eq!(all.chunk_by(config::have_same_golden_runs).count(), 8);
}

#[test]
fn each_section_has_its_one_value() {
    let text = "[s]\ncommand = p %(faultSite)s %(faultModel)s %(n)s\nfaultSite = variable, memory\nfaultModel = all\n\
                forEach = N = 5%%\n  bits = sign, 0-7\ntags = kind=%(faultModel)s";
    let all = sections(text, &[]);
    assert_eq!(all[16].launch.as_ref().unwrap().arguments, ["memory", "double", "5%"]);
    assert_eq!(tags(&all[16]), "bits=0-7 kind=double n=5%");
    let of = |at: usize| (all[at].population.site, all[at].population.system_libraries, all[at].population.bits[0]);
    assert_eq!([of(0), of(16)], [(Site::Variable, false, Bits::Sign), (Site::Memory, true, Bits::Range(0, 7))]);
}

#[test]
fn layers_add_up_by_name() {
    let text = "[DEFAULT]\ncommand = p\ntags = a=1, B=1, c=1\nforEach = x = 1, 2\n[s]\ntags = b = Two\n  C=2\n\
                forEach = y = 3\n[t]\ntags =\nforEach = X = 4";
    let all = Vec::from_iter(sections(text, &["tags=c=3"]).iter().map(tags));
    assert_eq!(all, ["a=1 b=Two c=3 x=1 y=3", "a=1 b=Two c=3 x=2 y=3", "c=3 x=4"]);
}

#[test]
fn a_filter_that_one_site_cannot_honour_is_never_dropped_in_silence() {
    let text = "[s]\ncommand = p\nonlyVariables = grid\nfaultModel = all\n";
    assert_refused(format!("{text}faultSite = memory, register"), "faultSite = register; give that value a section");
    let loaded = load(text, &["faultSite=memory,register"]).unwrap();
    assert_eq!(
        loaded.warnings,
        ["x.conf:3: [s] onlyVariables: it has no effect with faultSite = register, so it is ignored"]
    );
    assert_eq!([4, 5].map(|at| loaded.sections[at].population.variables.only.len()), [1, 0]);
}

#[test]
fn mistakes_are_named() {
    let numbers = Vec::from_iter((0..300).map(|number| number.to_string())).join(",");
    for (keys, message) in [
        ("faultModel = single, 0", "x.conf:3: [s] faultModel: single is listed twice"),
        ("faultModel = all, zero", "zero is listed twice"),
        ("faultModel = single,", "empty item"),
        ("faultSite = memory,,register", "empty item"),
        ("faultModel = single double", "commas between them"),
        ("faultModel = all\n  bits = 1", "remove the indentation"),
        ("faultModel = all\n[s-zero]\ncommand = p", "[s] make a section named s-zero, a name that [s-zero] has"),
        ("forEach = a = x, x-y\n  b = y-z, z", "named s-x-y-z"),
        ("forEach = a = x, x", "listed twice"),
        ("forEach = a =", "a list is empty"),
        ("forEach = O0, O2", "is not NAME = VALUES"),
        ("forEach = a = 1, 2, b = 3", "another name"),
        ("forEach = a = 1 # why", "comment"),
        ("forEach = a = 1\n  faultModel = all", "faultModel cannot be one of its names"),
        ("forEach = a = 1\na = 2", "forEach gives it values too"),
        ("forEach = a = 1\ntags = a=2", "forEach sets the tag a"),
        (&format!("forEach = a = {numbers}\nfaultModel = all"), "more than 1000 sections"),
        (&format!("forEach = a = {numbers}\n  b = {numbers}"), "more than 1000 sections"),
        ("tags = fast", "is not NAME=VALUE"),
        ("tags = a=1, A=2", "given twice"),
        ("tags = a=1 b=2", "another name"),
        ("tags = a=", "has no value"),
        ("tags = model=resnet", "choose another"),
        ("tags = a=1\n  faultModel = zero", "remove the indentation"),
    ] {
        assert_refused(format!("[s]\ncommand = p\n{keys}"), message);
    }
}

#[test]
fn a_key_given_twice_on_the_command_line_is_refused() {
    for (pairs, remedy) in [
        (["faultModel=single", "FAULTMODEL=zero"], "write --set faultModel=single,zero"),
        (["tags=a=1", "tags=b=2"], "write --set tags=a=1,b=2"),
        (["forEach=a=1,2", "forEach=b=3"], "write --set 'forEach=a=1,2;b=3'"),
        (["engine=gdb", "engine=ptrace"], "--engine sets it too"),
        (["compare=text", " compare =text"], "compare is given twice on the command line; keep one"),
    ] {
        let error = load("[s]\ncommand = p", &pairs).err().unwrap();
        assert!(error.contains(remedy), "{error}");
    }
}
