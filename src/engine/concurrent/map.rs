//! Concurrent maps: up to `limit` calls in flight, with results in input or completion order.

use super::calls::Calls;
use super::order::Order;
use crate::operator::prelude::*;

pin_project! {
    /// `into_result` turns a call's output into a result, so that plain and `try_` forms share this.
    pub struct Concurrent<S, E, F, K, Fut, O, G> {
        #[pin]
        input: Input<S, E>,
        call: F,
        into_result: K,
        calls: Calls<Fut, G>,
        order: O,
        limit: usize,
        started: bool,
    }
}

impl<S, E, F, K, Fut, O, G: Default> Concurrent<S, E, F, K, Fut, O, G> {
    pub fn new(source: Option<S>, limit: usize, call: F, into_result: K, order: O) -> Self {
        Self {
            input: Input::new(source),
            call,
            into_result,
            calls: Calls::new(),
            order,
            limit,
            started: false,
        }
    }
}

impl<T, U, E, S, F, K, Fut, O, G> Source for Concurrent<S, E, F, K, Fut, O, G>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> Fut,
    K: Fn(Fut::Output) -> Result<U, E>,
    Fut: Future,
    O: Order<U, Ticket = G>,
    G: Copy + Default,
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
        let (mut input, calls, order) = (this.input, this.calls, this.order);
        *this.started |= credit.demand() > 0;
        let limit = if *this.started { *this.limit } else { 0 };
        let wanted = credit.demand().max(limit);

        // Calls that are ready at once must not keep the others from being polled.
        let mut others_may_starve = false;
        let mut input_was_polled = false;
        loop {
            let held = order.held(calls.len());
            if held >= limit {
                break;
            }
            let Poll::Ready(Some(item)) =
                input.as_mut().pull(cx, credit, Ask::open(less(wanted, held)))
            else {
                input_was_polled = true;
                break;
            };
            let finished = calls.start((this.call)(item), order.ticket());
            match (
                finished.map(|(ticket, output)| (ticket, (this.into_result)(output))),
                credit.token(),
            ) {
                (Some((_, Ok(result))), Some(token)) if held == 0 => {
                    credit.report_calls(0, *this.limit);
                    return Poll::Ready(Signal::Next(result, token));
                }
                (Some((ticket, result)), _) => {
                    order.admit();
                    record(input.as_mut(), calls, order, (ticket, result), cx, credit);
                    others_may_starve = true;
                    if credit.is_open() && order.has_next() {
                        break;
                    }
                }
                (None, _) => order.admit(),
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }

        if others_may_starve || !(credit.is_open() && order.has_next()) {
            record_woken(input.as_mut(), calls, order, &*this.into_result, cx, credit);
        }
        if let Some(token) = credit.token()
            && let Some(result) = order.next()
        {
            credit.report_calls(calls.len(), *this.limit);
            return Poll::Ready(Signal::Next(result, token));
        }
        let held = order.held(calls.len());
        if !input_was_polled {
            input.as_mut().poll_closed(cx, credit, less(wanted, held));
        }
        credit.report_calls(calls.len(), *this.limit);
        calls.park(cx);
        if held == 0 { input.poll_end() } else { Poll::Pending }
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(U) -> bool,
    ) -> Run<E> {
        // Two steady flows have a loop of their own. All else is left to single polls.
        loop {
            if let Some(run) = just_one(self.as_mut(), cx, credit, each) {
                return run;
            }
            let this = self.as_mut().project();
            let (mut input, calls, order) = (this.input, this.calls, this.order);

            // Calls that are ready at once.
            if order.held(calls.len()) == 0 {
                let (mut vacancy, mut kept) = (calls.vacancy(), None);
                let run = input.as_mut().run(
                    cx,
                    credit,
                    &mut inlined(
                        #[inline(always)]
                        |item| {
                            match vacancy.attempt((this.call)(item)).map(&*this.into_result) {
                                Some(Ok(result)) => return each(result),
                                failed_or_pending => kept = Some(failed_or_pending),
                            }
                            false
                        },
                    ),
                );
                let ticket = order.ticket();
                match (kept, run) {
                    (Some(failed), _) => {
                        order.admit();
                        match failed {
                            Some(result) => {
                                record(input.as_mut(), calls, order, (ticket, result), cx, credit)
                            }
                            None => calls.keep(ticket),
                        }
                    }
                    (None, Run::Paused) => return Run::Paused,
                    (None, Run::Waiting) => return Run::Waiting,
                    (None, Run::Ended(_)) => {}
                }
                continue;
            }

            let start = (this.call, &*this.into_result);
            if let Some(run) =
                keep_full(input, calls, order, *this.limit, start, (cx, credit), each)
            {
                return run;
            }
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.calls.cancel(|_| true);
        *this.order = O::default();
        this.input.poll_cancel(cx, credit)
    }

    forward!(input: visit_deadlines);

    fn backlog(&self) -> usize {
        self.order.held(self.calls.len()) + self.input.backlog()
    }
}

#[inline]
fn record<S: Source<Error = E>, U, E, Fut, O: Order<U>>(
    input: Pin<&mut Input<S, E>>,
    calls: &mut Calls<Fut, O::Ticket>,
    order: &mut O,
    (ticket, result): (O::Ticket, Result<U, E>),
    cx: &mut Context<'_>,
    credit: Credit<'_>,
) {
    match result {
        Ok(result) => order.finish(ticket, result),
        Err(error) => {
            calls.cancel(order.fail(ticket));
            input.fail(cx, credit, error);
        }
    }
}

/// Polls the calls that were woken, and records their results.
#[inline]
fn record_woken<S: Source<Error = E>, U, E, Fut: Future, O: Order<U>>(
    mut input: Pin<&mut Input<S, E>>,
    calls: &mut Calls<Fut, O::Ticket>,
    order: &mut O,
    into_result: &impl Fn(Fut::Output) -> Result<U, E>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
) {
    calls.collect();
    while let Some((ticket, output)) = calls.next_finished(cx, credit) {
        record(input.as_mut(), calls, order, (ticket, into_result(output)), cx, credit);
        if credit.spend(cx).is_pending() {
            break;
        }
    }
}

/// Starts one call for each result that goes out, as long as the set is full.
// A function of its own, so that the compiler knows that nothing else touches the arguments.
#[inline(never)]
fn keep_full<T, U, E, Fut: Future, O: Order<U>>(
    mut input: Pin<&mut Input<impl Source<Item = T, Error = E>, E>>,
    calls: &mut Calls<Fut, O::Ticket>,
    order: &mut O,
    limit: usize,
    (call, into_result): (&mut impl FnMut(T) -> Fut, &impl Fn(Fut::Output) -> Result<U, E>),
    (cx, credit): (&mut Context<'_>, Credit<'_>),
    each: &mut impl FnMut(U) -> bool,
) -> Option<Run<E>> {
    while order.held(calls.len()) + 1 == limit
        && let Poll::Ready(Some(item)) = input.as_mut().pull(cx, credit, Ask::open(UNBOUNDED))
    {
        let was_ready = calls.start(call(item), order.ticket());
        order.admit();
        let result = match was_ready {
            Some((ticket, output)) => {
                record(input.as_mut(), calls, order, (ticket, into_result(output)), cx, credit);
                record_woken(input, calls, order, into_result, cx, credit);
                break;
            }
            None if order.has_next() => order.next()?,
            None => {
                calls.collect();
                let (ticket, output) = calls.next_finished(cx, credit)?;
                match into_result(output) {
                    Ok(result) if order.pass(ticket) => result,
                    result => {
                        record(input, calls, order, (ticket, result), cx, credit);
                        break;
                    }
                }
            }
        };
        if let Some(run) = Run::after(each(result), cx, credit) {
            return Some(run);
        }
    }
    None
}
