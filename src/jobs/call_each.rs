//! The engine of `call_ordered` and `call_unordered`.

use super::limiter::{Attempt, Blocked, Caller, Limiter};
use crate::core::shrink::Shrink;
use crate::engine::concurrent::calls::Calls;
use crate::engine::concurrent::order::Order;
use crate::flux::{Retry, Retryable, Tries};
use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline};
use std::collections::{BTreeMap, VecDeque};

/// An item that has no output yet. `place` is where that goes in the order.
struct Job<T, G> {
    item: T,
    place: G,
    tries: Tries,
}

struct Running<T, G> {
    job: Job<T, G>,
    attempt: Attempt,
    /// `Jobs::held_back` at the start.
    held_back: u32,
}

struct Jobs<T, P, F, Fut, O, G> {
    retry: Retry<P>,
    call: F,
    waiting: VecDeque<Job<T, G>>,
    /// By the end of the pause, and then by `pauses`.
    paused: BTreeMap<(Deadline, u64), Job<T, G>>,
    pauses: u64,
    alarm: Alarm,
    running: Calls<Fut, Option<Running<T, G>>>,
    /// After `running`, so that the slots are freed only when the calls are gone.
    caller: Caller,
    order: O,
    /// Counts the polls in which only the limit kept a waiting consumer from getting more.
    held_back: u32,
}

impl<T, U, E, P, F, Fut, O, G> Jobs<T, P, F, Fut, O, G>
where
    T: Clone,
    P: Retryable<E>,
    F: FnMut(T) -> Fut,
    Fut: Future<Output = Result<U, E>>,
    O: Order<U, Ticket = G>,
    G: Copy,
{
    #[inline]
    fn held(&self) -> usize {
        self.order.held(self.waiting.len() + self.paused.len() + self.running.len())
    }

    #[inline]
    fn add(&mut self, item: T) {
        self.waiting.push_back(Job { item, place: self.order.ticket(), tries: Tries::default() });
        self.order.admit();
    }

    /// Starts the first job that waits. `Err` is a failure for good, here and below.
    #[inline]
    fn start(&mut self, attempt: Attempt) -> Result<(), E> {
        let mut job = self.waiting.pop_front().expect("a slot is asked for only for a job");
        job.tries.resume(&mut self.alarm);
        let call = (self.call)(job.item.clone());
        let running = Running { job, attempt, held_back: self.held_back };
        self.running.start(call, Some(running)).map_or(Ok(()), |ended| self.finish(ended))
    }

    #[inline]
    fn finish(&mut self, (tag, output): (Option<Running<T, G>>, Result<U, E>)) -> Result<(), E> {
        let Running { job, attempt, held_back } = tag.expect("a call has a tag");
        match output {
            Ok(output) => {
                self.caller.finish(attempt, None, held_back != self.held_back);
                self.order.finish(job.place, output);
                Ok(())
            }
            Err(error) => self.retry_or_fail(job, attempt, error),
        }
    }

    fn retry_or_fail(&mut self, mut job: Job<T, G>, attempt: Attempt, error: E) -> Result<(), E> {
        let judgement = self.retry.judge(&error, &mut job.tries, &mut self.alarm);
        self.caller.finish(attempt, Some(&judgement), false);
        if let Some(pause) = judgement.pause {
            self.pauses += 1;
            self.paused.insert((Deadline::after(self.alarm.now(), pause), self.pauses), job);
            return Ok(());
        }
        let doomed = self.order.fail(job.place);
        self.cancel(doomed);
        Err(error)
    }

    fn cancel(&mut self, doomed: impl Fn(&G) -> bool) {
        self.waiting.retain(|job| !doomed(&job.place));
        self.paused.retain(|_, job| !doomed(&job.place));
        self.running.cancel(|tag| tag.as_ref().is_some_and(|running| doomed(&running.job.place)));
        self.caller.withdraw();
        self.caller.keep_only(self.running.len());
    }

    /// Lines up the jobs whose pause is over, ahead of the new ones.
    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) {
        let mut resumed = 0;
        while let Some(first) = self.paused.first_entry()
            && self.alarm.poll(cx, first.key().0).is_ready()
        {
            self.waiting.insert(resumed, first.remove());
            resumed += 1;
        }
    }
}

pin_project! {
    pub struct CallEach<S, T, E, P, F, Fut, O, G> {
        #[pin]
        input: Input<S, E>,
        jobs: Jobs<T, P, F, Fut, O, G>,
        started: bool,
    }
}

impl<S, T, E, P, F, Fut, O, G> CallEach<S, T, E, P, F, Fut, O, G> {
    pub fn new(source: Option<S>, limiter: &Limiter, retry: Retry<P>, call: F, order: O) -> Self {
        let jobs = Jobs {
            retry,
            call,
            waiting: VecDeque::new(),
            paused: BTreeMap::new(),
            pauses: 0,
            alarm: Alarm::default(),
            running: Calls::new(),
            caller: limiter.caller(),
            order,
            held_back: 0,
        };
        Self { input: Input::new(source), jobs, started: false }
    }
}

impl<S, T, U, E, P, F, Fut, O, G> Source for CallEach<S, T, E, P, F, Fut, O, G>
where
    S: Source<Item = T, Error = E>,
    T: Clone,
    P: Retryable<E>,
    F: FnMut(T) -> Fut,
    Fut: Future<Output = Result<U, E>>,
    O: Order<U, Ticket = G>,
    G: Copy,
{
    type Item = U;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut input, jobs) = (this.input, this.jobs);
        *this.started |= credit.demand() > 0;

        // Finished calls come first: one of them may ask for a pause.
        jobs.running.collect();
        while let Some(ended) = jobs.running.next_finished(cx, credit) {
            jobs.finish(ended).unwrap_or_else(|error| input.as_mut().fail(cx, credit, error));
            if credit.spend(cx).is_pending() {
                break;
            }
        }

        let limit = if *this.started { jobs.caller.limit() } else { 0 };
        let most = limit.saturating_mul(2);
        let demand = credit.demand().max(most);
        let (mut blocked, mut input_waits, mut has_read) = (None, false, false);
        // How many jobs were waiting when the limiter last blocked one.
        let mut asked_for = 0;
        loop {
            jobs.resume(cx);
            let emits = credit.is_open() && jobs.order.has_next();
            // An output waits for one read at most, which replaces it.
            let may_read = !(input_waits || emits && has_read) && jobs.held() < most;
            // The body of a `next()` loop may call the limiter while nothing polls this flux. So
            // an item goes out with one slot left over.
            let may_start = !emits || jobs.running.len() + 1 < limit;
            let waiting = jobs.waiting.len();
            if may_start && waiting > asked_for && (blocked.is_none() || !may_read) {
                match jobs.caller.start(cx, waiting) {
                    Ok(attempt) => {
                        (blocked, asked_for) = (None, 0);
                        jobs.start(attempt)
                            .unwrap_or_else(|error| input.as_mut().fail(cx, credit, error));
                    }
                    Err(why) => {
                        (blocked, asked_for) = (Some(why), waiting);
                        continue;
                    }
                }
            } else if may_read {
                has_read = true;
                match input.as_mut().pull(cx, credit, Ask::open(less(demand, jobs.held()))) {
                    Poll::Ready(Some(item)) => jobs.add(item),
                    _ => {
                        input_waits = true;
                        continue;
                    }
                }
            } else {
                break;
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }

        if let Some(token) = credit.token()
            && let Some(output) = jobs.order.next()
        {
            jobs.caller.withdraw();
            credit.report_calls(jobs.running.len(), limit);
            return Poll::Ready(Signal::Next(output, token));
        }
        if jobs.waiting.is_empty() {
            jobs.caller.withdraw();
        }
        jobs.waiting.shrink_after_burst();
        let held = jobs.held();
        let at_limit = blocked.map_or(held >= most, |why| matches!(why, Blocked::Limit(_)));
        jobs.held_back = jobs.held_back.wrapping_add(u32::from(at_limit && credit.is_open()));
        if !input_waits {
            input.as_mut().poll_closed(cx, credit, less(demand, held));
        }
        credit.report_calls(jobs.running.len(), limit);
        jobs.running.park(cx);
        if held == 0 { input.poll_end() } else { Poll::Pending }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.jobs.cancel(|_| true);
        this.jobs.order = O::default();
        this.input.poll_cancel(cx, credit)
    }

    forward!(input: visit_deadlines);

    fn backlog(&self) -> usize {
        self.jobs.held() + self.input.backlog()
    }
}
