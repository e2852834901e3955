use crate::core::run::counting;
use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::rt::{Alarm, Instant, PollStart, WaitLimit};
use std::time::Duration;

pin_project! {
    /// Limits each wait for an item. A wait that has begun goes on under closed credit.
    pub struct Timeout<S, T, E, F> {
        #[pin]
        input: Input<S, E>,
        // It is gone once the timeout has fired.
        error: Option<F>,
        held: Option<T>,
        wait: WaitLimit,
        slice: TimeSlice,
        // Times the wait for the input's clean-up after that.
        cleanup: Option<Box<(Alarm, Option<Instant>)>>,
    }
}

impl<S, T, E, F> Timeout<S, T, E, F> {
    pub fn new(source: Option<S>, limit: Duration, error: F) -> Self {
        let (input, wait) = (Input::new(source), WaitLimit::new(limit));
        Self { input, error: Some(error), held: None, wait, slice: TimeSlice::TIGHT, cleanup: None }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, F: FnOnce(Duration) -> E> Timeout<S, T, E, F> {
    /// The input has nothing.
    // Kept out of the loop of a run, which needs the registers.
    #[inline(never)]
    fn wait<A: Answer<E>>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        start: PollStart,
    ) -> A {
        if self.as_mut().project().wait.poll(cx, start).is_pending() {
            return A::waiting();
        }
        self.expire(cx, credit)
    }

    /// Fails once the input's clean-up has finished, or has had one more limit.
    #[cold]
    fn expire<A: Answer<E>>(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> A {
        let mut this = self.project();
        match this.error.take() {
            Some(error) => this.input.as_mut().fail(cx, credit, error(this.wait.limit)),
            None => this.input.as_mut().cancel(cx, credit),
        }
        if this.input.is_live() {
            let (alarm, since) = &mut **this.cleanup.get_or_insert_default();
            if alarm.poll_wait(cx, since, this.wait.limit).is_pending() {
                return A::waiting();
            }
            this.input.as_mut().drop_source();
        }
        A::ended(this.input.take_end())
    }
}

impl<T, E, S: Source<Item = T, Error = E>, F: FnOnce(Duration) -> E> Source
    for Timeout<S, T, E, F>
{
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        if self.error.is_none() {
            return self.expire(cx, credit);
        }
        let mut this = self.as_mut().project();
        if this.held.is_none() && (credit.is_open() || this.wait.is_running()) {
            let (start, ask) = (this.wait.before_poll(), Ask::open(credit.demand().max(1)));
            let pull = |cx: &mut Context<'_>| this.input.as_mut().pull(cx, credit, ask);
            let Poll::Ready(item) = this.slice.poll_with(cx, credit, 1024, pull, Poll::is_pending)
            else {
                return self.wait(cx, credit, start);
            };
            *this.held = item;
            this.wait.reset();
        }
        if let Some(next) = emit_held(this.held, credit) {
            return Poll::Ready(next);
        }
        this.input.as_mut().poll_closed(
            cx,
            credit,
            less(credit.demand(), this.held.is_some().into()),
        );
        if this.held.is_some() { Poll::Pending } else { this.input.poll_end() }
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        if (self.held.is_some() || self.error.is_none())
            && let Some(run) = just_one(self.as_mut(), cx, credit, each)
        {
            return run;
        }
        let (mut this, mut had_items) = (self.as_mut().project(), false);
        let start = this.wait.before_poll();
        let run = this.slice.poll(cx, credit, |cx| {
            let mut items = 0;
            let run = this.input.as_mut().forward_run(cx, credit, &mut counting(&mut items, each));
            had_items |= items > 0;
            run
        });
        if had_items {
            this.wait.reset();
        }
        match run {
            Run::Waiting if !had_items => self.wait(cx, credit, start),
            // The wait began with the last item, which is at most a time slice ago.
            Run::Waiting if !credit.is_spent() => self.wait(cx, credit, PollStart::default()),
            run => run,
        }
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.held = None;
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        usize::from(self.held.is_some()) + self.input.backlog()
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        if self.error.is_none() {
            visit.timed_out = Some(self.wait.limit);
        }
        self.project().input.visit_deadlines(visit)
    }
}

pin_project! {
    /// A timeout that has another limit once the first item has come.
    pub struct FirstTimeout<S, T, E, F> {
        #[pin]
        timeout: Timeout<S, T, E, F>,
        later: Option<Duration>,
    }
}

impl<S, T, E, F> FirstTimeout<S, T, E, F> {
    pub fn new(timeout: Timeout<S, T, E, F>, later: Duration) -> Self {
        Self { timeout, later: Some(later) }
    }
}

impl<T, E, S, F> Source for FirstTimeout<S, T, E, F>
where
    S: Source<Item = T, Error = E>,
    F: FnOnce(Duration) -> E,
{
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let signal = ready!(this.timeout.as_mut().poll_signal(cx, credit));
        if let Some(later) = this.later.take_if(|_| matches!(signal, Signal::Next(..))) {
            *this.timeout.project().wait = WaitLimit::new(later);
        }
        Poll::Ready(signal)
    }

    forward!(timeout: poll_cancel, backlog, visit_deadlines);
}

pin_project! {
    /// A timeout that also fires once its limit has passed since the first demand.
    pub struct TotalTimeout<S, T, E, F> {
        #[pin]
        timeout: Timeout<S, T, E, F>,
        since: Option<Instant>,
        alarm: Alarm,
    }
}

impl<S, T, E, F> TotalTimeout<S, T, E, F> {
    pub fn new(timeout: Timeout<S, T, E, F>) -> Self {
        Self { timeout, since: None, alarm: Alarm::default() }
    }
}

impl<T, E, S, F> Source for TotalTimeout<S, T, E, F>
where
    S: Source<Item = T, Error = E>,
    F: FnOnce(Duration) -> E,
{
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let has_started = this.since.is_some() || credit.demand() > 0;
        if has_started && this.alarm.poll_wait(cx, this.since, this.timeout.wait.limit).is_ready() {
            // An input that has nothing left but its end is in time.
            let mut input = this.timeout.as_mut().project().input;
            input.as_mut().poll_closed(cx, credit.probing(), 0);
            if input.is_live() {
                return this.timeout.expire(cx, credit);
            }
        }
        this.timeout.poll_signal(cx, credit)
    }

    forward!(timeout: poll_cancel, backlog, visit_deadlines);
}
