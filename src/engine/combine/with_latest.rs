use crate::operator::prelude::*;

pin_project! {
    /// Pairs each item with the newest of a side input, which stays open.
    pub struct WithLatest<S, B, U, E> {
        #[pin]
        left: Input<S, E>,
        #[pin]
        right: Input<B, E>,
        latest: Option<U>,
        started: bool,
        widening: Widening,
        end: Option<Result<(), E>>,
    }
}

impl<T, U: Clone, E, S, B> WithLatest<S, B, U, E>
where
    S: Source<Item = T, Error = E>,
    B: Source<Item = U, Error = E>,
{
    pub fn new(source: Option<S>, side: B) -> Self {
        let (left, right) = (Input::new(source), Input::new(Some(side)));
        Self { left, right, latest: None, started: false, widening: Widening::default(), end: None }
    }

    /// Reads all that the side has ready. It has a budget of its own, or it could be left stale.
    fn update(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) {
        let mut this = self.project();
        let (left, ask) =
            (&credit.budget().left, Ask::open(if *this.started { UNBOUNDED } else { 0 }));
        let before = left.replace(left.get().max(LEAST_BUDGET));
        let given = left.get();
        while let Poll::Ready(Some(item)) = this.right.as_mut().pull(cx, credit.for_inner(), ask) {
            *this.latest = Some(item);
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        left.set(before - (given - left.get()));
    }

    fn advance<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, (T, U), E>> {
        *self.as_mut().project().started |= credit.demand() > 0;
        self.as_mut().update(cx, credit);
        loop {
            let this = self.as_mut().project();
            if this.right.has_failed() || !this.right.is_live() && this.latest.is_none() {
                return this.right.poll_end();
            }
            let (item, token) = match ready!(this.left.forward(cx, this.widening.apply(credit))) {
                Signal::Next(item, token) => (item, token),
                Signal::Error(error) => return Poll::Ready(Signal::Error(error)),
                Signal::Complete => return Poll::Ready(Signal::Complete),
            };
            // Making the item may have changed the side.
            self.as_mut().update(cx, credit);
            let this = self.as_mut().project();
            if let Some(latest) = this.latest.clone() {
                this.widening.emitted();
                return Poll::Ready(Signal::Next((item, latest), token));
            }
            this.widening.dropped();
            ready!(credit.spend(cx));
        }
    }
}

const LEAST_BUDGET: isize = 256;

impl<T, U: Clone, E, S, B> Source for WithLatest<S, B, U, E>
where
    S: Source<Item = T, Error = E>,
    B: Source<Item = U, Error = E>,
{
    type Item = (T, U);
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, self.as_mut().advance(cx, credit))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        let left = this.left.poll_cancel(cx, credit);
        ready!(this.right.poll_cancel(cx, credit));
        left
    }

    forward!(left: backlog, accepts_nothing, visit_deadlines);
}
