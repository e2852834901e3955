//! Checks of a user's own source, publisher or subscriber against the rules.

mod publisher;
mod source;
mod subscriber;

use crate::core::catch;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

/// Checks your own [`Source`](crate::Source), [`Publisher`](crate::Publisher) or
/// [`Subscriber`](crate::Subscriber), and names the first rule that it breaks.
///
/// It needs no runtime. Each check runs in real time on a thread of its own, so a panic or a
/// deadlock is reported as a [`Violation`] too.
///
/// ```
/// use creditflow::{Flux, rt, testkit::Conformance};
///
/// let checks = Conformance::new();
/// checks.source(|count| Flux::iter(0..count).run_on(rt::Threads)).unwrap();
/// checks.publisher(|count| Flux::iter(0..count).into_publisher(rt::Threads)).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Conformance {
    patience: Duration,
    quiet: Duration,
}

/// A rule that was broken.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Its number in the Reactive Streams specification, such as `"3.9"`, or for a rule that only
    /// sources have, its name.
    pub rule: &'static str,
    /// What was seen.
    pub detail: String,
}

type Verdict = Result<(), Violation>;

fn ensure(holds: bool, rule: &'static str, detail: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(Violation { rule, detail: detail.into() }) }
}

/// Runs a call that `rule` requires to return normally.
fn returns<R>(rule: &'static str, name: &str, call: impl FnOnce() -> R) -> Result<R, Violation> {
    catch(call).map_err(|panic| Violation { rule, detail: format!("{name} {panic}") })
}

impl Conformance {
    /// Checks with a patience of 5 s and a quiet time of 20 ms.
    pub fn new() -> Self {
        Self { patience: Duration::from_secs(5), quiet: Duration::from_millis(20) }
    }

    /// How long to wait for something that must happen.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// How long to watch for something that must not happen.
    pub fn quiet(self, quiet: Duration) -> Self {
        Self { quiet, ..self }
    }

    /// Runs one check. A panic or a hang that it does not explain itself is put down to `rule`.
    fn check<F: Send + Sync + 'static>(
        self,
        rule: &'static str,
        subject: &Arc<F>,
        check: impl FnOnce(Self, &F) -> Verdict + Send + 'static,
    ) -> Verdict {
        let ((report, verdict), subject) = (mpsc::channel(), subject.clone());
        std::thread::spawn(move || {
            report.send(returns(rule, "a call", || check(self, &subject)).and_then(|seen| seen))
        });
        let limit = self.patience.saturating_add(self.quiet).saturating_mul(4);
        verdict.recv_timeout(limit).unwrap_or_else(|_| ensure(false, rule, "a call did not return"))
    }
}

impl Default for Conformance {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {}: {}", self.rule, self.detail)
    }
}

/// As `Display`, so that `unwrap` reads well.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Violation {}

/// State that a check waits on.
#[derive(Default)]
struct Watched<T>(Mutex<T>, Condvar);

impl<T> Watched<T> {
    fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.get());
        self.1.notify_all();
        result
    }

    /// Whether `holds` came true within `limit`.
    fn wait(&self, limit: Duration, holds: impl Fn(&T) -> bool) -> bool {
        let waited = self.1.wait_timeout_while(self.get(), limit, |state| !holds(state));
        holds(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}
