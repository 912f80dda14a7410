//! Which folder, workload and campaign a resume or a replay takes.

use std::fs;

use serde_json::Value;

use crate::support::{CAROLFI, Lab, Ran, project, study::parts};

const KEYS: &str = "onlyVariables = salt\nonlyFunctions = mix\n";

/// In `one`. Its `start` wraps the program, and names some variables.
fn study(keys: &str) -> Lab {
    let lab = Lab::new();
    let source = project("tests/programs/settled.c");
    shell(
        &lab,
        &format!(
            "mkdir one; cd one; echo 1 > in.dat; cp '{}' p.c; cc -g -c -DLIBRARY p.c -o mix.o; cc -g p.c mix.o -o p",
            source.display()
        ),
    );
    lab.script("one/start", ": \"$NUM_PASSES $KEY_SIZE $DB_PASS\"; ./p in.dat result; true");
    lab.write("one/a.conf", format!("[one]\n{keys}\n{KEYS}"));
    lab
}

#[track_caller]
fn shell(lab: &Lab, script: &str) -> String {
    Ran::of(lab.command("sh").args(["-ec", script])).exits(0).stdout
}

/// `line` may begin with variables.
fn carolfi(lab: &Lab, folder: &str, line: &str) -> Ran {
    let words = Vec::from_iter(line.split(' '));
    let (variables, arguments) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
    let mut command = lab.command(CAROLFI);
    command.args(arguments).current_dir(lab.path(folder)).env_clear().env("PATH", "/usr/bin:/bin");
    Ran::of(command.envs(variables.iter().filter_map(|word| word.split_once('='))))
}

fn replay(lab: &Lab) -> String {
    format!("replay {}", lab.runs("one/logs")[0]["id"].as_str().unwrap())
}

fn header(lab: &Lab) -> Value {
    serde_json::from_slice(&fs::read(parts(lab, "one/logs")[0].header()).unwrap()).unwrap()
}

/// As if the campaign had run on a machine with another build of it.
fn claim_another(lab: &Lab, program: &str) {
    let stored = header(lab);
    let hash = stored["sections"][0]["programs"][program].as_str().unwrap();
    fs::write(parts(lab, "one/logs")[0].header(), stored.to_string().replace(hash, &"0".repeat(64))).unwrap();
}

#[test]
fn a_copy_answers_for_its_own_files_and_leaves_the_original_alone() {
    let lab = study("command = ./p in.dat result\nsetupScript = echo >> built");
    carolfi(&lab, "one", "run -c a.conf -i 1").exits(0);
    let original = || shell(&lab, "find one -type f -printf '%p %s %T@\\n'");
    let before = original();
    shell(&lab, "cp -a one two; echo >> two/p");
    carolfi(&lab, "two", "run --resume -i 2").exits(2).says("two/p");
    carolfi(&lab, "two", &replay(&lab)).exits(2).says("two/p has changed");
    carolfi(&lab, "two", "pack -o x.tar.gz").exits(2).says("two/p has changed");
    shell(&lab, "rm two/p two/in.dat two/a.conf");
    carolfi(&lab, "two", "run --resume -i 2").exits(2);
    carolfi(&lab, "two", &replay(&lab)).exits(2).says("two/p is missing");

    shell(&lab, "mkdir alone; cp -a one/logs alone");
    carolfi(&lab, "alone", &replay(&lab)).exits(0).says("one, which does not hold these logs");
    carolfi(&lab, "alone", "run --resume -i 2").exits(0).says("does not hold these").says("setupScript is not run");
    assert_eq!(original(), before);
    shell(&lab, "echo >> one/p");
    carolfi(&lab, "alone", "run --resume -i 3").exits(2).says("one/p has changed").says("setupScript is not run");
    assert_eq!(lab.read("one/built"), "\n");
}

#[test]
fn shared_files_are_not_written_in_a_folder_that_was_only_found() {
    let lab = study("command = ./p in.dat result\npreExecScript = echo >> my.log\nsharedFiles = my.log");
    carolfi(&lab, "one", "run -c a.conf -i 1").exits(0);
    let before = lab.read("one/my.log");
    shell(&lab, "mkdir alone; cp -a one/logs alone");
    carolfi(&lab, "alone", "run --resume -i 2").exits(2).says("would change the sharedFiles");
    carolfi(&lab, "alone", &format!("{} --share-files", replay(&lab))).exits(2).says("would change the sharedFiles");
    assert_eq!(lab.read("one/my.log"), before);
    carolfi(&lab, "one", "run --resume -i 2 --logs ../alone/logs").exits(0);
}

#[test]
fn variables_that_sound_secret_count_and_a_secret_leaves_only_its_length() {
    let lab = study("command = ./start");
    let with = |variables: &str, arguments: &str| carolfi(&lab, "one", &format!("{variables} {arguments}"));
    with("NUM_PASSES=3 KEY_SIZE=2048 DB_PASS=73915", "run -c a.conf -i 1").exits(0);
    let stored = header(&lab);
    assert_eq!(stored["sections"][0]["environment"]["DB_PASS"], "5 bytes");
    assert!(!stored["started"]["inherited"]["variables"].to_string().contains("73915"));
    let resume = "run --resume -i 2";
    with("KEY_SIZE=4096 DB_PASS=1234", resume)
        .exits(2)
        .says("NUM_PASSES")
        .says("KEY_SIZE")
        .says("PASS (it had 5 bytes)");
    with("NUM_PASSES=4 KEY_SIZE=2048 DB_PASS=73915", &replay(&lab)).says("the program names NUM_PASSES,");
    with("NUM_PASSES=4 KEY_SIZE=2048 DB_PASS=73915", "run -c a.conf -i 1 --logs other").exits(0);
    let stats = carolfi(&lab, "one", "stats logs other --format json").exits(0).json();
    assert_eq!(stats["groups"].as_array().unwrap().len(), 2, "{stats}");

    shell(&lab, "mv one moved");
    carolfi(&lab, "moved", resume).exits(2).says("NUM_PASSES").says("DB_PASS");
    carolfi(&lab, "moved", &format!("NUM_PASSES=3 KEY_SIZE=2048 DB_PASS=73915 {resume}")).exits(0);
    carolfi(&lab, "moved", "stats").exits(0).says("only the length of DB_PASS,");
}

#[test]
fn another_shell_is_a_doubt_unless_it_takes_the_faults() {
    let shell = fs::canonicalize("/bin/sh").unwrap().display().to_string();
    let with_another_shell = |keys: &str| {
        let lab = study("");
        lab.write("one/a.conf", format!("[one]\n{keys}"));
        lab.script("one/count", "i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done; echo $i");
        carolfi(&lab, "one", "run -c a.conf -i 1").exits(0);
        claim_another(&lab, &shell);
        lab
    };
    let named = format!("these system programs differ from the campaign's: {shell}");
    for command in ["./start", "sh start"] {
        let lab = with_another_shell(&format!("command = {command}\n{KEYS}"));
        carolfi(&lab, "one", &replay(&lab)).says(&named).says("salt (unsigned");
        carolfi(&lab, "one", "run --resume -i 2").exits(0).says(&named);
        carolfi(&lab, "one", "stats").exits(0).says(&named);
    }
    let lab = with_another_shell("command = ./count\nfaultSite = register\n");
    carolfi(&lab, "one", "run --resume -i 2").exits(2).says(&format!("the program {shell}"));
}

#[test]
fn so_is_a_wrappers_tool_that_has_no_variables() {
    let lab = study("command = ./start");
    lab.script("one/start", "/bin/cat in.dat; ./p in.dat result");
    carolfi(&lab, "one", "run -c a.conf -i 1").exits(0);
    claim_another(&lab, fs::canonicalize("/bin/cat").unwrap().to_str().unwrap());
    carolfi(&lab, "one", "run --resume -i 2").exits(0).says("these system programs differ");
}

#[test]
fn a_packs_commands_tell_apart_campaigns_with_one_seed() {
    let lab = study("command = ./p in.dat result");
    carolfi(&lab, "one", "run -c a.conf -i 1 --seed 1").exits(0);
    carolfi(&lab, "one", "run -c a.conf -i 2 --seed 1").exits(0);
    carolfi(&lab, "one", "pack -o ../x.tar.gz").exits(0);
    shell(&lab, "mkdir far; tar -C far -xzf x.tar.gz");
    let readme = lab.read("far/README-carolfi.txt");
    let commands = Vec::from_iter(readme.lines().filter_map(|line| line.strip_prefix("    resume    carolfi ")));
    assert_eq!(commands.len(), 2, "{readme}");
    commands.iter().for_each(|command| drop(carolfi(&lab, "far", &format!("{command} -i 3")).exits(0)));
    assert_eq!(lab.runs("far/logs").len(), 6);
    carolfi(&lab, "far", "run --resume --seed 1").exits(0).says("--id ID picks another");
    carolfi(&lab, "far", "run -c a.conf -i 1 --resume --id 0-0").exits(2).says("has no campaign 0-0; it has");
    carolfi(&lab, "far", "run -c a.conf -i 1 --id 0").exits(2).says("--resume");
}
