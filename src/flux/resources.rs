use super::prelude::*;
use crate::core::sync::Lock;
use crate::engine::lifecycle::cleanup::{Call, Ending, Finally, Release};
use crate::engine::lifecycle::commit::{Commit, Failure};
use crate::engine::lifecycle::graceful_stop::Stop;
use crate::engine::sequential::flatten::Flatten;
use crate::rt::{Executor, Task};
use futures_util::FutureExt;
use futures_util::future::Either;

/// # Ending well
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Calls `action` once the flux is over and its source has been dropped, however it ended.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut ending = None;
    /// values(Flux::iter(1..).finally(|how| ending = Some(how)).take(1));
    /// assert_eq!(ending, Some(Ending::Cancelled));
    /// ```
    #[doc(alias("doFinally", "doOnTerminate", "doAfterTerminate"))]
    pub fn finally(self, action: impl FnOnce(Ending)) -> Flux<impl Source<Item = T, Error = E>> {
        self.wrap(|source| Finally::new(source, Call(Some(action))))
    }

    /// Awaits `cleanup` once the flux is over, after any clean-up upstream.
    ///
    /// The chain waits for it, also when `take`, a timeout or an error downstream has ended this
    /// part. It moves to `executor` only if the whole flux is dropped, if a timeout has waited one
    /// more limit for it, or if the grace of a stop has passed.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let closed = Flux::just(1).finally_async(rt::Threads, |_| sleep(ms(10)));
    /// assert_eq!(timeline(closed.chain(Flux::just(2))), [(0, 1), (10, 2)]);
    /// ```
    pub fn finally_async<Fut>(
        self,
        executor: impl Executor,
        cleanup: impl FnOnce(Ending) -> Fut + Send + 'static,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        let start = Box::new(move |ending| Box::pin(cleanup(ending)) as Task);
        self.wrap(|source| Finally::new(source, Release::new(executor, start)))
    }

    /// [`finally_async`](Self::finally_async) with a clean-up that may fail, as a commit can.
    ///
    /// After a completion, its error is the flux's. An only item, such as a mono's value, waits for
    /// the clean-up and gives way to that error. After a failure or a cancel the flux has its ending
    /// already, so an error of `cleanup` is dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let rows = Flux::iter(1..=2).fallible().try_finally_async(rt::Threads, |_| async { Err("conflict") });
    /// assert_eq!(outcome(rows), (vec![1, 2], Err("conflict")));
    /// ```
    pub fn try_finally_async<Fut>(
        self,
        executor: impl Executor,
        cleanup: impl FnOnce(Ending) -> Fut + Send + 'static,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        E: Send + 'static,
        Fut: Future<Output = Result<(), E>> + Send + 'static,
    {
        fn noting<E: Send + 'static, Fut: Future<Output = Result<(), E>> + Send + 'static>(
            failure: Failure<E>,
            cleanup: impl FnOnce(Ending) -> Fut + Send + 'static,
        ) -> impl FnOnce(Ending) -> Task + Send + 'static {
            move |ending| {
                Box::pin(cleanup(ending).map(move |result| {
                    let error = result.err().filter(|_| ending == Ending::Completed);
                    *failure.lock() = error;
                }))
            }
        }
        let failure = Failure::new(Lock::new(None));
        let release = Release::new(executor, Box::new(noting(failure.clone(), cleanup)));
        self.wrap(|source| Commit::new(Some(Finally::new(source, release)), failure))
    }

    /// Stops gracefully when `signal` completes. Put it at the end of the chain.
    ///
    /// The stop travels upstream like demand, across task hops too. Sources take in nothing new and
    /// channels refuse their producers, while all that was accepted flows on to a completion. Inner
    /// fluxes and calls belong to accepted items, so they run to their own end. A `defer` or `retry`
    /// that has not started makes no flux.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let work = Flux::iter(1..).map_ordered(3, |x| async move { sleep(ms(10)).await; x });
    /// assert_eq!(values(work.chunks(9).stop_on(sleep(ms(5)), ms(100))), [[1, 2, 3]]);
    /// ```
    ///
    /// # Errors
    ///
    /// If that takes longer than `grace`, the consumer's own time included, it fails with a
    /// [`Timeout`](crate::ErrorKind::Timeout) that holds an [`Abandoned`](crate::Abandoned) count.
    /// A terminal's body or writer that has stalled is dropped then. It fails in the same way if
    /// accepted items can never be delivered, as those that a `zip` finds no partner for.
    #[doc(alias("shutdown", "graceful"))]
    pub fn stop_on(
        self,
        signal: impl Future,
        grace: Duration,
    ) -> Flux<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        self.widen().wrap(|source| Stop::new(source, signal, grace))
    }
}

/// # Resources
impl Flux<Infallible> {
    /// Acquires a resource at the first demand, runs the flux that `body` makes of it, and releases
    /// it however that ends. The resource is open only inside that flux, so the calls that need it
    /// belong in `body`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut released = None;
    /// let numbers = Flux::using(|| Ok(3), |&n| Flux::iter(0..n), |n, how| released = Some((n, how)));
    /// assert_eq!((values(numbers), released), (vec![0, 1, 2], Some((3, Ending::Completed))));
    /// ```
    pub fn using<R, I: Source>(
        acquire: impl FnOnce() -> Result<R, I::Error>,
        body: impl FnOnce(&R) -> I,
        release: impl FnOnce(R, Ending),
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        Flux::defer(|| match acquire() {
            Ok(resource) => {
                Either::Left(Flux::new(body(&resource)).finally(|ending| release(resource, ending)))
            }
            Err(error) => Either::Right(Flux::error(error)),
        })
    }

    /// [`using`](Self::using) with an async acquire and release, which runs as in
    /// [`finally_async`](Flux::finally_async).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let numbers = Flux::using_async(rt::Threads, async { Ok(2) }, |&n| Flux::iter(0..n), |_, _| sleep(ms(10)));
    /// assert_eq!(timeline(numbers.chain(Flux::just(9))), [(0, 0), (0, 1), (10, 9)]);
    /// ```
    #[doc(alias("usingWhen"))]
    pub fn using_async<R: Send + 'static, I: Source, Fut>(
        executor: impl Executor,
        acquire: impl Future<Output = Result<R, I::Error>>,
        body: impl FnOnce(&R) -> I,
        release: impl FnOnce(R, Ending) -> Fut + Send + 'static,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>>
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        acquired(acquire, |resource| {
            Flux::new(body(&resource)).finally_async(executor, |ending| release(resource, ending))
        })
    }

    /// [`using_async`](Self::using_async) with a release that may fail, which counts as in
    /// [`try_finally_async`](Flux::try_finally_async).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let insert = |_: &()| Mono::just("row 7").fallible();
    /// let saved = Flux::try_using_async(rt::Threads, async { Ok(()) }, insert, |(), how| async move {
    ///     if how == Ending::Completed { Err("the commit failed") } else { Ok(()) }
    /// });
    /// assert_eq!(run(saved.first()), Err("the commit failed"));
    /// ```
    pub fn try_using_async<R: Send + 'static, I: Source<Error: Send + 'static>, Fut>(
        executor: impl Executor,
        acquire: impl Future<Output = Result<R, I::Error>>,
        body: impl FnOnce(&R) -> I,
        release: impl FnOnce(R, Ending) -> Fut + Send + 'static,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>>
    where
        Fut: Future<Output = Result<(), I::Error>> + Send + 'static,
    {
        acquired(acquire, |resource| {
            Flux::new(body(&resource))
                .try_finally_async(executor, |ending| release(resource, ending))
        })
    }
}

/// `guard` attaches the release in the poll that acquires, so no cancel can fall between the two.
fn acquired<R, I: Source>(
    acquire: impl Future<Output = Result<R, I::Error>>,
    guard: impl FnOnce(R) -> I,
) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
    let guarded = async { acquire.await.map(guard) };
    Flux::from_try_future(guarded).wrap(|source| Flatten::of_intakes(source, identity))
}
