//! Configuration files, from their bytes to settings or an error.

use std::{collections::BTreeSet, fs, path::Path};

use carolfi::{
    config::{self, EngineChoice, KEYS, Launch, Loaded, Output, Place, Redirect, Settings},
    fault::{Bits, Model},
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::{Lab, Ran, project};

pub fn load(text: impl AsRef<[u8]>, overrides: &[&str]) -> Result<Loaded, String> {
    let overrides: Vec<_> = overrides.iter().map(|pair| pair.to_string()).collect();
    config::parse(
        text.as_ref(),
        "x.conf",
        Path::new("/home/zoë"),
        &config::Overrides { keys: overrides, is_sweep: false },
    )
    .map_err(|error| format!("{error:#}"))
}

fn section(keys: &str) -> Settings {
    load(format!("[s]\n{keys}"), &[]).unwrap().sections.remove(0)
}

fn with_program(keys: &str) -> Settings {
    section(&format!("command = ./p\n{keys}"))
}

fn launch(keys: &str) -> Launch {
    section(keys).launch.unwrap()
}

#[track_caller]
pub fn assert_refused(text: impl AsRef<[u8]>, message: &str) {
    let error = load(text, &[]).err().unwrap_or_else(|| panic!("accepted; expected {message:?}"));
    assert!(error.contains(message), "no {message:?} in {error:?}");
}

fn legacy() -> String {
    fs::read_to_string(project("tests/fixtures/legacy/quicksort.conf")).unwrap()
}

#[test]
fn a_carol_fi_file_needs_no_gdb_and_kills_nothing() {
    let Loaded { sections, warnings } = load(legacy(), &[]).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(sections.iter().map(|section| section.population.model).collect::<Vec<_>>(), Model::OF_CAROL_FI);
    let Settings { section, launch: Some(launch), gdb, window_end, max_wait_time, .. } = &sections[4] else { panic!() };
    assert_eq!((section.as_str(), *window_end, *max_wait_time), ("quicksort-lsb", Some(10.0), Some(10.0)));
    assert_eq!(launch.program, Path::new("/tmp/quicksort/quicksort"));
    assert_eq!(launch.arguments[..2], ["5000000", "4"]);
    assert_eq!((&gdb.needed_because, &gdb.signal_command, gdb.kill_commands.len()), (&None, &None, 0));
}

#[test]
fn a_file_means_the_same_however_it_was_saved_or_typed() {
    let clean = legacy();
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 12] = [
        regex::Regex::new("= (file .*|/tmp.*)").unwrap().replace_all(&clean, "= \"$1\"").as_bytes().into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.replace('\n', "\r").into(),
        [b"# caf\xe9\n", clean.as_bytes()].concat(),
        clean.replace("faultModel", "FAULTMODEL").replace("DEFAULT", "Default").replace("False", "NO").into(),
        clean.replace(';', " ; ").replace(" = ", "\t:\t").into(),
        clean.replace(";set", ";\n  ; a comment\n\n  set").into(),
        clean.replace("= 10", "= 10 # seconds").replace("= 3", "= 3; zero").replace("]\n", "] ; note\n").into(),
        clean.replace('\n', " \n  ").into(),
        clean.replace("= 4", "= \"LSB\"").replace("debug", "preExecScript =\ndebug").into(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(load(variant, &[]).unwrap().sections, load(&clean, &[]).unwrap().sections, "variant {index}");
    }
}

#[test]
fn errors_name_the_place_and_the_remedy() {
    for (keys, message) in [
        ("endSignal = 0,5", "x.conf:3: [s] endSignal: `0,5` is ambiguous; write one number with a decimal point"),
        ("faultModel = 5", "x.conf:3: [s] faultModel: `5` is not allowed; write one of 0, 1, 2, 3, 4, single"),
        ("faultModel = 0;1", "`0;1` is not allowed"),
        ("initSignal = nan", "not a number"),
        ("initSignal = -1", "negative"),
        ("maxWaitTime = 0", "every run a hang"),
        ("maxWaitTime = 1e300", "three years"),
        ("bits = 7-0", "write 0-7"),
        ("detectExitCode = 256", "from 0 to 255"),
        ("maxSavedBytes = 3 parsecs", "not a size"),
        ("injectAt = 42", "FILE:LINE"),
        ("onlyFiles = a[", "not a glob"),
        ("ignoreLines = (", "not a regular expression"),
        ("initSignal = 2\nendSignal = 1", "x.conf:4: [s] endSignal: 1 s is before initSignal"),
        ("outputFile = out\ngoldFile = sub/../out", "is also goldFile"),
        ("outputFile = p", "is also the program"),
        ("tolerance = 0.1", "set compare to text"),
        ("compare = f32\nignoreLines = x", "binary array"),
        ("compare = text\ncompareCmd = cmp", "no effect with compareCmd"),
        ("injectHit = 3", "add injectAt"),
        ("faultSite = operand\nonlyVariables = x", "no effect with faultSite = operand"),
        ("engine = ptrace\ngdbExecName = gdb-mic", "because gdbExecName is `gdb-mic`"),
        ("gdbInitStrings = file p", "also says what to run"),
        ("COMMAND = ./q", "x.conf:3: [s] COMMAND repeats the key of line 2"),
        ("[s]", "x.conf:3: [s] repeats the section of line 1"),
        ("  faultModel = 1", "remove the indentation"),
        ("faultModel 1", "is not KEY = VALUE"),
        ("dir = /data # shared\nsetupScript = ls %(dir)s/in", "line 3 seems to end in a comment"),
        ("goldFile = %(nowhere)s", "define nowhere"),
        ("[later]\ncomand = ./q", "[later]: no program is named"),
        ("[later]\ncomand = ./q", "did you mean command?"),
        ("detectExitStatus = 77", "x.conf:3: [s] `detectExitStatus` is an unknown key; did you mean detectExitCode?"),
        ("detectFile = alarm # if any", "seems to end in a comment"),
        ("compare = none\ngoldFile = gold", "no effect with compare = none"),
        ("compare = f64\nignoreText = x", "binary array"),
        ("[DEFAULT]\ndebug = perhaps", "x.conf:4: [s] debug (from [DEFAULT])"),
    ] {
        assert_refused(format!("[s]\ncommand = ./p\n{keys}"), message);
    }
    assert_refused("command = ./p", "before any section");
    assert_refused("[DEFAULT]\ncommand = ./p", "no section to run");
    assert_refused("[s]\ncommand = ./p 'open", "never closed");
    assert_refused("[s]\ncommand = ./p > gold\ngoldFile = gold", "where standard output goes");
    assert_refused("[s]\ngdbInitStrings = set args 1", "add `file PROGRAM;`");
    assert_refused(b"[s]\ncommand = ./caf\xe9", "x.conf:2: this line is not UTF-8");
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_refused("#".repeat((1 << 20) + 1), "1 MiB");
    assert_refused((0..1001).map(|n| format!("[{n}]\n")).collect::<String>(), "1000 sections");
    assert_refused("[s]\ncommand = %(command)s", "10 deep");
    let bomb = |leaf: &str| {
        let levels: String = (0..8).map(|n| format!("k{n} = {}\n", format!("%(k{})s", n + 1).repeat(50))).collect();
        format!("[s]\ncommand = %(k0)s\n{levels}k8 = {leaf}")
    };
    assert_refused(bomb("text"), "128 KiB");
    assert_refused(bomb(""), "16 MiB");
    assert_refused(bomb(&format!("1{}# a far comment", " ".repeat(900_000))), "16 MiB");
    assert!(
        format!("{:#}", config::load(Path::new("/dev/zero"), &Default::default()).err().unwrap()).contains("1 MiB")
    );
}

#[test]
fn only_the_first_unknown_keys_are_listed() {
    let keys: String = (0..5000).map(|n| format!("k{n} =\n")).collect();
    let error = load(format!("[s]\ncommand = ./p\n{keys}"), &[]).err().unwrap();
    let lines: Vec<_> = error.lines().collect();
    assert!(lines[19].starts_with("x.conf:22: [s] `k19`"), "{error}");
    assert_eq!(lines[20], "x.conf: more unknown keys, not listed: 4980");
}

#[test]
fn a_key_of_ones_own_is_known_by_any_value_that_uses_it() {
    let text = "[DEFAULT]\nsize = 5\narguments = -n %(size)s\ncommand = ./p %(arguments)s\n[s]\n";
    for overrides in [&[][..], &["command=./q"]] {
        assert_eq!(load(text, overrides).unwrap().warnings, [""; 0]);
    }
    assert_refused("[s]\ncommand = ./p\nsize = 5\narguments = -n %(size)s", "`arguments` is an unknown key");
}

#[test]
fn system_libraries_count_for_the_uniform_sites_unless_they_are_left_out() {
    for (keys, expected) in [
        ("", false),
        ("faultSite = variable", false),
        ("systemLibraries = true\nfaultSite = variable", true),
        ("faultSite = register", true),
        ("faultSite = operand", true),
        ("faultSite = memory", true),
        ("systemLibraries = false\nfaultSite = memory", false),
    ] {
        assert_eq!(with_program(keys).population.system_libraries, expected, "{keys}");
    }
}

#[test]
fn a_list_may_be_quoted_whole_or_item_by_item() {
    for list in [r#""a, b""#, r#""a", "b""#, "'a',b"] {
        assert_eq!(with_program(&format!("skipVariables = {list}")).population.variables.skip, ["a", "b"], "{list}");
    }
}

#[test]
fn values_are_read_by_their_kind() {
    let settings = with_program(
        "bits = 0-7, 63,Sign\nonlyFunctions = a, {b,c}*\n  d\nmaxSavedBytes = 1.5 KiB\ninjectAt = ns::f\n\
         goldFile = \"my gold\"\nsharedFiles = *.dat, /data/**\npreExecScript = a; b # c\n  [ -f x ] && date +%s%%",
    );
    assert_eq!(settings.population.bits, [Bits::Range(0, 7), Bits::Range(63, 63), Bits::Sign]);
    assert_eq!(settings.population.functions.only, ["a", "{b,c}*", "d"]);
    assert_eq!((settings.max_saved_bytes, with_program("maxSavedBytes = 2MB").max_saved_bytes), (1536, 2_000_000));
    assert_eq!(settings.inject_at, Some(Place::Function("ns::f".into())));
    assert_eq!(with_program("injectAt = a.c:12").inject_at, Some(Place::Line("a.c".into(), 12)));
    assert_eq!(settings.gold_file.unwrap(), Path::new("/home/zoë/my gold"));
    assert_eq!(settings.shared_files, ["/home/zoë/*.dat", "/data/**"]);
    assert_eq!(settings.pre_exec_script.unwrap(), "a; b # c\n[ -f x ] && date +%s%");
    assert_eq!(with_program("detectExitCode = 134, 3 2,3").detect_exit_codes, [2, 3, 134]);
    let outputs = [Output::File("/home/zoë/a, b".into()), Output::Stdout, Output::Stderr];
    assert_eq!(with_program("outputFile = a, b\n  -\n\n  /dev/stderr").outputs, outputs);
}

#[test]
fn the_more_specific_key_wins() {
    let text = "[DEFAULT]\nn = 1\ngdbInitStrings = file a;set args %(N)s\nonlyVariables = x\n\
                [one]\nn = 2 ; twice\nonlyVariables =\n[two]\ncommand = b %(n)s\nfaultSite = register";
    let arguments = |loaded: &Loaded, at: usize| loaded.sections[at].launch.clone().unwrap().arguments;
    let loaded = load(text, &[]).unwrap();
    assert_eq!([arguments(&loaded, 0), arguments(&loaded, 1)], [["2"], ["1"]]);
    assert!(loaded.sections.iter().all(|section| section.population.variables.only.is_empty()));
    let [ignored] = &loaded.warnings[..] else { panic!("{:?}", loaded.warnings) };
    assert!(ignored.contains("[two] onlyVariables") && ignored.ends_with("ignored"), "{ignored}");

    let loaded = load(text, &["n=3", "ENGINE=gdb"]).unwrap();
    assert_eq!((arguments(&loaded, 0), loaded.sections[1].engine), (vec!["3".into()], EngineChoice::Gdb));
    assert!(load(text, &["enigne=gdb"]).err().unwrap().contains("did you mean engine?"));
    assert!(load(text, &["engine"]).err().unwrap().contains("KEY=VALUE"));
}

#[test]
fn a_plain_command_needs_no_shell() {
    let settings = section("command = A=1 B='x y' ./p 'a b' \"c\\\"\" d=e ''\n  --more <in >>'o t' 2>&1 # note");
    let expected = Launch {
        program: "/home/zoë/p".into(),
        arguments: ["a b", "c\"", "d=e", "", "--more"].map(String::from).into(),
        directory: "/home/zoë".into(),
        environment: vec![("A".into(), Some("1".into())), ("B".into(), Some("x y".into()))],
        stdin: Some("/home/zoë/in".into()),
        stdout: Some(Redirect::Append("/home/zoë/o t".into())),
        stderr: Some(Redirect::ToStdout),
        ..Launch::default()
    };
    assert_eq!(settings.launch.unwrap(), expected);
}

#[test]
fn other_commands_go_to_the_shell() {
    for (command, script) in [
        ("A=1 ./p $HOME", "A=1 exec ./p $HOME"),
        ("./p *.dat", "exec ./p *.dat"),
        ("./p \"$(a | b)\"", "exec ./p \"$(a | b)\""),
        ("./p 2>&1 >out", "exec ./p 2>&1 >out"),
        ("./p >&2", "exec ./p >&2"),
        ("./p | sort", "./p | sort"),
        ("cd sub && ./p", "cd sub && ./p"),
        ("exec ./p", "exec ./p"),
    ] {
        let launch = launch(&format!("command = {command}"));
        assert_eq!((launch.program, launch.arguments), ("/bin/sh".into(), vec!["-c".into(), script.into()]));
    }
}

#[test]
fn gdb_commands_are_followed_as_gdb_would() {
    let settings = section(
        "gdbInitStrings = set env X=0;unset environment;cd sub;file bin/my p;cd /run;set cwd here;\
         set environment A = b=c;set env D e;unset env F;set args old;set args 'a b' < in",
    );
    let expected = Launch {
        program: "/home/zoë/sub/bin/my p".into(),
        arguments: vec!["a b".into()],
        directory: "/run/here".into(),
        clear_environment: true,
        environment: vec![("A".into(), Some("b=c".into())), ("D".into(), Some("e".into())), ("F".into(), None)],
        stdin: Some("/run/here/in".into()),
        ..Launch::default()
    };
    assert_eq!((settings.launch.unwrap(), settings.gdb.needed_because), (expected, None));
    assert_eq!(settings.gdb.commands[3], "file 'bin/my p'");

    let remote = section("gdbInitStrings = target remote :1234 ; set sysroot /");
    assert_eq!(
        (remote.launch, remote.gdb.needed_because.unwrap()),
        (None, "gdbInitStrings has `target remote :1234`".into())
    );
}

#[test]
fn gdb_looks_for_a_bare_name_in_its_directory_first_and_a_command_does_not() {
    let lab = Lab::new();
    let read = |keys: &str| {
        let loaded = config::parse(format!("[s]\n{keys}").as_bytes(), "x.conf", &lab.path(""), &Default::default());
        loaded.unwrap().sections.remove(0).launch.unwrap()
    };
    let by_gdb = read("gdbInitStrings = file echo");
    let by_command = read("command = echo");
    let by_shell = read("gdbInitStrings = file echo;set args $((1+2))");
    let printed = || Ran::of(lab.command(&by_shell.program).args(&by_shell.arguments)).exits(0).stdout;
    let system = which::which("echo").unwrap();
    assert_eq!((by_gdb.find_program().unwrap(), printed()), (system.clone(), "3\n".into()));

    Ran::of(lab.command("cp").arg(which::which("seq").unwrap()).arg("echo")).exits(0);
    assert_eq!((by_gdb.find_program().unwrap(), printed()), (lab.path("echo"), "1\n2\n3\n".into()));
    assert_eq!(by_command.find_program().unwrap(), system);
    assert!(read("command = ./absent").find_program().unwrap_err().to_string().contains("does not exist"));
}

#[test]
fn local_kills_by_name_are_dropped_however_they_are_spelled() {
    let kept = |commands: &str| with_program(&format!("killStrs = {commands}")).gdb.kill_commands;
    for local in [
        "killall -9 gdb ; killall -9 app;",
        "/usr/bin/pkill -f 'my app' 2>/dev/null || true",
        "sudo -n -u bob env A=1 timeout -s KILL 5 killall app",
        "kill -2 $(pidof app)",
        "timeout $LIMIT taskset -c 0 pkill app",
        "kill `/bin/pgrep app`",
        "ps ax | grep app | cut -c1-6 | xargs -r kill -9",
        "sudo sh -c 'sleep 1; killall app'",
        "bash -c \"kill $(pidof app)\"",
        "(killall a; killall b) &",
    ] {
        assert_eq!(kept(local), [""; 0], "{local}");
    }
    for other in [
        "ssh board killall -9 app",
        "sudo timeout 5 ssh board \"killall a; kill $(pidof b)\"",
        "sh -c 'adb shell pkill app'",
        "kill -2 $(cat stub.pid)",
        "rm -f killall.log",
    ] {
        assert_eq!(kept(other), [other]);
    }
    assert_eq!(kept("killall gdb && ssh board reset;pkill x;sleep 1"), ["true && ssh board reset", "sleep 1"]);
    assert_eq!(kept("ids=$(pidof app); kill $ids"), ["ids=$(pidof app)"]);
    assert_eq!(with_program("signalCmd = pkill a; ssh b c; d").gdb.signal_command.unwrap(), "ssh b c; d");
}

#[test]
fn a_changed_setting_is_named_by_its_key() {
    let changes = "setupScript=a preExecScript=a posExecScript=a sharedFiles=a faultSite=memory faultModel=1 bits=1 \
        onlyVariables=a skipVariables=a onlyFunctions=a skipFunctions=a onlyFiles=a skipFiles=a onlyRegisters=a \
        skipRegisters=a systemLibraries=1 initSignal=1 endSignal=1 injectAt=a injectHit=1 maxWaitTime=1 outputFile=a \
        goldFile=a compare=f32 tolerance=1 absTolerance=1 ignoreLines=a ignoreText=a compareCmd=a detectExitCode=1 \
        detectFunction=a detectFile=a tags=a=b onlyMembers=a skipMembers=a onlyPrograms=a skipPrograms=a \
        onlyRanks=0 skipRanks=0 onlyLines=a faultCount=2 faultDuration=1 onlyInstructions=a skipInstructions=a \
        successPattern=a successExitCode=1 criticalLines=a \
        engine=gdb shortcuts=off keepLogs=none maxSavedBytes=1 debug=1 gdbExecName=a signalCmd=a killStrs=a command=a";
    let mut untried: BTreeSet<_> = KEYS.iter().map(|key| key.name).collect();
    for change in changes.split_whitespace() {
        let key = change.split('=').next().unwrap();
        let needs = match key {
            "onlyRegisters" | "skipRegisters" => "faultSite = register",
            "onlyInstructions" | "skipInstructions" | "faultDuration" => "faultSite = instruction",
            "tolerance" | "absTolerance" => "compare = text",
            "injectHit" => "injectAt = f",
            "faultSite" => "systemLibraries = false",
            _ => "",
        };
        let changed = load(format!("[s]\ncommand = ./p\n{needs}"), &[change]).unwrap().sections.remove(0);
        assert_eq!(config::differing_keys(&with_program(needs), &changed), [key]);
        untried.remove(key);
    }
    assert_eq!(Vec::from_iter(untried), ["forEach", "gdbInitStrings", "numThreadsFI", "seqSignals"]);
    let [old, new] = ["a", "b"].map(|name| section(&format!("gdbInitStrings = file {name}")));
    assert_eq!(config::differing_keys(&old, &new), ["gdbInitStrings"]);
}

#[test]
fn sections_have_the_same_golden_runs_if_only_their_faults_differ() {
    let is_shared = |keys| config::have_same_golden_runs(&with_program(""), &with_program(keys));
    assert!(is_shared("faultModel = zero\nfaultSite = memory\nonlyVariables = a\nendSignal = 1\nkeepLogs = none"));
    assert!(is_shared("tags = opt=O2"));
    for keys in ["preExecScript = a", "outputFile = a", "ignoreLines = a", "injectAt = f", "shortcuts = off"] {
        assert!(!is_shared(keys), "{keys}");
    }
}

#[test]
fn sizes_count_in_thousands_only_with_a_plain_b() {
    for (text, bytes) in
        [("7", 7), ("7 B", 7), ("2k", 2048), ("2 kb", 2000), ("0.5 G", 1 << 29), ("1e3 KiB", 1_024_000)]
    {
        assert_eq!(with_program(&format!("maxSavedBytes = {text}")).max_saved_bytes, bytes, "{text}");
    }
    for text in ["-1", "1,5 GB", "GB", "1e30"] {
        assert!(load(format!("[s]\ncommand = p\nmaxSavedBytes = {text}"), &[]).err().unwrap().contains("not a size"));
    }
}

#[test]
fn the_manual_lists_every_key_with_its_true_default() {
    let manual = fs::read_to_string(project("docs/configuration.md")).unwrap();
    let reference = manual.split("\n## ").find(|part| part.starts_with("Keys")).unwrap();
    let mut listed = vec![];
    for row in reference.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let key = cells[1].trim_matches('`');
        if cells[3].starts_with('`') {
            assert_eq!(with_program(&format!("{key} = {}", cells[3].trim_matches('`'))), with_program(""), "{key}");
        }
        listed.push(key);
    }
    assert_eq!(listed, KEYS.iter().map(|key| key.name).collect::<Vec<_>>());
    let example = load(manual.split("```").nth(1).unwrap().trim_start_matches("ini"), &[]).unwrap();
    assert_eq!((example.sections.len(), example.warnings.len()), (2, 0));
}

#[test]
fn init_writes_a_file_that_means_its_command_and_overwrites_nothing() {
    let lab = Lab::new();
    lab.carolfi(r#"init -- ./prög '%(x)s 100%%' '$HOME; #' "it's" -o ''"#).exits(0).says("does not exist");
    let written = lab.read("carolfi.conf");
    let settings = load(&written, &[]).unwrap().sections.remove(0);
    assert_eq!(settings.section, "prög");
    assert_eq!(settings.launch.unwrap().arguments, ["%(x)s 100%%", "$HOME; #", "it's", "-o", ""]);
    let with_suggestions = regex::Regex::new(r"(?m)^#(\w)").unwrap().replace_all(&written, "$1").into_owned();
    assert!(with_suggestions != written && load(with_suggestions, &[]).unwrap().warnings.is_empty());

    lab.carolfi("init -- seq 3").exits(2).says("-o");
    assert_eq!(lab.read("carolfi.conf"), written);
    lab.carolfi("init -o other.conf -- echo 'a\n[b]'").exits(2).says("script");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn no_value_causes_a_panic_or_an_error_without_its_place(
        key in 0..KEYS.len(),
        value in r#"([-'"\\$`(){}<>&|;:,#%=~*é 0-2]|\[|\]|\n |kill|sh |file |set args |%\(command\)s){0,12}"#,
    ) {
        if let Err(error) = load(format!("[DEFAULT]\ncommand = p\n[s]\n{} = {value}", KEYS[key].name), &[]) {
            prop_assert!(error.starts_with("x.conf") && error.contains("[s]"), "{error}");
        }
    }

    #[test]
    fn words_are_split_as_the_shell_words_crate_splits_them(line in r#"[ab é'"\\=]{0,12}z"#) {
        let ours = load(format!("[s]\ncommand = p {line}"), &[]).map(|mut loaded| loaded.sections.remove(0).launch);
        prop_assert_eq!(ours.ok().flatten().map(|launch| launch.arguments), shell_words::split(&line).ok());
    }
}
