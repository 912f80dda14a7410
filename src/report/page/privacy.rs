//! A page is passed on, so it holds no value of an environment variable.
//!
//! A shell puts those into command lines, and a program may print them. Neither can be told from other text, so the
//! page quotes no argument, no GDB command and no output.

use std::sync::LazyLock;

use regex::Regex;

/// The words with which a difference from the gold goes on from its place to what is there.
const QUOTES: [&str; 2] = [": expected ", "; compareCmd said: "];
/// What follows the difference in a doubt.
const SEQUEL: &str = "the runs that this may have ";

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\bset env\w*\s+\w+)[^`]*|(\b[A-Za-z_]\w*=)(?:'[^']*'|"[^"]*"|[^\s`])+"#).expect("a valid pattern")
});

/// A stored difference or doubt, without what it quotes.
pub fn redacted(text: &str) -> String {
    let (head, quote) = text.split_at(QUOTES.iter().filter_map(|start| text.find(start)).min().unwrap_or(text.len()));
    let bracket = if head.matches('(').count() > head.matches(')').count() { ")" } else { "" };
    let sequel = quote.rfind(SEQUEL).map(|at| format!("; {}", &quote[at..])).unwrap_or_default();
    format!("{}{bracket}{sequel}", ASSIGNMENT.replace_all(head, "$1$2…"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_and_the_consequence_stay() {
        for (text, expected) in [
            ("line 1, byte 2: expected \"a\", found \"b\"; compareCmd said: c", "line 1, byte 2"),
            (
                "it ended as sdc (line 1: expected \"a\", found \"b\"), so the runs that this may have affected \
                 do not count",
                "it ended as sdc (line 1); the runs that this may have affected do not count",
            ),
            ("`set env KEY a b` and `env A='b c' D=e prog` fail", "`set env KEY…` and `env A=… D=… prog` fail"),
            ("with compare = none", "with compare = none"),
        ] {
            assert_eq!(redacted(text), expected);
        }
    }
}
