//! The options by which `stats` judges again.

/// What takes the place of a campaign's `tolerance` and `onlyLines`.
pub struct Rule {
    pub(super) tolerance: Option<f64>,
    pub(super) only_lines: Option<String>,
}

impl Rule {
    /// `None` if it would change nothing.
    pub fn new(tolerance: Option<f64>, only_lines: Option<String>) -> Option<Self> {
        (tolerance.is_some() || only_lines.is_some()).then_some(Self { tolerance, only_lines })
    }

    pub(super) fn forgives(&self, error: Option<f64>) -> bool {
        error.zip(self.tolerance).is_some_and(|(error, tolerance)| error <= tolerance)
    }
}

/// Reads the value of `--tolerance`.
pub fn parse(text: &str) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "a tolerance is a relative error of 0 or more, such as 0.01 or 1e-6".into())
}

/// Reads the value of `--only-lines`.
pub fn parse_lines(text: &str) -> Result<String, String> {
    match regex::bytes::Regex::new(text) {
        _ if text.is_empty() => Err("the pattern is empty; give one such as ^energy, or ^ for all lines".into()),
        Ok(_) => Ok(text.to_owned()),
        Err(error) => Err(format!("not a regular expression; put \\ before a literal ( or [\n{error}")),
    }
}
