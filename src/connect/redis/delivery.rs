//! What a consumer hands to its user.

use super::entry::Entry;
use super::ledger::{Book, Ledger, Received};
use redis::RedisResult;
use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

/// An [`Entry`] that a [`Consumer`](super::Consumer) has to acknowledge. Its lease is renewed for
/// as long as this lives.
///
/// Dropped without an acknowledgement, it has failed. It stays pending and is delivered again, to
/// any consumer, once it is [old enough to claim](super::Consumer::claim_after).
#[must_use = "an entry that is not acknowledged is delivered again"]
pub struct Delivery {
    received: Received,
    /// Only the last job of each page is timed, which saves two looks at the clock for the others.
    started: Option<Instant>,
    acked: bool,
    ledger: Arc<Ledger>,
}

impl Delivery {
    /// The next entry of the page.
    pub(super) fn next(ledger: &Arc<Ledger>) -> Option<Self> {
        let mut book = ledger.book.lock();
        let received = book.page.pop_front()?;
        book.in_work += 1;
        let started = book.page.is_empty().then(Instant::now);
        Some(Self { received, started, acked: false, ledger: ledger.clone() })
    }

    /// How often the entry has been tried, this time included. The server keeps the count.
    pub fn deliveries(&self) -> u64 {
        self.received.deliveries
    }

    /// Marks the entry as done, without waiting. A task tells the server, together with the others
    /// marked meanwhile, even if the flux is gone.
    pub fn ack(mut self) {
        self.acked = true;
    }
}

impl Deref for Delivery {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.received.entry
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let (id, mut book) = (self.id(), self.ledger.book.lock());
        book.in_work -= 1;
        book.last_job = self.started.map(|started| started.elapsed()).or(book.last_job);
        let is_last = book.reader_is_gone && book.in_work == 0;
        // The task has been told already, unless this is its first id or the last delivery.
        let is_news = self.acked && book.acks.is_empty() || is_last;
        if self.acked {
            book.acks.push(id);
        } else if book.held.get(&id).is_some_and(|lease| lease.since == self.received.at) {
            // Otherwise the lease ran out, and any that is there belongs to a later delivery.
            book.held.remove(&id);
        }
        let last_ack = if is_last { book.last_ack.take() } else { None };
        let last_ack = last_ack.filter(|_| !book.acks.is_empty()).map(|to| (to, book.acks.clone()));
        drop(book);
        if let Some(((mut connection, mut xack), ids)) = last_ack {
            // The program may exit before the task runs again. The task still sends these too, and
            // reports any failure.
            let _ = connection.send_packed_command(&xack.arg(ids).get_packed_command());
        }
        if is_news {
            self.ledger.upkeep.notify();
        }
        if !self.acked {
            self.ledger.reader.notify();
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Received { entry, deliveries, .. } = &self.received;
        f.debug_struct("Delivery").field("entry", entry).field("deliveries", deliveries).finish()
    }
}

/// A consumer's acknowledgements on their way to the server. Dropping it does not stop them.
pub struct Acks(pub(super) Arc<Ledger>);

impl Acks {
    /// Waits until the server has confirmed every acknowledgement made before this call. A chain
    /// that runs to its end does not need it. One that is dropped does, before the program exits.
    ///
    /// # Errors
    ///
    /// If the server refused them, [reconnecting](super::Redis::with_reconnect) gave up, or the
    /// runtime shut down. The entries may then stay pending.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future stops only the wait.
    pub async fn flush(&mut self) -> RedisResult<()> {
        let made = |book: &Book| book.confirmed + book.acks.len() as u64;
        let target = made(&self.0.book.lock());
        let is_confirmed = |book: &mut Book| book.outcome(book.confirmed >= target);
        poll_fn(|cx| self.0.watch(&self.0.flusher, cx, is_confirmed)).await
    }
}

impl fmt::Debug for Acks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acks").finish_non_exhaustive()
    }
}
