use super::run::{Run, one_by_one};
use super::{Credit, Token};
use futures_util::future::Either;
use std::convert::Infallible;
use std::ops::DerefMut;
use std::pin::Pin;
use std::task::{Context, Poll};

/// What a [`Source`] answers.
#[derive(Debug)]
pub enum Signal<'c, T, E> {
    /// An item, with the proof that it was asked for.
    Next(T, Token<'c>),
    /// The source failed. Nothing follows.
    Error(E),
    /// The source ended. Nothing follows.
    Complete,
}

impl<T, E> From<Result<(), E>> for Signal<'_, T, E> {
    #[inline]
    fn from(end: Result<(), E>) -> Self {
        end.map_or_else(Signal::Error, |()| Signal::Complete)
    }
}

/// A stream that is told, with each poll, how much its consumer wants.
///
/// Implement it to write a source or an operator, and wrap it with
/// [`Flux::from_source`](crate::Flux::from_source).
///
/// # The contract
///
/// - Start nothing before the first demand, and emit only with a [`Token`].
/// - Under closed credit, keep started work going, and give a terminal signal that has nothing
///   ahead of it. An operator that waits on something else polls its input
///   [closed](Credit::closed).
/// - Call [`Credit::spend`] in each turn of a loop.
/// - After a terminal signal the caller drops the source and never polls it again.
///
/// A source:
///
/// ```
/// use creditflow::{Credit, Flux, Signal, Source, testkit::values};
/// use std::{convert::Infallible, pin::Pin, task::{Context, Poll}};
///
/// struct Countdown(u32);
///
/// impl Source for Countdown {
///     type Item = u32;
///     type Error = Infallible;
///
///     fn poll_signal<'c>(mut self: Pin<&mut Self>, _: &mut Context<'_>, credit: Credit<'c>)
///         -> Poll<Signal<'c, u32, Infallible>>
///     {
///         if self.0 == 0 {
///             return Poll::Ready(Signal::Complete);
///         }
///         // No waker is needed here: whoever opens the credit polls again.
///         let Some(token) = credit.token() else { return Poll::Pending };
///         self.0 -= 1;
///         Poll::Ready(Signal::Next(self.0, token))
///     }
/// }
///
/// assert_eq!(values(Flux::from_source(Countdown(3))), [2, 1, 0]);
/// ```
///
/// An operator, which keeps every second item and so doubles the demand:
///
/// ```
/// # use creditflow::{Credit, Flux, Signal, Source, testkit::values};
/// # use std::{pin::Pin, task::{Context, Poll, ready}};
/// struct EverySecond<S> { input: S, keep: bool }
///
/// impl<S: Source + Unpin> Source for EverySecond<S> {
///     type Item = S::Item;
///     type Error = S::Error;
///
///     fn poll_signal<'c>(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'c>)
///         -> Poll<Signal<'c, S::Item, S::Error>>
///     {
///         let doubled = credit.with_demand(credit.demand().saturating_mul(2));
///         loop {
///             let signal = ready!(Pin::new(&mut self.input).poll_signal(cx, doubled));
///             self.keep = !self.keep;
///             if self.keep || !matches!(signal, Signal::Next(..)) {
///                 return Poll::Ready(signal);
///             }
///             ready!(credit.spend(cx));
///         }
///     }
/// }
///
/// let odd = Flux::iter(1..=5).via(|input| Flux::from_source(EverySecond { input, keep: false }));
/// assert_eq!(values(odd), [1, 3, 5]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Flux`, a `Mono` or another `Source`",
    note = "wrap an iterator with `Flux::iter`, a stream with `Flux::from_stream`, or a future with `Mono::from_future` (`Mono::from_try_future` for `count`, `fold` and the like)"
)]
pub trait Source {
    /// What it emits.
    type Item;
    /// How it fails.
    type Error;

    /// Advances the source, which may emit one item if `credit` is open.
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, Self::Item, Self::Error>>;

    /// Gives items to `each`, under open and unbounded credit, until that answers `false`.
    #[doc(hidden)]
    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(Self::Item) -> bool,
    ) -> Run<Self::Error>
    where
        Self: Sized,
    {
        one_by_one(self, cx, credit, each)
    }

    /// Whether demand makes no difference to it, so that a run can serve a bounded demand too.
    #[doc(hidden)]
    #[inline]
    fn ignores_demand() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// How many items this source and its inputs have accepted and not yet emitted. A
    /// [graceful stop](crate::Flux::stop_on) that runs out of time reports this number.
    fn backlog(&self) -> usize {
        0
    }
}

impl<P: DerefMut<Target: Source>> Source for Pin<P> {
    type Item = <P::Target as Source>::Item;
    type Error = <P::Target as Source>::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, Self::Item, Self::Error>> {
        self.as_deref_mut().poll_signal(cx, credit)
    }

    fn backlog(&self) -> usize {
        (**self).backlog()
    }
}

impl<A: Source, B: Source<Item = A::Item, Error = A::Error>> Source for Either<A, B> {
    type Item = A::Item;
    type Error = A::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, A::Item, A::Error>> {
        match self.as_pin_mut() {
            Either::Left(source) => source.poll_signal(cx, credit),
            Either::Right(source) => source.poll_signal(cx, credit),
        }
    }

    fn backlog(&self) -> usize {
        match self {
            Either::Left(source) => source.backlog(),
            Either::Right(source) => source.backlog(),
        }
    }
}

/// The source that cannot exist. The constructors of `Flux` and `Mono` hang on it.
impl Source for Infallible {
    type Item = Infallible;
    type Error = Infallible;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: Credit<'c>,
    ) -> Poll<Signal<'c, Infallible, Infallible>> {
        match *self {}
    }
}
