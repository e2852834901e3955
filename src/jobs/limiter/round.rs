//! Measures the service at one limit.
//!
//! A round is a number of attempts in the order of their starts. Taking them as they finish would
//! favour the quick ones.

use super::cost::{Cost, REFUSAL_WEIGHT};
use crate::rt::Instant;
use std::time::Duration;

/// An attempt that is running.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub(super) started: Option<Instant>,
    /// The round that it belongs to, if any.
    pub(super) round: Option<u32>,
}

impl Attempt {
    pub(super) const UNTIMED: Self = Self { started: None, round: None };
}

#[derive(Clone, Copy)]
pub enum Outcome {
    /// `held_back`: with a higher limit, its caller would have done more.
    Served {
        held_back: bool,
    },
    /// A sign of overload, which may have `asked` all callers to pause.
    Refused {
        asked: Option<Duration>,
    },
    /// An error that says nothing about the load.
    Failed,
    Dropped,
}

#[derive(Default)]
pub struct Round {
    pub number: u32,
    size: usize,
    /// It takes attempts at least until then.
    until: Option<Instant>,
    is_full: bool,
    /// Its first start, and its last.
    span: Option<(Instant, Instant)>,
    started: usize,
    running: usize,
    /// How many attempts have started since it was full.
    later: usize,
    /// The most that ran at once.
    pub peak: usize,
    served: f64,
    refused: f64,
    held_back: f64,
    seconds: f64,
    sum: f64,
    squares: f64,
}

impl Round {
    pub fn new(number: u32, size: usize, until: Option<Instant>) -> Self {
        Self { number, size, until, ..Self::default() }
    }

    pub fn start(&mut self, now: Instant, in_flight: usize) -> Attempt {
        let round = (!self.is_full).then_some(self.number);
        if self.is_full {
            self.later += 1;
        } else {
            (self.started, self.running) = (self.started + 1, self.running + 1);
            self.span = Some((self.span.map_or(now, |(first, _)| first), now));
            self.peak = self.peak.max(in_flight);
            self.is_full = self.started >= self.size && self.until.is_none_or(|until| until <= now);
        }
        Attempt { started: Some(now), round }
    }

    /// `slow` is the latency above which a dropped attempt, such as one that timed out, counts.
    pub fn finish(&mut self, outcome: Outcome, took: Duration, slow: f64) {
        self.running -= 1;
        let latency = took.as_secs_f64().max(1e-6).ln();
        match outcome {
            Outcome::Served { held_back } => self.held_back += f64::from(held_back),
            Outcome::Dropped if latency > slow => {}
            Outcome::Refused { .. } => return self.refused += 1.0,
            Outcome::Dropped | Outcome::Failed => return,
        }
        self.served += 1.0;
        self.seconds += latency.exp();
        self.sum += latency;
        self.squares += latency * latency;
    }

    /// It does not wait for the last few attempts, nor for ever for those that hang.
    pub fn is_over(&self) -> bool {
        self.is_full && (self.running <= self.started / 32 || self.later > 16 * self.started)
    }

    /// `None` if no attempt was served.
    pub fn cost(&self) -> Option<Cost> {
        let (latency, odds) = (self.sum / self.served, self.refused / self.served);
        // The bound keeps one very slow call from hiding a queue.
        let evenness = (latency.exp() * self.served / self.seconds).clamp(0.33, 1.0);
        let error = (odds / (self.served + self.refused)).sqrt();
        (self.served > 0.0).then_some(Cost { latency, evenness, refusals: odds.ln_1p(), error })
    }

    /// The variance that one attempt adds to the total excess.
    pub fn variance(&self) -> f64 {
        let latency = self.squares / self.served - (self.sum / self.served).powi(2);
        latency + REFUSAL_WEIGHT.powi(2) * (self.refused / self.served).min(0.5)
    }

    pub fn goodput(&self) -> f64 {
        self.span.map_or(0.0, |(first, last)| self.served / (last - first).as_secs_f64())
    }

    pub fn was_all_refused(&self) -> bool {
        self.refused > 0.0 && self.served == 0.0
    }

    pub fn was_held_back(&self) -> bool {
        self.held_back > 0.5 * self.served
    }
}
