//! Byte for byte.

use anyhow::Result;

use super::source::{Source, describe};
use crate::outcome::Severity;

pub fn identical([mut gold, mut output]: [Source; 2]) -> Result<bool> {
    if gold.length()? != output.length()? {
        return Ok(false);
    }
    loop {
        let expected = gold.window()?;
        let found = output.window()?;
        let length = expected.len();
        if length == 0 || expected != found {
            return Ok(expected == found);
        }
        gold.consume(length);
        output.consume(length);
    }
}

/// Each byte that is missing or extra counts as one difference.
pub fn difference(mut sources: [Source; 2]) -> Result<Option<Severity>> {
    let mut differences = 0;
    let mut first = None;
    loop {
        let [gold, output] = &mut sources;
        let expected = gold.window()?;
        let found = output.window()?;
        let (lengths, count, position) = match (expected.len(), found.len()) {
            (0, 0) => break,
            lengths @ ((0, extra) | (extra, 0)) => (lengths, extra, 0),
            (one, other) => {
                let common = one.min(other);
                let differs = || expected.iter().zip(found).map(|(a, b)| a != b);
                let position = (expected[..common] != found[..common]).then(|| differs().position(|it| it)).flatten();
                ((common, common), position.map_or(0, |_| differs().filter(|&it| it).count()), position.unwrap_or(0))
            }
        };
        if count > 0 && first.is_none() {
            first = Some([gold.offset(), output.offset()].map(|offset| offset + position as u64));
        }
        differences += count as u64;
        gold.consume(lengths.0);
        output.consume(lengths.1);
    }
    let first = first.map(|offsets| describe(&sources, offsets)).transpose()?;
    Ok(first.map(|first| Severity { unit: "bytes".into(), differences, first, max_relative_error: None }))
}
