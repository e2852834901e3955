//! Threads that are kept for a second after their job, so that the next need not start one.

use crate::core::catch;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

type Job = Box<dyn FnOnce() + Send>;

pub(super) fn run(job: Job) {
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
