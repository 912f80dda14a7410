//! Makes one section's settings from its own keys, the defaults and the overrides.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    Gdb, KEYS, Launch, Settings, conflicts,
    ini::Expander,
    keys::{self, Key, Syntax},
    tags, value,
    variants::Variant,
    written::Written,
};
use crate::fault::{Model, Site};

const DEFAULT_SAVED_BYTES: u64 = 10 << 30;

/// A key that has a value in this section.
struct Given {
    text: String,
    /// Its index in the layers: the lowest is the most specific.
    layer: usize,
    line: usize,
}

pub struct Resolver<'a> {
    pub written: &'a Written<'a>,
    pub variant: &'a Variant,
    pub directory: &'a Path,
    /// The program of a command line, which takes the place of `command`.
    pub program: Option<&'a Launch>,
    pub is_sweep: bool,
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
            let is_listed = self.variant.layers.contains_key(&idle.because_of.to_lowercase());
            let remedy = if is_listed { "give that value a section of its own, without this key" } else { idle.remedy };
            ensure!(overruled || idle.harmless, "{message}; {remedy}");
            self.warnings.push(format!("{message}, so it is ignored"));
            settings = self.apply(&values)?;
        }
        if let Some((key, problem)) = conflicts::contradiction(&settings) {
            bail!(
                "{}: {problem}",
                values.get(key).map_or_else(|| self.written.section(), |given| self.place(key, given))
            );
        }
        Ok(Settings { tags: self.tags(expander)?, ..settings })
    }

    /// The more specific layer gives a name's value.
    fn tags(&self, expander: &Expander) -> Result<BTreeMap<String, String>> {
        let Variant { chosen, layers, tags: of_for_each, .. } = self.variant;
        let mut all = BTreeMap::new();
        for (layer, entry) in self.written.merged("tags") {
            let place = || self.written.place("tags", layer, entry.line);
            let text = expander.expand(&entry.value, &self.written.behind(chosen)).with_context(place)?;
            for line in text.lines().skip(1) {
                let is_key = line.split_once(" =").is_some_and(|(name, _)| keys::find(name.trim()).is_some());
                ensure!(!is_key, "{}: {}", place(), is_indented(line));
            }
            let tags = Some(&text).filter(|text| !text.is_empty()).map(|text| tags::parse(text)).transpose();
            for (name, value) in tags.with_context(place)?.unwrap_or_default() {
                let is_belied = of_for_each.get(&name).is_some_and(|used| *used != value && layer <= layers[&name]);
                ensure!(!is_belied, "{}: forEach sets the tag {name}; remove it here", place());
                all.insert(name, value);
            }
        }
        all.extend(of_for_each.clone());
        Ok(all)
    }

    fn values(&mut self, expander: &Expander) -> Result<Values> {
        let mut values = Values::new();
        let Variant { chosen, layers, .. } = self.variant;
        for key in KEYS.iter().filter(|key| key.syntax != Syntax::Merged) {
            let lower = key.name.to_lowercase();
            let found = chosen.entries.get(&lower).map(|entry| (layers[&lower], entry)).or(self.written.find(&lower));
            let Some((layer, entry)) = found else { continue };
            let mut given = Given { text: String::new(), layer, line: entry.line };
            let place = self.place(key.name, &given);
            let text = expander.expand(&entry.value, &self.written.behind(chosen));
            let text = text.and_then(|text| self.tidy(key, &text, &place));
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
            ensure!(!is_key && matches!(key.syntax, Syntax::List | Syntax::Script), is_indented(line));
        }
        if key.syntax == Syntax::Word {
            return Ok(value::unquoted(value::before_comment(text)).to_owned());
        }
        if key.syntax != Syntax::Script && [" #", " ;", "\t#", "\t;"].iter().any(|comment| text.contains(comment)) {
            let all = value::quoted(text);
            // Nothing else would notice that these name the wrong file, or can never match.
            ensure!(
                !["detectFile", "sharedFiles", "successPattern"].contains(&key.name) || value::unquoted(text) != text,
                "{all} seems to end in a comment; move that to a line of its own, or put the value in quotes"
            );
            self.warnings.push(format!("{place}: all of {all} is the value; a comment needs a line of its own"));
        }
        Ok(text.to_owned())
    }

    fn keep_one_program(&self, values: &mut Values) -> Result<()> {
        let section = self.written.section();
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
            section: self.variant.name.clone(),
            written_section: self.written.name().to_owned(),
            directory: self.directory.to_owned(),
            launch: self.program.cloned(),
            gdb: Gdb { executable: "gdb".into(), ..Gdb::default() },
            max_saved_bytes: DEFAULT_SAVED_BYTES,
            is_sweep: self.is_sweep,
            ..Settings::default()
        };
        if !values.contains_key("faultSite") {
            let model = values.get("faultModel").map(|given| value::model(&given.text).unwrap_or_default());
            let model = model.unwrap_or(if self.is_sweep { Model::Skip(1) } else { Model::default() });
            if model.is_of_control_flow() || (self.is_sweep && !model.is_stuck()) {
                keys::set_site(Site::Instruction, &mut settings);
                settings.population.model = model;
            }
        }
        for (key, given) in KEYS.iter().filter_map(|key| Some((key, values.get(key.name)?))) {
            (key.apply)(&given.text, &mut settings).with_context(|| self.place(key.name, given))?;
        }
        Ok(settings)
    }

    fn place(&self, key: &str, given: &Given) -> String {
        self.written.place(key, given.layer, given.line)
    }
}

fn is_indented(line: &str) -> String {
    format!("the line {} is indented, which makes it part of this value; remove the indentation", value::quoted(line))
}
