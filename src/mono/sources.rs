use super::value::Mono;
use crate::flux::prelude::*;
use crate::flux::{Retry, Retryable};
use crate::rt::{self, Executor, sleep};

/// # Sources
impl Mono<Infallible> {
    /// One item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1)), Ok(Some(1)));
    /// ```
    pub fn just<T>(item: T) -> Mono<impl Source<Item = T, Error = Infallible>> {
        Mono::from_option(Some(item))
    }

    /// No item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::empty::<u8>()), Ok(None));
    /// ```
    pub fn empty<T>() -> Mono<impl Source<Item = T, Error = Infallible>> {
        Mono::from_option(None)
    }

    /// The item, if there is one.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::from_option(Some(1))), Ok(Some(1)));
    /// ```
    #[doc(alias("justOrEmpty"))]
    pub fn from_option<T>(item: Option<T>) -> Mono<impl Source<Item = T, Error = Infallible>> {
        Mono::of(Flux::iter(item))
    }

    /// Fails at once.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::error::<u8, _>("no")), Err("no"));
    /// ```
    pub fn error<T, E>(error: E) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(Flux::error(error))
    }

    /// The output of a future, which starts at the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::from_future(async { 1 })), Ok(Some(1)));
    /// ```
    #[doc(alias("fromFuture", "fromSupplier"))]
    pub fn from_future<Fut: Future>(
        future: Fut,
    ) -> Mono<impl Source<Item = Fut::Output, Error = Infallible>> {
        Mono::of(Flux::from_future(future))
    }

    /// The output or the error of a future, which starts at the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::from_try_future(Flux::iter(1..=3).count())), Ok(Some(3)));
    /// ```
    pub fn from_try_future<T, E>(
        future: impl Future<Output = Result<T, E>>,
    ) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(Flux::from_try_future(future))
    }

    /// The result of a call that may block, made at the first demand on a thread of `executor`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(rt::block_on(Mono::from_blocking(rt::Threads, || 1)).unwrap(), Some(1));
    /// ```
    #[doc(alias("fromCallable"))]
    #[cfg(not(target_os = "unknown"))]
    pub fn from_blocking<T: Send + 'static>(
        executor: impl Executor,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Mono<impl Source<Item = T, Error = Error>> {
        Mono::from_try_future(async move { rt::spawn_blocking(&executor, call).await })
    }

    /// Makes the mono at the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::defer(|| Mono::just(1))), Ok(Some(1)));
    /// ```
    pub fn defer<I: Source>(
        factory: impl FnOnce() -> Mono<I>,
    ) -> Mono<impl Source<Item = I::Item, Error = I::Error>> {
        Mono::of(Flux::defer(factory))
    }

    /// `()`, once `wait` has passed since the first demand.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(Mono::timer(ms(10))), [(10, ())]);
    /// ```
    pub fn timer(wait: Duration) -> Mono<impl Source<Item = (), Error = Infallible>> {
        Mono::from_future(sleep(wait))
    }

    /// Runs a new mono after each error, as `policy` allows.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut answers = [Err("busy"), Ok(7)].into_iter();
    /// let call = || Mono::from_try_future(std::future::ready(answers.next().unwrap()));
    /// assert_eq!(run(Mono::retry(Retry::times(1), call)), Ok(Some(7)));
    /// ```
    #[doc(alias("retryWhen"))]
    pub fn retry<I: Source>(
        policy: Retry<impl Retryable<I::Error>>,
        factory: impl FnMut() -> Mono<I>,
    ) -> Mono<impl Source<Item = I::Item, Error = I::Error>> {
        Mono::of(Flux::retry(policy, factory))
    }
}
