//! The type itself.

use crate::core::Budget;
use crate::flux::{Boxed, Flux};
use crate::operator::prelude::*;

/// A [`Mono`] whose type has a name.
pub type BoxMono<'a, T, E> = Mono<Boxed<'a, T, E>>;

pin_project! {
    /// At most one item, or an error. Awaiting it gives `Result<Option<T>, E>`.
    ///
    /// It is a [`Source`], so it fits wherever an operator takes another flux.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).map(|x| x + 1)), Ok(Some(2)));
    /// ```
    #[must_use = "a mono does nothing unless it is awaited"]
    #[derive(Debug)]
    pub struct Mono<S> {
        #[pin]
        pub(super) flux: Flux<S>,
    }
}

impl<S> Mono<S> {
    /// The caller knows that `flux` has at most one item, and no async clean-up left after that.
    pub(crate) fn of(flux: Flux<S>) -> Self {
        Self { flux }
    }

    /// The same item as a flux.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Mono::just(1).into_flux().chain(Mono::just(2))), [1, 2]);
    /// ```
    #[doc(alias("flux"))]
    pub fn into_flux(self) -> Flux<S> {
        self.flux
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Mono<S> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        self.project().flux.poll_signal(cx, credit)
    }

    forward!(flux: poll_cancel, backlog, accepts_nothing, visit_deadlines);
}

impl<T, E, S: Source<Item = T, Error = E>> Future for Mono<S> {
    type Output = Result<Option<T>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut flux = self.project().flux;
        let item = ready!(flux.as_mut().poll_item(cx, 1)).transpose();
        // Lets the chain see its completion, so that it does not take the drop for a cancel.
        let _none_is_async = flux.as_mut().poll_cancel(cx, Budget::full().credit());
        flux.set(Flux::ended());
        Poll::Ready(item)
    }
}
