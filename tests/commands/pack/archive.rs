//! What an archive holds, and what is refused.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Into `far/away`, with the original gone. Gives what `pack` said.
fn hand_over(lab: &Lab, folder: &str, options: &str) -> Ran {
    let packed = ran(lab, folder, &format!("pack {options} -o {}", lab.path("study.tar.gz").display())).exits(0);
    shell(lab, "rm -rf a; mkdir -p far/away; tar -xzf study.tar.gz -C far/away");
    packed
}

#[test]
fn a_pack_has_what_runs_read_and_nothing_else_and_works_anywhere() {
    let lab = with_campaign();
    let stats = ran(&lab, "a/study", "stats --format json").exits(0).stdout;
    shell(
        &lab,
        "cd a/study; echo > logs/notes.txt; cd logs/_records/*/*; echo {} > later.jsonl; printf '{\"torn' >> runs.jsonl",
    );
    let packed =
        hand_over(&lab, "a/study", "").says("lib/libmix.so").says("libc.so.6").says("logs/notes.txt").says(" KiB");
    packed.says("_outside/1/real.dat (from ");
    let files = shell(&lab, "tar -tzf study.tar.gz | grep -v -e '^logs/' | sort");
    let expected =
        "README-carolfi.txt _outside _outside/1 _outside/1/real.dat a.conf in.dat lib lib/libmix.so logs out settled";
    assert_eq!(Vec::from_iter(files.lines().map(|name| name.trim_end_matches('/'))).join(" "), expected);
    let modes = shell(&lab, "tar -tvzf study.tar.gz | cut -c1-14 | sort -u");
    assert_eq!(modes, "-rw-r--r-- 0/0\n-rwxr-xr-x 0/0\ndrwxr-xr-x 0/0\nlrwxrwxrwx 0/0\n");
    assert_eq!(
        shell(&lab, "cd far/away; cat in.dat logs/_records/*/*/later.jsonl; grep -r torn logs || true"),
        "1\n{}\n"
    );

    assert_eq!(ran(&lab, "far/away", "stats --format json").exits(0).stdout, stats);
    ran(&lab, "far/away", "report -o report.html").exits(0);
    assert_replays(&lab, "far/away");
    ran(&lab, "far/away", "run -c a.conf -i 3 --resume").exits(0).says("resuming with 2 of 3");
    ran(&lab, "far/away", "pack -o ../../again.tar.gz").exits(0);
    shell(&lab, "rm -r far; mkdir third; tar -xzf again.tar.gz -C third");
    ran(&lab, "third", "run -i 4 --resume").exits(0).says("resuming with 3 of 4");
    assert_replays(&lab, "third");
}

#[test]
fn a_changed_file_and_an_existing_archive_are_refused_and_the_remedies_work() {
    let lab = with_campaign();
    lab.write("a/data/real.dat", "2\n");
    ran(&lab, "a/study", "pack -o x.tar.gz").exits(2).says("real.dat has changed since the campaign");
    ran(&lab, "a/study", "run -c a.conf -i 1").exits(0);
    let refused = ran(&lab, "a/study", "pack -o x.tar.gz").exits(2).says("real.dat has changed");
    let sound = refused.stderr.split_whitespace().find(|word| word.starts_with("logs@")).unwrap();
    assert_eq!(shell(&lab, "ls -A a/study | grep -e tar -e pack || true"), "");

    lab.write("a/study/x.tar.gz", "mine");
    ran(&lab, "a/study", &format!("pack {sound} -o x.tar.gz")).exits(2).says("--force");
    assert_eq!(lab.read("a/study/x.tar.gz"), "mine");
    ran(&lab, "a/study", &format!("pack {sound} -o settled --force")).exits(2).says("is itself to be packed");
    ran(&lab, "a/study", &format!("pack {sound} -o no/such.tar.gz")).exits(2).says("does not exist");
    ran(&lab, "a/study", &format!("pack {sound} -o x.tar.gz --force --add source.c")).exits(0).says("source.c");
    shell(&lab, "mkdir new; tar -xzf a/study/x.tar.gz -C new; rm -r a");
    assert_eq!(ids(&lab, "new").len(), 1);
    assert_replays(&lab, "new");
}

#[test]
fn what_may_be_secret_stays_out_unless_it_is_added_and_a_private_input_makes_a_private_archive() {
    let lab = study();
    shell(&lab, "mkdir -p a/home/.aws; echo hush > a/home/.aws/config; echo hush > a/study/server.pem; chmod 755 . a");
    lab.write("a/study/a.conf", format!("{CONF}preExecScript = cat ~/.aws/config server.pem > /dev/null\n"));
    Ran::of(carolfi(&lab, "a/study", "run -c a.conf -i 1").env("HOME", lab.path("a/home"))).exits(0);
    let mode = |name: &str| fs::metadata(lab.path(name)).unwrap().permissions().mode() & 0o007;
    shell(&lab, "chmod 600 a/study/server.pem");
    ran(&lab, "a/study", "pack --add server.pem -o ../../private.tar.gz").exits(0).says("not everyone may read it");
    assert_eq!(shell(&lab, "tar -xzOf private.tar.gz server.pem"), "hush\n");
    hand_over(&lab, "a/study", "").says(".aws/config").says("server.pem").says("may hold a secret");
    assert_eq!((mode("private.tar.gz"), mode("study.tar.gz")), (0, mode("far/away/a.conf")));
    assert_eq!(shell(&lab, "grep -rl hush far || true"), "");
    let id = &ids(&lab, "far/away")[0];
    assert_same_output(ran(&lab, "far/away", &format!("replay {id}"))).says("the pack lacks the input");
    ran(&lab, "far/away", "run --resume -i 2").exits(0).says("a resume had no copy of");
}

#[test]
fn an_output_that_holds_a_secret_of_the_environment_stays_out() {
    let lab = with_campaign();
    lab.write(
        &format!("a/study/logs/{}", lab.runs("a/study/logs")[0]["output"].as_str().unwrap()),
        "API_TOKEN=hush-hush",
    );
    Ran::of(carolfi(&lab, "a/study", "pack -o x.tar.gz").env("API_TOKEN", "hush-hush"))
        .exits(0)
        .says("a secret variable");
    assert_eq!(
        shell(&lab, "tar -xzOf a/study/x.tar.gz | grep -c hush || true; tar -tzf a/study/x.tar.gz | grep -c /stdout"),
        "0\n1\n"
    );
}

#[test]
fn shards_piped_input_debug_files_old_logs_and_campaigns_of_several_folders_are_packed() {
    let lab = study();
    shell(
        &lab,
        &format!(
            "cd a/study; objcopy --only-keep-debug settled settled.debug; objcopy -g --add-gnu-debuglink=settled.debug settled
             cc -g -gsplit-dwarf -c -fPIC -DLIBRARY source.c -o mix.o; cc -shared mix.o -o lib/libmix.so
             mkdir ../second; cp -r settled settled.debug lib ../second; cp -r '{}' logs",
            project("tests/fixtures/legacy/logs").display()
        ),
    );
    for shard in ["1/2", "2/2"] {
        ran(&lab, "a/study", &format!("run -c a.conf -i 2 --seed 5 --shard {shard}")).exits(0);
    }
    let options = "--logs ../study/logs --set onlyVariables=salt --set onlyFunctions=mix";
    shell(&lab, &format!("cd a/second; echo 7 | '{CAROLFI}' run -i 1 {options} -- ./settled /dev/stdin result"));
    let totals = |folder| ran(&lab, folder, "stats --format json").exits(0).json()["total"].clone();
    let before = totals("a/study");
    let runs = Vec::from_iter(lab.runs("a/study/logs").into_iter().filter(|run| !run["origin"].is_null()));
    assert!(runs.len() == 3 && before["runs"].as_u64() > Some(3), "{before}");
    hand_over(&lab, "a/study", "").says("settled.debug").says("lib/mix.dwo").says("logs with no records");
    assert_eq!(totals("far/away"), before);
    for run in runs {
        assert_same_output(ran(&lab, "far/away", &format!("replay {}", run["id"]))).says("in main () at source.c");
    }
    ran(&lab, "far/away", "run --resume --seed 5 --shard 2/2 -i 4").exits(0).says("resuming with 1 of 2");
    ran(&lab, "far/away", "run --resume -i 2").exits(0).says("resuming with 1 of 2");
}

#[test]
fn a_campaign_that_lists_no_inputs_gets_a_run_to_find_them() {
    let lab = with_campaign();
    change_header(&lab, "a/study", |header| {
        header["started"]["inherited"].take();
        let section = &mut header["sections"][0];
        (section["needs"], section["environment"]) = (Value::Null, Value::Null);
        (section["programs"], section["inputs"]) = (serde_json::json!({}), serde_json::json!({}));
    });
    ran(&lab, "a/study", "pack -o x.tar.gz").exits(2).says("a run without a fault ended as sdc");
    let mut pack = carolfi(&lab, "a/study", "pack -o x.tar.gz");
    Ran::of(pack.env("LANG", "C.UTF-8")).exits(0).says("one run is made").says("real.dat").says("libmix.so");
}
