use super::{Executor, Job, Task};
use crate::core::catch;
use std::cell::Cell;
use std::collections::VecDeque;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

/// Gives each task a thread of its own, so that it may block. It needs no runtime.
///
/// A thread whose task has ended waits a second for another before it exits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threads;

impl Executor for Threads {
    fn spawn(&self, task: Task) {
        self.spawn_blocking(Box::new(|| block_on(task)));
    }

    fn spawn_blocking(&self, job: Job) {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        if pool.idle > pool.jobs.len() {
            pool.jobs.push_back(job);
            drop(pool);
            return JOB_POSTED.notify_one();
        }
        drop(pool);
        // If no thread can be had the job is dropped, which its consumer sees as `Aborted`.
        let _ = thread::Builder::new().name("creditflow".into()).spawn(|| work(job));
    }
}

struct Pool {
    idle: usize,
    jobs: VecDeque<Job>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: 0, jobs: VecDeque::new() });
static JOB_POSTED: Condvar = Condvar::new();

fn work(first: Job) {
    let mut next = Some(first);
    while let Some(job) = next {
        // The panic hook has reported it, and the thread can serve again.
        let _ = catch(job);
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        pool.idle += 1;
        let (mut pool, _) = JOB_POSTED
            .wait_timeout_while(pool, Duration::from_secs(1), |pool| pool.jobs.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        pool.idle -= 1;
        next = pool.jobs.pop_front();
    }
}

thread_local! {
    /// tokio counts `spawn_blocking` as a task too, and a `block_on` inside that may block.
    pub(super) static IN_BLOCK_ON: Cell<bool> = const { Cell::new(false) };
}

/// Runs `future` on this thread, which sleeps while it waits. Do not call it from async code.
///
/// ```
/// assert_eq!(creditflow::rt::block_on(async { 1 + 1 }), 2);
/// ```
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_BLOCK_ON.set(self.0);
        }
    }
    let _restore = Restore(IN_BLOCK_ON.replace(true));
    let sleeper = Arc::new(Sleeper { woken: AtomicBool::new(false), thread: thread::current() });
    let waker = Waker::from(sleeper.clone());
    let mut future = pin!(future.into_future());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        sleeper.sleep();
    }
}

/// The flag is needed because user code that blocks inside a poll can use up the thread's unpark.
struct Sleeper {
    woken: AtomicBool,
    thread: Thread,
}

impl Sleeper {
    fn sleep(&self) {
        // Sleeping and waking cost far more than a busy neighbour needs to send its next batch.
        for _ in 0..16 {
            if self.woken.load(Ordering::Relaxed) {
                break;
            }
            thread::yield_now();
        }
        while !self.woken.swap(false, Ordering::Acquire) {
            thread::park();
        }
    }
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, Ordering::Release) {
            self.thread.unpark();
        }
    }
}
