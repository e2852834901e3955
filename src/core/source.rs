use super::credit::{Ask, Credit, Token, UNBOUNDED, less};
use super::deadlines::Deadlines;
use super::run::Run;
use std::convert::Infallible;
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

/// The answer to a single poll or to a run, for code that treats both alike.
pub(crate) trait Answer<E>: Sized {
    fn waiting() -> Self;

    fn ended(end: Result<(), E>) -> Self;

    fn is_waiting(&self) -> bool;

    fn into_end(self) -> Result<Result<(), E>, Self>;
}

impl<T, E> Answer<E> for Poll<Signal<'_, T, E>> {
    #[inline(always)]
    fn waiting() -> Self {
        Poll::Pending
    }

    #[inline(always)]
    fn ended(end: Result<(), E>) -> Self {
        Poll::Ready(end.into())
    }

    #[inline(always)]
    fn is_waiting(&self) -> bool {
        self.is_pending()
    }

    #[inline(always)]
    fn into_end(self) -> Result<Result<(), E>, Self> {
        match self {
            Poll::Ready(Signal::Error(error)) => Ok(Err(error)),
            Poll::Ready(Signal::Complete) => Ok(Ok(())),
            other => Err(other),
        }
    }
}

impl<E> Answer<E> for Run<E> {
    #[inline(always)]
    fn waiting() -> Self {
        Run::Waiting
    }

    #[inline(always)]
    fn ended(end: Result<(), E>) -> Self {
        Run::Ended(end)
    }

    #[inline(always)]
    fn is_waiting(&self) -> bool {
        matches!(self, Run::Waiting)
    }

    #[inline(always)]
    fn into_end(self) -> Result<Result<(), E>, Self> {
        if let Run::Ended(end) = self { Ok(end) } else { Err(self) }
    }
}

/// A stream that is told, with each poll, how much its consumer wants.
///
/// Implement it to write a source, and wrap it with [`Flux::from_source`](crate::Flux::from_source).
/// For an operator, the drivers in [`operator`](crate::operator) keep the contract for you.
///
/// # The contract
///
/// - Start nothing before the first demand, and emit only with a [`Token`].
/// - Under closed credit, keep started work going, and give a terminal signal that has nothing
///   ahead of it. An operator that waits on something else polls its input
///   [closed](Credit::closed).
/// - Call [`Credit::spend`] in each turn of a loop.
/// - Finish your own clean-up before a terminal signal. After one, `poll_signal` is never called
///   again.
/// - Forward [`backlog`](Self::backlog) and [`poll_cancel`](Self::poll_cancel) to any input.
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

    /// Ends the source early, as `take`, a timeout or an error downstream does. It drops the work in
    /// flight at once, and is ready when its async clean-up has finished.
    ///
    /// It may be called again after that, or after a terminal signal. It is not called when the
    /// whole chain is dropped. See also [`Credit::expect_cleanup`].
    #[inline]
    fn poll_cancel(self: Pin<&mut Self>, _: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        Poll::Ready(())
    }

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

    /// Whether it makes its items up, so that a graceful stop loses nothing by dropping one.
    #[doc(hidden)]
    fn accepts_nothing(&self) -> bool {
        false
    }

    /// Passes `visit` up the chain, and gives the error that it asks for.
    #[doc(hidden)]
    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, _: &mut Deadlines<'_>) -> Option<Self::Error> {
        None
    }

    /// How many items this source and its inputs have accepted and not yet emitted. A
    /// [graceful stop](crate::Flux::stop_on) that runs out of time reports this number.
    fn backlog(&self) -> usize {
        0
    }
}

impl Credit<'_> {
    /// Reads one item from `source`, even if your own credit is closed, and shows it `demand`.
    /// A demand of 0 is a closed poll. Buffer the item until you get a token.
    #[inline(always)]
    pub fn pull<S: Source + ?Sized>(
        self,
        source: Pin<&mut S>,
        cx: &mut Context<'_>,
        demand: usize,
    ) -> Poll<Option<Result<S::Item, S::Error>>> {
        self.ask(source, cx, Ask::open(demand))
    }

    /// [`pull`](Self::pull) into an empty place, which stays empty at the end.
    #[inline(always)]
    pub(crate) fn pull_into<S: Source>(
        self,
        source: Pin<&mut S>,
        cx: &mut Context<'_>,
        demand: usize,
        place: &mut Option<S::Item>,
    ) -> Poll<Result<(), S::Error>> {
        match source.poll_signal(cx, self.showing(Ask::open(demand))) {
            // What is forgotten is `None`, which spares the check for an old item.
            Poll::Ready(Signal::Next(item, _)) => std::mem::forget(place.replace(item)),
            Poll::Ready(Signal::Error(error)) => return Poll::Ready(Err(error)),
            Poll::Ready(Signal::Complete) => {}
            Poll::Pending => return Poll::Pending,
        }
        Poll::Ready(Ok(()))
    }

    /// The token of this poll never leaves it.
    #[inline(always)]
    pub(crate) fn ask<S: Source + ?Sized>(
        self,
        source: Pin<&mut S>,
        cx: &mut Context<'_>,
        ask: Ask,
    ) -> Poll<Option<Result<S::Item, S::Error>>> {
        source.poll_signal(cx, self.showing(ask)).map(|signal| match signal {
            Signal::Next(item, _) => Some(Ok(item)),
            Signal::Error(error) => Some(Err(error)),
            Signal::Complete => None,
        })
    }
}

/// A run made of single polls. Every faster one must behave as this does.
#[inline(always)]
pub(crate) fn one_by_one<S: Source + ?Sized>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Run<S::Error> {
    counting_down(source, cx, credit, Ask::open(UNBOUNDED), each)
}

/// Single polls, each of which shows the demand that is left of `ask`.
#[inline(always)]
pub(crate) fn counting_down<S: Source + ?Sized>(
    mut source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    mut ask: Ask,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Run<S::Error> {
    loop {
        if let Some(run) = step(source.as_mut(), cx, credit, ask, each) {
            return run;
        }
        ask = Ask::open(less(ask.demand(), 1));
    }
}

/// One poll of a run. `None` means that it goes on.
#[inline(always)]
pub(crate) fn just_one<S: Source + ?Sized>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Option<Run<S::Error>> {
    step(source, cx, credit, Ask::open(UNBOUNDED), each)
}

/// One poll that shows `ask`.
#[inline(always)]
pub(crate) fn step<S: Source + ?Sized>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    ask: Ask,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Option<Run<S::Error>> {
    match credit.ask(source, cx, ask) {
        Poll::Ready(Some(Ok(item))) => Run::after(each(item), cx, credit),
        Poll::Ready(end) => Some(Run::Ended(end.transpose().map(drop))),
        Poll::Pending => Some(Run::Waiting),
    }
}

/// Whether `poll_run` can serve `ask`. The consumer must pause it when a bounded demand is met.
#[inline(always)]
pub(crate) fn can_run<S: Source>(ask: Ask) -> bool {
    ask.is_open() && (ask.demand() == UNBOUNDED || S::ignores_demand())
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
