use super::prelude::*;
use crate::engine::concurrent::merge::{Merge, MergeOrdered};
use crate::engine::hold::buffer::Prefetch;
use crate::engine::sequential::expand::Expand;
use crate::engine::sequential::flatten::Flatten;
use crate::engine::sequential::switch::Switch;
use crate::engine::shared::group_by::Route;
use crate::engine::source::simple::Iter;
use crate::operator::hold::Holding;
use crate::operator::step::{OnEnd, Stepped};
use crate::queue::fanout::Reader;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

/// # Flattening
///
/// The closure returns a `Flux` or a `Mono` with the same error type.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Emits the items of each inner flux, one flux after another.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// assert_eq!(values(Flux::iter(1..=2).flat_map(|x| Flux::iter([x, x * 10]))), [1, 10, 2, 20]);
    /// ```
    #[doc(alias("concatMap"))]
    #[inline]
    pub fn flat_map<U, I>(self, open: impl FnMut(T) -> I) -> Flux<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        self.wrap(|source| Flatten::new(source, open))
    }

    /// Emits the items of an iterator made from each item.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// assert_eq!(values(Flux::iter(["ab", "c"]).flat_map_iter(str::chars)), ['a', 'b', 'c']);
    /// ```
    #[doc(alias("flatMapIterable", "concatMapIterable"))]
    #[inline]
    pub fn flat_map_iter<I: IntoIterator>(
        self,
        open: impl FnMut(T) -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = E>> {
        fn inner<T, E, I: IntoIterator>(
            mut open: impl FnMut(T) -> I,
        ) -> impl FnMut(T) -> Iter<I::IntoIter, E> {
            move |item| Iter::new(open(item).into_iter())
        }
        self.flat_map(inner(open))
    }

    /// Runs up to `limit` inner fluxes at once, and emits their items as they come.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let both = Flux::iter([0, 5]).flat_map_unordered(2, |t| at([(t + 10, t), (t + 20, t)]));
    /// assert_eq!(timeline(both), [(10, 0), (15, 5), (20, 0), (25, 5)]);
    /// ```
    #[doc(alias("flatMap", "flatten_unordered"))]
    #[track_caller]
    pub fn flat_map_unordered<U, I>(
        self,
        limit: usize,
        open: impl FnMut(T) -> I,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        positive("limit", limit);
        self.wrap(|source| Merge::new(source, limit, open))
    }

    /// Runs up to `limit` inner fluxes at once, and emits their items one flux after another. Each
    /// that waits its turn reads up to a [window](Self::with_window) ahead.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let both = Flux::iter([0, 5]).flat_map_ordered(2, |t| at([(t + 10, t), (t + 20, t)]));
    /// assert_eq!(timeline(both), [(10, 0), (20, 0), (20, 5), (25, 5)]);
    /// ```
    #[doc(alias("flatMapSequential"))]
    #[track_caller]
    pub fn flat_map_ordered<U, I>(
        self,
        limit: usize,
        open: impl FnMut(T) -> I,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        fn inner<T, U, E, I>(
            window: usize,
            mut open: impl FnMut(T) -> I,
        ) -> impl FnMut(T) -> Holding<I, E, Prefetch<U>> {
            move |item| Holding::new(Some(open(item)), Prefetch::new(window))
        }
        let (limit, window) = (positive("limit", limit), self.window);
        self.wrap(|source| MergeOrdered::new(source, limit, inner::<T, U, E, I>(window, open)))
    }

    /// Emits the items of the newest inner flux. Each new item drops the flux before it.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let newest = at([(0, 'a'), (15, 'b')]).switch_map(|c| at([(10, c), (20, c)]));
    /// assert_eq!(timeline(newest), [(10, 'a'), (25, 'b'), (35, 'b')]);
    /// ```
    #[doc(alias("switchMap", "switchOnNext"))]
    pub fn switch_map<U, I>(
        self,
        open: impl FnMut(T) -> I,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        fn inner<T, I>(mut open: impl FnMut(T) -> I) -> impl FnMut(T, bool) -> Option<I> {
            move |item, _| Some(open(item))
        }
        self.wrap(|source| Switch::new(source, inner(open)))
    }

    /// Emits the items of one inner flux, and drops the items that arrive while it runs.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let first = at([(0, 'a'), (5, 'b'), (15, 'c')]).exhaust_map(|c| at([(10, c)]));
    /// assert_eq!(timeline(first), [(10, 'a'), (25, 'c')]);
    /// ```
    #[doc(alias("exhaustMap"))]
    pub fn exhaust_map<U, I>(
        self,
        open: impl FnMut(T) -> I,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        fn inner<T, I>(mut open: impl FnMut(T) -> I) -> impl FnMut(T, bool) -> Option<I> {
            move |item, busy| (!busy).then(|| open(item))
        }
        self.wrap(|source| Switch::new(source, inner(open)))
    }

    /// Walks a tree breadth first. It holds an unstarted flux for each item not yet expanded.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let tree = Flux::just(1).expand(|&x| Flux::iter([x * 2, x * 2 + 1]).filter(|x| *x < 6));
    /// assert_eq!(values(tree), [1, 2, 3, 4, 5]);
    /// ```
    pub fn expand<I>(self, children: impl FnMut(&T) -> I) -> Flux<impl Source<Item = T, Error = E>>
    where
        I: Source<Item = T, Error = E>,
    {
        self.lift(|source| Expand::new(source, children, false))
    }

    /// Walks a tree depth first.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let tree = Flux::just(1).expand_deep(|&x| Flux::iter([x * 2, x * 2 + 1]).filter(|x| *x < 6));
    /// assert_eq!(values(tree), [1, 2, 4, 5, 3]);
    /// ```
    #[doc(alias("expandDeep"))]
    pub fn expand_deep<I>(
        self,
        children: impl FnMut(&T) -> I,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        I: Source<Item = T, Error = E>,
    {
        self.lift(|source| Expand::new(source, children, true))
    }

    /// Runs `pipeline` on the items of each key, and merges the results.
    ///
    /// Each group queues up to a [window](Self::with_window). Once a key's pipeline has ended, the
    /// later items of that key are passed over.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let sums = Flux::iter(1..=5).group_by(2, |x| x % 2, |key, group| {
    ///     group.reduce(|a, b| a + b).map(move |sum| (key, sum))
    /// });
    /// let sums = run(sums.collect::<std::collections::BTreeSet<_>>()).unwrap();
    /// assert_eq!(sums, [(0, 6), (1, 9)].into());
    /// ```
    ///
    /// # Errors
    ///
    /// A key beyond `max_groups` is an [`Overflow`](crate::ErrorKind::Overflow). That, or an error
    /// from upstream, reaches each group after its backlog, and is raised when all have ended.
    #[doc(alias("groupBy"))]
    #[track_caller]
    pub fn group_by<K: Hash + Eq + Clone, I>(
        self,
        max_groups: usize,
        key: impl FnMut(&T) -> K,
        pipeline: impl FnMut(K, Flux<Reader<T>>) -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = Error>>
    where
        E: Into<BoxError>,
        I: Source<Error: Into<BoxError>>,
    {
        type Failure = Arc<OnceLock<Error>>;
        fn quiet<E: Into<BoxError>>(
            failure: Failure,
        ) -> impl FnOnce(Result<(), E>) -> Result<(), Error> {
            move |end| if failure.get().is_some() { Ok(()) } else { end.map_err(Error::new) }
        }
        fn raise(failure: Failure) -> impl FnOnce(Result<(), Error>) -> Result<(), Error> {
            move |end| failure.get().cloned().map_or(end, Err)
        }
        fn open<K, T, I, Q>(
            mut pipeline: impl FnMut(K, Flux<Reader<T>>) -> I,
            failure: Failure,
            quiet: fn(Failure) -> Q,
        ) -> impl FnMut((K, Reader<T>)) -> Stepped<I, OnEnd<Q>> {
            move |(key, group)| {
                Stepped::new(pipeline(key, Flux::new(group)), OnEnd::new(quiet(failure.clone())))
            }
        }
        let (max_groups, window) = (positive("max_groups", max_groups), self.window);
        self.widen().wrap(|source| {
            let groups = Route::new(source, max_groups, window, key);
            let failure = groups.failure();
            let open = open(pipeline, failure.clone(), quiet::<I::Error>);
            Stepped::new(Merge::new(Some(groups), UNBOUNDED, open), OnEnd::new(raise(failure)))
        })
    }
}
