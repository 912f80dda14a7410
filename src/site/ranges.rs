//! Sets of bytes, as lists of ranges.

use std::ops::Range;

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

/// The parts of `bytes` that lie in ranges that ascend and do not overlap.
pub fn overlaps(bytes: Range<u64>, ranges: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
    let first = ranges.partition_point(|range| range.end <= bytes.start);
    let touched = ranges[first..].iter().take_while(move |range| range.start < bytes.end);
    touched.map(move |range| range.start.max(bytes.start)..range.end.min(bytes.end)).filter(|part| !part.is_empty())
}
