use super::prelude::*;
use crate::engine::source::restart::Restart;
use crate::rt::{Alarm, Instant};
use std::hash::{BuildHasher, RandomState};

/// When, and how soon, [`Flux::retry`] or a [`Limiter`](crate::Limiter) tries again.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let policy = Retry::times(5).backoff(ms(10), ms(25)).jitter(0.0).when(|error: &&str| *error == "busy");
/// let attempts = Flux::retry(policy, || Flux::just(()).fallible().chain(Flux::error("busy")));
/// assert_eq!(timeline(attempts.take(4)), [(0, ()), (10, ()), (30, ()), (55, ())]);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry<P = AnyError> {
    times: usize,
    first: Duration,
    cap: Duration,
    jitter: f64,
    reset: bool,
    healthy: Option<Duration>,
    test: P,
}

/// The test of a [`Retry`] that tries again after every error.
#[derive(Clone, Copy, Debug)]
pub struct AnyError;

/// Decides whether an error is worth another try: [`AnyError`], or a closure.
pub trait Retryable<E> {
    /// Whether to try again after `error`.
    fn is_retryable(&mut self, error: &E) -> bool;

    /// The pause that `error` asks for: see [`Retry::after`].
    fn pause_for(&mut self, _error: &E) -> Option<Duration> {
        None
    }

    /// Hears that another try follows: see [`Retry::on_retry`].
    fn retrying(&mut self, _error: &E, _attempt: usize, _pause: Duration) {}
}

impl<E> Retryable<E> for AnyError {
    fn is_retryable(&mut self, _: &E) -> bool {
        true
    }
}

impl<E, F: FnMut(&E) -> bool> Retryable<E> for F {
    fn is_retryable(&mut self, error: &E) -> bool {
        self(error)
    }
}

/// The test of a [`Retry::after`].
#[derive(Clone, Copy, Debug)]
pub struct After<P, F>(P, F);

impl<E, P: Retryable<E>, F: FnMut(&E) -> Option<Duration>> Retryable<E> for After<P, F> {
    fn is_retryable(&mut self, error: &E) -> bool {
        self.0.is_retryable(error)
    }

    fn pause_for(&mut self, error: &E) -> Option<Duration> {
        self.1(error).or_else(|| self.0.pause_for(error))
    }

    fn retrying(&mut self, error: &E, attempt: usize, pause: Duration) {
        self.0.retrying(error, attempt, pause);
    }
}

/// The test of a [`Retry::on_retry`].
#[derive(Clone, Copy, Debug)]
pub struct OnRetry<P, F>(P, F);

impl<E, P: Retryable<E>, F: FnMut(&E, usize, Duration)> Retryable<E> for OnRetry<P, F> {
    fn is_retryable(&mut self, error: &E) -> bool {
        self.0.is_retryable(error)
    }

    fn pause_for(&mut self, error: &E) -> Option<Duration> {
        self.0.pause_for(error)
    }

    fn retrying(&mut self, error: &E, attempt: usize, pause: Duration) {
        self.0.retrying(error, attempt, pause);
        self.1(error, attempt, pause);
    }
}

/// The failures so far of one call or flux.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tries {
    failures: usize,
    /// When the attempt after the last failure began, if the policy needs to know.
    resumed: Option<Instant>,
}

impl Tries {
    /// Another attempt begins, which may be later than its pause ended.
    #[inline]
    pub fn resume(&mut self, clock: &mut Alarm) {
        self.resumed = self.resumed.map(|_| clock.now());
    }
}

/// What a policy makes of an error.
pub(crate) struct Judgement {
    /// It passes the test, whether or not a try is left.
    pub retryable: bool,
    /// The pause that it asks for, whether or not another try follows.
    pub asked: Option<Duration>,
    /// The pause before the next try, if there is to be one.
    pub pause: Option<Duration>,
}

impl Retry {
    /// Up to `retries` more runs after the first, with no pause.
    pub fn times(retries: usize) -> Self {
        let (first, cap) = (Duration::ZERO, Duration::ZERO);
        Self {
            times: retries,
            first,
            cap,
            jitter: 0.5,
            reset: false,
            healthy: None,
            test: AnyError,
        }
    }

    /// Any number of runs. The [pause](Self::backoff) starts at 10 ms and doubles up to 10 s.
    pub fn forever() -> Self {
        Self::times(UNBOUNDED).backoff(Duration::from_millis(10), Duration::from_secs(10))
    }

    /// Tries again only after errors that pass `test`. It goes before [`after`](Self::after) and
    /// [`on_retry`](Self::on_retry).
    pub fn when<E, F: FnMut(&E) -> bool>(self, test: F) -> Retry<F> {
        self.map_test(|AnyError| test)
    }
}

impl<P> Retry<P> {
    /// Pauses for `first`, and twice as long each time after, up to `cap`.
    pub fn backoff(self, first: Duration, cap: Duration) -> Self {
        Self { first, cap, ..self }
    }

    /// Shortens each pause by a random part of up to `fraction`, which is 0.5 unless set.
    ///
    /// # Panics
    ///
    /// If `fraction` is not between 0 and 1.
    #[track_caller]
    pub fn jitter(self, fraction: f64) -> Self {
        assert!((0.0..=1.0).contains(&fraction), "`fraction` must be between 0 and 1");
        Self { jitter: fraction, ..self }
    }

    /// Starts the count and the pause afresh after a run that emitted an item.
    #[doc(alias("transientErrors"))]
    pub fn reset_on_success(self) -> Self {
        Self { reset: true, ..self }
    }

    /// Starts the count and the pause afresh after a run that lasted for `healthy`.
    pub fn reset_after(self, healthy: Duration) -> Self {
        Self { healthy: Some(healthy), ..self }
    }

    /// Takes the pause from the error, as with HTTP's `Retry-After`, with no jitter and no cap.
    /// With `None` or zero the [`backoff`](Self::backoff) applies. Under a
    /// [`Limiter`](crate::Limiter) all of its callers pause, even if this one gives up.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let policy = Retry::times(2).after(|wait: &u64| Some(ms(*wait)));
    /// let attempts = Flux::retry(policy, || Flux::just(()).fallible().chain(Flux::error(70)));
    /// assert_eq!(timeline(attempts.take(3)), [(0, ()), (70, ()), (140, ())]);
    /// ```
    pub fn after<E, F: FnMut(&E) -> Option<Duration>>(self, pause: F) -> Retry<After<P, F>>
    where
        P: Retryable<E>,
    {
        self.map_test(|test| After(test, pause))
    }

    /// Calls `hook` before each pause, with the error, the number of the attempt that failed (from
    /// 1), and the pause. An error that is not retried goes to the caller instead.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut log = Vec::new();
    /// let policy = Retry::times(2).backoff(ms(5), ms(99)).jitter(0.0);
    /// let policy = policy.on_retry(|error: &char, attempt, pause| log.push((*error, attempt, pause)));
    /// assert_eq!(run(policy.run(|| async { Err::<(), _>('x') })), Err('x'));
    /// assert_eq!(log, [('x', 1, ms(5)), ('x', 2, ms(10))]);
    /// ```
    #[doc(alias("doBeforeRetry", "notify"))]
    pub fn on_retry<E, F: FnMut(&E, usize, Duration)>(self, hook: F) -> Retry<OnRetry<P, F>>
    where
        P: Retryable<E>,
    {
        self.map_test(|test| OnRetry(test, hook))
    }

    /// Awaits the future that `call` makes, and a new one after each error, as this policy allows.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut answers = [Err("busy"), Ok(7)].into_iter();
    /// assert_eq!(run(Retry::times(1).run(|| std::future::ready(answers.next().unwrap()))), Ok(7));
    /// ```
    pub async fn run<T, E, Fut>(self, mut call: impl FnMut() -> Fut) -> Result<T, E>
    where
        P: Retryable<E>,
        Fut: Future<Output = Result<T, E>>,
    {
        let output =
            Flux::retry(self, || Flux::from_try_future(call())).fold(None, |_, item| Some(item));
        Ok(output.await?.expect("a call that does not fail has an output"))
    }

    fn map_test<Q>(self, change: impl FnOnce(P) -> Q) -> Retry<Q> {
        let Self { times, first, cap, jitter, reset, healthy, test } = self;
        Retry { times, first, cap, jitter, reset, healthy, test: change(test) }
    }

    /// Counts a failure, and decides what follows.
    pub(crate) fn judge<E>(&mut self, error: &E, tries: &mut Tries, clock: &mut Alarm) -> Judgement
    where
        P: Retryable<E>,
    {
        let (retries, retryable) = (self.retries(*tries, clock), self.test.is_retryable(error));
        let asked = self.test.pause_for(error).filter(|pause| !pause.is_zero());
        let again = retryable && retries < self.times;
        let pause = again.then(|| asked.unwrap_or_else(|| self.pause(retries)));
        if let Some(pause) = pause {
            tries.failures = (retries + 1).min(UNBOUNDED - 1);
            tries.resumed = self.healthy.and_then(|_| clock.now().checked_add(pause));
            self.test.retrying(error, tries.failures, pause);
        }
        Judgement { retryable, asked, pause }
    }

    /// How many retries count against the limit now.
    fn retries(&self, tries: Tries, clock: &mut Alarm) -> usize {
        match self.healthy.zip(tries.resumed) {
            Some((healthy, resumed)) if clock.now() - resumed >= healthy => 0,
            _ => tries.failures,
        }
    }

    fn pause(&self, retries: usize) -> Duration {
        let doubled = (0..retries.min(128)).fold(self.first, |pause, _| pause.saturating_mul(2));
        let pause = doubled.min(self.cap);
        // In the browser std has no random keys, and all pages would pause alike.
        #[cfg(target_os = "unknown")]
        let retries = (retries, Instant::now());
        let random = (RandomState::new().hash_one(retries) >> 11) as f64 / (1_u64 << 53) as f64;
        let cut = Duration::try_from_secs_f64(pause.as_secs_f64() * self.jitter * random);
        pause.saturating_sub(cut.unwrap_or_default())
    }
}

/// # Running again
///
/// A flux is used once, so these take a factory. It is first called at the first demand.
impl Flux<Infallible> {
    /// Runs a new flux after each error, as `policy` allows, and then fails with the last error.
    /// Items of a failed run have been emitted, so they may repeat.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let twice = Flux::retry(Retry::times(1), || Flux::just(1).fallible().chain(Flux::error("no")));
    /// assert_eq!(outcome(twice), (vec![1, 1], Err("no")));
    /// ```
    #[doc(alias("retryWhen"))]
    pub fn retry<I: Source>(
        mut policy: Retry<impl Retryable<I::Error>>,
        mut factory: impl FnMut() -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        let (mut tries, mut clock) = (Tries::default(), Alarm::default());
        let again = move |end: &Result<(), I::Error>, had_items: bool| {
            let error = end.as_ref().err()?;
            if had_items && policy.reset {
                tries = Tries::default();
            }
            let may_retry = policy.retries(tries, &mut clock) < policy.times;
            may_retry.then(|| policy.judge(error, &mut tries, &mut clock).pause)?
        };
        Flux::new(Restart::new(move || Some(factory()), again))
    }

    /// Runs `runs` fluxes one after another, with `pause` between them, unless one fails.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(timeline(Flux::repeat(2, ms(10), || Flux::just('a'))), [(0, 'a'), (10, 'a')]);
    /// ```
    #[doc(alias("repeatWhen"))]
    pub fn repeat<I: Source>(
        runs: usize,
        pause: Duration,
        mut factory: impl FnMut() -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        let mut left = runs;
        let again = move |end: &Result<(), I::Error>, _| {
            left = crate::core::less(left, 1);
            (end.is_ok() && left > 0).then_some(pause)
        };
        Flux::new(Restart::new(move || (runs > 0).then(&mut factory), again))
    }
}
