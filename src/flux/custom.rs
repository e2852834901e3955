use super::prelude::*;
use crate::engine::shared::via_stream::{Items, ViaStream};
use crate::engine::source::generate::{Generate, Output};
use crate::operator::hold::{Holder, Holding};
use crate::operator::step::{Simple, Step, Stepped};

/// # Your own operators
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Applies a [`Step`], which decides on each item as it passes.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// use creditflow::operator::Verdict;
    ///
    /// let halves = Flux::iter(1..).step(|x| match x {
    ///     5.. => Verdict::End(Ok(())),
    ///     _ if x % 2 == 0 => Verdict::Emit(x / 2),
    ///     _ => Verdict::Skip,
    /// });
    /// assert_eq!(values(halves), [1, 2]);
    /// ```
    #[inline]
    pub fn step<U>(
        self,
        step: impl Step<T, E, Item = U>,
    ) -> Flux<impl Source<Item = U, Error = E>> {
        self.try_stepped(step)
    }

    /// Applies a [`Holder`], which keeps items and emits them later. The
    /// [`operator`](crate::operator) page has examples.
    pub fn hold<U>(
        self,
        holder: impl Holder<T, E, Item = U>,
    ) -> Flux<impl Source<Item = U, Error = E>> {
        self.holding(holder)
    }

    /// Writes an operator as an async body, which reads this flux's [`Items`] and emits its own.
    ///
    /// Upstream keeps running while the body waits, and demand, a graceful stop and clean-up go
    /// around the body. So does an error: the items end, and it follows the body's last output.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let sums = Flux::iter(1..=5).generate_from(|mut items, out| async move {
    ///     while let Some(first) = items.next().await {
    ///         out.emit(first + items.next().await.unwrap_or(0)).await;
    ///     }
    ///     Ok(())
    /// });
    /// assert_eq!(values(sums), [3, 7, 5]);
    /// ```
    pub fn generate_from<U, Fut>(
        self,
        body: impl FnOnce(Items<S, T, E>, Output<U>) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<(), E>>,
    {
        self.wrap(|source| ViaStream::new(source, |items| Generate::new(|out| body(items, out))))
    }

    // These name their types, as each `impl Source` uses up some of the compiler's recursion limit.
    #[inline]
    pub(crate) fn try_stepped<P>(self, step: P) -> Flux<Stepped<S, P, Option<E>>> {
        self.lift(|source| Stepped::new(source, step))
    }

    #[inline]
    pub(crate) fn stepped<P>(self, step: P) -> Flux<Stepped<S, P, ()>> {
        self.lift(|source| Stepped::new(source, step))
    }

    #[inline]
    pub(crate) fn mapping<F>(self, map: F) -> Flux<Stepped<S, Simple<F, false>, ()>> {
        self.stepped(Simple(map))
    }

    #[inline]
    pub(crate) fn filtering<F>(self, filter: F) -> Flux<Stepped<S, Simple<F, true>, ()>> {
        self.stepped(Simple(filter))
    }

    #[inline]
    pub(crate) fn holding<H>(self, holder: H) -> Flux<Holding<S, E, H>> {
        self.wrap(|source| Holding::new(source, holder))
    }
}

/// # Your own sources
impl Flux<Infallible> {
    /// The items that an async body [emits](Output::emit). It needs no task: the body runs when the
    /// flux is polled, from the first demand on, and can read the [demand](Output::demand).
    ///
    /// A cancel or a graceful stop drops the body. An item that it has emitted is still delivered.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let countdown = Flux::generate(|out| async move {
    ///     loop {
    ///         out.emit(out.demand()).await;
    ///         sleep(ms(10)).await;
    ///     }
    /// });
    /// let three: BoxFlux<_, Error> = countdown.take(3).boxed();
    /// assert_eq!(timeline(three), [(0, 3), (10, 2), (20, 1)]);
    /// ```
    #[doc(alias("flow", "async_stream"))]
    pub fn generate<T, E, Fut>(
        body: impl FnOnce(Output<T>) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        Fut: Future<Output = Result<(), E>>,
    {
        Flux::new(Generate::new(body))
    }
}
