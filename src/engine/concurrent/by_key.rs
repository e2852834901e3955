use super::calls::Calls;
use super::key_queues::{Hashed, KeyQueues};
use crate::core::shrink::pop_front;
use crate::operator::prelude::*;
use std::collections::VecDeque;
use std::hash::Hash;

pin_project! {
    /// A concurrent map that keeps order within each key.
    pub struct ByKey<S, T, U, E, K, G, F, R, Fut> {
        #[pin]
        input: Input<S, E>,
        closures: (G, F, R),
        queues: KeyQueues<K, T>,
        calls: Calls<Fut, Option<Hashed<K>>>,
        results: VecDeque<U>,
        limit: usize,
        window: usize,
        started: bool,
    }
}

impl<S, T, U, E, K: Hash + Eq + Clone, G, F, R, Fut> ByKey<S, T, U, E, K, G, F, R, Fut> {
    /// The closures give an item's key, make its call, and turn the call's output into a result.
    pub fn new(source: Option<S>, limit: usize, window: usize, closures: (G, F, R)) -> Self {
        let (input, queues, calls) = (Input::new(source), KeyQueues::new(), Calls::new());
        Self {
            input,
            closures,
            queues,
            calls,
            results: VecDeque::new(),
            limit,
            window,
            started: false,
        }
    }
}

impl<S, T, U, E, K, G, F, R, Fut> Source for ByKey<S, T, U, E, K, G, F, R, Fut>
where
    S: Source<Item = T, Error = E>,
    K: Hash + Eq + Clone,
    G: FnMut(&T) -> K,
    F: FnMut(T) -> Fut,
    R: Fn(Fut::Output) -> Result<U, E>,
    Fut: Future,
{
    type Item = U;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut input, queues, calls, results) =
            (this.input, this.queues, this.calls, this.results);
        let (key_of, call, into_result) = this.closures;
        *this.started |= credit.demand() > 0;
        let window = if *this.started { (*this.window).max(*this.limit) } else { 0 };
        calls.collect();
        let mut has_read = false;
        loop {
            let active = calls.len() + results.len();
            let has_slot = active < *this.limit;
            let finished = if let Some(finished) = calls.next_finished(cx, credit) {
                Some(finished)
            } else if has_slot && let Some((key, item)) = queues.pop() {
                calls.start(call(item), Some(key))
            } else if credit.is_open() && !results.is_empty() && (has_read || !has_slot) {
                // A result waits for one read at most, which fills the slot that the last one left.
                break;
            } else {
                // Reads ahead only to find work for a free slot.
                let held = active + queues.waiting;
                let ask =
                    Ask::new(less(credit.demand().max(window), held), has_slot && held < window);
                let Poll::Ready(Some(item)) = input.as_mut().pull(cx, credit, ask) else { break };
                queues.push(key_of(&item), item);
                has_read = true;
                None
            };
            match finished.and_then(|(key, output)| Some((key?, into_result(output)))) {
                Some((key, Ok(result))) => {
                    results.push_back(result);
                    queues.release(key);
                }
                Some((_, Err(error))) => {
                    calls.cancel(|_| true);
                    *queues = KeyQueues::new();
                    input.as_mut().fail(cx, credit, error);
                }
                None => {}
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        credit.report_calls(calls.len(), *this.limit);
        if let Some(token) = credit.token()
            && let Some(result) = pop_front(results)
        {
            return Poll::Ready(Signal::Next(result, token));
        }
        calls.park(cx);
        if calls.len() + results.len() + queues.waiting == 0 {
            input.poll_end()
        } else {
            Poll::Pending
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.calls.cancel(|_| true);
        (*this.queues, *this.results) = (KeyQueues::new(), VecDeque::new());
        this.input.poll_cancel(cx, credit)
    }

    forward!(input: visit_deadlines);

    fn backlog(&self) -> usize {
        self.calls.len() + self.results.len() + self.queues.waiting + self.input.backlog()
    }
}
