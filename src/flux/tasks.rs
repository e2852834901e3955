use super::prelude::*;
use crate::engine::task_hop::Hop;
use crate::rt::{self, Executor, Spawned};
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
    /// # use creditflow::{*, testkit::*};
    /// let here = std::thread::current().id();
    /// let there = Flux::just(()).map(|()| std::thread::current().id()).run_on(rt::Threads);
    /// assert_ne!(rt::block_on(there.first()).unwrap(), Some(here));
    /// ```
    #[doc(alias("publishOn", "subscribeOn"))]
    pub fn run_on(self, executor: impl Executor) -> Flux<impl Source<Item = T, Error = Error>>
    where
        S: Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let window = self.window;
        self.widen().lift(|source| Hop::new(source, executor, window, identity))
    }

    /// [`run_on`](Self::run_on) that keeps the chain's error type. `lost` converts a `Panic` or an
    /// `Aborted` into it.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
impl<T, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// [`map_ordered`](Self::map_ordered) with each call spawned on `executor`.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let squares = Flux::iter(1..=3).spawn_ordered(2, rt::Threads, |x| async move { x * x });
    /// assert_eq!(rt::block_on(squares.collect::<Vec<_>>()).unwrap(), [1, 4, 9]);
    /// ```
    #[track_caller]
    pub fn spawn_ordered<Fut>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = Error>>
    where
        Fut: Future<Output: Send> + Send + 'static,
    {
        self.widen().try_map_ordered(limit, spawning(executor, call))
    }

    /// [`map_unordered`](Self::map_unordered) with each call spawned on `executor`.
    ///
    /// A call that panics ends the flux. To go on, use `map_unordered` with [`rt::spawn`].
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let squares = Flux::iter(1..=3).spawn_unordered(2, rt::Threads, |x| async move { x * x });
    /// assert_eq!(rt::block_on(squares.fold(0, |sum, x| sum + x)).unwrap(), 14);
    /// ```
    #[doc(alias("parallel"))]
    #[track_caller]
    pub fn spawn_unordered<Fut>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Output, Error = Error>>
    where
        Fut: Future<Output: Send> + Send + 'static,
    {
        self.widen().try_map_unordered(limit, spawning(executor, call))
    }

    /// Calls a blocking or CPU-heavy closure on up to `limit` of `executor`'s blocking threads, and
    /// emits the results in order.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let squares = Flux::iter(1..=3).map_blocking_ordered(2, rt::Threads, |x| x * x);
    /// assert_eq!(rt::block_on(squares.collect::<Vec<_>>()).unwrap(), [1, 4, 9]);
    /// ```
    #[track_caller]
    pub fn map_blocking_ordered<U: Send + 'static>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Flux<impl Source<Item = U, Error = Error>>
    where
        T: Send + 'static,
    {
        self.widen().try_map_ordered(limit, blocking(executor, call))
    }

    /// [`map_blocking_ordered`](Self::map_blocking_ordered) that emits the results as they finish.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let squares = Flux::iter(1..=3).map_blocking_unordered(2, rt::Threads, |x| x * x);
    /// assert_eq!(rt::block_on(squares.fold(0, |sum, x| sum + x)).unwrap(), 14);
    /// ```
    #[track_caller]
    pub fn map_blocking_unordered<U: Send + 'static>(
        self,
        limit: usize,
        executor: impl Executor,
        call: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Flux<impl Source<Item = U, Error = Error>>
    where
        T: Send + 'static,
    {
        self.widen().try_map_unordered(limit, blocking(executor, call))
    }
}

/// # Blocking sources
impl Flux<Infallible> {
    /// The items of an iterator that may block, read on a thread of its own.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// std::thread::spawn(move || sender.send(7));
    /// assert_eq!(rt::block_on(Flux::from_blocking_iter(receiver).collect::<Vec<_>>()).unwrap(), [7]);
    /// ```
    pub fn from_blocking_iter<I>(items: I) -> Flux<impl Source<Item = I::Item, Error = Error>>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static> + 'static,
    {
        Flux::iter(items).run_on(rt::Threads)
    }
}

fn spawning<T, Fut: Future<Output: Send> + Send + 'static>(
    executor: impl Executor,
    mut call: impl FnMut(T) -> Fut,
) -> impl FnMut(T) -> Spawned<Fut::Output> {
    move |item| rt::spawn(&executor, call(item))
}

fn blocking<T: Send + 'static, U: Send + 'static>(
    executor: impl Executor,
    call: impl Fn(T) -> U + Send + Sync + 'static,
) -> impl FnMut(T) -> Spawned<U> {
    let call = Arc::new(call);
    move |item| {
        let call = call.clone();
        rt::spawn_blocking(&executor, move || call(item))
    }
}
