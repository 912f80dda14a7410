//! Shells and other programs that only start the real one and wait for it. They are no part of it.

use std::path::Path;

use crate::dwarf::Loaded;

const LAUNCHERS: &str = "sh ash bash dash ksh ksh93 mksh csh bsd-csh tcsh zsh fish env time timeout nice nohup setsid \
                         setarch stdbuf taskset numactl chrt ionice flock xargs make srun orterun prterun \
                         mpiexec.hydra hydra_pmi_proxy";

pub fn is_launcher(executable: &Path) -> bool {
    // A user's own program may have such a name.
    let is_installed = executable.parent().is_some_and(|folder| folder.ends_with("bin"));
    is_installed && LAUNCHERS.split(' ').any(|name| executable.ends_with(name))
}

/// Whether the baseline, which loaded these, ran nothing else. The shell is then the program.
pub fn runs_only_launchers(modules: &[Loaded]) -> bool {
    modules.iter().filter(|loaded| loaded.is_executable).all(|loaded| is_launcher(&loaded.path))
}
