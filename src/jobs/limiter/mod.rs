//! One service's budget: slots, a rate, and a pause that all callers share.

mod adaptive;
mod budget;
mod caller;
mod cost;
mod line;
mod pauses;
mod rate;
mod round;

pub(super) use budget::Blocked;
pub(super) use caller::Caller;
pub(super) use round::Attempt;

use crate::core::positive;
use adaptive::Adaptive;
use budget::Shared;
use rate::Rate;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// One service's budget: how many calls may run at once, and how often one may start.
///
/// Clones share the budget. Use it through [`call`](Self::call),
/// [`Flux::call_unordered`](crate::Flux::call_unordered) or
/// [`Flux::call_ordered`](crate::Flux::call_ordered). Users that wait take turns, where a flux is
/// one user and so is each `call`. It needs no task and works on any executor.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let limiter = Limiter::fixed(2);
/// let job = |name| {
///     let call = |name| async move { sleep(ms(10)).await; Ok::<_, Error>(name) };
///     Flux::iter([name; 2]).fallible().call_unordered(&limiter, Retry::times(3), call)
/// };
/// assert_eq!(timeline(job('a').merge(job('b'))), [(10, 'a'), (10, 'a'), (20, 'b'), (20, 'b')]);
/// ```
#[derive(Clone)]
pub struct Limiter(Arc<Shared>);

impl Limiter {
    /// At most `limit` calls at once.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn fixed(limit: usize) -> Self {
        Self(Shared::new(positive("limit", limit), None))
    }

    /// A limit that follows what the service can take, from 8 at first to at most 4,096.
    ///
    /// It rises while calls wait for a slot, and falls when that makes them slower or makes more
    /// of them fail with an error that their [`Retry`](crate::Retry) would retry. An idle source
    /// or a slow consumer does not raise it.
    pub fn adaptive() -> Self {
        Self::adaptive_up_to(4096)
    }

    /// [`adaptive`](Self::adaptive), but never above `max`.
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn adaptive_up_to(max: usize) -> Self {
        let adaptive = Adaptive::new(positive("max", max));
        Self(Shared::new(adaptive.limit(), Some(Box::new(adaptive))))
    }

    /// Starts one attempt for each `period`, and up to `burst` at once after a lull, as
    /// [`Flux::rate_limit`](crate::Flux::rate_limit) does for items. Ten a second is
    /// `rate(1, Duration::from_millis(100))`. It applies to all clones, in place of an earlier rate.
    ///
    /// A timer that fires up to 4 ms late is made up for, so that short periods keep their average.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let limiter = Limiter::fixed(9).rate(2, ms(10));
    /// let calls = Flux::iter(1..=4).call_ordered(&limiter, Retry::times(0), |x| async move { Ok(x) });
    /// assert_eq!(timeline(calls), [(0, 1), (0, 2), (10, 3), (20, 4)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `burst` is 0.
    #[must_use]
    #[track_caller]
    pub fn rate(self, burst: usize, period: Duration) -> Self {
        let rate = Rate::new(positive("burst", burst), period);
        self.0.update(|budget, wakes| budget.set_rate(rate, wakes));
        self
    }

    /// How many calls may run at once now.
    pub fn limit(&self) -> usize {
        self.0.limit()
    }

    /// Changes the limit. Calls that are running go on, and an adaptive limit adapts from here.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        positive("limit", limit);
        self.0.update(|budget, wakes| budget.set_limit(limit, wakes));
    }

    /// How many calls are running now.
    pub fn in_flight(&self) -> usize {
        self.0.update(|budget, _| budget.running())
    }

    pub(super) fn caller(&self) -> Caller {
        Caller::new(self.0.clone())
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limit, in_flight) = (self.limit(), self.in_flight());
        f.debug_struct("Limiter").field("limit", &limit).field("in_flight", &in_flight).finish()
    }
}
