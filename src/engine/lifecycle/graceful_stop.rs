//! The graceful stop.

use crate::core::{Error, ErrorKind};
use crate::operator::prelude::*;
use crate::rt::{Sleep, sleep};
use std::fmt;
use std::time::Duration;

/// The cause inside the [`Timeout`](ErrorKind::Timeout) of a
/// [graceful stop](crate::Flux::stop_on) that ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abandoned {
    /// How many items were accepted and not emitted. Each stage counts its own items, so a finished
    /// batch that waits in a later stage counts as one.
    pub items: usize,
}

impl fmt::Display for Abandoned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the graceful stop ran out of time and abandoned {} items", self.items)
    }
}

impl std::error::Error for Abandoned {}

pin_project! {
    pub struct Stop<S, Fut> {
        #[pin]
        source: S,
        signal: Option<Pin<Box<Fut>>>,
        grace: Sleep,
    }
}

impl<S, Fut> Stop<S, Fut> {
    pub fn new(source: S, signal: Fut, grace: Duration) -> Self {
        Self { source, signal: Some(Box::pin(signal)), grace: sleep(grace) }
    }
}

impl<S: Source<Error = Error>, Fut: Future> Source for Stop<S, Fut> {
    type Item = S::Item;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        this.signal.take_if(|signal| signal.as_mut().poll(cx).is_ready());
        if this.signal.is_some() {
            return this.source.poll_signal(cx, credit);
        }
        let credit = credit.draining(true);
        if Pin::new(this.grace).poll(cx).is_pending() {
            return this.source.poll_signal(cx, credit);
        }
        // One last closed poll shuts the intakes, and finds an end that has nothing ahead of it.
        if let Poll::Ready(end) = this.source.as_mut().poll_signal(cx, credit.with_demand(0)) {
            return Poll::Ready(end);
        }
        let abandoned = Abandoned { items: this.source.backlog() };
        Poll::Ready(Signal::Error(Error::with_kind(ErrorKind::Timeout, abandoned)))
    }

    fn backlog(&self) -> usize {
        self.source.backlog()
    }
}
