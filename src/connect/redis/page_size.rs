//! Keeps a read small enough to arrive within the timeout.

use super::entry::Entry;
use super::link::{BYTES_PER_TIMEOUT, Expect};
use crate::core::sync::{AtomicUsize, Ordering};
use redis::RedisError;
use std::time::Duration;

/// The likely size of one reader's next entries.
#[derive(Default)]
pub struct PageSize {
    entry_bytes: AtomicUsize,
}

impl PageSize {
    /// As many of `wanted` as fit in a page, and at least one.
    pub fn count(&self, wanted: usize) -> usize {
        wanted.min(BYTES_PER_TIMEOUT / self.get().max(1)).max(1)
    }

    pub fn expect(&self, entries: usize, block: Duration) -> Expect {
        Expect { block, bytes: self.get().saturating_mul(entries) }
    }

    /// The estimate at most halves, since small entries may lie between large ones.
    pub fn learn(&self, entries: &[Entry]) {
        if let Some(mean) =
            entries.iter().map(Entry::size).sum::<usize>().checked_div(entries.len())
        {
            self.entry_bytes.store(mean.max(self.get() / 2), Ordering::Relaxed);
        }
    }

    /// After a timeout the next read is of one entry, and is given more time.
    pub fn learn_from(&self, error: &RedisError) {
        if error.is_timeout() {
            let larger = self.get().saturating_mul(2).max(BYTES_PER_TIMEOUT);
            self.entry_bytes.store(larger, Ordering::Relaxed);
        }
    }

    fn get(&self) -> usize {
        self.entry_bytes.load(Ordering::Relaxed)
    }
}
