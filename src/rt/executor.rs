#[cfg(not(target_os = "unknown"))]
use super::thread_pool;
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
    #[cfg(not(target_os = "unknown"))]
    fn spawn_blocking(&self, job: Job) {
        thread_pool::run(job);
    }

    /// Whether its tasks often block their thread inside a poll. This is a hint for speed alone: if
    /// not, a task hop saves a memory fence for each item, and its consumer looks twice instead.
    fn may_block(&self) -> bool {
        true
    }
}

impl<X: Executor + ?Sized> Executor for Arc<X> {
    fn spawn(&self, task: Task) {
        (**self).spawn(task);
    }

    #[cfg(not(target_os = "unknown"))]
    fn spawn_blocking(&self, job: Job) {
        (**self).spawn_blocking(job);
    }

    fn may_block(&self) -> bool {
        (**self).may_block()
    }
}
