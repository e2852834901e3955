//! A worker's side of the queue.

use super::queue::{AHEAD, Batch, Finished, OwnCacheLines, State, WorkQueue};
use crate::core::Error;
use crate::core::shrink::pop_front;
use crate::rt::Instant;
use std::sync::Arc;
use std::task::Waker;

/// A worker sets aside about this many nanoseconds of jobs, and at most this many jobs. Cores that
/// share one lock for each quick call spend their time moving its cache line.
const BATCH_COST: u64 = 16_000;
const BATCH_JOBS: u64 = 32;

/// A worker's place among the workers. Dropped early, it reports that its executor has gone.
pub struct Worker<J, R> {
    queue: Arc<WorkQueue<J, R>>,
    now: fn() -> Instant,
    /// The call that it is running.
    current: Option<u64>,
    batch: Option<Arc<Batch<J, R>>>,
    /// When it last came to the queue, and how many calls it has started since.
    visit: Option<(Instant, u64)>,
    /// A running mean of how long its calls take, in nanoseconds.
    cost: Option<u64>,
    id: Option<u64>,
    is_retired: bool,
}

impl<J, R> Worker<J, R> {
    /// The caller has counted it in `workers`.
    pub fn new(queue: Arc<WorkQueue<J, R>>, now: fn() -> Instant) -> Self {
        let (current, batch, visit, cost, id) = Default::default();
        Self { queue, now, current, batch, visit, cost, id, is_retired: false }
    }

    pub fn is_wanted(&self) -> bool {
        self.current.is_some_and(|number| self.queue.is_wanted(number))
    }

    /// Has `waker` woken if calls are cancelled.
    pub fn watch_for_cancel(&mut self, waker: Waker) {
        let Some(number) = self.current else { return };
        let (id, waker) = (*self.id.get_or_insert(number), Arc::new(waker));
        let _stale = self.queue.state.lock().waiting.insert(id, waker);
    }

    /// Hands in the output of its call, and takes the next or retires. Also says whether it woke the
    /// map.
    pub fn next(&mut self, output: Option<Result<R, Error>>) -> (Option<J>, bool) {
        let queue = &*self.queue;
        let finished =
            self.current.take().zip(output).filter(|(number, _)| queue.is_wanted(*number));
        if let Some((number, output)) = &finished
            && output.as_ref().map_or(true, queue.is_failure)
        {
            queue.cancel_from(if queue.is_ordered { number + 1 } else { 0 });
        }
        if let Some((batch, (_, calls))) = self.batch.as_ref().zip(self.visit.as_mut()) {
            let (jobs, outputs) = &mut *batch.lock();
            if let Some((number, job)) = jobs.pop_front() {
                outputs.extend(finished);
                (self.current, *calls) = (Some(number), *calls + 1);
                return (Some(job), false);
            }
        }
        self.visit_queue(finished)
    }

    fn visit_queue(&mut self, finished: Option<Finished<R>>) -> (Option<J>, bool) {
        let now = (self.now)();
        let mut was_slow = false;
        if let Some((since, calls)) = self.visit.replace((now, 1)) {
            let elapsed = now.saturating_duration_since(since);
            was_slow = elapsed >= AHEAD;
            let (took, weight) = (elapsed.as_nanos() as u64 / calls, calls.min(8));
            self.cost =
                Some(self.cost.map_or(took, |mean| (mean * (8 - weight) + took * weight) / 8));
        }
        let mut state = self.queue.state.lock();
        if let Some(batch) = &self.batch {
            state.batches.retain(|other| !Arc::ptr_eq(other, batch));
            state.finished.append(&mut batch.lock().1);
        }
        state.finished.extend(finished);
        state.cost = self.cost.or(state.cost);
        if state.jobs.is_empty() {
            state.recall();
        }
        let next = pop_front(&mut state.jobs);
        let is_due = !state.finished.is_empty() && (was_slow || state.jobs.len() <= state.wake_at);
        let map = state.map.take_if(|_| is_due);
        let mut _stale = None;
        if next.is_none() {
            (state.workers, self.is_retired) = (state.workers - 1, true);
            _stale = self.id.and_then(|id| state.waiting.remove(&id));
        } else if let Some(cost) = self.cost
            // A map that sleeps with no alarm would not come for a batch.
            && (state.map.is_none() || state.wake_at < usize::MAX)
        {
            set_aside(&mut state, &mut self.batch, cost);
        }
        drop(state);
        self.current = next.as_ref().map(|(number, _)| *number);
        (next.map(|(_, job)| job), map.map(Waker::wake).is_some())
    }
}

fn set_aside<J, R>(state: &mut State<J, R>, batch: &mut Option<Arc<Batch<J, R>>>, cost: u64) {
    let fitting = (BATCH_COST / cost.max(1)).min(BATCH_JOBS) as usize;
    let count = fitting.min(state.jobs.len() / (2 * state.workers));
    if count > 1 {
        let batch = batch.get_or_insert_with(|| Arc::new(OwnCacheLines(Default::default())));
        batch.lock().0.extend(state.jobs.drain(..count));
        state.batches.push(batch.clone());
    }
}

impl<J, R> Drop for Worker<J, R> {
    fn drop(&mut self) {
        // Each failure leaves only earlier jobs, so the last of these calls retires it.
        while !self.is_retired {
            self.next(Some(Err(Error::task_dropped())));
        }
    }
}
