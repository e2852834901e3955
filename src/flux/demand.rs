use super::prelude::*;
use crate::engine::hold::buffer::{Buffer, Conflate, Reduce};
use crate::engine::sequential::demand::MapDemand;
use crate::engine::sequential::gaps::{Gap, MarkGaps};
use crate::queue::fanout::Overflow;

/// # Shaping demand
///
/// The `on_backpressure` operators and `conflate` keep reading while the consumer is busy. They
/// learn that it is from a closed poll, which a hand-written `next()` loop never makes.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Reads up to `count` items ahead, and shows at least that demand. It takes a consumer that
    /// asks for one item at a time out of lock-step with its source.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let script = Script::<u8>::new();
    /// Verifier::new(script.flux().prefetch(8)).request(1).expect_silence(ms(1));
    /// assert_eq!(script.max_demand(), 8);
    /// ```
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub fn prefetch(self, count: usize) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Buffer::prefetch(positive("count", count)))
    }

    /// Caps the demand that upstream sees.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let script = Script::<u8>::new();
    /// Verifier::new(script.flux().limit_demand(8)).request(100).expect_silence(ms(1));
    /// assert_eq!(script.max_demand(), 8);
    /// ```
    ///
    /// # Panics
    ///
    /// If `max_demand` is 0.
    #[doc(alias("limitRate"))]
    #[track_caller]
    pub fn limit_demand(self, max_demand: usize) -> Flux<impl Source<Item = T, Error = E>> {
        fn cap(max: usize) -> impl FnMut(usize) -> usize {
            move |demand| demand.min(max)
        }
        positive("max_demand", max_demand);
        self.lift(|source| MapDemand::new(source, cap(max_demand)))
    }

    /// Sets how far the operators after this point read ahead, in place of [`WINDOW`](crate::WINDOW):
    /// `run_on`, `delay`, `map_by_key`, `group_by`, `flat_map_ordered`, `share` and `partition`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let delayed = Flux::iter(1..=3).with_window(2).delay(ms(10));
    /// assert_eq!(timeline(delayed), [(10, 1), (10, 2), (20, 3)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `window` is 0.
    #[track_caller]
    pub fn with_window(self, window: usize) -> Self {
        self.in_window(positive("window", window))
    }

    /// Holds up to `capacity` items for a busy consumer, and then does as `overflow` says.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let newest = Flux::iter(1..=9).on_backpressure_buffer(2, Overflow::DropOldest).delay_each(ms(1));
    /// assert_eq!(values(newest), [1, 8, 9]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[doc(alias("onBackpressureBuffer", "onBackpressureError"))]
    #[track_caller]
    pub fn on_backpressure_buffer(
        self,
        capacity: usize,
        overflow: Overflow,
    ) -> Flux<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        self.widen().holding(Buffer::new(positive("capacity", capacity), overflow, |error| {
            Err(error.into())
        }))
    }

    /// Drops the items that arrive while the consumer is busy.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(at([(0, 1), (5, 2), (20, 3)]).on_backpressure_drop().delay_each(ms(10))), [1, 3]);
    /// ```
    #[doc(alias("onBackpressureDrop"))]
    pub fn on_backpressure_drop(self) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Buffer::new(0, Overflow::DropNewest, |_| Ok(())))
    }

    /// Keeps only the newest of the items that arrive while the consumer is busy.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=9).on_backpressure_latest().delay_each(ms(1))), [1, 9]);
    /// ```
    #[doc(alias("onBackpressureLatest"))]
    pub fn on_backpressure_latest(self) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Buffer::new(1, Overflow::DropOldest, |_| Ok(())))
    }

    /// Tells of the items that lossy operators and overflow policies upstream have dropped. Items
    /// become `Ok`, and each [`Gap`] is an `Err` among them, after which the flux goes on.
    ///
    /// A notice comes as soon as the drops are known. Right behind a policy that drops the oldest,
    /// that is where the items are missing. Otherwise, items that were queued earlier may follow it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, flux) = Flux::channel(2, Overflow::DropOldest);
    /// (1..=5).try_for_each(|x| emitter.offer(x)).unwrap();
    /// emitter.close();
    /// assert_eq!(values(flux.mark_gaps()), [Err(Gap { items: 3 }), Ok(4), Ok(5)]);
    /// ```
    #[doc(alias("Lagged"))]
    pub fn mark_gaps(self) -> Flux<impl Source<Item = Result<T, Gap>, Error = E>> {
        self.wrap(MarkGaps::new)
    }

    /// Merges the items that arrive while the consumer is busy into one.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).conflate(|a, b| a + b).delay_each(ms(1))), [1, 9]);
    /// ```
    pub fn conflate(self, merge: impl FnMut(T, T) -> T) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Conflate(Reduce::new(infallibly(merge))))
    }
}

pub(crate) fn infallibly<T, E>(
    mut merge: impl FnMut(T, T) -> T,
) -> impl FnMut(T, T) -> Result<T, E> {
    move |total, item| Ok(merge(total, item))
}
