//! The sections that one written section stands for: one for each combination of `forEach`, site and model.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{
    ini::{Entry, Expander, MAX_SECTIONS, Section},
    keys::{self, Syntax},
    tags, value,
    written::Written,
};
use crate::fault::Model;

#[derive(Default, Clone)]
pub struct Variant {
    pub name: String,
    /// The one value of each list, which comes before all layers.
    pub chosen: Section,
    /// The layer that each of those is from, by lower-case key.
    pub layers: BTreeMap<String, usize>,
    /// The values of `forEach`.
    pub tags: BTreeMap<String, String>,
}

/// A key with the values that it takes in turn.
struct List {
    key: String,
    layer: usize,
    line: usize,
    /// Each as it was typed, and as a section's name has it.
    values: Vec<(String, String)>,
}

impl Variant {
    fn with_each(&self, list: &List) -> impl Iterator<Item = Self> {
        list.values.iter().map(|(typed, name)| {
            let mut variant = self.clone();
            let entry = Entry { key: list.key.clone(), value: typed.replace('%', "%%"), line: list.line };
            variant.name = format!("{}-{name}", self.name);
            variant.chosen.entries.insert(list.key.clone(), entry);
            variant.layers.insert(list.key.clone(), list.layer);
            variant
        })
    }
}

/// In the order of the values as they are written. The first name of `forEach` changes slowest, and the model fastest.
///
/// `room` is how many more sections the file may have.
pub fn all(written: &Written, expander: &Expander, room: &mut usize) -> Result<Vec<Variant>> {
    let mut variants = vec![Variant { name: written.name().to_owned(), ..Variant::default() }];
    // Once the file is refused, the other sections need no work.
    let allowed = std::mem::take(room);
    let limit = |count: usize| {
        let section = written.section();
        ensure!(count <= allowed, "{section}: with its lists there are more than {MAX_SECTIONS} sections; split them");
        Ok(())
    };
    for list in for_each(written, expander)? {
        limit(variants.len() * list.values.len())?;
        variants = variants.iter().flat_map(|variant| variant.with_each(&list)).collect();
        for (variant, (value, _)) in variants.iter_mut().zip(list.values.iter().cycle()) {
            variant.tags.insert(list.key.clone(), value.clone());
        }
    }
    for (key, parse) in [("faultSite", site as Parse), ("faultModel", model)] {
        for variant in std::mem::take(&mut variants) {
            match fault_list(written, &variant, expander, key, parse)? {
                Some(list) => variants.extend(variant.with_each(&list)),
                None => variants.push(variant),
            }
            limit(variants.len())?;
        }
    }
    *room = allowed - variants.len();
    Ok(variants)
}

/// The names of all layers, where the more specific layer gives a name's values. An empty `forEach` inherits none.
fn for_each(written: &Written, expander: &Expander) -> Result<Vec<List>> {
    let mut lists: Vec<List> = vec![];
    for (layer, entry) in written.merged("foreach") {
        let place = || written.place("forEach", layer, entry.line);
        let names = expander.expand(&entry.value, &written.layers).and_then(|text| tags::parse_for_each(&text));
        for (key, values) in names.with_context(place)? {
            check_name(&key).with_context(place)?;
            let values = values.into_iter().map(|value| (value.clone(), value)).collect();
            let list = List { key, layer, line: entry.line, values };
            match lists.iter_mut().find(|known| known.key == list.key) {
                Some(known) => *known = list,
                None => lists.push(list),
            }
        }
    }
    // A more specific key of the same name, such as `--set opt=O2`, leaves one value.
    for list in &mut lists {
        let Some((layer, entry)) = written.find(&list.key) else { continue };
        let place = || written.place(&entry.key, layer, entry.line);
        ensure!(layer != list.layer, "{}: forEach gives it values too; remove one, or the line's indentation", place());
        expander.note_use(&list.key);
        if layer < list.layer {
            let text = expander.expand(&entry.value, &written.layers).with_context(place)?;
            let values = tags::parse_values(&list.key, &text).with_context(place)?;
            let values = values.into_iter().map(|value| (value.clone(), value)).collect();
            *list = List { key: list.key.clone(), layer, line: entry.line, values };
        }
    }
    Ok(lists)
}

/// A name may be a key, such as `bits`, which then takes each value.
fn check_name(name: &str) -> Result<()> {
    let Some(key) = keys::find(name) else { return Ok(()) };
    let name = key.name;
    ensure!(
        key.syntax != Syntax::Script && !["faultSite", "faultModel", "tags", "forEach"].contains(&name),
        "{name} cannot be one of its names; write that key on a line of its own, without indentation"
    );
    Ok(())
}

/// Gives the names that an item stands for.
type Parse = fn(&str) -> Result<Vec<&'static str>>;

fn site(item: &str) -> Result<Vec<&'static str>> {
    Ok(vec![value::site(item)?.name()])
}

fn model(item: &str) -> Result<Vec<&'static str>> {
    if item.eq_ignore_ascii_case("all") {
        return Ok(Model::OF_CAROL_FI.map(Model::name).into());
    }
    Ok(vec![value::model(item)?.name()])
}

/// `None` unless the key has several values.
fn fault_list(
    written: &Written,
    variant: &Variant,
    expander: &Expander,
    key: &str,
    parse: Parse,
) -> Result<Option<List>> {
    let lower = key.to_lowercase();
    let Some((layer, entry)) = written.find(&lower) else { return Ok(None) };
    let read = || {
        let text = expander.expand(&entry.value, &written.behind(&variant.chosen))?;
        let text = Vec::from_iter(text.lines().map(value::before_comment)).join("\n");
        let mut values: Vec<(String, String)> = vec![];
        // The resolver has the message for a key that was indented by mistake.
        if value::unquoted(&text).is_empty() || text.contains('=') {
            return Ok(values);
        }
        for item in tags::items(value::unquoted(&text))?.into_iter().map(value::unquoted) {
            let names = parse(item)?;
            for name in &names {
                // A section's name is also that of a folder.
                let part = name.replace(':', "");
                ensure!(values.iter().all(|(_, known)| *known != part), "{name} is listed twice; remove one");
                values.push((if names.len() == 1 { item } else { name }.to_owned(), part));
            }
        }
        Ok(values)
    };
    let values = read().with_context(|| written.place(key, layer, entry.line))?;
    Ok((values.len() > 1).then_some(List { key: lower, layer, line: entry.line, values }))
}
