//! The charts by bit. A bit means something else in each type, so no column or cell adds up two types.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    bit_counts::{OfType, RunsByBit},
    breakdowns::{OF_FAILURES, OF_FAULTS, UNMASKED},
    counted::Counted,
    figure::{Figure, file_name, file_stem},
    study::Subject,
    words::{clipped, count},
};
use crate::{
    fault::{Model, Site},
    report::{
        chart::{self, Bar, Grid, Row},
        groups::Key,
        kind::Kind,
        tally::{INJECTED, Tally},
        value_type::mantissa_bits,
    },
};

const MOST_TYPES: usize = 6;
/// For a chart of any type but the commonest.
const FEWEST_FAULTS: u64 = 10;
/// For a type's heat map. Exposed buffers get one in any case, since that is what they are studied for.
const FEWEST_MAPPED: u64 = 100;
/// Of all types together.
const MOST_ROWS: usize = 48;
const MOST_COLUMNS: u64 = 64;

/// One for each type, the commonest first.
pub fn by_bit(subject: &Subject) -> Vec<Figure> {
    let types = subject.bits.by_faults();
    let shown =
        types.iter().skip(1).take(MOST_TYPES - 1).filter(|(_, values)| values.faults >= FEWEST_FAULTS).count() + 1;
    let verb = if subject.model.is_some_and(Model::is_stuck) { "held" } else { "changed" };
    let figure = |(index, &(name, values)): (usize, &(Option<&str>, &OfType))| {
        let of_what = name.map_or("values of no known type".into(), |name| format!("{} values", clipped(name, 80)));
        let mut caption = format!("The {} faults that {verb} exactly one bit, in {of_what}.", count(values.faults));
        if index == 0 {
            caption += &left_out(&types[shown..]);
        }
        let label = name.or((types.len() > 1).then_some("no known type")).map(|name| clipped(name, 40));
        let file = if index == 0 { "bits".into() } else { format!("bits-{}", file_stem(name.unwrap_or("no type"))) };
        Figure { chart: columns(values, label.as_deref()), caption, file: file_name(&subject.id, &file) }
    };
    types.iter().take(shown).enumerate().map(figure).collect()
}

fn left_out(types: &[(Option<&str>, &OfType)]) -> String {
    match types.iter().map(|(_, values)| values.faults).sum() {
        0 => String::new(),
        faults => format!(" Faults in other types, not shown: {}; carolfi stats --by bit has them.", count(faults)),
    }
}

fn columns(values: &OfType, type_name: Option<&str>) -> chart::Chart {
    const RUNS_A_COLUMN: u64 = 25;
    let span = if type_name.is_some() { values.bits } else { values.highest_bit + 1 };
    let width = span.div_ceil((values.faults / RUNS_A_COLUMN).clamp(8, MOST_COLUMNS)).next_power_of_two();
    let bar =
        |(column, tally): (u64, Tally)| Bar::of_rates((column * width).to_string(), &tally, UNMASKED, &Kind::FAILURES);
    let bars = Vec::from_iter((0..).zip(binned(values.places.values(), span, width)).map(bar));
    let of_type = type_name.map(|name| format!(" of {name}")).unwrap_or_default();
    let axis = match width {
        1 => format!("Bit{of_type} (0 is the least significant)"),
        _ if type_name.is_some() => format!("Bits{of_type}, {width} a column (0 is the lowest)"),
        _ => format!("Bits, {width} a column (0 is the least significant)"),
    };
    chart::columns(&format!("Outcomes by bit{of_type}"), &bars, &axis, OF_FAULTS, OF_FAILURES)
}

/// The sums over some places, `width` bits a column.
fn binned<'t>(places: impl IntoIterator<Item = &'t RunsByBit>, bits: u64, width: u64) -> Vec<Tally> {
    let mut columns = vec![Tally::default(); bits.div_ceil(width) as usize];
    for (&(bit, class), &runs) in places.into_iter().flatten() {
        columns[(u64::from(bit) / width) as usize].add_class(class, runs);
    }
    columns
}

/// That of all SDCs and that of the critical ones, where they are measured.
pub fn heatmaps(subject: &Subject) -> Vec<Figure> {
    let is_exposed = subject.site == Some(Site::Exposed);
    let is_mapped =
        |(name, values): &(Option<&str>, &OfType)| name.is_some() && (is_exposed || values.faults >= FEWEST_MAPPED);
    let (mut types, mut others): (Vec<_>, Vec<_>) = subject.bits.by_faults().into_iter().partition(is_mapped);
    others.extend(types.split_off(types.len().min(MOST_TYPES)));
    let places = subject.word_for(subject.targets());
    let shown = most_hit(&types);
    let is_cut = types.iter().zip(&shown).any(|((_, values), shown)| shown.len() < values.places.len());
    let figure = |(kind, file): (Kind, &str)| {
        let rate = Counted::new(&[kind]).rate();
        let grids =
            Vec::from_iter(types.iter().zip(&shown).map(|(&(name, values), shown)| grid(name, values, shown, kind)));
        let mut caption = format!(
            "The {rate} of the {} faults that hit exactly one bit, by {places} and bit. A low cell rests on few faults.",
            count(types.iter().map(|(_, values)| values.faults).sum())
        );
        if is_cut {
            caption += " Those with the fewest faults share a row; carolfi stats --by member,bit has each.";
        }
        let title = format!("{}{} by {places} and bit", rate[..1].to_uppercase(), &rate[1..]);
        let chart = chart::heatmap(&title, &grids, &rate);
        Figure { chart, caption: caption + &left_out(&others), file: file_name(&subject.id, file) }
    };
    let kinds = [(Kind::SDC, "heatmap"), (Kind::Critical, "heatmap-critical")].into_iter();
    kinds.filter(|&(kind, _)| !types.is_empty() && subject.tally.has_rate_of(kind)).map(figure).collect()
}

/// For each type, the places that get a row of their own. Choosing them by their failures would bias what is shown.
fn most_hit<'v>(types: &[(Option<&str>, &'v OfType)]) -> Vec<Vec<&'v Key>> {
    let faults = |bits: &RunsByBit| bits.values().map(|runs| runs.runs()).sum::<u64>();
    let mut all = Vec::new();
    for (index, (_, values)) in types.iter().enumerate() {
        all.extend(values.places.iter().map(|(key, bits)| (Reverse(faults(bits)), index, key)));
    }
    all.sort();
    let mut shown = vec![vec![]; types.len()];
    all.into_iter().take(MOST_ROWS).for_each(|(_, index, key)| shown[index].push(key));
    for keys in &mut shown {
        keys.sort_by_cached_key(|key| (**key == Key::None, in_counting_order(&key.label(false))));
    }
    shown
}

/// Puts `layer2` before `layer10`.
fn in_counting_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { usize::MAX }, part.to_vec())).collect()
}

fn grid(name: Option<&str>, values: &OfType, shown: &[&Key], kind: Kind) -> Grid {
    let OfType { bits, ref places, .. } = *values;
    let bits_a_column = bits.div_ceil(MOST_COLUMNS).next_power_of_two();
    let row = |label: String, places: Vec<&RunsByBit>| {
        let columns = binned(places, bits, bits_a_column);
        Row { label, cells: columns.iter().map(|tally| (tally.of(&[kind]), tally.of(&INJECTED))).collect() }
    };
    let mut rows = Vec::from_iter(shown.iter().map(|&key| row(key.label(false), vec![&places[key]])));
    let others = BTreeMap::from_iter(places.iter().filter(|(key, _)| !shown.contains(key)));
    if !others.is_empty() && !shown.is_empty() {
        rows.push(row(format!("({} more)", others.len()), others.into_values().collect()));
    }
    if rows.len() != 1 {
        rows.push(row("(all)".into(), places.values().collect()));
    }
    let name = name.unwrap_or_default();
    let title = if bits_a_column > 1 { format!("{name}, {bits_a_column} bits a column") } else { name.into() };
    Grid { title, bits, bits_a_column, mantissa_bits: mantissa_bits(name, bits), rows }
}
