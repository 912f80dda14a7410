//! What a suite's output says.

use crate::fscheck::check::Check;

#[derive(Debug, Default)]
pub struct Reading {
    pub checks: Vec<Check>,
    /// Why the checks are not all there.
    pub cut_short: Option<String>,
}

impl From<Check> for Reading {
    fn from(check: Check) -> Self {
        Self { checks: vec![check], cut_short: None }
    }
}
