use crate::core::Budget;
use crate::operator::prelude::*;

pin_project! {
    /// The terminal that all others are made from. `add` finds a total and must leave one.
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

impl<S: Source, A, F: FnMut(&mut Option<A>, S::Item)> Future for Fold<S, A, F> {
    type Output = Result<A, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        // A local, so that it can stay in a register.
        let mut total = this.total.take();
        assert!(total.is_some(), "a terminal was polled after it finished");
        let mut add = inlined(
            #[inline(always)]
            |item| {
                (this.add)(&mut total, item);
                true
            },
        );
        let run = match this.source.as_mut().as_pin_mut() {
            Some(source) => source.poll_run(cx, Budget::full().credit().for_run(), &mut add),
            None => Run::Ended(Ok(())),
        };
        match (run, total) {
            (Run::Ended(end), Some(total)) => {
                this.source.set(None);
                Poll::Ready(end.map(|()| total))
            }
            (_, total) => {
                *this.total = total;
                Poll::Pending
            }
        }
    }
}
