//! Shells and other programs that only start the real one or tidy up around it. They are no part of it.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::dwarf::Module;

const LAUNCHERS: &str = "sh ash bash rbash dash ksh ksh93 mksh csh bsd-csh tcsh zsh fish busybox env time timeout nice \
                         nohup setsid setarch stdbuf taskset numactl chrt ionice prlimit setpriv flock xargs make gmake \
                         hwloc-bind srun";
/// What job scripts call. Programs that compute, such as `sort` and `gzip`, are left out.
const TOOLS: &str = "[ awk basename cat chmod cmp coreutils cp cut date df diff dirname du echo expr false find gawk \
                     getconf grep head hostname id ln ls lscpu mawk mkdir mkfifo mktemp mv nproc printenv printf pwd \
                     readlink realpath rm rmdir sed seq sleep stat sync tail tee test touch tr true uname wc which \
                     whoami";
/// The commands that start an MPI job. Distributions add a suffix, as in `mpiexec.hydra`.
const MPI_COMMANDS: &str = "mpirun mpiexec orterun prterun prun oshrun";
/// What they start on each host.
const MPI_DAEMONS: &str = "orted prte prted hydra_pmi_proxy hydra_bstrap_proxy slurmstepd";
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// What an executable is in a run for. Faults go to the first kind that the run has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    #[default]
    Program,
    Tool,
    Launcher,
}

impl Purpose {
    pub fn of(executable: &Path) -> Self {
        let name = file_name(executable);
        if is_mpi_command(name) || is_mpi_daemon(name) || (has(LAUNCHERS, name) && is_installed(executable)) {
            Self::Launcher
        } else if has(TOOLS, name) && is_installed(executable) {
            Self::Tool
        } else {
            Self::Program
        }
    }
}

/// Unlike a user's own program of such a name, as `build/bin/test`. Package managers may keep debug information too.
fn is_installed(executable: &Path) -> bool {
    let Some(folder) = executable.parent().filter(|it| it.ends_with("bin") || it.ends_with("sbin")) else {
        return false;
    };
    let is_searched = || {
        let path = env::var_os("PATH").unwrap_or_default();
        let command = |searched: PathBuf| searched.join(file_name(executable)).canonicalize();
        env::split_paths(&path).filter_map(|searched| command(searched).ok()).any(|found| found == executable)
    };
    SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system))
        || is_searched()
        || !Module::open(executable).is_ok_and(Module::has_debug_info)
}

pub fn is_launcher(executable: &Path) -> bool {
    Purpose::of(executable) == Purpose::Launcher
}

/// By the file name of its executable.
pub fn is_mpi_command(name: &str) -> bool {
    name.split('.').next().is_some_and(|stem| has(MPI_COMMANDS, stem))
}

pub fn is_mpi_daemon(name: &str) -> bool {
    has(MPI_DAEMONS, name)
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn has(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_are_known_under_any_prefix_and_a_users_namesakes_are_programs() {
        for (path, purpose) in [
            ("/usr/bin/mpiexec.hydra", Purpose::Launcher),
            ("/opt/conda/envs/a/bin/prterun", Purpose::Launcher),
            ("/sw/openmpi/4.1/libexec/orted", Purpose::Launcher),
            ("/usr/sbin/slurmstepd", Purpose::Launcher),
            ("/usr/bin/mkdir", Purpose::Tool),
            ("/usr/bin/xz", Purpose::Program),
            ("/home/a/study/time", Purpose::Program),
            ("/home/a/study/test", Purpose::Program),
            ("/home/a/bin/mpirunner", Purpose::Program),
        ] {
            assert_eq!(Purpose::of(path.as_ref()), purpose, "{path}");
        }
    }
}
