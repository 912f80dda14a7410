//! What a process is, as its `exec` shows: its program, its MPI rank, and whether it would leave this host.

use std::{fs, path::Path};

use crate::{
    site::{Identity, Purpose, is_mpi_daemon},
    sys::mapping::map_file,
    text::printable,
    tracer::Tid,
};

/// Those in which launchers tell a process its rank, each with the starts of its launchers' names. An MPI's own comes
/// before Slurm's, which may be that of a daemon.
const RANK_VARIABLES: [(&str, &[&str]); 5] = [
    ("OMPI_COMM_WORLD_RANK=", &["orte", "prte"]),
    ("PMIX_RANK=", &[]),
    ("PMI_RANK=", &["hydra_pmi_proxy"]),
    ("PMI_ID=", &[]),
    ("SLURM_PROCID=", &["slurmstepd", "srun"]),
];
/// Those that tell the number of ranks, each after the rank's variable that it comes with.
const SIZE_VARIABLES: [(&str, &str); 2] =
    [("OMPI_COMM_WORLD_RANK=", "OMPI_COMM_WORLD_SIZE="), ("PMI_RANK=", "PMI_SIZE=")];

/// It passes to forks, so a launcher's child is a launcher until its own `exec`.
#[derive(Default)]
pub(super) struct Provenance {
    pub identity: Identity,
    /// In a golden run: its place in the census.
    pub entry: Option<usize>,
    /// This `exec` gave it its rank.
    pub starts_rank: bool,
    /// Then: how many ranks its job has, if the launcher says so.
    pub job_size: Option<u32>,
    /// The process that is the rank: only launchers came before it. Its forks and the programs that it calls are not.
    rank_process: Option<Tid>,
    is_below_rank: bool,
    rank_values: [Option<u32>; RANK_VARIABLES.len()],
}

impl Provenance {
    /// At an `exec`. `former` is what the process was, unless it is the run's first.
    pub fn read(tid: Tid, former: Option<&Self>) -> Self {
        let executable = fs::read_link(tid.proc("exe")).unwrap_or_default();
        let command = words(tid, "cmdline").first().map(|word| file_name(word).to_owned()).unwrap_or_default();
        let environment = words(tid, "environ");
        let value = |name: &str| environment.iter().find_map(|entry| entry.strip_prefix(name))?.parse().ok();
        let rank_values = RANK_VARIABLES.map(|(name, _)| value(name));
        let mut identity = Identity::new(executable, command, None);
        let is_daemon = is_mpi_daemon(&identity.program);
        let given = former.filter(|_| !is_daemon).and_then(|former| former.rank_given(&rank_values));
        let size = SIZE_VARIABLES.iter().find(|(rank, _)| given.is_some_and(|(variable, _)| variable == *rank));
        let job_size = size.and_then(|(_, name)| value(name));
        identity.rank = given.map(|(_, rank)| rank).or(former.and_then(|former| former.identity.rank));
        let is_below_rank = given.is_none() && former.is_some_and(|it| it.is_below_rank || it.rank_process.is_some());
        let is_rank = identity.rank.is_some() && identity.purpose == Purpose::Program && !is_below_rank;
        let is_same_rank = given.is_none() && former.is_some_and(|former| former.is_rank(tid));
        let rank_process = (is_rank || is_same_rank).then_some(tid);
        Self { identity, entry: None, starts_rank: given.is_some(), job_size, rank_process, is_below_rank, rank_values }
    }

    /// A value that was merely handed down, as from the `srun` that started carolfi, is no rank. The variable's own
    /// launcher may have set it to the same value, though. Gives the variable too.
    fn rank_given(&self, values: &[Option<u32>]) -> Option<(&'static str, u32)> {
        let set = RANK_VARIABLES.iter().zip(values).zip(self.rank_values).filter(|(((_, launchers), new), old)| {
            *new != old || launchers.iter().any(|name| self.identity.program.starts_with(name))
        });
        set.filter_map(|(((name, _), new), _)| Some((*name, (*new)?))).next()
    }

    pub fn is_rank(&self, process: Tid) -> bool {
        self.rank_process == Some(process)
    }

    pub fn is_mpi_launcher(&self) -> bool {
        self.identity.is_mpi_launcher()
    }

    /// At the `exec`, before its first instruction: why the run must not go on, if this would start ranks out of reach.
    pub fn refusal(&self, tid: Tid, former: Option<&Self>) -> Option<String> {
        let starter = former.filter(|former| former.is_mpi_launcher() && !self.is_mpi_launcher());
        let arguments = starter.map(|_| words(tid, "cmdline")).unwrap_or_default();
        let is_slurms = self.identity.program == "srun" && needs_slurm(&tid.proc("exe"));
        match starter.zip(remote_host(&arguments)) {
            Some((starter, _)) if is_slurms => Some(format!(
                "{} would have srun start the ranks on {}, where carolfi cannot follow them; keep them on this host, \
                 with `-launcher fork -hosts localhost` for MPICH or `--mca plm isolated` for Open MPI",
                starter.identity.program,
                remote_host(&arguments)?
            )),
            Some((starter, host)) => Some(format!(
                "{} would start ranks on the host {host}, where carolfi cannot follow them; keep all ranks on this \
                 host, and use shards for further hosts",
                starter.identity.program
            )),
            None => is_slurms.then(|| {
                "srun has Slurm's daemon start its tasks, where carolfi cannot follow them; start carolfi inside the \
                 allocation, with mpirun or the program itself as its command"
                    .to_owned()
            }),
        }
    }
}

fn words(tid: Tid, file: &str) -> Vec<String> {
    let bytes = fs::read(tid.proc(file)).unwrap_or_default();
    bytes.split(|&byte| byte == 0).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Unlike a site's stand-in of that name, which starts the tasks itself.
fn needs_slurm(executable: &Path) -> bool {
    let names = |file: &[u8], text: &str| memchr::memmem::find(file, text.as_bytes()).is_some();
    map_file(executable).is_ok_and(|file| names(&file, "libslurm") || names(&file, "slurmctld"))
}

/// Whatever a launch agent is called, its arguments are the host and then the command line of MPI's daemon.
fn remote_host(arguments: &[String]) -> Option<String> {
    let names_daemon = |argument: &String| argument.split([' ', '"', '\'']).any(|word| is_mpi_daemon(file_name(word)));
    let before = arguments.get(1..arguments.iter().position(names_daemon)?)?;
    let listed = before.iter().enumerate().find_map(|(at, word)| match word.strip_prefix("--nodelist")? {
        "" => before.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    });
    let is_host =
        |word: &&str| !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "-_.:@".contains(c));
    let named = before.iter().map(String::as_str).filter(|word| !word.is_empty()).rfind(is_host);
    Some(printable(listed.or(named).unwrap_or("of its host list")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_found_in_the_command_line_of_any_launch_agent() {
        for (line, host) in [
            (r#"/usr/bin/ssh|-x|node7|"/usr/bin/hydra_pmi_proxy"|--control-port|a:1"#, Some("node7")),
            ("ssh|-p|22|me@node7|PATH=/opt/bin:$PATH ; export PATH ; /opt/bin/orted|-mca|ess|env", Some("me@node7")),
            ("srun|--nodelist=n[1-2]|--ntasks|2|prted", Some("n[1-2]")),
            ("srun|--nodelist|n1,n2|-N|2|/usr/bin/hydra_pmi_proxy", Some("n1,n2")),
            ("./solver|sorted|input", None),
        ] {
            assert_eq!(remote_host(&Vec::from_iter(line.split('|').map(String::from))).as_deref(), host, "{line}");
        }
    }
}
