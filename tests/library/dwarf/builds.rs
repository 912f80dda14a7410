//! Containers of each standard library, the moment from which a variable has its value, and the compiler's own variables.

use crate::support::{Lab, dwarf::Halted};

const VIEWS: &str = "
    fixed = [11, 12, 13]
    open = [11, 12, 13]
    view = [97, 98, 99]
    listed = [11, 12, 13]
    cells = [11, 12, 13]
    values = [11, 12, 13]
    flags = [1, 0, 1]
    word = [97, 98, 99]
    text = [97, 98, 99]
    wide = [97, 98, 99]
    nothing = []";

fn lab_with(compiler: &str, source: &str) -> Lab {
    Lab::with(compiler, &format!("builds/{source}"))
}

/// Those of the innermost frame of that function, sorted.
fn variables(halted: &Halted, function: &str) -> Vec<String> {
    let frame = halted.frames().into_iter().find(|frame| frame.position().function.as_deref() == Some(function));
    let all = frame.unwrap_or_else(|| panic!("no {function} in {:?}", halted.functions())).variables(halted);
    let mut names: Vec<_> = all.into_iter().map(|variable| variable.name).collect();
    names.sort();
    names
}

#[test]
fn containers_give_their_live_elements_with_every_library() {
    for compiler in ["g++ -D_GLIBCXX_DEBUG -D_GLIBCXX_USE_CXX11_ABI=0", "clang++ -stdlib=libc++", "clang++"] {
        let lab = lab_with(&format!("{compiler} -g -std=c++20"), "views.cpp");
        let mut halted = Halted::at_checkpoint(&lab, "views");
        halted.sees("main", VIEWS);
        halted.run_to("in_loop");
        let names = variables(&halted, "main");
        assert!(names.contains(&"cell".to_owned()), "{names:?}");
        assert!(!names.iter().any(|name| name.starts_with("__")), "{compiler}: {names:?}");
    }
}

#[test]
fn a_variable_is_live_from_the_end_of_its_initialiser() {
    for compiler in ["g++ -g", "clang++ -g", "g++ -g -O2", "clang++ -g -O2"] {
        let lab = lab_with(compiler, "one_line.cpp");
        let is_optimised = compiler.ends_with("-O2");
        let mut halted = Halted::start(&lab, "one_line");
        // Each function is called twice, and the second call finds the first one's values in its frame.
        let mut sees = |place: &str, hits: usize, function: &str, expected: &str| {
            (0..hits).for_each(|_| halted.run_to(place));
            println!("{compiler}: {place}");
            halted.sees(function, &format!("cells = {expected}"));
        };
        sees("in_use", 1, "line", "[11, 11, 11]");
        sees("in_initialiser", 1, "line", "[]");
        sees("in_use", 1, "line", "[11, 11, 11]");
        if !is_optimised {
            sees("in_long_initialiser", 2, "lines", "[]");
            sees("in_second_member", 2, "members", "{left: [], right: []}");
            sees("in_array", 1, "sized", "[11, 11, 11]");
            sees("before_pointer", 2, "aimed", "pointer");
            sees("in_pointer", 1, "aimed", "&11");
        }
    }
}

#[test]
fn a_fortran_region_offers_its_array_and_no_hidden_length() {
    let lab = lab_with("gfortran -g -fopenmp", "regions.f90");
    let halted = Halted::at_checkpoint(&lab, "regions");
    assert_eq!(variables(&halted, "field::relax"), ["cells", "copy", "i", "label"]);
    let region = halted.functions().into_iter().find(|name| name.contains("._omp_fn.")).unwrap();
    assert_eq!(region, "field::relax._omp_fn.0");
    assert_eq!(variables(&halted, &region), ["cells", "i"]);
}
