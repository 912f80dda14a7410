//! Reads a file of any size through a small window.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result};
use regex::bytes::Regex;

use crate::{sys::interrupt, text::printable};

const BLOCK: usize = 64 << 10;
/// A longer line is always compared, and whole.
const LONGEST_LINE: usize = 1 << 20;
/// The window holds this much, unless a line or the file ends sooner.
pub const LOOKAHEAD: usize = 1024;
/// How much is shown on either side of a difference.
const CONTEXT: u64 = 30;

/// `onlyLines`, `ignoreLines` and `ignoreText`.
pub struct Ignored {
    pub all_but: Option<Regex>,
    pub lines: Option<Regex>,
    pub text: Option<Regex>,
}

impl Ignored {
    pub fn is_empty(&self) -> bool {
        self.all_but.is_none() && self.lines.is_none() && self.text.is_none()
    }

    /// The line is without its end.
    pub fn drops(&self, line: &[u8]) -> bool {
        self.all_but.as_ref().is_some_and(|kept| !kept.is_match(line))
            || self.lines.as_ref().is_some_and(|lines| lines.is_match(line))
    }
}

fn without_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The first such line among those that are short enough for a pattern. `is_wanted` gets them without their ends.
pub fn find_line(path: &Path, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Option<String>> {
    const NOTHING: &Ignored = &Ignored { all_but: None, lines: None, text: None };
    let mut source = Source::in_lines(path, NOTHING)?;
    loop {
        let starts_line = !source.is_cut;
        source.consumed = source.buffer.len();
        if !source.read_more().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(None);
        }
        let line = without_end(&source.buffer);
        if starts_line && !source.is_cut && is_wanted(line) {
            return Ok(Some(printable(&String::from_utf8_lossy(&line[..line.len().min(2 * CONTEXT as usize)]))));
        }
    }
}

pub struct Source<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    /// Set if the file is read by lines.
    ignored: Option<&'a Ignored>,
    /// Set if only the lines that this matches are read.
    critical: Option<&'a Regex>,
    /// It does not match the line that is being read.
    skips_line: bool,
    buffer: Vec<u8>,
    consumed: usize,
    /// The buffer ends in the middle of a line or of the file.
    is_cut: bool,
    bytes_read: u64,
    /// Where in the buffer text was left out, and how much.
    gaps: Vec<(usize, usize)>,
}

impl<'a> Source<'a> {
    pub fn in_blocks(path: &'a Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let reader = BufReader::with_capacity(BLOCK, file);
        let buffer = Vec::with_capacity(BLOCK + LOOKAHEAD);
        Ok(Self {
            path,
            reader,
            ignored: None,
            critical: None,
            skips_line: false,
            buffer,
            consumed: 0,
            is_cut: false,
            bytes_read: 0,
            gaps: vec![],
        })
    }

    /// The window never reaches past the end of a line.
    pub fn in_lines(path: &'a Path, ignored: &'a Ignored) -> Result<Self> {
        Ok(Self { ignored: Some(ignored), ..Self::in_blocks(path)? })
    }

    /// Those of the same lines that `critical` matches, all with one kind of end. Its offsets are only approximate.
    pub fn in_critical_lines(path: &'a Path, ignored: &'a Ignored, critical: &'a Regex) -> Result<Self> {
        Ok(Self { critical: Some(critical), ..Self::in_lines(path, ignored)? })
    }

    pub fn length(&self) -> Result<u64> {
        Ok(self.reader.get_ref().metadata()?.len())
    }

    /// What comes next; empty at the end of the file.
    pub fn window(&mut self) -> Result<&[u8]> {
        while self.buffer.len() - self.consumed < if self.is_cut { LOOKAHEAD } else { 1 } {
            if !self.read_more().with_context(|| format!("cannot read {}", self.path.display()))? {
                break;
            }
        }
        Ok(&self.buffer[self.consumed..])
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }

    /// Where the window starts in the file.
    pub fn offset(&self) -> u64 {
        let left_out: usize = self.gaps.iter().filter(|(at, _)| *at > self.consumed).map(|(_, length)| length).sum();
        self.bytes_read.saturating_sub((self.buffer.len() - self.consumed + left_out) as u64)
    }

    fn read_more(&mut self) -> Result<bool> {
        interrupt::check()?;
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.gaps.clear();
        let by_lines = self.ignored.is_some();
        let starts_line = !self.is_cut;
        let limit = if by_lines { LONGEST_LINE } else { BLOCK };
        let mut reader = (&mut self.reader).take(limit as u64);
        let count = if by_lines {
            reader.read_until(b'\n', &mut self.buffer)?
        } else {
            reader.read_to_end(&mut self.buffer)?
        };
        self.bytes_read += count as u64;
        self.is_cut = count == limit && !(by_lines && self.buffer.ends_with(b"\n"));
        if let Some(critical) = self.critical.filter(|_| count > 0) {
            self.keep_if_critical(critical, starts_line);
        }
        if let Some(ignored) = self.ignored.filter(|_| starts_line && !self.is_cut) {
            self.leave_out(ignored);
        }
        Ok(count > 0)
    }

    /// A line that is too long to be read at once goes by its first part.
    fn keep_if_critical(&mut self, critical: &Regex, starts_line: bool) {
        if starts_line {
            self.skips_line = !critical.is_match(without_end(&self.buffer));
        }
        if self.skips_line {
            self.buffer.clear();
        } else if !self.is_cut {
            self.buffer.truncate(without_end(&self.buffer).len());
            self.buffer.push(b'\n');
        }
    }

    /// The buffer holds one whole line.
    fn leave_out(&mut self, ignored: &Ignored) {
        let line = without_end(&self.buffer);
        if ignored.drops(line) {
            return self.buffer.clear();
        }
        let mut kept = vec![];
        let mut end = 0;
        for found in ignored.text.iter().flat_map(|text| text.find_iter(line)).filter(|found| !found.is_empty()) {
            kept.extend_from_slice(&line[end..found.start()]);
            self.gaps.push((kept.len(), found.len()));
            end = found.end();
        }
        self.buffer.splice(..end, kept);
    }

    /// Whether such a byte is among those that are left.
    pub fn has_any(mut self, wanted: fn(&u8) -> bool) -> Result<bool> {
        loop {
            let window = self.window()?;
            let length = window.len();
            if length == 0 || window.iter().any(wanted) {
                return Ok(length > 0);
            }
            self.consume(length);
        }
    }

    fn line_number(&self, offset: u64) -> Result<usize> {
        let mut again = Self::in_blocks(self.path)?;
        let mut line = 1;
        loop {
            let wanted = (offset - again.offset()) as usize;
            let window = again.window()?;
            let length = window.len().min(wanted);
            if length == 0 {
                return Ok(line);
            }
            line += memchr::memchr_iter(b'\n', &window[..length]).count();
            again.consume(length);
        }
    }

    /// The text around an offset, or the byte there if it is no text.
    pub fn excerpt(&self, offset: u64) -> Result<String> {
        let start = offset.saturating_sub(CONTEXT);
        let mut bytes = [0; 2 * CONTEXT as usize];
        let length = self.reader.get_ref().read_at(&mut bytes, start)?;
        let Some((before, after @ [byte, ..])) = bytes[..length].split_at_checked((offset - start) as usize) else {
            return Ok("the end of the file".into());
        };
        if bytes[..length].iter().any(|byte| byte.is_ascii_control() && !b"\t\r\n\x1b".contains(byte)) {
            return Ok(format!("{byte:#04x}"));
        }
        let before = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let after = after.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let end = if *byte == b'\n' { "\n" } else { "" };
        Ok(format!("`{}`", printable(&(String::from_utf8_lossy(&[before, after].concat()) + end))))
    }
}

/// Says where the gold and the output part, given the offset in each.
pub fn describe([gold, output]: &[Source; 2], [in_gold, in_output]: [u64; 2]) -> Result<String> {
    let line = output.line_number(in_output)?;
    let expected = gold.excerpt(in_gold)?;
    let found = output.excerpt(in_output)?;
    Ok(format!("line {line}, byte {}: expected {expected}, found {found}", in_output + 1))
}
