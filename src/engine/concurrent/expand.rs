use super::calls::Calls;
use crate::core::shrink::pop_front;
use crate::operator::prelude::*;
use std::collections::VecDeque;

pin_project! {
    /// A concurrent map whose calls give a result and further items to call.
    pub struct ExpandUnordered<S, T, U, E, F, K, Fut> {
        #[pin]
        input: Input<S, E>,
        call: F,
        into_result: K,
        waiting: VecDeque<T>,
        calls: Calls<Fut, ()>,
        results: VecDeque<U>,
        limit: usize,
        started: bool,
    }
}

impl<S, T, U, E, F, K, Fut> ExpandUnordered<S, T, U, E, F, K, Fut> {
    pub fn new(source: Option<S>, limit: usize, call: F, into_result: K) -> Self {
        let (input, calls) = (Input::new(source), Calls::new());
        let (waiting, results) = Default::default();
        Self { input, call, into_result, waiting, calls, results, limit, started: false }
    }
}

impl<S, T, U, E, F, K, Fut, C> Source for ExpandUnordered<S, T, U, E, F, K, Fut>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> Fut,
    K: Fn(Fut::Output) -> Result<(U, C), E>,
    Fut: Future,
    C: IntoIterator<Item = T>,
{
    type Item = U;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut input, waiting, calls, results) =
            (this.input, this.waiting, this.calls, this.results);
        *this.started |= credit.demand() > 0;
        let limit = if *this.started { *this.limit } else { 0 };
        calls.collect();
        loop {
            let active = calls.len() + results.len();
            let finished = if let Some(finished) = calls.next_finished(cx, credit) {
                Some(finished)
            } else if credit.is_open() && !results.is_empty() {
                break;
            } else if active < limit
                && let Some(item) = pop_front(waiting)
            {
                calls.start((this.call)(item), ())
            } else {
                // The input is read only when nothing waits, so it adds nothing to the queue.
                let ask = Ask::new(less(credit.demand().max(limit), active), active < limit);
                let Poll::Ready(Some(item)) = input.as_mut().pull(cx, credit, ask) else { break };
                calls.start((this.call)(item), ())
            };
            match finished.map(|((), output)| (this.into_result)(output)) {
                Some(Ok((result, children))) => {
                    results.push_back(result);
                    waiting.extend(children);
                }
                Some(Err(error)) => {
                    calls.cancel(|_| true);
                    *waiting = VecDeque::new();
                    input.as_mut().fail(cx, credit, error);
                }
                None => {}
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        if let Some(token) = credit.token()
            && let Some(result) = pop_front(results)
        {
            return Poll::Ready(Signal::Next(result, token));
        }
        calls.park(cx);
        let is_empty = calls.len() + results.len() + waiting.len() == 0;
        if is_empty { input.poll_end() } else { Poll::Pending }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.calls.cancel(|_| true);
        (*this.waiting, *this.results) = Default::default();
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        self.calls.len() + self.results.len() + self.waiting.len() + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}
