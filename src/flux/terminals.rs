use super::prelude::*;
use crate::core::Budget;
use crate::engine::terminal::fold::Fold;
use crate::engine::terminal::forward::Forward;
use crate::operator::prelude::*;
use crate::rt::block_on;
use futures_core::{FusedFuture, FusedStream, Stream};
use futures_util::sink::Sink;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Waker;

/// # Terminals
///
/// These show unbounded demand. While an async body waits, work in flight upstream goes on.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Folds all items into one value.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
        Fold::new(self.source, init, by_value(add))
    }

    /// Folds with an async step that may fail. This is how a body gets `&mut` state, such as a writer.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
            total = cursor.alongside(add(total, item)).await?;
        }
    }

    /// Gathers all items into a collection.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
        Fold::new(self.source, C::default(), push::<T, C>)
    }

    /// Awaits `body` for each item, one at a time. If it needs `&mut` state across an await, use
    /// [`try_fold`](Self::try_fold).
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let mut seen = Vec::new();
    /// run(Flux::iter(1..=2).for_each(|x| { seen.push(x); sleep(ms(1)) })).unwrap();
    /// assert_eq!(seen, [1, 2]);
    /// ```
    pub fn for_each<Fut>(self, body: impl FnMut(T) -> Fut) -> impl Future<Output = Result<(), E>>
    where
        Fut: Future<Output = ()>,
    {
        self.then(body).drain()
    }

    /// Awaits `body` for each item, and stops at its first error.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
        self.try_then(body).drain()
    }

    /// Runs the flux to its end and discards the items.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
    /// # use creditflow::{*, testkit::*};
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
    /// # use creditflow::{*, testkit::*};
    /// assert_eq!(run(Flux::iter(1..).any(|x| x == 3)), Ok(true));
    /// ```
    #[doc(alias("hasElement", "hasElements"))]
    pub async fn any(self, test: impl FnMut(T) -> bool) -> Result<bool, E> {
        Ok(self.map(test).filter(|passed| *passed).take(1).count().await? > 0)
    }

    /// Whether all items pass `test`. It stops at the first that does not.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// assert_eq!(run(Flux::iter(1..).all(|x| x < 3)), Ok(false));
    /// ```
    pub async fn all(self, mut test: impl FnMut(T) -> bool) -> Result<bool, E> {
        Ok(!self.any(|item| !test(item)).await?)
    }

    /// Sends all items to a sink, flushing whenever the flux goes idle, and closes it. After an
    /// error of the flux, the sink is flushed and not closed.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let mut sink = Vec::new();
    /// run(Flux::iter(1..=2).forward(&mut sink)).unwrap();
    /// assert_eq!(sink, [1, 2]);
    /// ```
    pub fn forward(self, sink: impl Sink<T, Error = E>) -> impl Future<Output = Result<(), E>> {
        Forward::new(self.source, sink)
    }

    /// The next item. It needs a flux that is `Unpin`, which [`boxed`](Self::boxed) always is.
    ///
    /// Nothing upstream is polled while the body of a `next()` loop runs, so calls in flight
    /// freeze. If the body awaits, use [`for_each`](Self::for_each), [`cursor`](Self::cursor) or
    /// [`run_on`](Self::run_on).
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let mut numbers = Flux::just(1);
    /// assert_eq!((run(numbers.next()), run(numbers.next())), (Some(Ok(1)), None));
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing.
    #[allow(clippy::should_implement_trait)]
    #[inline]
    pub fn next(&mut self) -> Next<'_, S>
    where
        S: Unpin,
    {
        Next(self)
    }

    /// For a hand-written loop whose body awaits: [`Cursor::alongside`] keeps upstream running.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let time = VirtualTime::new();
    /// time.block_on(async {
    ///     let calls = Flux::iter([10, 20]).map_ordered(2, |t| async move {
    ///         sleep(ms(t)).await;
    ///         sleep(ms(t)).await;
    ///     });
    ///     let mut calls = calls.cursor();
    ///     while let Some(Ok(())) = calls.next().await {
    ///         calls.alongside(sleep(ms(100))).await;
    ///     }
    /// });
    /// assert_eq!(time.elapsed(), ms(220));
    /// ```
    pub fn cursor(self) -> Cursor<S, E> {
        Cursor { input: Box::pin(Input::new(self.source)), budget: Budget::FULL }
    }

    /// An iterator that blocks its thread for each item. Do not use it in async code.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let sum: Result<i32, _> = Flux::iter(1..=3).into_blocking_iter().sum();
    /// assert_eq!(sum, Ok(6));
    /// ```
    #[doc(alias("toIterable", "toStream"))]
    pub fn into_blocking_iter(self) -> impl Iterator<Item = Result<T, E>> {
        let mut flux = Box::pin(self);
        std::iter::from_fn(move || {
            match flux.as_mut().poll_next(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(next) => next,
                Poll::Pending => block_on(poll_fn(|cx| flux.as_mut().poll_next(cx))),
            }
        })
    }
}

/// Reads a flux by hand without freezing it. See [`Flux::cursor`].
pub struct Cursor<S, E> {
    input: Pin<Box<Input<S, E>>>,
    budget: isize,
}

impl<T, E, S: Source<Item = T, Error = E>> Cursor<S, E> {
    /// The next item. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<T, E>> {
        let item = poll_fn(|cx| {
            Budget::across_polls(&mut self.budget, cx, |cx, credit| {
                self.input.as_mut().pull(cx, credit, Ask::open(UNBOUNDED))
            })
        });
        item.await.map(Ok).or_else(|| self.input.as_mut().finish().err().map(Err))
    }

    /// Awaits `future` while the flux's calls, timers and buffers keep running.
    pub async fn alongside<F: IntoFuture>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future.into_future());
        poll_fn(|cx| {
            let polled = future.as_mut().poll(cx);
            if polled.is_pending() {
                self.input.as_mut().poll_closed(cx, Budget::full().credit(), UNBOUNDED);
            }
            polled
        })
        .await
    }
}

/// The future of [`Flux::next`].
// That of `StreamExt::next` is seldom inlined into the caller's loop.
#[must_use = "futures do nothing unless awaited"]
pub struct Next<'a, S>(&'a mut Flux<S>);

impl<S: Source + Unpin> Future for Next<'_, S> {
    type Output = Option<Result<S::Item, S::Error>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut *self.get_mut().0).poll_next(cx)
    }
}

impl<S: Source + Unpin> FusedFuture for Next<'_, S> {
    fn is_terminated(&self) -> bool {
        self.0.is_terminated()
    }
}
