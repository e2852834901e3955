use super::prelude::*;
use crate::engine::hold::heartbeat::Heartbeat;
use crate::engine::hold::timed::{Delay, RateLimit, Schedule, Throttle};
use crate::engine::sequential::timeout::{FirstTimeout, Timeout, TotalTimeout};
use crate::rt::{Alarm, Clock, Deadline, Instant, Override};

/// # Time
///
/// These use the [clock in force](crate::rt). Only `timeout_total` counts the consumer's time.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Fails with [`Timeout`](crate::ErrorKind::Timeout) if a wait for an item lasts `limit`. Time
    /// in which the consumer was not asking does not count, and a wait that nobody polled starts
    /// again, as that of [`timeout`](crate::timeout) does.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (items, end) = outcome(at([(5, 1), (50, 2)]).timeout(ms(10)));
    /// assert_eq!((items, end.unwrap_err().kind()), (vec![1], ErrorKind::Timeout));
    /// ```
    pub fn timeout(self, limit: Duration) -> Flux<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        self.widen().wrap(|source| Timeout::new(source, limit, timed_out))
    }

    /// [`timeout`](Self::timeout) with an error of the chain's own type.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(at([(50, 1)]).fallible().timeout_or(ms(10), || "late")).1, Err("late"));
    /// ```
    pub fn timeout_or(
        self,
        limit: Duration,
        error: impl FnOnce() -> E,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        fn of_any_limit<E>(error: impl FnOnce() -> E) -> impl FnOnce(Duration) -> E {
            move |_| error()
        }
        self.wrap(|source| Timeout::new(source, limit, of_any_limit(error)))
    }

    /// [`timeout`](Self::timeout) with the limit `first` for the first item, and `later` for each
    /// of the others. Either may be `Duration::MAX`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (items, end) = outcome(at([(90, 1), (95, 2), (120, 3)]).timeout_first(ms(100), ms(10)));
    /// assert_eq!((items, end.unwrap_err().kind()), (vec![1, 2], ErrorKind::Timeout));
    /// ```
    pub fn timeout_first(
        self,
        first: Duration,
        later: Duration,
    ) -> Flux<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        self.widen().wrap(|source| FirstTimeout::new(Timeout::new(source, first, timed_out), later))
    }

    /// Fails with [`Timeout`](crate::ErrorKind::Timeout) unless the flux has ended `limit` after the
    /// first demand. The consumer's time counts too. To end with no error, use
    /// [`take_until`](Self::take_until) or [`stop_on`](Self::stop_on) with a `sleep`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (items, end) = outcome(Flux::interval(ms(10)).timeout_total(ms(25)));
    /// assert_eq!((items, end.unwrap_err().kind()), (vec![0, 1], ErrorKind::Timeout));
    /// ```
    #[doc(alias("deadline", "completionTimeout"))]
    pub fn timeout_total(self, limit: Duration) -> Flux<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        self.widen().wrap(|source| TotalTimeout::new(Timeout::new(source, limit, timed_out)))
    }

    /// Emits an item made by `beat` whenever `period` has passed since the last item went out. It
    /// ends with the flux, and no beats pile up for a slow consumer.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let kept_alive = at([(5, 'a'), (30, 'b')]).heartbeat(ms(10), || '.');
    /// assert_eq!(timeline(kept_alive), [(5, 'a'), (15, '.'), (25, '.'), (30, 'b')]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[doc(alias("keepAlive"))]
    #[track_caller]
    pub fn heartbeat(
        self,
        period: Duration,
        beat: impl FnMut() -> T,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        assert!(!period.is_zero(), "`period` must not be zero");
        self.holding(Heartbeat::new(period, beat))
    }

    /// Emits each item `wait` after it arrived. It holds up to a [window](Self::with_window).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(at([(0, 'a'), (1, 'b')]).delay(ms(10))), [(10, 'a'), (11, 'b')]);
    /// ```
    #[doc(alias("delaySequence"))]
    pub fn delay(self, wait: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        let window = self.window;
        self.holding(Delay::new(Some(window), wait))
    }

    /// Waits before each item, one after another.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(Flux::iter(['a', 'b']).delay_each(ms(10))), [(10, 'a'), (20, 'b')]);
    /// ```
    #[doc(alias("delayElements"))]
    pub fn delay_each(self, wait: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Delay::new(None, wait))
    }

    /// Slows the flux to one item each `period`, with up to `burst` at once after a quiet time.
    /// Nothing is dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let paced = Flux::iter(1..=4).rate_limit(2, ms(10));
    /// assert_eq!(timeline(paced), [(0, 1), (0, 2), (10, 3), (20, 4)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `burst` is 0.
    #[doc(alias("throttle"))]
    #[track_caller]
    pub fn rate_limit(
        self,
        burst: usize,
        period: Duration,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        let extra = positive("burst", burst) - 1;
        let slack =
            u32::try_from(extra).map_or(Duration::MAX, |extra| period.saturating_mul(extra));
        self.holding(RateLimit::new(period, slack))
    }

    /// Emits an item once `quiet` has passed with no newer one. The end flushes the last.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let settled = at([(0, 'a'), (5, 'b'), (30, 'c')]).debounce(ms(10));
    /// assert_eq!(timeline(settled), [(15, 'b'), (30, 'c')]);
    /// ```
    #[doc(alias("sampleTimeout"))]
    pub fn debounce(self, quiet: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        fn schedule(quiet: Duration) -> impl Schedule {
            move |now, _| Some(Deadline::after(now, quiet))
        }
        self.holding(Throttle::new(schedule(quiet)))
    }

    /// Emits the newest item of each `period`, counted from the first demand. The end flushes the last.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let sampled = at([(1, 'a'), (5, 'b'), (12, 'c')]).sample(ms(10));
    /// assert_eq!(timeline(sampled), [(10, 'b'), (12, 'c')]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn sample(self, period: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        assert!(!period.is_zero(), "`period` must not be zero");
        self.holding(Throttle::new(Sample { period, start: None }))
    }

    /// Emits an item, and then drops items for `period`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let throttled = at([(0, 'a'), (5, 'b'), (12, 'c')]).throttle_first(ms(10));
    /// assert_eq!(timeline(throttled), [(0, 'a'), (12, 'c')]);
    /// ```
    #[doc(alias("sampleFirst"))]
    pub fn throttle_first(self, period: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        fn schedule(period: Duration) -> impl Schedule {
            let mut shut_until: Option<Deadline> = None;
            move |now, waiting: Option<Deadline>| {
                let passes =
                    waiting.is_none() && shut_until.is_none_or(|until| until.has_passed(now));
                passes.then(|| {
                    shut_until = Some(Deadline::after(now, period));
                    Deadline::At(now)
                })
            }
        }
        self.holding(Throttle::new(schedule(period)))
    }

    /// Emits an item at once, and then the newest at most once each `period`. The end flushes the last.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let throttled = at([(0, 'a'), (3, 'b'), (5, 'c'), (40, 'd')]).throttle_latest(ms(10));
    /// assert_eq!(timeline(throttled), [(0, 'a'), (10, 'c'), (40, 'd')]);
    /// ```
    pub fn throttle_latest(self, period: Duration) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Throttle::new(Spaced { period, next_free: None }))
    }

    /// Pairs each item with the time at which it passed.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let gaps = at([(5, 'a'), (12, 'b')]).timestamp().pairwise().map(|(a, b)| b.0 - a.0);
    /// assert_eq!(values(gaps), [ms(7)]);
    /// ```
    #[doc(alias("timed", "elapsed"))]
    pub fn timestamp(self) -> Flux<impl Source<Item = (Instant, T), Error = E>> {
        fn stamp<T>() -> impl FnMut(T) -> (Instant, T) {
            let mut alarm = Alarm::default();
            move |item| (alarm.now(), item)
        }
        self.map(stamp())
    }

    /// Runs everything upstream of this point on `clock`, across task hops too. Put it last.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let ticks = Flux::interval(ms(1)).take(2).with_clock(rt::SystemClock);
    /// assert_eq!(rt::block_on(ticks.count()), Ok(2));
    /// ```
    pub fn with_clock(self, clock: impl Clock) -> Flux<impl Source<Item = T, Error = E>> {
        self.lift(|source| Override::new(clock).around(source))
    }
}

fn timed_out<E: From<Error>>(limit: Duration) -> E {
    Error::timeout(limit).into()
}

struct Sample {
    period: Duration,
    start: Option<Instant>,
}

impl Schedule for Sample {
    fn start(&mut self, now: Instant) {
        self.start = Some(now);
    }

    fn due(&mut self, now: Instant, waiting: Option<Deadline>) -> Option<Deadline> {
        waiting.or_else(|| Some(Deadline::next_tick(self.start?, self.period, now)))
    }
}

/// Each item is due a period after the last went out.
struct Spaced {
    period: Duration,
    next_free: Option<Deadline>,
}

impl Schedule for Spaced {
    fn emitted(&mut self, now: impl FnOnce() -> Instant) -> Option<Deadline> {
        Some(*self.next_free.insert(Deadline::after(now(), self.period)))
    }

    fn due(&mut self, now: Instant, waiting: Option<Deadline>) -> Option<Deadline> {
        waiting.or(self.next_free).or(Some(Deadline::At(now)))
    }
}
