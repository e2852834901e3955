use crate::operator::prelude::*;

pin_project! {
    /// One inner source at a time, with the outer side always open.
    ///
    /// `open` is told whether an inner is running, and gives the one to replace it, if any.
    pub struct Switch<S, E, F, I> {
        #[pin]
        outer: Input<S, E>,
        open: F,
        #[pin]
        inner: Input<I, E>,
        // The next inner, until the clean-up of the last has finished.
        next: Option<I>,
        started: bool,
        end: Option<Result<(), E>>,
    }
}

impl<S, E, F, I> Switch<S, E, F, I> {
    pub fn new(source: Option<S>, open: F) -> Self {
        let (outer, inner) = (Input::new(source), Input::new(None));
        Self { outer, open, inner, next: None, started: false, end: None }
    }
}

impl<T, E, S, F, I> Switch<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T, bool) -> Option<I>,
    I: Source<Error = E>,
{
    fn advance<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, I> {
        let mut this = self.project();
        *this.started |= credit.demand() > 0;
        let ask = Ask::open(if *this.started { UNBOUNDED } else { 0 });
        while let Poll::Ready(Some(item)) = this.outer.as_mut().pull(cx, credit, ask) {
            // The inner may have ended since its last item.
            this.inner.as_mut().poll_closed(cx, credit.for_inner(), 0);
            if this.inner.has_failed() {
                break;
            }
            match (this.open)(item, this.inner.is_live()) {
                None => credit.report_dropped(1),
                next if this.inner.as_mut().poll_cancel(cx, credit).is_pending() => {
                    *this.next = next
                }
                next => {
                    *this.next = None;
                    this.inner.set(Input::new(next));
                }
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        if this.outer.has_failed() {
            return this.outer.poll_end();
        }
        loop {
            match ready!(this.inner.as_mut().forward(cx, credit.for_inner())) {
                Signal::Complete if this.next.is_some() => {
                    this.inner.set(Input::new(this.next.take()))
                }
                Signal::Complete => return this.outer.poll_end(),
                signal => return Poll::Ready(signal),
            }
        }
    }
}

impl<T, E, S, F, I> Source for Switch<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T, bool) -> Option<I>,
    I: Source<Error = E>,
{
    type Item = I::Item;
    type Error = E;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, self.as_mut().advance(cx, credit))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.next = None;
        let inner = this.inner.poll_cancel(cx, credit);
        ready!(this.outer.poll_cancel(cx, credit.after_cleanup(inner)));
        inner
    }

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inner.backlog() + usize::from(self.next.is_some())
    }

    forward!(outer: visit_deadlines);
}
