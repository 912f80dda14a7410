//! Sets of bytes, as lists of ranges.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};

/// The same bytes as ascending ranges that do not touch.
pub fn union(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

/// All other bytes, as ascending ranges.
pub fn complement(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let ranges = union(ranges);
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    starts.zip(ranges.iter().map(|range| range.start).chain([u64::MAX])).map(|(start, end)| start..end).collect()
}

/// The same bytes as ascending ranges that do not overlap, each with the number of the first range that has it.
pub fn first_owners(ranges: impl Iterator<Item = Range<u64>>) -> Vec<(Range<u64>, usize)> {
    let mut ranges = Vec::from_iter(ranges.zip(0..));
    ranges.sort_by_key(|(range, _)| range.start);
    let mut waiting = ranges.into_iter().peekable();
    let mut open = BinaryHeap::new();
    let mut owned: Vec<(Range<u64>, usize)> = vec![];
    let mut at = 0;
    loop {
        while let Some((range, number)) = waiting.next_if(|(range, _)| range.start <= at) {
            open.push((Reverse(number), range.end));
        }
        while open.peek().is_some_and(|&(_, end)| end <= at) {
            open.pop();
        }
        let next = waiting.peek().map(|(range, _)| range.start);
        at = match (open.peek(), next) {
            (Some(&(Reverse(number), end)), _) => {
                let end = end.min(next.unwrap_or(end));
                match owned.last_mut() {
                    Some((last, owner)) if *owner == number => last.end = end,
                    _ => owned.push((at..end, number)),
                }
                end
            }
            (None, Some(next)) => next,
            (None, None) => return owned,
        };
    }
}

/// The parts of `bytes` that lie in ranges that ascend and do not overlap.
pub fn overlaps(bytes: Range<u64>, ranges: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
    let first = ranges.partition_point(|range| range.end <= bytes.start);
    let touched = ranges[first..].iter().take_while(move |range| range.start < bytes.end);
    touched.map(move |range| range.start.max(bytes.start)..range.end.min(bytes.end)).filter(|part| !part.is_empty())
}
