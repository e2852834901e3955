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
        // An inner that was empty counts as a drop.
        widening: Widening,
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
            widening: Widening::default(),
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
                match inner.poll_signal(cx, if *this.intakes { credit } else { credit.for_inner() })
                {
                    Poll::Ready(Signal::Complete) => this.inner.set(None),
                    Poll::Ready(Signal::Error(error)) => {
                        this.inner.set(None);
                        this.outer.as_mut().fail(cx, credit, error);
                        return this.outer.poll_end();
                    }
                    Poll::Ready(next) => {
                        if std::mem::take(this.inner_was_empty) {
                            this.widening.emitted();
                        }
                        return Poll::Ready(next);
                    }
                    Poll::Pending => {
                        this.outer.poll_closed(
                            cx,
                            credit,
                            less(this.widening.apply(credit).demand(), 1),
                        );
                        return Poll::Pending;
                    }
                }
                if *this.inner_was_empty {
                    this.widening.dropped();
                    ready!(credit.spend(cx));
                }
            }
            let ask = Ask::like(this.widening.apply(credit));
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
        let inner_credit = if *this.intakes { credit } else { credit.for_inner() };
        let mut stop = resume(this.inner.as_mut(), cx, inner_credit, each);
        while stop.is_none() {
            match this.outer.as_mut().pull(cx, credit, Ask::open(UNBOUNDED)) {
                Poll::Ready(Some(item)) => this.inner.set(Some((this.open)(item))),
                Poll::Ready(None) => return Run::Ended(this.outer.take_end()),
                Poll::Pending => return Run::Waiting,
            }
            stop = resume(this.inner.as_mut(), cx, inner_credit, each)
                .or_else(|| Run::after(true, cx, credit));
        }
        match stop {
            Some(Run::Paused) => return Run::Paused,
            Some(Run::Ended(Err(error))) => {
                this.inner.set(None);
                this.outer.as_mut().fail(cx, credit, error);
                if !this.outer.is_live() {
                    return Run::Ended(this.outer.take_end());
                }
            }
            _ if this.inner.is_some() => this.outer.poll_closed(cx, credit, UNBOUNDED),
            _ => {}
        }
        Run::Waiting
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        let inner = this.inner.as_mut().as_pin_mut();
        let inner = inner.map_or(Poll::Ready(()), |inner| inner.poll_cancel(cx, credit));
        if inner.is_ready() {
            this.inner.set(None);
        }
        ready!(this.outer.poll_cancel(cx, credit.after_cleanup(inner)));
        inner
    }

    forward!(outer: visit_deadlines);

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
