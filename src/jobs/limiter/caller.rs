//! One user of a limiter: a single call, or a flux of them.

use super::budget::{Blocked, Shared, Standing};
use super::round::{Attempt, Outcome};
use crate::flux::Judgement;
use crate::rt::{Alarm, Deadline};
use std::sync::Arc;
use std::task::Context;

/// Dropping it frees its slots, so drop its attempts first.
pub struct Caller {
    shared: Arc<Shared>,
    standing: Standing,
    running: usize,
    /// Its newest attempt, and how many of that attempt's round it is running.
    newest: (Attempt, usize),
    pub alarm: Alarm,
}

impl Caller {
    #[inline]
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let (standing, alarm) = Default::default();
        Self { shared, standing, running: 0, newest: (Attempt::UNTIMED, 0), alarm }
    }

    #[inline]
    pub fn limit(&self) -> usize {
        self.shared.limit()
    }

    /// Takes a slot and a unit of the rate for the first of `wanted` attempts. If it is blocked,
    /// the task is woken when it should ask again.
    #[inline]
    pub fn start(&mut self, cx: &mut Context<'_>, wanted: usize) -> Result<Attempt, Blocked> {
        // The clock and the waker are the user's code, so they are not called under the lock. A
        // try that turns out to need one of them is made again.
        let mut waker = None;
        loop {
            let now = self.shared.is_timed().then(|| self.alarm.now());
            let has_waker = waker.is_some();
            let started = self.shared.update(|budget, wakes| {
                if !self.standing.is_waiting() && budget.start_at_once() {
                    return Some(Ok(Attempt::UNTIMED));
                }
                (now.is_some() || !budget.is_timed())
                    .then(|| budget.start(&mut self.standing, wanted, now, &mut waker, wakes))
            });
            match started {
                Some(Ok(attempt)) => {
                    self.running += 1;
                    if attempt.round.is_some() {
                        let others =
                            if attempt.round == self.newest.0.round { self.newest.1 } else { 0 };
                        self.newest = (attempt, others + 1);
                    }
                    return Ok(attempt);
                }
                Some(Err(blocked @ (Blocked::Limit(at) | Blocked::Until(at))))
                    if has_waker
                        && (at == Deadline::Never || self.alarm.poll(cx, at).is_pending()) =>
                {
                    return Err(blocked);
                }
                _ => {}
            }
            waker.get_or_insert_with(|| cx.waker().clone());
        }
    }

    /// Frees the slot of an attempt that has ended. `held_back` says that the limit kept this
    /// caller from doing more meanwhile.
    #[inline]
    pub fn finish(&mut self, attempt: Attempt, failure: Option<&Judgement>, held_back: bool) {
        let asked = failure.and_then(|failure| failure.asked);
        let now = (attempt.started.is_some() || asked.is_some()).then(|| self.alarm.now());
        let outcome = match failure {
            None => Outcome::Served { held_back },
            Some(failure) if failure.retryable || asked.is_some() => Outcome::Refused { asked },
            Some(_) => Outcome::Failed,
        };
        self.running -= 1;
        if attempt.round.is_some() && attempt.round == self.newest.0.round {
            self.newest.1 -= 1;
        }
        // Under one lock, so that nobody starts in the freed slot before the pause is set.
        self.shared.update(|budget, wakes| {
            if let Some(now) = now {
                asked.inspect(|pause| budget.pause(Deadline::after(now, *pause)));
                budget.record(attempt, outcome, now);
            }
            budget.release(1, wakes);
        });
    }

    /// Frees the slots of attempts that were dropped, so that `running` are left.
    pub fn keep_only(&mut self, running: usize) {
        let dropped = std::mem::replace(&mut self.running, running) - running;
        let measured = if running == 0 { std::mem::take(&mut self.newest.1) } else { 0 };
        let now = (measured > 0).then(|| self.alarm.now());
        self.shared.update(|budget, wakes| {
            for now in std::iter::repeat_n(now, measured).flatten() {
                budget.record(self.newest.0, Outcome::Dropped, now);
            }
            budget.release(dropped, wakes);
        });
    }

    /// Stops waiting, until the next `start`.
    #[inline]
    pub fn withdraw(&mut self) {
        if self.standing.is_waiting() {
            self.shared.update(|budget, wakes| budget.withdraw(&mut self.standing, wakes));
        }
    }
}

impl Drop for Caller {
    #[inline]
    fn drop(&mut self) {
        self.withdraw();
        if self.running > 0 {
            self.keep_only(0);
        }
    }
}
