//! Models in which loom runs the production code through the orders that its threads can take.
//! A lost wake-up shows as a deadlock. Run them with `tests/loom/run`.

mod channel;
mod hop;
mod multicast;
pub mod ring;
mod slots;
mod subscription;

use crate::core::Budget;
use crate::operator::prelude::*;
use crate::rt::{Executor, Override, Task};
use crate::testkit::VirtualTime;
use crate::{Error, ErrorKind};
use loom::sync::{Condvar, Mutex};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Wake, Waker};

/// Explores every order with up to `preemptions` forced switches, or `LOOM_MAX_PREEMPTIONS`.
fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    // loom replays each order, so no slice of time may end by the real clock.
    Override::new(VirtualTime::new()).enter(|| builder.check(model));
}

#[derive(Default)]
struct Sleeper(Mutex<bool>, Condvar);

impl Sleeper {
    /// Blocks the thread until the next wake, as user code might.
    fn wait(&self) {
        let mut woken = self.0.lock().unwrap();
        while !std::mem::take(&mut *woken) {
            woken = self.1.wait(woken).unwrap();
        }
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }
}

/// Polls only when woken. loom's own also polls at random, which multiplies the orders.
fn block_on<F: Future>(future: F) -> F::Output {
    let sleeper = Arc::<Sleeper>::default();
    let (waker, mut future) = (Waker::from(sleeper.clone()), pin!(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        sleeper.wait();
    }
}

/// Waits for the next signal of `source`, showing it `demand`.
fn pull<S: Source<Error = Error> + Unpin>(
    source: &mut S,
    demand: usize,
) -> Option<Result<S::Item, ErrorKind>> {
    let next = block_on(poll_fn(|cx| Budget::full().credit().pull(Pin::new(source), cx, demand)));
    next.map(|next| next.map_err(|error| error.kind()))
}

/// All items of `source`, and how it ended.
fn drain<S: Source<Error = Error> + Unpin>(
    mut source: S,
    demand: usize,
) -> (Vec<S::Item>, Result<(), ErrorKind>) {
    let mut items = Vec::new();
    loop {
        match pull(&mut source, demand) {
            Some(Ok(item)) => items.push(item),
            Some(Err(kind)) => return (items, Err(kind)),
            None => return (items, Ok(())),
        }
    }
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T {
    let thread = loom::thread::Builder::new().stack_size(1 << 16).spawn(work).unwrap();
    || thread.join().unwrap()
}

/// A loom thread for each task. A task that never ends is a deadlock.
struct Threads {
    may_block: bool,
}

impl Executor for Threads {
    fn spawn(&self, task: Task) {
        let _detached = spawn(|| block_on(task));
    }

    fn may_block(&self) -> bool {
        self.may_block
    }
}

/// Polls each task once on a loom thread, and then drops it.
struct ShuttingDown;

impl Executor for ShuttingDown {
    fn spawn(&self, mut task: Task) {
        let _detached = spawn(move || task.as_mut().poll(&mut Context::from_waker(Waker::noop())));
    }
}
