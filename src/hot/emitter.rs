use super::deliver::{Copier, deliver};
use super::permit::{Permit, Permits};
use super::refused::SubmitError;
use crate::core::sync::Lock;
use crate::core::{BoxError, Error, positive};
use crate::queue::fanout::{Claim, Fanout, Refusal};
use crate::rt::{self, timeout};
use futures_util::sink::Sink;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

/// The producing side of a [channel](crate::Flux::channel), for async code, threads and callbacks.
///
/// Clones share one buffer and one bound. The flux ends in one of these ways:
///
/// | | The consumer gets |
/// |---|---|
/// | [`close`](Self::close) on any handle | its backlog, then a completion |
/// | [`finish`](Self::finish) on every handle | the same |
/// | [`fail`](Self::fail) | its backlog, then the error |
/// | [`abort`](Self::abort) | the error at once |
/// | the last handle is gone, and any was not finished | its backlog, then [`Aborted`](crate::ErrorKind::Aborted) |
///
/// Dropping a handle never ends the flux while others live, not even in a panic. A handle that was
/// only cloned from, and sent nothing, needs no `finish`.
///
/// As a `Sink`, closing it finishes this handle.
pub struct Emitter<T> {
    /// The sink's place in line. It also holds the buffer.
    claim: Claim<T>,
    copier: Option<Copier<T>>,
    /// `None` once the sink is closed.
    group: Option<Arc<SenderGroup<T>>>,
    was_cloned: AtomicBool,
    has_sent: AtomicBool,
    /// As a sink it has said that it is ready, and has had no item since.
    has_promised: bool,
    /// An item that it took on that promise, after a flush had given its slot to another producer.
    /// The lock makes the handle `Sync`.
    parked: Lock<Option<Box<T>>>,
}

/// Ends the flux when the last handle is gone.
struct SenderGroup<T> {
    fanout: Arc<Fanout<T>>,
    any_unfinished: AtomicBool,
    any_panicked: AtomicBool,
}

impl<T> Drop for SenderGroup<T> {
    fn drop(&mut self) {
        let end = match (*self.any_panicked.get_mut(), *self.any_unfinished.get_mut()) {
            (true, _) => Err(Error::aborted("a producer panicked")),
            (_, true) => Err(Error::aborted(
                "a producer was dropped before it had finished; call `finish` on each handle, or `close` on any",
            )),
            _ => Ok(()),
        };
        self.fanout.close(end, true);
    }
}

impl<T> Emitter<T> {
    pub(super) fn new(fanout: Arc<Fanout<T>>, copier: Option<Copier<T>>) -> Self {
        let (any_unfinished, any_panicked) = Default::default();
        let group = SenderGroup { fanout: fanout.clone(), any_unfinished, any_panicked };
        Self::in_group(fanout, copier, Some(Arc::new(group)))
    }

    fn in_group(
        fanout: Arc<Fanout<T>>,
        copier: Option<Copier<T>>,
        group: Option<Arc<SenderGroup<T>>>,
    ) -> Self {
        let (was_cloned, has_sent, parked) = Default::default();
        Self {
            claim: Claim::for_sink(fanout),
            copier,
            group,
            was_cloned,
            has_sent,
            has_promised: false,
            parked,
        }
    }

    /// A handle that many threads share is not written to for each item.
    #[inline(always)]
    fn note_sending(&self) {
        if !self.has_sent.load(Ordering::Relaxed) {
            self.has_sent.store(true, Ordering::Relaxed);
        }
    }

    /// Delivers a parked item even if that is beyond the bound, as there is no later chance.
    fn force_parked(&self) {
        let parked = self.parked.lock().take();
        if let Some(item) = parked {
            self.fanout().overbook();
            let _flux_has_ended = deliver(self.fanout(), self.copier, *item, true);
        }
    }

    fn poll_parked(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.parked.get_mut().is_some() {
            let granted = std::task::ready!(self.claim.poll(cx, 1));
            let item = self.parked.get_mut().take();
            granted.map_err(|reason| SubmitError { item: (), reason })?;
            let reserved = self.claim.use_slot();
            item.map(|item| deliver(self.fanout(), self.copier, *item, reserved)).transpose()?;
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    pub(super) fn fanout(&self) -> &Arc<Fanout<T>> {
        self.claim.fanout()
    }

    /// Hands over `item` if there is room now, or if the consumer's policy does not wait.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, _flux) = Flux::channel(1, Overflow::Wait);
    /// assert!(emitter.offer('a').is_ok());
    /// assert_eq!(emitter.offer('b').unwrap_err().item, 'b');
    /// ```
    #[doc(alias("try_send", "tryEmitNext"))]
    #[inline(always)]
    pub fn offer(&self, item: T) -> Result<(), SubmitError<T>> {
        self.note_sending();
        deliver(self.fanout(), self.copier, item, false)
    }

    /// Hands over `item`, waiting for room. Waiting producers are served in order.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, flux) = Flux::channel(1, Overflow::Wait);
    /// run(emitter.submit('a')).unwrap();
    /// assert_eq!(run(flux.first()).unwrap(), Some('a'));
    /// assert_eq!(run(emitter.submit('b')).unwrap_err().reason, Refusal::NoConsumer);
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the item, unsent. To keep it, use [`reserve`](Self::reserve) or
    /// [`submit_timeout`](Self::submit_timeout).
    #[doc(alias("send"))]
    #[inline]
    pub fn submit(&self, item: T) -> impl Future<Output = Result<(), SubmitError<T>>> {
        Submit { emitter: self, item: Some(item), claim: None }
    }

    /// [`submit`](Self::submit) for a plain thread or a callback. Do not call it from async code.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, flux) = Flux::channel(1, Overflow::Wait);
    /// std::thread::spawn(move || (1..=3).try_for_each(|x| emitter.submit_blocking(x)));
    /// assert_eq!(rt::block_on(flux.nth(2)).unwrap(), Some(3));
    /// ```
    #[inline]
    #[cfg(not(target_os = "unknown"))]
    pub fn submit_blocking(&self, item: T) -> Result<(), SubmitError<T>> {
        match self.offer(item) {
            Err(SubmitError { item, reason: Refusal::Full }) => {
                // A reader on the same core can now take a batch, and not one item for each wake.
                std::thread::yield_now();
                rt::block_on(self.submit(item))
            }
            done => done,
        }
    }

    /// [`submit`](Self::submit) that hands the item back if no room comes within `limit`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, _flux) = Flux::channel(1, Overflow::Wait);
    /// emitter.offer('a').unwrap();
    /// assert_eq!(run(emitter.submit_timeout('b', ms(10))).unwrap_err().item, 'b');
    /// ```
    pub async fn submit_timeout(&self, item: T, limit: Duration) -> Result<(), SubmitError<T>> {
        let too_late = Err(SubmitError { item: (), reason: Refusal::Full });
        match timeout(limit, self.reserve()).await.unwrap_or(too_late) {
            Ok(permit) => permit.submit(item),
            Err(SubmitError { reason, .. }) => Err(SubmitError { item, reason }),
        }
    }

    /// Waits for room for one item, so that it need not be made before it can be sent. A consumer
    /// whose policy does not wait always has room.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, flux) = Flux::channel(1, Overflow::Wait);
    /// let permit = run(emitter.reserve()).unwrap();
    /// assert!(emitter.offer('a').is_err());
    /// permit.submit('b').unwrap();
    /// assert_eq!(run(flux.first()).unwrap(), Some('b'));
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future or the permit gives the room back.
    pub async fn reserve(&self) -> Result<Permit<T>, SubmitError<()>> {
        self.reserve_many(1).await.map(Permit)
    }

    /// Waits for room for `count` items at once.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, _flux) = Flux::channel::<u8>(2, Overflow::Wait);
    /// assert_eq!(run(emitter.reserve_many(2)).unwrap().remaining(), 2);
    /// assert_eq!(run(emitter.reserve_many(3)).unwrap_err().reason, Refusal::TooMany);
    /// ```
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub fn reserve_many(
        &self,
        count: usize,
    ) -> impl Future<Output = Result<Permits<T>, SubmitError<()>>> {
        positive("count", count);
        self.note_sending();
        async move {
            let mut claim = Claim::new(self.fanout().clone());
            let granted = poll_fn(|cx| claim.poll(cx, count)).await;
            granted.map_err(|reason| SubmitError { item: (), reason })?;
            Ok(Permits { claim, copier: self.copier })
        }
    }

    /// How many items the consumer wants beyond its backlog, as of its last poll. With several
    /// readers it is the least of them.
    #[doc(alias("requestedFromDownstream", "estimateMinimumDemand"))]
    pub fn demand(&self) -> usize {
        self.fanout().least_demand()
    }

    /// How many items wait for the consumer. With several readers it is the most of them.
    #[doc(alias("estimateMaximumLag", "len"))]
    pub fn lag(&self) -> usize {
        self.fanout().lag()
    }

    /// How many items [`Overflow`](crate::Overflow) policies have dropped.
    pub fn dropped(&self) -> u64 {
        self.fanout().dropped()
    }

    /// Whether nobody takes items: the consumer has left, or the flux has been ended.
    pub fn is_cancelled(&self) -> bool {
        self.fanout().readers() == 0
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, flux) = Flux::channel::<u8>(1, Overflow::Wait);
    /// assert!(run(timeout(ms(10), emitter.cancelled())).is_err());
    /// drop(flux);
    /// run(emitter.cancelled());
    /// ```
    #[doc(alias("onCancel"))]
    pub async fn cancelled(&self) {
        struct Watch<'a, T>(&'a Fanout<T>, Option<u64>);
        impl<T> Drop for Watch<'_, T> {
            fn drop(&mut self) {
                self.1.inspect(|ticket| self.0.unwatch(*ticket));
            }
        }
        let mut watch = Watch(self.fanout(), None);
        poll_fn(|cx| watch.0.poll_deserted(&mut watch.1, cx)).await;
    }

    /// Whether a producer has ended the flux.
    pub fn is_closed(&self) -> bool {
        self.fanout().closed().is_some()
    }

    /// Completes the flux after its backlog, for all handles. Waiting producers get their items back.
    #[doc(alias("complete"))]
    pub fn close(&self) {
        self.force_parked();
        self.fanout().close(Ok(()), true);
    }

    /// Fails the flux after its backlog.
    #[doc(alias("closeExceptionally"))]
    pub fn fail(&self, error: impl Into<BoxError>) {
        self.force_parked();
        self.fanout().close(Err(Error::new(error)), self.copier.is_some());
    }

    /// Fails the flux at once, and discards its backlog.
    pub fn abort(&self, error: impl Into<BoxError>) {
        self.fanout().abort(Error::new(error), self.copier.is_some());
    }

    /// Retires this handle. The flux completes when every handle has been finished.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (first, flux) = Flux::channel(2, Overflow::Wait);
    /// let second = first.clone();
    /// first.finish();
    /// second.offer('a').unwrap();
    /// second.finish();
    /// assert_eq!(values(flux), ['a']);
    /// ```
    pub fn finish(mut self) {
        self.retire();
    }

    fn retire(&mut self) {
        self.claim.release();
        self.force_parked();
        self.group = None;
    }
}

/// Written out, because an `async fn` is not inlined into a producer's loop.
struct Submit<'a, T> {
    emitter: &'a Emitter<T>,
    item: Option<T>,
    claim: Option<Claim<T>>,
}

impl<T> Unpin for Submit<'_, T> {}

impl<T> Future for Submit<'_, T> {
    type Output = Result<(), SubmitError<T>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let item = this.item.take().expect("a submit was polled after it finished");
        if this.claim.is_some() {
            return this.wait(cx, item);
        }
        match this.emitter.offer(item) {
            Err(SubmitError { item, reason: Refusal::Full }) => this.wait(cx, item),
            done => Poll::Ready(done),
        }
    }
}

impl<T> Submit<'_, T> {
    #[inline(never)]
    fn wait(&mut self, cx: &mut Context<'_>, item: T) -> Poll<Result<(), SubmitError<T>>> {
        let Emitter { claim, copier, .. } = self.emitter;
        let claim = self.claim.get_or_insert_with(|| Claim::new(claim.fanout().clone()));
        match claim.poll(cx, 1) {
            Poll::Ready(Ok(())) => {
                let reserved = claim.use_slot();
                Poll::Ready(deliver(claim.fanout(), *copier, item, reserved))
            }
            Poll::Ready(Err(reason)) => Poll::Ready(Err(SubmitError { item, reason })),
            Poll::Pending => {
                self.item = Some(item);
                Poll::Pending
            }
        }
    }
}

impl<T> Clone for Emitter<T> {
    fn clone(&self) -> Self {
        self.was_cloned.store(true, Ordering::Relaxed);
        Self::in_group(self.fanout().clone(), self.copier, self.group.clone())
    }
}

impl<T> Drop for Emitter<T> {
    fn drop(&mut self) {
        if let Some(group) = &self.group {
            // The last drop of the `Arc` orders these before the verdict.
            if std::thread::panicking() {
                group.any_panicked.store(true, Ordering::Relaxed);
            } else if *self.has_sent.get_mut() || !*self.was_cloned.get_mut() {
                group.any_unfinished.store(true, Ordering::Relaxed);
            }
        }
        self.retire();
    }
}

impl<T> fmt::Debug for Emitter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter")
            .field("lag", &self.lag())
            .field("closed", &self.is_closed())
            .finish()
    }
}

impl<T> Sink<T> for Emitter<T> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let this = self.get_mut();
        std::task::ready!(this.poll_parked(cx))?;
        let polled = this.claim.poll(cx, 1);
        this.has_promised = polled == Poll::Ready(Ok(()));
        polled.map_err(|reason| SubmitError { item: (), reason }.into())
    }

    fn start_send(self: Pin<&mut Self>, item: T) -> Result<(), Error> {
        let this = self.get_mut();
        this.note_sending();
        let (reserved, has_promised) =
            (this.claim.use_slot(), std::mem::take(&mut this.has_promised));
        match deliver(this.fanout(), this.copier, item, reserved) {
            Err(SubmitError { item, reason: Refusal::Full }) if has_promised => {
                *this.parked.get_mut() = Some(Box::new(item))
            }
            sent => sent?,
        }
        Ok(())
    }

    /// A sink that has gone idle must not keep a slot from the other producers.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let this = self.get_mut();
        std::task::ready!(this.poll_parked(cx))?;
        if this.claim.held() > 0 {
            this.claim.release();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let this = self.get_mut();
        std::task::ready!(this.poll_parked(cx))?;
        this.retire();
        Poll::Ready(Ok(()))
    }
}
