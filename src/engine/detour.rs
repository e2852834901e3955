//! Sends items through a `Stream -> Stream` function, while demand and errors go around it.

use super::leaf::FromStream;
use super::prelude::*;
use super::relay::{Duo, Seat};
use crate::core::Budget;
use futures_core::Stream;
use std::sync::Arc;

struct Shared<S, E> {
    input: Pin<Box<Input<S, E>>>,
    /// Downstream's demand. What was read and not emitted widens it, as behind a filter.
    demand: usize,
    read: usize,
    emitted: usize,
    draining: bool,
    budget: isize,
}

/// The items of a flux as a plain stream, for [`via_stream`](crate::Flux::via_stream). It ends when
/// the flux completes or fails.
pub struct Items<S, E>(Arc<Duo<Shared<S, E>>>);

impl<T, E, S: Source<Item = T, Error = E>> Stream for Items<S, E> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let polled = self.0.run(Seat::Inner, cx, |shared, cx| {
            let demand =
                shared.demand.max(1).saturating_add(shared.read.saturating_sub(shared.emitted));
            let polled = Budget::across_polls(&mut shared.budget, cx, |cx, credit| {
                shared.input.as_mut().pull(cx, credit.draining(shared.draining), Ask::open(demand))
            });
            shared.read = shared.read.saturating_add(polled.is_ready().into());
            polled
        });
        polled.unwrap_or(Poll::Pending)
    }
}

pin_project! {
    pub struct Detour<S, E, St, U> {
        #[pin]
        output: Input<FromStream<St, U>, std::convert::Infallible>,
        shared: Arc<Duo<Shared<S, E>>>,
        emitted: usize,
        // What the stream was last told.
        told: (usize, bool),
    }
}

impl<S, E, St, U> Detour<S, E, St, U> {
    pub fn new(source: Option<S>, through: impl FnOnce(Items<S, E>) -> St) -> Self {
        let input = Box::pin(Input::new(source));
        let shared =
            Shared { input, demand: 0, read: 0, emitted: 0, draining: false, budget: Budget::FULL };
        let shared = Duo::new(shared);
        let output = Input::new(Some(FromStream::new(through(Items(shared.clone())))));
        Self { output, shared, emitted: 0, told: (0, false) }
    }
}

impl<T, E, S, St, U> Source for Detour<S, E, St, U>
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
        let polled = this.shared.run(Seat::Outer, cx, |shared, cx| {
            if !this.output.is_live() {
                return Poll::Ready(shared.input.as_mut().finish().into());
            }
            let was_live = shared.input.is_live();
            shared.input.as_mut().tend(cx, credit, credit.demand());
            if was_live && !shared.input.is_live() {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        });
        polled.unwrap_or(Poll::Pending)
    }

    fn backlog(&self) -> usize {
        self.output.backlog() + self.shared.visit(|shared| shared.input.backlog()).unwrap_or(0)
    }
}
