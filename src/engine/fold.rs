use super::prelude::*;
use crate::core::Budget;

pin_project! {
    /// The terminal that all others are made from.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Fold<S, A, F> {
        #[pin]
        source: Option<S>,
        total: Option<A>,
        add: F,
    }
}

impl<S, A, F> Fold<S, A, F> {
    #[inline]
    pub fn new(source: Option<S>, init: A, add: F) -> Self {
        Self { source, total: Some(init), add }
    }
}

impl<S: Source, A, F: FnMut(A, S::Item) -> A> Future for Fold<S, A, F> {
    type Output = Result<A, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut total = this.total.take().expect("a terminal was polled after it finished");
        let Some(mut source) = this.source.as_mut().as_pin_mut() else {
            return Poll::Ready(Ok(total));
        };
        let budget = Budget::full();
        let credit = budget.credit();
        let end = loop {
            match credit.pull(source.as_mut(), cx, UNBOUNDED) {
                Poll::Ready(Some(Ok(item))) => {
                    total = (this.add)(total, item);
                    if credit.spend(cx).is_ready() {
                        continue;
                    }
                }
                Poll::Ready(Some(Err(error))) => break Err(error),
                Poll::Ready(None) => break Ok(total),
                Poll::Pending => {}
            }
            *this.total = Some(total);
            return Poll::Pending;
        };
        this.source.set(None);
        Poll::Ready(end)
    }
}
