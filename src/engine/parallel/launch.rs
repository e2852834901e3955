//! The two kinds of worker: a blocking job, and a task.

use super::worker::Worker;
use crate::core::catch;
use crate::engine::concurrent::calls::finished;
use crate::operator::prelude::*;
use crate::rt::{self, Executor, Instant};
use std::sync::Arc;
use std::task::Waker;

/// Starts workers that make an `R` of each `J`.
pub trait Launch<J, R> {
    /// The clock that its calls are timed on.
    const NOW: fn() -> Instant;

    fn launch(&self, worker: Worker<J, R>);
}

/// Calls a closure on the executor's blocking threads.
pub struct Blocking<X, F>(pub X, pub Arc<F>);

#[cfg(not(target_os = "unknown"))]
impl<X: Executor, J: Send + 'static, R: Send + 'static, F: Fn(J) -> R + Send + Sync + 'static>
    Launch<J, R> for Blocking<X, F>
{
    /// Blocking calls take real time, even while a test has paused its clock.
    const NOW: fn() -> Instant = Instant::now;

    fn launch(&self, mut worker: Worker<J, R>) {
        let call = self.1.clone();
        rt::detach_blocking(&self.0, move || {
            let mut output = None;
            while let (Some(job), _) = worker.next(output) {
                output = Some(catch(|| call(job)));
            }
        });
    }
}

/// Awaits futures on the executor's tasks, one at a time on each.
pub struct Spawning<X>(pub X);

impl<X: Executor, Fut: Future<Output: Send> + Send + 'static> Launch<Fut, Fut::Output>
    for Spawning<X>
{
    const NOW: fn() -> Instant = rt::now;

    fn launch(&self, worker: Worker<Fut, Fut::Output>) {
        rt::detach(&self.0, AsyncWorker { call: None, worker, watching: None });
    }
}

pin_project! {
    struct AsyncWorker<Fut, R> {
        #[pin]
        call: Option<Fut>,
        worker: Worker<Fut, R>,
        watching: Option<Waker>,
    }
}

impl<Fut: Future> Future for AsyncWorker<Fut, Fut::Output> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        // A few calls for each poll, so that calls which never wait leave room for other tasks.
        for _ in 0..32 {
            let mut output = None;
            if this.worker.is_wanted() {
                output = catch(|| finished(this.call.as_mut(), cx)).transpose();
                if output.is_none()
                    && !this.watching.as_ref().is_some_and(|known| known.will_wake(cx.waker()))
                {
                    this.worker.watch_for_cancel(this.watching.insert(cx.waker().clone()).clone());
                }
                if output.is_none() && this.worker.is_wanted() {
                    return Poll::Pending;
                }
            }
            let _reported = catch(|| this.call.set(None));
            let (Some(next), woke_map) = this.worker.next(output) else { return Poll::Ready(()) };
            this.call.set(Some(next));
            // tokio runs the task that was woken last on this very thread, after this poll.
            if woke_map {
                break;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
