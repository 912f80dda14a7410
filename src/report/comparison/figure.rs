//! A comparison as a chart for a paper.

use anyhow::{Result, bail};

use super::{
    places,
    question::{Comparison, in_words, kinds},
};
use crate::report::chart;

/// Of one pair: each kind of failure, and the first `top` variables. Of several: each pair.
pub fn to_svg(comparison: &Comparison, top: usize) -> Result<String> {
    let covers = &comparison.covers[..];
    let mut rows = vec![];
    if let [only] = comparison.judged().collect::<Vec<_>>()[..] {
        rows.extend(kinds(only).filter_map(|(_, outcomes)| Some((in_words(outcomes), only.ratio(outcomes)?))));
        let covered = if covers.len() == 1 { in_words(covers) } else { "failures".into() };
        let changes = places::changes(only, covers).into_iter().take(top);
        rows.extend(changes.filter_map(|change| Some((format!("{covered} from {}", change.label()), change.ratio?))));
    } else {
        rows.extend(comparison.judged().filter_map(|pair| Some((pair.label(), pair.ratio(covers)?))));
    }
    if rows.is_empty() {
        bail!("there is no ratio to draw. {}", comparison.obstacle().unwrap_or_default());
    }
    let threshold = Some(comparison.mark()).filter(|&mark| mark > 1.0);
    Ok(chart::ratios(&format!("Expected failures of B over A's: {}", in_words(covers)), &rows, threshold).svg())
}
