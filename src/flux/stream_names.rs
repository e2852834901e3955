use super::prelude::*;
use crate::engine::source::stream::FromStream;
use futures_core::TryStream;
use futures_util::{FutureExt, TryStreamExt};

/// # The names of `StreamExt`
///
/// These shadow the trait's methods, which would show unbounded demand and freeze calls in flight.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// [`map_ordered`](Self::map_ordered) for a flux of futures.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).map(|t| async move { sleep(ms(t)).await; t });
    /// assert_eq!(timeline(calls.buffered(8)), [(30, 30), (30, 10)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn buffered(self, limit: usize) -> Flux<impl Source<Item = T::Output, Error = E>>
    where
        T: Future,
    {
        self.map_ordered(limit, identity)
    }

    /// [`map_unordered`](Self::map_unordered) for a flux of futures.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).map(|t| async move { sleep(ms(t)).await; t });
    /// assert_eq!(timeline(calls.buffer_unordered(8)), [(10, 10), (30, 30)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn buffer_unordered(self, limit: usize) -> Flux<impl Source<Item = T::Output, Error = E>>
    where
        T: Future,
    {
        self.map_unordered(limit, identity)
    }

    /// [`flat_map`](Self::flat_map) for a flux of fluxes.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1..3, 3..4]).map(Flux::iter).flatten()), [1, 2, 3]);
    /// ```
    pub fn flatten(self) -> Flux<impl Source<Item = T::Item, Error = E>>
    where
        T: Source<Error = E>,
    {
        self.flat_map(identity)
    }

    /// [`flat_map_unordered`](Self::flat_map_unordered) for a flux of fluxes. As in futures, `None`
    /// or 0 is no limit.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let both = Flux::iter([at([(20, 'a')]), at([(10, 'b')])]).flatten_unordered(None);
    /// assert_eq!(values(both), ['b', 'a']);
    /// ```
    pub fn flatten_unordered(
        self,
        limit: impl Into<Option<usize>>,
    ) -> Flux<impl Source<Item = T::Item, Error = E>>
    where
        T: Source<Error = E>,
    {
        self.flat_map_unordered(or_unbounded(limit), identity)
    }

    /// The flux itself, which stays ended as it is.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..).fuse().take(2)), [1, 2]);
    /// ```
    pub fn fuse(self) -> Self {
        self
    }

    /// Awaits up to `limit` bodies at once. As in futures, `None` or 0 is no limit.
    ///
    /// It has no error to return, so `body` gets each item as `Ok`, and the error as a last `Err`.
    /// For plain items, use [`try_for_each_concurrent`](Self::try_for_each_concurrent).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let time = VirtualTime::new();
    /// time.block_on(Flux::iter([30, 10]).for_each_concurrent(2, |Ok(t)| sleep(ms(t))));
    /// assert_eq!(time.elapsed(), ms(30));
    /// ```
    pub fn for_each_concurrent<Fut: Future<Output = ()>>(
        self,
        limit: impl Into<Option<usize>>,
        body: impl FnMut(Result<T, E>) -> Fut,
    ) -> impl Future<Output = ()> {
        self.materialize().map_unordered(or_unbounded(limit), body).drain().map(drop)
    }
}

/// # Fluxes of pairs
impl<A, B, E, S: Source<Item = (A, B), Error = E>> Flux<S> {
    /// Gathers a flux of pairs into two collections.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter([(1, 'a'), (2, 'b')]).unzip()), Ok((vec![1, 2], "ab".to_owned())));
    /// ```
    pub fn unzip<FromA, FromB>(self) -> impl Future<Output = Result<(FromA, FromB), E>>
    where
        FromA: Default + Extend<A>,
        FromB: Default + Extend<B>,
    {
        self.collect()
    }
}

/// # Fluxes of streams
impl<T: TryStream<Error: From<E>>, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Emits the items of each stream of `Result`s, one stream after another.
    ///
    /// An inner flux is a plain stream here. To keep its demand and its calls going too, use
    /// [`flatten`](Self::flatten).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let pages = Flux::iter([[Ok(1), Ok(2)], [Err("no"), Ok(3)]]).map(futures::stream::iter);
    /// assert_eq!(outcome(pages.fallible::<&str>().try_flatten()), (vec![1, 2], Err("no")));
    /// ```
    pub fn try_flatten(self) -> Flux<impl Source<Item = T::Ok, Error = T::Error>> {
        self.err_into().flat_map(as_source)
    }

    /// [`try_flatten`](Self::try_flatten) with up to `limit` streams at once. As in futures, `None`
    /// or 0 is no limit.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let both = Flux::iter([at([(20, 'a')]), at([(10, 'b')])]).try_flatten_unordered(2);
    /// assert_eq!(values(both), ['b', 'a']);
    /// ```
    pub fn try_flatten_unordered(
        self,
        limit: impl Into<Option<usize>>,
    ) -> Flux<impl Source<Item = T::Ok, Error = T::Error>> {
        self.err_into().flat_map_unordered(or_unbounded(limit), as_source)
    }
}

fn as_source<St: TryStream>(stream: St) -> impl Source<Item = St::Ok, Error = St::Error> {
    FromStream::new(stream.into_stream())
}

pub(super) fn or_unbounded(limit: impl Into<Option<usize>>) -> usize {
    limit.into().filter(|limit| *limit > 0).unwrap_or(UNBOUNDED)
}
