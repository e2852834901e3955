//! Holders that keep items until a time.

use crate::operator::hold::Holder;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline};
use std::collections::VecDeque;
use std::time::Instant;

/// Loses nothing: each item waits in line until the time that `schedule` gave it on arrival.
pub struct Delay<T, F> {
    line: VecDeque<(Deadline, T)>,
    /// How far to read ahead. With `None`, an item is read only when it could be emitted.
    window: Option<usize>,
    schedule: F,
    /// The last reading of the clock.
    now: Option<Instant>,
    alarm: Alarm,
}

impl<T, F> Delay<T, F> {
    pub fn new(window: Option<usize>, schedule: F) -> Self {
        Self { line: VecDeque::new(), window, schedule, now: None, alarm: Alarm::default() }
    }
}

impl<T, E, F: FnMut(Instant) -> Deadline> Holder<T, E> for Delay<T, F> {
    type Item = T;
    const KEEPS_UP: bool = false;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        let held = self.line.len();
        match self.window {
            Some(window) => Ask::new(less(credit.demand().max(window), held), held < window),
            None => Ask::new(less(credit.demand(), held), held == 0 && credit.is_open()),
        }
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        let now = *self.now.insert(self.alarm.now());
        self.line.push_back(((self.schedule)(now), item));
        Ok(())
    }

    fn release(&mut self, _: bool) -> Option<T> {
        self.line.front().filter(|(due, _)| self.now.is_some_and(|now| due.has_passed(now)))?;
        self.line.pop_front().map(|(_, item)| item)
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

/// When a lossy timed operator lets an item through.
pub trait Schedule {
    /// The first demand has come.
    fn start(&mut self, _now: Instant) {}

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
        self.due.take().or_else(|| self.waiting.take_if(|_| ended).map(|(_, item)| item))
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
