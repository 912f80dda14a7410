//! `carolfi pack`, and studies that have moved.

mod archive;
mod moved;
mod secrets;
mod surroundings;

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::{CAROLFI, Lab, Ran, project};

/// Every fault is an SDC, whose output has the program's paths and addresses.
const CONF: &str = "[one]\ncommand = ./settled in.dat out/result\nsetupScript = test -f source.c\n\
                    onlyVariables = salt\nonlyFunctions = mix\n";

/// In `a/study`, with a library by `$ORIGIN`, and an input that is a link to a file outside.
fn study() -> Lab {
    let lab = Lab::new();
    let source = project("tests/programs/settled.c");
    let script = format!(
        "mkdir -p a/study/lib a/study/out a/data && cd a/study && echo 1 > ../data/real.dat && \
         ln -s ../data/real.dat in.dat && cp '{}' source.c && cc -g -shared -fPIC -DLIBRARY source.c -o lib/libmix.so && \
         cc -g source.c -o settled -Llib -lmix '-Wl,-rpath,$ORIGIN/lib'",
        source.display()
    );
    shell(&lab, &script);
    lab.write("a/study/a.conf", CONF);
    lab
}

fn with_campaign() -> Lab {
    let lab = study();
    Ran::of(carolfi(&lab, "a/study", "run -c a.conf -i 2 -j 1").env("LANG", "C.UTF-8").env("API_TOKEN", "hush-hush"))
        .exits(0);
    lab
}

#[track_caller]
fn shell(lab: &Lab, script: &str) -> String {
    Ran::of(lab.command("sh").args(["-ec", script])).exits(0).stdout
}

/// In a folder of the lab, with next to no environment.
fn carolfi(lab: &Lab, folder: &str, arguments: &str) -> Command {
    let mut command = lab.command(CAROLFI);
    command.args(shell_words::split(arguments).unwrap()).current_dir(lab.path(folder));
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command
}

fn ran(lab: &Lab, folder: &str, arguments: &str) -> Ran {
    Ran::of(&mut carolfi(lab, folder, arguments))
}

fn ids(lab: &Lab, folder: &str) -> Vec<String> {
    let runs = lab.runs(&format!("{folder}/logs"));
    assert!(!runs.is_empty() && runs.iter().all(|run| run["outcome"] == "sdc"), "{runs:?}");
    runs.iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_same_output(ran: Ran) -> Ran {
    ran.exits(0).says("exact: ").says("sdc, as recorded, with the same output")
}

#[track_caller]
fn assert_replays(lab: &Lab, folder: &str) {
    for id in ids(lab, folder) {
        assert_same_output(ran(lab, folder, &format!("replay {id}")));
    }
}

/// Of the only campaign.
fn change_header(lab: &Lab, folder: &str, change: impl FnOnce(&mut Value)) {
    let path = crate::support::study::parts(lab, &format!("{folder}/logs"))[0].header();
    let mut header = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    change(&mut header);
    fs::write(path, header.to_string()).unwrap();
}
