use super::value::{BoxMono, Mono};
use crate::engine::lifecycle::cleanup::Ending;
use crate::engine::sequential::flatten::Flatten;
use crate::flux::prelude::*;
use crate::rt::Executor;

/// # Operators
///
/// Each means what it does on [`Flux`]. For any other, use [`via`](Self::via).
impl<T, E, S: Source<Item = T, Error = E>> Mono<S> {
    /// Applies flux operators, and takes the first item of the result.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just('a').via(Flux::enumerate)), Ok(Some((0, 'a'))));
    /// ```
    #[doc(alias("transform"))]
    pub fn via<I: Source>(
        self,
        processor: impl FnOnce(Flux<S>) -> Flux<I>,
    ) -> Mono<impl Source<Item = I::Item, Error = I::Error>> {
        processor(self.flux).first()
    }

    /// Replaces the item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).map(|x| x + 1)), Ok(Some(2)));
    /// ```
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Mono<impl Source<Item = U, Error = E>> {
        Mono::of(self.flux.map(once(f)))
    }

    /// Replaces the item, or fails.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert!(run(Mono::just("x").fallible().try_map(|text| text.parse::<u8>())).is_err());
    /// ```
    pub fn try_map<U>(
        self,
        f: impl FnOnce(T) -> Result<U, E>,
    ) -> Mono<impl Source<Item = U, Error = E>> {
        Mono::of(self.flux.try_map(once(f)))
    }

    /// Keeps the item if it passes `test`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).filter(|x| x % 2 == 0)), Ok(None));
    /// ```
    pub fn filter(self, test: impl FnMut(&T) -> bool) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.filter(test))
    }

    /// Replaces the item, or drops it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just("x").filter_map(|text| text.parse::<u8>().ok())), Ok(None));
    /// ```
    pub fn filter_map<U>(
        self,
        f: impl FnOnce(T) -> Option<U>,
    ) -> Mono<impl Source<Item = U, Error = E>> {
        Mono::of(self.flux.filter_map(once(f)))
    }

    /// Replaces the item with the output of a call.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).then(|x| async move { x + 1 })), Ok(Some(2)));
    /// ```
    pub fn then<Fut: Future>(
        self,
        call: impl FnOnce(T) -> Fut,
    ) -> Mono<impl Source<Item = Fut::Output, Error = E>> {
        Mono::of(self.flux.then(once(call)))
    }

    /// Replaces the item with the output of a call that may fail.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).fallible().try_then(|x| async move { Err::<u8, _>(x) })), Err(1));
    /// ```
    pub fn try_then<U, Fut>(
        self,
        call: impl FnOnce(T) -> Fut,
    ) -> Mono<impl Source<Item = U, Error = E>>
    where
        Fut: Future<Output = Result<U, E>>,
    {
        Mono::of(self.flux.try_then(once(call)))
    }

    /// Goes on with the mono that `open` makes of the item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).flat_map(|x| Mono::just(x + 1))), Ok(Some(2)));
    /// ```
    #[doc(alias("flatMap"))]
    pub fn flat_map<U, I>(
        self,
        open: impl FnOnce(T) -> Mono<I>,
    ) -> Mono<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        Mono::of(self.flux.flat_map(once(open)))
    }

    /// Goes on with the flux that `open` makes of the item. A graceful stop treats it as a source.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Mono::just(2).flat_map_many(|n| Flux::iter(0..n))), [0, 1]);
    /// ```
    #[doc(alias("flatMapMany"))]
    pub fn flat_map_many<U, I>(
        self,
        open: impl FnOnce(T) -> I,
    ) -> Flux<impl Source<Item = U, Error = E>>
    where
        I: Source<Item = U, Error = E>,
    {
        self.flux.wrap(|source| Flatten::of_intakes(source, once(open)))
    }

    /// Runs both at once, and pairs their items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(Mono::timer(ms(10)).zip(Mono::timer(ms(20)))), [(20, ((), ()))]);
    /// ```
    #[doc(alias("zipWith"))]
    pub fn zip<U>(
        self,
        other: impl Source<Item = U, Error = E>,
    ) -> Mono<impl Source<Item = (T, U), Error = E>> {
        self.flux.zip(other).first()
    }

    /// The item, or if there is none, `item`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::empty().default_if_empty(9)), Ok(Some(9)));
    /// ```
    #[doc(alias("defaultIfEmpty"))]
    pub fn default_if_empty(self, item: T) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.default_if_empty(item))
    }

    /// The item, or if there is none, that of `other`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::empty().switch_if_empty(Mono::just(9))), Ok(Some(9)));
    /// ```
    #[doc(alias("switchIfEmpty"))]
    pub fn switch_if_empty(
        self,
        other: Mono<impl Source<Item = T, Error = E>>,
    ) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.switch_if_empty(other))
    }

    /// Emits the item `wait` after it arrived.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(Mono::just(1).delay(ms(10))), [(10, 1)]);
    /// ```
    #[doc(alias("delayElement"))]
    pub fn delay(self, wait: Duration) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.delay_each(wait))
    }

    /// Fails with [`Timeout`](crate::ErrorKind::Timeout) if the wait lasts `limit`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::timer(ms(9)).timeout(ms(5))).unwrap_err().kind(), ErrorKind::Timeout);
    /// ```
    pub fn timeout(self, limit: Duration) -> Mono<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        Mono::of(self.flux.timeout(limit))
    }

    /// [`timeout`](Self::timeout) with an error of the chain's own type.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::timer(ms(9)).fallible().timeout_or(ms(5), || "late")), Err("late"));
    /// ```
    pub fn timeout_or(
        self,
        limit: Duration,
        error: impl FnOnce() -> E,
    ) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.timeout_or(limit, error))
    }

    /// Replaces the error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::error::<u8, _>("no").map_err(str::len)), Err(2));
    /// ```
    pub fn map_err<E2>(self, f: impl FnOnce(E) -> E2) -> Mono<impl Source<Item = T, Error = E2>> {
        Mono::of(self.flux.map_err(f))
    }

    /// Converts the error with `Into`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::error::<u8, _>(1_u8).err_into::<u32>()), Err(1));
    /// ```
    pub fn err_into<E2>(self) -> Mono<impl Source<Item = T, Error = E2>>
    where
        E: Into<E2>,
    {
        Mono::of(self.flux.err_into())
    }

    /// After an error, goes on with the mono that `fallback` makes of it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::error("no").on_error_resume(|_| Mono::just(0))), Ok(Some(0)));
    /// ```
    #[doc(alias("onErrorResume"))]
    pub fn on_error_resume<I: Source<Item = T>>(
        self,
        fallback: impl FnOnce(E) -> Mono<I>,
    ) -> Mono<impl Source<Item = T, Error = I::Error>> {
        Mono::of(self.flux.on_error_resume(fallback))
    }

    /// Shows the item to `look`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut seen = None;
    /// assert_eq!(run(Mono::just(1).inspect(|x| seen = Some(*x))), Ok(seen));
    /// ```
    #[doc(alias("doOnNext"))]
    pub fn inspect(self, look: impl FnMut(&T)) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.inspect(look))
    }

    /// Calls `action` once the mono is over, however it ended.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut ending = None;
    /// run(Mono::just(1).finally(|how| ending = Some(how))).unwrap();
    /// assert_eq!(ending, Some(Ending::Completed));
    /// ```
    #[doc(alias("doFinally"))]
    pub fn finally(self, action: impl FnOnce(Ending)) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.finally(action))
    }

    /// Awaits `cleanup` once the mono is over, before its result is passed on.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let committed = Mono::just(1).finally_async(rt::Threads, |how| async move {
    ///     assert_eq!(how, Ending::Completed);
    ///     sleep(ms(10)).await
    /// });
    /// assert_eq!(timeline(committed), [(10, 1)]);
    /// ```
    pub fn finally_async<Fut>(
        self,
        executor: impl Executor,
        cleanup: impl FnOnce(Ending) -> Fut + Send + 'static,
    ) -> Mono<impl Source<Item = T, Error = E>>
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.flux.finally_async(executor, cleanup).first()
    }

    /// [`finally_async`](Self::finally_async) with a clean-up that may fail, as a commit can. After
    /// a completion, its error takes the place of the result.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let saved = Mono::just(1).fallible().try_finally_async(rt::Threads, |_| async { Err("conflict") });
    /// assert_eq!(run(saved), Err("conflict"));
    /// ```
    pub fn try_finally_async<Fut>(
        self,
        executor: impl Executor,
        cleanup: impl FnOnce(Ending) -> Fut + Send + 'static,
    ) -> Mono<impl Source<Item = T, Error = E>>
    where
        E: Send + 'static,
        Fut: Future<Output = Result<(), E>> + Send + 'static,
    {
        self.flux.try_finally_async(executor, cleanup).last()
    }

    /// Runs everything upstream on a task of its own.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(rt::block_on(Mono::just(1).run_on(rt::Threads)).unwrap(), Some(1));
    /// ```
    #[doc(alias("subscribeOn", "publishOn"))]
    pub fn run_on(self, executor: impl Executor) -> Mono<impl Source<Item = T, Error = E::Wide>>
    where
        S: Send + 'static,
        T: Send + 'static,
        E: Fallible<Wide: Send + 'static> + 'static,
    {
        let window = self.flux.window;
        self.flux.in_window(1).run_on(executor).in_window(window).first()
    }

    /// Erases the type of the chain.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let one: BoxMono<u8, _> = Mono::just(1).boxed();
    /// assert_eq!(run(one), Ok(Some(1)));
    /// ```
    pub fn boxed<'a>(self) -> BoxMono<'a, T, E>
    where
        S: Send + 'a,
    {
        Mono::of(self.flux.boxed())
    }
}

/// # Monos that cannot fail
impl<T, S: Source<Item = T, Error = Infallible>> Mono<S> {
    /// Gives the mono an error type, so that it can meet one that has it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Mono::just(1).fallible::<String>()), Ok(Some(1)));
    /// ```
    pub fn fallible<E>(self) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.flux.fallible())
    }
}

/// Fits a closure to a flux operator that will call it at most once.
fn once<T, U>(f: impl FnOnce(T) -> U) -> impl FnMut(T) -> U {
    let mut f = Some(f);
    move |item| f.take().expect("a mono has at most one item")(item)
}
