//! The adaptive limit.
//!
//! Each round compares the cost of an attempt with a baseline, the cost when nothing queues, and
//! moves the limit to where the excess is `TARGET`. A probe finds the baseline: it lowers the limit
//! for as long as the cost falls with it. So a service that is slower, or that refuses some calls
//! whatever the load, gets a new baseline, and one that is overloaded gets a lower limit.

use super::cost::{Cost, Excess, REFUSAL_WEIGHT, TARGET};
use super::pauses::Pauses;
use super::round::{Attempt, Outcome, Round};
use crate::rt::Instant;
use std::f64::consts::LN_2;
use std::ops::Range;
use std::time::Duration;

const FIRST_LIMIT: usize = 8;
/// Under this limit a whole slot is too coarse a step, so slots rest for the fraction.
const FRACTIONS_UNDER: f64 = 16.0;
const LEAST_LIMIT: f64 = 1.0 / 256.0;
/// With more than a third refused, flat steps may be noise, and a probe goes by goodput.
const MANY_REFUSALS: f64 = 0.4;
/// The standard error that a round's size aims for.
const PRECISION: f64 = 0.05;
const ROUNDS_BETWEEN_PROBES: u32 = 16;
/// How far under the estimated capacity a probe goes, in ln(limit).
const PROBE_MARGIN: f64 = 0.22;
/// A probe's step is flat if the cost falls by less than this share of it. It is small, because
/// other clients may own most of the queue.
const LEAST_FALL: f64 = 0.15;
/// Such a rise of the baseline's ln(latency) may be the queue of other clients, and is taken in
/// steps. Clients would otherwise outbid each other without end. A greater one is the service's own.
const DOUBTFUL_RISES: Range<f64> = 0.4..1.3;
/// Quotas are counted by the second, so a shorter round would see all of its refusals or none.
const QUOTA_PERIOD: Duration = Duration::from_secs(1);

/// A limit, and the cost that was measured at it.
#[derive(Clone, Copy)]
struct Reading {
    limit: f64,
    cost: Cost,
    /// Attempts served for each second.
    goodput: f64,
}

#[derive(Clone, Copy)]
struct Probe {
    first: Reading,
    /// The lowest limit that is known to have a queue, or else the first.
    before: Reading,
    previous: Reading,
    /// The first step at which many were refused.
    refusing: Option<Reading>,
    /// The cost did not fall at the previous step.
    was_flat: bool,
    was_doubling: bool,
}

pub struct Adaptive {
    limit: f64,
    max: f64,
    round: Round,
    baseline: Option<Cost>,
    variance: f64,
    probe: Option<Probe>,
    rounds_since_probe: u32,
    /// The next rise of ln(limit). It doubles with each round that shows no excess.
    rise: f64,
    /// The cost in the last round, if the limit was doubled after it.
    before_doubling: Option<Cost>,
    /// How far ln(limit) has been cut in consecutive rounds.
    cuts: f64,
    /// Refusals bound the limit, rather than latency.
    refuses: bool,
    /// The round in which it comes back is not measured, as most of that was refused.
    is_down: bool,
    pauses: Pauses,
    /// The seconds of rest that the fraction of a slot has built up, and the end of its last rest.
    fraction: (f64, Option<Instant>),
}

impl Adaptive {
    pub fn new(max: usize) -> Self {
        Self {
            limit: FIRST_LIMIT.min(max) as f64,
            max: max as f64,
            round: Round::new(0, 3 * FIRST_LIMIT, None),
            baseline: None,
            variance: 0.0,
            probe: None,
            rounds_since_probe: 0,
            rise: LN_2,
            before_doubling: None,
            cuts: 0.0,
            refuses: false,
            is_down: false,
            pauses: Pauses::default(),
            fraction: (0.0, None),
        }
    }

    /// The number of slots.
    pub fn limit(&self) -> usize {
        (self.limit - 0.001).ceil() as usize
    }

    /// Whether refusals bound the limit, rather than latency.
    pub fn is_refused(&self) -> bool {
        self.refuses
    }

    /// Gives the limit, which is at most the maximum.
    pub fn set_limit(&mut self, limit: usize) -> usize {
        (self.limit, self.probe) = (limit as f64, None);
        self.next_round(None);
        self.limit()
    }

    pub fn start(&mut self, now: Instant, in_flight: usize) -> Attempt {
        self.round.start(now, in_flight)
    }

    /// Gives the time until which the attempt's slot is to rest, if at all.
    pub fn finish(&mut self, attempt: Attempt, outcome: Outcome, now: Instant) -> Option<Instant> {
        let started = attempt.started?;
        if attempt.round == Some(self.round.number) {
            let slow = self.baseline.map_or(f64::INFINITY, |baseline| baseline.latency + TARGET);
            self.round.finish(outcome, now - started, slow);
        }
        if let Outcome::Refused { asked: Some(pause) } = outcome
            && let Some(limit) = self.pauses.note(self.limit, started, now, pause)
        {
            (self.limit, self.probe, self.rise, self.refuses) = (limit, None, 0.0, true);
            self.next_round(None);
        }
        if self.round.is_over() {
            self.end_round(now);
        }

        self.rest(outcome, now - started, now)
    }

    fn rest(&mut self, outcome: Outcome, took: Duration, now: Instant) -> Option<Instant> {
        let usual = self.baseline.map(|baseline| baseline.latency.exp() / baseline.evenness)?;
        let after = |seconds| now.checked_add(Duration::try_from_secs_f64(seconds).ok()?);
        // A refusal is quick. One slot too many would be refused many times for each call served.
        let refused = matches!(outcome, Outcome::Refused { asked: None });
        let mut rest = if refused { (usual - took.as_secs_f64()).max(0.0) } else { 0.0 };
        let (slots, (owed, until)) = (self.limit() as f64, &mut self.fraction);
        if self.limit < FRACTIONS_UNDER && slots > self.limit + 0.001 {
            *owed += usual * (slots / self.limit - 1.0);
            // One slot at a time does this resting, so that the others are always in use.
            if until.is_none_or(|until| until <= now) {
                rest += std::mem::take(owed);
                *until = after(rest);
            }
        }
        after(rest).filter(|until| *until > now)
    }

    fn end_round(&mut self, now: Instant) {
        let before_doubling = self.before_doubling.take();
        let was_down = std::mem::take(&mut self.is_down);
        if let Some(cost) = self.round.cost().filter(|_| !was_down) {
            self.variance = self.variance.midpoint(self.round.variance());
            self.pauses.unpaused_limit = self.limit;
            let reading = Reading { limit: self.limit, cost, goodput: self.round.goodput() };
            let first = Cost { refusals: 0.0, error: 0.0, ..cost };
            let baseline = self.baseline.get_or_insert(first);
            // What twice the limit did not make worse had no queue.
            if let Some(half) = before_doubling.filter(|half| cost.over(*half).total() < TARGET) {
                *baseline = baseline.mean(half);
            }
            let baseline = *baseline;
            match self.probe.take() {
                Some(probe) => self.go_on_probing(probe, reading, baseline),
                None => self.steer(reading, cost.over(baseline), now),
            }
            // Only refusals can have brought it under one slot, and it must not jump back up.
            self.refuses |= reading.limit < 1.0 && self.limit < 1.0;
        } else if self.round.was_all_refused() {
            // The service may be down. It is tried with one slot, and found anew when it is back.
            self.is_down = self.limit <= 2.0;
            self.limit = (self.limit / 2.0).max(self.limit.min(1.0));
            (self.probe, self.refuses, self.rise) = (None, true, LN_2);
        }
        self.next_round(self.refuses.then(|| now + QUOTA_PERIOD));
    }

    fn next_round(&mut self, until: Option<Instant>) {
        // Only refusals take it under one slot. Where they come at any load, noise could do that.
        let is_noisy = self.baseline.is_some_and(|baseline| baseline.refusals > TARGET / 2.0);
        let may_pace = self.refuses && (self.probe.is_some() || !is_noisy);
        self.limit = self.limit.clamp(if may_pace { LEAST_LIMIT } else { 1.0 }, self.max);
        let size = (self.variance / PRECISION.powi(2)).min(24.0 * self.limit).max(self.limit);
        self.round = Round::new(self.round.number.wrapping_add(1), (size as usize).max(16), until);
    }

    fn steer(&mut self, reading: Reading, excess: Excess, now: Instant) {
        let total = excess.total();
        let may_rise = self.round.was_held_back() && !self.pauses.hold(now);
        if total > TARGET {
            self.refuses = excess.is_mostly_refusals();
        }
        self.cuts = if total > TARGET { self.cuts + excess.cut() } else { 0.0 };
        self.rounds_since_probe += u32::from(may_rise);
        let gain = if self.refuses { 0.5 / REFUSAL_WEIGHT } else { 0.5 };
        let rise = std::mem::take(&mut self.rise).max(gain * TARGET);
        let doubles = rise == LN_2;

        let in_doubt = self.cuts > TARGET || total < -TARGET || (doubles && total > TARGET);
        if in_doubt || self.rounds_since_probe > ROUNDS_BETWEEN_PROBES {
            let (first, before, previous) = (reading, reading, reading);
            self.step_down(
                Probe {
                    first,
                    before,
                    previous,
                    refusing: None,
                    was_flat: false,
                    was_doubling: doubles,
                },
                excess,
            );
        } else if total > TARGET {
            self.limit *= (-excess.cut()).exp();
        } else if !may_rise {
            self.rise = rise;
        } else if total > TARGET / 2.0 && !doubles {
            self.limit *= (gain * (TARGET - total)).exp();
        } else {
            self.limit *= rise.exp();
            self.rise = (2.0 * rise).min(LN_2);
            self.refuses &= !doubles;
            self.before_doubling = Some(reading.cost).filter(|_| doubles && self.limit <= self.max);
        }
    }

    fn step_down(&mut self, probe: Probe, excess: Excess) {
        let step = (excess.overload() + PROBE_MARGIN).clamp(1.5 * PROBE_MARGIN, LN_2);
        self.limit = self.limit.min(self.round.peak as f64) * (-step).exp();
        self.probe = Some(probe);
    }

    fn go_on_probing(&mut self, mut probe: Probe, reading: Reading, baseline: Cost) {
        let (cost, excess) = (reading.cost, reading.cost.over(baseline));
        let fall = probe.previous.cost.fall_to(cost);
        if fall > TARGET {
            probe.before = probe.previous;
        }
        let is_flat = fall < LEAST_FALL * (probe.previous.limit / reading.limit).ln();
        // A baseline that is too high lets a queue stand, so a rise needs two flat steps.
        let is_sure = is_flat && (probe.was_flat || excess.total() < 0.0);
        let goes_on = !is_sure || cost.refusals > MANY_REFUSALS;
        self.refuses |= cost.refusals > MANY_REFUSALS;
        let can_fall =
            self.limit > if self.refuses && cost.refusals > 0.0 { LEAST_LIMIT } else { 1.0 };
        // A service that refuses for overload serves as much under a lower limit.
        let refusing =
            (cost.refusals > MANY_REFUSALS).then(|| *probe.refusing.get_or_insert(reading));
        let found = if excess.is_negligible() {
            baseline.mean(cost)
        } else if let Some(earlier) =
            refusing.filter(|earlier| reading.goodput < 0.4 * earlier.goodput)
        {
            probe.before = Reading { cost: earlier.cost.mean(cost), ..probe.first };
            probe.before.cost
        } else if goes_on && can_fall {
            return self.step_down(Probe { previous: reading, was_flat: is_flat, ..probe }, excess);
        } else if is_flat {
            probe.previous.cost.mean(cost)
        } else {
            cost
        };
        let is_doubtful = DOUBTFUL_RISES.contains(&(found.latency - baseline.latency));
        let latency =
            if is_doubtful { baseline.latency + DOUBTFUL_RISES.start } else { found.latency };
        let found = Cost { latency, ..found };
        let excess = probe.before.cost.over(*self.baseline.insert(found));
        self.limit = (probe.before.limit * (-excess.cut()).exp()).max(reading.limit);
        (self.cuts, self.rounds_since_probe) = (0.0, 0);
        let room = if probe.was_doubling { TARGET } else { TARGET / 2.0 };
        if excess.total() < room && found.over(baseline).total() > TARGET / 4.0 {
            // The old baseline was too low, and has held the limit down.
            (self.rise, self.refuses) = (LN_2, false);
        }
    }
}
