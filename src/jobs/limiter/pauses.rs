//! What an adaptive limit does about refusals that pause every caller.
//!
//! One of those may cost a second, so the limit must stay under the point where they begin, and
//! try it seldom.

use crate::rt::Instant;
use std::time::Duration;

/// After a pause the limit does not rise for this many times its length.
const HOLD: u32 = 30;
const FIRST_CUT: f64 = 0.07;

#[derive(Default)]
pub struct Pauses {
    /// When the last one began, and its length.
    last: Option<(Instant, Duration)>,
    streak: Option<Streak>,
    /// The limit of the last round that had none.
    pub unpaused_limit: f64,
}

/// Pauses that each came during the hold of the one before.
struct Streak {
    first_limit: f64,
    /// The next fall of ln(limit).
    cut: f64,
    /// A limit that would do no more without pauses than was done with them. No quota refuses it.
    floor: f64,
    /// The limit is known to be near the point where pauses begin.
    holds: bool,
    /// Since when the pauses are known to come whatever the load.
    unrelated: Option<Instant>,
}

impl Pauses {
    /// Whether the limit must not rise.
    pub fn hold(&self, now: Instant) -> bool {
        self.is_recent(now) && self.streak.as_ref().is_some_and(|streak| streak.holds)
    }

    fn is_recent(&self, now: Instant) -> bool {
        self.last.is_some_and(|(began, length)| now - began < length.saturating_mul(HOLD))
    }

    /// Gives the new limit, if it is to change, after an attempt that `started` asked for `pause`.
    pub fn note(
        &mut self,
        limit: f64,
        started: Instant,
        now: Instant,
        pause: Duration,
    ) -> Option<f64> {
        if self.last.is_some_and(|(began, _)| started <= began) {
            return None;
        }
        let is_recent = self.is_recent(now);
        let last = self.last.replace((now, pause)).filter(|_| is_recent);
        let lapsed = |since| now - since > pause.saturating_mul(2 * HOLD);
        self.streak.take_if(|streak| !is_recent || streak.unrelated.is_some_and(lapsed));
        let fresh = Streak {
            first_limit: limit,
            cut: FIRST_CUT,
            floor: 0.0,
            holds: false,
            unrelated: None,
        };
        let streak = self.streak.get_or_insert(fresh);
        if streak.unrelated.is_some() {
            return None;
        }
        if limit <= streak.floor {
            (streak.unrelated, streak.holds) = (Some(now), false);
            return Some(streak.first_limit);
        }
        let paused_share = last.map_or(1.0, |(began, length)| length.div_duration_f64(now - began));
        streak.floor = streak.floor.max(0.9 * limit * (1.0 - paused_share));
        streak.holds = self.unpaused_limit == 0.0 || limit < 1.15 * self.unpaused_limit;
        let lower = if !streak.holds {
            (self.unpaused_limit * limit).sqrt()
        } else {
            let lower = limit * (-streak.cut).exp();
            streak.cut = if paused_share > 0.8 { 1.5 * streak.cut } else { FIRST_CUT };
            lower
        };
        Some(lower.max(streak.floor))
    }
}
