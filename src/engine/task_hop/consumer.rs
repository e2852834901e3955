use super::producer::Producer;
use super::state::HopState;
use crate::core::sync::Ordering;
use crate::core::{Error, demand_left, target};
use crate::engine::lifecycle::cleanup::DroppedReleases;
use crate::operator::prelude::*;
use crate::queue::ring::{Rx, ring};
use crate::rt::{Alarm, Deadline, Executor, detach};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

/// The consumer's side. Its type does not mention the source's.
pub struct Hop<T, E, F> {
    state: Arc<HopState<E>>,
    items: Rx<T>,
    start: Option<Box<dyn Unstarted>>,
    /// Those of a source that was cancelled before it started.
    releases: DroppedReleases,
    lost: Option<F>,
    taken: u64,
    /// `taken` as it was last published. That is due again half a window later.
    published: u64,
    half_window: u64,
    target: u64,
    stage: StopStage,
    /// How often it has looked in vain for the item after this many, and the timer of the next look.
    looks: (u64, u32),
    alarm: Alarm,
}

/// A producer and its executor, before the first poll.
trait Unstarted: Send {
    fn start(self: Box<Self>);

    fn backlog(&self) -> usize;
}

impl<X: Executor, S, T: Send + 'static, E: Send + 'static> Unstarted for (X, Producer<S, T, E>)
where
    S: Source<Item = T, Error = E> + Send + 'static,
{
    fn start(self: Box<Self>) {
        detach(&self.0, self.1);
    }

    fn backlog(&self) -> usize {
        self.1.backlog()
    }
}

impl<T: Send + 'static, E: Send + 'static, F> Hop<T, E, F> {
    /// `lost` turns the panic or the loss of the task into the chain's own error type.
    pub fn new<S>(source: S, executor: impl Executor, window: usize, lost: F) -> Self
    where
        S: Source<Item = T, Error = E> + Send + 'static,
    {
        let (state, (tx, items)) = (HopState::new(), ring(window));
        let producer = Producer::new(source, state.clone(), tx, window, executor.may_block());
        Self {
            state,
            items,
            start: Some(Box::new((executor, producer))),
            releases: DroppedReleases::default(),
            lost: Some(lost),
            taken: 0,
            published: 0,
            half_window: window.div_ceil(2) as u64,
            target: 0,
            stage: StopStage::Running,
            looks: (0, 0),
            alarm: Alarm::real(),
        }
    }
}

impl<T, E, F> Unpin for Hop<T, E, F> {}

impl<T, E, F: FnOnce(Error) -> E> Hop<T, E, F> {
    #[inline]
    fn take<'c>(&mut self, credit: Credit<'c>) -> Option<Signal<'c, T, E>> {
        let (token, item) = (credit.token()?, self.items.pop()?);
        self.taken += 1;
        if self.taken - self.published >= self.half_window || credit.stage() != self.stage {
            self.publish(credit, target(self.taken - 1, credit.demand()));
        }
        Some(Signal::Next(item, token))
    }

    #[cold]
    fn publish(&mut self, credit: Credit<'_>, target: u64) {
        (self.target, self.stage, self.published) = (target, credit.stage(), self.taken);
        self.state.taken.store(self.taken, Ordering::Relaxed);
        self.state.target.store(target, Ordering::Relaxed);
        self.state.stage.store(self.stage as usize, Ordering::Relaxed);
        self.state.producer.notify();
        self.state.reports.pass_drops(credit.budget());
    }

    #[inline(never)]
    fn wait<'c>(&mut self, cx: &mut Context<'_>, credit: Credit<'c>) -> Poll<Signal<'c, T, E>> {
        let target = target(self.taken, credit.demand());
        // Small rises in demand are not published while items are outstanding: behind a sparse
        // filter, each would make a paged source fetch a tiny page.
        let (rise, items) = (target.saturating_sub(self.target), self.taken - self.published);
        let can_wait = self.taken < self.target && items < rise && rise <= 2 * items;
        if self.start.is_some()
            || target != self.target && !can_wait
            || credit.stage() != self.stage
        {
            self.publish(credit, target);
        }
        if let Some(start) = self.start.take() {
            self.state.cleanup.link_downstream();
            start.start();
        }
        if credit.stage().is_draining() && !credit.is_open() {
            // Even with items at hand, since the producer's count of its backlog may change.
            self.state.ending.reader.register(cx.waker());
        }
        let end = self.state.ending.poll(&mut self.items, cx);
        self.state.reports.pass_drops(credit.budget());
        let Poll::Ready(outcome) = end else {
            // Read before the last look: if it is clear, that look sees all that was sent unfenced.
            let may_be_missed = self.state.is_unfenced.load(Ordering::Acquire);
            let next = if self.items.is_empty() { None } else { self.take(credit) };
            if next.is_none() && may_be_missed && credit.is_open() {
                self.look_again(cx);
            }
            return next.map_or(Poll::Pending, Poll::Ready);
        };
        self.state.reports.pass_at_end(credit.budget());
        Poll::Ready(match outcome {
            Some(Ok(end)) => end.into(),
            Some(Err(error)) => self.lost.take().map_or(Ok(()), |lost| Err(lost(error))).into(),
            None => Signal::Complete,
        })
    }

    /// The producer may have sent an item without seeing that this side waits, and its next fence
    /// may be behind user code that blocks. Such an item shows within a microsecond or so. The
    /// timer is there because the memory model promises no such time.
    #[cold]
    fn look_again(&mut self, cx: &mut Context<'_>) {
        let looks = if self.looks.0 == self.taken { self.looks.1 } else { 0 };
        self.looks = (self.taken, looks.saturating_add(1));
        if looks > 0 && cfg!(not(all(test, creditflow_loom))) {
            let pause = Duration::from_millis(4 << looks.min(8));
            let next = Deadline::after(self.alarm.now(), pause);
            if self.alarm.poll(cx, next).is_pending() {
                return;
            }
        }
        #[cfg(all(test, creditflow_loom))]
        loom::thread::yield_now();
        cx.waker().wake_by_ref();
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
            // The item that returns credit goes through a single poll.
            let most = demand_left(self.taken + 1, self.published + self.half_window);
            let this = &mut *self;
            if this.items.run(most, &mut this.taken, credit, each) {
                return Run::Paused;
            }
        }
    }

    /// It waits for the producer only if there is a clean-up, since that may be blocked for good.
    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        let this = self.get_mut();
        this.state.cancelled.store(true, Ordering::Relaxed);
        ready!(this.releases.poll(cx, this.start.take()));
        // This stops a busy producer after its next item.
        this.state.ending.reader.register(cx.waker());
        this.state.producer.notify();
        this.items.clear();
        if this.state.cleanup.is_set() && !this.state.ending.is_set() {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    }

    fn backlog(&self) -> usize {
        let unstarted = self.start.as_ref().map_or(0, |start| start.backlog());
        let upstream = self.state.backlog.load(Ordering::Relaxed) + self.state.reports.abandoned();
        self.items.len() + upstream + unstarted
    }

    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        let this = self.get_mut();
        visit.timed_out = visit.timed_out.or(this.state.timed_out.get().copied());
        if !this.state.has_grace.load(Ordering::Relaxed) {
            return None;
        }
        visit.has_grace = true;
        this.state.terminal.register(visit.waker?);
        if !this.state.is_overdue.load(Ordering::Acquire) {
            return None;
        }
        visit.is_overdue = true;
        let error = Error::abandoned(visit.abandoned?);
        this.lost.take().map(|lost| lost(error))
    }
}

impl<T, E, F> Drop for Hop<T, E, F> {
    fn drop(&mut self) {
        self.state.cancelled.store(true, Ordering::Relaxed);
        self.state.is_dropped.store(true, Ordering::Relaxed);
        self.state.terminal.forget();
        self.state.ending.reader.register(Waker::noop());
        self.state.producer.notify();
    }
}
