//! Executors and clocks.
//!
//! An executor is a value that you pass in: `flux.run_on(rt::Threads)`. The clock is found when a
//! timed operator is first polled, in this order:
//!
//! 1. an override, set by [`Flux::with_clock`](crate::Flux::with_clock) or [`with_clock`];
//! 2. tokio's, inside a tokio runtime (feature `tokio`), so that paused time works;
//! 3. async-io's (features `smol` and `async-std`);
//! 4. [`SystemClock`], which needs no runtime.
//!
//! tokio panics when a runtime that was built without timers is asked for one. Call `enable_time`
//! on its builder, or override the clock with [`SystemClock`].

mod alarm;
#[cfg(any(feature = "smol", feature = "async-std"))]
mod async_io;
#[cfg(feature = "async-std")]
mod async_std;
mod clock;
#[cfg(feature = "tokio")]
mod event_loops;
#[cfg(feature = "smol")]
mod smol;
mod spawn;
mod stopwatch;
mod threads;
#[cfg(feature = "tokio")]
mod tokio;

#[cfg(feature = "async-std")]
pub use self::async_std::AsyncStd;
#[cfg(feature = "smol")]
pub use self::smol::Smol;
#[cfg(feature = "tokio")]
pub use self::tokio::Tokio;
pub(crate) use alarm::{Alarm, Deadline};
pub use alarm::{Sleep, sleep, timeout};
pub(crate) use clock::Override;
pub use clock::{Clock, SystemClock, Timer, with_clock};
#[cfg(feature = "tokio")]
pub use event_loops::EventLoops;
pub(crate) use spawn::detach;
pub use spawn::{Spawned, spawn, spawn_blocking};
pub(crate) use stopwatch::Stopwatch;
pub use threads::{Threads, block_on};

use std::pin::Pin;
use std::sync::Arc;

/// A future for an [`Executor`] to run to its end.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A closure that may block, for an [`Executor`] to call.
pub type Job = Box<dyn FnOnce() + Send>;

/// Somewhere to run tasks.
///
/// ```
/// use creditflow::{Flux, rt};
///
/// struct ThreadEach;
///
/// impl rt::Executor for ThreadEach {
///     fn spawn(&self, task: rt::Task) {
///         std::thread::spawn(|| rt::block_on(task));
///     }
/// }
///
/// let sum = Flux::iter(1..=4).run_on(ThreadEach).fold(0, |sum, x| sum + x);
/// assert_eq!(rt::block_on(sum).unwrap(), 10);
/// ```
pub trait Executor: Send + Sync + 'static {
    /// Runs `task` in the background. An executor that has shut down drops it, which the task's
    /// consumer sees as [`ErrorKind::Aborted`](crate::ErrorKind::Aborted).
    fn spawn(&self, task: Task);

    /// Calls `job` on a thread where blocking is allowed.
    fn spawn_blocking(&self, job: Job) {
        Threads.spawn_blocking(job);
    }

    /// Whether a task may block its thread inside a poll. If not, a task hop saves a memory fence
    /// for each item, and makes up for it when the poll ends.
    fn may_block(&self) -> bool {
        true
    }
}

impl<X: Executor + ?Sized> Executor for Arc<X> {
    fn spawn(&self, task: Task) {
        (**self).spawn(task);
    }

    fn spawn_blocking(&self, job: Job) {
        (**self).spawn_blocking(job);
    }

    fn may_block(&self) -> bool {
        (**self).may_block()
    }
}

/// Whether the runtime now makes its own futures answer `Pending` until the task has yielded.
#[inline]
pub(crate) fn must_yield() -> bool {
    #[cfg(feature = "tokio")]
    return !::tokio::task::coop::has_budget_remaining();
    #[cfg(not(feature = "tokio"))]
    false
}

/// Whether the code that runs now is known to be in a task that must not block its thread.
#[inline]
pub(crate) fn never_blocks() -> bool {
    #[cfg(feature = "tokio")]
    return ::tokio::task::try_id().is_some() && !threads::IN_BLOCK_ON.get();
    // The models take the path that has fewer fences.
    #[cfg(not(feature = "tokio"))]
    cfg!(all(test, creditflow_loom))
}
