use super::clock::{Found, Timer};
use crate::core::Error;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// A point in time, or never.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deadline {
    At(Instant),
    Never,
}

impl Deadline {
    /// Runtimes do sums of their own on a deadline, which overflow near the end of `Instant`.
    const HORIZON: Duration = Duration::from_secs(1000 * 365 * 24 * 60 * 60);

    #[inline]
    pub fn after(start: Instant, wait: Duration) -> Self {
        let at = start.checked_add(wait).filter(|_| wait < Self::HORIZON);
        at.map_or(Self::Never, Self::At)
    }

    /// The first of `start + period`, `start + 2 * period`, ... that lies after `now`.
    pub fn next_tick(start: Instant, period: Duration, now: Instant) -> Self {
        let into_period = (now - start).as_nanos() % period.as_nanos();
        let into_period = Duration::from_nanos(u64::try_from(into_period).unwrap_or(u64::MAX));
        Self::after(now, period - into_period)
    }

    #[inline]
    pub fn has_passed(self, now: Instant) -> bool {
        self <= Self::At(now)
    }
}

/// An operator's clock and its one timer, both found at first use.
///
/// Moving a deadline later is free: the timer stays where it is, and is moved when it fires.
#[derive(Default)]
pub(crate) struct Alarm {
    clock: Option<Found>,
    timer: Option<Pin<Box<dyn Timer>>>,
    armed: Option<(Instant, Waker)>,
}

impl Alarm {
    #[inline]
    pub fn now(&mut self) -> Instant {
        self.clock.get_or_insert_with(Found::here).now()
    }

    /// Waits for `deadline`.
    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>, deadline: Deadline) -> Poll<()> {
        let now = self.now();
        self.poll_at(cx, now, deadline)
    }

    /// Waits until `wait` after `start`, which is first set to now if it is not yet set. An alarm
    /// that is used in this way must always be given the same `wait`.
    #[inline]
    pub fn poll_wait(
        &mut self,
        cx: &mut Context<'_>,
        start: &mut Option<Instant>,
        wait: Duration,
    ) -> Poll<()> {
        let now = self.now();
        let start = *start.get_or_insert(now);
        // The timer was set for an earlier start, so the deadline need not even be worked out.
        if self.will_wake(cx, now).is_some() {
            return Poll::Pending;
        }
        self.poll_at(cx, now, Deadline::after(start, wait))
    }

    /// When the timer will wake this task, if it has yet to.
    #[inline]
    fn will_wake(&self, cx: &Context<'_>, now: Instant) -> Option<Instant> {
        let (armed, waker) = self.armed.as_ref()?;
        (now < *armed && waker.will_wake(cx.waker())).then_some(*armed)
    }

    fn poll_at(&mut self, cx: &mut Context<'_>, now: Instant, deadline: Deadline) -> Poll<()> {
        match deadline {
            Deadline::At(at) if at <= now => Poll::Ready(()),
            Deadline::At(at) if self.will_wake(cx, now).is_none_or(|armed| armed > at) => {
                self.arm(cx, at)
            }
            _ => Poll::Pending,
        }
    }

    fn arm(&mut self, cx: &mut Context<'_>, at: Instant) -> Poll<()> {
        let clock = self.clock.get_or_insert_with(Found::here);
        let fired = self.timer.get_or_insert_with(|| clock.timer()).as_mut().poll_until(cx, at);
        self.armed = fired.is_pending().then(|| (at, cx.waker().clone()));
        fired
    }
}

/// Waits for `duration`, counted from the first poll, on the [clock in force](crate::rt).
///
/// ```
/// # use creditflow::{*, testkit::*};
/// let time = VirtualTime::new();
/// time.block_on(sleep(ms(50)));
/// assert_eq!(time.elapsed(), ms(50));
/// ```
pub fn sleep(duration: Duration) -> Sleep {
    Sleep { duration, start: None, alarm: Alarm::default() }
}

/// The future of [`sleep`].
#[must_use = "futures do nothing unless awaited"]
pub struct Sleep {
    duration: Duration,
    start: Option<Instant>,
    alarm: Alarm,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        this.alarm.poll_wait(cx, &mut this.start, this.duration)
    }
}

/// Awaits `future`, or drops it and fails with [`Timeout`](crate::ErrorKind::Timeout) after `limit`.
///
/// ```
/// # use creditflow::{*, testkit::*};
/// assert_eq!(run(timeout(ms(10), async { 7 })).unwrap(), 7);
/// assert_eq!(run(timeout(ms(10), sleep(ms(11)))).unwrap_err().kind(), ErrorKind::Timeout);
/// ```
pub async fn timeout<F: IntoFuture>(limit: Duration, future: F) -> Result<F::Output, Error> {
    let (mut future, mut expiry) = (pin!(future.into_future()), sleep(limit));
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => Pin::new(&mut expiry).poll(cx).map(|()| Err(Error::timeout(limit))),
    })
    .await
}
