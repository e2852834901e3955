//! Push to pull: a subscriber that fills a queue, and the source that turns demand into requests.

use super::{Publisher, Subscriber, Subscription};
use crate::core::sync::{AtomicU64, Lock, Ordering};
use crate::core::{Error, ErrorKind, WINDOW, positive};
use crate::engine::fanout::{Outlet, Overflow, Reader};
use crate::engine::hop::target;
use crate::engine::prelude::*;
use crate::flux::Flux;
use std::convert::Infallible;
use std::sync::Arc;

/// # From publishers
impl Flux<Infallible> {
    /// The items of a push publisher. It subscribes at the first poll, requests what is demanded in
    /// batches of up to [`WINDOW`], and cancels when dropped.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
    /// # use creditflow::{*, testkit::*};
    /// let publisher = Flux::iter(1..=3).into_publisher(rt::Threads);
    /// assert_eq!(rt::block_on(Flux::from_publisher_with_window(1, publisher).count()).unwrap(), 3);
    /// ```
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

impl<T: Send + 'static, P: Publisher<T>> Source for Subscribing<P, T> {
    type Item = T;
    type Error = Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        if this.unsubscribed.is_some()
            && let Some((publisher, intake)) = this.unsubscribed.take()
        {
            publisher.subscribe(Box::new(intake));
        }
        Pin::new(&mut this.inlet).poll_signal(cx, credit)
    }

    fn backlog(&self) -> usize {
        self.inlet.backlog()
    }
}

pub(super) fn inlet<T>(window: usize) -> (Intake<T>, Inlet<T>) {
    // The requests are the bound.
    let (queue, items) = Outlet::pair(UNBOUNDED, Overflow::Wait);
    let link = Arc::<Link>::default();
    let intake =
        Intake(Arc::new(Filling { queue, link: link.clone(), received: AtomicU64::new(0) }));
    (intake, Inlet { items, link, window, requested: 0, taken: 0 })
}

#[derive(Default)]
struct Link {
    upstream: Lock<Upstream>,
    requested: AtomicU64,
}

#[derive(Clone, Default)]
enum Upstream {
    #[default]
    Awaited,
    Active(Arc<dyn Subscription>),
    Over,
}

impl Link {
    fn release(&self) -> Upstream {
        std::mem::replace(&mut *self.upstream.lock(), Upstream::Over)
    }

    fn cancel(&self) {
        if let Upstream::Active(subscription) = self.release() {
            subscription.cancel();
        }
    }
}

/// The subscriber. Its clones are one subscriber.
pub(super) struct Intake<T>(Arc<Filling<T>>);

struct Filling<T> {
    queue: Outlet<T>,
    link: Arc<Link>,
    received: AtomicU64,
}

impl<T> Clone for Intake<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Subscriber<T> for Intake<T> {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        let mut upstream = self.0.link.upstream.lock();
        if !matches!(*upstream, Upstream::Awaited) {
            drop(upstream);
            return subscription.cancel();
        }
        *upstream = Upstream::Active(subscription);
        drop(upstream);
        self.0.queue.0.wake_readers();
    }

    #[inline]
    fn on_next(&mut self, item: T) {
        let Filling { queue, link, received } = &*self.0;
        // Signals never overlap, so this needs no read-modify-write.
        let count = received.load(Ordering::Relaxed) + 1;
        received.store(count, Ordering::Relaxed);
        let requested = link.requested.load(Ordering::Relaxed);
        if count <= requested {
            let _cancelled = queue.0.send(item, false);
            return;
        }
        let message =
            format!("rule 1.1: the publisher sent more than the {requested} items requested");
        queue.close(Err(Error::with_kind(ErrorKind::Overflow, message)));
        link.cancel();
    }

    fn on_error(&mut self, error: Error) {
        self.0.link.release();
        self.0.queue.close(Err(error));
    }

    fn on_complete(&mut self) {
        self.0.link.release();
        self.0.queue.close(Ok(()));
    }
}

/// The source that a subscriber fills.
pub struct Inlet<T> {
    items: Reader<T>,
    link: Arc<Link>,
    window: usize,
    requested: u64,
    taken: u64,
}

impl<T> Inlet<T> {
    /// Requests what `demand` is short of, if that is at least `least` items.
    #[inline]
    fn request(&mut self, demand: usize, least: usize) -> bool {
        let target = target(self.taken, demand.min(self.window));
        target.saturating_sub(self.requested) >= least.max(1) as u64 && self.request_up_to(target)
    }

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
        let (demand, batch) = (credit.demand(), this.window.div_ceil(2));
        if credit.is_draining() {
            // The queue is sealed first: a publisher may drop its subscriber inside `cancel`.
            let polled = Pin::new(&mut this.items).poll_signal(cx, credit);
            this.link.cancel();
            return polled;
        }
        loop {
            match Pin::new(&mut this.items).poll_signal(cx, credit) {
                Poll::Ready(signal @ Signal::Next(..)) => {
                    this.taken += 1;
                    this.request(less(demand, 1), batch.min(demand / 2));
                    return Poll::Ready(signal);
                }
                Poll::Pending
                    if this.request(demand, if demand > this.window { batch } else { 1 }) => {}
                polled => return polled,
            }
        }
    }

    fn backlog(&self) -> usize {
        self.items.backlog()
    }
}

impl<T> Drop for Inlet<T> {
    fn drop(&mut self) {
        self.link.cancel();
    }
}
