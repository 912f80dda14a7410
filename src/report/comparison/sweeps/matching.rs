//! Finds the weak spots of one build in another, by what survives a rebuild.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;

use crate::{
    report::kind::Kind,
    report::{
        comparison::{
            side::Side,
            swept::{Alike, Place},
        },
        source::{Finder, SourceLines},
    },
};

/// Offsets and absolute addresses in memory operands, the targets of jumps and calls, and GDB's names for those.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[+-]|(\[))(?:0x[0-9a-f]+|[0-9]+)(\])|(\b(?:j\w+|call\w*|loop\w*)\s+)(?:0x[0-9a-f]+|[0-9]+)|(?:0x[0-9a-f]+\s*)?<[^>]*>")
        .expect("a valid pattern")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    New,
    Remains,
    /// One side alone has it, in code that the other lacks; and the other has such a spot too, which may be the same.
    Unclear,
    /// A has it, in code that B's filters leave out.
    NotSwept,
    Removed,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::New, Self::Remains, Self::Unclear, Self::NotSwept, Self::Removed];

    pub fn name(self) -> &'static str {
        ["new", "remains", "unclear", "not-swept", "removed"][self as usize]
    }
}

/// What must be equal for two places to be the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// Both sides ran one build.
    Address,
    SourceText,
    /// A source file is missing, or has changed since its sweep.
    Instruction,
}

/// Which runs are looked for.
#[derive(Clone, Copy)]
pub enum Sought<'o> {
    Successes,
    Failures(&'o [Kind]),
}

/// One side's runs at a weak spot.
pub struct Spot<'s> {
    pub alike: Alike,
    /// Those of the first run, each with the text of its line.
    pub places: Vec<(&'s Place, Option<String>)>,
}

pub struct Change<'s> {
    pub status: Status,
    /// At least one is there.
    pub a: Option<Spot<'s>>,
    pub b: Option<Spot<'s>>,
}

/// A function, where in it, an instruction and a target.
type Identity = [Option<String>; 4];

/// One side's places as the other can know them.
struct Known<'s> {
    tried: BTreeSet<Identity>,
    spots: BTreeMap<Vec<Identity>, Spot<'s>>,
}

impl<'s> Known<'s> {
    fn new(side: &'s Side, texts: &[Option<String>], basis: Basis, sought: Sought) -> Self {
        let places = &side.swept.places;
        let identities = Vec::from_iter(places.iter().zip(texts).map(|(place, text)| identity(place, text, basis)));
        let mut spots = BTreeMap::<_, Spot>::new();
        for (indexes, alike) in sought_in(side, sought) {
            let own = Vec::from_iter(indexes.iter().map(|&index| (&places[index], texts[index].clone())));
            let key = Vec::from_iter(indexes.iter().map(|&index| identities[index].clone()));
            let blank = Spot { alike: Alike { runs: 0, first: alike.first.clone() }, places: vec![] };
            let spot = spots.entry(key).or_insert(blank);
            spot.alike.add(alike);
            if spot.alike.first == alike.first {
                spot.places = own;
            }
        }
        Self { tried: identities.into_iter().collect(), spots }
    }

    fn has_tried(&self, key: &[Identity]) -> bool {
        key.iter().all(|identity| self.tried.contains(identity))
    }
}

fn sought_in<'s>(side: &'s Side, sought: Sought) -> impl Iterator<Item = (&'s [usize], &'s Alike)> {
    side.swept.harm.iter().filter_map(move |((indexes, effect), alike)| {
        let is_sought = match sought {
            Sought::Successes => effect.is_success,
            Sought::Failures(kinds) => kinds.iter().any(|kind| kind.covers(effect.outcome, effect.is_critical)),
        };
        is_sought.then_some((&indexes[..], alike))
    })
}

fn identity(place: &Place, text: &Option<String>, basis: Basis) -> Identity {
    let within = match basis {
        Basis::Address => place.instruction_at.clone(),
        Basis::SourceText => text.clone(),
        Basis::Instruction => None,
    };
    [place.function.clone(), within, place.instruction.as_deref().map(without_addresses), place.target.clone()]
}

fn without_addresses(instruction: &str) -> String {
    ADDRESS.replace_all(instruction, "$1$2$3").trim_end().into()
}

/// The text of each place's line.
fn texts(side: &Side) -> Vec<Option<String>> {
    let mut source = SourceLines::new(Finder::new(&[], &side.setups));
    side.swept.places.iter().map(|place| source.text(place.file.as_ref()?, place.line?)).collect()
}

/// Whether B calls a function that it does not sweep, and that A does not call.
fn has_moved_out(a: &Side, b: &Side) -> bool {
    let [a, b] = [a, b].map(|side| Some(&side.setup()?.sweep.as_ref()?.unswept_callees));
    a.zip(b).is_some_and(|(a, b)| b.iter().any(|callee| !a.contains(callee)))
}

/// The worst news first. `are_filters_alike` says that B has swept whatever it still has of A's functions.
pub fn changes<'s>(a: &'s Side, b: &'s Side, sought: Sought, are_filters_alike: bool) -> (Vec<Change<'s>>, Basis) {
    let (texts_of_a, texts_of_b) = (texts(a), texts(b));
    let is_readable = |side: &Side, texts: &[Option<String>]| {
        sought_in(side, sought).flat_map(|(indexes, _)| indexes).all(|&index| texts[index].is_some())
            && texts.iter().any(Option::is_some)
    };
    let builds = [a, b].map(|side| side.setup().map(|setup| BTreeSet::from_iter(setup.programs.values())));
    let basis = if builds[0] == builds[1] && builds[0].as_ref().is_some_and(|hashes| !hashes.is_empty()) {
        Basis::Address
    } else if is_readable(a, &texts_of_a) && is_readable(b, &texts_of_b) {
        Basis::SourceText
    } else {
        Basis::Instruction
    };
    let (of_a, mut of_b) = (Known::new(a, &texts_of_a, basis, sought), Known::new(b, &texts_of_b, basis, sought));
    // An instruction alone does not show that the other side has tried the same place.
    let is_stranger = |key: &[Identity], other: &Known| basis == Basis::Instruction || !other.has_tried(key);
    let has_strangers = |one: &Known, other: &Known| {
        one.spots.keys().any(|key| !other.spots.contains_key(key) && is_stranger(key, other))
    };
    let may_have_moved = basis != Basis::Address && has_strangers(&of_a, &of_b) && has_strangers(&of_b, &of_a);
    let is_unclear = |key: &[Identity], other: &Known| may_have_moved && is_stranger(key, other);
    let swept_by_b =
        BTreeSet::from_iter(of_b.tried.iter().map(|[function, _, _, target]| (function.clone(), target.clone())));
    let has_moved_out = has_moved_out(a, b);
    let is_left_out = |key: &[Identity], of_b: &Known| {
        let is_filtered =
            |[function, _, _, target]: &Identity| !swept_by_b.contains(&(function.clone(), target.clone()));
        (!are_filters_alike && key.iter().any(is_filtered)) || (has_moved_out && !of_b.has_tried(key))
    };
    let mut changes = vec![];
    let only_in_b = Vec::from_iter(of_b.spots.extract_if(.., |key, _| !of_a.spots.contains_key(key)));
    for (key, spot) in only_in_b {
        let status = if is_unclear(&key, &of_a) { Status::Unclear } else { Status::New };
        changes.push(Change { status, a: None, b: Some(spot) });
    }
    for (key, spot) in of_a.spots {
        let b = of_b.spots.remove(&key);
        let status = match b {
            Some(_) => Status::Remains,
            None if is_left_out(&key, &of_b) => Status::NotSwept,
            None if is_unclear(&key, &of_b) => Status::Unclear,
            None => Status::Removed,
        };
        changes.push(Change { status, a: Some(spot), b });
    }
    changes.sort_by_cached_key(|Change { status, a, b }| {
        let spot = b.as_ref().or(a.as_ref()).map(|spot| (Reverse(spot.alike.runs), spot.alike.first.0));
        (*status, b.is_none(), spot)
    });
    (changes, basis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_rebuild_moves_is_left_out_and_constants_stay() {
        for (instruction, kept) in [
            ("cmp dword ptr [rbp-4], 3", "cmp dword ptr [rbp], 3"),
            ("lea rdx, [rip+0xe9a]", "lea rdx, [rip]"),
            ("mov eax, dword ptr [0x404018]", "mov eax, dword ptr []"),
            ("jle 0x116a", "jle"),
            ("mov eax, 0x5a3cc3a5", "mov eax, 0x5a3cc3a5"),
            ("b.ne 0x400730 <check_pin+28>", "b.ne"),
        ] {
            assert_eq!(without_addresses(instruction), kept);
        }
    }
}
