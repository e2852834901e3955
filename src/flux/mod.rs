//! `Flux` and its methods, one file per family.
//!
//! A closure written in a method of `Flux<S>` has `S` among its generics, which doubles the size of
//! the type at every stage. So closures that end up in a type are made in nested `fn`s.

mod batch;
mod boxed;
mod combine;
mod concurrent;
mod demand;
mod errors;
mod filter;
mod flatten;
mod inspect;
mod meter;
mod resources;
mod retry;
mod sources;
mod tasks;
mod terminals;
mod time;
mod transform;

pub use boxed::{BoxFlux, Boxed, LocalBoxFlux};
pub(crate) use demand::infallibly;
pub use meter::{Meter, Reading};
pub use retry::{AnyError, Retry, Retryable};
pub use sources::IntoFlux;
pub use terminals::{Cursor, Next};

use crate::core::{Budget, WINDOW};
use crate::operator::hold::Holding;
use crate::operator::prelude::*;
use crate::operator::step::{FilterMap, Stepped};
use futures_core::{FusedStream, Stream};
use std::fmt;

/// What every family needs.
pub(crate) mod prelude {
    pub use super::Flux;
    pub(crate) use crate::core::positive;
    pub use crate::core::{BoxError, Error, Source, UNBOUNDED};
    pub use crate::operator::step::Verdict;
    pub use std::convert::{Infallible, identity};
    pub use std::time::Duration;
}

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
        pub(crate) source: Option<S>,
        budget: isize,
        pub(crate) window: usize,
    }
}

impl<S> Flux<S> {
    #[inline]
    pub(crate) fn new(source: S) -> Self {
        Self { source: Some(source), budget: Budget::FULL, window: WINDOW }
    }

    pub(crate) fn ended() -> Self {
        Self { source: None, budget: Budget::FULL, window: WINDOW }
    }

    /// Puts an engine around the source, which is `None` if the flux has already ended.
    #[inline]
    pub(crate) fn wrap<N>(self, engine: impl FnOnce(Option<S>) -> N) -> Flux<N> {
        Flux { window: self.window, ..Flux::new(engine(self.source)) }
    }

    /// Puts an engine around the source. A flux that has ended stays ended.
    #[inline]
    pub(crate) fn lift<N>(self, engine: impl FnOnce(S) -> N) -> Flux<N> {
        Flux { source: self.source.map(engine), budget: Budget::FULL, window: self.window }
    }

    #[inline]
    pub(crate) fn step<P>(self, step: P) -> Flux<Stepped<S, P>> {
        self.lift(|source| Stepped::new(source, step))
    }

    #[inline]
    pub(crate) fn filter_map_step<F>(self, judge: F) -> Flux<Stepped<S, FilterMap<F>>> {
        self.step(FilterMap::new(judge))
    }

    #[inline]
    pub(crate) fn hold<E, H>(self, holder: H) -> Flux<Holding<S, E, H>> {
        self.wrap(|source| Holding::new(source, holder))
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Flux<S> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut slot = self.project().source;
        let Some(source) = slot.as_mut().as_pin_mut() else { return Poll::Ready(Signal::Complete) };
        let signal = ready!(source.poll_signal(cx, credit));
        if !matches!(signal, Signal::Next(..)) {
            slot.set(None);
        }
        Poll::Ready(signal)
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        let mut slot = self.project().source;
        let Some(source) = slot.as_mut().as_pin_mut() else { return Run::Ended(Ok(())) };
        let run = source.poll_run(cx, credit, each);
        if matches!(run, Run::Ended(_)) {
            slot.set(None);
        }
        run
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    fn backlog(&self) -> usize {
        self.source.as_ref().map_or(0, S::backlog)
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Stream for Flux<S> {
    type Item = Result<T, E>;

    #[inline(always)]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T, E>>> {
        let mut this = self.project();
        let Some(source) = this.source.as_mut().as_pin_mut() else { return Poll::Ready(None) };
        let next = ready!(Budget::across_polls(this.budget, cx, |cx, credit| {
            credit.pull(source, cx, UNBOUNDED)
        }));
        if !matches!(next, Some(Ok(_))) {
            this.source.set(None);
        }
        Poll::Ready(next)
    }
}

impl<S: Source> FusedStream for Flux<S> {
    fn is_terminated(&self) -> bool {
        self.source.is_none()
    }
}

impl<S> fmt::Debug for Flux<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flux").field("ended", &self.source.is_none()).finish()
    }
}
