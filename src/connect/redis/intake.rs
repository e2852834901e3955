//! The graceful stop of a source whose fetch can wait without end.

use crate::operator::prelude::*;

/// What an [`Intake`] must not cut short.
pub trait Duties<E> {
    /// Whether the fetch under way may be bringing items that are already this reader's.
    fn is_receiving(&self) -> bool;

    /// Waits for what must be done before the completion.
    fn poll_settled(&self, cx: &mut Context<'_>) -> Poll<Result<(), E>>;
}

/// A reader that takes nothing from anyone can stop at any moment.
impl<E> Duties<E> for () {
    fn is_receiving(&self) -> bool {
        false
    }

    fn poll_settled(&self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }
}

pin_project! {
    /// `paged` finishes its fetch before it stops. This drops one that is only waiting: for
    /// entries, for room or for the server to come back.
    pub struct Intake<S, D> {
        #[pin]
        pages: Option<S>,
        duties: D,
    }
}

impl<S, D> Intake<S, D> {
    pub fn new(pages: S, duties: D) -> Self {
        Self { pages: Some(pages), duties }
    }
}

impl<S: Source, D: Duties<S::Error>> Source for Intake<S, D> {
    type Item = S::Item;
    type Error = S::Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let may_stop =
            |pages: &S| credit.is_draining() && pages.backlog() == 0 && !this.duties.is_receiving();
        // Asked before the poll so that no read starts, and after it as a read may have failed.
        if let Some(mut pages) = this.pages.as_mut().as_pin_mut().filter(|pages| !may_stop(pages)) {
            match pages.as_mut().poll_signal(cx, credit) {
                Poll::Ready(Signal::Complete) => {}
                Poll::Pending if may_stop(&pages) => {}
                polled => return polled,
            }
        }
        this.pages.set(None);
        this.duties.poll_settled(cx).map(Signal::from)
    }

    fn backlog(&self) -> usize {
        self.pages.as_ref().map_or(0, S::backlog)
    }
}
