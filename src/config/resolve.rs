//! Makes one section's settings from its own keys, the defaults and the overrides.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Gdb, KEYS, Launch, Settings, conflicts,
    ini::{Expander, Section},
    keys::{self, Key, Syntax},
    value,
};

const DEFAULT_SAVED_BYTES: u64 = 10 << 30;

/// A key that has a value in this section.
struct Given {
    text: String,
    /// Its index in the layers: the lowest is the most specific.
    layer: usize,
    line: usize,
}

pub struct Resolver<'a> {
    pub origin: &'a str,
    pub directory: &'a Path,
    /// The overrides, the section and the defaults.
    pub layers: [&'a Section; 3],
    /// The program of a command line, which takes the place of `command`.
    pub program: Option<&'a Launch>,
    pub warnings: &'a mut Vec<String>,
}

type Values = HashMap<&'static str, Given>;

impl Resolver<'_> {
    pub fn settings(&mut self, expander: &Expander) -> Result<Settings> {
        let mut values = self.values(expander)?;
        self.keep_one_program(&mut values)?;
        let mut settings = self.apply(&values)?;
        for idle in conflicts::idle_keys(&settings) {
            let Some(given) = values.remove(idle.key) else { continue };
            let message = format!("{}: {}", self.place(idle.key, &given), idle.reason);
            // A more specific key may set aside what it inherits, but two keys side by side contradict each other.
            let overruled = values.get(idle.because_of).is_some_and(|winner| winner.layer < given.layer);
            ensure!(overruled || idle.harmless, "{message}; {}", idle.remedy);
            self.warnings.push(format!("{message}, so it is ignored"));
            settings = self.apply(&values)?;
        }
        if let Some((key, problem)) = conflicts::contradiction(&settings) {
            bail!("{}: {problem}", values.get(key).map_or_else(|| self.section(), |given| self.place(key, given)));
        }
        Ok(settings)
    }

    fn values(&mut self, expander: &Expander) -> Result<Values> {
        let mut values = Values::new();
        for key in KEYS {
            let lower = key.name.to_lowercase();
            let found = self.layers.iter().enumerate().find_map(|(at, layer)| Some((at, layer.entries.get(&lower)?)));
            let Some((layer, entry)) = found else { continue };
            let mut given = Given { text: String::new(), layer, line: entry.line };
            let place = self.place(key.name, &given);
            let text = expander.expand(&entry.value, &self.layers).and_then(|text| self.tidy(key, &text, &place));
            given.text = text.context(place)?;
            if !given.text.is_empty() {
                values.insert(key.name, given);
            }
        }
        Ok(values)
    }

    /// Deals with comments and stray indentation, which INI takes for part of the value.
    fn tidy(&mut self, key: &Key, text: &str, place: &str) -> Result<String> {
        for line in text.lines().skip(1).filter(|line| !line.is_empty()) {
            let is_key = line.split_once('=').is_some_and(|(name, _)| {
                keys::find(name.trim()).is_some() && (name.ends_with(' ') || key.syntax == Syntax::List)
            });
            ensure!(
                !is_key && matches!(key.syntax, Syntax::List | Syntax::Script),
                "the line {} is indented, which makes it part of this value; remove the indentation",
                value::quoted(line)
            );
        }
        if key.syntax == Syntax::Word {
            return Ok(value::unquoted(value::before_comment(text)).to_owned());
        }
        if key.syntax != Syntax::Script && [" #", " ;", "\t#", "\t;"].iter().any(|comment| text.contains(comment)) {
            let all = value::quoted(text);
            // Nothing else would notice that these name the wrong file.
            ensure!(
                !["detectFile", "sharedFiles"].contains(&key.name) || value::unquoted(text) != text,
                "{all} seems to end in a comment; move that to a line of its own, or put the value in quotes"
            );
            self.warnings.push(format!("{place}: all of {all} is the value; a comment needs a line of its own"));
        }
        Ok(text.to_owned())
    }

    fn keep_one_program(&self, values: &mut Values) -> Result<()> {
        let section = self.section();
        match (values.get("command"), values.get("gdbInitStrings"), self.program) {
            (None, None, None) => {
                bail!("{section}: no program is named; add a line like `command = ./solver input.dat`")
            }
            (Some(_), _, Some(_)) | (_, Some(_), Some(_)) => {
                bail!("--set names a program, and so do the words after --; remove one")
            }
            (Some(command), Some(init), None) => {
                let place = self.place("command", command);
                ensure!(command.layer != init.layer, "{place}: gdbInitStrings also says what to run; remove one");
                values.remove(if command.layer < init.layer { "gdbInitStrings" } else { "command" });
            }
            _ => {}
        }
        Ok(())
    }

    fn apply(&self, values: &Values) -> Result<Settings> {
        let mut settings = Settings {
            section: self.layers[1].name.clone(),
            written_section: self.layers[1].name.clone(),
            directory: self.directory.to_owned(),
            launch: self.program.cloned(),
            gdb: Gdb { executable: "gdb".into(), ..Gdb::default() },
            max_saved_bytes: DEFAULT_SAVED_BYTES,
            ..Settings::default()
        };
        for (key, given) in KEYS.iter().filter_map(|key| Some((key, values.get(key.name)?))) {
            (key.apply)(&given.text, &mut settings).with_context(|| self.place(key.name, given))?;
        }
        Ok(settings)
    }

    fn section(&self) -> String {
        format!("{}: [{}]", self.origin, self.layers[1].name)
    }

    fn place(&self, key: &str, given: &Given) -> String {
        let origin = self.origin;
        let line = given.line;
        let section = &self.layers[1].name;
        match given.layer {
            0 if self.program.is_some() => format!("--set {key}"),
            0 => format!("{origin}: [{section}] {key} (from the command line)"),
            1 => format!("{origin}:{line}: [{section}] {key}"),
            _ => format!("{origin}:{line}: [{section}] {key} (from [DEFAULT])"),
        }
    }
}
