//! Replays in another shell, and on a machine that loads libraries elsewhere.

use serde_json::json;

use super::*;

#[test]
fn another_environment_and_stack_limit_change_no_address() {
    let lab = with_campaign();
    let id = &ids(&lab, "a/study")[0];
    fs::create_dir(lab.path("elsewhere")).unwrap();
    let mut replay = lab.command("sh");
    replay.args(["-c", "ulimit -s 300000 && exec \"$0\" replay \"$1\" --logs a/study/logs", CAROLFI, id]);
    replay.env("LC_ALL", "POSIX").env("LD_LIBRARY_PATH", "/no/such").env("TMPDIR", lab.path("elsewhere"));
    replay.envs((0..700).map(|number| (format!("ODD_{number}"), "x".repeat(100))));
    assert!(!assert_same_output(Ran::of(&mut replay)).stdout.contains("warning"));
    assert_eq!(shell(&lab, "grep -rl -e hush -e API_TOKEN a/study/logs || true"), "");
}

#[test]
fn each_run_gets_the_environment_of_the_start_that_made_it_whatever_the_clocks_said() {
    let lab = with_campaign();
    Ran::of(carolfi(&lab, "a/study", "run -c a.conf -i 3 --resume").env("LANG", "C.UTF-8")).exits(0);
    let resumes = Vec::from_iter(lab.runs("a/study/logs").iter().map(|run| run["resume"].as_u64()));
    assert_eq!(resumes, [None, None, Some(1)]);
    for time in ["2000-01-01T00:00:00+00:00", "2999-01-01T00:00:00+00:00"] {
        change_header(&lab, "a/study", |header| header["resumed"][0]["time"] = json!(time));
        assert_replays(&lab, "a/study");
    }
}

#[test]
fn a_variable_that_cannot_be_restored_is_named_and_one_that_nothing_names_is_passed_on_if_needed() {
    let lab = study();
    lab.script(
        "a/study/start",
        "echo \"$GREETING\"; name=HID; eval \"echo \\$${name}DEN_NAME\"; exec ./settled in.dat out/x",
    );
    lab.write("a/study/a.conf", CONF.replace("./settled in.dat out/result", "./start"));
    let with = |arguments: &str, variables: &[(&str, &str)]| {
        Ran::of(carolfi(&lab, "a/study", arguments).envs(variables.to_vec()))
    };
    with("run -c a.conf -i 1", &[("GREETING", "bonjour"), ("HIDDEN_NAME", "1")]).exits(0);
    assert_eq!(shell(&lab, "grep -r bonjour a/study/logs/_records/*/*/header.json || true"), "");
    let replay = format!("replay {} --no-fault", ids(&lab, "a/study")[0]);
    with(&replay, &[("GREETING", "bonjour"), ("HIDDEN_NAME", "1")]).exits(0);
    let other = with(&replay, &[("GREETING", "hello"), ("HIDDEN_NAME", "1")]).exits(1);
    other.says("the program names GREETING").says("a run without a fault ended as sdc");
    // One of the same length takes its place in the stored shape.
    with(&replay, &[("GREETING", "bonjour"), ("HIDDEN_NAME", "1"), ("ANOTHER_ONE", "1")])
        .says("so it has your environment")
        .says("masked");
}

#[test]
fn libraries_and_processors_that_differ_are_named_and_split_nothing() {
    let lab = with_campaign();
    change_header(&lab, "a/study", |header| {
        let libraries = header["started"]["inherited"]["libraries"].as_object_mut().unwrap();
        assert!(libraries.keys().any(|path| path.contains("/ld-")), "{libraries:?}");
        *libraries.iter_mut().find(|(path, _)| path.ends_with("libc.so.6")).unwrap().1 = json!("00");
        header["started"]["inherited"]["cpu_features"] = json!(["made_up"]);
    });
    let run = lab.runs("a/study/logs").remove(0);
    let replay = format!("replay {}", run["id"]);
    let said = assert_same_output(ran(&lab, "a/study", &replay)).says("libc.so.6").says("without made_up").stdout;
    assert!(!said.contains("/ld-") && !said.contains("cause"), "{said}");
    lab.write(&format!("a/study/logs/{}", run["output"].as_str().unwrap()), "other\n");
    ran(&lab, "a/study", &replay).exits(1).says("perhaps that these libraries differ");

    let run = |options| Ran::of(carolfi(&lab, "a/study", &format!("run -c a.conf {options}")).env("LANG", "C.UTF-8"));
    run("-i 3 --resume").exits(0).says("these libraries differ").says("libc.so.6");
    run("-i 1").exits(0);
    let stats = ran(&lab, "a/study", "stats --format json").exits(0).says("at a resume, these libraries differ").json();
    assert_eq!((&stats["total"]["runs"], stats["groups"].as_array().map(Vec::len)), (&4.into(), Some(1)), "{stats}");
}

#[test]
fn a_library_that_the_system_keeps_in_another_folder_is_seen_in_the_old_one() {
    let lab = with_campaign();
    change_header(&lab, "a/study", |header| {
        let cached = header["sections"][0]["needs"]["cached_libraries"].as_array().unwrap();
        let path = cached.iter().find(|entry| entry["name"] == "libc.so.6").unwrap()["path"].as_str().unwrap();
        let folder = path.rsplit('/').nth(1).unwrap();
        let moved =
            header.to_string().replace(&format!("{folder}/libc.so"), &format!("{}/libc.so", "x".repeat(folder.len())));
        *header = serde_json::from_str(&moved).unwrap();
    });
    let said = assert_same_output(ran(&lab, "a/study", &format!("replay {}", ids(&lab, "a/study")[0]))).stdout;
    assert!(!said.contains("warning"), "{said}");
}

/// The addresses that a replay has, after the header has claimed other surroundings.
fn addresses(lab: &Lab, field: &str, change: impl FnOnce(u64) -> u64) -> String {
    change_header(lab, "a/study", |header| {
        let value = header.pointer_mut(field).unwrap();
        *value = change(value.as_u64().unwrap()).into();
    });
    lab.write("commands", "print places\n");
    let mut debugged = carolfi(lab, "a/study", &format!("replay {} --gdb", ids(lab, "a/study")[0]));
    let said = Ran::of(debugged.stdin(fs::File::open(lab.path("commands")).unwrap())).stdout;
    said.split_once("= {").and_then(|(_, rest)| rest.split_once('}')).unwrap_or_else(|| panic!("{said}")).0.to_owned()
}

#[test]
fn the_size_of_another_kernels_vdso_and_of_another_cache_is_restored() {
    let lab = study();
    ran(&lab, "a/study", "run -c a.conf -i 1 --set injectAt=mix --set injectHit=5").exits(0);
    // Without its point, a run has the cache of its start.
    shell(&lab, "sed -i 's/,\\\\\"cache\\\\\":[0-9]*//' a/study/logs/_records/*/*/runs.jsonl");
    let library = |places: String| {
        let digits = places.split(", ").nth(2).unwrap().trim_start().trim_start_matches("0x");
        i64::from_str_radix(digits.split(' ').next().unwrap(), 16).unwrap()
    };
    let [vdso, cache] =
        ["kernel_mapping_bytes", "library_cache_bytes"].map(|name| format!("/started/inherited/{name}"));
    let usual = library(addresses(&lab, &vdso, |bytes| bytes));
    assert_eq!(library(addresses(&lab, &vdso, |bytes| bytes + 8192)) - usual, -8192);
    assert_eq!(library(addresses(&lab, &vdso, |bytes| bytes - 12288)) - usual, 4096);
    assert_eq!(library(addresses(&lab, &cache, |bytes| bytes + 4096)) - usual, 0);
}

#[test]
#[ignore = "needs root, for a mount namespace"]
fn another_user_replays_a_pack_with_another_cache_and_other_block_sizes() {
    let lab = with_campaign();
    ran(&lab, "a/study", "pack -o ../../study.tar.gz").exits(0);
    let stats = ran(&lab, "a/study", "stats --format json").exits(0).stdout;
    let ids = ids(&lab, "a/study").join(" ");
    shell(
        &lab,
        &format!("chmod 700 a; cp '{CAROLFI}' carolfi; mkdir disk; cat /etc/ld.so.cache /etc/ld.so.cache > larger"),
    );
    let script = format!(
        "mount --bind larger /etc/ld.so.cache; mount -t tmpfs -o huge=always,mode=1777 none disk; cd disk
         tar -xzf ../study.tar.gz; test $(stat -c %o settled) != 4096
         as_nobody='setpriv --reuid=65534 --regid=65534 --clear-groups env -i TMPDIR=. ../carolfi'
         $as_nobody stats --format json
         for id in {ids}; do $as_nobody replay $id >&2; done"
    );
    let said = Ran::of(lab.command("unshare").args(["-m", "sh", "-ec", &script])).exits(0);
    assert_eq!(said.stdout, stats);
    assert_eq!(said.stderr.matches("with the same output").count(), 2, "{}", said.stderr);
}
