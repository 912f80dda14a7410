//! INI as Python's ConfigParser reads it, with line numbers.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
};

use anyhow::{Context, Result, bail, ensure};

use super::value::{before_comment, quoted};

pub const MAX_FILE_BYTES: usize = 1 << 20;
pub const MAX_SECTIONS: usize = 1000;
const MAX_DEPTH: usize = 10;
/// Linux's limit for one argument, which is what a script becomes.
const MAX_VALUE_BYTES: usize = 128 << 10;
const MAX_EXPANDED_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Entry {
    /// As it was typed.
    pub key: String,
    pub value: String,
    pub line: usize,
}

#[derive(Default, Clone)]
pub struct Section {
    pub name: String,
    /// By lower-case key.
    pub entries: HashMap<String, Entry>,
}

#[derive(Default)]
pub struct Ini {
    pub defaults: Section,
    pub sections: Vec<Section>,
}

/// `origin` names the file in errors.
pub fn parse(bytes: &[u8], origin: &str) -> Result<Ini> {
    ensure!(bytes.len() <= MAX_FILE_BYTES, "{origin} is larger than 1 MiB, the limit for a configuration");
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let mut reader = Reader::default();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        reader.read(line, number).with_context(|| format!("{origin}:{number}"))?;
    }
    let mut sections = reader.sections;
    let named = |is: fn(&str) -> bool| sections.iter().position(|section| is(&section.name));
    // Alone, `[default]` can only be meant as a section to run.
    let other_case = named(|name| name.eq_ignore_ascii_case("DEFAULT")).filter(|_| sections.len() > 1);
    let defaults = named(|name| name == "DEFAULT").or(other_case).map(|at| sections.remove(at)).unwrap_or_default();
    ensure!(!sections.is_empty(), "{origin} has no section to run; add a line such as [my-campaign]");
    ensure!(sections.len() <= MAX_SECTIONS, "{origin} has more than {MAX_SECTIONS} sections; split it");
    Ok(Ini { defaults, sections })
}

#[derive(Default)]
struct Reader {
    sections: Vec<Section>,
    header_lines: HashMap<String, usize>,
    /// The key that a deeper line would continue, and its indentation.
    open: Option<(String, usize)>,
    blank_lines: usize,
}

impl Reader {
    fn read(&mut self, line: &str, number: usize) -> Result<()> {
        let text = line.trim();
        if text.is_empty() || text.starts_with(['#', ';']) {
            self.blank_lines += usize::from(text.is_empty());
            return Ok(());
        }
        ensure!(!text.contains(['\0', '\u{fffd}']), "this line is not UTF-8 text; save the file as UTF-8");
        let indent = line.chars().take_while(|c| c.is_whitespace()).count();
        let blank_lines = std::mem::take(&mut self.blank_lines);
        if let Some((key, _)) = self.open.as_ref().filter(|(_, key_indent)| indent > *key_indent)
            && let Some(entry) = self.sections.last_mut().and_then(|section| section.entries.get_mut(key))
        {
            entry.value.extend([&"\n".repeat(blank_lines + 1), text]);
            return Ok(());
        }
        match text.strip_prefix('[') {
            Some(header) => self.header(header, number),
            None => self.entry(text, indent, number),
        }
    }

    fn header(&mut self, header: &str, number: usize) -> Result<()> {
        let ends_line = |at: &usize| header[at + 1..].trim_start().chars().next().is_none_or(|c| "#;".contains(c));
        let end = header.match_indices(']').map(|(at, _)| at).find(ends_line);
        let name = header[..end.context("a section's header must be [NAME], alone on its line")?].trim();
        ensure!(!name.is_empty() && !name.contains(char::is_control), "give the section a name of printable text");
        if let Some(first) = self.header_lines.insert(name.to_owned(), number) {
            bail!("[{name}] repeats the section of line {first}; rename one, or merge them");
        }
        self.sections.push(Section { name: name.to_owned(), ..Section::default() });
        self.open = None;
        Ok(())
    }

    fn entry(&mut self, text: &str, indent: usize, line: usize) -> Result<()> {
        let Some(section) = self.sections.last_mut() else {
            bail!("{} comes before any section; put a line such as [my-campaign] above it", quoted(text));
        };
        let Some((key, value)) = text.split_once(['=', ':']).filter(|(key, _)| !key.is_empty()) else {
            bail!(
                "[{}] {} is not KEY = VALUE; indent it to continue the value above, or start it with # for a comment",
                section.name,
                quoted(text)
            );
        };
        let key = key.trim();
        let lower = key.to_lowercase();
        let entry = Entry { key: key.to_owned(), value: value.trim().to_owned(), line };
        if let Some(first) = section.entries.insert(lower.clone(), entry) {
            bail!("[{}] {key} repeats the key of line {}; remove one", section.name, first.line);
        }
        self.open = Some((lower, indent));
        Ok(())
    }
}

/// Expands `%(key)s` and `%%`, within limits that hold for a whole file.
#[derive(Default)]
pub struct Expander {
    bytes_read: Cell<usize>,
    referenced: RefCell<HashSet<String>>,
}

impl Expander {
    /// The first of `layers` that has a key gives its value.
    pub fn expand(&self, value: &str, layers: &[&Section]) -> Result<String> {
        let mut expanded = String::new();
        self.append(value, layers, 0, &mut expanded)?;
        Ok(expanded.trim().to_owned())
    }

    /// Counts the keys that a value refers to as used, and those that they refer to in any section.
    pub fn note_uses(&self, value: &str, ini: &Ini) {
        let mut values = vec![value];
        while let Some(value) = values.pop() {
            for (name, _) in value.match_indices('%').filter_map(|(at, _)| reference(&value[at + 1..])) {
                let key = name.to_lowercase();
                if self.referenced.borrow_mut().insert(key.clone()) {
                    let sections = [&ini.defaults].into_iter().chain(&ini.sections);
                    values.extend(sections.filter_map(|section| section.entries.get(&key)).map(|entry| &*entry.value));
                }
            }
        }
    }

    pub fn note_use(&self, lower_case_key: &str) {
        self.referenced.borrow_mut().insert(lower_case_key.to_owned());
    }

    pub fn has_used(&self, lower_case_key: &str) -> bool {
        self.referenced.borrow().contains(lower_case_key)
    }

    fn append(&self, mut rest: &str, layers: &[&Section], depth: usize, out: &mut String) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "%(…)s nests more than {MAX_DEPTH} deep; does a key refer to itself?");
        self.bytes_read.set(self.bytes_read.get() + rest.len());
        ensure!(self.bytes_read.get() <= MAX_EXPANDED_BYTES, "the file expands to more than 16 MiB; split it");
        while let Some((before, after)) = rest.split_once('%') {
            out.push_str(before);
            let Some((name, tail)) = reference(after) else {
                out.push('%');
                rest = after.strip_prefix('%').unwrap_or(after);
                continue;
            };
            let key = name.to_lowercase();
            let entry = layers.iter().find_map(|layer| layer.entries.get(&key));
            let entry = entry.with_context(|| format!("%({name})s names no key; define {name}, or write %% for %"))?;
            self.referenced.borrow_mut().insert(key);
            let value = without_comment(entry)?;
            // Finding the comment took time too.
            self.bytes_read.set(self.bytes_read.get() + entry.value.len() - value.len());
            self.append(value, layers, depth + 1, out)?;
            rest = tail;
        }
        out.push_str(rest);
        ensure!(out.len() <= MAX_VALUE_BYTES, "the value is longer than 128 KiB; move it into a script");
        Ok(())
    }
}

/// A comment that came along with a key's value would cut off the rest of a command.
fn without_comment(entry: &Entry) -> Result<&str> {
    let bare = before_comment(&entry.value);
    let line = entry.line;
    if bare.parse::<f64>().is_ok() {
        return Ok(bare);
    }
    let rest = &entry.value[bare.len()..];
    ensure!(
        !rest.starts_with(char::is_whitespace) || !rest.trim_start().starts_with('#'),
        "line {line} seems to end in a comment, which would become part of this value; move it to a line of its own"
    );
    Ok(&entry.value)
}

/// Splits `(name)s…` into the name and the rest.
fn reference(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('(')?;
    let (name, tail) = inside.split_at(inside.find([')', '%'])?);
    Some((name, tail.strip_prefix(")s")?))
}
