use super::prelude::*;
use crate::engine::concurrent::by_key::ByKey;
use crate::engine::concurrent::expand::ExpandUnordered;
use crate::engine::concurrent::map::Concurrent;
use crate::engine::concurrent::order::{AsFinished, AsStarted};
use crate::engine::sequential::then::Then;
use std::hash::Hash;

/// # Async calls
///
/// The calls run on the consumer's task, so they may borrow and need not be `Send`. They keep
/// running while the consumer is busy. From the first demand on, all `limit` calls are kept busy,
/// so put a `take` before them to save calls. The `try_` forms fail with the flux's own error type:
/// a flux that cannot fail first needs [`fallible`](Self::fallible).
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Replaces each item with the output of a call, one at a time.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=2).then(|x| async move { x * 2 })), [2, 4]);
    /// ```
    pub fn then<Fut: Future>(
        self,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = E>> {
        self.wrap(|source| Then::new(source, call, Ok))
    }

    /// [`then`](Self::then) with a call that may fail.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter(1..).fallible().try_then(|x| async move { if x < 2 { Ok(x) } else { Err(x) } });
    /// assert_eq!(outcome(calls), (vec![1], Err(2)));
    /// ```
    pub fn try_then<U, Fut>(
        self,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<U, E>>,
    {
        self.wrap(|source| Then::new(source, call, identity))
    }

    /// Runs up to `limit` calls at once, and emits their outputs in the order of the items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).map_ordered(2, |t| async move { sleep(ms(t)).await; t });
    /// assert_eq!(timeline(calls), [(30, 30), (30, 10)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn map_ordered<Fut: Future>(
        self,
        limit: usize,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = E>> {
        positive("limit", limit);
        self.wrap(|source| Concurrent::new(source, limit, call, Ok, AsStarted::default()))
    }

    /// [`map_ordered`](Self::map_ordered) with calls that may fail. A failure drops the later calls,
    /// and comes after the outputs of the earlier ones.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).fallible().try_map_ordered(2, |t| async move {
    ///     sleep(ms(t)).await;
    ///     if t > 10 { Ok(t) } else { Err(t) }
    /// });
    /// assert_eq!(outcome(calls), (vec![30], Err(10)));
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_map_ordered<U, Fut>(
        self,
        limit: usize,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<U, E>>,
    {
        positive("limit", limit);
        self.wrap(|source| Concurrent::new(source, limit, call, identity, AsStarted::default()))
    }

    /// Runs up to `limit` calls at once, and emits their outputs as they finish.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).map_unordered(2, |t| async move { sleep(ms(t)).await; t });
    /// assert_eq!(timeline(calls), [(10, 10), (30, 30)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn map_unordered<Fut: Future>(
        self,
        limit: usize,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = E>> {
        positive("limit", limit);
        self.wrap(|source| Concurrent::new(source, limit, call, Ok, AsFinished::default()))
    }

    /// [`map_unordered`](Self::map_unordered) with calls that may fail. A failure drops the calls
    /// that are still running.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).fallible().try_map_unordered(2, |t| async move {
    ///     sleep(ms(t)).await;
    ///     if t > 10 { Ok(t) } else { Err(t) }
    /// });
    /// assert_eq!(outcome(calls), (vec![], Err(10)));
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_map_unordered<U, Fut>(
        self,
        limit: usize,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<U, E>>,
    {
        positive("limit", limit);
        self.wrap(|source| Concurrent::new(source, limit, call, identity, AsFinished::default()))
    }

    /// Runs up to `limit` calls at once, but those of one key one after another, in order.
    ///
    /// It reads up to a [window](Self::with_window) ahead to find a key that is free, and forgets a
    /// key that has nothing to do.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let jobs = Flux::iter([('a', 30), ('a', 5), ('b', 10)]);
    /// let calls = jobs.map_by_key(2, |job| job.0, |(key, t)| async move { sleep(ms(t)).await; key });
    /// assert_eq!(timeline(calls), [(10, 'b'), (30, 'a'), (35, 'a')]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn map_by_key<K: Hash + Eq + Clone, Fut: Future>(
        self,
        limit: usize,
        key: impl FnMut(&T) -> K,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = E>> {
        let (limit, window) = (positive("limit", limit), self.window);
        self.wrap(|source| ByKey::new(source, limit, window, (key, call, Ok)))
    }

    /// [`map_by_key`](Self::map_by_key) with calls that may fail. A failure drops the other calls.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter(1..).fallible().try_map_by_key(2, |_| 0, |x| async move {
    ///     if x < 3 { Ok(x) } else { Err(x) }
    /// });
    /// assert_eq!(outcome(calls), (vec![1, 2], Err(3)));
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_map_by_key<K: Hash + Eq + Clone, U, Fut>(
        self,
        limit: usize,
        key: impl FnMut(&T) -> K,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<U, E>>,
    {
        let (limit, window) = (positive("limit", limit), self.window);
        self.wrap(|source| ByKey::new(source, limit, window, (key, call, identity)))
    }

    /// [`map_unordered`](Self::map_unordered) for a crawl: each call gives an output, and further
    /// items to call. It ends when none is left.
    ///
    /// Those items wait in a queue that has no bound, and are called before the next of the input.
    /// They belong to accepted work, so a [graceful stop](Self::stop_on) goes on with them.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let tree = Flux::just(1).expand_unordered(8, |x| async move {
    ///     sleep(ms(x * 10)).await;
    ///     (x, [x * 2, x * 2 + 1].into_iter().filter(|child| *child < 6))
    /// });
    /// assert_eq!(timeline(tree), [(10, 1), (30, 2), (40, 3), (70, 4), (80, 5)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[doc(alias("crawl"))]
    #[track_caller]
    pub fn expand_unordered<U, C: IntoIterator<Item = T>, Fut>(
        self,
        limit: usize,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = (U, C)>,
    {
        positive("limit", limit);
        self.wrap(|source| ExpandUnordered::new(source, limit, call, Ok))
    }

    /// [`expand_unordered`](Self::expand_unordered) with calls that may fail. A failure drops the
    /// other calls and the queue.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let chain = Flux::just(1).fallible().try_expand_unordered(8, |x| async move {
    ///     if x < 3 { Ok((x, [x + 1])) } else { Err(x) }
    /// });
    /// assert_eq!(outcome(chain), (vec![1, 2], Err(3)));
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_expand_unordered<U, C: IntoIterator<Item = T>, Fut>(
        self,
        limit: usize,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<(U, C), E>>,
    {
        positive("limit", limit);
        self.wrap(|source| ExpandUnordered::new(source, limit, call, identity))
    }
}
