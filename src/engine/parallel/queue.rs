//! What a parallel map and its workers share.

use crate::core::Error;
use crate::core::shrink::pop_front;
use crate::core::sync::{AtomicU64, Lock, Ordering};
use crate::rt::Instant;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

/// The number of a call, and its output or what became of it.
pub type Finished<R> = (u64, Result<R, Error>);

pub struct WorkQueue<J, R> {
    pub state: OwnCacheLines<Lock<State<J, R>>>,
    /// Calls from this number on are not wanted.
    unwanted_from: AtomicU64,
    is_ordered: bool,
    is_failure: fn(&R) -> bool,
}

/// Keeps the fields that workers only read away from those that they write for each call.
#[repr(align(64))]
pub struct OwnCacheLines<T>(T);

impl<T> std::ops::Deref for OwnCacheLines<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The first two fields change with each call, and share one cache line with the lock.
#[repr(C)]
pub struct State<J, R> {
    pub jobs: VecDeque<(u64, J)>,
    pub finished: Vec<Finished<R>>,
    pub workers: usize,
    /// The map, which is woken by a call that finishes with at most `wake_at` jobs left.
    pub map: Option<Waker>,
    pub wake_at: usize,
    /// About how long a call takes, in nanoseconds.
    pub cost: Option<u64>,
    /// The workers that wait inside an async call, by their first call's number.
    waiting: HashMap<u64, Arc<Waker>>,
}

impl<J, R> WorkQueue<J, R> {
    pub fn new(is_ordered: bool, is_failure: fn(&R) -> bool) -> Arc<Self> {
        let (jobs, finished, map, cost, waiting) = Default::default();
        let state = Lock::new(State { jobs, finished, workers: 0, map, wake_at: 0, cost, waiting });
        Arc::new(Self {
            state: OwnCacheLines(state),
            unwanted_from: AtomicU64::new(u64::MAX),
            is_ordered,
            is_failure,
        })
    }

    pub fn is_wanted(&self, number: u64) -> bool {
        number < self.unwanted_from.load(Ordering::Relaxed)
    }

    /// Drops the calls from `number` on. Calls start in order, so that is all that have not started.
    pub fn cancel_from(&self, number: u64) {
        let mut state = self.state.lock();
        self.unwanted_from.fetch_min(number, Ordering::Relaxed);
        let _jobs = std::mem::take(&mut state.jobs);
        let waiting = Vec::from_iter(state.waiting.values().cloned());
        drop(state);
        waiting.iter().for_each(|worker| worker.wake_by_ref());
    }
}

/// A worker's place among the workers. Dropped early, it reports that its executor has gone.
pub struct Worker<J, R> {
    queue: Arc<WorkQueue<J, R>>,
    /// The call that it is running, and since when.
    current: Option<(u64, Instant)>,
    /// A running mean of how long its calls take, in nanoseconds.
    cost: Option<u64>,
    id: Option<u64>,
    is_retired: bool,
}

impl<J, R> Worker<J, R> {
    /// The caller has counted it in `workers`.
    pub fn new(queue: Arc<WorkQueue<J, R>>) -> Self {
        Self { queue, current: None, cost: None, id: None, is_retired: false }
    }

    pub fn is_wanted(&self) -> bool {
        self.current.is_some_and(|(number, _)| self.queue.is_wanted(number))
    }

    /// Has `waker` woken if calls are cancelled.
    pub fn watch_for_cancel(&mut self, waker: Waker) {
        let Some((number, _)) = self.current else { return };
        let (id, waker) = (*self.id.get_or_insert(number), Arc::new(waker));
        let _stale = self.queue.state.lock().waiting.insert(id, waker);
    }

    /// Hands in the output of its call, and takes the next or retires. Also says whether it woke the
    /// map. A worker takes one call at a time, so that a slow one holds up no other.
    pub fn next(&mut self, output: Option<Result<R, Error>>) -> (Option<J>, bool) {
        let (queue, now) = (&*self.queue, Instant::now());
        let finished =
            self.current.take().zip(output).filter(|((number, _), _)| queue.is_wanted(*number));
        let failed =
            finished.as_ref().filter(|(_, output)| output.as_ref().map_or(true, queue.is_failure));
        if let Some(((number, _), _)) = failed {
            queue.cancel_from(if queue.is_ordered { number + 1 } else { 0 });
        }
        if let Some(((_, since), _)) = finished {
            let took = (now - since).as_nanos() as u64;
            self.cost = Some(self.cost.map_or(took, |mean| mean - mean / 8 + took / 8));
        }
        let mut state = queue.state.lock();
        let next = pop_front(&mut state.jobs);
        let mut map = None;
        if let Some(((number, _), output)) = finished {
            state.finished.push((number, output));
            // A write would take the cache line from the other workers.
            if state.cost.zip(self.cost).is_none_or(|(old, new)| old.abs_diff(new) > old / 2) {
                state.cost = self.cost;
            }
            if state.jobs.len() <= state.wake_at && state.map.is_some() {
                map = state.map.take();
            }
        }
        let mut _stale = None;
        if next.is_none() {
            (state.workers, self.is_retired) = (state.workers - 1, true);
            _stale = self.id.and_then(|id| state.waiting.remove(&id));
        }
        drop(state);
        self.current = next.as_ref().map(|(number, _)| (*number, now));
        (next.map(|(_, job)| job), map.map(Waker::wake).is_some())
    }
}

impl<J, R> Drop for Worker<J, R> {
    fn drop(&mut self) {
        // The failure leaves no jobs, so the last of these calls retires it.
        while !self.is_retired {
            self.next(Some(Err(Error::task_dropped())));
        }
    }
}
