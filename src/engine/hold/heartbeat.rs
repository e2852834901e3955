use crate::operator::hold::Holder;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Instant};
use std::time::Duration;

/// Passes items on, and makes one up when none has gone out for a period.
pub struct Heartbeat<T, F> {
    held: Option<T>,
    beat: F,
    period: Duration,
    /// When the input was first idle after the last item, so that a busy flow reads no clock.
    idle_since: Option<Instant>,
    is_due: bool,
    alarm: Alarm,
}

impl<T, F> Heartbeat<T, F> {
    pub fn new(period: Duration, beat: F) -> Self {
        Self { held: None, beat, period, idle_since: None, is_due: false, alarm: Alarm::default() }
    }
}

impl<T, E, F: FnMut() -> T> Holder<T, E> for Heartbeat<T, F> {
    type Item = T;
    const KEEPS_UP: bool = true;

    #[inline]
    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        self.held = Some(item);
        Ok(())
    }

    #[inline]
    fn release(&mut self, ended: bool) -> Option<T> {
        let is_due = std::mem::take(&mut self.is_due) && !ended;
        let item = self.held.take().or_else(|| is_due.then(&mut self.beat));
        item.inspect(|_| self.idle_since = None)
    }

    /// A beat falls due only under open credit, so a slow consumer finds none queued.
    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        self.is_due = credit.demand() > 0
            && self.alarm.poll_wait(cx, &mut self.idle_since, self.period).is_ready()
            && credit.is_open();
    }

    fn held(&self) -> usize {
        self.held.is_some().into()
    }
}
