use crate::operator::prelude::*;
use futures_util::future::Either;
use std::collections::VecDeque;

type Node<S, I, E> = Pin<Box<Input<Either<S, I>, E>>>;

/// Emits each item, and then visits the source that `children` makes of it.
pub struct Expand<S, I, E, F> {
    /// The front is being read.
    frontier: VecDeque<Node<S, I, E>>,
    children: F,
    depth_first: bool,
}

impl<S, I, E, F> Expand<S, I, E, F> {
    pub fn new(root: S, children: F, depth_first: bool) -> Self {
        Self {
            frontier: [Box::pin(Input::new(Some(Either::Left(root))))].into(),
            children,
            depth_first,
        }
    }
}

impl<S, I, E, F> Unpin for Expand<S, I, E, F> {}

impl<T, E, S, I, F> Source for Expand<S, I, E, F>
where
    S: Source<Item = T, Error = E>,
    I: Source<Item = T, Error = E>,
    F: FnMut(&T) -> I,
{
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        while let Some(front) = this.frontier.front_mut() {
            let is_root = matches!(**front, Input::Live { source: Either::Left(_) });
            match front.as_mut().forward(cx, if is_root { credit } else { credit.for_inner() }) {
                Poll::Ready(Signal::Next(item, token)) => {
                    let children =
                        Box::pin(Input::new(Some(Either::Right((this.children)(&item)))));
                    match this.depth_first {
                        true => this.frontier.push_front(children),
                        false => this.frontier.push_back(children),
                    }
                    return Poll::Ready(Signal::Next(item, token));
                }
                Poll::Ready(Signal::Complete) => drop(this.frontier.pop_front()),
                Poll::Ready(error) => return Poll::Ready(error),
                Poll::Pending => {
                    // Depth first, the rest are ancestors, which have started. Otherwise none has.
                    let started = if this.depth_first { this.frontier.len() } else { 1 };
                    for ancestor in this.frontier.range_mut(1..started) {
                        ancestor.as_mut().poll_closed(cx, credit.for_inner(), 0);
                    }
                    return Poll::Pending;
                }
            }
            ready!(credit.spend(cx));
        }
        Poll::Ready(Signal::Complete)
    }

    fn backlog(&self) -> usize {
        self.frontier.iter().map(|input| input.backlog()).sum()
    }
}
