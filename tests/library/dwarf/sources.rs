//! The whole paths of source files, however the compiler was told of them.

use std::fs;

use crate::support::{Lab, Ran, dwarf::open};

#[test]
fn a_name_leads_to_its_file_in_every_kind_of_build() {
    let lab = Lab::new();
    let root = lab.path("").canonicalize().unwrap();
    ["src", "build"].iter().for_each(|folder| fs::create_dir(lab.path(folder)).unwrap());
    lab.write("src/h.h", "static int next(int x) { return x + 1; }\n");
    lab.write("src/a.c", "#include \"h.h\"\nint main(void) { return next(-1); }\n");
    let map = |from: &str| format!("-ffile-prefix-map={}{from}=.", root.display());
    let mut builds = 0;
    for compiler in ["gcc", "clang"] {
        for flag in ["-gdwarf-4".to_owned(), "-gdwarf-5".to_owned(), map(""), map("/build")] {
            for source in ["../src/a.c".into(), root.join("src/a.c")] {
                builds += 1;
                let program = format!("a{builds}");
                let mut build = lab.command(compiler);
                build.current_dir(root.join("build")).env_remove("PWD");
                Ran::of(build.args(["-g", &flag, "-o", &program]).arg(&source)).exits(0);
                let module = open(&lab, &format!("build/{program}"));
                for file in ["a.c", "h.h"] {
                    let name = module.names().files.into_iter().find(|name| name.ends_with(file)).unwrap();
                    let found = module.source_paths(&name).into_iter().find(|path| path.is_file());
                    assert_eq!(found, Some(root.join("src").join(file)), "{compiler} {flag} {source:?}: {name}");
                }
            }
        }
    }
}
