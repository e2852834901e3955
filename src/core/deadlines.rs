use std::task::Waker;
use std::time::Duration;

/// A visit that goes up a chain to the operators whose deadlines bind the consumer too.
///
/// The error of a graceful stop has the chain's own type, so only the chain can make it. That is
/// why a source that has a deadline is kept after its end, and why the terminal comes to fetch it.
#[derive(Debug, Default)]
pub struct Deadlines<'a> {
    /// Asks for a wake when a grace passes. Without it the visit changes nothing.
    pub(crate) waker: Option<&'a Waker>,
    /// Asks for the error of a grace that has passed, with this count.
    pub(crate) abandoned: Option<usize>,
    /// Found: a `stop_on`.
    pub(crate) has_grace: bool,
    /// Found: one whose grace has passed.
    pub(crate) is_overdue: bool,
    /// Found: a `timeout` of this length that has fired.
    pub(crate) timed_out: Option<Duration>,
}

impl Deadlines<'_> {
    /// Whether the chain is about to fail, so that a stage hands over the error that it keeps.
    #[inline]
    pub(crate) fn takes_errors(&self) -> bool {
        self.abandoned.is_some() && self.is_overdue
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.has_grace || self.timed_out.is_some()
    }
}
