//! What a meter has seen: in total, and lately.

use crate::core::InFlight;
use crate::core::sync::Lock;
use crate::rt::{Found, Instant};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// In recent figures, what happened this many seconds ago counts for 1/e of the present.
const MEMORY: f64 = 10.0;

/// A shorter gap between two items is never a stall.
const SHORTEST_STALL: Duration = Duration::from_millis(100);

/// Measures one point of a chain, and can be read from any thread. See
/// [`Flux::meter`](crate::Flux::meter). [`Meters`](crate::Meters) compares several.
///
/// Clones are the same meter. If several chains use it at once, their figures add up.
#[derive(Clone, Default)]
pub struct Meter(pub(super) Arc<Lock<Gauge>>);

/// What a [`Meter`] has seen. Its times include a wait that is still going on. A wait for upstream
/// ends when upstream wakes the task, however late that is polled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// Items that have passed.
    pub items: u64,
    /// Items that lossy operators and policies upstream have dropped. Filters do not count.
    pub dropped: u64,
    /// The current demand, or [`UNBOUNDED`](crate::UNBOUNDED).
    pub demand: usize,
    /// Whether the consumer is now waiting for an item.
    pub is_starved: bool,
    /// Time spent waiting for an item. If this is the larger, the bottleneck is upstream.
    pub upstream_wait: Duration,
    /// Time in which the consumer took no item. If this is the larger, the bottleneck is downstream.
    pub downstream_wait: Duration,
}

impl Meter {
    /// A meter that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The figures up to now.
    pub fn read(&self) -> Reading {
        let gauge = self.up_to_now();
        Reading { is_starved: gauge.points.starved > 0, ..gauge.total }
    }

    /// A copy of the gauge, so that the clock is read outside the lock.
    pub(super) fn up_to_now(&self) -> Gauge {
        let mut gauge = self.0.lock().clone();
        if let Some(clock) = gauge.clock.clone().filter(|_| gauge.points.live > 0) {
            gauge.advance(clock.now());
        }
        gauge
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Meter").field(&self.read()).finish()
    }
}

/// The state of the points that report to a meter, summed up.
#[derive(Clone, Copy, Default)]
pub struct Points {
    pub live: u32,
    /// Those whose calls are not frozen for want of a poll.
    pub running: u32,
    pub starved: u32,
    pub blocked: u32,
}

impl Points {
    pub fn replace(&mut self, old: Self, new: Self) {
        self.live = self.live + new.live - old.live;
        self.running = self.running + new.running - old.running;
        self.starved = self.starved + new.starved - old.starved;
        self.blocked = self.blocked + new.blocked - old.blocked;
    }
}

/// Sums over the recent past. All but `items` are in seconds.
#[derive(Clone, Copy, Default)]
pub struct Recent {
    pub items: f64,
    pub live: f64,
    pub starved: f64,
    pub blocked: f64,
    /// Time, weighted by the share of the call limit that was in use.
    pub calling: f64,
}

#[derive(Clone, Default)]
pub struct Gauge {
    pub clock: Option<Found>,
    pub total: Reading,
    pub points: Points,
    pub calls: Option<InFlight>,
    pub recent: Recent,
    pub started: Option<Instant>,
    /// The time up to which all is counted.
    pub counted: Option<Instant>,
    since_item: Duration,
    longest_gap: Duration,
}

/// How much a stretch of time that ends now counts for in recent figures.
pub fn weight(time: Duration) -> f64 {
    -MEMORY * (-time.as_secs_f64() / MEMORY).exp_m1()
}

impl Gauge {
    /// Counts the time up to `now`, in which nothing has changed.
    pub fn advance(&mut self, now: Instant) {
        self.started.get_or_insert(now);
        let counted = self.counted.get_or_insert(now);
        let time = now.saturating_duration_since(*counted);
        *counted += time;
        self.since_item += time;
        self.total.upstream_wait += time * self.points.starved;
        self.total.downstream_wait += time * self.points.blocked;

        let (weight, present) = (weight(time), self.present());
        let add = |sum: &mut f64, value: f64| *sum += weight * (value - *sum / MEMORY);
        add(&mut self.recent.items, present.items);
        add(&mut self.recent.live, present.live);
        add(&mut self.recent.starved, present.starved);
        add(&mut self.recent.blocked, present.blocked);
        add(&mut self.recent.calling, present.calling);
    }

    pub fn count_item(&mut self) {
        self.total.items += 1;
        self.recent.items += 1.0;
        self.longest_gap = self.longest_gap.max(std::mem::take(&mut self.since_item));
    }

    /// What one second in the present state adds to the recent figures.
    pub fn present(&self) -> Recent {
        let Points { live, running, starved, blocked } = self.points;
        let in_use =
            self.calls.map_or(0.0, |it| (it.calls as f64 / it.limit.get() as f64).min(1.0));
        let (live, starved, blocked) = (live.into(), starved.into(), blocked.into());
        Recent { items: 0.0, live, starved, blocked, calling: in_use * f64::from(running) }
    }

    /// How long no item has passed, if that is far longer than ever before.
    pub fn stall(&self) -> Option<Duration> {
        let is_long = self.since_item > SHORTEST_STALL.max(2 * self.longest_gap);
        (is_long && self.points.live > 0).then_some(self.since_item)
    }
}
