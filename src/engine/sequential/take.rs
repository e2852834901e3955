use crate::core::{can_run, counting_down};
use crate::operator::prelude::*;

pin_project! {
    /// Passes at most `left` items, and none after one that `is_last`. The input is cancelled with
    /// the last item, not at the poll after it.
    pub struct Take<S, E, F> {
        #[pin]
        input: Input<S, E>,
        left: usize,
        is_last: F,
    }
}

impl<S, E, F> Take<S, E, F> {
    #[inline]
    pub fn new(source: Option<S>, left: usize, is_last: F) -> Self {
        let input = match source {
            Some(source) if left == 0 => Input::unread(source, Ok(())),
            source => Input::new(source),
        };
        Self { input, left, is_last }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, F: FnMut(&T) -> bool> Source for Take<S, E, F> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let capped = credit.with_demand(credit.demand().min(*this.left));
        let signal = ready!(this.input.as_mut().forward(cx, capped));
        if let Signal::Next(item, _) = &signal {
            *this.left = less(*this.left, 1);
            if *this.left == 0 || (this.is_last)(item) {
                this.input.cancel(cx, credit);
            }
        }
        Poll::Ready(signal)
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        let mut this = self.project();
        let Some(source) = this.input.as_mut().reading() else {
            return if this.input.poll_cancel(cx, credit).is_ready() {
                Run::Ended(Ok(()))
            } else {
                Run::Waiting
            };
        };
        let (mut left, mut last) = (*this.left, None);
        let ask = Ask::open(left);
        let mut pass = inlined(
            #[inline(always)]
            |item| {
                left -= 1;
                if left > 0 && !(this.is_last)(&item) {
                    return each(item);
                }
                last = Some(item);
                false
            },
        );
        let run = if can_run::<S>(ask) {
            source.poll_run(cx, credit, &mut pass)
        } else {
            counting_down(source, cx, credit, ask, &mut pass)
        };
        *this.left = less(*this.left, *this.left - left);
        let Some(last) = last else { return run };
        let is_over = this.input.poll_cancel(cx, credit).is_ready();
        match each(last) {
            false => Run::Paused,
            true if is_over => Run::Ended(Ok(())),
            true => Run::Waiting,
        }
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    forward!(input: poll_cancel, backlog, accepts_nothing, visit_deadlines);
}
