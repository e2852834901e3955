//! A consumer's task: it sends acknowledgements, renews leases and hands back untried entries.
//! It is a task because all three must go on while nobody polls the flux, and after it has ended.

use super::consumer::Consumer;
use super::entry::Id;
use super::ledger::{Book, Ledger};
use super::link::{Connection, Expect};
use super::runtime::{self, within};
use crate::rt;
use redis::{Cmd, ErrorKind, RedisResult, Value};
use std::collections::HashSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// An entry that has waited this long to be emitted is better off with another worker.
const RETURN_AFTER: Duration = Duration::from_secs(1);

/// The longest pause between two looks at the leases.
const TICK: Duration = Duration::from_millis(250);

pub struct Upkeep {
    consumer: Consumer,
    ledger: Arc<Ledger>,
    renew_every: Duration,
}

impl Upkeep {
    pub fn start(consumer: &Consumer, ledger: Arc<Ledger>) -> RedisResult<()> {
        let executor = runtime::executor()?;
        // The upper bound serves a consumer that never claims, among others that do.
        let renew_every =
            (consumer.claim_after / 4).clamp(Duration::from_millis(5), Duration::from_secs(5));
        let upkeep = Self { consumer: consumer.separate(), ledger, renew_every };
        rt::detach(&executor, async move {
            if let Err(error) = upkeep.run().await {
                upkeep.ledger.book.lock().failure = Some(error);
            }
        });
        Ok(())
    }

    async fn run(&self) -> RedisResult<()> {
        let (ledger, tick) = (&self.ledger, TICK.min(self.renew_every / 2));
        let mut reviewed = Instant::now();
        while !is_over(&ledger.book.lock()) {
            let wakes = |book: &mut Book| (has_news(book) || is_over(book)).then_some(());
            within(tick, poll_fn(|cx| ledger.watch(&ledger.upkeep, cx, wakes))).await;
            let mut renewals = Vec::new();
            if reviewed.elapsed() >= tick {
                reviewed = Instant::now();
                renewals = self.review(reviewed);
            }
            if !renewals.is_empty() || has_news(&ledger.book.lock()) {
                self.consumer.stream.redis.persist(|| self.send(&renewals)).await?;
            }
        }
        Ok(())
    }

    /// Gives up what has been held for too long, and lists the leases that are due for renewal.
    fn review(&self, now: Instant) -> Vec<Id> {
        let (mut book, mut due) = (self.ledger.book.lock(), Vec::new());
        if book.page.front().is_some_and(|next| now - next.at >= RETURN_AFTER) {
            book.return_page();
        }
        let before = book.held.len();
        book.held.retain(|_, lease| now - lease.since < self.consumer.renew_for);
        for (id, lease) in &mut book.held {
            if now - lease.renewed >= self.renew_every {
                lease.renewed = now;
                due.push(*id);
            }
        }
        let has_room = book.held.len() < before;
        drop(book);
        if has_room {
            self.ledger.announce();
        }
        due
    }

    /// One exchange is in flight at a time, and what gathers meanwhile goes with the next.
    async fn send(&self, renewals: &[Id]) -> RedisResult<()> {
        // An outage may outlast the last delivery.
        if is_over(&self.ledger.book.lock()) {
            return Ok(());
        }
        let connection = self.consumer.stream.redis.link.connection().await?;
        let (acks, returns) = {
            let book = self.ledger.book.lock();
            (book.acks.clone(), book.returns.clone())
        };
        let returned = || returns.iter().map(|(id, _)| id);
        let lost =
            self.lost(&connection, renewals.iter().chain(returned()).copied().collect()).await?;
        let renewals: Vec<_> = renewals.iter().copied().filter(|id| !lost.contains(id)).collect();
        let owned: Vec<_> = returns.iter().copied().filter(|(id, _)| !lost.contains(id)).collect();
        let commands = self.commands(&acks, &renewals, &owned);
        Value::Array(connection.query_all(commands, Expect::default()).await?).extract_error()?;

        let mut book = self.ledger.book.lock();
        for id in acks.iter().chain(returned()).chain(&lost) {
            book.held.remove(id);
        }
        book.acks.drain(..acks.len());
        book.confirmed += acks.len() as u64;
        book.returns.drain(..returns.len());
        book.has_returned |= !returns.is_empty();
        if !lost.is_empty() {
            book.page.retain(|next| !lost.contains(&next.entry.id()));
        }
        drop(book);
        self.ledger.announce();
        Ok(())
    }

    /// Those of `ids` that are no longer this consumer's, as after a long pause. A claim does not
    /// check that, and would take them from the worker that has them now.
    async fn lost(&self, connection: &Connection, ids: Vec<Id>) -> RedisResult<HashSet<Id>> {
        let Consumer { name, .. } = &self.consumer;
        let ask = |id| self.consumer.command("XPENDING").arg(id).arg(id).arg(1).arg(name).take();
        let rows =
            connection.query_all(ids.iter().copied().map(ask).collect(), Expect::default()).await?;
        let mut lost = HashSet::new();
        for (id, row) in ids.iter().zip(rows) {
            match row.extract_error() {
                Ok(Value::Array(row)) if !row.is_empty() => {}
                Err(error) if error.code() != Some("NOGROUP") => return Err(error),
                _ => _ = lost.insert(*id),
            }
        }
        Ok(lost)
    }

    fn commands(&self, acks: &[Id], renewals: &[Id], returns: &[(Id, u64)]) -> Vec<Cmd> {
        let mut commands = Vec::new();
        if !acks.is_empty() {
            commands.push(self.consumer.command("XACK").arg(acks).take());
        }
        // With `JUSTID` a claim resets the idle time and leaves the delivery count alone.
        if !renewals.is_empty() {
            commands.push(self.consumer.claim(0).arg(renewals).arg("JUSTID").take());
        }
        // An entry that seems to have been idle since 1970 can be claimed by anyone at once.
        for alike in returns.chunk_by(|a, b| a.1 == b.1) {
            let mut claim = self.consumer.claim(0);
            alike.iter().for_each(|(id, _)| _ = claim.arg(id));
            commands.push(claim.arg(&["TIME", "1", "JUSTID", "RETRYCOUNT"]).arg(alike[0].1).take());
        }
        commands
    }
}

fn has_news(book: &Book) -> bool {
    !book.acks.is_empty() || !book.returns.is_empty()
}

fn is_over(book: &Book) -> bool {
    book.reader_is_gone && book.in_work == 0 && !has_news(book)
}

/// Nobody may be left waiting for a task that its runtime has dropped.
impl Drop for Upkeep {
    fn drop(&mut self) {
        let stopped = || (ErrorKind::Client, "the acknowledging task has stopped").into();
        self.ledger.book.lock().failure.get_or_insert_with(stopped);
        self.ledger.upkeep.forget();
        self.ledger.announce();
    }
}
