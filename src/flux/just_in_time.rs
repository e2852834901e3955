use super::value::Flux;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Instant};
use std::time::Duration;

/// # Taking only what will soon be used
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Caps the demand that upstream sees at what the consumer takes in `horizon` at its recent
    /// pace. Use it behind a source where taking an item starts a lease, such as a job queue.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut pages = Vec::new();
    /// let jobs = Flux::paged((), 1..=1000, |(), count| {
    ///     pages.push(count);
    ///     async move { Ok::<_, Error>((vec![(); count], Some(()))) }
    /// });
    /// run(jobs.just_in_time(ms(100)).take(50).for_each(|()| sleep(ms(20)))).unwrap();
    /// assert_eq!(pages.first(), Some(&1));
    /// assert_eq!(pages.iter().max(), Some(&5));
    /// ```
    ///
    /// # Demand
    ///
    /// The cap starts at 1, and at most doubles each time the consumer has taken that many items.
    /// A consumer that takes fewer than two items in `horizon` shows no demand while it is busy.
    /// A slow fetch does not lower the cap, but after 16 horizons with no item it is 1 again.
    pub fn just_in_time(self, horizon: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        let clock = Alarm::default();
        let pace = Pace { horizon, clock, cap: 1, round: None, waiting_since: None };
        self.lift(|source| JustInTime { source, pace })
    }
}

/// After this many horizons without an item, the last pace says nothing about the next items.
const IDLE_HORIZONS: u32 = 16;

pin_project! {
    struct JustInTime<S> {
        #[pin]
        source: S,
        pace: Pace,
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for JustInTime<S> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let cap =
            if credit.is_open() { this.pace.cap_while_ready() } else { this.pace.cap_while_busy() };
        let signal =
            ready!(this.source.poll_signal(cx, credit.with_demand(credit.demand().min(cap))));
        if matches!(signal, Signal::Next(..)) {
            this.pace.count_item();
        }
        Poll::Ready(signal)
    }

    forward!(source: poll_cancel, backlog, accepts_nothing, visit_deadlines);
}

struct Pace {
    horizon: Duration,
    clock: Alarm,
    cap: usize,
    round: Option<Round>,
    /// Since when the consumer has been ready for an item.
    waiting_since: Option<Instant>,
}

/// One measurement of the pace. It begins with an item, so the fetch before it is left out.
#[derive(Clone, Copy)]
struct Round {
    start: Instant,
    taken: usize,
}

impl Pace {
    /// How many items fit in the horizon, if `taken` of them need `time`.
    fn per_horizon(&self, taken: usize, time: Duration) -> usize {
        let scaled = self.horizon.as_nanos().saturating_mul(taken as u128);
        usize::try_from(scaled / time.as_nanos().max(1)).unwrap_or(UNBOUNDED)
    }

    fn cap_while_ready(&mut self) -> usize {
        let now = self.clock.now();
        let ready_at = *self.waiting_since.get_or_insert(now);
        if let Some(Round { start, taken }) = self.round {
            let is_full = taken >= self.cap;
            if is_full || now - start >= self.horizon {
                // A source that ran dry has shown only that the consumer can take this many.
                let least = if is_full { Duration::ZERO } else { self.horizon };
                let pace = self.per_horizon(taken, (ready_at - start).max(least));
                (self.cap, self.round) = (pace.clamp(1, self.cap.saturating_mul(2)), None);
            }
        }
        if now - ready_at > self.horizon.saturating_mul(IDLE_HORIZONS) {
            self.cap = 1;
        }
        self.cap
    }

    fn cap_while_busy(&mut self) -> usize {
        let now = self.clock.now();
        self.waiting_since = None;
        let pace =
            self.round.map_or(UNBOUNDED, |round| self.per_horizon(round.taken, now - round.start));
        Some(pace.min(self.cap)).filter(|cap| *cap > 1).unwrap_or(0)
    }

    fn count_item(&mut self) {
        self.waiting_since = None;
        self.round.get_or_insert_with(|| Round { start: self.clock.now(), taken: 0 }).taken += 1;
    }
}
