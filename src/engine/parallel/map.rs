//! The map's side: it reads its input into the queue, and emits what the workers hand in.

use super::launch::Launch;
use super::queue::{AHEAD, Finished, WorkQueue};
use super::worker::Worker;
use crate::core::Error;
use crate::core::shrink::Shrink;
use crate::engine::concurrent::order::{AsStarted, Order};
use crate::operator::prelude::*;
use crate::rt::{Alarm, Instant};
use std::sync::Arc;

/// How many jobs go into the queue under one lock.
const BATCH: usize = 32;

/// How a call's output becomes a result.
pub struct Outcome<R, U, E> {
    pub is_failure: fn(&R) -> bool,
    pub into_result: fn(R) -> Result<U, E>,
}

pin_project! {
    /// `prepare` makes the job of an item.
    pub struct ParallelMap<S, E, F, L, J, R, U> {
        #[pin]
        input: Input<S, E>,
        prepare: F,
        calls: Calls<L, J, R, U, E>,
    }
}

struct Calls<L, J, R, U, E> {
    queue: Arc<WorkQueue<J, R>>,
    launcher: L,
    into_result: fn(R) -> Result<U, E>,
    unsent: Vec<(u64, J)>,
    /// Swapped with the queue's list, so that neither side allocates.
    finished: Vec<Finished<R>>,
    /// In the ordered form a call has its place here from its start, and otherwise from its end.
    results: AsStarted<U>,
    is_ordered: bool,
    started: u64,
    running: usize,
    /// How many workers were in a call at the last look, for a meter.
    working: usize,
    limit: usize,
    window: usize,
    /// How many calls and results to hold, at the calls' present cost. It is 0 until a demand.
    depth: usize,
    alarm: Alarm,
    /// Since when it has waited with no result.
    waiting_since: Option<Instant>,
}

impl<S, E, F, L, J, R, U> ParallelMap<S, E, F, L, J, R, U> {
    pub fn new(
        source: Option<S>,
        (limit, window, is_ordered): (usize, usize, bool),
        prepare: F,
        launcher: L,
        outcome: Outcome<R, U, E>,
    ) -> Self {
        let calls = Calls {
            queue: WorkQueue::new(is_ordered, outcome.is_failure),
            launcher,
            into_result: outcome.into_result,
            unsent: Vec::new(),
            finished: Vec::new(),
            results: AsStarted::default(),
            is_ordered,
            started: 0,
            running: 0,
            working: 0,
            limit,
            window: window.max(limit),
            depth: 0,
            alarm: Alarm::real(),
            waiting_since: None,
        };
        Self { input: Input::new(source), prepare, calls }
    }
}

impl<L: Launch<J, R>, J, R, U, E: From<Error>> Calls<L, J, R, U, E> {
    #[inline]
    fn held(&self) -> usize {
        self.results.held(0) + if self.is_ordered { 0 } else { self.running }
    }

    #[inline]
    fn add(&mut self, job: J) {
        self.unsent.push((self.started, job));
        (self.started, self.running) = (self.started + 1, self.running + 1);
        if self.is_ordered {
            self.results.admit();
        }
        // A worker that is free does not wait for a batch.
        if self.running <= self.limit || self.unsent.len() == BATCH {
            self.send();
        }
    }

    fn send(&mut self) {
        if self.unsent.is_empty() {
            return;
        }
        let mut state = self.queue.state.lock();
        // A call may have failed meanwhile.
        let sent = if self.queue.is_wanted(self.started - 1) { self.unsent.len() } else { 0 };
        state.jobs.extend(self.unsent.drain(..sent));
        let more = sent.min(self.limit - state.workers);
        state.workers += more;
        drop(state);
        self.unsent.clear();
        (0..more).for_each(|_| self.launcher.launch(Worker::new(self.queue.clone(), L::NOW)));
    }

    /// Takes what has finished, and gives the error that the flux is to end with, if that is new.
    fn collect(&mut self) -> Option<E> {
        let mut state = self.queue.state.lock();
        state.recall();
        std::mem::swap(&mut state.finished, &mut self.finished);
        self.working = state.workers;
        let cost = state.cost.filter(|_| !self.finished.is_empty());
        drop(state);
        if let Some(cost) = cost {
            self.waiting_since = None;
            let ahead = (AHEAD.as_nanos() as u64 / cost.max(1)) as usize;
            // It grows step by step, so that a few quick calls do not fill a window with slow ones.
            let most = self.window.min(self.depth.saturating_add(self.finished.len()));
            self.depth = self.limit.saturating_mul(ahead.max(2)).min(most);
        }
        let mut failure = None;
        for (number, output) in self.finished.drain(..) {
            let is_late =
                if self.is_ordered { number >= self.results.ticket() } else { self.running == 0 };
            if is_late {
                continue;
            }
            self.running -= 1;
            match output.map_err(E::from).and_then(self.into_result) {
                Ok(result) if self.is_ordered => self.results.finish(number, result),
                Ok(result) => {
                    let place = self.results.ticket();
                    self.results.admit();
                    self.results.finish(place, result);
                }
                Err(error) => {
                    match self.is_ordered {
                        true => _ = self.results.fail(number),
                        false => self.running = 0,
                    }
                    failure = Some(error);
                }
            }
        }
        self.finished.shrink_after_burst();
        failure
    }

    /// Has the task woken when there are results. Says whether some have come meanwhile.
    fn park(&mut self, cx: &mut Context<'_>, is_open: bool) -> bool {
        // The calls after a result may turn out to be slow, and it must not wait long for those.
        let is_patient = self.depth / 2 > self.limit
            && !(is_open && self.alarm.poll_wait(cx, &mut self.waiting_since, AHEAD).is_ready());
        let mut waker = Some(cx.waker().clone());
        let mut state = self.queue.state.lock();
        let waits_for_more = is_patient && state.jobs.len() > 1;
        if !waits_for_more {
            state.recall();
        }
        if !state.finished.is_empty() {
            return true;
        }
        self.working = state.workers;
        state.wake_at = if waits_for_more { state.jobs.len() / 2 } else { usize::MAX };
        std::mem::swap(&mut state.map, &mut waker);
        false
    }
}

impl<L, J, R, U, E> Drop for Calls<L, J, R, U, E> {
    fn drop(&mut self) {
        self.queue.cancel_from(0);
    }
}

impl<T, E, S, F, L, J, R, U> Source for ParallelMap<S, E, F, L, J, R, U>
where
    S: Source<Item = T, Error = E>,
    E: From<Error>,
    F: FnMut(T) -> J,
    L: Launch<J, R>,
{
    type Item = U;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut input, calls) = (this.input, this.calls);
        if calls.depth == 0 && credit.demand() > 0 {
            calls.depth = calls.limit;
        }
        loop {
            if calls.held() > 0
                && !(credit.is_open() && calls.results.has_next())
                && let Some(error) = calls.collect()
            {
                input.as_mut().fail(cx, credit, error);
            }
            let wanted = credit.demand().max(calls.limit.min(calls.depth));
            let depth = calls.depth.min(wanted);
            let can_emit = credit.is_open() && calls.results.has_next();
            // While results go out, it reads in batches.
            if !can_emit || depth.saturating_sub(calls.held()) > (depth / 4).min(BATCH) {
                while let Poll::Ready(Some(item)) = input.as_mut().pull(
                    cx,
                    credit,
                    Ask::new(less(wanted, calls.held()), calls.held() < depth),
                ) {
                    calls.add((this.prepare)(item));
                    if credit.spend(cx).is_pending() {
                        break;
                    }
                }
                calls.send();
            }
            credit.report_calls(calls.working, calls.limit);
            if let Some(token) = credit.token()
                && let Some(result) = calls.results.next()
            {
                return Poll::Ready(Signal::Next(result, token));
            }
            if calls.held() == 0 {
                return input.poll_end();
            }
            if !calls.park(cx, credit.is_open()) {
                credit.report_calls(calls.working, calls.limit);
                return Poll::Pending;
            }
            ready!(credit.spend(cx));
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.calls.queue.cancel_from(0);
        (this.calls.results, this.calls.running) = (AsStarted::default(), 0);
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        self.calls.held() + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}
