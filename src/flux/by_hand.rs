use super::prelude::*;
use crate::core::Budget;
use crate::operator::input::overdue;
use crate::operator::prelude::*;
use crate::operator::root::LoopBudget;
use crate::rt;
use futures_core::{FusedFuture, FusedStream, Stream};
use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Waker;

/// # Loops by hand
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// The next item. It needs a flux that is `Unpin`, which [`boxed`](Self::boxed) always is.
    ///
    /// Nothing upstream is polled while the body of a `next()` loop runs, so calls in flight
    /// freeze. If the body awaits, use [`for_each`](Self::for_each), [`cursor`](Self::cursor) or
    /// [`run_on`](Self::run_on).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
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
    /// use creditflow::{testkit::*, *};
    /// let time = VirtualTime::new();
    /// time.block_on(async {
    ///     let calls = Flux::iter([10, 20]).map_ordered(2, |t| async move {
    ///         sleep(ms(t)).await;
    ///         sleep(ms(t)).await;
    ///     });
    ///     let mut calls = calls.cursor();
    ///     while let Some(()) = calls.try_next().await.unwrap() {
    ///         calls.alongside(sleep(ms(100))).await;
    ///     }
    /// });
    /// assert_eq!(time.elapsed(), ms(220));
    /// ```
    pub fn cursor(self) -> Cursor<S, E> {
        Cursor { input: Box::pin(Input::new(self.into_source())), budget: LoopBudget::NEW }
    }

    /// An iterator that blocks its thread for each item. Do not use it in async code.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let sum: Result<i32, _> = Flux::iter(1..=3).into_blocking_iter().sum();
    /// assert_eq!(sum, Ok(6));
    /// ```
    #[doc(alias("toIterable", "toStream"))]
    #[cfg(not(target_os = "unknown"))]
    pub fn into_blocking_iter(self) -> impl Iterator<Item = Result<T, E>> {
        let mut flux = Box::pin(self);
        std::iter::from_fn(move || {
            match flux.as_mut().poll_next(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(next) => next,
                Poll::Pending => rt::block_on(poll_fn(|cx| flux.as_mut().poll_next(cx))),
            }
        })
    }
}

/// Reads a flux by hand without freezing it. See [`Flux::cursor`].
#[must_use = "a cursor does nothing unless it is read"]
pub struct Cursor<S, E> {
    input: Pin<Box<Input<S, E>>>,
    budget: LoopBudget,
}

impl<T, E, S: Source<Item = T, Error = E>> Cursor<S, E> {
    /// The next item. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<T, E>> {
        poll_fn(|cx| {
            let mut item = None;
            let end = self.budget.next(self.input.as_mut(), cx, UNBOUNDED, &mut item);
            if let Some(item) = item {
                return Poll::Ready(Some(Ok(item)));
            }
            let end = ready!(end);
            self.input.as_mut().drop_source();
            Poll::Ready(end.err().map(Err))
        })
        .await
    }

    /// [`next`](Self::next) with the error outermost, for `?`.
    pub async fn try_next(&mut self) -> Result<Option<T>, E> {
        self.next().await.transpose()
    }

    /// Awaits `future` while the flux's calls, timers and buffers keep running.
    pub async fn alongside<F: IntoFuture>(&mut self, future: F) -> F::Output {
        let mut future = pin!(future.into_future());
        poll_fn(|cx| {
            let polled = future.as_mut().poll(cx);
            if polled.is_pending() {
                self.poll_closed(cx);
            }
            polled
        })
        .await
    }

    fn poll_closed(&mut self, cx: &mut Context<'_>) {
        let _no_item = self
            .budget
            .poll(cx, |cx, credit| self.input.as_mut().pull(cx, credit, Ask::closed(UNBOUNDED)));
    }

    /// Awaits the body of a terminal, which a grace may cut short, and whose error ends the flux.
    pub(super) async fn run_body<A>(
        &mut self,
        body: impl Future<Output = Result<A, E>>,
    ) -> Result<A, E> {
        let mut body = pin!(Some(body));
        poll_fn(|cx| {
            match body.as_mut().as_pin_mut().map(|body| body.poll(cx)) {
                Some(Poll::Ready(Ok(output))) => return Poll::Ready(Ok(output)),
                Some(Poll::Ready(Err(error))) => {
                    body.set(None);
                    self.input.as_mut().fail(cx, Budget::full().credit(), error);
                }
                _ => self.poll_closed(cx),
            }
            if body.is_none()
                && let Poll::Ready(Signal::<(), E>::Error(error)) = self.input.as_mut().poll_end()
            {
                return Poll::Ready(Err(error));
            }
            overdue(self.input.as_mut(), cx).map(Err)
        })
        .await
    }
}

impl<S, E> fmt::Debug for Cursor<S, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("ended", &!self.input.is_live()).finish()
    }
}

/// The future of [`Flux::next`].
// That of `StreamExt::next` is seldom inlined into the caller's loop.
#[must_use = "futures do nothing unless awaited"]
pub struct Next<'a, S>(&'a mut Flux<S>);

impl<S> fmt::Debug for Next<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Next").field(&self.0).finish()
    }
}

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
