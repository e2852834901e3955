//! Operators with two inputs of different types.

use crate::operator::prelude::*;
use crate::operator::step::{Prepared, Step, Verdict};
use std::ops::ControlFlow;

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
        unused: usize,
    }
}

impl<A, B, E, J> Select<A, B, E, J> {
    pub fn new(left: Option<A>, right: B, join: J) -> Self {
        Self {
            left: Input::new(left),
            right: Input::new(Some(right)),
            join,
            right_next: false,
            unused: 0,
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
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let mut idle_sides = 0;
        while idle_sides < 2 {
            let shown = credit.widened(*this.unused);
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
                    return Poll::Ready(Signal::Next(item, token));
                }
                Poll::Ready(Signal::Next(None, _)) => {
                    *this.unused = this.unused.saturating_add(1);
                    idle_sides = 0;
                    ready!(credit.spend(cx));
                }
                Poll::Ready(Signal::Error(error)) => return Poll::Ready(Signal::Error(error)),
                _ if this.join.can_go_on(this.left.is_live(), this.right.is_live()) => {
                    idle_sides += 1
                }
                _ => return Poll::Ready(Signal::Complete),
            }
        }
        Poll::Pending
    }

    fn backlog(&self) -> usize {
        self.left.backlog() + self.right.backlog()
    }
}

#[inline]
fn map<T, U, E>(signal: Signal<'_, T, E>, f: impl FnOnce(T) -> U) -> Signal<'_, U, E> {
    match signal {
        Signal::Next(item, token) => Signal::Next(f(item), token),
        Signal::Error(error) => Signal::Error(error),
        Signal::Complete => Signal::Complete,
    }
}

/// Reads the next item of `input` into `head` under open credit. Says whether one is held.
#[inline]
pub fn peek<T, E>(
    input: Pin<&mut Input<impl Source<Item = T, Error = E>, E>>,
    head: &mut Option<T>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
) -> bool {
    if head.is_none()
        && let Poll::Ready(item) = input.pull(cx, credit, Ask::like(credit))
    {
        *head = item;
    }
    head.is_some()
}

pin_project! {
    pub struct Zip<A, B, E, T, U> {
        #[pin]
        left: Input<A, E>,
        #[pin]
        right: Input<B, E>,
        heads: (Option<T>, Option<U>),
    }
}

impl<A, B, E, T, U> Zip<A, B, E, T, U> {
    pub fn new(left: Option<A>, right: B) -> Self {
        Self { left: Input::new(left), right: Input::new(Some(right)), heads: (None, None) }
    }
}

impl<A, B, E, T, U> Source for Zip<A, B, E, T, U>
where
    A: Source<Item = T, Error = E>,
    B: Source<Item = U, Error = E>,
{
    type Item = (T, U);
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut left, mut right, (a, b)) = (this.left, this.right, this.heads);
        if !peek(left.as_mut(), a, cx, credit) && !left.is_live() {
            return left.poll_end();
        }
        if !peek(right.as_mut(), b, cx, credit) && !right.is_live() {
            return right.poll_end();
        }
        if let Some(token) = credit.token().filter(|_| a.is_some() && b.is_some())
            && let Some(pair) = a.take().zip(b.take())
        {
            if !left.is_live() {
                right.set(Input::Ended);
            } else if !right.is_live() {
                left.set(Input::Ended);
                if let Err(error) = right.finish() {
                    left.fail(error);
                }
            }
            return Poll::Ready(Signal::Next(pair, token));
        }
        if a.is_some() {
            left.poll_closed(cx, credit, less(credit.demand(), 1));
        }
        if b.is_some() {
            right.poll_closed(cx, credit, less(credit.demand(), 1));
        }
        Poll::Pending
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut((T, U)) -> bool,
    ) -> Run<E> {
        loop {
            // After a pair no head is held. All else is left to single polls.
            if let Some(run) = just_one(self.as_mut(), cx, credit, each) {
                return run;
            }
            let (mut this, mut right_cx) =
                (self.as_mut().project(), Context::from_waker(cx.waker()));
            let mut pair = inlined(
                #[inline(always)]
                |a| match this.right.as_mut().pull(&mut right_cx, credit, Ask::open(UNBOUNDED)) {
                    Poll::Ready(Some(b)) => each((a, b)),
                    _ => {
                        this.heads.0 = Some(a);
                        false
                    }
                },
            );
            if matches!(this.left.run(cx, credit, &mut pair), Run::Paused) && this.heads.0.is_none()
            {
                return Run::Paused;
            }
        }
    }

    fn backlog(&self) -> usize {
        let heads = usize::from(self.heads.0.is_some()) + usize::from(self.heads.1.is_some());
        heads + self.left.backlog() + self.right.backlog()
    }
}

/// Pairs each item with the newest of a side input, which stays open.
pub struct WithLatest<B, U, E> {
    side: Pin<Box<Input<B, E>>>,
    latest: Option<U>,
    started: bool,
    skipped: usize,
}

impl<B, U, E> WithLatest<B, U, E> {
    pub fn new(side: B) -> Self {
        Self { side: Box::pin(Input::new(Some(side))), latest: None, started: false, skipped: 0 }
    }
}

impl<T, U: Clone, E, B: Source<Item = U, Error = E>> Step<T, E> for WithLatest<B, U, E> {
    type Item = (T, U);
    type Error = E;

    fn prepare<'c>(&mut self, cx: &mut Context<'_>, credit: Credit<'c>) -> Prepared<'c, E> {
        self.started |= credit.demand() > 0;
        let ask = Ask::open(if self.started { UNBOUNDED } else { 0 });
        while let Poll::Ready(Some(item)) = self.side.as_mut().pull(cx, credit.for_inner(), ask) {
            self.latest = Some(item);
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        if self.side.has_failed() || !self.side.is_live() && self.latest.is_none() {
            return ControlFlow::Break(self.side.as_mut().finish());
        }
        ControlFlow::Continue(credit.widened(self.skipped))
    }

    fn item(&mut self, item: T) -> Verdict<(T, U), E> {
        self.skipped = self.skipped.saturating_add(self.latest.is_none().into());
        self.latest.clone().map(|latest| (item, latest)).into()
    }

    fn end(&mut self, end: Result<(), E>) -> Result<(), E> {
        end
    }
}
