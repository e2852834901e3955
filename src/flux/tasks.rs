use super::prelude::*;
use crate::engine::parallel::launch::{Blocking, Launch, Spawning};
use crate::engine::parallel::map::{Outcome, ParallelMap};
use crate::engine::task_hop::Hop;
use crate::rt::{self, Executor};
use std::sync::Arc;

/// # Other tasks and threads
///
/// A panic over there is a [`Panic`](crate::ErrorKind::Panic) error here, an executor that shut
/// down is [`Aborted`](crate::ErrorKind::Aborted), and dropping the flux cancels the work.
impl<T: Send + 'static, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Runs everything upstream on a task of its own, spawned at the first poll.
    ///
    /// Upstream sees the true demand. The hop holds at most a [window](Self::with_window), and never
    /// more than that demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let here = std::thread::current().id();
    /// let there = Flux::just(()).map(|()| std::thread::current().id()).run_on(rt::Threads);
    /// assert_ne!(rt::block_on(there.first()).unwrap(), Some(here));
    /// ```
    #[doc(alias("publishOn", "subscribeOn"))]
    pub fn run_on(self, executor: impl Executor) -> Flux<impl Source<Item = T, Error = E::Wide>>
    where
        S: Send + 'static,
        E: Fallible<Wide: Send + 'static> + 'static,
    {
        let window = self.window;
        self.widen().lift(|source| Hop::new(source, executor, window, E::Wide::from))
    }

    /// [`run_on`](Self::run_on) that keeps the chain's error type. `lost` converts a `Panic` or an
    /// `Aborted` into it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let failing = Flux::error::<u8, _>("no").run_on_or(rt::Threads, |_| "crashed");
    /// assert_eq!(rt::block_on(failing.count()), Err("no"));
    /// ```
    pub fn run_on_or(
        self,
        executor: impl Executor,
        lost: impl FnOnce(Error) -> E,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        S: Send + 'static,
        E: Send + 'static,
    {
        let window = self.window;
        self.lift(|source| Hop::new(source, executor, window, lost))
    }
}

/// # Work on many cores
///
/// Up to `limit` workers each run one call at a time, and stay while there is work. To keep them
/// busy, the map reads ahead by about 2 ms of work: at most a [window](Self::with_window), at most
/// twice the limit while calls are slow, and no more than the larger of the demand and the limit.
impl<T, E: Fallible, S: Source<Item = T, Error = E>> Flux<S> {
    /// [`map_ordered`](Self::map_ordered) with each call spawned on `executor`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let squares = Flux::iter(1..=3).spawn_ordered(2, rt::Threads, |x| async move { x * x });
    /// assert_eq!(rt::block_on(squares.collect::<Vec<_>>()).unwrap(), [1, 4, 9]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn spawn_ordered<Fut>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = E::Wide>>
    where
        Fut: Future<Output: Send> + Send + 'static,
    {
        self.parallel(limit, true, call, Spawning(executor), plain())
    }

    /// [`map_unordered`](Self::map_unordered) with each call spawned on `executor`.
    ///
    /// A call that panics ends the flux. For a result that says so, use `map_unordered` with [`rt::spawn`].
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let squares = Flux::iter(1..=3).spawn_unordered(2, rt::Threads, |x| async move { x * x });
    /// assert_eq!(rt::block_on(squares.fold(0, |sum, x| sum + x)).unwrap(), 14);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[doc(alias("parallel"))]
    #[track_caller]
    pub fn spawn_unordered<Fut>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = E::Wide>>
    where
        Fut: Future<Output: Send> + Send + 'static,
    {
        self.parallel(limit, false, call, Spawning(executor), plain())
    }

    /// Calls a blocking or CPU-heavy closure on up to `limit` of `executor`'s blocking threads, and
    /// emits the results in order.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let squares = Flux::iter(1..=3).map_blocking_ordered(2, rt::Threads, |x| x * x);
    /// assert_eq!(rt::block_on(squares.collect::<Vec<_>>()).unwrap(), [1, 4, 9]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    #[cfg(not(target_os = "unknown"))]
    pub fn map_blocking_ordered<U: Send + 'static>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        T: Send + 'static,
    {
        self.parallel(limit, true, identity, Blocking(executor, Arc::new(call)), plain())
    }

    /// [`map_blocking_ordered`](Self::map_blocking_ordered) that emits the results as they finish.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let squares = Flux::iter(1..=3).map_blocking_unordered(2, rt::Threads, |x| x * x);
    /// assert_eq!(rt::block_on(squares.fold(0, |sum, x| sum + x)).unwrap(), 14);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    #[cfg(not(target_os = "unknown"))]
    pub fn map_blocking_unordered<U: Send + 'static>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        T: Send + 'static,
    {
        self.parallel(limit, false, identity, Blocking(executor, Arc::new(call)), plain())
    }

    /// [`spawn_ordered`](Self::spawn_ordered) with calls that may fail, as in
    /// [`try_map_ordered`](Self::try_map_ordered).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter(["1", "x"]).try_spawn_ordered(2, rt::Threads, |text| async move {
    ///     text.parse::<u8>().map_err(Error::new)
    /// });
    /// assert_eq!(rt::block_on(calls.drain()).unwrap_err().kind(), ErrorKind::Other);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_spawn_ordered<U: Send + 'static, Fut>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        E::Wide: Send + 'static,
        Fut: Future<Output = Result<U, E::Wide>> + Send + 'static,
    {
        self.parallel(limit, true, call, Spawning(executor), fallible())
    }

    /// [`map_blocking_ordered`](Self::map_blocking_ordered) with calls that may fail, as in
    /// [`try_map_ordered`](Self::try_map_ordered).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let parse = |text: &str| text.parse::<u8>().map_err(Error::new);
    /// let calls = Flux::iter(["1", "x"]).try_map_blocking_ordered(2, rt::Threads, parse);
    /// assert_eq!(rt::block_on(calls.drain()).unwrap_err().kind(), ErrorKind::Other);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    #[cfg(not(target_os = "unknown"))]
    pub fn try_map_blocking_ordered<U: Send + 'static>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl Fn(T) -> Result<U, E::Wide> + Send + Sync + 'static,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        T: Send + 'static,
        E::Wide: Send + 'static,
    {
        self.parallel(limit, true, identity, Blocking(executor, Arc::new(call)), fallible())
    }

    /// [`spawn_unordered`](Self::spawn_unordered) with calls that may fail, as in
    /// [`try_map_unordered`](Self::try_map_unordered).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter(["1", "x"]).try_spawn_unordered(2, rt::Threads, |text| async move {
    ///     text.parse::<u8>().map_err(Error::new)
    /// });
    /// assert_eq!(rt::block_on(calls.drain()).unwrap_err().kind(), ErrorKind::Other);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_spawn_unordered<U: Send + 'static, Fut>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        E::Wide: Send + 'static,
        Fut: Future<Output = Result<U, E::Wide>> + Send + 'static,
    {
        self.parallel(limit, false, call, Spawning(executor), fallible())
    }

    /// [`map_blocking_unordered`](Self::map_blocking_unordered) with calls that may fail, as in
    /// [`try_map_unordered`](Self::try_map_unordered).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let parse = |text: &str| text.parse::<u8>().map_err(Error::new);
    /// let calls = Flux::iter(["1", "x"]).try_map_blocking_unordered(2, rt::Threads, parse);
    /// assert_eq!(rt::block_on(calls.drain()).unwrap_err().kind(), ErrorKind::Other);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    #[cfg(not(target_os = "unknown"))]
    pub fn try_map_blocking_unordered<U: Send + 'static>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl Fn(T) -> Result<U, E::Wide> + Send + Sync + 'static,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        T: Send + 'static,
        E::Wide: Send + 'static,
    {
        self.parallel(limit, false, identity, Blocking(executor, Arc::new(call)), fallible())
    }

    #[track_caller]
    fn parallel<F, L, J, R, U>(
        self,
        limit: usize,
        is_ordered: bool,
        prepare: F,
        launcher: L,
        outcome: Outcome<R, U, E::Wide>,
    ) -> Flux<impl Source<Item = U, Error = E::Wide>>
    where
        F: FnMut(T) -> J,
        L: Launch<J, R>,
    {
        let bounds = (positive("limit", limit), self.window, is_ordered);
        self.widen().wrap(|source| ParallelMap::new(source, bounds, prepare, launcher, outcome))
    }
}

/// # Blocking sources
impl Flux<Infallible> {
    /// The items of an iterator that may block, read on a thread of its own.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// std::thread::spawn(move || sender.send(7));
    /// assert_eq!(rt::block_on(Flux::from_blocking_iter(receiver).collect::<Vec<_>>()).unwrap(), [7]);
    /// ```
    #[cfg(not(target_os = "unknown"))]
    pub fn from_blocking_iter<I>(items: I) -> Flux<impl Source<Item = I::Item, Error = Error>>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static> + 'static,
    {
        Flux::iter(items).run_on(rt::Threads)
    }
}

fn plain<U, E>() -> Outcome<U, U, E> {
    Outcome { is_failure: |_| false, into_result: Ok }
}

fn fallible<U, E>() -> Outcome<Result<U, E>, U, E> {
    Outcome { is_failure: Result::is_err, into_result: identity }
}
