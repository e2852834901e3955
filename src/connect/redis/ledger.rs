//! The entries that a consumer answers for. Its flux, its deliveries and its task share this.

use super::entry::{Entry, Id};
use crate::core::sync::{Lock, WakerCell};
use redis::{Cmd, RedisError, RedisResult};
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// From this delivery on an entry is a suspect, and a consumer holds only one suspect at a time.
/// So an entry that crashes the worker does not raise the counts of the others for long.
pub const SUSPECT_FROM: u64 = 3;

#[derive(Default)]
pub struct Ledger {
    pub book: Lock<Book>,
    /// The flux.
    pub reader: WakerCell,
    /// The task.
    pub upkeep: WakerCell,
    /// A call of `flush`.
    pub flusher: WakerCell,
}

/// An entry as the server handed it out.
pub struct Received {
    pub entry: Entry,
    pub deliveries: u64,
    pub at: Instant,
}

pub struct Lease {
    pub since: Instant,
    pub renewed: Instant,
}

#[derive(Default)]
pub struct Book {
    /// Received, and neither given up nor known to be acknowledged. This is what the bound counts.
    pub held: HashMap<Id, Lease, BuildHasherDefault<IdHasher>>,
    /// Received and not yet emitted.
    pub page: VecDeque<Received>,
    /// The last suspect that was received. It is in flight for as long as it is held.
    suspect: Option<Id>,
    /// How many deliveries exist.
    pub in_work: usize,
    /// How long a recent delivery lived.
    pub last_job: Option<Duration>,
    /// Acknowledged here and not yet confirmed by the server, oldest first.
    pub acks: Vec<Id>,
    pub confirmed: u64,
    /// Entries to hand back untried, with the delivery counts that they had before.
    pub returns: Vec<(Id, u64)>,
    /// Whether entries were handed back since the reader last looked.
    pub has_returned: bool,
    pub reader_is_gone: bool,
    /// A connection and the start of an `XACK`, for the last delivery after the flux has ended.
    pub last_ack: Option<(redis::Connection, Cmd)>,
    pub failure: Option<RedisError>,
}

impl Book {
    /// Since when a suspect has been in flight. Its acknowledgement must have arrived too, or a
    /// crash caused by the next suspect would count against it.
    pub fn suspect_since(&self) -> Option<Instant> {
        self.held.get(&self.suspect?).map(|lease| lease.since)
    }

    /// Queues the entries that have not been emitted to be handed back.
    pub fn return_page(&mut self) {
        let untried = self.page.drain(..).map(|next| (next.entry.id(), next.deliveries - 1));
        self.returns.extend(untried);
    }

    /// The outcome of a wait for the task, if `is_done` or the task has failed.
    pub fn outcome(&self, is_done: bool) -> Option<RedisResult<()>> {
        if is_done { Some(Ok(())) } else { self.failure.clone().map(Err) }
    }
}

impl Ledger {
    pub fn admit(&self, entries: Vec<Entry>, deliveries: impl Fn(Id) -> u64) {
        let (at, mut book) = (Instant::now(), self.book.lock());
        for entry in entries {
            let deliveries = deliveries(entry.id());
            if deliveries >= SUSPECT_FROM {
                book.suspect = Some(entry.id());
            }
            book.held.insert(entry.id(), Lease { since: at, renewed: at });
            book.page.push_back(Received { entry, deliveries, at });
        }
    }

    /// Is ready with what `check` finds, and otherwise has `waiter` woken by the next change.
    pub fn watch<T>(
        &self,
        waiter: &WakerCell,
        cx: &mut Context<'_>,
        check: impl Fn(&mut Book) -> Option<T>,
    ) -> Poll<T> {
        waiter.watch(cx.waker(), || check(&mut self.book.lock()))
    }

    /// Tells those who wait for the task that the book has changed.
    pub fn announce(&self) {
        self.reader.notify();
        self.flusher.notify();
    }
}

/// The map is bounded and is hashed twice for each entry, so speed counts for more than secrecy.
#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
