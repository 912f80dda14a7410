//! A study that was moved or copied, with no pack.

use super::*;

#[test]
fn a_moved_study_replays_and_resumes_as_if_it_had_stayed() {
    let lab = with_campaign();
    shell(&lab, "mkdir -p much/further; mv a much/further/away; rm much/further/away/study/source.c");
    let moved = "much/further/away/study";
    let files = || shell(&lab, "find much -printf '%p %s %T@\\n'");
    let before = files();
    assert_replays(&lab, moved);
    assert_same_output(ran(&lab, "", &format!("replay {} --logs {moved}/logs", ids(&lab, moved)[0])));
    assert_eq!(files(), before);

    ran(&lab, moved, "run -c a.conf -i 3 --resume")
        .exits(0)
        .says("resuming with 2 of 3")
        .says("setupScript is not run");
    ran(&lab, moved, "run -i 4 --resume").exits(0).says("resuming with 3 of 4");
    let stats = ran(&lab, moved, "stats --format json").exits(0).json();
    assert_eq!((&stats["total"]["runs"], stats["groups"].as_array().map(Vec::len)), (&4.into(), Some(1)), "{stats}");
    assert_replays(&lab, moved);
    ran(&lab, moved, "run -c a.conf --resume --set faultModel=zero").exits(2).says("faultModel in [one]");
    ran(&lab, moved, "run --resume --set faultModel=zero").exits(2).says("--conf");
    ran(&lab, "", "run --resume").exits(2).says("has no campaign to resume");
}

#[test]
fn a_copy_uses_its_own_files_even_inside_the_original_or_above_it() {
    let lab = with_campaign();
    shell(&lab, "cp -a a/study kept; cp -a kept a/study/copy; cp -a kept/. a; echo > a/study/lib/libmix.so");
    assert_replays(&lab, "a/study/copy");
    assert_replays(&lab, "a");
    shell(&lab, "rm a/lib/libmix.so");
    let id = &ids(&lab, "a/study")[0];
    ran(&lab, "a/study", &format!("replay {id}")).exits(2).says("libmix.so has changed since the campaign");
}

#[test]
fn absolute_paths_in_scripts_and_checks_and_programs_in_path_move_too() {
    let lab = study();
    let old = lab.path("a/study").canonicalize().unwrap().display().to_string();
    lab.script("a/study/start", &format!("echo \"$0\"; exec settled {old}/../data/real.dat {old}/out/made"));
    shell(&lab, &format!("cd a/study; ln -s /bin/sh own-sh; sed -i '1s|/bin/sh|{old}/own-sh -e|' start"));
    lab.script("a/study/check", "cmp \"$1\" \"$2\"");
    let keys =
        format!("command = ./start < in.dat\npreExecScript = cat {old}/in.dat > out/copy\ncompareCmd = {old}/check");
    lab.write("a/study/a.conf", CONF.replace("command = ./settled in.dat out/result", &keys));
    Ran::of(carolfi(&lab, "a/study", "run -c a.conf -i 1").env("PATH", format!("{old}:/usr/bin:/bin"))).exits(0);
    shell(&lab, "mv a bcd");
    let id = &ids(&lab, "bcd/study")[0];
    // A script's shell finds the program by an absolute path, whose length shifts the environment's strings.
    ran(&lab, "bcd/study", &format!("replay {id} --no-fault")).exits(0).says("exact: ").says("masked, as it should be");
    ran(&lab, "bcd/study", "run -c a.conf -i 2 --resume").exits(0).says("resuming with 1 of 2");
}

#[test]
fn the_gdb_engine_and_a_debugger_follow_a_move() {
    let lab = with_campaign();
    lab.write(
        "a/study/b.conf",
        "[sum]\ncommand = ./replayed same 20\nengine = gdb\ninjectAt = sum\nonlyVariables = result\n",
    );
    lab.build("cc -g -pthread", "replayed.c");
    shell(&lab, "mv replayed a/study");
    ran(&lab, "a/study", "run -c b.conf -i 1 --logs other").exits(0);
    shell(&lab, "mv a moved");
    let id = lab.runs("moved/study/other")[0]["id"].clone();
    ran(&lab, "moved/study", &format!("replay {id} --logs other")).exits(0).says("exact: ");
    ran(&lab, "moved/study", "run -c b.conf -i 2 --resume --logs other").exits(0).says("resuming with 1 of 2");

    lab.write("commands", "bt\ncontinue\n");
    let mut debugged = carolfi(&lab, "moved/study", &format!("replay {} --gdb", ids(&lab, "moved/study")[0]));
    let debugged = Ran::of(debugged.stdin(fs::File::open(lab.path("commands")).unwrap()));
    assert_same_output(debugged).says("in main (count=3").says("mix (total=");
}

#[test]
fn a_replay_runs_no_setup_script_and_changes_shared_files_only_if_asked() {
    let lab = study();
    lab.write("a/study/a.conf", format!("{CONF}preExecScript = echo >> my.log\nsharedFiles = my.log\n"));
    ran(&lab, "a/study", "run -c a.conf -i 1").exits(0);
    let before = lab.read("a/study/my.log");
    assert_replays(&lab, "a/study");
    assert_eq!(lab.read("a/study/my.log"), before);
    let id = &ids(&lab, "a/study")[0];
    assert_same_output(ran(&lab, "a/study", &format!("replay {id} --share-files")));
    assert_ne!(lab.read("a/study/my.log"), before);
    shell(&lab, "rm a/study/settled");
    ran(&lab, "a/study", &format!("replay {id}"))
        .exits(2)
        .says("settled is missing")
        .says("as setupScript did: test -f");
}
