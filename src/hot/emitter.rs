use super::permit::{Permit, Permits};
use super::refused::SubmitError;
use crate::core::sync::{AtomicBool, Ordering};
use crate::core::{BoxError, Error, positive};
use crate::queue::fanout::{Claim, Fanout, Refusal};
use crate::rt::{block_on, timeout};
use futures_util::sink::Sink;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::slice;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// Clones an item for each of several readers, and delivers it.
pub(super) type Copier<T> = fn(&Fanout<T>, T, bool) -> Result<(), (T, Refusal)>;

/// The producing side of a [channel](crate::Flux::channel), for async code, threads and callbacks.
///
/// Clones share one buffer and one bound. The flux ends in one of these ways:
///
/// | | The consumer gets |
/// |---|---|
/// | [`close`](Self::close) on any handle | its backlog, then a completion |
/// | [`finish`](Self::finish) on some handle, once all are gone | the same |
/// | [`fail`](Self::fail) | its backlog, then the error |
/// | [`abort`](Self::abort) | the error at once |
/// | a handle drops in a panic, or the last drops with none of the above | its backlog, then [`Aborted`](crate::ErrorKind::Aborted) |
///
/// As a `Sink`, closing it finishes this handle.
pub struct Emitter<T> {
    /// The sink's place in line. It also holds the buffer.
    claim: Claim<T>,
    copier: Option<Copier<T>>,
    /// `None` once the sink is closed.
    group: Option<Arc<SenderGroup<T>>>,
}

/// Ends the flux when the last handle is gone.
struct SenderGroup<T> {
    fanout: Arc<Fanout<T>>,
    finished: AtomicBool,
}

impl<T> Drop for SenderGroup<T> {
    fn drop(&mut self) {
        let unfinished =
            || Error::aborted("every producer was dropped without `close` or `finish`");
        let finished = self.finished.load(Ordering::Relaxed);
        self.fanout.close(finished.then_some(()).ok_or_else(unfinished), true);
    }
}

impl<T> Emitter<T> {
    pub(super) fn new(fanout: Arc<Fanout<T>>, copier: Option<Copier<T>>) -> Self {
        let group = SenderGroup { fanout: fanout.clone(), finished: AtomicBool::new(false) };
        Self { claim: Claim::for_sink(fanout), copier, group: Some(Arc::new(group)) }
    }

    #[inline]
    pub(super) fn fanout(&self) -> &Arc<Fanout<T>> {
        self.claim.fanout()
    }

    /// Hands over `item` if there is room now, or if the consumer's policy does not wait.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let (emitter, _flux) = Flux::channel(1, Overflow::Wait);
    /// assert!(emitter.offer('a').is_ok());
    /// assert_eq!(emitter.offer('b').unwrap_err().item, 'b');
    /// ```
    #[doc(alias("try_send", "tryEmitNext"))]
    #[inline(always)]
    pub fn offer(&self, item: T) -> Result<(), SubmitError<T>> {
        deliver(self.fanout(), self.copier, item, false)
    }

    /// Hands over `item`, waiting for room. Waiting producers are served in order.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
    /// # use creditflow::{*, testkit::*};
    /// let (emitter, flux) = Flux::channel(1, Overflow::Wait);
    /// std::thread::spawn(move || (1..=3).try_for_each(|x| emitter.submit_blocking(x)));
    /// assert_eq!(rt::block_on(flux.nth(2)).unwrap(), Some(3));
    /// ```
    #[inline]
    pub fn submit_blocking(&self, item: T) -> Result<(), SubmitError<T>> {
        match self.offer(item) {
            Err(SubmitError { item, reason: Refusal::Full }) => block_on(self.submit(item)),
            done => done,
        }
    }

    /// [`submit`](Self::submit) that hands the item back if no room comes within `limit`.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
    /// # use creditflow::{*, testkit::*};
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
    /// # use creditflow::{*, testkit::*};
    /// let (emitter, _flux) = Flux::channel::<u8>(2, Overflow::Wait);
    /// assert_eq!(run(emitter.reserve_many(2)).unwrap().remaining(), 2);
    /// assert_eq!(run(emitter.reserve_many(3)).unwrap_err().reason, Refusal::TooMany);
    /// ```
    #[track_caller]
    pub fn reserve_many(
        &self,
        count: usize,
    ) -> impl Future<Output = Result<Permits<T>, SubmitError<()>>> {
        positive("count", count);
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
    /// # use creditflow::{*, testkit::*};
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
        self.fanout().close(Ok(()), true);
    }

    /// Fails the flux after its backlog.
    #[doc(alias("closeExceptionally"))]
    pub fn fail(&self, error: impl Into<BoxError>) {
        self.fanout().close(Err(Error::new(error)), self.copier.is_some());
    }

    /// Fails the flux at once, and discards its backlog.
    pub fn abort(&self, error: impl Into<BoxError>) {
        self.fanout().abort(Error::new(error), self.copier.is_some());
    }

    /// Retires this handle. The flux completes when no handle is left.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
        if let Some(group) = self.group.take() {
            group.finished.store(true, Ordering::Relaxed);
        }
    }
}

#[inline(always)]
pub(super) fn deliver<T>(
    fanout: &Fanout<T>,
    copier: Option<Copier<T>>,
    item: T,
    reserved: bool,
) -> Result<(), SubmitError<T>> {
    let sent = match copier {
        None => fanout.send(item, reserved),
        Some(copy_to_all) => copy_to_all(fanout, item, reserved),
    };
    sent.map_err(|(item, reason)| SubmitError { item, reason })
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
        let Emitter { claim, copier, .. } = this.emitter;
        // A large item is costly to move, so a channel takes it straight from here.
        if size_of::<T>() > 64
            && this.item.is_some()
            && this.claim.is_none()
            && copier.is_none()
            && claim.fanout().deliver_if_clear(slice::from_mut(&mut this.item))
        {
            return Poll::Ready(Ok(()));
        }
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
        Self {
            claim: Claim::for_sink(self.fanout().clone()),
            copier: self.copier,
            group: self.group.clone(),
        }
    }
}

impl<T> Drop for Emitter<T> {
    fn drop(&mut self) {
        if self.group.is_some() && std::thread::panicking() {
            self.fanout().close(Err(Error::aborted("a producer panicked")), true);
        }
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
        self.get_mut().claim.poll(cx, 1).map_err(|reason| SubmitError { item: (), reason }.into())
    }

    fn start_send(self: Pin<&mut Self>, item: T) -> Result<(), Error> {
        let this = self.get_mut();
        let reserved = this.claim.use_slot();
        Ok(deliver(this.fanout(), this.copier, item, reserved)?)
    }

    /// A sink that has gone idle must not keep a slot from the other producers.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let claim = &mut self.get_mut().claim;
        if claim.held() > 0 {
            claim.release();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.get_mut().retire();
        Poll::Ready(Ok(()))
    }
}
