//! Holders that keep items until a time.

use crate::core::shrink::pop_front;
use crate::operator::hold::Holder;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline, Instant};
use std::collections::VecDeque;
use std::time::Duration;

/// Loses nothing: each item waits in line until `wait` after its arrival.
pub struct Delay<T> {
    line: VecDeque<(Deadline, T)>,
    /// How far to read ahead. With `None`, an item is read only when it could be emitted.
    window: Option<usize>,
    wait: Duration,
    /// The last reading of the clock.
    now: Option<Instant>,
    alarm: Alarm,
}

impl<T> Delay<T> {
    pub fn new(window: Option<usize>, wait: Duration) -> Self {
        Self { line: VecDeque::new(), window, wait, now: None, alarm: Alarm::default() }
    }
}

impl<T, E> Holder<T, E> for Delay<T> {
    type Item = T;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        let held = self.line.len();
        match self.window {
            Some(window) => Ask::new(less(credit.demand().max(window), held), held < window),
            None => Ask::new(less(credit.demand(), held), held == 0 && credit.is_open()),
        }
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        let now = *self.now.insert(self.alarm.now());
        self.line.push_back((Deadline::after(now, self.wait), item));
        Ok(())
    }

    fn release(&mut self, _: bool) -> Option<T> {
        self.line.front().filter(|(due, _)| self.now.is_some_and(|now| due.has_passed(now)))?;
        pop_front(&mut self.line).map(|(_, item)| item)
    }

    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        if let Some(&(due @ Deadline::At(at), _)) = self.line.front()
            && credit.is_open()
            && self.alarm.poll(cx, due).is_ready()
        {
            self.now = Some(self.alarm.now().max(at));
        }
    }

    fn held(&self) -> usize {
        self.line.len()
    }
}

/// Lets an item go each `period`, and several at once after a quiet time.
///
/// The allowance is charged when an item goes out, so a consumer that was busy gets no burst.
pub struct RateLimit<T> {
    next: Option<T>,
    period: Duration,
    /// How much debt still lets an item go.
    slack: Duration,
    /// When the last item went, and how long the allowance then needed to be whole again.
    last: Option<(Instant, Duration)>,
    /// Whether the item waits for the timer.
    is_waiting: bool,
    /// When the timer last fired, if that was about on time.
    woken: Option<Instant>,
    alarm: Alarm,
}

/// A timer that is up to this late is made up for, so that a period below its resolution holds.
const TIMER_LAG: Duration = Duration::from_millis(4);

impl<T> RateLimit<T> {
    pub fn new(period: Duration, slack: Duration) -> Self {
        let (next, last, woken, alarm) = Default::default();
        Self { next, period, slack, last, is_waiting: false, woken, alarm }
    }

    fn due(&self) -> Option<Deadline> {
        self.last.map(|(then, debt)| Deadline::after(then, debt.saturating_sub(self.slack)))
    }
}

impl<T, E> Holder<T, E> for RateLimit<T> {
    type Item = T;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        let held = usize::from(self.next.is_some());
        Ask::new(less(credit.demand(), held), held == 0 && credit.is_open())
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        self.next = Some(item);
        Ok(())
    }

    fn release(&mut self, _: bool) -> Option<T> {
        self.next.as_ref()?;
        let now = self.alarm.now();
        let at = match self.due() {
            Some(due) if !due.has_passed(now) => return None,
            Some(Deadline::At(due)) => {
                if std::mem::take(&mut self.is_waiting) {
                    self.woken = Some(now).filter(|_| now - due <= TIMER_LAG);
                }
                // It catches up with what fell due while the timer was late, and with no more.
                let catches_up =
                    self.woken.is_some_and(|woken| due <= woken && now - woken <= TIMER_LAG);
                if catches_up { due } else { now }
            }
            _ => now,
        };
        let debt = self.last.map_or(Duration::ZERO, |(then, debt)| debt.saturating_sub(at - then));
        self.last = Some((at, debt.saturating_add(self.period)));
        self.next.take()
    }

    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        if let Some(due) = self.due().filter(|_| self.next.is_some() && credit.is_open()) {
            self.is_waiting |= self.alarm.poll(cx, due).is_pending();
        }
    }

    fn held(&self) -> usize {
        self.next.is_some().into()
    }
}

/// When a lossy timed operator lets an item through.
pub trait Schedule {
    /// The first demand has come.
    fn start(&mut self, _now: Instant) {}

    /// An item has gone out, which may be long after it was due. Gives the time before which the
    /// next must not.
    fn emitted(&mut self, _now: impl FnOnce() -> Instant) -> Option<Deadline> {
        None
    }

    /// When an item that arrives `now` is due, or `None` to drop it. `waiting` is the due time of
    /// the item that it would replace.
    fn due(&mut self, now: Instant, waiting: Option<Deadline>) -> Option<Deadline>;
}

impl<F: FnMut(Instant, Option<Deadline>) -> Option<Deadline>> Schedule for F {
    fn due(&mut self, now: Instant, waiting: Option<Deadline>) -> Option<Deadline> {
        self(now, waiting)
    }
}

/// Stays open, and keeps only the newest item that is waiting and the newest that is due.
pub struct Throttle<T, R> {
    waiting: Option<(Deadline, T)>,
    due: Option<T>,
    schedule: R,
    started: bool,
    alarm: Alarm,
}

impl<T, R> Throttle<T, R> {
    pub fn new(schedule: R) -> Self {
        Self { waiting: None, due: None, schedule, started: false, alarm: Alarm::default() }
    }

    fn promote(&mut self, credit: Credit<'_>, is_due: impl FnOnce(Deadline) -> bool) {
        if let Some((_, item)) = self.waiting.take_if(|(at, _)| is_due(*at)) {
            credit.report_dropped(self.due.replace(item).is_some().into());
        }
    }
}

impl<T, E, R: Schedule> Holder<T, E> for Throttle<T, R> {
    type Item = T;
    const KEEPS_UP: bool = true;

    fn ask(&mut self, _: Credit<'_>) -> Ask {
        if !std::mem::replace(&mut self.started, true) {
            self.schedule.start(self.alarm.now());
        }
        Ask::open(UNBOUNDED)
    }

    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E> {
        let now = self.alarm.now();
        self.promote(credit, |at| at.has_passed(now));
        let lost = match self.schedule.due(now, self.waiting.as_ref().map(|(at, _)| *at)) {
            Some(at) => self.waiting.replace((at, item)).is_some(),
            None => true,
        };
        credit.report_dropped(lost.into());
        if self.due.is_none() {
            self.promote(credit, |at| at.has_passed(now));
        }
        Ok(())
    }

    fn release(&mut self, ended: bool) -> Option<T> {
        let item =
            self.due.take().or_else(|| self.waiting.take_if(|_| ended).map(|(_, item)| item))?;
        if let (Some(earliest), Some((due, _))) =
            (self.schedule.emitted(|| self.alarm.now()), &mut self.waiting)
        {
            *due = earliest.max(*due);
        }
        Some(item)
    }

    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        let fired =
            self.waiting.as_ref().is_some_and(|(at, _)| self.alarm.poll(cx, *at).is_ready());
        self.promote(credit, |_| fired);
    }

    fn held(&self) -> usize {
        usize::from(self.waiting.is_some()) + usize::from(self.due.is_some())
    }
}
