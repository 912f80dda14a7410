//! What follows the `@` in a path: the start of a campaign's id, or `NAME=VALUE` pairs.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};

use super::experiments::{Experiment, Survey};
use crate::{config, text};

const LISTED_VALUES: usize = 20;

/// The two parts of `PATH@ID` or `PATH@NAME=VALUE`. Only a value may hold a `/` or an `@`.
pub fn split_id(path: &Path) -> Option<(&Path, &str)> {
    let text = path.to_str()?;
    let starts_a_pair =
        |&at: &usize| text[at + 1..].split(['/', '@', ',']).next().is_some_and(|word| word.contains('='));
    let at = text.match_indices('@').map(|(at, _)| at).rfind(starts_a_pair).or(text.rfind('@'))?;
    let (path, id) = (&text[..at], &text[at + 1..]);
    let name = id.split('=').next()?;
    (!path.is_empty() && !id.is_empty() && !name.contains('/')).then_some((Path::new(path), id))
}

/// Never none.
pub(super) fn choose<'s, 'a>(survey: &'s Survey<'a>, selection: &str) -> Result<Vec<&'s Experiment<'a>>> {
    if selection.contains('=') { by_labels(survey, selection) } else { by_id(survey, selection) }
}

fn by_id<'s, 'a>(survey: &'s Survey<'a>, id: &str) -> Result<Vec<&'s Experiment<'a>>> {
    let mut chosen = Vec::new();
    for namesakes in survey.namesakes() {
        let has_id = |experiment: &&Experiment| experiment.campaigns.iter().any(|known| known.starts_with(id));
        match namesakes.iter().find(|experiment| experiment.tag == id) {
            Some(tagged) => chosen.push(*tagged),
            None => chosen.extend(namesakes.into_iter().filter(has_id)),
        }
    }
    ensure!(
        !chosen.is_empty(),
        "no campaign's id starts with {id}; `carolfi stats --by campaign` lists them, and a tag is @NAME=VALUE"
    );
    Ok(chosen)
}

/// An experiment must have every name, with one of the values given for it.
fn by_labels<'s, 'a>(survey: &'s Survey<'a>, pairs: &str) -> Result<Vec<&'s Experiment<'a>>> {
    let mut wanted = BTreeMap::<String, BTreeSet<String>>::new();
    for pair in pairs.split(',') {
        let (name, value) = pair.split_once('=').with_context(|| {
            format!("`{}` is not NAME=VALUE; select like logs@opt=O2,model=single", text::printable(pair))
        })?;
        let (name, value) = (name.trim().to_lowercase(), value.trim());
        let value = match name.as_str() {
            "model" => config::parse_model(value).map_or(value, |model| model.name()).to_owned(),
            "site" => value.to_lowercase(),
            _ => value.to_owned(),
        };
        wanted.entry(name).or_default().insert(value);
    }
    let all = Vec::from_iter(survey.experiments.iter().map(|experiment| (experiment, labels(experiment))));
    let matches = |labels: &BTreeMap<&str, &str>| {
        wanted.iter().all(|(name, values)| labels.get(&**name).is_some_and(|value| values.contains(*value)))
    };
    let chosen = Vec::from_iter(all.iter().filter(|(_, labels)| matches(labels)));
    // A misspelt value must not hide behind one that matches.
    let mut each = wanted.iter().flat_map(|(name, values)| values.iter().map(move |value| (&**name, &**value)));
    if each.all(|(name, value)| chosen.iter().any(|(_, labels)| labels.get(name) == Some(&value))) {
        return Ok(chosen.into_iter().map(|(experiment, _)| *experiment).collect());
    }
    let mut known = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (name, value) in all.iter().flat_map(|(_, labels)| labels) {
        known.entry(name).or_default().insert(value);
    }
    let line = |(name, values)| {
        format!("\n  {name} = {}", text::printable(&text::first_few(&Vec::from_iter(values), LISTED_VALUES)))
    };
    let listed: String = known.into_iter().map(line).collect();
    let pairs = text::printable(pairs);
    ensure!(!listed.is_empty(), "no experiment has {pairs}: these results have no tags, and name no model or site");
    bail!("no experiment has {pairs}; those here have:{listed}")
}

fn labels<'s>(experiment: &'s Experiment) -> BTreeMap<&'s str, &'s str> {
    let tags = experiment.tags().iter().map(|(name, value)| (&**name, &**value));
    let model = experiment.model().map(|model| ("model", model.name()));
    tags.chain(model).chain(experiment.site().map(|site| ("site", site.name()))).collect()
}
