//! Typed places in the program, as expressions that GDB evaluates. All are in C++, whatever the program's language.

use anyhow::Result;

use super::layout::Member;
use crate::{
    dwarf::MemberCursor,
    mi::{Reply, Session, quote},
};

/// Words that GDB reserves in C++, even in quotes, and that other languages allow as names.
const RESERVED: &str = "and bitand bitor class compl decltype delete false namespace new not operator or template this \
                        true typeid typename xor";

#[derive(Debug, Clone)]
pub struct Value {
    /// GDB's numbers of the thread and frame in which the expression holds.
    pub frame: (u64, usize),
    pub expression: String,
    pub cursor: MemberCursor,
    /// Of a bit-field.
    pub bits: Option<u32>,
    /// Of an anonymous struct or union, which has no expression of its own.
    pub members: Option<Vec<Member>>,
    /// For an element of `vector<bool>`: where its bit is in the word that the expression names.
    pub shift: Option<u64>,
    /// Its pointers are not followed.
    pub may_point_past_end: bool,
    /// Not yet constructed: a container's header in it is left over from something else.
    pub is_unconstructed: bool,
}

impl Value {
    pub fn new(frame: (u64, usize), expression: String) -> Self {
        Self {
            frame,
            expression,
            cursor: MemberCursor::default(),
            bits: None,
            members: None,
            shift: None,
            may_point_past_end: false,
            is_unconstructed: false,
        }
    }

    pub fn derive(&self, expression: String) -> Self {
        Self { expression, bits: None, members: None, shift: None, ..*self }
    }

    pub fn member(&self, path: &str) -> Self {
        self.derive(format!("{}.{path}", self.expression))
    }
}

/// Keeps a name such as `ns::table<int>` one name. Shorter ones would pass for characters.
pub fn name(text: &str) -> String {
    if text.len() > 2 { format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")) } else { text.to_owned() }
}

pub struct Evaluator<'a> {
    pub mi: &'a mut Session,
    pub is_big_endian: bool,
}

impl Evaluator<'_> {
    pub fn ask(&mut self, value: &Value, command: &str, text: &str) -> Result<Result<Reply, String>> {
        let (thread, frame) = value.frame;
        let (verb, operands) = command.split_once(' ').unwrap_or((command, ""));
        let line = format!("{verb} --thread {thread} --frame {frame} {operands} {}", quote(text));
        let reply = self.mi.attempt(&line)?;
        if reply.is_ok() || !RESERVED.split(' ').any(|word| text.contains(&name(word))) {
            return Ok(reply);
        }
        self.mi.call("-gdb-set language c")?;
        let reply = self.mi.attempt(&line)?;
        self.mi.call("-gdb-set language c++").map(|_| reply)
    }

    /// `template` has `#` for the value.
    pub fn evaluate(&mut self, value: &Value, template: &str) -> Result<Result<String, String>> {
        let reply = self.ask(value, "-data-evaluate-expression", &template.replace('#', &value.expression))?;
        Ok(reply.map(|reply| reply.fields.text("value").unwrap_or_default().to_owned()))
    }

    pub fn number(&mut self, value: &Value, template: &str) -> Result<Option<u64>> {
        let text = self.evaluate(value, &format!("(unsigned long long)({template})"))?;
        Ok(text.ok().and_then(|text| text.parse().ok()))
    }

    pub fn bytes_of(&self, number: u64, length: usize) -> Vec<u8> {
        let low_first = number.to_le_bytes().into_iter().take(length);
        if self.is_big_endian { low_first.rev().collect() } else { low_first.collect() }
    }

    pub fn number_of(&self, bytes: &[u8]) -> u64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }
}
