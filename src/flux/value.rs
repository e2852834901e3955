//! The type itself.

use crate::core::WINDOW;
use crate::operator::input::deadlines;
use crate::operator::prelude::*;
use crate::operator::root::LoopBudget;
use futures_core::{FusedStream, Stream};
use std::fmt;

pin_project! {
    /// Any number of items, and then a completion or an error.
    ///
    /// A `Flux` is a [`Stream`] of `Result`s that also carries demand to its source. Its own methods
    /// work on the items and keep that demand. A `StreamExt` method that it does not shadow sees
    /// `Result`s and shows unbounded demand, and so does any method called on a `Pin<&mut Flux>`:
    /// use [`boxed`](Self::boxed) or [`by_ref`](Self::by_ref) in place of pinning.
    ///
    /// It does nothing until it is polled, is used once, and is cancelled by dropping it. To name
    /// its type, write `Flux<impl Source<Item = T, Error = E>>` or [`BoxFlux`]. In a function
    /// that takes a reference and does not keep it, add `+ use<>` to the `impl`.
    #[must_use = "a flux does nothing unless it is consumed"]
    pub struct Flux<S> {
        #[pin]
        source: Option<S>,
        // A source that has ended is kept only for a deadline that binds the consumer.
        has_ended: bool,
        budget: LoopBudget,
        pub(crate) window: usize,
    }
}

impl<S> Flux<S> {
    #[inline]
    fn with(source: Option<S>, window: usize) -> Self {
        Self { has_ended: source.is_none(), source, budget: LoopBudget::NEW, window }
    }

    #[inline]
    pub(crate) fn new(source: S) -> Self {
        Self::with(Some(source), WINDOW)
    }

    pub(crate) fn ended() -> Self {
        Self::with(None, WINDOW)
    }

    /// `None` if the flux has already ended.
    #[inline]
    pub(crate) fn into_source(self) -> Option<S> {
        self.source.filter(|_| !self.has_ended)
    }

    /// Puts an engine around the source.
    #[inline]
    pub(crate) fn wrap<N>(self, engine: impl FnOnce(Option<S>) -> N) -> Flux<N> {
        let window = self.window;
        Flux::with(Some(engine(self.into_source())), window)
    }

    /// Puts an engine around the source. A flux that has ended stays ended.
    #[inline]
    pub(crate) fn lift<N>(self, engine: impl FnOnce(S) -> N) -> Flux<N> {
        let window = self.window;
        Flux::with(self.into_source().map(engine), window)
    }

    #[inline]
    pub(crate) fn in_window(mut self, window: usize) -> Self {
        self.window = window;
        self
    }
}

impl<S: Source> Flux<S> {
    #[inline(always)]
    fn live(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        let this = self.project();
        this.source.as_pin_mut().filter(|_| !*this.has_ended)
    }

    #[inline]
    fn set_ended(self: Pin<&mut Self>) {
        let mut this = self.project();
        *this.has_ended = true;
        if !this.source.as_mut().as_pin_mut().is_some_and(|source| deadlines(source).any()) {
            this.source.set(None);
        }
    }

    /// The outermost poll of a caller that takes one item at a time.
    #[inline(always)]
    pub(crate) fn poll_item(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        demand: usize,
    ) -> Poll<Option<Result<S::Item, S::Error>>> {
        let mut this = self.project();
        let Some(source) = this.source.as_mut().as_pin_mut().filter(|_| !*this.has_ended) else {
            return Poll::Ready(None);
        };
        let next = this.budget.next(source, cx, demand);
        if matches!(next, Poll::Ready(None | Some(Err(_)))) {
            *this.has_ended = true;
            this.source.set(None);
        }
        next
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Flux<S> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Some(source) = self.as_mut().live() else { return Poll::Ready(Signal::Complete) };
        let signal = ready!(source.poll_signal(cx, credit));
        if !matches!(signal, Signal::Next(..)) {
            self.set_ended();
        }
        Poll::Ready(signal)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        let Some(source) = self.as_mut().live() else { return Run::Ended(Ok(())) };
        let run = source.poll_run(cx, credit, each);
        if matches!(run, Run::Ended(_)) {
            self.set_ended();
        }
        run
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    #[inline]
    fn poll_cancel(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        if let Some(source) = self.as_mut().live() {
            ready!(source.poll_cancel(cx, credit));
            self.set_ended();
        }
        Poll::Ready(())
    }

    fn accepts_nothing(&self) -> bool {
        self.source.as_ref().is_some_and(S::accepts_nothing)
    }

    fn backlog(&self) -> usize {
        self.source.as_ref().filter(|_| !self.has_ended).map_or(0, S::backlog)
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        self.project().source.as_pin_mut()?.visit_deadlines(visit)
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Stream for Flux<S> {
    type Item = Result<T, E>;

    #[inline(always)]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T, E>>> {
        self.poll_item(cx, UNBOUNDED)
    }
}

impl<S: Source> FusedStream for Flux<S> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl<S> fmt::Debug for Flux<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flux").field("ended", &self.has_ended).finish()
    }
}
