//! Sends items through a `Stream -> Stream` function, while demand and errors go around it.

use super::take_turns::{Side, TwoSides};
use crate::core::Budget;
use crate::engine::source::simple::FromStream;
use crate::operator::prelude::*;
use futures_core::Stream;
use std::sync::Arc;

struct Shared<S, T, E> {
    input: Pin<Box<Input<S, E>>>,
    /// Downstream's demand. What was read and not emitted widens it, as behind a filter.
    demand: usize,
    read: usize,
    emitted: usize,
    draining: bool,
    budget: isize,
    /// The stream waits for an item, so a closed poll must not take its place.
    waiting: bool,
    held: Option<T>,
}

impl<T, E, S: Source<Item = T, Error = E>> Shared<S, T, E> {
    fn pull(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if self.held.is_some() {
            return Poll::Ready(self.held.take());
        }
        let demand = self.demand.max(1).saturating_add(self.read.saturating_sub(self.emitted));
        let polled = Budget::across_polls(&mut self.budget, cx, |cx, credit| {
            self.input.as_mut().pull(cx, credit.draining(self.draining), Ask::open(demand))
        });
        self.waiting = polled.is_pending();
        self.read = self.read.saturating_add(polled.is_ready().into());
        polled
    }

    /// Keeps the input running while the stream is not reading it.
    fn poll_closed(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        let was_live = self.input.is_live();
        if !self.waiting {
            self.input.as_mut().poll_closed(cx, credit, credit.demand());
        } else if let Poll::Ready(item @ Some(_)) = self.pull(cx) {
            self.held = item;
            cx.waker().wake_by_ref();
        }
        if was_live && !self.input.is_live() {
            cx.waker().wake_by_ref();
        }
    }
}

/// The items of a flux as a plain stream, for [`via_stream`](crate::Flux::via_stream). It ends when
/// the flux completes or fails.
pub struct Items<S, T, E>(Arc<TwoSides<Shared<S, T, E>>>);

impl<T, E, S: Source<Item = T, Error = E>> Stream for Items<S, T, E> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.0.run(Side::Inner, cx, Shared::pull).unwrap_or(Poll::Pending)
    }
}

pin_project! {
    pub struct ViaStream<S, T, E, St, U> {
        #[pin]
        output: Input<FromStream<St, U>, std::convert::Infallible>,
        shared: Arc<TwoSides<Shared<S, T, E>>>,
        emitted: usize,
        // What the stream was last told.
        told: (usize, bool),
    }
}

impl<S, T, E, St, U> ViaStream<S, T, E, St, U> {
    pub fn new(source: Option<S>, through: impl FnOnce(Items<S, T, E>) -> St) -> Self {
        let input = Box::pin(Input::new(source));
        let shared = Shared {
            input,
            demand: 0,
            read: 0,
            emitted: 0,
            draining: false,
            budget: Budget::FULL,
            waiting: false,
            held: None,
        };
        let shared = TwoSides::new(shared);
        let output = Input::new(Some(FromStream::new(through(Items(shared.clone())))));
        Self { output, shared, emitted: 0, told: (0, false) }
    }
}

impl<T, E, S, St, U> Source for ViaStream<S, T, E, St, U>
where
    S: Source<Item = T, Error = E>,
    St: Stream<Item = Result<U, std::convert::Infallible>>,
{
    type Item = U;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let terms = (credit.demand(), credit.is_draining());
        if terms != *this.told {
            this.shared.visit(|shared| {
                *this.told = terms;
                (shared.demand, shared.draining, shared.emitted) =
                    (terms.0, terms.1, *this.emitted);
            });
        }
        if let Poll::Ready(Signal::Next(item, token)) =
            this.output.as_mut().forward(cx, credit.for_inner())
        {
            *this.emitted = this.emitted.saturating_add(1);
            return Poll::Ready(Signal::Next(item, token));
        }
        let polled = this.shared.run(Side::Outer, cx, |shared, cx| {
            if !this.output.is_live() {
                return Poll::Ready(shared.input.as_mut().finish().into());
            }
            shared.poll_closed(cx, credit);
            Poll::Pending
        });
        polled.unwrap_or(Poll::Pending)
    }

    fn backlog(&self) -> usize {
        self.output.backlog()
            + self
                .shared
                .visit(|shared| usize::from(shared.held.is_some()) + shared.input.backlog())
                .unwrap_or(0)
    }
}
