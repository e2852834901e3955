use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use futures_core::Stream;

pin_project! {
    pub struct FromStream<St, T> {
        #[pin]
        stream: St,
        // The stream answered `Pending`, so it goes on being polled under closed credit.
        waiting: bool,
        held: Option<T>,
    }
}

impl<St, T> FromStream<St, T> {
    pub fn new(stream: St) -> Self {
        Self { stream, waiting: false, held: None }
    }
}

impl<T, E, St: Stream<Item = Result<T, E>>> Source for FromStream<St, T> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if this.held.is_some() {
            return emit_held(this.held, credit).map_or(Poll::Pending, Poll::Ready);
        }
        let is_empty = || this.stream.size_hint().1 == Some(0);
        if credit.stage().is_draining() && (is_empty() || credit.is_draining()) {
            return Poll::Ready(Signal::Complete);
        }
        if !credit.is_open() && !*this.waiting {
            return if is_empty() { Poll::Ready(Signal::Complete) } else { Poll::Pending };
        }
        let polled = this.stream.as_mut().poll_next(cx);
        *this.waiting = polled.is_pending();
        match (ready!(polled), credit.token()) {
            (Some(Ok(item)), Some(token)) => Poll::Ready(Signal::Next(item, token)),
            (Some(Ok(item)), None) => {
                *this.held = Some(item);
                Poll::Pending
            }
            (Some(Err(error)), _) => Poll::Ready(Signal::Error(error)),
            (None, _) => Poll::Ready(Signal::Complete),
        }
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        if self.held.is_some() || credit.stage().is_draining() {
            return one_by_one(self, cx, credit, each);
        }
        let (mut this, mut stop) = (self.project(), Run::Waiting);
        let waker = cx.waker();
        let next = || match this.stream.as_mut().poll_next(cx) {
            Poll::Ready(Some(Ok(item))) => Some(item),
            other => {
                if let Poll::Ready(end) = other {
                    stop = Run::Ended(end.transpose().map(drop));
                }
                None
            }
        };
        let run = at_hand(next, &mut Context::from_waker(waker), credit, each);
        *this.waiting = run.is_none();
        run.unwrap_or(stop)
    }

    #[inline]
    fn ignores_demand() -> bool {
        true
    }

    fn backlog(&self) -> usize {
        self.held.is_some().into()
    }
}
