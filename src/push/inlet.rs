//! Push to pull: a subscriber that fills a queue, and the source that turns demand into requests.

use super::{Publisher, Subscriber, Subscription};
use crate::core::sync::{AtomicU64, Lock, Ordering};
use crate::core::{Error, ErrorKind, WINDOW, demand_left, positive, target};
use crate::flux::Flux;
use crate::operator::prelude::*;
use crate::queue::ring::{RingEnd, Rx, Tx, ring};
use std::convert::Infallible;
use std::sync::Arc;

/// # From publishers
impl Flux<Infallible> {
    /// The items of a push publisher. It subscribes at the first poll, requests what is demanded in
    /// batches of up to [`WINDOW`], and cancels when dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let publisher = Flux::iter(1..).into_publisher(rt::Threads);
    /// assert_eq!(rt::block_on(Flux::from_publisher(publisher).nth(2)).unwrap(), Some(3));
    /// ```
    ///
    /// # Errors
    ///
    /// [`Overflow`](ErrorKind::Overflow) if the publisher sends more than was requested, and
    /// [`Aborted`](ErrorKind::Aborted) if it drops the subscriber with no terminal signal.
    pub fn from_publisher<T: Send + 'static>(
        publisher: impl Publisher<T>,
    ) -> Flux<impl Source<Item = T, Error = Error>> {
        Flux::from_publisher_with_window(WINDOW, publisher)
    }

    /// [`from_publisher`](Self::from_publisher) that holds up to `window` items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let publisher = Flux::iter(1..=3).into_publisher(rt::Threads);
    /// assert_eq!(rt::block_on(Flux::from_publisher_with_window(1, publisher).count()).unwrap(), 3);
    /// ```
    ///
    /// # Panics
    ///
    /// If `window` is 0.
    #[track_caller]
    pub fn from_publisher_with_window<T: Send + 'static>(
        window: usize,
        publisher: impl Publisher<T>,
    ) -> Flux<impl Source<Item = T, Error = Error>> {
        let (intake, inlet) = inlet(positive("window", window));
        Flux::new(Subscribing { unsubscribed: Some((publisher, intake)), inlet })
    }
}

struct Subscribing<P, T> {
    inlet: Inlet<T>,
    unsubscribed: Option<(P, Intake<T>)>,
}

impl<P, T> Unpin for Subscribing<P, T> {}

impl<T: Send + 'static, P: Publisher<T>> Subscribing<P, T> {
    #[inline]
    fn inlet(&mut self) -> Pin<&mut Inlet<T>> {
        if self.unsubscribed.is_some()
            && let Some((publisher, intake)) = self.unsubscribed.take()
        {
            publisher.subscribe(Box::new(intake));
        }
        Pin::new(&mut self.inlet)
    }
}

impl<T: Send + 'static, P: Publisher<T>> Source for Subscribing<P, T> {
    type Item = T;
    type Error = Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        self.get_mut().inlet().poll_signal(cx, credit)
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<Error> {
        self.get_mut().inlet().poll_run(cx, credit, each)
    }

    fn backlog(&self) -> usize {
        self.inlet.backlog()
    }
}

pub(super) fn inlet<T>(window: usize) -> (Intake<T>, Inlet<T>) {
    let (tx, items) = ring(window);
    let (upstream, requested) = (Lock::default(), AtomicU64::new(0));
    let link = Arc::new(InletState { upstream, requested, ending: RingEnd::new() });
    let intake = Intake { items: tx, received: 0, link: link.clone() };
    (intake, Inlet { items, link, window, requested: 0, taken: 0 })
}

pub(super) struct InletState {
    upstream: Lock<Upstream>,
    requested: AtomicU64,
    ending: RingEnd<Result<(), Error>>,
}

#[derive(Clone, Default)]
enum Upstream {
    #[default]
    Awaited,
    Active(Arc<dyn Subscription>),
    Over,
}

impl InletState {
    pub fn subscribed(&self, subscription: Arc<dyn Subscription>) {
        let mut upstream = self.upstream.lock();
        if !matches!(*upstream, Upstream::Awaited) {
            drop(upstream);
            return subscription.cancel();
        }
        *upstream = Upstream::Active(subscription);
        drop(upstream);
        self.ending.reader.notify();
    }

    /// Follows up on [`Intake::admit`].
    #[inline]
    pub fn admitted<T>(&self, admitted: Result<(), T>) {
        if admitted.is_ok() { self.ending.reader.notify() } else { self.overflow() }
    }

    #[cold]
    fn overflow(&self) {
        if !self.ending.is_set() {
            let requested = self.requested.load(Ordering::Relaxed);
            let message =
                format!("rule 1.1: the publisher sent more than the {requested} items requested");
            self.cancel(Err(Error::with_kind(ErrorKind::Overflow, message)));
        }
    }

    /// Takes the publisher's own end.
    pub fn end(&self, end: Result<(), Error>) {
        self.release();
        self.ending.set(end);
    }

    fn cancel(&self, end: Result<(), Error>) {
        // The end comes first, as a publisher may drop its subscriber inside `cancel`.
        self.ending.set(end);
        if let Upstream::Active(subscription) = self.release() {
            subscription.cancel();
        }
    }

    fn release(&self) -> Upstream {
        std::mem::replace(&mut *self.upstream.lock(), Upstream::Over)
    }
}

/// The subscriber.
pub(super) struct Intake<T> {
    items: Tx<T>,
    received: u64,
    pub link: Arc<InletState>,
}

impl<T> Intake<T> {
    /// Queues `item` if it is wanted. It runs no user code, so it may be called under a lock.
    #[inline]
    pub fn admit(&mut self, item: T) -> Result<(), T> {
        self.received += 1;
        if self.received > self.link.requested.load(Ordering::Relaxed) || self.link.ending.is_set()
        {
            return Err(item);
        }
        self.items.make_room(1);
        self.items.lend().push(item);
        Ok(())
    }
}

impl<T> Subscriber<T> for Intake<T> {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.link.subscribed(subscription);
    }

    #[inline]
    fn on_next(&mut self, item: T) {
        let admitted = self.admit(item);
        self.link.admitted(admitted);
    }

    fn on_error(&mut self, error: Error) {
        self.link.end(Err(error));
    }

    fn on_complete(&mut self) {
        self.link.end(Ok(()));
    }
}

impl<T> Drop for Intake<T> {
    fn drop(&mut self) {
        if !self.link.ending.is_set() {
            let message = "the publisher dropped its subscriber with no terminal signal";
            self.link.ending.set(Err(Error::aborted(message)));
        }
    }
}

/// The source that a subscriber fills.
pub struct Inlet<T> {
    items: Rx<T>,
    link: Arc<InletState>,
    window: usize,
    requested: u64,
    taken: u64,
}

impl<T> Unpin for Inlet<T> {}

impl<T> Inlet<T> {
    fn batch(&self) -> usize {
        self.window.div_ceil(2)
    }

    #[inline]
    fn take<'c>(&mut self, credit: Credit<'c>) -> Option<Signal<'c, T, Error>> {
        let (token, item, demand) = (credit.token()?, self.items.pop()?, credit.demand());
        self.taken += 1;
        self.request(less(demand, 1), self.batch().min(demand / 2));
        Some(Signal::Next(item, token))
    }

    #[inline(never)]
    fn wait<'c>(&mut self, cx: &mut Context<'_>, credit: Credit<'c>) -> Polled<'c, Self> {
        let demand = credit.demand();
        loop {
            if let Poll::Ready(end) = self.link.ending.poll(&mut self.items, cx) {
                return Poll::Ready(end.map_or(Signal::Complete, Signal::from));
            }
            if let Some(next) = self.take(credit) {
                return Poll::Ready(next);
            }
            if !self.request(demand, if demand > self.window { self.batch() } else { 1 }) {
                return Poll::Pending;
            }
        }
    }

    /// Requests what `demand` is short of, if that is at least `least` items.
    #[inline]
    fn request(&mut self, demand: usize, least: usize) -> bool {
        let target = target(self.taken, demand.min(self.window));
        target.saturating_sub(self.requested) >= least.max(1) as u64 && self.request_up_to(target)
    }

    #[cold]
    fn request_up_to(&mut self, target: u64) -> bool {
        let upstream = self.link.upstream.lock().clone();
        let more = target - self.requested;
        if !matches!(upstream, Upstream::Awaited) {
            self.requested = target;
        }
        let Upstream::Active(subscription) = upstream else { return false };
        // The publisher's own synchronisation orders this before the items that it allows.
        self.link.requested.store(target, Ordering::Relaxed);
        subscription.request(more);
        true
    }
}

impl<T> Source for Inlet<T> {
    type Item = T;
    type Error = Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        if credit.stage().is_draining() && !this.link.ending.is_set() && credit.is_draining() {
            this.link.cancel(Ok(()));
        }
        this.take(credit).map_or_else(|| this.wait(cx, credit), Poll::Ready)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<Error> {
        loop {
            if let Some(run) = just_one(self.as_mut(), cx, credit, each) {
                return run;
            }
            // The item that makes a request due goes through a single poll.
            let due = target(self.requested, self.batch());
            let most = demand_left(target(self.taken + 1, self.window), due);
            let this = &mut *self;
            if this.items.run(most, &mut this.taken, credit, each) {
                return Run::Paused;
            }
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, _: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        let this = self.get_mut();
        this.link.cancel(Ok(()));
        this.items.clear();
        Poll::Ready(())
    }

    fn backlog(&self) -> usize {
        self.items.len()
    }
}

impl<T> Drop for Inlet<T> {
    fn drop(&mut self) {
        self.link.ending.reader.forget();
        self.link.cancel(Ok(()));
        self.items.clear();
    }
}

impl<T> std::fmt::Debug for Inlet<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Inlet").field("backlog", &self.backlog()).finish_non_exhaustive()
    }
}
