//! `submit` on a real one-node Slurm cluster, which has a network of its own with nothing but loopback.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use nix::{
    sched::{CloneFlags, unshare},
    unistd::sethostname,
};

use crate::support::{Background, Lab, Ran, study::*, wait_until};

struct Cluster {
    daemons: Vec<Background>,
    folder: Lab,
}

impl Cluster {
    /// Only the calling thread and its children can reach it.
    fn start() -> Self {
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS).expect("a network namespace needs root");
        sethostname("localhost").unwrap();
        let folder = Lab::new();
        fs::set_permissions(folder.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        let network = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo";
        let files = "mkdir state spool && umask 077 && head -c 128 /dev/urandom > key";
        Ran::of(folder.command("sh").args(["-c", &format!("{network} && {files}")])).exits(0);
        let dir = folder.path("").display().to_string();
        folder.write("slurm.conf", CONFIGURATION.replace("DIR/", &dir));
        let mut cluster = Self { daemons: Vec::new(), folder };
        let own = ["socket", "key-file", "pid-file", "seed-file"]
            .map(|option| format!("--{option}={dir}{}", option.trim_end_matches("-file")));
        let munged = Background::start(cluster.command("/usr/sbin/munged").arg("-F").args(own));
        wait_until("munged listens", || cluster.folder.path("socket").exists());
        let controller = Background::start(cluster.command("/usr/sbin/slurmctld").args(["-D", "-c"]));
        let node = Background::start(cluster.command("/usr/sbin/slurmd").args(["-D", "-N", "localhost"]));
        cluster.daemons = vec![node, controller, munged];
        wait_until("the node is idle", || cluster.ask("sinfo -h -o %T").stdout.trim() == "idle");
        cluster
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.folder.command(program);
        command.env("SLURM_CONF", self.folder.path("slurm.conf"));
        command
    }

    fn ask(&self, line: &str) -> Ran {
        let words: Vec<_> = line.split(' ').collect();
        Ran::of(self.command(words[0]).args(&words[1..]))
    }
}

impl Drop for Cluster {
    /// Jobs would outlive their daemons, and the daemons' helpers a SIGKILL.
    fn drop(&mut self) {
        self.ask("scancel --partition=p");
        for daemon in self.daemons.drain(..) {
            daemon.end_with(nix::sys::signal::Signal::SIGTERM);
        }
    }
}

const CONFIGURATION: &str = "\
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=DIR/socket,cred_expire=5
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool
SlurmctldPidFile=DIR/controller.pid
SlurmdPidFile=DIR/node.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=p Nodes=ALL Default=YES State=UP
";

#[test]
#[ignore = "needs Slurm, munge and root; run by make test-all"]
fn an_array_with_a_task_requeued_halfway_gives_the_whole_campaign_once() {
    let cluster = Cluster::start();
    // The second task stalls halfway, until it is started anew.
    let halfway =
        "[ \"$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT\" = 2 ] && [ $(cat */_records/*/2-*/runs.jsonl | wc -l) -ge 5 ]";
    let lab = study(&format!(
        "[one]\nshortcuts = off\nsetupScript = echo built >> builds; touch oracle\n\
         preExecScript = if {halfway}; then sleep 100; fi\n"
    ));
    let logs = "it's $(touch x) %j";
    let arguments = format!("submit -c a.conf -i 40 --shards 4 --wait --logs {} -- -c 1", shell_words::quote(logs));
    let mut submit = Background::start(command(&lab, &arguments).env("SLURM_CONF", cluster.folder.path("slurm.conf")));
    let second = || parts(&lab, logs).into_iter().find(|part| part.0.ends_with("2-of-4"));
    wait_until("the second task is halfway", || {
        assert!(
            submit.0.try_wait().unwrap().is_none(),
            "{}",
            Ran::of(lab.command("sh").args(["-c", "cat *.out"])).stdout
        );
        second().is_some_and(|part| lines_in(&part) == 5)
    });
    cluster.ask("scontrol requeue 1_2").exits(0);

    wait_until("the array ends", || submit.0.try_wait().unwrap().is_some());
    assert_eq!(submit.code(), Some(0));
    assert_whole(&lab, logs, 1, 40);
    assert_nothing_left(&lab);
    let header = header(&second().unwrap());
    assert_eq!((header["resumed"].as_array().unwrap().len(), &header["sections"][0]["jobs"]), (1, &1.into()));
    assert_eq!(lab.read("builds"), "built\n");
    assert!(!lab.path("x").exists());
}
