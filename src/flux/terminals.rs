use super::prelude::*;
use crate::engine::sequential::then::Then;
use crate::engine::terminal::fold::Fold;
use crate::engine::terminal::forward::Forward;
use futures_util::sink::Sink;

/// # Terminals
///
/// These show unbounded demand. While an async body waits, work in flight upstream goes on.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Folds all items into one value.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..=4).fold(0, |sum, x| sum + x)), Ok(10));
    /// ```
    #[doc(alias("reduceWith"))]
    #[inline]
    pub fn fold<A>(
        self,
        init: A,
        add: impl FnMut(A, T) -> A,
    ) -> impl Future<Output = Result<A, E>> {
        #[inline]
        fn by_value<A, T>(mut add: impl FnMut(A, T) -> A) -> impl FnMut(&mut Option<A>, T) {
            move |total, item| *total = total.take().map(|total| add(total, item))
        }
        Fold::new(self.into_source(), init, by_value(add))
    }

    /// Folds with an async step that may fail. This is how a body gets `&mut` state, such as a writer.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let log = Flux::iter(["a", "b"]).try_fold(String::new(), |mut log, line| async move {
    ///     log.push_str(line);
    ///     Ok(log)
    /// });
    /// assert_eq!(run(log).unwrap(), "ab");
    /// ```
    pub async fn try_fold<A, Fut>(self, init: A, mut add: impl FnMut(A, T) -> Fut) -> Result<A, E>
    where
        Fut: Future<Output = Result<A, E>>,
    {
        let (mut cursor, mut total) = (self.cursor(), init);
        loop {
            let Some(item) = cursor.next().await.transpose()? else { return Ok(total) };
            total = cursor.run_body(add(total, item)).await?;
        }
    }

    /// Gathers all items into a collection.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..=3).collect::<Vec<_>>()), Ok(vec![1, 2, 3]));
    /// ```
    #[doc(alias("collectList", "collectMap"))]
    pub fn collect<C: Default + Extend<T>>(self) -> impl Future<Output = Result<C, E>> {
        #[inline]
        fn push<T, C: Extend<T>>(items: &mut Option<C>, item: T) {
            if let Some(items) = items {
                items.extend(Some(item));
            }
        }
        Fold::new(self.into_source(), C::default(), push::<T, C>)
    }

    /// Awaits `body` for each item, one at a time. If it needs `&mut` state across an await, use
    /// [`try_fold`](Self::try_fold).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut seen = Vec::new();
    /// run(Flux::iter(1..=2).for_each(|x| { seen.push(x); sleep(ms(1)) })).unwrap();
    /// assert_eq!(seen, [1, 2]);
    /// ```
    pub fn for_each<Fut>(self, body: impl FnMut(T) -> Fut) -> impl Future<Output = Result<(), E>>
    where
        Fut: Future<Output = ()>,
    {
        self.wrap(|source| Then::new(source, body, Ok).for_body()).drain()
    }

    /// Awaits `body` for each item, and stops at its first error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let checked = Flux::iter(1..).fallible().try_for_each(|x| async move {
    ///     if x < 3 { Ok(()) } else { Err(x) }
    /// });
    /// assert_eq!(run(checked), Err(3));
    /// ```
    pub fn try_for_each<Fut>(
        self,
        body: impl FnMut(T) -> Fut,
    ) -> impl Future<Output = Result<(), E>>
    where
        Fut: Future<Output = Result<(), E>>,
    {
        self.wrap(|source| Then::new(source, body, identity).for_body()).drain()
    }

    /// Runs the flux to its end and discards the items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..=3).drain()), Ok(()));
    /// ```
    #[doc(alias("ignoreElements"))]
    pub fn drain(self) -> impl Future<Output = Result<(), E>> {
        fn discard<T>((): (), _: T) {}
        self.fold((), discard)
    }

    /// Counts the items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter("abc".chars()).count()), Ok(3));
    /// ```
    pub fn count(self) -> impl Future<Output = Result<usize, E>> {
        fn one_more<T>(count: usize, _: T) -> usize {
            count + 1
        }
        self.fold(0, one_more)
    }

    /// Whether any item passes `test`. It stops at the first that does.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).any(|x| x == 3)), Ok(true));
    /// ```
    #[doc(alias("hasElement", "hasElements"))]
    pub async fn any(self, test: impl FnMut(T) -> bool) -> Result<bool, E> {
        Ok(self.map(test).filter(|passed| *passed).take(1).count().await? > 0)
    }

    /// Whether all items pass `test`. It stops at the first that does not.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).all(|x| x < 3)), Ok(false));
    /// ```
    pub async fn all(self, mut test: impl FnMut(T) -> bool) -> Result<bool, E> {
        Ok(!self.any(|item| !test(item)).await?)
    }

    /// Sends all items to a sink, flushing whenever the flux goes idle, and closes it. After an
    /// error of the flux, the sink is flushed and not closed. If that error is a
    /// [`timeout`](Self::timeout), the flush is given up when it has made no progress for as long
    /// again, and for at least a second.
    ///
    /// The sink must fail with the flux's error type. Convert the flux's with
    /// [`err_into`](Self::err_into), or the sink's with futures' `sink.sink_map_err(Error::new)`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut sink = Vec::new();
    /// run(Flux::iter(1..=2).forward(&mut sink)).unwrap();
    /// assert_eq!(sink, [1, 2]);
    /// ```
    pub fn forward(self, sink: impl Sink<T, Error = E>) -> impl Future<Output = Result<(), E>> {
        Forward::new(self.into_source(), sink)
    }
}
