use super::prelude::*;
use crate::engine::source::restart::Restart;
use std::hash::{BuildHasher, RandomState};

/// When, and how soon, [`Flux::retry`] tries again.
///
/// ```
/// # use creditflow::{*, testkit::*};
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
    test: P,
}

/// The test of a [`Retry`] that tries again after every error.
#[derive(Clone, Copy, Debug)]
pub struct AnyError;

/// Decides whether an error is worth another try: [`AnyError`], or a closure.
pub trait Retryable<E> {
    /// Whether to try again after `error`.
    fn is_retryable(&mut self, error: &E) -> bool;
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

impl Retry {
    /// Up to `retries` more runs after the first, with no pause.
    pub fn times(retries: usize) -> Self {
        let (first, cap) = (Duration::ZERO, Duration::ZERO);
        Self { times: retries, first, cap, jitter: 0.5, reset: false, test: AnyError }
    }

    /// Any number of runs. The [pause](Self::backoff) starts at 10 ms and doubles up to 10 s.
    pub fn forever() -> Self {
        Self::times(UNBOUNDED).backoff(Duration::from_millis(10), Duration::from_secs(10))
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

    /// Tries again only after errors that pass `test`.
    pub fn when<E, F: FnMut(&E) -> bool>(self, test: F) -> Retry<F> {
        let Self { times, first, cap, jitter, reset, test: _ } = self;
        Retry { times, first, cap, jitter, reset, test }
    }

    /// Awaits the future that `call` makes, and a new one after each error, as this policy allows.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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

    fn pause(&self, retries: usize) -> Duration {
        let doubled = (0..retries.min(128)).fold(self.first, |pause, _| pause.saturating_mul(2));
        let pause = doubled.min(self.cap);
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
    /// # use creditflow::{*, testkit::*};
    /// let twice = Flux::retry(Retry::times(1), || Flux::just(1).fallible().chain(Flux::error("no")));
    /// assert_eq!(outcome(twice), (vec![1, 1], Err("no")));
    /// ```
    #[doc(alias("retryWhen"))]
    pub fn retry<I: Source>(
        mut policy: Retry<impl Retryable<I::Error>>,
        mut factory: impl FnMut() -> I,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        let mut retries = 0_usize;
        let again = move |end: &Result<(), I::Error>, had_items: bool| {
            let error = end.as_ref().err()?;
            let done = if had_items && policy.reset { 0 } else { retries };
            retries = done.saturating_add(1).min(UNBOUNDED - 1);
            (done < policy.times && policy.test.is_retryable(error)).then(|| policy.pause(done))
        };
        Flux::new(Restart::new(move || Some(factory()), again))
    }

    /// Runs `runs` fluxes one after another, with `pause` between them, unless one fails.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
