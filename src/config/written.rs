//! A section as it is written, between the overrides and the defaults.

use super::ini::{Entry, Section};

pub struct Written<'a> {
    pub origin: &'a str,
    /// The overrides, the section and the defaults: the lowest index is the most specific.
    pub layers: [&'a Section; 3],
    pub has_file: bool,
}

impl<'a> Written<'a> {
    pub fn name(&self) -> &'a str {
        &self.layers[1].name
    }

    /// The most specific entry of a key, with its layer.
    pub fn find(&self, lower_case_key: &str) -> Option<(usize, &'a Entry)> {
        self.entries(lower_case_key).next()
    }

    /// The entries of a key whose layers add up, the least specific first. An empty one hides those before it.
    pub fn merged(&self, lower_case_key: &str) -> impl Iterator<Item = (usize, &'a Entry)> + use<'a> {
        let visible = self.entries(lower_case_key).take_while(|(_, entry)| !entry.value.trim().is_empty());
        Vec::from_iter(visible).into_iter().rev()
    }

    fn entries(&self, key: &str) -> impl Iterator<Item = (usize, &'a Entry)> {
        self.layers.into_iter().enumerate().filter_map(move |(at, layer)| Some((at, layer.entries.get(key)?)))
    }

    /// Its layers, with another in front.
    pub fn behind(&self, first: &'a Section) -> [&'a Section; 4] {
        let [overrides, section, defaults] = self.layers;
        [first, overrides, section, defaults]
    }

    pub fn section(&self) -> String {
        format!("{}: [{}]", self.origin, self.name())
    }

    pub fn place(&self, key: &str, layer: usize, line: usize) -> String {
        let origin = self.origin;
        let section = self.name();
        match layer {
            0 if !self.has_file => format!("--set {key}"),
            0 => format!("{origin}: [{section}] {key} (from the command line)"),
            1 => format!("{origin}:{line}: [{section}] {key}"),
            _ => format!("{origin}:{line}: [{section}] {key} (from [DEFAULT])"),
        }
    }
}
