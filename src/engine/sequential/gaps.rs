use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use std::fmt;

/// The notice that items were dropped. See [`Flux::mark_gaps`](crate::Flux::mark_gaps).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// How many were dropped since the last notice.
    pub items: u64,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} items were dropped", self.items)
    }
}

impl std::error::Error for Gap {}

pin_project! {
    /// Emits the drops that its input reports, ahead of the next item or the end.
    pub struct MarkGaps<S, T, E> {
        #[pin]
        input: Input<S, E>,
        dropped: u64,
        // The item that came with a report. It follows that notice, and precedes the next.
        held: Option<Result<T, Gap>>,
    }
}

impl<S, T, E> MarkGaps<S, T, E> {
    pub fn new(source: Option<S>) -> Self {
        Self { input: Input::new(source), dropped: 0, held: None }
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for MarkGaps<S, T, E> {
    type Item = Result<T, Gap>;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if let Some(next) = emit_held(this.held, credit) {
            return Poll::Ready(next);
        }
        let ask = Ask::new(less(credit.demand(), this.held.is_some().into()), credit.is_open());
        let before = credit.dropped();
        if let Poll::Ready(Some(item)) = this.input.as_mut().pull(cx, credit, ask) {
            *this.held = Some(Ok(item));
        }
        *this.dropped += credit.dropped() - before;
        match credit.token() {
            Some(token) if *this.dropped > 0 => {
                Poll::Ready(Signal::Next(Err(Gap { items: std::mem::take(this.dropped) }), token))
            }
            _ if *this.dropped == 0 && this.held.is_none() => this.input.poll_end(),
            _ => emit_held(this.held, credit).map_or(Poll::Pending, Poll::Ready),
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.held = None;
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        usize::from(self.held.is_some()) + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}
