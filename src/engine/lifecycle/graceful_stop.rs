use super::signal::SignalFuture;
use crate::core::Error;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::rt::{Sleep, sleep};
use std::time::Duration;

pin_project! {
    /// Drains its input once a future completes, for as long as the grace allows.
    ///
    /// It is kept after its end, so that a terminal whose body has stalled can still visit it.
    pub struct Stop<S, E, Fut> {
        #[pin]
        input: Input<S, E>,
        signal: SignalFuture<Fut>,
        grace: Sleep,
        slice: TimeSlice,
        // What the stages upstream have reported as undeliverable.
        abandoned: usize,
        is_overdue: bool,
    }
}

impl<S, E, Fut: Future> Stop<S, E, Fut> {
    pub fn new(source: Option<S>, signal: Fut, grace: Duration) -> Self {
        let (input, signal) = (Input::new(source), SignalFuture::new(signal));
        let (grace, slice) = (sleep(grace), TimeSlice::TIGHT);
        Self { input, signal, grace, slice, abandoned: 0, is_overdue: false }
    }
}

impl<T, E: From<Error>, S: Source<Item = T, Error = E>, Fut: Future> Stop<S, E, Fut> {
    fn grace_has_passed(self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        let this = self.project();
        this.signal.poll(cx) && Pin::new(this.grace).poll(cx).is_ready()
    }

    #[cold]
    fn drain<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, S> {
        let is_late = self.as_mut().grace_has_passed(cx);
        let mut this = self.project();
        if *this.is_overdue {
            if credit.budget().has(Mark::MustYield) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let items = *this.abandoned + this.input.backlog();
            let error = error_of_grace(this.input.as_mut(), items);
            this.input.drop_source();
            return Poll::Ready(Signal::Error(error));
        }
        // One last closed poll shuts the intakes, and finds an end that has nothing ahead of it.
        let shown =
            if is_late { credit.with_demand(0) } else { credit }.at_stage(StopStage::Draining);
        let before = credit.budget().abandoned.get();
        let polled = match is_late {
            true => this.input.as_mut().forward(cx, shown),
            false => this.slice.poll(cx, credit, |cx| this.input.as_mut().forward(cx, shown)),
        };
        *this.abandoned += (credit.budget().abandoned.replace(before) - before) as usize;
        match polled {
            Poll::Ready(Signal::Complete) if *this.abandoned > 0 => {
                Poll::Ready(Signal::Error(Error::abandoned(*this.abandoned).into()))
            }
            // It yields once, so that a terminal can fail first, and count the stages in between too.
            Poll::Pending if is_late => {
                *this.is_overdue = true;
                credit.exhaust(cx);
                Poll::Pending
            }
            polled => polled,
        }
    }
}

impl<T, E: From<Error>, S: Source<Item = T, Error = E>, Fut: Future> Source for Stop<S, E, Fut> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.as_mut().project();
        this.signal.forward(this.input, cx, credit).unwrap_or_else(|| self.drain(cx, credit))
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        let this = self.as_mut().project();
        let run = this.signal.forward_run(this.input, cx, credit, each);
        run.unwrap_or_else(|| one_by_one(self, cx, credit, each))
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    fn poll_cancel(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        if self.as_mut().project().input.poll_cancel(cx, credit).is_pending() {
            if !self.as_mut().grace_has_passed(cx) {
                return Poll::Pending;
            }
            self.project().input.drop_source();
        }
        Poll::Ready(())
    }

    fn backlog(&self) -> usize {
        self.abandoned + self.input.backlog()
    }

    fn visit_deadlines(mut self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        visit.has_grace = true;
        let Some(waker) = visit.waker else { return self.project().input.visit_deadlines(visit) };
        // While the input is live, the polls of this source watch the signal and the grace.
        if self.is_overdue
            || !self.input.is_live()
                && self.as_mut().grace_has_passed(&mut Context::from_waker(waker))
        {
            visit.is_overdue = true;
            return visit.abandoned.map(|items| error_of_grace(self.project().input, items));
        }
        self.project().input.visit_deadlines(visit)
    }
}

/// With no item to report, an error that was only waiting for a clean-up says more.
fn error_of_grace<E: From<Error>, S: Source<Error = E>>(
    input: Pin<&mut Input<S, E>>,
    items: usize,
) -> E {
    let mut visit = Deadlines { abandoned: Some(0), is_overdue: true, ..Deadlines::default() };
    let waiting = if items == 0 { input.visit_deadlines(&mut visit) } else { None };
    waiting.unwrap_or_else(|| Error::abandoned(items).into())
}
