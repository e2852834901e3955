//! When the next attempt may start under a rate.

use crate::rt::{Deadline, Instant};
use std::time::Duration;

/// How late a timer may be for the starts that it missed to be made up. Beyond that the caller was
/// busy, and making up would be a burst.
const TIMER_ERROR: Duration = Duration::from_millis(4);

pub struct Rate {
    burst: usize,
    period: Duration,
    /// When the last start was booked, and how long the allowance then needed to be whole again.
    last: Option<(Instant, Duration)>,
    /// Somebody has set a timer for the next start.
    awaited: bool,
    catching_up: bool,
}

impl Rate {
    pub fn new(burst: usize, period: Duration) -> Self {
        Self { burst, period, last: None, awaited: false, catching_up: false }
    }

    pub fn burst(&self) -> usize {
        self.burst
    }

    pub fn periods(&self, count: usize) -> Duration {
        let count = u32::try_from(count).ok().or(self.period.is_zero().then_some(0));
        count.map_or(Duration::MAX, |count| self.period.saturating_mul(count))
    }

    /// When the next start is allowed. One that is still ahead is taken to be awaited.
    pub fn next_start(&mut self, now: Instant) -> Deadline {
        let (then, debt) = self.last.unwrap_or((now, Duration::ZERO));
        let next = Deadline::after(then, debt.saturating_sub(self.periods(self.burst - 1)));
        self.awaited |= !next.has_passed(now);
        next
    }

    /// The next start is late for another reason than a timer, so that is not to be made up.
    pub fn hold_up(&mut self) {
        self.awaited = false;
    }

    pub fn start(&mut self, now: Instant) {
        let (then, debt) = self.last.unwrap_or((now, Duration::ZERO));
        // Another thread may have read the clock later and come first.
        let now = now.max(then);
        let unused = (now - then).saturating_sub(debt);
        if std::mem::take(&mut self.awaited) {
            self.catching_up = !unused.is_zero();
        }
        self.catching_up &= unused <= TIMER_ERROR;
        let booked = if self.catching_up { now - unused } else { now };
        self.last = Some((booked, debt.saturating_sub(booked - then).saturating_add(self.period)));
    }
}
