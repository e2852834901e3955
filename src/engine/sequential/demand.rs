use crate::operator::prelude::*;

pin_project! {
    /// Changes only the demand.
    pub struct MapDemand<S, F> {
        #[pin]
        source: S,
        convert: F,
    }
}

impl<S, F> MapDemand<S, F> {
    pub fn new(source: S, convert: F) -> Self {
        Self { source, convert }
    }
}

impl<S: Source, F: FnMut(usize) -> usize> Source for MapDemand<S, F> {
    type Item = S::Item;
    type Error = S::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        this.source.poll_signal(cx, credit.with_demand((this.convert)(credit.demand())))
    }

    forward!(source: poll_cancel, backlog, accepts_nothing, visit_deadlines);
}
