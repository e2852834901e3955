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
        started: bool,
    }
}

impl<S, E, F, I> Switch<S, E, F, I> {
    pub fn new(source: Option<S>, open: F) -> Self {
        Self { outer: Input::new(source), open, inner: Input::Ended, started: false }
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
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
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
                inner => this.inner.set(Input::new(inner)),
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        if this.outer.has_failed() {
            return this.outer.poll_end();
        }
        match ready!(this.inner.forward(cx, credit.for_inner())) {
            Signal::Complete => this.outer.poll_end(),
            signal => Poll::Ready(signal),
        }
    }

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inner.backlog()
    }
}
