use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use crate::rt::Stopwatch;
use std::time::Duration;

pin_project! {
    /// Limits each wait for an item. A wait that has begun goes on under closed credit.
    pub struct Timeout<S, T, E, F> {
        #[pin]
        input: Input<S, E>,
        limit: Duration,
        error: Option<F>,
        held: Option<T>,
        wait: Stopwatch,
    }
}

impl<S, T, E, F> Timeout<S, T, E, F> {
    pub fn new(source: Option<S>, limit: Duration, error: F) -> Self {
        let (input, wait) = (Input::new(source), Stopwatch::default());
        Self { input, limit, error: Some(error), held: None, wait }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, F: FnOnce() -> E> Source for Timeout<S, T, E, F> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if this.held.is_none() && (credit.is_open() || this.wait.is_running()) {
            match this.input.as_mut().pull(cx, credit, Ask::open(credit.demand().max(1))) {
                Poll::Ready(item) => {
                    *this.held = item;
                    this.wait.stop();
                }
                Poll::Pending => {
                    ready!(this.wait.poll(cx, *this.limit));
                    return Poll::Ready(
                        this.error.take().map_or(Ok(()), |error| Err(error())).into(),
                    );
                }
            }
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

    fn backlog(&self) -> usize {
        usize::from(self.held.is_some()) + self.input.backlog()
    }
}
