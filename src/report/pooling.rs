//! Campaigns that share a section's name are added up, which is sound only if they repeat one experiment afresh.

use std::collections::{BTreeSet, HashMap};

use crate::{
    config::Comparison,
    store::{read::Source, record::Section},
    terminal,
};

/// Gives a notice for each section of these sources that is unsound, and returns them.
pub fn check_all(sources: &[Source]) -> BTreeSet<String> {
    check(sources.iter().flat_map(|source| source.sections().map(move |section| (source, section))))
}

pub fn check<'a>(sections: impl Iterator<Item = (&'a Source, &'a Section)>) -> BTreeSet<String> {
    let (mut firsts, mut seeds, mut caveats) = (HashMap::new(), HashMap::new(), BTreeSet::new());
    for (Source { header, .. }, section) in sections {
        let name = &section.settings.section;
        if let Some(what) = difference(firsts.entry(name).or_insert(section), section) {
            caveats.insert(format!(
                "section {name} adds up campaigns that differ in their {what}; `carolfi stats --by section,campaign` \
                 keeps them apart"
            ));
        } else if **seeds.entry((name, header.seed)).or_insert(&header.campaign) != header.campaign {
            caveats.insert(format!(
                "section {name} adds up campaigns with one seed, which repeat each other's draws: its intervals are \
                 too narrow"
            ));
        }
    }
    for caveat in &caveats {
        terminal::notice(format_args!("note: {}", terminal::printable(caveat)));
    }
    caveats
}

/// What makes two sections different experiments.
pub fn difference(a: &Section, b: &Section) -> Option<&'static str> {
    let (x, y) = (&a.settings, &b.settings);
    let [p, q] = [x, y].map(|s| (s.window_start, s.window_end, &s.inject_at, s.inject_hit));
    let [v, w] = [x, y].map(|s| s.launch.as_ref().map(|launch| &launch.arguments));
    // A looser comparison lets the gold vary from one campaign to the next.
    let other_gold = a.gold_sha256 != b.gold_sha256 && x.comparison == Comparison::default();
    [
        ("program", a.program_sha256 != b.program_sha256),
        ("input", v != w || a.stdin_sha256 != b.stdin_sha256 || other_gold),
        ("faults", x.population != y.population),
        ("window", p != q),
        ("comparison of outputs", x.comparison != y.comparison),
    ]
    .into_iter()
    .find_map(|(what, differs)| differs.then_some(what))
}
