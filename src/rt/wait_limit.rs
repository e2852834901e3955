//! The rule by which a wait times out, for the function and for the operator.

use super::Instant;
use super::alarm::{Alarm, Deadline};
use super::shared_timer;
use super::timer_home::must_yield;
use crate::core::Error;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

/// How often one wait may start again, so that a call that hangs times out however it is polled.
const RESTARTS: u8 = 5;

/// This many short waits in a row are a flood.
const FLOOD: u8 = 64;

/// A timer and a loaded machine may be this late by themselves.
const LEAST_LATENESS: Duration = Duration::from_millis(5);

thread_local! {
    static ENCLOSING: Cell<Deadline> = const { Cell::new(Deadline::Never) };
}

/// The deadline of the [`timeout`] that this code runs inside. A chain there yields in time for it.
#[inline]
pub(crate) fn enclosing_deadline() -> Deadline {
    ENCLOSING.get()
}

/// Times one wait after another against the same limit.
pub(crate) struct WaitLimit {
    pub limit: Duration,
    since: Option<Instant>,
    restarts: u8,
    /// When the input was last `Pending`.
    last_pending: Option<Instant>,
    /// How many waits in a row have ended well since the timer was last set. In a flood of them the
    /// clock is read only after a poll, which is what a short wait can afford.
    streak: u8,
    alarm: Alarm,
}

/// How things stood before a poll of the input, whose own time and use of the runtime count.
#[derive(Clone, Copy, Default)]
pub(crate) struct PollStart {
    time: Option<Instant>,
    runtime_budget_was_spent: bool,
}

impl WaitLimit {
    pub fn new(limit: Duration) -> Self {
        let (since, last_pending, alarm) = Default::default();
        Self { limit, since, restarts: 0, last_pending, streak: 0, alarm }
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.since.is_some()
    }

    #[inline]
    pub fn reset(&mut self) {
        (self.since, self.restarts, self.streak) = (None, 0, self.streak.saturating_add(1));
    }

    #[inline]
    pub fn before_poll(&mut self) -> PollStart {
        let time = (self.streak < FLOOD).then(|| self.alarm.now());
        PollStart { time, runtime_budget_was_spent: self.is_running() && must_yield() }
    }

    /// The input was `Pending`. Starts a wait unless one is running, and is ready when that is over.
    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>, start: PollStart) -> Poll<()> {
        let now = self.alarm.now();
        let polled_at = start.time.unwrap_or(now);
        let since = *self.since.get_or_insert(polled_at);
        let last_pending = self.last_pending.replace(now);
        // The timer was set for this wait or an earlier one, so the deadline has not come.
        if self.alarm.will_wake(cx, now).is_some() {
            return Poll::Pending;
        }
        self.streak = 0;
        let mut deadline = Deadline::after(since, self.limit);
        if let Deadline::At(due) = deadline
            && due <= now
            && self.restarts < RESTARTS
        {
            let lateness = polled_at - last_pending.map_or(due, |last| last.max(due));
            if start.runtime_budget_was_spent || lateness > LEAST_LATENESS.max(self.limit / 4) {
                (self.since, self.restarts) = (Some(now), self.restarts + 1);
                deadline = Deadline::after(now, self.limit);
            }
        }
        if let (Deadline::At(due), Some(clock)) = (deadline, self.alarm.built_in_clock())
            && now < due
            && shared_timer::request(cx.waker(), clock, now, due)
        {
            return Poll::Pending;
        }
        self.alarm.poll_at(cx, now, deadline)
    }
}

/// Awaits `future`, or drops it and fails with [`Timeout`](crate::ErrorKind::Timeout) after `limit`.
///
/// A future that nobody polled is not to blame. If a poll comes more than a quarter of `limit` past
/// the deadline, or on a spent tokio budget, the wait starts again, up to five times.
///
/// ```
/// use creditflow::{testkit::*, *};
/// assert_eq!(run(timeout(ms(10), async { 7 })).unwrap(), 7);
/// assert_eq!(run(timeout(ms(10), sleep(ms(11)))).unwrap_err().kind(), ErrorKind::Timeout);
/// ```
pub async fn timeout<F: IntoFuture>(limit: Duration, future: F) -> Result<F::Output, Error> {
    struct Restore(Deadline);
    impl Drop for Restore {
        fn drop(&mut self) {
            ENCLOSING.set(self.0);
        }
    }
    let (mut future, mut wait) = (pin!(future.into_future()), WaitLimit::new(limit));
    poll_fn(|cx| {
        let start = wait.before_poll();
        let own = wait
            .since
            .or(start.time)
            .map_or(Deadline::Never, |since| Deadline::after(since, limit));
        let _restore = Restore(ENCLOSING.replace(own.min(ENCLOSING.get())));
        match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => wait.poll(cx, start).map(|()| Err(Error::timeout(limit))),
        }
    })
    .await
}
