//! Whether the two sides have the same right output.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    config::{Comparison, Output, Settings},
    judge::Gold,
    store::{read::Source, record::Section},
};

type Setup<'a> = (&'a Source, &'a Section);

/// What a reader must know, unless the golds agree in all that is compared.
pub fn note(a: Setup, b: Setup) -> Option<&'static str> {
    match agree(a, b) {
        Ok(true) => None,
        Ok(false) => Some("The two right outputs differ: make sure that both programs do the same job."),
        Err(_) => Some("A copy of a right output cannot be read: make sure that both programs do the same job."),
    }
}

fn agree(a: Setup, b: Setup) -> Result<bool> {
    let hashes = |(_, section): Setup| Vec::from_iter(section.golds.iter().map(|gold| gold.sha256.clone()));
    let is_whole = |(_, section): Setup| section.settings.comparison.filters().is_empty();
    if hashes(a) == hashes(b) || (is_whole(a) && is_whole(b)) {
        return Ok(hashes(a) == hashes(b));
    }
    let (of_a, of_b) = (gold(a)?, gold(b)?);
    let (in_a, in_b) = (compared(&of_a)?, compared(&of_b)?);
    for ((output, file), (other, its_file)) in in_a.iter().zip(&in_b) {
        if !of_a.comparer(output).agrees_with(file, of_b.comparer(other), its_file)? {
            return Ok(false);
        }
    }
    Ok(in_a.len() == in_b.len())
}

fn gold((source, section): Setup) -> Result<Gold> {
    let comparison = Comparison { command: None, ..section.settings.comparison.clone() };
    Gold::new(&Settings { comparison, ..section.settings.clone() }, source.golds(section))
}

/// The outputs of which anything is compared.
fn compared(gold: &Gold) -> Result<Vec<(&Output, &PathBuf)>> {
    let mut compared = vec![];
    for (output, file) in &gold.files {
        if gold.comparer(output).compares_any(file, |_| true)? {
            compared.push((output, file));
        }
    }
    Ok(compared)
}
