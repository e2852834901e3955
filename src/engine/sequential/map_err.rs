use crate::operator::prelude::*;

pin_project! {
    /// Replaces the error. Its closure is dropped uncalled if there is none.
    pub struct MapErr<S, F> {
        #[pin]
        source: S,
        convert: Option<F>,
    }
}

impl<S, F> MapErr<S, F> {
    #[inline]
    pub fn new(source: S, convert: F) -> Self {
        Self { source, convert: Some(convert) }
    }
}

#[inline]
fn convert<E, X>(convert: &mut Option<impl FnOnce(E) -> X>, error: E) -> Option<X> {
    convert.take().map(|convert| convert(error))
}

impl<T, E, X, S: Source<Item = T, Error = E>, F: FnOnce(E) -> X> Source for MapErr<S, F> {
    type Item = T;
    type Error = X;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        Poll::Ready(match ready!(this.source.poll_signal(cx, credit)) {
            Signal::Next(item, token) => Signal::Next(item, token),
            Signal::Error(error) => {
                convert(this.convert, error).map_or(Signal::Complete, Signal::Error)
            }
            Signal::Complete => Signal::Complete,
        })
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<X> {
        let this = self.project();
        match this.source.poll_run(cx, credit, each) {
            Run::Paused => Run::Paused,
            Run::Waiting => Run::Waiting,
            Run::Ended(end) => {
                Run::Ended(end.or_else(|error| convert(this.convert, error).map_or(Ok(()), Err)))
            }
        }
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<X> {
        let this = self.project();
        convert(this.convert, this.source.visit_deadlines(visit)?)
    }

    forward!(source: poll_cancel, backlog, accepts_nothing);
}
