//! Says what sets experiments of one name apart, with no value that may be a secret.

use std::collections::HashSet;

use super::design::{Aspect, Design, Tool};

/// One for each design, such as `program 3fa85f64, detectExitCode 77` or `environment #2`.
pub(super) fn labels(designs: &[&Design]) -> Vec<String> {
    let mut labels = vec![Vec::new(); designs.len()];
    let mut by_tool: Vec<usize> = (0..designs.len()).collect();
    by_tool.sort_by_key(|&index| designs[index].tool);
    for peers in by_tool.chunk_by(|&a, &b| designs[a].tool == designs[b].tool) {
        let aspects: Vec<_> = peers.iter().map(|&index| designs[index].aspects()).collect();
        for (&index, mut words) in peers.iter().zip(differences(&aspects)) {
            let tool = designs[index].tool;
            if tool == Tool::Folders {
                words.clear();
            }
            labels[index].extend((peers.len() < designs.len() || words.is_empty()).then(|| tool.name()));
            labels[index].extend(words);
        }
    }
    labels.into_iter().map(|words| words.join(", ")).collect()
}

/// A derived aspect is named only if it tells apart two designs that the others do not.
fn differences(designs: &[Vec<Aspect>]) -> Vec<Vec<String>> {
    let mut words: Vec<Vec<String>> = vec![vec![]; designs.len()];
    let mut order: Vec<usize> = (0..designs[0].len()).collect();
    order.sort_by_key(|&at| designs[0][at].is_derived);
    for at in order {
        let mut values = Vec::new();
        let mut longer = words.clone();
        for (words, aspects) in longer.iter_mut().zip(designs) {
            let Aspect { name, value, shown, .. } = &aspects[at];
            let number = values.iter().position(|known| *known == value).unwrap_or_else(|| {
                values.push(value);
                values.len() - 1
            });
            words.push(shown.as_ref().map_or(format!("{name} #{}", number + 1), |shown| format!("{name} {shown}")));
        }
        if values.len() > 1 && (!designs[0][at].is_derived || distinct(&longer) > distinct(&words)) {
            words = longer;
        }
    }
    words
}

fn distinct(labels: &[Vec<String>]) -> usize {
    labels.iter().collect::<HashSet<_>>().len()
}
