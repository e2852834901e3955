use crate::operator::input::emit_held;
use crate::operator::prelude::*;

pin_project! {
    /// The first item, once the input's clean-up has finished: whoever has a mono's value is done.
    pub struct First<S, T, E> {
        #[pin]
        input: Input<S, E>,
        held: Option<T>,
    }
}

impl<S, T, E> First<S, T, E> {
    #[inline]
    pub fn new(source: Option<S>) -> Self {
        Self { input: Input::new(source), held: None }
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for First<S, T, E> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if this.held.is_none() {
            match ready!(
                this.input.as_mut().forward(cx, credit.with_demand(credit.demand().min(1)))
            ) {
                Signal::Next(item, _) => *this.held = Some(item),
                end => return Poll::Ready(end),
            }
        }
        ready!(this.input.poll_cancel(cx, credit));
        emit_held(this.held, credit).map_or(Poll::Pending, Poll::Ready)
    }

    fn backlog(&self) -> usize {
        usize::from(self.held.is_some()) + self.input.backlog()
    }

    forward!(input: poll_cancel, visit_deadlines);
}
