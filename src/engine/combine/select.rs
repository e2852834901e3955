//! Two inputs whose items are used as they come.

use super::zip::abandon_rest;
use crate::operator::prelude::*;

/// What to make of items that come from either side in any order.
pub trait Join<A, B> {
    type Item;

    fn left(&mut self, item: A) -> Option<Self::Item>;

    fn right(&mut self, item: B) -> Option<Self::Item>;

    /// Whether more output is possible, given which sides are still live.
    fn can_go_on(&self, left: bool, right: bool) -> bool;
}

pub struct Interleave;

impl<T> Join<T, T> for Interleave {
    type Item = T;

    #[inline]
    fn left(&mut self, item: T) -> Option<T> {
        Some(item)
    }

    #[inline]
    fn right(&mut self, item: T) -> Option<T> {
        Some(item)
    }

    #[inline]
    fn can_go_on(&self, left: bool, right: bool) -> bool {
        left || right
    }
}

pub struct Latest<A, B>(pub Option<A>, pub Option<B>);

impl<A: Clone, B: Clone> Join<A, B> for Latest<A, B> {
    type Item = (A, B);

    fn left(&mut self, item: A) -> Option<(A, B)> {
        let left = self.0.insert(item);
        self.1.clone().map(|right| (left.clone(), right))
    }

    fn right(&mut self, item: B) -> Option<(A, B)> {
        let right = self.1.insert(item);
        self.0.clone().map(|left| (left, right.clone()))
    }

    fn can_go_on(&self, left: bool, right: bool) -> bool {
        match (left, right) {
            (true, true) => true,
            (true, false) => self.1.is_some(),
            (false, true) => self.0.is_some(),
            (false, false) => false,
        }
    }
}

pin_project! {
    /// Polls two inputs in turn.
    pub struct Select<A, B, E, J> {
        #[pin]
        left: Input<A, E>,
        #[pin]
        right: Input<B, E>,
        join: J,
        right_next: bool,
        widening: Widening,
        end: Option<Result<(), E>>,
    }
}

impl<A, B, E, J> Select<A, B, E, J> {
    pub fn new(left: Option<A>, right: B, join: J) -> Self {
        Self {
            left: Input::new(left),
            right: Input::new(Some(right)),
            join,
            right_next: false,
            widening: Widening::default(),
            end: None,
        }
    }
}

impl<E, A, B, J> Select<A, B, E, J>
where
    A: Source<Error = E>,
    B: Source<Error = E>,
    J: Join<A::Item, B::Item>,
{
    #[inline]
    fn advance<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, J::Item, E>> {
        let mut this = self.project();
        let mut idle_sides = 0;
        while this.join.can_go_on(this.left.is_live(), this.right.is_live()) {
            if idle_sides == 2 {
                return Poll::Pending;
            }
            let shown = this.widening.apply(credit);
            *this.right_next = !*this.right_next;
            let polled = match *this.right_next {
                true => {
                    this.left.as_mut().forward(cx, shown).map(|s| map(s, |x| this.join.left(x)))
                }
                false => {
                    this.right.as_mut().forward(cx, shown).map(|s| map(s, |x| this.join.right(x)))
                }
            };
            match polled {
                Poll::Ready(Signal::Next(Some(item), token)) => {
                    this.widening.emitted();
                    return Poll::Ready(Signal::Next(item, token));
                }
                Poll::Ready(Signal::Next(None, _)) => {
                    this.widening.dropped();
                    idle_sides = 0;
                    ready!(credit.spend(cx));
                }
                Poll::Ready(Signal::Error(error)) => return Poll::Ready(Signal::Error(error)),
                _ => idle_sides += 1,
            }
        }
        if !credit.stage().is_draining() {
            return Poll::Ready(Signal::Complete);
        }
        // One side has ended with no value, so what the other has accepted cannot be delivered.
        match ready!(abandon_rest(this.left, cx, credit)) {
            Ok(()) => abandon_rest(this.right, cx, credit).map(Signal::from),
            Err(error) => Poll::Ready(Signal::Error(error)),
        }
    }
}

impl<E, A, B, J> Source for Select<A, B, E, J>
where
    A: Source<Error = E>,
    B: Source<Error = E>,
    J: Join<A::Item, B::Item>,
{
    type Item = J::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, self.as_mut().advance(cx, credit))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        let left = this.left.poll_cancel(cx, credit);
        ready!(this.right.poll_cancel(cx, credit));
        left
    }

    fn backlog(&self) -> usize {
        self.left.backlog() + self.right.backlog()
    }
}

pin_project! {
    /// Ends a merge at its first `None`, which stands for an input that had no item. Under a
    /// graceful stop, what the others have accepted is then read and counted as abandoned.
    pub struct UntilEmpty<S, E> {
        #[pin]
        input: Input<S, E>,
        has_leftovers: bool,
    }
}

impl<S, E> UntilEmpty<S, E> {
    pub fn new(source: S) -> Self {
        Self { input: Input::new(Some(source)), has_leftovers: false }
    }
}

impl<T, E, S: Source<Item = Option<T>, Error = E>> Source for UntilEmpty<S, E> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if !*this.has_leftovers {
            match ready!(this.input.as_mut().pull(cx, credit, Ask::like(credit)))
                .zip(credit.token())
            {
                Some((Some(item), token)) => return Poll::Ready(Signal::Next(item, token)),
                _ if credit.stage().is_draining() => *this.has_leftovers = true,
                _ => this.input.as_mut().cancel(cx, credit),
            }
        }
        while let Some(item) = ready!(this.input.as_mut().pull(cx, credit, Ask::open(UNBOUNDED))) {
            credit.report_abandoned(item.is_some().into());
            ready!(credit.spend(cx));
        }
        this.input.poll_end()
    }

    forward!(input: poll_cancel, backlog);
}

#[inline]
fn map<T, U, E>(signal: Signal<'_, T, E>, f: impl FnOnce(T) -> U) -> Signal<'_, U, E> {
    match signal {
        Signal::Next(item, token) => Signal::Next(f(item), token),
        Signal::Error(error) => Signal::Error(error),
        Signal::Complete => Signal::Complete,
    }
}
