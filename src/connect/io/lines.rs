//! Splits bytes into lines of text.

use super::decode::Splitter;
use super::error::{FrameError, too_long};
use crate::core::Error;
use memchr::{memchr, memchr_iter, memrchr};
use std::{io, mem};

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// Whole lines. UTF-8 is checked once for all of them, and line by line only if that fails.
enum Block {
    Text(String),
    Bytes(Vec<u8>),
}

impl Block {
    const EMPTY: Self = Self::Text(String::new());

    /// Joins the start of a line to the lines that follow, with one copy of these.
    fn new(mut start: Vec<u8>, lines: &[u8]) -> Self {
        // The two may meet inside a character.
        let continued = lines.iter().take_while(|&&byte| byte & 0xC0 == 0x80).count();
        let (character, lines) = lines.split_at(continued);
        start.extend_from_slice(character);
        match (String::from_utf8(start), simdutf8::basic::from_utf8(lines)) {
            (Ok(start), Ok(lines)) => Self::Text(start + lines),
            (Ok(start), Err(_)) => Self::Bytes([start.as_bytes(), lines].concat()),
            (Err(start), _) => Self::Bytes([start.as_bytes(), lines].concat()),
        }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    #[inline]
    fn text(&self, start: usize, end: usize) -> Option<&str> {
        match self {
            Self::Text(text) => text.get(start..end),
            Self::Bytes(bytes) => str::from_utf8(&bytes[start..end]).ok(),
        }
    }
}

/// Gives each line, or what is wrong with it, and can go on after a bad one.
pub struct Lines {
    max: usize,
    block: Block,
    /// Where the next line starts in `block`.
    position: usize,
    /// How many line breaks follow it.
    breaks: usize,
    /// What came after the last line break.
    rest: Vec<u8>,
    /// Inside a line that was reported as too long.
    skipping: bool,
    input_is_complete: bool,
    /// How many lines and bytes lie behind.
    count: u64,
    offset: u64,
}

impl Lines {
    pub fn new(max: usize) -> Self {
        Self {
            max,
            block: Block::EMPTY,
            position: 0,
            breaks: 0,
            rest: Vec::new(),
            skipping: false,
            input_is_complete: false,
            count: 0,
            offset: 0,
        }
    }

    /// The common case alone, which is small enough to be inlined: a good line that is not the
    /// first, nor the last of its block.
    #[inline(always)]
    fn next_plain_line(&mut self) -> Option<String> {
        let Block::Text(text) = &self.block else { return None };
        if self.breaks < 2 || self.count == 0 {
            return None;
        }
        let end = memchr(b'\n', &text.as_bytes()[self.position..])?;
        let line = &text[self.position..self.position + end];
        let line = line.strip_suffix('\r').unwrap_or(line);
        let line = (line.len() <= self.max).then(|| line.to_owned())?;
        self.pass(end + 1);
        Some(line)
    }

    #[inline(always)]
    fn pass(&mut self, length: usize) {
        self.count += 1;
        self.breaks = self.breaks.saturating_sub(1);
        self.offset += length as u64;
        self.position += length;
    }

    fn next_line(&mut self) -> Option<Result<String, FrameError>> {
        if self.block.bytes().is_empty() {
            self.take_rest()?;
        }
        let unread = &self.block.bytes()[self.position..];
        let (line, length) = match memchr(b'\n', unread) {
            Some(end) => (without_cr(&unread[..end]), end + 1),
            None => (unread, unread.len()),
        };
        let (start, end) = (self.position + self.mark_length(line), self.position + line.len());
        let line = match self.block.text(start, end) {
            Some(text) if text.len() <= self.max => Ok(text.to_owned()),
            _ => Err(self.error(end - start)),
        };
        self.pass(length);
        if self.position == self.block.bytes().len() {
            (self.block, self.position) = (Block::EMPTY, 0);
        }
        Some(line)
    }

    /// Makes a line of the rest if no more of it will come, or if it is too long already.
    fn take_rest(&mut self) -> Option<()> {
        let mark = self.mark_length(&self.rest);
        let may_become_a_mark = self.count == 0 && BYTE_ORDER_MARK.starts_with(&self.rest);
        let is_line = match self.input_is_complete {
            true => self.has_rest(),
            false => !may_become_a_mark && without_cr(&self.rest[mark..]).len() > self.max,
        };
        is_line.then(|| {
            self.skipping = !self.input_is_complete;
            self.block = Block::Bytes(mem::take(&mut self.rest));
        })
    }

    #[inline]
    fn mark_length(&self, line: &[u8]) -> usize {
        let is_marked = self.count == 0 && line.starts_with(BYTE_ORDER_MARK);
        if is_marked { BYTE_ORDER_MARK.len() } else { 0 }
    }

    #[cold]
    fn error(&self, length: usize) -> FrameError {
        let cause = match length > self.max {
            true => too_long(self.max),
            false => io::Error::new(io::ErrorKind::InvalidData, "invalid UTF-8").into(),
        };
        FrameError { number: self.count + 1, offset: self.offset, cause, noun: "line" }
    }
}

#[inline]
fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

impl Splitter for Lines {
    type Item = String;

    fn feed(&mut self, mut chunk: &[u8]) {
        if self.skipping {
            let end = memchr(b'\n', chunk);
            let skipped = end.map_or(chunk.len(), |end| end + 1);
            self.skipping = end.is_none();
            self.offset += skipped as u64;
            chunk = &chunk[skipped..];
        }
        if let Some(end) = memrchr(b'\n', chunk) {
            self.breaks = memchr_iter(b'\n', chunk).count();
            self.block = Block::new(mem::take(&mut self.rest), &chunk[..=end]);
            chunk = &chunk[end + 1..];
        }
        self.rest.extend_from_slice(chunk);
    }

    fn finish(&mut self) {
        self.input_is_complete = true;
    }

    #[inline(always)]
    fn next_plain(&mut self) -> Option<String> {
        self.next_plain_line()
    }

    fn next(&mut self) -> Option<Result<String, Error>> {
        Some(self.next_line()?.map_err(Error::from))
    }

    fn has_rest(&self) -> bool {
        self.rest.len() > self.mark_length(&self.rest)
    }

    fn backlog(&self) -> usize {
        self.breaks + usize::from(self.input_is_complete && self.has_rest())
    }
}

/// [`Lines`], for which a bad line is an item.
pub struct LineResults(pub Lines);

impl Splitter for LineResults {
    type Item = Result<String, FrameError>;

    fn feed(&mut self, chunk: &[u8]) {
        self.0.feed(chunk);
    }

    fn finish(&mut self) {
        self.0.finish();
    }

    #[inline(always)]
    fn next_plain(&mut self) -> Option<Self::Item> {
        self.0.next_plain_line().map(Ok)
    }

    fn next(&mut self) -> Option<Result<Self::Item, Error>> {
        self.0.next_line().map(Ok)
    }

    fn has_rest(&self) -> bool {
        self.0.has_rest()
    }

    fn backlog(&self) -> usize {
        self.0.backlog()
    }
}
