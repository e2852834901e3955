//! Makes a chain yield by time, and not only by count: 1,024 slow items may take seconds.

use crate::core::{Answer, Budget, Credit, Mark};
use crate::rt::{self, Deadline, Instant};
use std::task::Context;
use std::time::Duration;

/// How long a poll may work before it yields.
const SLICE: Duration = Duration::from_millis(1);

/// Deals out the budget in portions that take about a millisecond at the pace last measured.
///
/// A portion starts small and grows while it is quick. From then on the clock is read only now and
/// then, to see whether the pace has changed.
#[derive(Clone, Debug)]
pub(crate) struct TimeSlice {
    /// The size of a portion. It is 0 until a terminal's first poll.
    turns: i16,
    /// How many turns pass before a poll is timed.
    untimed: i16,
    /// Only a terminal uses it.
    #[cfg(target_os = "unknown")]
    pub page: rt::PageYield,
}

impl TimeSlice {
    /// For an operator with a deadline of its own, which a single slow item may pass.
    pub const TIGHT: Self = Self::new(1, 256);

    /// For a terminal. A short chain is over before it has read the clock.
    pub const LOOSE: Self = Self::new(0, 0);

    /// Times the first item too.
    pub const TIMED: Self = Self::new(1, 0);

    const fn new(turns: i16, untimed: i16) -> Self {
        Self {
            turns,
            untimed,
            #[cfg(target_os = "unknown")]
            page: rt::PageYield::NEW,
        }
    }

    /// Polls until `poll` waits of itself, the budget is spent, or the time is up.
    #[inline(always)]
    pub fn poll<E, A: Answer<E>>(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        poll: impl FnMut(&mut Context<'_>) -> A,
    ) -> A {
        self.poll_with(cx, credit, 4096, poll, A::is_waiting)
    }

    /// A poll is timed every `period` turns.
    #[inline(always)]
    pub fn poll_with<A>(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        period: i16,
        mut poll: impl FnMut(&mut Context<'_>) -> A,
        is_waiting: impl Fn(&A) -> bool,
    ) -> A {
        let left = &credit.budget().left;
        loop {
            let start = if self.untimed <= 0 { self.start_timing(period) } else { None };
            let total = left.get();
            let portion = total.min(self.turns.into());
            left.set(portion);
            let answer = poll(cx);
            let used = portion - left.get();
            let ran_out = left.get() <= 0 && is_waiting(&answer);
            let is_forced = left.get() <= 0 && credit.budget().has(Mark::MustYield);
            left.set(if is_forced { 0 } else { total - used });
            self.untimed = self.untimed.wrapping_sub(used.clamp(0, Budget::FULL) as i16);
            if start.is_none() && !ran_out || !self.goes_on(cx, credit, start, used, ran_out) {
                return answer;
            }
        }
    }

    #[inline]
    fn start_timing(&mut self, period: i16) -> Option<Instant> {
        self.untimed = period;
        if self.turns > 0 {
            return Some(rt::now());
        }
        // A page, like a timeout, cannot wait for 32 slow items.
        let is_urgent = cfg!(target_os = "unknown") || rt::enclosing_deadline() != Deadline::Never;
        self.turns = if is_urgent { 1 } else { 32 };
        None
    }

    /// Fits the portion to the pace, and says whether a poll that `ran_out` gets another.
    #[cold]
    fn goes_on(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        start: Option<Instant>,
        used: isize,
        ran_out: bool,
    ) -> bool {
        let took = start.map(|start| rt::now() - start);
        let is_slow = took.is_some_and(|took| took >= SLICE / 2);
        if let Some(took) = took.filter(|_| used > 0 && (is_slow || ran_out)) {
            let fitting = used as u128 * SLICE.as_nanos() / took.as_nanos().max(1);
            self.turns =
                fitting.clamp(1, (16 * self.turns as u128).min(Budget::FULL as u128)) as i16;
        }
        if !ran_out {
            return false;
        }
        if isize::from(self.turns) < Budget::FULL {
            // The pace is unknown, so the portion that is timed is a small one.
            if start.is_none() {
                self.turns = self.turns.min(4);
            }
            self.untimed = 0;
        }
        if is_slow || credit.budget().has(Mark::MustYield) {
            credit.exhaust(cx);
        }
        !credit.is_spent()
    }
}
