//! fsx: random operations on one file, compared with a copy in memory.

use std::{
    fs,
    path::Path,
    process::{Command, ExitStatus},
};

use anyhow::Result;

use crate::fscheck::{Options, Profile, check::Check};

const CHECK: &str = "data";
const UNSUPPORTED: [&str; 4] = ["EOPNOTSUPP", "ENOSYS", "kind: Unsupported", "does not support"];

pub struct Configuration {
    pub name: &'static str,
    /// Reads, writes and truncations have weight 10 unless this says otherwise, and so have mapped ones.
    toml: &'static str,
}

/// Optional operations stand apart, so that the lack of one hides nothing else.
static ALL: [Configuration; 7] = [
    Configuration { name: "plain", toml: "[weights]\nmapread = 0\nmapwrite = 0\nclose_open = 2\nfsync = 0.2\n" },
    Configuration { name: "mmap", toml: "nomsyncafterwrite = true\n[weights]\nclose_open = 1\ninvalidate = 1\n" },
    Configuration {
        name: "holes",
        toml: "[weights]\nmapread = 0\nmapwrite = 0\nposix_fallocate = 5\npunch_hole = 5\n",
    },
    Configuration { name: "copy", toml: "[weights]\nmapread = 0\nmapwrite = 0\nsendfile = 5\ncopy_file_range = 5\n" },
    Configuration { name: "sync", toml: "[weights]\nmapwrite = 2\nfsync = 1\nfdatasync = 1\nposix_fadvise = 2\n" },
    Configuration { name: "small", toml: "flen = 16384\nnomsyncafterwrite = true\n[opsize]\nmax = 100\n" },
    Configuration {
        name: "large",
        toml: "flen = 16777216\nnomsyncafterwrite = true\n[opsize]\nalign = 4096\n[weights]\ntruncate = 0.2\n",
    },
];

pub fn chosen(profile: Profile) -> &'static [Configuration] {
    profile.pick(&ALL[..4], &ALL)
}

impl Configuration {
    pub fn prepare(&self, command: &mut Command, stem: &Path, options: &Options) -> Result<()> {
        let path = stem.with_extension("toml");
        fs::write(&path, self.toml)?;
        command.args(["-N", &options.fsx_ops.to_string(), "-S", &options.seed.to_string()]).arg("-f").arg(path);
        // On a mismatch it saves the right content under the name of its file.
        command.arg("-P").arg(stem.parent().unwrap_or(stem)).arg(format!("fsx-{}", self.name));
        Ok(())
    }
}

pub fn read(lines: impl Iterator<Item = String>, status: ExitStatus) -> Check {
    // The first lines name the trouble, and a dump of the last operations follows.
    let start: Vec<_> = lines.filter(|line| !line.is_empty()).take(3).collect();
    let start = start.join(" ");
    if status.success() && start.contains("All operations completed A-OK!") {
        Check::passed(CHECK)
    } else if ["miscompare", "short read", "Short read", "Size error", "non-zero data past EoF"]
        .iter()
        .any(|s| start.contains(s))
    {
        Check::failed(CHECK, format!("wrong data: {start}"))
    } else if UNSUPPORTED.iter().any(|sign| start.contains(sign)) {
        Check::skipped(CHECK, "the file system does not support an operation of this configuration")
    } else {
        Check::failed(CHECK, format!("{start} ({status})"))
    }
}
