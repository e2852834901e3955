use crate::engine::concurrent::calls::finished;
use crate::operator::input::emit_held;
use crate::operator::prelude::*;

pin_project! {
    /// One call after another. `into_result` turns a call's output into a result.
    pub struct Then<S, E, F, K, Fut, U> {
        #[pin]
        input: Input<S, E>,
        call: F,
        into_result: K,
        #[pin]
        running: Option<Fut>,
        held: Option<U>,
        // The call is the body of a terminal, so its item has been delivered.
        is_body: bool,
    }
}

impl<S, E, F, K, Fut, U> Then<S, E, F, K, Fut, U> {
    #[inline]
    pub fn new(source: Option<S>, call: F, into_result: K) -> Self {
        Self {
            input: Input::new(source),
            call,
            into_result,
            running: None,
            held: None,
            is_body: false,
        }
    }

    pub fn for_body(self) -> Self {
        Self { is_body: true, ..self }
    }
}

impl<T, U, E, S, F, K, Fut> Source for Then<S, E, F, K, Fut, U>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> Fut,
    K: Fn(Fut::Output) -> Result<U, E>,
    Fut: Future,
{
    type Item = U;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if this.running.is_none() && this.held.is_none() {
            let pulled = this.input.as_mut().pull(cx, credit, Ask::like(credit));
            credit.report_calls(0, 1);
            let Some(item) = ready!(pulled) else { return this.input.poll_end() };
            this.running.set(Some((this.call)(item)));
        }
        match finished(this.running.as_mut(), cx).map(&*this.into_result) {
            Some(Ok(result)) => *this.held = Some(result),
            Some(Err(error)) => {
                this.input.as_mut().fail(cx, credit, error);
                return this.input.poll_end();
            }
            None => {}
        }
        if let Some(next) = emit_held(this.held, credit) {
            credit.report_calls(0, 1);
            return Poll::Ready(next);
        }
        this.input.poll_closed(cx, credit, less(credit.demand(), 1));
        credit.report_calls(this.running.is_some().into(), 1);
        Poll::Pending
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(U) -> bool,
    ) -> Run<E> {
        if (self.running.is_some() || self.held.is_some())
            && let Some(run) = just_one(self.as_mut(), cx, credit, each)
        {
            return run;
        }
        let (mut this, mut failure) = (self.project(), None);
        let mut call_cx = Context::from_waker(cx.waker());
        let mut call = inlined(
            #[inline(always)]
            |item| {
                this.running.set(Some((this.call)(item)));
                match finished(this.running.as_mut(), &mut call_cx).map(&*this.into_result) {
                    Some(Ok(result)) => return each(result),
                    Some(Err(error)) => failure = Some(error),
                    None => {}
                }
                false
            },
        );
        let run = this.input.as_mut().run(cx, credit, &mut call);
        credit.report_calls(0, 1);
        match (run, failure) {
            (_, Some(error)) => {
                this.input.as_mut().fail(cx, credit, error);
                if this.input.is_live() { Run::Waiting } else { Run::Ended(this.input.take_end()) }
            }
            _ if this.running.is_some() => {
                this.input.poll_closed(cx, credit, UNBOUNDED);
                credit.report_calls(1, 1);
                Run::Waiting
            }
            (Run::Paused, _) => Run::Paused,
            (Run::Waiting, _) => Run::Waiting,
            (Run::Ended(_), _) => Run::Ended(this.input.take_end()),
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        this.running.set(None);
        *this.held = None;
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        let is_busy = self.running.is_some() || self.held.is_some();
        usize::from(is_busy && !self.is_body) + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}
