//! The task hop: a source runs on its own task, and its items cross through a ring.
//!
//! Credit crosses as two running totals: how many items the consumer has `taken`, and the `target`
//! it wants to reach. The producer may send until the target, and at most a window past `taken`.

use crate::core::run::{can_run, counting_down};
use crate::core::sync::{
    AtomicBool, AtomicU64, AtomicUsize, BURST, Ordering, WakerCell, fence, spin,
};
use crate::core::{Budget, Error, catch, demand_left, target};
use crate::operator::prelude::*;
use crate::queue::ring::{RingEnd, Rx, Tx, ring};
use crate::rt::{Executor, detach};
use std::sync::Arc;
use std::task::Waker;

/// The source's own end, or what became of its task.
type Outcome<E> = Result<Result<(), E>, Error>;

struct HopState<E> {
    taken: AtomicU64,
    target: AtomicU64,
    cancelled: AtomicBool,
    draining: AtomicBool,
    producer: WakerCell,
    ending: RingEnd<Outcome<E>>,
    dropped: AtomicU64,
    /// The source's backlog, kept up to date only during a graceful stop.
    backlog: AtomicUsize,
}

/// The consumer's side. Its type does not mention the source's.
pub struct Hop<T, E, F> {
    link: Arc<HopState<E>>,
    items: Rx<T>,
    start: Option<Box<dyn FnOnce() + Send>>,
    lost: Option<F>,
    taken: u64,
    /// `taken` as it was last published. That is due again half a window later.
    published: u64,
    half_window: u64,
    /// The producer fences each item, which is slow while the consumer is right on its heels.
    keeps_distance: bool,
    target: u64,
    draining: bool,
}

impl<T: Send + 'static, E: Send + 'static, F> Hop<T, E, F> {
    /// `lost` turns the panic or the loss of the task into the chain's own error type.
    pub fn new<S>(source: S, executor: impl Executor, window: usize, lost: F) -> Self
    where
        S: Source<Item = T, Error = E> + Send + 'static,
    {
        let link = Arc::new(HopState {
            taken: AtomicU64::new(0),
            target: AtomicU64::new(0),
            cancelled: AtomicBool::new(false),
            draining: AtomicBool::new(false),
            producer: WakerCell::default(),
            ending: RingEnd::new(),
            dropped: AtomicU64::new(0),
            backlog: AtomicUsize::new(0),
        });
        let (tx, items) = ring(window);
        let (window, half_window) = (window as u64, window.div_ceil(2) as u64);
        let may_block = executor.may_block();
        let sender = Sender { link: link.clone(), items: tx, sent: 0, window, may_block };
        let pump = Pump { source: Some(source), sender };
        let start: Box<dyn FnOnce() + Send> = Box::new(move || detach(&executor, pump));
        let (start, lost) = (Some(start), Some(lost));
        Self {
            link,
            items,
            start,
            lost,
            taken: 0,
            published: 0,
            half_window,
            keeps_distance: may_block && half_window >= 64,
            target: 0,
            draining: false,
        }
    }
}

impl<T, E, F> Unpin for Hop<T, E, F> {}

impl<T, E, F: FnOnce(Error) -> E> Hop<T, E, F> {
    #[inline]
    fn take<'c>(&mut self, credit: Credit<'c>) -> Option<Signal<'c, T, E>> {
        let (token, item) = (credit.token()?, self.items.pop()?);
        self.taken += 1;
        if self.taken - self.published >= self.half_window || credit.is_draining() != self.draining
        {
            self.publish(credit, target(self.taken - 1, credit.demand()));
        }
        Some(Signal::Next(item, token))
    }

    #[cold]
    fn publish(&mut self, credit: Credit<'_>, target: u64) {
        (self.target, self.draining) = (target, credit.is_draining());
        self.published = self.taken;
        self.link.taken.store(self.taken, Ordering::Relaxed);
        self.link.target.store(target, Ordering::Relaxed);
        self.link.draining.store(self.draining, Ordering::Relaxed);
        self.link.producer.notify();
        self.report_dropped(credit);
    }

    fn report_dropped(&self, credit: Credit<'_>) {
        if self.link.dropped.load(Ordering::Relaxed) > 0 {
            credit.report_dropped(self.link.dropped.swap(0, Ordering::Relaxed));
        }
    }

    #[inline(never)]
    fn wait<'c>(&mut self, cx: &mut Context<'_>, credit: Credit<'c>) -> Poll<Signal<'c, T, E>> {
        let target = target(self.taken, credit.demand());
        // Behind a sparse filter the target rises by up to two for each item. To tell of that while
        // items are still due would have a paged source fetch in dribs and drabs.
        let (rise, items) = (target.saturating_sub(self.target), self.taken - self.published);
        let can_wait = self.taken < self.target && items < rise && rise <= 2 * items;
        if self.start.is_some()
            || target != self.target && !can_wait
            || credit.is_draining() != self.draining
        {
            self.publish(credit, target);
        }
        if let Some(start) = self.start.take() {
            start();
        }
        let end = self.link.ending.poll(&mut self.items, cx);
        self.report_dropped(credit);
        let Poll::Ready(outcome) = end else {
            return self.take(credit).map_or(Poll::Pending, Poll::Ready);
        };
        Poll::Ready(match (outcome, self.lost.take()) {
            (Some(Ok(end)), _) => end.into(),
            (Some(Err(error)), Some(lost)) => Signal::Error(lost(error)),
            _ => Signal::Complete,
        })
    }
}

impl<T, E, F: FnOnce(Error) -> E> Source for Hop<T, E, F> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        this.take(credit).map_or_else(|| this.wait(cx, credit), Poll::Ready)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        loop {
            if let Some(run) = just_one(self.as_mut(), cx, credit, each) {
                return run;
            }
            if self.keeps_distance && self.items.len_at_hand() < 16 {
                spin(BURST);
            }
            // The item that returns credit goes through a single poll.
            let most = demand_left(self.taken + 1, self.published + self.half_window);
            let this = &mut *self;
            if this.items.run(most, &mut this.taken, credit, each) {
                return Run::Paused;
            }
        }
    }

    fn backlog(&self) -> usize {
        self.items.len() + self.link.backlog.load(Ordering::Relaxed)
    }
}

impl<T, E, F> Drop for Hop<T, E, F> {
    fn drop(&mut self) {
        self.link.cancelled.store(true, Ordering::Relaxed);
        // This stops a busy producer after its next item, and the bell reaches an idle one.
        self.link.ending.reader.register(Waker::noop());
        self.link.producer.notify();
    }
}

pin_project! {
    /// The producer's task. The source is dropped before the sender tells of the end.
    struct Pump<S, T, E> {
        #[pin]
        source: Option<S>,
        sender: Sender<T, E>,
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Future for Pump<S, T, E> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let polled = catch(|| {
            let source = this.source.as_mut().as_pin_mut();
            let end = ready!(source.map_or(Poll::Ready(Ok(())), |s| this.sender.pump(s, cx)));
            this.source.set(None);
            Poll::Ready(end)
        });
        let outcome = match polled {
            Ok(Poll::Ready(end)) => Ok(end),
            Ok(Poll::Pending) => return Poll::Pending,
            Err(panic) => Err(panic),
        };
        this.source.set(None);
        this.sender.end(outcome);
        Poll::Ready(())
    }
}

struct Sender<T, E> {
    link: Arc<HopState<E>>,
    items: Tx<T>,
    sent: u64,
    window: u64,
    may_block: bool,
}

impl<E> HopState<E> {
    /// The count up to which to send, the target, and whether a graceful stop is under way.
    fn terms(&self, window: u64) -> (u64, u64, bool) {
        let target = self.target.load(Ordering::Relaxed);
        let limit = self.taken.load(Ordering::Relaxed).saturating_add(window).min(target);
        (limit, target, self.draining.load(Ordering::Relaxed))
    }
}

impl<T, E> Sender<T, E> {
    #[inline]
    fn pump<S>(&mut self, mut source: Pin<&mut S>, cx: &mut Context<'_>) -> Poll<Result<(), E>>
    where
        S: Source<Item = T, Error = E>,
    {
        let budget = Budget::full();
        let sent_before = self.sent;
        let (link, window, may_block) = (&*self.link, self.window, self.may_block);
        let polled = loop {
            let terms @ (limit, target, draining) = link.terms(window);
            let credit = budget.credit().draining(draining).blocking(may_block);
            if link.cancelled.load(Ordering::Relaxed) {
                break Poll::Ready(Ok(()));
            }
            // The source is polled closed only if fresh terms leave no room.
            let ask = Ask::new(demand_left(self.sent, target), self.sent < limit);
            let room = self.items.make_room(demand_left(self.sent, limit));
            let (items, consumer) = (&mut self.items, &link.ending.reader);
            let (run, sent) = send(source.as_mut(), items, room, consumer, cx, credit, ask);
            self.sent += sent as u64;
            if sent > 0 {
                link.ending.reader.notify_unfenced();
            }
            match run {
                Run::Ended(end) => break Poll::Ready(end),
                Run::Paused if credit.spend(cx).is_ready() => continue,
                Run::Paused => break Poll::Pending,
                Run::Waiting => {}
            }
            link.producer.register(cx.waker());
            let unchanged = link.terms(window) == terms && !link.cancelled.load(Ordering::Relaxed);
            if unchanged || credit.spend(cx).is_pending() {
                break Poll::Pending;
            }
        };
        if polled.is_pending() && link.draining.load(Ordering::Relaxed) {
            link.backlog.store(source.backlog(), Ordering::Relaxed);
        }
        if budget.credit().dropped() > 0 {
            link.dropped.fetch_add(budget.credit().dropped(), Ordering::Relaxed);
        }
        if !may_block && self.sent > sent_before {
            link.ending.reader.notify();
        }
        polled
    }

    fn end(&mut self, outcome: Outcome<E>) {
        self.link.backlog.store(0, Ordering::Relaxed);
        self.link.producer.forget();
        self.link.ending.set(outcome);
    }
}

/// Pushes up to `room` items, and stops early when the consumer listens. Gives their number.
// A function of its own, with no call in its loop, so that all it needs stays in registers.
#[inline(never)]
fn send<S: Source>(
    source: Pin<&mut S>,
    items: &mut Tx<S::Item>,
    room: usize,
    consumer: &WakerCell,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    ask: Ask,
) -> (Run<S::Error>, usize) {
    let (mut left, mut items) = (room, items.lend());
    let mut push = inlined(
        #[inline(always)]
        |item| {
            items.push(item);
            left -= 1;
            if credit.may_block() {
                fence(Ordering::SeqCst);
            }
            left > 0 && !consumer.is_registered()
        },
    );
    // With no fence in it, the loop of a run compiles to much faster code.
    let run = if can_run::<S>(ask) && !credit.may_block() {
        source.poll_run(cx, credit.for_run(), &mut push)
    } else {
        counting_down(source, cx, credit, ask, &mut push)
    };
    (run, room - left)
}

impl<T, E> Drop for Sender<T, E> {
    fn drop(&mut self) {
        if !self.link.ending.is_set() && !self.link.cancelled.load(Ordering::Relaxed) {
            self.end(Err(Error::task_dropped()));
        }
    }
}
