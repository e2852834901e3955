//! The public ways to call under a limiter.

use super::call_each::CallEach;
use super::limiter::{Blocked, Limiter};
use crate::engine::concurrent::order::{AsFinished, AsStarted};
use crate::flux::prelude::*;
use crate::flux::{Retry, Retryable, Tries};
use crate::rt::sleep;
use std::future::poll_fn;
use std::task::Poll;

impl Limiter {
    /// Awaits the future that `call` makes, and a new one after each error, as `retry` allows.
    ///
    /// Each attempt takes a slot and a unit of the rate. Between attempts the call holds no slot.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (time, limiter) = (VirtualTime::new(), Limiter::fixed(4).rate(1, ms(100)));
    /// let mut answers = [Err("busy"), Err("busy"), Ok(7)].into_iter();
    /// let call = limiter.call(Retry::times(5), || std::future::ready(answers.next().unwrap()));
    /// assert_eq!((time.block_on(call), time.elapsed()), (Ok(7), ms(200)));
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping it frees its slot, or its place in line. An attempt must not wait for another call
    /// under the same limiter, which may need the slot that it holds.
    pub fn call<T, E, P, F, Fut>(
        &self,
        mut retry: Retry<P>,
        mut call: F,
    ) -> impl Future<Output = Result<T, E>> + use<T, E, P, F, Fut>
    where
        P: Retryable<E>,
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let mut caller = self.caller();
        async move {
            let mut tries = Tries::default();
            loop {
                let mut blocked = None;
                let attempt = poll_fn(|cx| {
                    let started = caller.start(cx, 1).map_err(|why| blocked = Some(why));
                    started.map_or(Poll::Pending, Poll::Ready)
                });
                let attempt = attempt.await;
                let held_back = matches!(blocked, Some(Blocked::Limit(_)));
                tries.resume(&mut caller.alarm);
                let pause = match call().await {
                    Ok(output) => {
                        caller.finish(attempt, None, held_back);
                        return Ok(output);
                    }
                    Err(error) => {
                        let judgement = retry.judge(&error, &mut tries, &mut caller.alarm);
                        caller.finish(attempt, Some(&judgement), held_back);
                        judgement.pause.ok_or(error)?
                    }
                };
                if pause.is_zero() { yield_now().await } else { sleep(pause).await }
            }
        }
    }
}

/// Lets other tasks run, which a call that fails at once and has no pause would not.
async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        crate::rt::yield_to_page!(cx, crate::rt::PageYield::default());
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// # Calls under a limiter
impl<T: Clone, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Makes a [`Limiter::call`] for each item, and emits the outputs as they finish.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let call = |t| async move { sleep(ms(t)).await; Ok::<_, Error>(t) };
    /// let calls = Flux::iter([30, 10, 5]).fallible().call_unordered(&Limiter::fixed(2), Retry::times(3), call);
    /// assert_eq!(timeline(calls), [(10, 10), (15, 5), (30, 30)]);
    /// ```
    ///
    /// # Demand
    ///
    /// From the first demand on it holds up to twice the limit: items that wait, run or pause, and
    /// outputs that were not taken.
    ///
    /// # Errors
    ///
    /// An error that is not retried drops the other calls, and fails the flux.
    pub fn call_unordered<U, P, F, Fut>(
        self,
        limiter: &Limiter,
        retry: Retry<P>,
        call: F,
    ) -> Flux<impl Source<Item = U, Error = E> + use<T, E, S, U, P, F, Fut>>
    where
        P: Retryable<E>,
        F: FnMut(T) -> Fut,
        Fut: Future<Output = Result<U, E>>,
    {
        self.wrap(|source| CallEach::new(source, limiter, retry, call, AsFinished::default()))
    }

    /// [`call_unordered`](Self::call_unordered), with the outputs in the order of the items. An
    /// error that is not retried drops the later calls, and follows the outputs of the earlier ones.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let call = |t| async move { sleep(ms(t)).await; Ok::<_, Error>(t) };
    /// let calls = Flux::iter([30, 10, 5]).fallible().call_ordered(&Limiter::fixed(2), Retry::times(3), call);
    /// assert_eq!(timeline(calls), [(30, 30), (30, 10), (30, 5)]);
    /// ```
    pub fn call_ordered<U, P, F, Fut>(
        self,
        limiter: &Limiter,
        retry: Retry<P>,
        call: F,
    ) -> Flux<impl Source<Item = U, Error = E> + use<T, E, S, U, P, F, Fut>>
    where
        P: Retryable<E>,
        F: FnMut(T) -> Fut,
        Fut: Future<Output = Result<U, E>>,
    {
        self.wrap(|source| CallEach::new(source, limiter, retry, call, AsStarted::default()))
    }
}
