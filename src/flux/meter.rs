use super::value::Flux;
use crate::core::sync::Lock;
use crate::operator::prelude::*;
use crate::rt::Alarm;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Measures one point of a chain, and can be read from any thread. See [`Flux::meter`].
#[derive(Clone, Default)]
#[allow(missing_debug_implementations)]
pub struct Meter(Arc<Lock<Reading>>);

/// What a [`Meter`] has seen, as of the last poll.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// Items that have passed.
    pub items: u64,
    /// Items that lossy operators and policies upstream have dropped. Filters do not count.
    pub dropped: u64,
    /// The current demand, or [`UNBOUNDED`].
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

    /// The figures so far.
    pub fn read(&self) -> Reading {
        *self.0.lock()
    }
}

/// # Measuring
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Reports this point of the chain to `meter`. It reads the clock twice for each poll.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let meter = Meter::new();
    /// values(at([(5, 1), (6, 2)]).meter(&meter).delay_each(ms(10)));
    /// let Reading { items, upstream_wait, downstream_wait, .. } = meter.read();
    /// assert_eq!((items, upstream_wait, downstream_wait), (2, ms(5), ms(10)));
    /// ```
    #[doc(alias("metrics"))]
    pub fn meter(self, meter: &Meter) -> Flux<impl Source<Item = T, Error = E> + use<T, E, S>> {
        let (meter, alarm) = (meter.clone(), Alarm::default());
        self.lift(|source| Metered { source, meter, last: None, alarm })
    }
}

pin_project! {
    struct Metered<S> {
        #[pin]
        source: S,
        meter: Meter,
        // When the last poll ended, and whether it left the consumer waiting.
        last: Option<(Instant, bool)>,
        alarm: Alarm,
    }
}

impl<S: Source> Source for Metered<S> {
    type Item = S::Item;
    type Error = S::Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (start, dropped) = (this.alarm.now(), credit.dropped());
        let polled = this.source.poll_signal(cx, credit);
        let (end, is_starved) = (this.alarm.now(), credit.is_open() && polled.is_pending());
        let (last, was_starved) = this.last.replace((end, is_starved)).unwrap_or((start, false));

        let mut reading = this.meter.0.lock();
        for (upstream, time) in [(was_starved, start - last), (credit.is_open(), end - start)] {
            *(if upstream { &mut reading.upstream_wait } else { &mut reading.downstream_wait }) +=
                time;
        }
        reading.dropped += credit.dropped() - dropped;
        reading.is_starved = is_starved;
        reading.demand = match polled {
            Poll::Ready(Signal::Next(..)) => {
                reading.items += 1;
                less(credit.demand(), 1)
            }
            Poll::Ready(_) => 0,
            Poll::Pending => credit.demand(),
        };
        polled
    }

    forward!(source: poll_cancel, backlog, accepts_nothing, visit_deadlines);
}
