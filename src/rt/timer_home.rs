//! What a poll must know of the runtime that it runs in.

/// The tokio runtime, if any, that drives a timer which is set here and now.
///
/// Such a timer stops with its runtime. So whatever skips a poll because it was not woken compares
/// this with the last one, and polls after all if it has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TimerHome(#[cfg(feature = "tokio")] Option<tokio::runtime::Id>);

#[cfg(feature = "tokio")]
thread_local! {
    static DETACHED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cfg(feature = "tokio")]
impl TimerHome {
    #[inline]
    pub fn here() -> Self {
        let runtime = tokio::runtime::Handle::try_current().ok();
        Self(runtime.filter(|_| !DETACHED.get()).map(|runtime| runtime.id()))
    }

    /// Runs `poll`, which must not panic, with timers that depend on no runtime.
    pub fn detached<R>(poll: impl FnOnce() -> R) -> R {
        let outer = DETACHED.replace(true);
        let polled = poll();
        DETACHED.set(outer);
        polled
    }
}

#[cfg(not(feature = "tokio"))]
impl TimerHome {
    #[inline]
    pub fn here() -> Self {
        Self()
    }

    pub fn detached<R>(poll: impl FnOnce() -> R) -> R {
        poll()
    }
}

/// Whether the runtime now makes its own futures answer `Pending` until the task has yielded.
#[inline]
pub(crate) fn must_yield() -> bool {
    #[cfg(feature = "tokio")]
    return !tokio::task::coop::has_budget_remaining();
    #[cfg(not(feature = "tokio"))]
    false
}
