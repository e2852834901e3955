use super::Instant;
use super::ambient::Found;
use super::clock::{Clock, SystemClock, Timer};
use super::timer_home::TimerHome;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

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
///
/// ```
/// use creditflow::{testkit::*, *};
/// let (time, mut alarm) = (VirtualTime::new(), rt::Alarm::default());
/// time.block_on(async {
///     let deadline = alarm.now() + ms(10);
///     std::future::poll_fn(|cx| alarm.poll_until(cx, deadline)).await
/// });
/// assert_eq!(time.elapsed(), ms(10));
/// ```
#[derive(Default)]
pub struct Alarm {
    clock: Option<Found>,
    timer: Option<(Pin<Box<dyn Timer>>, TimerHome)>,
    armed: Option<(Instant, Waker)>,
}

impl Alarm {
    /// One that runs on real time, and needs no runtime.
    pub(crate) fn real() -> Self {
        Self::on(&SystemClock)
    }

    pub(super) fn on(clock: &'static dyn Clock) -> Self {
        Self { clock: Some(Found::BuiltIn(clock)), ..Self::default() }
    }

    #[inline]
    pub(super) fn built_in_clock(&self) -> Option<&'static dyn Clock> {
        if let Some(Found::BuiltIn(clock)) = self.clock { Some(clock) } else { None }
    }

    /// The current time on its clock.
    #[inline]
    pub fn now(&mut self) -> Instant {
        self.clock.get_or_insert_with(Found::here).now()
    }

    /// Is ready once its clock has reached `deadline`, and otherwise has the task woken by then.
    pub fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        self.poll(cx, Deadline::At(deadline))
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, deadline: Deadline) -> Poll<()> {
        let now = self.now();
        self.poll_at(cx, now, deadline)
    }

    /// Waits until `wait` after `start`, which is first set to now if it is not yet set.
    #[inline]
    pub(crate) fn poll_wait(
        &mut self,
        cx: &mut Context<'_>,
        start: &mut Option<Instant>,
        wait: Duration,
    ) -> Poll<()> {
        let now = self.now();
        self.poll_at(cx, now, Deadline::after(*start.get_or_insert(now), wait))
    }

    /// Whether the timer is sure to wake this task later, at the time that it was set for.
    #[inline]
    pub(super) fn will_wake(&self, cx: &Context<'_>, now: Instant) -> Option<Instant> {
        let ((armed, waker), (_, home)) = self.armed.as_ref().zip(self.timer.as_ref())?;
        // A user's timer may have fired early, so it is asked each time.
        let is_sure = matches!(self.clock, Some(Found::BuiltIn(_))) && *home == TimerHome::here();
        (is_sure && now < *armed && waker.will_wake(cx.waker())).then_some(*armed)
    }

    #[inline]
    pub(super) fn poll_at(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        deadline: Deadline,
    ) -> Poll<()> {
        match deadline {
            Deadline::At(at) if at <= now => Poll::Ready(()),
            Deadline::At(at) if self.will_wake(cx, now).is_none_or(|armed| armed > at) => {
                self.arm(cx, now, at)
            }
            _ => Poll::Pending,
        }
    }

    fn arm(&mut self, cx: &mut Context<'_>, now: Instant, deadline: Instant) -> Poll<()> {
        let clock = self.clock.get_or_insert_with(Found::here);
        let home = clock.timer_home();
        self.timer.take_if(|(_, known)| *known != home);
        let (timer, _) = self.timer.get_or_insert_with(|| (clock.timer(), home));
        let earlier = self.armed.take().map(|(armed, _)| armed).filter(|armed| now < *armed);
        let at = earlier.map_or(deadline, |earlier| earlier.min(deadline));
        if timer.as_mut().poll_until(cx, at).is_pending() {
            self.armed = Some((at, cx.waker().clone()));
        } else if clock.now() >= deadline {
            return Poll::Ready(());
        } else {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm").field("set_for", &self.armed.as_ref().map(|(at, _)| at)).finish()
    }
}

/// Waits for `duration`, counted from the first poll, on the [clock in force](crate::rt).
///
/// ```
/// use creditflow::{testkit::*, *};
/// let time = VirtualTime::new();
/// time.block_on(sleep(ms(50)));
/// assert_eq!(time.elapsed(), ms(50));
/// ```
pub fn sleep(duration: Duration) -> Sleep {
    Sleep { duration, start: None, alarm: Alarm::default() }
}

/// The future of [`sleep`].
#[must_use = "futures do nothing unless awaited"]
#[derive(Debug)]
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
