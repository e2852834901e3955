//! Sources that wrap an iterator, a stream, a future or a clock.

use crate::core::run::Lent;
use crate::engine::concurrent::calls::finished;
use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline};
use futures_core::Stream;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

/// The iterator is always there: the `Option` is for `Lent`.
pub struct Iter<I, E>(Option<I>, PhantomData<fn() -> E>);

impl<I, E> Iter<I, E> {
    #[inline]
    pub fn new(items: I) -> Self {
        Self(Some(items), PhantomData)
    }
}

impl<I, E> Unpin for Iter<I, E> {}

impl<I: Iterator, E> Source for Iter<I, E> {
    type Item = I::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Some(items) = &mut self.get_mut().0 else { return Poll::Ready(Signal::Complete) };
        match credit.token() {
            _ if credit.is_draining() => Poll::Ready(Signal::Complete),
            Some(token) => {
                Poll::Ready(items.next().map_or(Signal::Complete, |x| Signal::Next(x, token)))
            }
            None if items.size_hint().1 == Some(0) => Poll::Ready(Signal::Complete),
            None => Poll::Pending,
        }
    }

    #[inline(always)]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(I::Item) -> bool,
    ) -> Run<E> {
        let home = &mut self.get_mut().0;
        let Some(items) = home.as_mut().filter(|_| !credit.is_draining()) else {
            return Run::Ended(Ok(()));
        };
        // One that fits the budget needs no second bound, which lets its loop be unrolled.
        if items.size_hint().1.is_none_or(|length| length >= credit.allowance()) {
            // A run may be one item long, so a large iterator must not be moved for it.
            if const { size_of::<I>() > 256 } {
                return at_hand(|| items.next(), cx, credit, each).unwrap_or(Run::Ended(Ok(())));
            }
            let mut items = Lent::from(home);
            let next = || items.value.as_mut()?.next();
            return at_hand(next, cx, credit, each).unwrap_or(Run::Ended(Ok(())));
        }
        let mut count = 0;
        for item in items {
            count += 1;
            if !each(item) {
                credit.charge(count);
                return Run::Paused;
            }
        }
        credit.charge(count);
        Run::Ended(Ok(()))
    }

    #[inline]
    fn ignores_demand() -> bool {
        true
    }
}

pin_project! {
    pub struct FromStream<St, T> {
        #[pin]
        stream: St,
        // The stream answered `Pending`, so it goes on being polled under closed credit.
        waiting: bool,
        held: Option<T>,
    }
}

impl<St, T> FromStream<St, T> {
    pub fn new(stream: St) -> Self {
        Self { stream, waiting: false, held: None }
    }
}

impl<T, E, St: Stream<Item = Result<T, E>>> Source for FromStream<St, T> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if this.held.is_some() {
            return emit_held(this.held, credit).map_or(Poll::Pending, Poll::Ready);
        }
        if credit.is_draining() {
            return Poll::Ready(Signal::Complete);
        }
        if !credit.is_open() && !*this.waiting {
            let is_empty = this.stream.size_hint().1 == Some(0);
            return if is_empty { Poll::Ready(Signal::Complete) } else { Poll::Pending };
        }
        let polled = this.stream.as_mut().poll_next(cx);
        *this.waiting = polled.is_pending();
        match (ready!(polled), credit.token()) {
            (Some(Ok(item)), Some(token)) => Poll::Ready(Signal::Next(item, token)),
            (Some(Ok(item)), None) => {
                *this.held = Some(item);
                Poll::Pending
            }
            (Some(Err(error)), _) => Poll::Ready(Signal::Error(error)),
            (None, _) => Poll::Ready(Signal::Complete),
        }
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        if self.held.is_some() || credit.is_draining() {
            return one_by_one(self, cx, credit, each);
        }
        let (mut this, mut stop) = (self.project(), Run::Waiting);
        let waker = cx.waker();
        let next = || match this.stream.as_mut().poll_next(cx) {
            Poll::Ready(Some(Ok(item))) => Some(item),
            other => {
                if let Poll::Ready(end) = other {
                    stop = Run::Ended(end.transpose().map(drop));
                }
                None
            }
        };
        let run = at_hand(next, &mut Context::from_waker(waker), credit, each);
        *this.waiting = run.is_none();
        run.unwrap_or(stop)
    }

    #[inline]
    fn ignores_demand() -> bool {
        true
    }

    fn backlog(&self) -> usize {
        self.held.is_some().into()
    }
}

pin_project! {
    /// One future, whose output `into_result` turns into at most one item.
    pub struct Call<Fut, K, T> {
        #[pin]
        future: Option<Fut>,
        into_result: K,
        started: bool,
        held: Option<T>,
    }
}

impl<Fut, K, T> Call<Fut, K, T> {
    #[inline]
    pub fn new(future: Fut, into_result: K) -> Self {
        Self { future: Some(future), into_result, started: false, held: None }
    }
}

impl<T, E, Fut, K> Source for Call<Fut, K, T>
where
    Fut: Future,
    K: Fn(Fut::Output) -> Result<Option<T>, E>,
{
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        if this.future.is_some() {
            if !*this.started && credit.is_draining() {
                return Poll::Ready(Signal::Complete);
            }
            if !*this.started && credit.demand() == 0 {
                return Poll::Pending;
            }
            *this.started = true;
            let Some(output) = finished(this.future, cx) else { return Poll::Pending };
            match (this.into_result)(output) {
                Ok(item) => *this.held = item,
                Err(error) => return Poll::Ready(Signal::Error(error)),
            }
        }
        if this.held.is_none() {
            return Poll::Ready(Signal::Complete);
        }
        emit_held(this.held, credit).map_or(Poll::Pending, Poll::Ready)
    }

    fn backlog(&self) -> usize {
        (self.held.is_some() || self.started && self.future.is_some()).into()
    }
}

/// No items, and the given error or else no end.
pub struct Silent<T, E>(Option<E>, PhantomData<fn() -> T>);

impl<T, E> Silent<T, E> {
    pub fn new(error: Option<E>) -> Self {
        Self(error, PhantomData)
    }
}

impl<T, E> Unpin for Silent<T, E> {}

impl<T, E> Source for Silent<T, E> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        match self.get_mut().0.take() {
            Some(error) => Poll::Ready(Signal::Error(error)),
            None if credit.is_draining() => Poll::Ready(Signal::Complete),
            None => Poll::Pending,
        }
    }
}

pub struct Interval {
    period: Duration,
    schedule: Option<(Instant, Deadline)>,
    ticks: u64,
    alarm: Alarm,
}

impl Interval {
    pub fn new(period: Duration) -> Self {
        Self { period, schedule: None, ticks: 0, alarm: Alarm::default() }
    }
}

impl Source for Interval {
    type Item = u64;
    type Error = Infallible;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Self { period, schedule, ticks, alarm } = self.get_mut();
        if credit.is_draining() {
            return Poll::Ready(Signal::Complete);
        }
        if schedule.is_none() && credit.demand() > 0 {
            let start = alarm.now();
            *schedule = Some((start, Deadline::after(start, *period)));
        }
        let (Some(token), Some((start, next))) = (credit.token(), schedule) else {
            return Poll::Pending;
        };
        ready!(alarm.poll(cx, *next));
        *next = Deadline::next_tick(*start, *period, alarm.now());
        *ticks += 1;
        Poll::Ready(Signal::Next(*ticks - 1, token))
    }
}
