use super::prelude::*;
use crate::engine::concurrent::merge::Merge;
use crate::engine::concurrent::merge_ordered::MergeOrdered;
use crate::engine::hold::buffer::Buffer;
use crate::engine::sequential::expand::Expand;
use crate::engine::sequential::flatten::Flatten;
use crate::engine::sequential::map_err::MapErr;
use crate::engine::sequential::switch::Switch;
use crate::engine::shared::group_by::{Opened, Pipeline, Router};
use crate::engine::source::iter::Iter;
use crate::operator::hold::Holding;
use crate::queue::fanout::Reader;
use std::hash::Hash;

/// # Flattening
///
/// The closure returns a `Flux` or a `Mono` with the same error type.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Emits the items of each inner flux, one flux after another.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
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
    /// use creditflow::{testkit::*, *};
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

    /// Runs up to `limit` inner fluxes at once, and emits their items as they come. An error, also
    /// one from upstream, cancels the inner fluxes at once, since they may be endless.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let both = Flux::iter([0, 5]).flat_map_unordered(2, |t| at([(t + 10, t), (t + 20, t)]));
    /// assert_eq!(timeline(both), [(10, 0), (15, 5), (20, 0), (25, 5)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[doc(alias("flatMap"))]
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
    /// use creditflow::{testkit::*, *};
    /// let both = Flux::iter([0, 5]).flat_map_ordered(2, |t| at([(t + 10, t), (t + 20, t)]));
    /// assert_eq!(timeline(both), [(10, 0), (20, 0), (20, 5), (25, 5)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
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
        ) -> impl FnMut(T) -> Holding<I, E, Buffer<U, E>> {
            move |item| Holding::new(Some(open(item)), Buffer::prefetch(window))
        }
        let (limit, window) = (positive("limit", limit), self.window);
        self.wrap(|source| MergeOrdered::new(source, limit, inner::<T, U, E, I>(window, open)))
    }

    /// Emits the items of the newest inner flux. Each new item cancels the flux before it, and its
    /// own starts once the async clean-up of that has finished.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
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
    /// use creditflow::{testkit::*, *};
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
    /// use creditflow::{testkit::*, *};
    /// let tree = Flux::just(1).expand(|&x| Flux::iter([x * 2, x * 2 + 1]).filter(|x| *x < 6));
    /// assert_eq!(values(tree), [1, 2, 3, 4, 5]);
    /// ```
    pub fn expand<I>(self, children: impl FnMut(&T) -> I) -> Flux<impl Source<Item = T, Error = E>>
    where
        I: Source<Item = T, Error = E>,
    {
        self.wrap(|source| Expand::new(source, children, false))
    }

    /// Walks a tree depth first.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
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
        self.wrap(|source| Expand::new(source, children, true))
    }

    /// Runs `pipeline` on the items of each key, and merges the results.
    ///
    /// Each group queues up to a [window](Self::with_window). A group ends with its pipeline, and
    /// frees its place. The items of its key that it has not read, and later ones, open a new group.
    /// A group that ends without reading any drops one item, which a [`Meter`](crate::Meter) counts.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let sums = Flux::iter(1..=5).group_by(2, |x| x % 2, |key, group| {
    ///     group.reduce(|a, b| a + b).map(move |sum| (key, sum))
    /// });
    /// let sums = run(sums.collect::<std::collections::BTreeSet<_>>()).unwrap();
    /// assert_eq!(sums, [(0, 6), (1, 9)].into());
    /// ```
    ///
    /// # Errors
    ///
    /// A new key is an [`Overflow`](crate::ErrorKind::Overflow) while `max_groups` groups all wait for
    /// items. That, or an error from upstream, reaches each group after its backlog, as an [`Error`]
    /// with the same message. The error itself is raised when all have ended.
    ///
    /// # Panics
    ///
    /// If `max_groups` is 0.
    #[doc(alias("groupBy"))]
    #[track_caller]
    pub fn group_by<K: Hash + Eq + Clone, I>(
        self,
        max_groups: usize,
        key: impl FnMut(&T) -> K,
        pipeline: impl FnMut(K, Flux<Reader<T>>) -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = E::Wide>>
    where
        E: Fallible<Wide: From<<I::Error as Fallible>::Wide> + 'static>,
        I: Source<Error: Fallible>,
    {
        type Converted<I, X> = MapErr<I, fn(<I as Source>::Error) -> X>;
        fn open<K, T, I: Source<Error: Fallible>, X: From<<I::Error as Fallible>::Wide>>(
            mut pipeline: impl FnMut(K, Flux<Reader<T>>) -> I,
            window: usize,
        ) -> impl FnMut(Opened<K, T>) -> Pipeline<Converted<I, X>, T> {
            move |(key, group, guard)| {
                let convert: fn(I::Error) -> X = |error| error.widen().into();
                let source = pipeline(key, Flux::new(group).in_window(window));
                Pipeline::new(MapErr::new(source, convert), guard)
            }
        }
        let (max_groups, window) = (positive("max_groups", max_groups), self.window);
        self.widen().wrap(|source| {
            let groups = Router::new(source, max_groups, window, key);
            Merge::new(Some(groups), UNBOUNDED, open::<K, T, I, E::Wide>(pipeline, window))
        })
    }
}
