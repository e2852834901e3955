use super::prelude::*;
use crate::engine::source::fixed::Silent;
use crate::engine::source::future::Call;
use crate::engine::source::interval::Interval;
use crate::engine::source::iter::Iter;
use crate::engine::source::paged::Paged;
use crate::engine::source::restart::Restart;
use crate::engine::source::stream::FromStream;
use futures_core::Stream;
use futures_util::{StreamExt, stream};
use std::ops::RangeInclusive;

/// # Sources
impl Flux<Infallible> {
    /// Wraps a hand-written [`Source`], whose page has an example.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::from_source(Mono::just(1))), [1]);
    /// ```
    pub fn from_source<S: Source>(source: S) -> Flux<S> {
        Flux::new(source)
    }

    /// The items of an iterator, each taken only when it can be emitted.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=3)), [1, 2, 3]);
    /// ```
    #[doc(alias("fromIterable", "fromArray", "range"))]
    #[inline]
    pub fn iter<I: IntoIterator>(
        items: I,
    ) -> Flux<impl Source<Item = I::Item, Error = Infallible>> {
        Flux::new(Iter::new(items.into_iter()))
    }

    /// One item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::just(7)), [7]);
    /// ```
    #[doc(alias("once"))]
    pub fn just<T>(item: T) -> Flux<impl Source<Item = T, Error = Infallible>> {
        Flux::iter(Some(item))
    }

    /// No items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::empty::<u8>()), []);
    /// ```
    pub fn empty<T>() -> Flux<impl Source<Item = T, Error = Infallible>> {
        Flux::iter(None)
    }

    /// No items and no end.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert!(run(timeout(ms(5), Flux::never::<u8>().count())).is_err());
    /// ```
    #[doc(alias("pending"))]
    pub fn never<T>() -> Flux<impl Source<Item = T, Error = Infallible>> {
        Flux::new(Silent::new(None))
    }

    /// Fails at once, without waiting for demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(Flux::error::<u8, _>("no")), (vec![], Err("no")));
    /// ```
    pub fn error<T, E>(error: E) -> Flux<impl Source<Item = T, Error = E>> {
        Flux::new(Silent::new(Some(error)))
    }

    /// The items of any stream.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::from_stream(futures::stream::iter([1, 2]))), [1, 2]);
    /// ```
    pub fn from_stream<St: Stream>(
        stream: St,
    ) -> Flux<impl Source<Item = St::Item, Error = Infallible>> {
        Flux::from_try_stream(stream.map(Ok))
    }

    /// The items of a stream of `Result`s, up to its first error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let stream = futures::stream::iter([Ok(1), Err("no"), Ok(2)]);
    /// assert_eq!(outcome(Flux::from_try_stream(stream)), (vec![1], Err("no")));
    /// ```
    pub fn from_try_stream<T, E>(
        stream: impl Stream<Item = Result<T, E>>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        Flux::new(FromStream::new(stream))
    }

    /// The output of a future, which starts at the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::from_future(async { 7 })), [7]);
    /// ```
    pub fn from_future<Fut: Future>(
        future: Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = Infallible>> {
        Flux::new(Call::new(future, always))
    }

    /// The output or the error of a future, which starts at the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(Flux::from_try_future(async { Err::<u8, _>("no") })).1, Err("no"));
    /// ```
    pub fn from_try_future<T, E>(
        future: impl Future<Output = Result<T, E>>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        Flux::new(Call::new(future, unless_failed))
    }

    /// Makes the flux at the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::defer(|| Flux::iter([1, 2]))), [1, 2]);
    /// ```
    pub fn defer<I: Source>(
        factory: impl FnOnce() -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        let mut factory = Some(factory);
        Flux::new(Restart::once(move || factory.take().map(|make| make()), |_: &_, _| None))
    }

    /// Makes each item, and the next state, from a state. `None` completes.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let powers = Flux::unfold(1, |x| async move { (x < 10).then_some((x, x * 2)) });
    /// assert_eq!(values(powers), [1, 2, 4, 8]);
    /// ```
    pub fn unfold<A, T, Fut>(
        state: A,
        next: impl FnMut(A) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = Infallible>>
    where
        Fut: Future<Output = Option<(T, A)>>,
    {
        Flux::from_stream(stream::unfold(state, next))
    }

    /// Rows that are fetched a page at a time.
    ///
    /// `fetch` gets the cursor and a page size, which is the current demand held within `sizes`. It
    /// returns the rows and the next cursor, or `None` after the last page.
    /// A graceful stop lets a fetch that has begun finish.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let rows = Flux::paged(0, 1..=1000, |from, n| async move {
    ///     assert_eq!(n, 3, "only what `take` wants is asked for");
    ///     Ok::<_, Error>(((from..from + n).collect(), Some(from + n)))
    /// });
    /// assert_eq!(values(rows.take(3)), [0, 1, 2]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `sizes` is empty or starts at 0.
    #[track_caller]
    pub fn paged<P, T, E, Fut>(
        cursor: P,
        sizes: RangeInclusive<usize>,
        fetch: impl FnMut(P, usize) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        Fut: Future<Output = Result<(Vec<T>, Option<P>), E>>,
    {
        positive("sizes", *sizes.start());
        assert!(!sizes.is_empty(), "`sizes` must not be an empty range");
        Flux::new(Paged::new(cursor, sizes, fetch))
    }

    /// 0, 1, 2 and so on, one `period` apart, counted from the first demand. A consumer that has
    /// stalled gets one tick, and then the normal pace.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(Flux::interval(ms(10)).take(2)), [(10, 0), (20, 1)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn interval(period: Duration) -> Flux<impl Source<Item = u64, Error = Infallible>> {
        assert!(!period.is_zero(), "`period` must not be zero");
        Flux::new(Interval::new(period))
    }
}

#[inline]
fn always<T, E>(output: T) -> Result<Option<T>, E> {
    Ok(Some(output))
}

#[inline]
fn unless_failed<T, E>(output: Result<T, E>) -> Result<Option<T>, E> {
    output.map(Some)
}

/// [`Flux::from_stream`] and [`Flux::from_try_stream`] as methods of every stream.
///
/// ```
/// use creditflow::{testkit::*, *};
/// assert_eq!(values(futures::stream::iter([1, 2]).into_flux().map(|x| x * 2)), [2, 4]);
/// ```
pub trait IntoFlux: Stream + Sized {
    /// The items of this stream.
    fn into_flux(self) -> Flux<impl Source<Item = Self::Item, Error = Infallible>> {
        Flux::from_stream(self)
    }

    /// The items of this stream of `Result`s, up to its first error.
    fn into_try_flux<T, E>(self) -> Flux<impl Source<Item = T, Error = E>>
    where
        Self: Stream<Item = Result<T, E>>,
    {
        Flux::from_try_stream(self)
    }
}

impl<St: Stream> IntoFlux for St {}
