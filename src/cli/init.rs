//! `carolfi init`

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};

use super::status::Done;
use crate::{config, notice};

/// Write a short, commented configuration for a program
#[derive(clap::Args)]
#[command(after_help = "Example:\n  carolfi init -o solver.conf -- ./solver input.dat")]
pub struct Args {
    /// The file to write; it must not exist yet
    #[arg(short, long, value_name = "FILE", default_value = "carolfi.conf")]
    output: PathBuf,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

const SUGGESTIONS: &str = "\
# variable (build with -g), register, operand, memory or exposed. A list gives one experiment for each.
faultSite = variable
# single, double, random, zero or lsb; a list; or all.
faultModel = single

# Your own labels, for `carolfi stats --by tag:suite`:
#tags = suite=mine, size=small
# One experiment for each value, which is a tag too, and which any key can use as %(opt)s:
#forEach = opt = O0, O2

# All that a run prints and writes is compared with an undisturbed run's, unless you name files.
#outputFile = result.dat
#goldFile = expected.dat

# To allow small numeric errors, and to leave out text that varies:
#compare = text
#tolerance = 1e-6
#ignoreText = elapsed [0-9.]+
# Or to compare only the lines that hold the result:
#onlyLines = ^energy
# To count the SDCs in the lines that matter most apart from the others:
#criticalLines = ^label

# To inject into one part of the program only:
#onlyFunctions = solve*
#onlyVariables = grid, residual
#onlyMembers = Mesh::energy
# Of a script or an MPI job:
#onlyPrograms = solver
#onlyRanks = 0, 2-3

# A shell command to run once, before everything else:
#setupScript = make
";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let wanted =
            config::for_program(&self.program, &Default::default())?.sections.pop().context("no program is named")?;
        let command = shell_words::join(self.program.iter().map(|word| word.to_string_lossy())).replace('%', "%%");
        let text = format!(
            "# Each section is one experiment; keys in [DEFAULT] apply to all. Paths start where carolfi is run.\n\n\
             [{}]\ncommand = {command}\n\n{SUGGESTIONS}",
            wanted.section
        );
        ensure!(
            config::parse(text.as_bytes(), "", &wanted.directory, &Default::default())
                .is_ok_and(|read| read.sections == [wanted.clone()]),
            "this command does not fit on one line of a configuration; put it in a script, and name that instead"
        );
        let name = self.output.to_string_lossy();
        File::create_new(&self.output)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot create {name} (choose another file with -o)"))?;
        if let Some(Err(missing)) = wanted.launch.map(|launch| launch.find_program()) {
            notice::warning(missing);
        }
        let name = shell_words::quote(&name);
        writeln!(io::stdout(), "Wrote {name}. Next:\n  carolfi check -c {name}\n  carolfi -c {name} -i 400")?;
        Ok(Done::Clean)
    }
}
