//! The files and scripts of one worker's runs, and whether several workers can keep theirs apart.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    init::{Init, Link},
    overlays::{Overlays, mount_below},
};
use crate::{
    child::{self, Kept},
    config::Settings,
    engine::Sources,
    judge::{Remains, RunFiles},
    mi::Lost,
    outcome::{Crash, Death, Ending},
};

const SCRIPT_LIMIT: Duration = Duration::from_secs(600);
const KEPT_STDERR: u64 = 4 << 10;

/// The folders that each worker gets a private view of. The error says why there can be only one job.
pub fn private_folders(settings: &Settings, init: &Init) -> Result<Vec<PathBuf>> {
    let scripts = [&settings.pre_exec_script, &settings.pos_exec_script].into_iter().flatten();
    let lines: Vec<&String> = init.commands.iter().chain(scripts).collect();
    let starts_qemu = lines.iter().any(|line| line.contains("qemu-"));
    let socket = match init.link() {
        None | Some(Link::LocalServer(_)) => None,
        Some(Link::Address(path)) if starts_qemu && !path.contains(':') && !path.starts_with("/dev/") => Some(path),
        Some(_) => bail!("they would all use one target"),
    };
    let gdb = &settings.gdb;
    ensure!(gdb.kill_commands.is_empty() && gdb.signal_command.is_none(), "killStrs or signalCmd could hit other runs");
    ensure!(settings.shared_files.is_empty(), "sharedFiles is set");

    let words = lines.iter().flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'<>=;|&()".contains(c)));
    let named = words.filter(|word| word.contains('/')).chain(socket).map(|word| settings.directory.join(word));
    let may_be_written = |path: &PathBuf| {
        let is_system = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys"];
        let is_system = is_system.iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm");
        !is_system && path.parent().is_some() && nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
    };
    let mut folders: BTreeSet<_> = named.map(|path| folder_of(&path)).filter(may_be_written).collect();
    let files = settings.output_paths().chain(settings.detect_file.as_deref()).chain(settings.gold_file.as_deref());
    folders.extend(files.map(|file| folder_of(&canonical(file))));
    folders.extend(
        [&settings.directory].into_iter().chain(settings.launch.as_ref().map(|l| &l.directory)).map(|d| folder_of(d)),
    );
    folders.extend(Some(folder_of(&env::temp_dir())).filter(|temporary| matches!(mount_below(temporary), Ok(None))));
    for folder in &folders {
        if let Some(point) = mount_below(folder)? {
            bail!("an overlay on {} would hide the mount {}", folder.display(), point.display());
        }
    }
    let (folders, scratch) = (Vec::from_iter(folders), tempfile::tempdir()?);
    let tried = Files::new(settings, Some(&folders), scratch.path()).and_then(|mut files| files.clear());
    tried.map_err(|error| anyhow!("this machine refuses private mounts ({})", error.root_cause()))?;
    Ok(folders)
}

/// The nearest folder that exists, the path itself included.
fn folder_of(path: &Path) -> PathBuf {
    path.ancestors().filter(|folder| folder.is_dir()).find_map(|folder| folder.canonicalize().ok()).unwrap_or_default()
}

/// Without symbolic links, as far as the path exists.
fn canonical(path: &Path) -> PathBuf {
    let resolved = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

pub fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub struct Files<'a> {
    settings: &'a Settings,
    folders: Option<&'a [PathBuf]>,
    overlays: Option<Overlays>,
    pub scratch: PathBuf,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
    absent_at_start: Vec<PathBuf>,
    /// Where runs can reach the real gold: how it looked when our spare copy was made.
    gold_stamp: Option<Stamp>,
}

type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Path) -> Option<Stamp> {
    file.metadata().ok().map(|data| (data.ino(), data.len(), data.mtime(), data.mtime_nsec()))
}

impl<'a> Files<'a> {
    pub fn new(settings: &'a Settings, folders: Option<&'a [PathBuf]>, scratch: &Path) -> Result<Self> {
        for file in settings.absent_at_start() {
            let is_device = file.starts_with("/proc") || (file.starts_with("/dev") && !file.starts_with("/dev/shm"));
            ensure!(
                !is_device && (file.is_file() || !file.exists()),
                "{} is not a regular file; outputFile and detectFile must be, since they are removed before each run",
                file.display()
            );
        }
        let scratch = scratch.canonicalize()?;
        let exposed_gold = settings.gold_file.as_deref().filter(|gold| folders.is_none() && gold.is_file());
        if let Some(gold) = exposed_gold {
            fs::copy(gold, scratch.join("gold")).with_context(|| format!("cannot copy {}", gold.display()))?;
        }
        Ok(Self {
            settings,
            folders,
            overlays: folders.map(|folders| Overlays::new(folders, &scratch)).transpose()?,
            stdout: scratch.join("stdout"),
            stderr: scratch.join("stderr"),
            scratch,
            absent_at_start: settings.absent_at_start().map(canonical).collect(),
            gold_stamp: exposed_gold.and_then(stamp),
        })
    }

    /// Starts a process that sees this worker's files.
    pub fn spawn(&self, mut command: Command) -> Result<Kept> {
        command.current_dir(&self.settings.directory);
        if let Some(overlays) = &self.overlays {
            overlays.admit(&mut command, &self.settings.directory)?;
        }
        Kept::spawn(command)
    }

    /// Removes the last run's files. `false` means that this took new mounts, which older processes do not see.
    pub fn clear(&mut self) -> Result<bool> {
        let unwanted: Vec<&Path> = self.absent_at_start.iter().map(PathBuf::as_path).collect();
        let is_undone = self.overlays.as_ref().is_none_or(|overlays| overlays.undo(&unwanted).is_ok());
        if !is_undone {
            self.overlays = self.folders.map(|folders| Overlays::new(folders, &self.scratch)).transpose()?;
        }
        self.remove_outputs()?;
        self.empty_streams()?;
        Ok(is_undone)
    }

    pub fn remove_outputs(&self) -> Result<()> {
        self.absent_at_start.iter().try_for_each(|file| {
            remove(&self.view(file)).with_context(|| format!("cannot remove the last run's {}", file.display()))
        })
    }

    /// Everyone appends to them, so this works while they are open.
    pub fn empty_streams(&self) -> io::Result<()> {
        File::create(&self.stdout).and(File::create(&self.stderr)).map(drop)
    }

    pub fn streamed_bytes(&self) -> u64 {
        [&self.stdout, &self.stderr].iter().filter_map(|file| file.metadata().ok()).map(|data| data.len()).sum()
    }

    pub fn stderr_tail(&self) -> String {
        child::tail_of(&self.stderr, KEPT_STDERR)
    }

    /// What the script leaves in the background, such as an emulator, lives as long as the result.
    pub fn run_script(&self, key: &str, script: &str) -> Result<Kept> {
        let append = |file: &Path| File::options().append(true).open(file);
        let mut command = child::shell(script);
        // An emulator prints for the program. What comes before the program's start is thrown away.
        command.stdout(append(if key == "preExecScript" { &self.stdout } else { &self.stderr })?);
        command.stderr(append(&self.stderr)?);
        let mut kept = self.spawn(command)?;
        match kept.wait(SCRIPT_LIMIT)?.map(|status| status.code()) {
            None => bail!(Lost(format!("{key} did not end within {} s", SCRIPT_LIMIT.as_secs()))),
            Some(Some(126 | 127)) if key != "killStrs" => {
                bail!(Lost(format!("{key} names a command that cannot run; correct it\n{}", self.stderr_tail())))
            }
            // As in CAROL-FI, a script may fail: `rm output` does whenever there is none.
            Some(_) => Ok(kept),
        }
    }

    pub fn remains(&self, ending: Ending, deaths: Vec<(Death, Option<Crash>)>) -> Result<Remains> {
        let locate = |file: &Path| self.view(&canonical(file));
        let (stdout, stderr) = (Some(self.stdout.clone()), None);
        let files = RunFiles { stdout, stderr, left: vec![], locate: &locate, scratch: &self.scratch };
        let wrote_detect_file = self.settings.detect_file.as_ref().is_some_and(|file| locate(file).exists());
        let outputs = files.outputs(self.settings)?;
        Ok(Remains { ending, deaths, outputs, wrote_detect_file, stderr: self.stderr_tail() })
    }

    /// What this worker's runs have read.
    pub fn sources(&self) -> Sources {
        Sources::default()
    }

    pub fn repair_gold(&mut self) -> Result<()> {
        if let Some(gold) = &self.settings.gold_file
            && self.gold_stamp.is_some_and(|before| stamp(gold) != Some(before))
        {
            // `fs::copy` would also set the mode, which only the file's owner may.
            let copied = File::open(self.scratch.join("gold"))
                .and_then(|mut spare| io::copy(&mut spare, &mut File::create(gold)?));
            copied.with_context(|| format!("a run changed {}, and it cannot be restored", gold.display()))?;
            self.gold_stamp = stamp(gold);
        }
        Ok(())
    }

    fn view(&self, file: &Path) -> PathBuf {
        self.overlays.as_ref().map_or(file.to_owned(), |overlays| overlays.view(file))
    }
}
