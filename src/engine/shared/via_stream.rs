//! Sends items through code that sees a plain stream, while demand and errors go around it.

use super::two_sides::{SharedInput, Side, TwoSides};
use crate::core::Reports;
use crate::operator::prelude::*;
use crate::operator::root::LoopBudget;
use futures_core::Stream;
use std::fmt;
use std::sync::Arc;

struct Shared<S, T, E> {
    source: SharedInput<S, E>,
    /// Downstream's demand. What was read and not emitted widens it, as behind a filter.
    demand: usize,
    widening: Widening,
    stage: StopStage,
    budget: LoopBudget,
    held: Option<T>,
    /// It stays set if the source panics, perhaps on a task whose panic the stream swallows.
    is_polling: bool,
    reports: Arc<Reports>,
}

impl<T, E, S: Source<Item = T, Error = E>> Shared<S, T, E> {
    fn pass_panic_on(&self) {
        assert!(!self.is_polling, "the source panicked while the inner stream was reading it");
    }

    fn pull(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        if self.held.is_some() {
            return Poll::Ready(self.held.take());
        }
        self.pass_panic_on();
        self.is_polling = true;
        let polled = self.budget.poll(cx, |cx, credit| {
            let credit =
                self.widening.apply(credit.at_stage(self.stage).with_demand(self.demand.max(1)));
            let polled = self.source.pull(cx, credit, Ask::open(credit.demand()));
            self.reports.collect(credit.budget());
            polled
        });
        self.is_polling = false;
        if polled.is_ready() && self.demand != UNBOUNDED {
            self.widening.dropped();
        }
        polled
    }

    /// Keeps the input running while the stream is not reading it.
    fn poll_closed(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        let was_live = self.source.input.is_live();
        if !self.source.is_awaited() {
            let _no_item = self.source.pull(cx, credit, Ask::closed(credit.demand()));
        } else if let Poll::Ready(item @ Some(_)) = self.pull(cx) {
            self.held = item;
            cx.waker().wake_by_ref();
        }
        if was_live && !self.source.input.is_live() {
            cx.waker().wake_by_ref();
        }
    }
}

/// The items of a flux as a plain stream, for [`via_stream`](crate::Flux::via_stream) and
/// [`generate_from`](crate::Flux::generate_from). It ends when the flux completes or fails.
#[must_use = "streams do nothing unless polled"]
pub struct Items<S, T, E>(Arc<TwoSides<Shared<S, T, E>>>);

impl<T, E, S: Source<Item = T, Error = E>> Items<S, T, E> {
    /// The next item. Dropping the future loses nothing.
    #[allow(clippy::should_implement_trait)]
    pub fn next(&mut self) -> futures_util::stream::Next<'_, Self> {
        futures_util::StreamExt::next(self)
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Stream for Items<S, T, E> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.0.run(Side::Inner, cx, Shared::pull)
    }
}

impl<S, T, E> fmt::Debug for Items<S, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}

pin_project! {
    pub struct ViaStream<S, T, E, O> {
        #[pin]
        output: Input<O, E>,
        shared: Arc<TwoSides<Shared<S, T, E>>>,
        reports: Arc<Reports>,
        // What the stream was last told.
        told: (usize, StopStage),
    }
}

impl<S, T, E, O> ViaStream<S, T, E, O> {
    pub fn new(source: Option<S>, through: impl FnOnce(Items<S, T, E>) -> O) -> Self {
        let (reports, told) = (Arc::<Reports>::default(), (0, StopStage::Running));
        let shared = TwoSides::new(source, |source| Shared {
            source,
            demand: told.0,
            widening: Widening::default(),
            stage: told.1,
            budget: LoopBudget::NEW,
            held: None,
            is_polling: false,
            reports: reports.clone(),
        });
        let output = Input::new(Some(through(Items(shared.clone()))));
        Self { output, shared, reports, told }
    }
}

impl<T, E, S, O> Source for ViaStream<S, T, E, O>
where
    S: Source<Item = T, Error = E>,
    O: Source<Error = E>,
{
    type Item = O::Item;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let terms = (credit.demand(), credit.stage());
        if terms != *this.told {
            this.shared
                .visit(|shared| (*this.told, (shared.demand, shared.stage)) = (terms, terms));
        }
        let polled = this.output.as_mut().pull(cx, credit.for_inner(), Ask::like(credit));
        this.reports.pass_drops(credit.budget());
        if let (Poll::Ready(Some(item)), Some(token)) = (polled, credit.token()) {
            if credit.demand() != UNBOUNDED {
                this.shared.visit(|shared| shared.widening.emitted_later());
            }
            return Poll::Ready(Signal::Next(item, token));
        }
        this.shared.run(Side::Outer, cx, |shared, cx| {
            shared.pass_panic_on();
            if this.output.is_live() {
                shared.poll_closed(cx, credit);
                return Poll::Pending;
            }
            ready!(shared.source.input.as_mut().poll_cancel(cx, credit));
            this.reports.pass_at_end(credit.budget());
            Poll::Ready(this.output.take_end().and(shared.source.input.as_mut().take_end()).into())
        })
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.output.drop_source();
        this.shared.run(Side::Outer, cx, |shared, cx| {
            shared.held = None;
            shared.source.input.as_mut().poll_cancel(cx, credit)
        })
    }

    fn backlog(&self) -> usize {
        let upstream = |shared: &mut Shared<S, T, E>| {
            usize::from(shared.held.is_some()) + shared.source.input.backlog()
        };
        self.output.backlog() + self.shared.visit(upstream).unwrap_or(0) + self.reports.abandoned()
    }

    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        self.shared.visit(|shared| shared.source.input.as_mut().visit_deadlines(visit))?
    }
}
