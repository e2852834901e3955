use super::{Executor, Inherited};
use crate::core::sync::{AtomicBool, Lock, Ordering, WakerCell};
use crate::core::{Error, catch};
use pin_project_lite::pin_project;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// Starts `future` on `executor` now, with the clock and the `tracing` span in force here.
///
/// ```
/// use creditflow::rt;
///
/// let sum = rt::spawn(&rt::Threads, async { 1 + 1 });
/// assert_eq!(rt::block_on(sum).unwrap(), 2);
/// ```
pub fn spawn<F>(executor: &impl Executor, future: F) -> Spawned<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let (reply, spawned) = link();
    detach(executor, Answering { future: Some(future), reply: Some(reply) });
    spawned
}

pin_project! {
    /// Written out, as an async block would hold room for the future twice.
    struct Answering<F, T> {
        #[pin]
        future: Option<F>,
        reply: Option<Reply<T>>,
    }
}

impl<F: Future> Future for Answering<F, F::Output> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let reply = this.reply.as_ref().filter(|reply| reply.is_wanted());
        let mut output = None;
        if let Some((future, reply)) = this.future.as_mut().as_pin_mut().zip(reply) {
            match catch(|| future.poll(cx)) {
                Ok(Poll::Ready(done)) => output = Some(Ok(done)),
                Err(panic) => output = Some(Err(panic)),
                Ok(Poll::Pending) => {
                    reply.0.task.register(cx.waker());
                    if reply.is_wanted() {
                        return Poll::Pending;
                    }
                }
            }
        }
        this.future.set(None);
        if let Some((reply, output)) = this.reply.take().zip(output) {
            reply.send(output);
        }
        Poll::Ready(())
    }
}

/// Starts `task` on `executor` with what it inherits from here, and lets it run on its own.
pub(crate) fn detach(executor: &impl Executor, task: impl Future<Output = ()> + Send + 'static) {
    executor.spawn(Box::pin(Inherited::capture().around(task)));
}

/// Starts `job` on a thread of `executor` that may block, and lets it run on its own.
#[cfg(not(target_os = "unknown"))]
pub(crate) fn detach_blocking(executor: &impl Executor, job: impl FnOnce() + Send + 'static) {
    let inherited = Inherited::capture();
    executor.spawn_blocking(Box::new(move || inherited.enter(job)));
}

/// Starts `call` now on a thread of `executor` that may block, with the clock and the `tracing`
/// span in force here.
///
/// ```
/// use creditflow::rt;
///
/// let sum = rt::spawn_blocking(&rt::Threads, || 1 + 1);
/// assert_eq!(rt::block_on(sum).unwrap(), 2);
/// ```
#[cfg(not(target_os = "unknown"))]
pub fn spawn_blocking<T: Send + 'static>(
    executor: &impl Executor,
    call: impl FnOnce() -> T + Send + 'static,
) -> Spawned<T> {
    let (reply, spawned) = link();
    detach_blocking(executor, move || {
        if reply.is_wanted() {
            reply.send(catch(call));
        }
    });
    spawned
}

/// The result of spawned work, or its [`Panic`](crate::ErrorKind::Panic) or
/// [`Aborted`](crate::ErrorKind::Aborted) error.
///
/// Dropping it cancels the work. A blocking call that has begun runs to its end.
#[must_use = "dropping it cancels the work"]
pub struct Spawned<T>(Arc<SpawnState<T>>);

struct SpawnState<T> {
    output: Lock<Option<Result<T, Error>>>,
    cancelled: AtomicBool,
    task: WakerCell,
    caller: WakerCell,
}

/// The working side. The flag says whether it has answered.
pub(crate) struct Reply<T>(Arc<SpawnState<T>>, bool);

pub(crate) fn link<T>() -> (Reply<T>, Spawned<T>) {
    let link = Arc::new(SpawnState {
        output: Lock::new(None),
        cancelled: AtomicBool::new(false),
        task: WakerCell::default(),
        caller: WakerCell::default(),
    });
    (Reply(link.clone(), false), Spawned(link))
}

impl<T> Reply<T> {
    fn is_wanted(&self) -> bool {
        !self.0.cancelled.load(Ordering::Relaxed)
    }

    fn send(mut self, output: Result<T, Error>) {
        *self.0.output.lock() = Some(output);
        self.1 = true;
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        if !self.1 {
            *self.0.output.lock() = Some(Err(Error::task_dropped()));
        }
        self.0.task.forget();
        self.0.caller.notify();
    }
}

impl<T> Future for Spawned<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.caller.watch(cx.waker(), || self.0.output.lock().take())
    }
}

impl<T> Drop for Spawned<T> {
    fn drop(&mut self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
        self.0.task.notify();
    }
}

impl<T> std::fmt::Debug for Spawned<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Spawned").finish_non_exhaustive()
    }
}
