//! What a parallel map and its workers share.

use crate::core::Error;
use crate::core::sync::{AtomicU64, Lock, Ordering};
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

/// How much work each worker has ahead of it, and how long a result may wait for others.
pub const AHEAD: Duration = Duration::from_millis(2);

/// The number of a call, and its output or what became of it.
pub type Finished<R> = (u64, Result<R, Error>);

pub struct WorkQueue<J, R> {
    pub state: OwnCacheLines<Lock<State<J, R>>>,
    /// Calls from this number on are not wanted.
    unwanted_from: AtomicU64,
    pub is_ordered: bool,
    pub is_failure: fn(&R) -> bool,
}

/// Keeps what one thread writes for each call away from what the others use.
#[repr(align(64))]
pub struct OwnCacheLines<T>(pub T);

impl<T> std::ops::Deref for OwnCacheLines<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A few quick jobs that one worker has set aside, and their outputs so far. It is locked after the
/// state, if both are.
pub type Batch<J, R> = OwnCacheLines<Lock<(VecDeque<(u64, J)>, Vec<Finished<R>>)>>;

pub struct State<J, R> {
    pub jobs: VecDeque<(u64, J)>,
    pub finished: Vec<Finished<R>>,
    /// The batches that are out, oldest first.
    pub batches: Vec<Arc<Batch<J, R>>>,
    pub workers: usize,
    /// The map, which is woken by a call that finishes with at most `wake_at` jobs left.
    pub map: Option<Waker>,
    pub wake_at: usize,
    /// About how long a call takes, in nanoseconds.
    pub cost: Option<u64>,
    /// The workers that wait inside an async call, by their first call's number.
    pub waiting: HashMap<u64, Arc<Waker>>,
}

impl<J, R> State<J, R> {
    /// Takes back what the batches hold, so that a call which turns out slow holds up no other.
    pub fn recall(&mut self) {
        while let Some(batch) = self.batches.pop() {
            let (jobs, finished) = &mut *batch.lock();
            jobs.drain(..).rev().for_each(|job| self.jobs.push_front(job));
            self.finished.append(finished);
        }
    }
}

impl<J, R> WorkQueue<J, R> {
    pub fn new(is_ordered: bool, is_failure: fn(&R) -> bool) -> Arc<Self> {
        let (jobs, finished, batches, map, cost, waiting) = Default::default();
        let state = State { jobs, finished, batches, workers: 0, map, wake_at: 0, cost, waiting };
        Arc::new(Self {
            state: OwnCacheLines(Lock::new(state)),
            unwanted_from: AtomicU64::new(u64::MAX),
            is_ordered,
            is_failure,
        })
    }

    pub fn is_wanted(&self, number: u64) -> bool {
        number < self.unwanted_from.load(Ordering::Relaxed)
    }

    /// Drops the calls from `number` on.
    pub fn cancel_from(&self, number: u64) {
        let mut state = self.state.lock();
        self.unwanted_from.fetch_min(number, Ordering::Relaxed);
        state.recall();
        let wanted = state.jobs.partition_point(|(other, _)| *other < number);
        let _unwanted = state.jobs.split_off(wanted);
        let waiting = Vec::from_iter(state.waiting.values().cloned());
        drop(state);
        waiting.iter().for_each(|worker| worker.wake_by_ref());
    }
}
