use crate::core::run::noting;
use crate::operator::prelude::*;

pin_project! {
    /// One source, and then the one that `next` chooses from how it ended: with an error, or with
    /// a completion and whether it had items.
    pub struct Chain<A, E, F, B> {
        #[pin]
        first: Input<A, E>,
        had_items: bool,
        next: Option<F>,
        #[pin]
        second: Option<B>,
    }
}

impl<A, E, F, B> Chain<A, E, F, B> {
    pub fn new(first: Option<A>, next: F) -> Self {
        Self { first: Input::new(first), had_items: false, next: Some(next), second: None }
    }
}

impl<T, E, A, F, B> Source for Chain<A, E, F, B>
where
    A: Source<Item = T, Error = E>,
    F: FnOnce(Result<bool, E>) -> Result<Option<B>, B::Error>,
    B: Source<Item = T>,
{
    type Item = T;
    type Error = B::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if this.next.is_some() {
            let end = match ready!(this.first.forward(cx, credit)) {
                Signal::Next(item, token) => {
                    *this.had_items = true;
                    return Poll::Ready(Signal::Next(item, token));
                }
                Signal::Error(error) => Err(error),
                Signal::Complete => Ok(*this.had_items),
            };
            match this.next.take().map_or(Ok(None), |next| next(end)) {
                Ok(second) => this.second.set(second),
                Err(error) => return Poll::Ready(Signal::Error(error)),
            }
        }
        this.second
            .as_pin_mut()
            .map_or(Poll::Ready(Signal::Complete), |b| b.poll_signal(cx, credit))
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<B::Error> {
        let (mut this, mut had_items) = (self.project(), false);
        let run = this.first.as_mut().run(cx, credit, &mut noting(&mut had_items, each));
        *this.had_items |= had_items;
        match run {
            Run::Paused => return Run::Paused,
            Run::Waiting => return Run::Waiting,
            Run::Ended(_) => {}
        }
        if let Some(next) = this.next.take() {
            match next(this.first.finish().map(|()| *this.had_items)) {
                Ok(second) => this.second.set(second),
                Err(error) => return Run::Ended(Err(error)),
            }
        }
        this.second
            .as_pin_mut()
            .map_or(Run::Ended(Ok(())), |second| second.poll_run(cx, credit, each))
    }

    fn backlog(&self) -> usize {
        self.first.backlog() + self.second.as_ref().map_or(0, B::backlog)
    }
}
