//! A chart with its caption and the name of its file.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use xxhash_rust::xxh3::xxh3_64;

use crate::report::chart::Chart;

const LONGEST_STEM: usize = 80;

pub struct Figure {
    pub chart: Chart,
    pub caption: String,
    pub file: String,
}

/// The file of one of an experiment's charts. It depends on no other experiment.
pub fn file_name(experiment: &str, chart: &str) -> String {
    format!("{}-{chart}.svg", file_stem(experiment))
}

/// It needs no quotes in a shell or in LaTeX. A hash keeps the names that had to be changed apart.
pub fn file_stem(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let words: Vec<&str> = name.split(|c| !is_safe(c)).filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("-").trim_start_matches('-').to_owned();
    stem.truncate(LONGEST_STEM);
    if stem != name || stem.is_empty() {
        let hash = xxh3_64(name.as_bytes()) as u32;
        stem = format!("{stem}{}{hash:08x}", if stem.is_empty() { "" } else { "-" });
    }
    stem
}

impl Figure {
    pub fn show(&self) -> Markup {
        html! {
            figure {
                h4 { (self.chart.title()) }
                (self.chart.inline())
                figcaption { (self.caption) " " (self.link("Save as SVG")) }
            }
        }
    }

    /// It saves the chart with no script.
    pub fn link(&self, text: &str) -> Markup {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'&').add(b'<').add(b'>');
        let svg = self.chart.svg();
        html! {
            a.save download=(self.file)
                href={ "data:image/svg+xml;charset=utf-8," (utf8_percent_encode(&svg, ESCAPED)) } { (text) }
        }
    }
}
