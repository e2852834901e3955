//! The entries that a consumer answers for, and the task that acknowledges them in batches.

use super::Redis;
use super::entry::{Entry, Id};
use crate::core::sync::{Lock, WakerCell};
use crate::rt;
use redis::{Cmd, ErrorKind, RedisError, RedisResult};
use std::collections::{HashSet, VecDeque};
use std::future::poll_fn;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, mem};

/// An [`Entry`] that a [`Consumer`](super::Consumer) has to acknowledge.
///
/// Dropped without that, it stays pending and is delivered again, to any consumer, once it is
/// [old enough to claim](super::Consumer::claim_after).
#[must_use = "an entry that is not acknowledged is delivered again"]
pub struct Delivery {
    entry: Entry,
    deliveries: u64,
    acked: bool,
    ledger: Arc<Ledger>,
}

impl Delivery {
    /// How often the group has handed this entry out, this time included.
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    /// Marks the entry as done, without waiting. A task tells the server, together with the others
    /// marked meanwhile, even if the flux is gone. [`Acks::flush`] waits for that.
    pub fn ack(mut self) {
        self.acked = true;
    }
}

impl Deref for Delivery {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let mut book = self.ledger.book.lock();
        book.holders -= 1;
        // The sender has been told already, unless this is its first id or the last delivery.
        let is_news = self.acked && book.unsent.is_empty() || book.holders == 0;
        if self.acked {
            book.unsent.push(self.entry.id());
            book.acked += 1;
        } else {
            book.dropped.push_back((Instant::now(), self.entry.id()));
        }
        drop(book);
        if is_news {
            self.ledger.sender.notify();
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { entry, deliveries, .. } = self;
        f.debug_struct("Delivery").field("entry", entry).field("deliveries", deliveries).finish()
    }
}

/// A consumer's acknowledgements on their way to the server. Dropping it does not stop them.
pub struct Acks(pub(super) Arc<Ledger>);

impl Acks {
    /// Waits until the server has every acknowledgement made before this call. Await it before the
    /// program exits: the last entries are acknowledged after their source has ended.
    ///
    /// # Errors
    ///
    /// If the server refused them, [reconnecting](Redis::with_reconnect) gave up, or the runtime
    /// shut down. The entries then stay pending.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future stops only the wait.
    pub async fn flush(&mut self) -> RedisResult<()> {
        let acked = self.0.book.lock().acked;
        poll_fn(|cx| self.0.watch(&self.0.flusher, cx, |book| book.has_sent(acked))).await
    }
}

impl fmt::Debug for Acks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acks").finish_non_exhaustive()
    }
}

#[derive(Default)]
pub struct Ledger {
    book: Lock<Book>,
    reader: WakerCell,
    sender: WakerCell,
    flusher: WakerCell,
}

#[derive(Default)]
struct Book {
    /// Received, and still pending as far as is known here. This is what the bound counts.
    held: HashSet<Id, BuildHasherDefault<IdHasher>>,
    /// Those of them that were dropped without an acknowledgement, oldest first.
    dropped: VecDeque<(Instant, Id)>,
    unsent: Vec<Id>,
    acked: u64,
    confirmed: u64,
    /// How many deliveries exist.
    holders: usize,
    reader_is_gone: bool,
    failure: Option<RedisError>,
}

/// The set is bounded and is hashed twice for each entry, so speed counts for more than secrecy.
#[derive(Default)]
struct IdHasher(u64);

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

impl Book {
    fn has_sent(&self, acked: u64) -> Option<RedisResult<()>> {
        if self.confirmed >= acked { Some(Ok(())) } else { self.failure.clone().map(Err) }
    }
}

impl Ledger {
    pub fn admit(
        self: &Arc<Self>,
        entries: Vec<Entry>,
        deliveries: impl Fn(Id) -> u64,
    ) -> Vec<Delivery> {
        let mut book = self.book.lock();
        book.held.extend(entries.iter().map(Entry::id));
        book.holders += entries.len();
        drop(book);
        let deliver = |entry: Entry| {
            let deliveries = deliveries(entry.id());
            Delivery { entry, deliveries, acked: false, ledger: self.clone() }
        };
        entries.into_iter().map(deliver).collect()
    }

    pub fn holds(&self, id: Id) -> bool {
        self.book.lock().held.contains(&id)
    }

    /// Gives up the entries that were dropped at least `age` ago, and says whether there were any.
    pub fn release_dropped(&self, age: Duration) -> bool {
        let Book { held, dropped, .. } = &mut *self.book.lock();
        let due = dropped.partition_point(|(since, _)| since.elapsed() >= age);
        for (_, id) in dropped.drain(..due) {
            held.remove(&id);
        }
        due > 0
    }

    /// Waits until fewer than `bound` entries are held, and gives the difference.
    pub async fn room(&self, bound: usize) -> RedisResult<usize> {
        let room = |book: &mut Book| match &book.failure {
            Some(failure) => Some(Err(failure.clone())),
            None => (book.held.len() < bound).then(|| Ok(bound - book.held.len())),
        };
        poll_fn(|cx| self.watch(&self.reader, cx, room)).await
    }

    pub fn poll_sent(&self, cx: &mut Context<'_>) -> Poll<RedisResult<()>> {
        self.watch(&self.reader, cx, |book| book.has_sent(book.acked))
    }

    pub fn close(&self) {
        self.book.lock().reader_is_gone = true;
        self.sender.notify();
    }

    /// Starts the task that completes `xack` with ids, on the runtime that the connections use. It
    /// is a task because acknowledgements outlive the flux: `take` drops it before the last one.
    pub fn start(self: &Arc<Self>, redis: Redis, xack: Cmd) {
        let sender = Sender(self.clone());
        let task = async move {
            if let Err(error) = sender.run(&redis, &xack).await {
                sender.0.book.lock().failure = Some(error);
            }
        };
        match tokio::runtime::Handle::try_current() {
            Ok(tokio) => rt::detach(&rt::Tokio::from(tokio), task),
            Err(_) => rt::detach(&rt::Smol, task),
        }
    }

    fn watch<T>(
        &self,
        bell: &WakerCell,
        cx: &mut Context<'_>,
        check: impl Fn(&mut Book) -> Option<T>,
    ) -> Poll<T> {
        bell.watch(cx.waker(), || check(&mut self.book.lock()))
    }

    fn announce(&self) {
        self.reader.notify();
        self.flusher.notify();
    }
}

struct Sender(Arc<Ledger>);

impl Sender {
    /// One `XACK` is in flight at a time, and what gathers meanwhile is the next batch.
    async fn run(&self, redis: &Redis, xack: &Cmd) -> RedisResult<()> {
        let ledger = &self.0;
        let next = |book: &mut Book| {
            let is_over = book.reader_is_gone && book.holders == 0;
            (is_over || !book.unsent.is_empty()).then(|| mem::take(&mut book.unsent))
        };
        loop {
            let ids = poll_fn(|cx| ledger.watch(&ledger.sender, cx, next)).await;
            if ids.is_empty() {
                return Ok(());
            }
            let xack = xack.clone().arg(&ids).take();
            redis.persist(|| redis.link.query::<()>(&xack)).await?;
            let mut book = ledger.book.lock();
            for id in &ids {
                book.held.remove(id);
            }
            book.confirmed += ids.len() as u64;
            drop(book);
            ledger.announce();
        }
    }
}

/// Nobody may be left waiting for a task that its runtime has dropped.
impl Drop for Sender {
    fn drop(&mut self) {
        let stopped = || (ErrorKind::Client, "the acknowledging task has stopped").into();
        self.0.book.lock().failure.get_or_insert_with(stopped);
        self.0.sender.forget();
        self.0.announce();
    }
}
