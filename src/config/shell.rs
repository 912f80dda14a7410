//! Splits a line of shell into words and operators.

use std::{iter::Peekable, ops::Range, str::CharIndices};

use anyhow::{Context, Result};

const OPERATOR_CHARACTERS: &str = ";&|()<>\n";
const LONG_OPERATORS: [&str; 8] = ["&&", "||", ">>", ">&", "<&", "<<", "<>", ">|"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A word with a variable, a command, a glob or a tilde in it.
    Expansion,
    /// With its descriptor, such as `2>`.
    Redirection,
    /// What stands between two commands.
    Separator,
}

#[derive(Debug)]
pub struct Token {
    pub kind: Kind,
    /// Without its quotes.
    pub text: String,
    pub span: Range<usize>,
}

impl Token {
    /// The name and value, if this token of `line` is `NAME=value`.
    pub fn assignment(&self, line: &str) -> Option<(&str, &str)> {
        let (name, _) = line[self.span.clone()].split_once('=')?;
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.text.split_once('=').filter(|_| is_name)
    }

    pub fn separates(&self, operator: &str) -> bool {
        self.kind == Kind::Separator && self.text == operator
    }
}

pub fn tokens(line: &str) -> Result<Vec<Token>> {
    let mut lexer = Lexer { line, rest: line.char_indices().peekable() };
    let mut tokens = vec![];
    while let Some(&(start, first)) = lexer.rest.peek() {
        if line[start..].starts_with("\\\n") {
            lexer.rest.nth(1);
        } else if first == ' ' || first == '\t' {
            lexer.rest.next();
        } else if first == '#' {
            while lexer.rest.next_if(|&(_, c)| c != '\n').is_some() {}
        } else {
            let token = lexer.operator().or_else(|| lexer.word());
            let (kind, text) = token.context("a quote or bracket is never closed; close it, or put \\ before it")?;
            tokens.push(Token { kind, text, span: start..lexer.position() });
        }
    }
    Ok(tokens)
}

/// Its methods give `None` where the line ends too soon.
struct Lexer<'a> {
    line: &'a str,
    rest: Peekable<CharIndices<'a>>,
}

impl Lexer<'_> {
    fn position(&mut self) -> usize {
        self.rest.peek().map_or(self.line.len(), |&(at, _)| at)
    }

    fn next(&mut self) -> Option<char> {
        self.rest.next().map(|(_, c)| c)
    }

    fn operator(&mut self) -> Option<(Kind, String)> {
        let text = &self.line[self.position()..];
        let descriptor = usize::from(matches!(text.as_bytes(), [b'0'..=b'9', b'<' | b'>', ..]));
        let operator =
            Some(&text[descriptor..]).filter(|rest| rest.starts_with(|c| OPERATOR_CHARACTERS.contains(c)))?;
        let length = descriptor + 1 + usize::from(LONG_OPERATORS.iter().any(|long| operator.starts_with(long)));
        self.rest.nth(length - 1);
        let kind = if operator.starts_with(['<', '>']) { Kind::Redirection } else { Kind::Separator };
        Some((kind, text[..length].to_owned()))
    }

    fn word(&mut self) -> Option<(Kind, String)> {
        let mut kind = Kind::Word;
        let mut text = String::new();
        let mut in_quotes = false;
        let goes_on = |c: char| c != ' ' && c != '\t' && !OPERATOR_CHARACTERS.contains(c);
        while let Some((at, c)) = self.rest.next_if(|&(_, c)| in_quotes || goes_on(c)) {
            match c {
                '"' => in_quotes = !in_quotes,
                '\'' if !in_quotes => text.push_str(self.until('\'')?),
                '\\' => match self.next().unwrap_or('\\') {
                    '\n' => {}
                    other if in_quotes && !"$`\"\\".contains(other) => text.extend(['\\', other]),
                    escaped => text.push(escaped),
                },
                '$' | '`' => {
                    self.skip_substitution(c)?;
                    text.push_str(&self.line[at..self.position()]);
                    kind = Kind::Expansion;
                }
                _ => {
                    let is_home = c == '~' && (text.is_empty() || text.ends_with(['=', ':']));
                    if !in_quotes && (is_home || "*?[".contains(c)) {
                        kind = Kind::Expansion;
                    }
                    text.push(c);
                }
            }
        }
        (!in_quotes).then_some((kind, text))
    }

    fn until(&mut self, end: char) -> Option<&str> {
        let start = self.position();
        self.rest.find(|&(_, c)| c == end).map(|(at, _)| &self.line[start..at])
    }

    fn skip_substitution(&mut self, first: char) -> Option<()> {
        if first == '`' {
            return self.until('`').map(drop);
        }
        let mut depth = usize::from(self.rest.next_if(|&(_, c)| c == '(' || c == '{').is_some());
        while depth > 0 {
            match self.next()? {
                '(' | '{' => depth += 1,
                ')' | '}' => depth -= 1,
                '\\' => drop(self.next()),
                quote @ ('\'' | '"') => drop(self.until(quote)?),
                _ => {}
            }
        }
        Some(())
    }
}
