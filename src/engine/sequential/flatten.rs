use crate::operator::prelude::*;

pin_project! {
    /// One inner source after another.
    pub struct Flatten<S, E, F, I> {
        #[pin]
        outer: Input<S, E>,
        open: F,
        #[pin]
        inner: Option<I>,
        inner_was_empty: bool,
        // Items whose inner was empty, which widen the demand as a filter's drops do.
        empty_inners: usize,
        // Whether the inners are sources of new work, which a graceful stop must reach.
        intakes: bool,
    }
}

impl<S, E, F, I> Flatten<S, E, F, I> {
    #[inline]
    pub fn new(source: Option<S>, open: F) -> Self {
        Self {
            outer: Input::new(source),
            open,
            inner: None,
            inner_was_empty: false,
            empty_inners: 0,
            intakes: false,
        }
    }

    pub fn of_intakes(source: Option<S>, open: F) -> Self {
        Self { intakes: true, ..Self::new(source, open) }
    }
}

impl<T, E, S, F, I> Source for Flatten<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> I,
    I: Source<Error = E>,
{
    type Item = I::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        loop {
            if let Some(inner) = this.inner.as_mut().as_pin_mut() {
                match inner.poll_signal(cx, credit.draining(credit.is_draining() && *this.intakes))
                {
                    Poll::Ready(Signal::Complete) => this.inner.set(None),
                    Poll::Ready(signal) => {
                        *this.inner_was_empty = false;
                        return Poll::Ready(signal);
                    }
                    Poll::Pending => {
                        this.outer.poll_closed(
                            cx,
                            credit,
                            less(credit.widened(*this.empty_inners).demand(), 1),
                        );
                        return Poll::Pending;
                    }
                }
                if *this.inner_was_empty {
                    *this.empty_inners = this.empty_inners.saturating_add(1);
                    ready!(credit.spend(cx));
                }
            }
            let ask = Ask::like(credit.widened(*this.empty_inners));
            let Some(item) = ready!(this.outer.as_mut().pull(cx, credit, ask)) else {
                return this.outer.poll_end();
            };
            this.inner.set(Some((this.open)(item)));
            *this.inner_was_empty = true;
        }
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(I::Item) -> bool,
    ) -> Run<E> {
        let mut this = self.project();
        let inner_credit = credit.draining(credit.is_draining() && *this.intakes);
        let mut stop = resume(this.inner.as_mut(), cx, inner_credit, each);
        while stop.is_none() {
            match this.outer.as_mut().pull(cx, credit, Ask::open(UNBOUNDED)) {
                Poll::Ready(Some(item)) => this.inner.set(Some((this.open)(item))),
                Poll::Ready(None) => return Run::Ended(this.outer.finish()),
                Poll::Pending => return Run::Waiting,
            }
            stop = resume(this.inner.as_mut(), cx, inner_credit, each)
                .or_else(|| Run::after(true, cx, credit));
        }
        if matches!(stop, Some(Run::Waiting)) && this.inner.is_some() {
            this.outer.poll_closed(cx, credit, UNBOUNDED);
        }
        stop.unwrap_or(Run::Waiting)
    }

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inner.as_ref().map_or(0, I::backlog)
    }
}

/// Runs the inner, if there is one. `None` means that it has completed.
// Inlined beside the making of the inner, so that the compiler sees what it holds.
#[inline(always)]
fn resume<I: Source>(
    mut inner: Pin<&mut Option<I>>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(I::Item) -> bool,
) -> Option<Run<I::Error>> {
    match inner.as_mut().as_pin_mut()?.poll_run(cx, credit, each) {
        Run::Ended(Ok(())) => inner.set(None),
        run => return Some(run),
    }
    None
}
