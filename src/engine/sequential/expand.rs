use crate::core::shrink::{Shrink, pop_front};
use crate::engine::concurrent::slots::Slots;
use crate::operator::prelude::*;
use std::collections::VecDeque;

pin_project! {
    /// Emits each item, and then visits the source that `children` makes of it.
    pub struct Expand<S, I, E, F> {
        #[pin]
        root: Input<S, E>,
        nodes: Nodes<I, E>,
        // Breadth first: the sources whose turn has not come.
        waiting: VecDeque<I>,
        children: F,
        depth_first: bool,
        end: Option<Result<(), E>>,
    }
}

/// The sources that have started. The last is being read, and the others are its ancestors.
struct Nodes<I, E> {
    slots: Slots<Input<I, E>>,
    path: Vec<usize>,
    /// How many at the start of the path have had a closed poll since their last item.
    idle: usize,
}

impl<I: Source<Error = E>, E> Nodes<I, E> {
    fn push(&mut self, source: I) {
        self.path.push(self.slots.insert(Input::new(Some(source))));
    }

    fn pop(&mut self) {
        self.path.pop().inspect(|index| self.slots.remove(*index));
        self.path.shrink_after_burst();
        self.idle = self.idle.min(self.path.len().saturating_sub(1));
    }

    /// Polls those ancestors that need it, so that a deep path does not cost a scan for each wait.
    fn park(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        let Some((&last, ancestors)) = self.path.split_last() else { return };
        self.slots.wakes.collect();
        let mut unpolled = ancestors[std::mem::replace(&mut self.idle, ancestors.len())..].iter();
        while let Some(index) = unpolled.next().copied().or_else(|| self.slots.wakes.next_woken()) {
            let (slot, mut cx) = self.slots.get(index);
            if let Some(ancestor) = slot.as_pin_mut().filter(|_| index != last) {
                ancestor.poll_closed(&mut cx, credit, 0);
            }
        }
        if let Some(moved) = self.slots.compact() {
            self.path
                .iter_mut()
                .for_each(|index| *index = moved.partition_point(|old| old < index));
        }
        self.slots.park(cx);
    }
}

impl<S, I, E, F> Expand<S, I, E, F> {
    pub fn new(root: Option<S>, children: F, depth_first: bool) -> Self {
        let nodes = Nodes { slots: Slots::new(), path: Vec::new(), idle: 0 };
        let (root, waiting) = (Input::new(root), VecDeque::new());
        Self { root, nodes, waiting, children, depth_first, end: None }
    }
}

impl<T, E, S, I, F> Expand<S, I, E, F>
where
    S: Source<Item = T, Error = E>,
    I: Source<Item = T, Error = E>,
    F: FnMut(&T) -> I,
{
    fn advance<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, I> {
        let mut this = self.project();
        loop {
            let last =
                this.nodes.path.last().and_then(|last| this.nodes.slots.get(*last).0.as_pin_mut());
            let is_root = last.is_none();
            let polled = match last {
                Some(last) => last.forward(cx, credit.for_inner()),
                None => this.root.as_mut().forward(cx, credit),
            };
            match polled {
                Poll::Ready(Signal::Next(item, token)) => {
                    match ((this.children)(&item), *this.depth_first) {
                        (children, true) => this.nodes.push(children),
                        (children, false) => this.waiting.push_back(children),
                    }
                    return Poll::Ready(Signal::Next(item, token));
                }
                Poll::Ready(Signal::Complete) => this.nodes.pop(),
                Poll::Ready(error) => return Poll::Ready(error),
                Poll::Pending if is_root => return Poll::Pending,
                Poll::Pending => {
                    this.nodes.park(cx, credit.for_inner());
                    this.root.poll_closed(cx, credit, 0);
                    return Poll::Pending;
                }
            }
            match pop_front(this.waiting) {
                Some(next) => this.nodes.push(next),
                None if is_root => return Poll::Ready(Signal::Complete),
                None => {}
            }
            ready!(credit.spend(cx));
        }
    }
}

impl<T, E, S, I, F> Source for Expand<S, I, E, F>
where
    S: Source<Item = T, Error = E>,
    I: Source<Item = T, Error = E>,
    F: FnMut(&T) -> I,
{
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, self.as_mut().advance(cx, credit))
    }

    /// The deepest is first.
    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.waiting.clear();
        let mut deeper = Poll::Ready(());
        for &index in this.nodes.path.iter().rev() {
            let node = this.nodes.slots.get(index).0.as_pin_mut();
            if node
                .is_some_and(|node| node.poll_cancel(cx, credit.after_cleanup(deeper)).is_pending())
            {
                deeper = Poll::Pending;
            }
        }
        ready!(this.root.poll_cancel(cx, credit.after_cleanup(deeper)));
        deeper
    }

    /// A source whose turn has not come counts as one item.
    fn backlog(&self) -> usize {
        let started: usize = self.nodes.slots.tasks().map(Input::backlog).sum();
        self.root.backlog() + started + self.waiting.len()
    }

    forward!(root: visit_deadlines);
}
