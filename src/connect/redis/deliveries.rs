//! A consumer as a source: how much it asks for, and how it ends.

use super::consumer::Consumer;
use super::delivery::{Acks, Delivery};
use super::fetch::Fetcher;
use super::ledger::{Book, Ledger};
use super::runtime::{self, within};
use super::upkeep::Upkeep;
use crate::operator::prelude::*;
use crate::{Flux, rt};
use futures_util::future::{BoxFuture, FutureExt};
use redis::{RedisError, RedisResult};
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

/// A worker takes the entries that it will start within this time.
const HORIZON: Duration = Duration::from_millis(40);

/// How long the end of the flux waits for a step that it can do without.
const OPTIONAL_WAIT: Duration = Duration::from_secs(2);

impl Consumer {
    /// This consumer's entries, each delivered at least once. The flux does not complete unless it
    /// is [stopped](Flux::stop_on).
    ///
    /// At the first demand, and after each outage, it creates the stream and the group if they are
    /// missing and emits the entries still pending under its name. Then new entries and claimed
    /// ones take turns.
    ///
    /// # Demand
    ///
    /// The `COUNT` of each read is the demand behind [`just_in_time`](Flux::just_in_time), up to a
    /// [batch](super::Redis::with_batch) and to the room under [`max_unacked`](Self::max_unacked).
    ///
    /// # Cancel safety
    ///
    /// A chain that ends, for whatever reason, has sent its acknowledgements and handed back the
    /// entries that it did not emit. If the flux is dropped, a task does both.
    pub fn flux(self) -> Flux<impl Source<Item = Delivery, Error = RedisError>> {
        self.open().0
    }

    /// The [`flux`](Self::flux), and the means to wait for its acknowledgements at any time.
    pub fn open(self) -> (Flux<impl Source<Item = Delivery, Error = RedisError>>, Acks) {
        let fetcher = Arc::new(Fetcher::new(&self));
        let acks = Acks(fetcher.ledger.clone());
        let source = Deliveries { fetcher, stage: Stage::Unstarted, capacity: UNBOUNDED };
        (Flux::from_source(source).just_in_time(HORIZON), acks)
    }
}

enum Stage {
    Unstarted,
    Idle,
    Fetching(BoxFuture<'static, RedisResult<()>>),
    Closing(BoxFuture<'static, RedisResult<()>>),
    Closed,
}

struct Deliveries {
    fetcher: Arc<Fetcher>,
    stage: Stage,
    /// How many deliveries there were when the consumer was last seen to be full.
    capacity: usize,
}

impl Deliveries {
    /// How many entries to read now. The pace alone cannot tell a fast consumer from one that is
    /// filling its slots with long jobs, so those are read only for slots that are known to be free.
    fn wanted(&self, book: &Book, credit: Credit<'_>) -> usize {
        let Consumer { stream, max_unacked, .. } = &self.fetcher.consumer;
        let startable = match book.last_job {
            Some(time) if time < HORIZON => UNBOUNDED,
            _ if !credit.is_open() => 0,
            Some(_) => self.capacity.saturating_sub(book.in_work).max(1),
            None => (book.in_work / 16).max(1),
        };
        let room = max_unacked.saturating_sub(book.held.len());
        credit.demand().min(startable).min(room).min(stream.redis.batch)
    }

    fn note_capacity(&mut self, credit: Credit<'_>) {
        let in_work = || self.fetcher.ledger.book.lock().in_work;
        if !credit.is_open() {
            self.capacity = in_work();
        } else if self.capacity < UNBOUNDED && in_work() > self.capacity {
            self.capacity = UNBOUNDED;
        }
    }

    /// Takes one step towards a page. `Ok(false)` means that the source has been stopped.
    fn poll_fetch(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<RedisResult<bool>> {
        let is_stopped = |fetcher: &Fetcher| credit.is_draining() && !fetcher.is_receiving();
        // Asked before the poll so that no read starts, and after it as a read may have failed.
        if is_stopped(&self.fetcher) {
            return Poll::Ready(Ok(false));
        }
        let ledger = &self.fetcher.ledger;
        match &mut self.stage {
            Stage::Fetching(call) => match call.poll_unpin(cx) {
                Poll::Pending if is_stopped(&self.fetcher) => return Poll::Ready(Ok(false)),
                polled => {
                    ready!(polled)?;
                    self.stage = Stage::Idle;
                }
            },
            Stage::Unstarted if credit.demand() == 0 => return Poll::Pending,
            Stage::Unstarted => {
                credit.expect_cleanup();
                Upkeep::start(&self.fetcher.consumer, ledger.clone())?;
                self.stage = Stage::Idle;
            }
            _ => {
                // Entries that are being handed back must be claimed again ahead of new ones.
                let wanted = |book: &mut Book| match (&book.failure, self.wanted(book, credit)) {
                    (Some(failure), _) => Some(Err(failure.clone())),
                    (None, wanted) => (wanted > 0 && book.returns.is_empty()).then_some(Ok(wanted)),
                };
                let wanted = ready!(ledger.watch(&ledger.reader, cx, wanted))?;
                self.stage = Stage::Fetching(self.fetcher.clone().fetch(wanted).boxed());
            }
        }
        Poll::Ready(Ok(true))
    }

    /// Drops any read, and gives `end` once the acknowledgements are out.
    fn poll_close(&mut self, cx: &mut Context<'_>, end: RedisResult<()>) -> Poll<RedisResult<()>> {
        match &mut self.stage {
            Stage::Unstarted | Stage::Closed => return Poll::Ready(end),
            Stage::Closing(call) => {
                let end = ready!(call.poll_unpin(cx));
                self.stage = Stage::Closed;
                return Poll::Ready(end);
            }
            Stage::Idle | Stage::Fetching(_) => {}
        }
        self.stop_reading();
        let (consumer, ledger) = (self.fetcher.consumer.clone(), self.fetcher.ledger.clone());
        let closing = async move {
            let settled = settle(consumer, &ledger).await;
            end.and(settled)
        };
        self.stage = Stage::Closing(closing.boxed());
        self.poll_close(cx, Ok(()))
    }

    fn stop_reading(&self) {
        let mut book = self.fetcher.ledger.book.lock();
        book.reader_is_gone = true;
        book.return_page();
        drop(book);
        self.fetcher.ledger.upkeep.notify();
    }
}

/// Waits until the server has all that the task has to tell it.
///
/// It cannot wait for the deliveries that later stages still hold: `chunks` and `collect` keep them
/// until this source has ended. So it leaves them a plain connection, to which the last one writes
/// the remaining acknowledgements as it is dropped, with no task and no wait for a reply.
async fn settle(consumer: Consumer, ledger: &Ledger) -> RedisResult<()> {
    if ledger.book.lock().in_work > 0 {
        let client = consumer.stream.redis.link.client.clone();
        let connect = move || {
            let connection = client.get_connection_with_timeout(OPTIONAL_WAIT)?;
            connection.set_write_timeout(Some(Duration::from_millis(1)))?;
            RedisResult::Ok(connection)
        };
        match rt::spawn_blocking(&runtime::executor()?, connect).await? {
            Ok(connection) => {
                ledger.book.lock().last_ack = Some((connection, consumer.command("XACK")))
            }
            Err(error) => consumer.stream.redis.report_retry(&error),
        }
    }
    let until = |is_done: fn(&Book) -> bool| {
        poll_fn(move |cx| ledger.watch(&ledger.reader, cx, |book| book.outcome(is_done(book))))
    };
    // An entry that was not handed back is claimed later anyway.
    within(OPTIONAL_WAIT, until(|book| book.returns.is_empty())).await;
    until(|book| book.acks.is_empty()).await
}

impl Source for Deliveries {
    type Item = Delivery;
    type Error = RedisError;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        this.note_capacity(credit);
        let end = loop {
            if let Some(token) = credit.token()
                && let Some(delivery) = Delivery::next(&this.fetcher.ledger)
            {
                return Poll::Ready(Signal::Next(delivery, token));
            }
            if !this.fetcher.ledger.book.lock().page.is_empty() {
                return Poll::Pending;
            }
            if matches!(this.stage, Stage::Closing(_) | Stage::Closed) {
                break Ok(());
            }
            match ready!(this.poll_fetch(cx, credit)) {
                Ok(true) => ready!(credit.spend(cx)),
                end => break end.map(drop),
            }
        };
        this.poll_close(cx, end).map(Signal::from)
    }

    /// A cancel has no error to give. The entries stay pending, and [`Acks::flush`] reports it.
    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        self.get_mut().poll_close(cx, Ok(())).map(drop)
    }

    /// The entries that were not emitted, and those whose acknowledgement has not arrived.
    fn backlog(&self) -> usize {
        let book = self.fetcher.ledger.book.lock();
        book.page.len() + book.returns.len() + book.acks.len()
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        self.stop_reading();
    }
}
