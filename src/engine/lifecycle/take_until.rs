use super::signal::SignalFuture;
use crate::operator::prelude::*;

pin_project! {
    /// Cancels its input when a future completes.
    pub struct TakeUntil<S, E, Fut> {
        #[pin]
        input: Input<S, E>,
        signal: SignalFuture<Fut>,
    }
}

impl<S, E, Fut: Future> TakeUntil<S, E, Fut> {
    pub fn new(source: Option<S>, signal: Fut) -> Self {
        Self { input: Input::new(source), signal: SignalFuture::new(signal) }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, Fut: Future> Source for TakeUntil<S, E, Fut> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let polled = this.signal.forward(this.input.as_mut(), cx, credit);
        polled.unwrap_or_else(|| this.input.poll_cancel(cx, credit).map(|()| Signal::Complete))
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        let mut this = self.project();
        match this.signal.forward_run(this.input.as_mut(), cx, credit, each) {
            Some(run) => run,
            None if this.input.poll_cancel(cx, credit).is_ready() => Run::Ended(Ok(())),
            None => Run::Waiting,
        }
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    forward!(input: poll_cancel, backlog, accepts_nothing, visit_deadlines);
}
