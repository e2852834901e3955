use crate::core::run::counting;
use crate::operator::prelude::*;

/// What follows a source.
pub trait Sequel<E> {
    type Source: Source;

    /// The input to go on with, given the error, or else whether there were items.
    fn next(self, end: Result<bool, E>) -> Input<Self::Source, <Self::Source as Source>::Error>;

    /// What a source that has not been reached has accepted.
    fn backlog(&self) -> usize {
        0
    }

    /// The error of a deadline upstream as its own, unless it would recover from that.
    fn deadline_error() -> Option<Convert<E, Self::Source>>;
}

type Convert<E, S> = fn(E) -> <S as Source>::Error;

/// Follows a completion: any, or only that of a source with no items.
pub struct Append<B> {
    pub source: B,
    pub only_if_empty: bool,
}

impl<B: Source> Sequel<B::Error> for Append<B> {
    type Source = B;

    fn next(self, end: Result<bool, B::Error>) -> Input<B, B::Error> {
        match end {
            Ok(had_items) if !(had_items && self.only_if_empty) => Input::new(Some(self.source)),
            end => Input::unread(self.source, end.map(drop)),
        }
    }

    fn backlog(&self) -> usize {
        if self.only_if_empty { 0 } else { self.source.backlog() }
    }

    #[inline]
    fn deadline_error() -> Option<fn(B::Error) -> B::Error> {
        Some(|error| error)
    }
}

/// Follows an error, with the source that a closure makes of it.
pub struct Recover<F>(pub F);

impl<E, B: Source, F: FnOnce(E) -> B> Sequel<E> for Recover<F> {
    type Source = B;

    fn next(self, end: Result<bool, E>) -> Input<B, B::Error> {
        Input::new(end.err().map(self.0))
    }

    #[inline]
    fn deadline_error() -> Option<fn(E) -> B::Error> {
        None
    }
}

pin_project! {
    /// One source, and then its sequel.
    pub struct Chain<A, E, Q, B, X> {
        #[pin]
        first: Input<A, E>,
        had_items: bool,
        sequel: Option<Q>,
        #[pin]
        second: Input<B, X>,
    }
}

impl<A, E, Q: Sequel<E, Source = B>, B: Source<Error = X>, X> Chain<A, E, Q, B, X> {
    pub fn new(first: Option<A>, sequel: Q) -> Self {
        let (first, second) = (Input::new(first), Input::new(None));
        Self { first, had_items: false, sequel: Some(sequel), second }
    }

    fn start_second(self: Pin<&mut Self>, end: Result<(), E>) {
        let mut this = self.project();
        if Q::deadline_error().is_none() {
            this.first.drop_source();
        }
        if let Some(sequel) = this.sequel.take() {
            this.second.set(sequel.next(end.map(|()| *this.had_items)));
        }
    }
}

impl<T, E, A, Q, B, X> Source for Chain<A, E, Q, B, X>
where
    A: Source<Item = T, Error = E>,
    Q: Sequel<E, Source = B>,
    B: Source<Item = T, Error = X>,
{
    type Item = T;
    type Error = X;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        if self.sequel.is_some() {
            let this = self.as_mut().project();
            let end = match ready!(this.first.forward(cx, credit)) {
                Signal::Next(item, token) => {
                    *this.had_items = true;
                    return Poll::Ready(Signal::Next(item, token));
                }
                Signal::Error(error) => Err(error),
                Signal::Complete => Ok(()),
            };
            self.as_mut().start_second(end);
        }
        self.project().second.forward(cx, credit)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<X> {
        let (this, mut items) = (self.as_mut().project(), 0);
        let run = this.first.forward_run(cx, credit, &mut counting(&mut items, each));
        *this.had_items |= items > 0;
        match run {
            Run::Paused => return Run::Paused,
            Run::Waiting => return Run::Waiting,
            Run::Ended(end) => self.as_mut().start_second(end),
        }
        self.project().second.forward_run(cx, credit, each)
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        // A source that was never reached may have a clean-up too.
        if let Some(sequel) = this.sequel.take() {
            this.second.set(sequel.next(Ok(false)));
        }
        let first = this.first.poll_cancel(cx, credit);
        ready!(this.second.poll_cancel(cx, credit));
        first
    }

    fn backlog(&self) -> usize {
        self.first.backlog() + self.sequel.as_ref().map_or(0, Q::backlog) + self.second.backlog()
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<X> {
        let this = self.project();
        let first =
            Q::deadline_error().and_then(|same| this.first.visit_deadlines(visit).map(same));
        first.or_else(|| this.second.visit_deadlines(visit))
    }
}
