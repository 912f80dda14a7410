//! For the tests that hold each user to the table.

use super::{call::Call, index::rows};
use crate::tracer::Test;

/// Each call with no case of its row and with each one, and calls that the table lacks.
pub fn examples() -> impl Iterator<Item = Call> {
    let known = rows().flat_map(|(number, row)| {
        let cases = row.tests().map(|test| {
            let mut arguments = [0; 6];
            match test {
                Test::Equals { argument, value, .. } => arguments[argument] = value.into(),
                Test::AnyBit { argument, mask } | Test::NoneOf { argument, mask, .. } => {
                    arguments[argument] = mask.into()
                }
            }
            arguments
        });
        [[0; 6], [0x80; 6]].into_iter().chain(cases).map(move |arguments| Call::new(number, arguments))
    });
    known.chain([400, 999, 1 << 30, i32::MAX.into()].map(|number| Call::new(number, [0; 6])))
}
