use crate::core::sync::Lock;
use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use std::sync::Arc;

/// Where a release leaves its error.
pub type Failure<E> = Arc<Lock<Option<E>>>;

pin_project! {
    /// Turns the completion of its input into the error that the input's release has left.
    ///
    /// Whoever has a mono's value reads no further. So the first item waits for a release that
    /// follows it at once, and an error takes its place.
    pub struct Commit<S, T, E> {
        #[pin]
        input: Input<S, E>,
        failure: Failure<E>,
        first: Option<T>,
        had_items: bool,
    }
}

impl<S, T, E> Commit<S, T, E> {
    pub fn new(source: Option<S>, failure: Failure<E>) -> Self {
        Self { input: Input::new(source), failure, first: None, had_items: false }
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Commit<S, T, E> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if !*this.had_items {
            *this.first = ready!(this.input.as_mut().pull(cx, credit, Ask::like(credit)));
            *this.had_items = true;
        }
        if this.first.is_some() {
            let look = || this.input.as_mut().poll_closed(cx, credit, less(credit.demand(), 1));
            let ((), is_releasing) = credit.notices(Mark::CleaningUp, look);
            if is_releasing && this.input.is_live() {
                return Poll::Pending;
            }
            if this.failure.lock().is_none() {
                return emit_held(this.first, credit).map_or(Poll::Pending, Poll::Ready);
            }
            *this.first = None;
        }
        this.input.forward(cx, credit).map(|signal| match signal {
            Signal::Complete => this.failure.lock().take().map_or(Signal::Complete, Signal::Error),
            other => other,
        })
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.first = None;
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        usize::from(self.first.is_some()) + self.input.backlog()
    }

    forward!(input: accepts_nothing, visit_deadlines);
}
