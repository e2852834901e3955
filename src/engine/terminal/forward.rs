use crate::core::Budget;
use crate::operator::input::{deadlines, overdue};
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::rt::{Alarm, Deadline, Instant};
use futures_util::sink::Sink;
use std::time::Duration;

/// How long items stay unflushed while the input is slow but never idle.
const FLUSH_WAIT: Duration = Duration::from_millis(10);

/// After a timeout, the least time for which the last flush may make no progress.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

pin_project! {
    /// Feeds a sink, and flushes it whenever the input goes idle.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Forward<S, E, K> {
        #[pin]
        input: Input<S, E>,
        // It is dropped when it has failed, before the wait for the input's clean-up.
        #[pin]
        sink: Option<K>,
        slice: TimeSlice,
        // When the budget first ran out since the last flush, and when a last flush is given up.
        unflushed_since: Option<Instant>,
        patience: Option<Deadline>,
        alarm: Alarm,
    }
}

impl<S, E, K> Forward<S, E, K> {
    pub fn new(source: Option<S>, sink: K) -> Self {
        let (unflushed_since, patience, alarm) = Default::default();
        let (input, slice) = (Input::new(source), TimeSlice::TIGHT);
        Self { input, sink: Some(sink), slice, unflushed_since, patience, alarm }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, K: Sink<T, Error = E>> Forward<S, E, K> {
    /// Is ready when the sink has all items, and has been closed or flushed.
    fn feed(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<Result<(), E>> {
        let this = self.project();
        let Some(mut sink) = this.sink.as_pin_mut() else { return Poll::Ready(Ok(())) };
        let (mut input, mut has_sent) = (this.input, false);
        let send = |cx: &mut Context<'_>| {
            while input.is_live() {
                if sink.as_mut().poll_ready(cx)?.is_pending() {
                    input.as_mut().poll_closed(cx, credit, UNBOUNDED);
                    return if input.is_live() { Poll::Pending } else { Poll::Ready(Ok(())) };
                }
                if let Some(item) = ready!(input.as_mut().pull(cx, credit, Ask::open(UNBOUNDED))) {
                    sink.as_mut().start_send(item)?;
                    has_sent = true;
                    ready!(credit.spend(cx));
                }
            }
            Poll::Ready(Ok(()))
        };
        if this.slice.poll_with(cx, credit, 4096, send, Poll::is_pending)?.is_pending() {
            // A spent budget is no idle input, unless the whole poll brought nothing.
            if has_sent && credit.is_spent() {
                let now = this.alarm.now();
                if now - *this.unflushed_since.get_or_insert(now) < FLUSH_WAIT {
                    return Poll::Pending;
                }
            }
            *this.unflushed_since = None;
            ready!(sink.poll_flush(cx))?;
            return Poll::Pending;
        }
        if !input.has_failed() {
            return sink.poll_close(cx);
        }
        // Closing would tell the far side that all went well.
        let flushed = sink.poll_flush(cx);
        let Some(limit) = deadlines(input).timed_out.filter(|_| flushed.is_pending()) else {
            return flushed;
        };
        // A peer that has timed out may never read again. Any wake but the timer's is progress.
        let now = this.alarm.now();
        if this.patience.is_some_and(|patience| patience.has_passed(now)) {
            return Poll::Ready(Ok(()));
        }
        let patience = *this.patience.insert(Deadline::after(now, limit.max(LEAST_PATIENCE)));
        this.alarm.poll(cx, patience).map(Ok)
    }
}

impl<T, E, S: Source<Item = T, Error = E>, K: Sink<T, Error = E>> Future for Forward<S, E, K> {
    type Output = Result<(), E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        crate::rt::yield_to_page!(cx, self.as_mut().project().slice.page);
        let budget = Budget::full();
        let fed = self.as_mut().feed(cx, budget.credit());
        let mut this = self.project();
        if let Poll::Ready(fed) = fed {
            this.sink.set(None);
            match fed {
                Err(error) if !this.input.has_failed() => {
                    this.input.as_mut().fail(cx, budget.credit(), error)
                }
                _ => this.input.as_mut().cancel(cx, budget.credit()),
            }
        }
        let end = match this.sink.is_none() && !this.input.is_live() {
            true => this.input.as_mut().take_end(),
            false => Err(ready!(overdue(this.input.as_mut(), cx))),
        };
        this.sink.set(None);
        this.input.drop_source();
        Poll::Ready(end)
    }
}
