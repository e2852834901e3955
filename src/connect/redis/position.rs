//! A plain reader's place in a stream that may be trimmed, deleted or restored under it.

use super::entry::{self, Entry, Id, decode};
use super::stream::Start;
use redis::{RedisResult, Value};
use std::collections::HashMap;

/// What `XINFO STREAM` says. The default is a stream that does not exist.
#[derive(Clone, Default)]
pub struct Summary {
    pub first: Option<Entry>,
    last_id: Id,
    added: u64,
    removed: u64,
    /// The highest id that `XDEL` removed. Trimming does not set it.
    max_deleted: Id,
}

impl Summary {
    pub fn parse(reply: Value) -> RedisResult<Self> {
        if matches!(&reply, Value::ServerError(error) if error.details() == Some("no such key")) {
            return Ok(Self::default());
        }
        let mut fields: HashMap<String, Value> = decode(reply.extract_error()?)?;
        let mut field = |name| fields.remove(name).unwrap_or(Value::Nil);
        let added: u64 = decode(field("entries-added"))?;
        Ok(Self {
            first: Some(field("first-entry"))
                .filter(|row| *row != Value::Nil)
                .map(entry::one)
                .transpose()?,
            last_id: decode(field("last-generated-id"))?,
            added,
            removed: added.saturating_sub(decode(field("length"))?),
            max_deleted: decode(field("max-deleted-entry-id"))?,
        })
    }

    /// Whether `id` lies before all that the stream still has.
    fn has_dropped(&self, id: Id) -> bool {
        self.first.as_ref().is_none_or(|first| id < first.id())
    }
}

#[derive(Clone)]
pub struct Position {
    /// The last entry read.
    pub after: Id,
    /// At least this many entries were added up to `after`. It is exact once the reader has caught
    /// up. `None` until a reader of the oldest entry has found out which that is.
    passed: Option<u64>,
    seen: Summary,
}

impl Position {
    pub fn new(start: Start, seen: Summary) -> Self {
        let (after, passed) = match start {
            Start::New => (seen.last_id, Some(seen.added)),
            Start::After(id) if id != Id::default() => (id, Some(0)),
            Start::Oldest | Start::After(_) => {
                (Id::default(), seen.first.is_none().then_some(seen.added))
            }
        };
        Self { after, passed, seen }
    }

    /// Moves past `page`, given the summary made just after it was read. Says whether entries were
    /// trimmed before they could be read.
    pub fn advance(&mut self, page: &[Entry], now: Summary) -> bool {
        if now.last_id < self.seen.last_id || now.added < self.seen.added {
            self.rewind(page, &now);
        }
        let trimmed_since = page.iter().take_while(|entry| now.has_dropped(entry.id())).count();
        let removed = now.removed.saturating_sub(trimmed_since as u64);
        let passed = self.passed.unwrap_or(removed);
        let is_overtaken = now.has_dropped(self.after) && self.after < now.last_id;
        let was_deleted = now.max_deleted >= self.after.max(Id { millis: 0, sequence: 1 })
            && now.has_dropped(now.max_deleted);

        self.after = page.last().map_or(self.after, Entry::id);
        let counted = if is_overtaken { passed.max(removed) } else { passed } + page.len() as u64;
        self.passed = Some(if self.after >= now.last_id { now.added } else { counted });
        self.seen = now;
        is_overtaken && removed > passed && !was_deleted
    }

    /// The stream has gone back: it was made anew, or restored from an older copy.
    fn rewind(&mut self, page: &[Entry], now: &Summary) {
        self.passed = Some(0);
        if page.is_empty() {
            let is_new = now.removed == 0 && now.first != self.seen.first;
            self.after = if is_new { Id::default() } else { self.after.min(now.last_id) };
        }
    }
}
