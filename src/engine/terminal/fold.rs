use crate::core::Budget;
use crate::operator::input::overdue;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;

pin_project! {
    /// The terminal that all others are made from. `add` finds a total and must leave one.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Fold<S, A, F> {
        #[pin]
        source: Option<S>,
        total: Option<A>,
        add: F,
        slice: TimeSlice,
    }
}

impl<S, A, F> Fold<S, A, F> {
    #[inline]
    pub fn new(source: Option<S>, init: A, add: F) -> Self {
        Self { source, total: Some(init), add, slice: TimeSlice::LOOSE }
    }
}

impl<S: Source, A, F: FnMut(&mut Option<A>, S::Item)> Future for Fold<S, A, F> {
    type Output = Result<A, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        crate::rt::yield_to_page!(cx, this.slice.page);
        assert!(this.total.is_some(), "a terminal was polled after it finished");
        let end = match this.source.as_mut().as_pin_mut() {
            Some(mut source) => {
                let budget = Budget::full();
                let credit = budget.credit().for_run();
                let run = |cx: &mut Context<'_>| {
                    add_run(source.as_mut(), cx, credit, this.total, this.add)
                };
                match this.slice.poll(cx, credit, run) {
                    Run::Ended(end) => end,
                    _ => Err(ready!(overdue(source, cx))),
                }
            }
            None => Ok(()),
        };
        this.source.set(None);
        let total = this.total.take().expect("`add` leaves a total");
        Poll::Ready(end.map(|()| total))
    }
}

#[inline(always)]
fn add_run<S: Source, A>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    home: &mut Option<A>,
    add: &mut impl FnMut(&mut Option<A>, S::Item),
) -> Run<S::Error> {
    // A local, so that it can stay in a register.
    let mut total = home.take();
    let mut each = inlined(
        #[inline(always)]
        |item| {
            add(&mut total, item);
            true
        },
    );
    let run = source.poll_run(cx, credit, &mut each);
    *home = total;
    run
}
