use crate::core::Budget;
use crate::operator::prelude::*;
use futures_util::sink::Sink;

pin_project! {
    /// Feeds a sink, and flushes it whenever the input goes idle.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Forward<S, E, K> {
        #[pin]
        input: Input<S, E>,
        #[pin]
        sink: K,
    }
}

impl<S, E, K> Forward<S, E, K> {
    pub fn new(source: Option<S>, sink: K) -> Self {
        Self { input: Input::new(source), sink }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, K: Sink<T, Error = E>> Future for Forward<S, E, K> {
    type Output = Result<(), E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut input, mut sink) = (this.input, this.sink);
        let budget = Budget::full();
        let credit = budget.credit();
        let mut sent = false;
        let mut feed = || {
            while input.is_live() {
                if sink.as_mut().poll_ready(cx)?.is_pending() {
                    input.as_mut().poll_closed(cx, credit, UNBOUNDED);
                    if input.is_live() {
                        return Poll::Pending;
                    }
                }
                match input.as_mut().pull(cx, credit, Ask::open(UNBOUNDED)) {
                    Poll::Ready(Some(item)) => sink.as_mut().start_send(item)?,
                    Poll::Ready(None) => break,
                    Poll::Pending => {
                        // A spent budget is no idle input, unless the whole poll brought nothing.
                        if !(sent && credit.is_spent()) {
                            ready!(sink.as_mut().poll_flush(cx))?;
                        }
                        return Poll::Pending;
                    }
                }
                sent = true;
                ready!(credit.spend(cx));
            }
            // Closing would tell the far side that all went well.
            if input.has_failed() {
                sink.as_mut().poll_flush(cx)
            } else {
                sink.as_mut().poll_close(cx)
            }
        };
        let fed = ready!(feed());
        Poll::Ready(input.finish().and(fed))
    }
}
