//! What a campaign stores is no more readable than what it was made from.

use std::{fs, os::unix::fs::PermissionsExt};

use walkdir::WalkDir;

use crate::support::{Ran, study::*};

#[test]
fn a_private_input_program_or_configuration_gives_private_results() {
    for private in [None, Some("input"), Some("oracle"), Some("a.conf")] {
        let lab = study("[one]\nonlyVariables = kept\nposExecScript = cat input >> out\n");
        lab.write("input", "secret\n");
        for name in ["input", "oracle", "a.conf"] {
            let mode = if private == Some(name) { 0o700 } else { 0o755 };
            fs::set_permissions(lab.path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        let commands =
            r#"umask 022; "$0" -c a.conf -i 2 && "$0" -c a.conf -i 3 --resume && "$0" report -o logs/r.html"#;
        Ran::of(lab.command("sh").args(["-c", commands, crate::support::CAROLFI])).exits(0);
        let entries = WalkDir::new(lab.path("logs")).into_iter().map(Result::unwrap);
        let files: Vec<_> =
            entries.filter(|entry| entry.metadata().is_ok_and(|f| f.is_file() && f.len() > 0)).collect();
        assert!(files.len() >= 13, "{files:?}");
        for file in files {
            let is_public = file.path().metadata().unwrap().permissions().mode() & 0o044 != 0;
            assert_eq!(is_public, private.is_none(), "{private:?}, {file:?}");
        }
    }
}
