//! The state that a limiter's callers share.
//!
//! A start needs a slot, and then the right time. Free slots are granted to the callers in line,
//! one each in turn. The time is checked at the start itself, so a caller that comes late for its
//! slot still obeys the pause and the rate. Each caller sets its own timer.

use super::adaptive::Adaptive;
use super::line::Line;
use super::rate::Rate;
use super::round::{Attempt, Outcome};
use crate::core::sync::Lock;
use crate::rt::{Deadline, Instant};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

/// How long a unit of the rate waits for the caller whose turn it is, which nobody may be polling.
const PATIENCE: Duration = Duration::from_millis(10);

pub struct Shared {
    budget: Lock<Budget>,
    /// Copies from the budget, to be read without its lock.
    limit: AtomicUsize,
    timed: AtomicBool,
}

impl Shared {
    pub fn new(limit: usize, adaptive: Option<Box<Adaptive>>) -> Arc<Self> {
        let timed = AtomicBool::new(adaptive.is_some());
        let budget = Lock::new(Budget {
            limit,
            running: 0,
            granted: 0,
            line: Line::new(),
            paused: None,
            rate: None,
            turns: BTreeMap::new(),
            last_turn: 0,
            adaptive,
            resting: VecDeque::new(),
        });
        Arc::new(Self { budget, limit: AtomicUsize::new(limit), timed })
    }

    #[inline]
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Whether a start needs the time. It may be out of date.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.timed.load(Relaxed)
    }

    #[inline]
    pub fn update<R>(&self, change: impl FnOnce(&mut Budget, &mut Wakes) -> R) -> R {
        let mut wakes = Wakes::default();
        let mut budget = self.budget.lock();
        let result = change(&mut budget, &mut wakes);
        self.limit.store(budget.limit, Relaxed);
        self.timed.store(budget.is_timed(), Relaxed);
        drop(budget);
        if let Some(first) = wakes.first {
            first.wake();
            wakes.more.into_iter().for_each(Waker::wake);
        }
        result
    }
}

/// Wakers to wake, and to drop, once the lock is released.
#[derive(Default)]
pub struct Wakes {
    first: Option<Waker>,
    more: Vec<Waker>,
    stale: Option<Waker>,
}

impl Wakes {
    #[inline]
    fn add(&mut self, waker: Option<Waker>) {
        match self.first {
            None => self.first = waker,
            Some(_) => self.more.extend(waker),
        }
    }
}

/// Why an attempt cannot start.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocked {
    /// By the limit. A grant wakes the caller, and so must its timer, when a slot has rested.
    Limit(Deadline),
    /// By the pause or the rate.
    Until(Deadline),
}

/// A caller's standing in the two queues.
#[derive(Default)]
pub struct Standing {
    seat: Option<usize>,
    /// Its number in the queue for the rate, which it keeps until it starts.
    turn: Option<u64>,
}

impl Standing {
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.seat.is_some()
    }
}

#[derive(Default)]
struct Seat {
    /// How many slots the caller could use, with those that it was granted.
    wanted: usize,
    granted: usize,
    waker: Option<Waker>,
}

pub struct Budget {
    limit: usize,
    running: usize,
    granted: usize,
    /// Its queue is empty while a slot is free.
    line: Line<Seat>,
    paused: Option<Deadline>,
    rate: Option<Rate>,
    /// The seats that have a slot and wait for the rate, by turn.
    turns: BTreeMap<u64, usize>,
    last_turn: u64,
    adaptive: Option<Box<Adaptive>>,
    /// When the slots of refused attempts may be used again.
    resting: VecDeque<Instant>,
}

impl Budget {
    pub fn running(&self) -> usize {
        self.running
    }

    #[inline]
    pub fn is_timed(&self) -> bool {
        self.paused.is_some() || self.rate.is_some() || self.adaptive.is_some()
    }

    pub fn set_limit(&mut self, limit: usize, wakes: &mut Wakes) {
        self.limit = self.adaptive.as_mut().map_or(limit, |adaptive| adaptive.set_limit(limit));
        self.grant(wakes);
    }

    pub fn set_rate(&mut self, rate: Rate, wakes: &mut Wakes) {
        self.rate = Some(rate);
        self.wake_next_turn(wakes);
    }

    /// Starts an attempt if a slot is free and nothing else has a say.
    #[inline]
    pub fn start_at_once(&mut self) -> bool {
        let free = self.running + self.granted < self.limit && !self.is_timed();
        self.running += usize::from(free);
        free
    }

    /// Starts the first of `wanted` attempts, and stands in line for the others. If it is blocked,
    /// it takes `waker`. `now` is needed if the budget [`is_timed`](Self::is_timed).
    pub fn start(
        &mut self,
        standing: &mut Standing,
        wanted: usize,
        now: Option<Instant>,
        waker: &mut Option<Waker>,
        wakes: &mut Wakes,
    ) -> Result<Attempt, Blocked> {
        let id = *standing.seat.get_or_insert_with(|| self.line.add());
        wakes.stale = self.line[id].waker.take();
        // Slots that the rate leaves unused would be kept from the others.
        let wanted = self.rate.as_ref().map_or(wanted, |rate| wanted.min(rate.burst()));
        self.want(id, wanted, wakes);

        let ready = match now {
            _ if self.line[id].granted == 0 => {
                self.leave_turns(standing, wakes);
                Err(Blocked::Limit(Deadline::Never))
            }
            Some(now) => self.check_time(standing, id, now, wakes),
            None => Ok(()),
        };
        let seat = &mut self.line[id];
        if let Err(blocked) = ready {
            let lost_slot = standing.turn.is_some() && matches!(blocked, Blocked::Limit(_));
            if let Some(rate) = self.rate.as_mut().filter(|_| lost_slot || self.paused.is_some()) {
                rate.hold_up();
            }
            seat.waker = waker.take();
            return Err(blocked);
        }
        (seat.wanted, seat.granted) = (seat.wanted - 1, seat.granted - 1);
        (self.running, self.granted) = (self.running + 1, self.granted - 1);
        if seat.wanted == 0 {
            self.line.remove(id);
            standing.seat = None;
        }
        let adaptive = self.adaptive.as_mut().zip(now);
        Ok(adaptive.map_or(Attempt::UNTIMED, |(adaptive, now)| adaptive.start(now, self.running)))
    }

    /// Leaves both queues, and passes on the slots that were granted and not used.
    pub fn withdraw(&mut self, standing: &mut Standing, wakes: &mut Wakes) {
        let Some(id) = standing.seat.take() else { return };
        let seat = self.line.remove(id);
        self.granted -= seat.granted;
        wakes.stale = seat.waker;
        self.leave_turns(standing, wakes);
        self.grant(wakes);
    }

    pub fn pause(&mut self, until: Deadline) {
        self.paused = self.paused.max(Some(until));
        self.rate.iter_mut().for_each(Rate::hold_up);
    }

    /// Tells an adaptive limit how an attempt ended. Its slot is still to be released.
    pub fn record(&mut self, attempt: Attempt, outcome: Outcome, now: Instant) {
        if let Some(adaptive) = &mut self.adaptive {
            let rest = adaptive.finish(attempt, outcome, now);
            // Only refusals may keep the last slot at rest.
            if !adaptive.is_refused() {
                self.resting.truncate(adaptive.limit() - 1);
            }
            if let Some(until) = rest {
                self.resting.insert(self.resting.partition_point(|other| *other < until), until);
            }
            self.limit = adaptive.limit();
        }
    }

    #[inline]
    pub fn release(&mut self, slots: usize, wakes: &mut Wakes) {
        self.running -= slots;
        self.grant(wakes);
    }

    fn want(&mut self, id: usize, wanted: usize, wakes: &mut Wakes) {
        // The limit may have fallen since the grant.
        let usable = wanted.min(self.limit.saturating_sub(self.running));
        let seat = &mut self.line[id];
        self.granted -= seat.granted.saturating_sub(usable);
        (seat.wanted, seat.granted) = (wanted, seat.granted.min(usable));
        if seat.granted < wanted {
            self.line.join(id);
        } else {
            self.line.leave(id);
        }
        self.grant(wakes);
    }

    #[inline]
    fn grant(&mut self, wakes: &mut Wakes) {
        while self.running + self.granted < self.limit
            && let Some(id) = self.line.front()
        {
            self.line.leave(id);
            self.granted += 1;
            let seat = &mut self.line[id];
            seat.granted += 1;
            wakes.add(seat.waker.take());
            if seat.granted < seat.wanted {
                self.line.join(id);
            }
        }
    }

    /// Takes a unit of the rate, unless it is too early or another caller's turn.
    fn check_time(
        &mut self,
        standing: &mut Standing,
        id: usize,
        now: Instant,
        wakes: &mut Wakes,
    ) -> Result<(), Blocked> {
        self.resting.drain(..self.resting.partition_point(|until| *until <= now));
        if let Some(&rested) = self.resting.front()
            && self.running + self.resting.len() >= self.limit
        {
            self.leave_turns(standing, wakes);
            return Err(Blocked::Limit(Deadline::At(rested)));
        }
        self.paused.take_if(|until| until.has_passed(now));
        let Some(rate) = &mut self.rate else {
            return self.paused.map_or(Ok(()), |until| Err(Blocked::Until(until)));
        };

        let turn = *standing.turn.get_or_insert_with(|| {
            self.last_turn += 1;
            self.last_turn
        });
        let first = self.turns.first_key_value().map_or(turn, |(first, _)| turn.min(*first));
        let next = rate.next_start(now);
        let next = self.paused.map_or(next, |until| until.max(next));
        let patience = if turn == first { Duration::ZERO } else { PATIENCE };
        if !later(next, patience).has_passed(now) {
            // Whoever is ahead wakes the next in turn. This timer is for one that never comes.
            let ahead = self.turns.len().min((turn - first) as usize);
            self.turns.insert(turn, id);
            return Err(Blocked::Until(later(next, rate.periods(ahead).saturating_add(patience))));
        }
        rate.start(now);
        standing.turn = None;
        // Those that were passed over are first again when they come back.
        while let Some(passed) = self.turns.first_entry().filter(|entry| *entry.key() <= turn) {
            wakes.add(self.line[passed.remove()].waker.take());
        }
        self.wake_next_turn(wakes);
        Ok(())
    }

    fn leave_turns(&mut self, standing: &Standing, wakes: &mut Wakes) {
        if standing.turn.is_some_and(|turn| self.turns.remove(&turn).is_some()) {
            self.wake_next_turn(wakes);
        }
    }

    fn wake_next_turn(&mut self, wakes: &mut Wakes) {
        if let Some((_, &id)) = self.turns.first_key_value() {
            wakes.add(self.line[id].waker.take());
        }
    }
}

fn later(deadline: Deadline, by: Duration) -> Deadline {
    match deadline {
        Deadline::At(at) => Deadline::after(at, by),
        Deadline::Never => Deadline::Never,
    }
}
