//! What a run has produced, as far as the section asks for it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::config::{Output, OutputFormat, Redirect, Settings};

static STREAMS: [Output; 2] = [Output::Stdout, Output::Stderr];

/// Where each output's content can be read.
pub type Outputs = BTreeMap<Output, PathBuf>;

/// An engine's view of the files of a run that has ended.
pub struct RunFiles<'a> {
    /// The files that stand in for the streams that the command line does not redirect. A stream that the engine
    /// cannot see has none.
    pub stdout: Option<PathBuf>,
    pub stderr: Option<PathBuf>,
    /// The files and symbolic links that the run or its scripts made or changed and did not remove, other than
    /// `sharedFiles`: the run's canonical name for each, and where it is now.
    pub left: Vec<(PathBuf, PathBuf)>,
    /// Where the file that the run knows by this absolute path is now.
    pub locate: &'a dyn Fn(&Path) -> PathBuf,
    /// An existing folder of carolfi's own that lasts as long as those files.
    pub scratch: &'a Path,
}

impl RunFiles<'_> {
    /// What `successPattern` is sought in, judged or not: the streams, and with `compare = none` all files.
    pub fn searched(&self, settings: &Settings) -> Vec<PathBuf> {
        let files = self.left.iter().filter(|_| settings.comparison.format == OutputFormat::None);
        let files = files.map(|(_, place)| place.clone()).filter(|place| !place.is_symlink() && place.is_file());
        STREAMS.iter().filter_map(|stream| self.place(stream, settings)).chain(files).collect()
    }

    fn place(&self, output: &Output, settings: &Settings) -> Option<PathBuf> {
        let redirects = settings.launch.as_ref().map(|launch| [&launch.stdout, &launch.stderr]);
        let [to_stdout, to_stderr] = redirects.unwrap_or([&None; 2]).map(|to| to.as_ref().and_then(Redirect::path));
        let place = match output {
            Output::Stdout => to_stdout.map(self.locate).or_else(|| self.stdout.clone()),
            Output::Stderr => to_stderr.map(self.locate).or_else(|| self.stderr.clone()),
            Output::File(path) => Some((self.locate)(path)),
        };
        place.filter(|place| place.is_file())
    }

    pub fn outputs(&self, settings: &Settings) -> Result<Outputs> {
        let mut outputs = Outputs::new();
        if settings.comparison.format == OutputFormat::None {
            return Ok(outputs);
        }
        for output in if settings.outputs.is_empty() { &STREAMS[..] } else { &settings.outputs } {
            outputs.extend(self.place(output, settings).map(|place| (output.clone(), place)));
        }

        let folders = settings.output_paths().map(|path| (path.canonicalize().unwrap_or(path.into()), path));
        let folders: Vec<_> = folders.collect();
        let mut taken: Vec<_> = outputs.values().cloned().collect();
        taken.extend(settings.detect_file.as_deref().map(self.locate));
        let left = self.left.iter().enumerate();
        for (index, (path, place)) in left.filter(|(_, (path, place))| !taken.contains(place) && !is_open_mpis(path)) {
            let below = folders.iter().find_map(|(real, given)| Some(given.join(path.strip_prefix(real).ok()?)));
            if let Some(name) =
                below.or_else(|| (settings.outputs.is_empty() && !is_bytecode(path)).then(|| path.clone()))
            {
                // Names are stored as JSON, which holds only Unicode.
                let output = Output::File(name.to_string_lossy().trim_end_matches('/').into());
                outputs.entry(output).or_insert(self.content(place, index)?);
            }
        }
        Ok(outputs)
    }

    /// A link's content is its target's name.
    fn content(&self, place: &Path, index: usize) -> Result<PathBuf> {
        let Ok(target) = fs::read_link(place) else { return Ok(place.to_owned()) };
        let file = self.scratch.join(format!("link-{index}"));
        fs::write(&file, target.as_os_str().as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }
}

/// Python's cache of a module, which only the first run that imports it writes.
fn is_bytecode(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "pyc") && file.parent().is_some_and(|it| it.ends_with("__pycache__"))
}

/// Whether it is in a session folder, such as `ompi.node7.1000/pid.42`. A program that starts without `mpirun` leaves
/// that to a daemon, which removes it only after the run has ended.
fn is_open_mpis(file: &Path) -> bool {
    let starts =
        |folder: &Path, start: &str| folder.file_name().is_some_and(|it| it.as_bytes().starts_with(start.as_bytes()));
    let is_session = |folder: &Path| {
        (starts(folder, "pid.") || starts(folder, "jf.")) && folder.parent().is_some_and(|top| starts(top, "ompi."))
    };
    file.ancestors().any(is_session)
}
