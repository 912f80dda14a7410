//! How runs end, in both engines: deaths of any process, detections and sanitizers' reports.

use std::fs;

use serde_json::Value;

use crate::support::{Lab, Ran, assert_checkpoints, chance::runs_to_meet, project};

const ENGINES: [&str; 2] = ["ptrace", "gdb"];
const FLAG: &str = "--set onlyVariables=flag --set onlyFunctions=work";
const GUARDS: &str = "--set onlyVariables=first,second,route --set onlyFunctions=work";

fn lab_with(compiler: &str, program: &str) -> Lab {
    Lab::with(compiler, &format!("defaults/{program}.c"))
}

fn relatives() -> Lab {
    let lab = lab_with("cc -g -shared -fPIC -DLIBRARY", "relatives");
    fs::rename(lab.path("relatives"), lab.path("bell.so")).unwrap();
    Ran::of(lab.build("cc -g -pthread", "defaults/relatives.c").command("cp").args(["relatives", "other"])).exits(0);
    lab
}

/// Runs a campaign in a new `logs`. The gdb engine gets no timed stops, which load can make late.
#[track_caller]
fn campaign(lab: &Lab, engine: &str, arguments: &str) -> (Ran, Vec<Value>) {
    let _ = fs::remove_dir_all(lab.path("logs"));
    let place = if engine == "gdb" && !arguments.contains("injectAt") { "--set injectAt=work" } else { "" };
    (lab.carolfi(&format!("run --engine {engine} {place} {arguments}")).exits(0), lab.runs("logs"))
}

/// Asserts that every run has these fields, each of which holds its text.
#[track_caller]
fn assert_all(runs: &[Value], fields: &[(&str, &str)]) {
    assert!(!runs.is_empty());
    for run in runs {
        let holds = |(name, text): &(&str, &str)| run[name].as_str().is_some_and(|field| field.contains(text));
        assert!(fields.iter().all(holds), "not {fields:?}: {run}");
    }
}

/// The text of the files that describe the campaign in `logs`.
fn stored(lab: &Lab) -> String {
    let files = walkdir::WalkDir::new(lab.path("logs")).into_iter().flatten().map(|entry| entry.into_path());
    let headers = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    headers.map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn a_crash_below_a_script_is_a_crash_and_its_program_is_hashed() {
    let lab = lab_with("cc -g", "pointer");
    lab.script("wrapper.sh", "./pointer\necho done");
    let keys = "--set onlyVariables=guard --set onlyFunctions=work --set bits=48-62";
    let (_, runs) = campaign(&lab, "ptrace", &format!("-i {} {keys} -- ./wrapper.sh", runs_to_meet(2, 0.5)));
    // The others went into what it points to.
    let (wild, others): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run["expression"] == "guard");
    assert_all(&wild, &[("outcome", "crash"), ("signal", "SIGSEGV"), ("crash_frame", " in main ()")]);
    assert_all(&others, &[("outcome", "sdc"), ("expression", "*guard")]);
    let hash = Ran::of(lab.command("sha256sum").arg("pointer")).stdout;
    assert!(stored(&lab).contains(&hash[..64]));
}

#[test]
fn a_child_that_dies_unheeded_is_a_crash_with_its_frame() {
    let lab = relatives();
    for engine in ENGINES {
        for (how, program) in
            [("fork", "relatives"), ("exec", "other"), ("thread", "relatives"), ("zombie", "relatives")]
        {
            let (_, runs) = campaign(&lab, engine, &format!("-i 2 -j 1 {FLAG} -- ./relatives {how}"));
            let reason = format!("{program} died of SIGSEGV");
            assert_all(&runs, &[("outcome", "crash"), ("reason", &reason), ("crash_frame", " in fall ()")]);
        }
    }
}

#[test]
fn a_helper_that_every_run_kills_is_no_crash_unless_it_dies_otherwise() {
    let lab = relatives();
    for engine in ENGINES {
        let (ran, runs) = campaign(
            &lab,
            engine,
            &format!("-i 4 {FLAG} --set faultModel=zero --set shortcuts=off -- ./relatives helper"),
        );
        ran.says("even in an undisturbed run relatives died of SIGTERM");
        assert_all(&runs, &[("outcome", "masked")]);
        let (_, runs) = campaign(&lab, engine, &format!("-i 4 {FLAG} -- ./relatives helper"));
        assert_all(&runs, &[("outcome", "crash"), ("signal", "SIGUSR1")]);
    }
}

#[test]
fn children_that_start_and_end_at_once_come_to_no_harm() {
    let lab = relatives();
    for (engine, how) in ENGINES.into_iter().flat_map(|engine| [(engine, "crowd"), (engine, "system")]) {
        let keys = "--set injectAt=work --set onlyVariables=flag --set faultModel=zero";
        assert_all(&campaign(&lab, engine, &format!("-i 2 {keys} -- ./relatives {how}")).1, &[("outcome", "masked")]);
        assert!(!stored(&lab).contains("SIGSEGV"));
    }
}

#[test]
fn a_script_or_a_parent_that_goes_on_hides_no_exit_status() {
    let lab = lab_with("cc -g", "guarded");
    lab.script("wrapper.sh", "./guarded exit | tee out | grep 41\necho done");
    for (keys, outcome) in [("", "crash"), ("--set detectExitCode=2,3", "detected")] {
        let (_, runs) = campaign(&lab, "ptrace", &format!("-i 4 {GUARDS} {keys} -- ./wrapper.sh"));
        assert_all(&runs, &[("outcome", outcome), ("reason", "guarded exited with")]);
    }
    lab.carolfi("run -i 1 --engine gdb -- ./wrapper.sh").exits(2).says("use engine = ptrace");
    // Only the status of the program that took the fault counts.
    lab.build("cc -g", "defaults/results.c")
        .script("checked.sh", "./results print | grep -x 199999990000000\necho done");
    let (_, runs) =
        campaign(&lab, "ptrace", "-i 2 --set onlyVariables=sum --set injectAt=results.c:17 -- ./checked.sh");
    assert_all(&runs, &[("outcome", "sdc")]);

    let lab = relatives();
    for engine in ENGINES {
        for (keys, outcome) in [("--set detectExitCode=5", "detected"), ("--set faultModel=zero", "masked")] {
            let (_, runs) = campaign(&lab, engine, &format!("-i 2 {FLAG} {keys} -- ./relatives status"));
            assert_all(&runs, &[("outcome", outcome)]);
        }
    }
}

#[test]
fn every_program_and_library_of_a_run_is_hashed() {
    let lab = relatives();
    for engine in ENGINES {
        for (how, file) in [("exec", "/other\""), ("library", "/bell.so\"")] {
            campaign(&lab, engine, &format!("-i 1 {FLAG} --set faultModel=zero -- ./relatives {how}"));
            assert!(stored(&lab).contains(file), "{engine} lacks {file}");
        }
    }
}

#[test]
fn children_that_gdb_cannot_reach_are_stored_as_a_doubt() {
    let lab = relatives();
    campaign(&lab, "gdb", &format!("-i 1 {FLAG} -- ./relatives fork"));
    assert!(stored(&lab).contains("puts faults only into the first"));
    let init = "file relatives; target extended-remote | gdbserver --multi -; set remote exec-file ./relatives";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}; set args fork\n"));
    campaign(&lab, "gdb", &format!("-c a.conf -i 1 {FLAG}"));
    assert!(stored(&lab).contains("GDB cannot follow through this target"));
}

#[test]
fn hits_in_a_child_are_not_the_gdb_engines_to_count() {
    let lab = relatives();
    let arguments = "run --engine gdb -i 1 --set injectAt=check -- ./relatives fork";
    lab.carolfi(arguments).exits(2).says("never reaches injectAt");
}

#[test]
fn an_abort_several_statuses_and_a_spinning_handler_count_as_detections() {
    let lab = lab_with("cc -g", "guarded");
    for engine in ENGINES {
        for (key, how) in
            [("detectExitCode=134", "abort"), ("detectExitCode=2,3", "exit"), ("detectFunction=caught", "spin")]
        {
            let (_, runs) = campaign(&lab, engine, &format!("-i 3 {GUARDS} --set {key} -- ./guarded {how}"));
            assert_all(&runs, &[("outcome", "detected")]);
        }
    }
}

#[test]
fn a_detection_is_seen_from_a_checkpoint_and_in_a_replay() {
    let lab = lab_with("cc -g", "guarded");
    let (_, runs) = campaign(&lab, "ptrace", &format!("-i 30 {GUARDS} --set detectFunction=caught -- ./guarded spin"));
    assert_checkpoints(&runs);
    assert_all(&runs, &[("outcome", "detected"), ("reason", "it entered caught")]);
    lab.carolfi(&format!("replay {}", runs[0]["id"].as_str().unwrap())).says("detected, as recorded");
}

#[test]
fn inlined_copies_and_clones_of_a_function_detect() {
    let source = fs::read_to_string(project("tests/programs/defaults/guarded.c")).unwrap();
    // With one status for both calls, the compiler makes a clone for it.
    for (attribute, has_clone) in [("always_inline", false), ("noinline", true)] {
        let lab = Lab::new();
        let marked = format!("static inline __attribute__(({attribute})) void caught");
        lab.write("g.c", source.replace("static void caught", &marked).replace("[1], 3)", "[1], 2)"));
        Ran::of(lab.command("gcc").args(["-g", "-O3", "g.c", "-o", "g"])).exits(0);
        let symbols = Ran::of(lab.command("nm").arg("g")).stdout;
        assert_eq!((symbols.contains(" caught\n"), symbols.contains(" caught.")), (false, has_clone));
        for engine in ENGINES {
            let (_, runs) = campaign(&lab, engine, &format!("-i 3 {GUARDS} --set detectFunction=caught -- ./g spin"));
            assert_all(&runs, &[("outcome", "detected")]);
        }
    }
}

#[test]
fn children_and_libraries_detect() {
    let lab = relatives();
    for engine in ENGINES {
        for (how, pattern) in [("fork", "fall"), ("exec", "fall"), ("library", "alarm_*")] {
            let arguments = format!("-i 2 -j 1 {FLAG} --set detectFunction={pattern} -- ./relatives {how}");
            assert_all(&campaign(&lab, engine, &arguments).1, &[("outcome", "detected")]);
        }
    }
}

#[test]
fn a_function_that_is_missing_or_always_entered_is_refused() {
    let lab = lab_with("cc -g", "guarded");
    for engine in ENGINES {
        let refused = |patterns: &str| {
            lab.carolfi(&format!("run --engine {engine} -i 1 --set detectFunction={patterns} -- ./guarded spin"))
                .exits(2)
        };
        refused("caught,cought").says("`cought` matches none").says("the nearest is `caught`");
        refused("work").says("an undisturbed run enters work");
    }
}

#[test]
fn a_sanitizer_build_keeps_its_output_and_stores_a_doubt() {
    let lab = lab_with("cc -g -fsanitize=address", "sanitized");
    for engine in ENGINES {
        let (_, runs) = campaign(&lab, engine, "-i 2 --set onlyVariables=kept --set injectAt=work -- ./sanitized");
        assert_all(&runs, &[("outcome", "sdc")]);
        assert!(stored(&lab).contains("LeakSanitizer cannot run"));
        lab.carolfi(&format!("replay {}", runs[0]["id"].as_str().unwrap())).exits(0);
    }
}

#[test]
fn a_slow_report_is_no_hang_and_the_users_options_stay() {
    let lab = lab_with("cc -g -fsanitize=address", "overrun");
    let keys = "onlyVariables = slot\nonlyFunctions = work\nbits = 0-3";
    lab.write("a.conf", format!("[s]\ncommand = ASAN_OPTIONS=exitcode=42:detect_leaks=1 ./overrun\n{keys}\n"));
    for engine in ENGINES {
        let (_, runs) = campaign(&lab, engine, "-c a.conf -i 1");
        assert!(runs[0]["outcome"] == "crash" && runs[0]["exit_code"] == 42, "{}", runs[0]);
    }
}

#[test]
fn a_program_without_a_sanitizer_gets_no_options() {
    let lab = lab_with("cc -g", "overrun");
    lab.write("gold", "0 (null)\n");
    for engine in ENGINES {
        campaign(&lab, engine, "-i 1 --set goldFile=gold --set onlyVariables=slot -- ./overrun");
        assert!(!stored(&lab).contains("LeakSanitizer"));
    }
}

#[test]
fn a_timing_too_coarse_to_vary_is_found() {
    let lab = lab_with("cc -g", "stopwatch");
    for engine in ENGINES {
        for clock in ["wall", "cpu"] {
            let ran = lab.carolfi(&format!("run --engine {engine} -i 1 -- ./stopwatch {clock}"));
            ran.exits(2).says("the output depends on the time").says("ignoreText");
        }
        campaign(&lab, engine, "-i 1 --set injectAt=main -- ./stopwatch silent");
    }
    let init = "file stopwatch; target extended-remote | gdbserver --multi -; set remote exec-file ./stopwatch";
    lab.write("a.conf", format!("[s]\ngdbInitStrings = {init}; set args wall\n"));
    lab.carolfi("-c a.conf -i 1").exits(2).says("the output depends on the time");
}

#[test]
fn a_control_has_limits() {
    for engine in ENGINES {
        let lab = lab_with("cc -g", "turncoat");
        let keys = "--set onlyVariables=unused --set injectAt=work --set sharedFiles=logs";
        let ran = lab.carolfi(&format!("run --engine {engine} -i 1 {keys} -- ./turncoat flood"));
        ran.exits(2).says("a run without a fault ended as hang (it wrote more than the limit");
    }
}
