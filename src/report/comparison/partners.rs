//! Finds each experiment's partner on the other side.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::side::Side;
use crate::text::{first_few, printable};

const LISTED: usize = 12;

/// By their names; or else by their sites, models and the tags that vary within a side, with or without the names of
/// the sections that they were made from.
pub fn partners<'a>(a: Vec<Side<'a>>, b: Vec<Side<'a>>) -> Result<Vec<(Side<'a>, Side<'a>)>> {
    ensure!(!a.is_empty() && !b.is_empty(), "{} holds no finished runs", if a.is_empty() { "A" } else { "B" });
    if (a.len(), b.len()) == (1, 1) || a.iter().map(|side| &side.name).eq(b.iter().map(|side| &side.name)) {
        return Ok(a.into_iter().zip(b).collect());
    }
    for uses_sections in [true, false] {
        let [of_a, of_b] = [&a, &b].map(|sides| traits(sides, uses_sections));
        let places = BTreeMap::from_iter(of_a.iter().zip(0..));
        if places.len() == a.len() && a.len() == b.len() && places.keys().copied().eq(BTreeSet::from_iter(&of_b)) {
            let mut b = Vec::from_iter(of_b.iter().map(|traits| places[traits]).zip(b));
            b.sort_by_key(|&(place, _)| place);
            return Ok(a.into_iter().zip(b.into_iter().map(|(_, side)| side)).collect());
        }
    }
    bail!(
        "the sections of A ({}) and of B ({}) pair up neither by name nor by site, model and tags; name one on each \
         side, as LOGS/SECTION, or as many on each, as in logs@opt=O0 and logs@opt=O2",
        names(&a),
        names(&b)
    )
}

fn traits(sides: &[Side], uses_sections: bool) -> Vec<Vec<String>> {
    let tags = |side: &Side| side.setup().map(|setup| setup.settings.tags.clone()).unwrap_or_default();
    let mut shared = sides.first().map(tags).unwrap_or_default();
    for own in sides.iter().map(tags) {
        shared.retain(|name, value| own.get(name) == Some(value));
    }
    let traits = |side: &Side| {
        let section = side.setup().map(|setup| setup.settings.written_section.clone()).filter(|_| uses_sections);
        let varying = tags(side).into_iter().filter(|(name, _)| !shared.contains_key(name));
        let faults = [side.site(), side.model()].map(String::from);
        faults.into_iter().chain(section).chain(varying.flat_map(<[String; 2]>::from)).collect()
    };
    sides.iter().map(traits).collect()
}

fn names(sides: &[Side]) -> String {
    printable(&first_few(&Vec::from_iter(sides.iter().map(|side| &side.name)), LISTED))
}
