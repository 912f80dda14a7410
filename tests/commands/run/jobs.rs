//! Wrappers, MPI and other process trees.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Value, json};

use crate::support::{
    Lab, Ran,
    chance::{assert_uniform, runs_to_meet},
    project,
};

const MPIS: [&str; 2] = ["openmpi", "mpich"];

/// With `worker` and its copy `helper`, and `bin/mpirun`, which starts two ranks as MPICH's does.
fn workers() -> Lab {
    let lab = Lab::with("cc -g -O0", "jobs/worker.c");
    fs::create_dir(lab.path("bin")).unwrap();
    for copy in [["worker", "helper"], ["/bin/sh", "bin/hydra_pmi_proxy"]] {
        Ran::of(lab.command("cp").args(copy)).exits(0);
    }
    lab.script("bin/mpirun", r#"exec bin/hydra_pmi_proxy -c 'PMI_RANK=0 "$@"; PMI_RANK=1 "$@"' proxy "$@""#);
    lab
}

/// The programs and ranks that took a campaign's faults.
fn landed(lab: &Lab, command: &mut Command, arguments: &str) -> Vec<(String, Option<u64>)> {
    let _ = fs::remove_dir_all(lab.path("logs"));
    Ran::of(command.args(shell_words::split(arguments).unwrap())).exits(0);
    let place = |run: &Value| (run["program"].as_str().unwrap().to_owned(), run["rank"].as_u64());
    Vec::from_iter(BTreeSet::from_iter(lab.runs("logs").iter().map(place)))
}

#[test]
fn programs_and_ranks_select_the_processes_that_take_faults_and_count_hits() {
    let lab = workers();
    lab.script("job", "mkdir -p out; ./helper; bin/mpirun env -i timeout 100 ./worker; date >/dev/null");
    let helper = ("helper".to_owned(), None);
    let [first, second] = [0, 1].map(|rank| ("worker".to_owned(), Some(rank)));
    for (keys, expected) in [
        ("onlyPrograms=help*", vec![helper.clone()]),
        ("skipPrograms=helper", vec![first.clone(), second.clone()]),
        ("onlyRanks=1", vec![second.clone()]),
        ("skipRanks=1", vec![helper, first]),
    ] {
        let runs = runs_to_meet(2, 0.5);
        let arguments = format!("-i {runs} --set injectAt=point --set {keys} -- ./job");
        assert_eq!(landed(&lab, &mut lab.carolfi_command("run"), &arguments), expected, "{keys}");
        assert!(lab.runs("logs").iter().all(|run| run["draws"] == 1), "{keys}");
    }
}

#[test]
fn a_rank_that_carolfi_itself_was_given_is_none_of_a_runs() {
    let lab = workers();
    let under_srun = || {
        let mut command = lab.carolfi_command("run --set injectAt=point");
        command.envs([("SLURM_PROCID", "0"), ("PMI_RANK", "0"), ("PMIX_RANK", "0")]);
        command
    };
    assert_eq!(landed(&lab, &mut under_srun(), "-i 1 -- env ./worker"), [("worker".to_owned(), None)]);
    let ranked = landed(&lab, &mut under_srun(), "-i 1 --set onlyRanks=0 -- bin/mpirun ./worker");
    assert_eq!(ranked, [("worker".to_owned(), Some(0))]);
}

#[test]
fn a_replay_keeps_to_the_rank_of_its_fault() {
    let lab = workers();
    lab.carolfi("-i 1 --set injectAt=point --set onlyVariables=result --set onlyRanks=1 -- bin/mpirun ./worker")
        .exits(0);
    let run = &lab.runs("logs")[0];
    assert_eq!(run["outcome"], "sdc");
    // The second line is that rank's.
    lab.carolfi(&format!("replay {}", run["id"])).says("with the same output").says("first at line 2");
}

#[test]
fn a_run_goes_on_from_an_operand_draw_in_its_start_up_to_a_later_one() {
    let lab = workers();
    lab.script("job", "echo >> starts; sleep 0.1; ./worker 10000000");
    let keys = "--set faultSite=operand --set shortcuts=off --set sharedFiles=starts --set outputFile=-";
    lab.write("starts", "").carolfi(&format!("run -i 40 -j 1 {keys} -- ./job")).exits(0);
    let draws: u64 = lab.runs("logs").iter().map(|run| run["draws"].as_u64().unwrap()).sum();
    assert!((lab.read("starts").len() as u64) < draws, "{draws}");
}

#[test]
fn a_value_that_another_process_reads_through_proc_is_not_proved_masked() {
    let lab = Lab::with("cc -g -O0", "jobs/peeks.c");
    lab.carolfi("run -i 6 --set shortcuts=audit --set onlyVariables=hidden --set injectAt=point -- ./peeks").exits(0);
    let runs = lab.runs("logs");
    assert!(runs.iter().all(|run| run["outcome"] == "sdc" && run["audit_shortcut"].is_null()), "{runs:?}");
}

#[test]
fn a_process_that_a_signal_has_stopped_is_named_as_the_obstacle() {
    let lab = Lab::new();
    let script = "-- sh -c '(while :; do :; done) & kill -STOP $!; sleep 0.1; kill -KILL $!; echo done'";
    let keys = "--set faultSite=memory --set onlyPrograms=sh --set systemLibraries=true";
    lab.carolfi(&format!("run -i 40 -j 1 {keys} {script}")).exits(2).says("stopped by a signal");
}

#[test]
fn keys_that_match_no_process_are_refused_with_what_there_is() {
    let lab = workers();
    for (keys, command, message) in [
        (
            "onlyPrograms=solver",
            "bin/mpirun ./worker",
            "`solver` matches none of the programs of an undisturbed run: worker",
        ),
        ("skipRanks=1-2", "bin/mpirun ./worker", "skipRanks: an undisturbed run has no rank 2, only ranks 0-1"),
        ("onlyRanks=0", "./worker", "has no MPI ranks"),
        ("skipPrograms=worker", "env ./worker", "skipPrograms leaves no process to corrupt"),
        ("onlyPrograms=./worker", "./worker", "give only the executable's file name"),
        ("onlyRanks=0 --engine gdb", "./worker", "onlyRanks needs the ptrace engine"),
        ("faultSite=register --engine gdb", "mpirun.mpich ./worker", "into the MPI launcher"),
    ] {
        lab.carolfi(&format!("-i 1 --set {keys} -- {command}")).exits(2).says(message);
    }
}

#[test]
fn launchers_and_tools_take_faults_only_by_name_and_draw_no_warnings() {
    let lab = workers();
    lab.script("job", "bin/mpirun ./worker | cat; sleep 0.1");
    let checked = lab.carolfi("check --set injectAt=point -- ./job").exits(0);
    let line = |name: &str| checked.stdout.lines().find(|line| line.contains(name)).expect(&checked.stdout);
    assert!(line("└─ worker, rank 1").ends_with("takes faults"));
    assert!(line("─ hydra_pmi_proxy").ends_with("no faults: a launcher"));
    assert!(line("─ cat").ends_with("no faults: a tool"));
    assert!(!checked.stdout.contains("debug information"), "{}", checked.stdout);
    lab.script("job", "./worker 50000000; sleep 0.05");
    let run = |keys| landed(&lab, &mut lab.carolfi_command("run -i 6 --set faultSite=memory"), keys);
    assert_eq!(run("-- timeout 100 ./job"), [("worker".to_owned(), None)]);
    assert_eq!(run("--set onlyPrograms=timeout -- timeout 100 ./job"), [("timeout".to_owned(), None)]);
}

#[test]
fn a_users_namesake_of_a_launcher_is_a_program_and_mpis_launchers_never_are() {
    let lab = workers();
    Ran::of(lab.command("cp").args(["worker", "bin/flock"])).exits(0);
    for (command, name, expected) in [
        ("bin/flock", "─ flock, rank 1", "takes faults"),
        ("bin/flock", "dash", "no faults: a launcher"),
        ("sh -c 'echo 1'", "─ hydra_pmi_proxy", "no faults: a launcher"),
    ] {
        let checked = lab.carolfi(&format!("check --set faultSite=memory -- bin/mpirun {command}")).exits(0);
        let mut lines = checked.stdout.lines().filter(|line| line.contains("of CPU time"));
        assert!(lines.any(|line| line.contains(name) && line.ends_with(expected)), "{}", checked.stdout);
    }
}

#[test]
fn a_job_with_ranks_that_never_ran_here_is_refused() {
    let lab = workers();
    let command = |size| format!("check --set injectAt=point -- env PMI_SIZE={size} bin/mpirun ./worker");
    lab.carolfi(&command(4)).exits(2).says("has 4 ranks, but only ranks 0-1 ran");
    lab.carolfi(&command(2)).exits(0);
}

#[test]
fn lines_in_any_order_get_a_comparison_that_sorts_them() {
    let lab = workers();
    lab.script("job", "{ ./worker; seq 100; } | shuf");
    let keys = "-i 2 --set injectAt=point --set onlyPrograms=worker --set onlyVariables=result";
    let refused = lab.carolfi(&format!("{keys} -- ./job")).exits(2).says("in another order");
    let option = refused.stderr.lines().find(|line| line.contains("--set")).unwrap();
    lab.carolfi(&format!("{keys} {option} -- ./job")).exits(0);
    assert_eq!(Vec::from_iter(lab.runs("logs").iter().map(|run| run["outcome"].clone())), ["sdc", "sdc"]);
}

#[test]
fn the_death_of_a_solver_that_a_rank_has_called_keeps_its_signal() {
    let lab = workers();
    lab.write(
        "solver.c",
        "volatile int guard; void point(void) {} int main(void) { point(); if (guard) *(int *)0 = 1; }",
    );
    lab.write("driver.c", r#"int system(const char *); int main(void) { return system("./solver && echo 1") != 0; }"#);
    Ran::of(lab.command("sh").args(["-c", "cc -g solver.c -o solver && cc -g driver.c -o driver"])).exits(0);
    lab.carolfi("-i 1 --set injectAt=point --set onlyRanks=1 --set onlyVariables=guard -- bin/mpirun ./driver")
        .exits(0);
    assert_eq!(lab.runs("logs")[0]["signal"], "SIGSEGV");
}

#[test]
fn a_runtime_in_a_folder_of_its_own_is_a_system_library_and_a_near_namesake_is_not() {
    for (name, expected) in [
        ("libmpi.so.40.30.4", true),
        ("libmpich.so.12", true),
        ("libopen-pal.so.40", true),
        ("openmpi/mca_btl_vader.so", true),
        ("libevent_core-2.1.so.7", true),
        ("libfabric.so.1", true),
        ("libgomp-a34b3233.so.1", true),
        ("libstd-ecdabfec1a3c9d0b.so", true),
        ("libclang_rt.asan-x86_64.so", true),
        ("ld-linux-x86-64.so.2", true),
        ("ld-2.31.so", true),
        ("libmpi_solver.so", false),
        ("libmpi-utils.so.1", false),
        ("libfabric.so", false),
        ("libc-client.so.2007", false),
        ("ld-scores.so", false),
    ] {
        let path = format!("/opt/mpi/lib/{name}");
        assert_eq!(carolfi::dwarf::is_system_library(path.as_ref()), expected, "{path}");
    }
}

fn as_nobody(lab: &Lab, arguments: &str) -> Ran {
    if !lab.path("carolfi").exists() {
        // The checkout may be out of that user's reach.
        Ran::of(lab.command("cp").args([crate::support::CAROLFI, "carolfi"])).exits(0);
        fs::create_dir(lab.path("tmp")).unwrap();
        Ran::of(lab.command("chmod").args(["777", "tmp"])).exits(0);
    }
    let mut command = lab.unprivileged("./carolfi");
    command.env("HOME", lab.path("")).env("TMPDIR", lab.path("tmp")).env("OMPI_MCA_rmaps_base_oversubscribe", "1");
    Ran::of(command.args(shell_words::split(arguments).unwrap()))
}

/// Of a size that no other test's have.
fn segments_of(bytes: u32) -> usize {
    let all = fs::read_to_string("/proc/sysvipc/shm").unwrap();
    all.lines().filter(|line| line.split_whitespace().nth(3) == Some(&bytes.to_string())).count()
}

fn assert_known_answers(mpi: &str, flags: &str, ranks: &[u32], variables: &[&str]) {
    let lab = Lab::with(&format!("mpicc.{mpi} -g -O1 {flags}"), "jobs/ranks.c");
    let bytes = rand::random_range(100_000..1_000_000);
    let mut conf = format!("[DEFAULT]\ncommand = mpirun.{mpi} -np 2 ./ranks 1000 {bytes}\n");
    conf += "injectAt = point\ndetectExitCode = 3\n";
    for (rank, variable) in ranks.iter().flat_map(|rank| variables.iter().map(move |variable| (rank, variable))) {
        conf += &format!("[{variable}-{rank}]\nonlyVariables = {variable}\nonlyRanks = {rank}\n");
    }
    as_nobody(lab.write("job.conf", conf), "-c job.conf -i 2 -j 2").exits(0);
    let runs = lab.runs("logs");
    assert_eq!(runs.len(), 2 * ranks.len() * variables.len());
    for run in runs {
        let (variable, rank) = run["section"].as_str().unwrap().split_once('-').unwrap();
        let expected = match variable {
            "kept" => json!({"outcome": "sdc"}),
            "unused" => json!({"outcome": "masked"}),
            "guard" => {
                json!({"outcome": "crash", "signal": "SIGSEGV", "reason": format!("rank {rank}: ranks died of SIGSEGV")})
            }
            "status" => json!({"outcome": "crash", "signal": null, "exit_code": 5}),
            "aborts" => json!({"outcome": "detected", "signal": null, "exit_code": 3}),
            "quits" | "aborts_with_0" => json!({"outcome": "crash"}),
            _ => json!({"outcome": "hang"}),
        };
        expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(run[field], *value, "{run}"));
        assert_eq!((run["program"].as_str(), run["rank"].to_string()), (Some("ranks"), rank.to_owned()));
        assert!(variable != "guard" || run["crash_frame"].as_str().unwrap().contains("use_guard"), "{run}");
    }
    assert_eq!(segments_of(bytes), 0);
    assert_eq!(fs::read_dir(lab.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_rank_that_dies_is_a_crash_at_its_own_frame() {
    MPIS.iter().for_each(|mpi| assert_known_answers(mpi, "", &[1], &["guard"]));
}

#[test]
fn an_open_mpi_program_needs_no_keys_without_mpirun() {
    let lab = Lab::with("mpicc.openmpi -g -O1", "jobs/ranks.c");
    as_nobody(&lab, "-i 1 --set injectAt=point --set onlyVariables=unused -- ./ranks").exits(0);
    assert_eq!(lab.runs("logs")[0]["outcome"], "masked");
}

#[test]
fn a_job_whose_launcher_kills_its_ranks_is_a_crash_whatever_the_status() {
    assert_known_answers("mpich", "", &[1], &["quits", "aborts_with_0"]);
}

#[test]
#[ignore = "needs minutes; run by make test-all"]
fn each_rank_gives_its_known_answers_under_both_mpis() {
    for mpi in MPIS {
        assert_known_answers(mpi, "", &[0, 1], &["kept", "unused", "guard", "status", "aborts", "stuck", "quits"]);
        assert_known_answers(mpi, "-fopenmp", &[1], &["kept", "unused", "guard", "aborts_with_0"]);
    }
}

#[test]
#[ignore = "needs minutes; run by make test-all"]
fn spinning_ranks_make_no_hangs_and_moments_cover_the_job() {
    for mpi in MPIS {
        let lab = Lab::with(&format!("mpicc.{mpi} -g -O1"), "jobs/ranks.c");
        let keys = "--set faultSite=memory --set onlyVariables=unused";
        as_nobody(&lab, &format!("-i 100 -j 2 {keys} -- mpirun.{mpi} -np 2 ./ranks 500000000")).exits(0);
        let runs = lab.runs("logs");
        assert!(runs.iter().all(|run| run["outcome"] == "masked" && run["program"] == "ranks"), "{runs:?}");
        assert_uniform(runs.iter().map(|run| run["progress"].as_f64().unwrap()), 0.5);
    }
}

#[test]
fn ranks_on_another_host_are_refused_before_the_launch_agent_runs() {
    let lab = Lab::new();
    lab.script("agent", "touch started; exit 1");
    // A loopback address that is none of an interface's, so that no name is looked up.
    for launcher in ["mpirun.openmpi --mca plm_rsh_agent ./agent", "mpirun.mpich -launcher ssh -launcher-exec ./agent"]
    {
        let command = format!("check --set sharedFiles=started -- {launcher} -host 127.0.0.2 -np 1 true");
        as_nobody(&lab, &command).exits(2).says("would start ranks on the host 127.0.0.2");
        assert!(!lab.path("started").exists());
    }
}

#[test]
fn open_mpis_refusals_reach_the_user() {
    let lab = Lab::new();
    let crowded = "check -- env -u OMPI_MCA_rmaps_base_oversubscribe mpirun.openmpi -host localhost:1 -np 2 true";
    as_nobody(&lab, crowded).exits(2).says("started no rank").says("give mpirun --oversubscribe");
}

#[test]
#[ignore = "needs root; run by make test-all"]
fn open_mpis_refusal_of_root_reaches_the_user() {
    let command = "check -- env -u OMPI_ALLOW_RUN_AS_ROOT mpirun.openmpi -np 1 true";
    Lab::new().carolfi(command).exits(2).says("Open MPI refuses to run as root");
}

#[test]
#[ignore = "needs a minute; run by make test-all"]
fn the_samples_of_jobs_run_from_their_configurations() {
    let lab = Lab::new();
    Ran::of(lab.command("cp").arg("-r").args([project("sample-code"), project("confs")]).arg(".")).exits(0);
    Ran::of(lab.command("sh").args(["-c", "rm -rf sample-code/build && chmod 777 sample-code"])).exits(0);
    for (name, sections, program) in [("wrapper", 1, "nbody"), ("jacobi", 2, "jacobi"), ("numpy", 1, "python3")] {
        as_nobody(&lab, &format!("-c confs/{name}.conf -i 4 --logs {name}")).exits(0);
        let runs = lab.runs(name);
        assert_eq!(runs.len(), 4 * sections);
        for run in runs {
            assert!(run["outcome"] != "failed" && run["program"].as_str().unwrap().starts_with(program), "{run}");
            assert_eq!(run["rank"].is_u64(), name == "jacobi");
        }
    }
}
