//! One line of GDB/MI output. The syntax is over bytes: GDB escapes each byte of a non-ASCII name on its own.

/// Real output nests a handful of levels.
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// Names may repeat.
    Tuple(Vec<(String, Value)>),
    /// Without the names that GDB gives the items of some lists.
    List(Vec<Value>),
}

impl Value {
    /// The first field of this name.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Tuple(fields) = self else { return None };
        fields.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A field in decimal, or in hexadecimal after `0x`.
    pub fn number(&self, name: &str) -> Option<u64> {
        let text = self.text(name)?;
        text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
    }

    pub fn list(&self, name: &str) -> &[Self] {
        match self.get(name) {
            Some(Self::List(items)) => items,
            _ => &[],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Record {
    /// `^done`, `^running`, `^error` and the like: the answer to the command with this token.
    Answer {
        token: Option<u64>,
        class: String,
        fields: Value,
    },
    /// `*stopped`, `=thread-created` and the like.
    Event {
        class: String,
        fields: Value,
    },
    /// What a console command printed.
    Console(String),
    /// GDB's warnings and errors, and a remote target's own output.
    Log(String),
    Prompt,
}

/// `None` if the line is not MI.
pub fn parse(line: &[u8]) -> Option<Record> {
    let mut rest = Rest(line.trim_ascii_end());
    if rest.0 == b"(gdb)" {
        return Some(Record::Prompt);
    }
    let token = rest.take_while(|byte| byte.is_ascii_digit()).parse().ok();
    let record = match rest.next()? {
        b'^' => Record::Answer { token, class: rest.word()?, fields: rest.fields()? },
        b'*' | b'=' | b'+' => Record::Event { class: rest.word()?, fields: rest.fields()? },
        b'~' => Record::Console(rest.string()?),
        b'&' | b'@' => Record::Log(rest.string()?),
        _ => return None,
    };
    rest.0.is_empty().then_some(record)
}

/// Makes any text one argument of a command.
pub fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.next().is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> String {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|&&byte| wanted(byte)).count());
        self.0 = rest;
        String::from_utf8_lossy(taken).into_owned()
    }

    fn word(&mut self) -> Option<String> {
        Some(self.take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))).filter(|w| !w.is_empty())
    }

    fn fields(&mut self) -> Option<Value> {
        let mut fields = vec![];
        while self.skip(b',') {
            fields.push(self.item(0)?);
        }
        Some(Value::Tuple(fields))
    }

    /// `name=value`, or a bare value, which GDB also puts where its own grammar wants a name.
    fn item(&mut self, depth: usize) -> Option<(String, Value)> {
        let name = self.word().unwrap_or_default();
        if depth > MAX_DEPTH || !(name.is_empty() || self.skip(b'=')) {
            return None;
        }
        let value = if self.skip(b'{') {
            Value::Tuple(self.items(b'}', depth)?)
        } else if self.skip(b'[') {
            Value::List(self.items(b']', depth)?.into_iter().map(|(_, value)| value).collect())
        } else {
            Value::Text(self.string()?)
        };
        Some((name, value))
    }

    fn items(&mut self, close: u8, depth: usize) -> Option<Vec<(String, Value)>> {
        let mut items = vec![];
        while !self.skip(close) {
            if !items.is_empty() && !self.skip(b',') {
                return None;
            }
            items.push(self.item(depth + 1)?);
        }
        Some(items)
    }

    fn string(&mut self) -> Option<String> {
        self.skip(b'"').then_some(())?;
        let mut bytes = vec![];
        loop {
            match self.next()? {
                b'"' => return Some(String::from_utf8_lossy(&bytes).into_owned()),
                b'\\' => bytes.push(self.escape()?),
                byte => bytes.push(byte),
            }
        }
    }

    fn escape(&mut self) -> Option<u8> {
        let digits = self.0.iter().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        if digits > 0 {
            return self
                .0
                .split_off(..digits)?
                .iter()
                .try_fold(0u8, |sum, digit| Some(sum.checked_mul(8)? + digit % 8));
        }
        Some(match self.next()? {
            b'a' => 0x07,
            b'b' => 0x08,
            b'e' => 0x1b,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0b,
            other => other,
        })
    }
}
