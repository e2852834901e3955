//! Many inner sources at once, whose items go out as they come.

use super::inners::{Inners, announce_stop};
use super::slots::keep_scanning;
use crate::engine::source::fixed::Silent;
use crate::operator::prelude::*;

pin_project! {
    /// Emits from up to `limit` inner sources, which take turns.
    pub struct Merge<S, E, F, I> {
        #[pin]
        outer: Input<S, E>,
        open: F,
        inners: Inners<I>,
        limit: usize,
        // Whether the inners are sources of new work, which a graceful stop must reach.
        intakes: bool,
        // Turns until the outer has its own.
        outer_in: usize,
        end: Option<Result<(), E>>,
    }
}

impl<S, E, F, I: Source> Merge<S, E, F, I> {
    pub fn new(source: Option<S>, limit: usize, open: F) -> Self {
        Self {
            outer: Input::new(source),
            open,
            inners: Inners::new(),
            limit,
            intakes: false,
            outer_in: 0,
            end: None,
        }
    }
}

impl<I: Source> Merge<Silent<I, I::Error>, I::Error, fn(I) -> I, I> {
    /// Merges sources that are all known from the start.
    pub fn all(sources: impl IntoIterator<Item = I>) -> Self {
        let mut merge =
            Self { intakes: true, ..Self::new(None, UNBOUNDED, std::convert::identity) };
        for source in sources {
            let index = merge.inners.add(source);
            merge.inners.turns.push(index);
        }
        merge
    }
}

impl<T, E, S, F, I> Merge<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> I,
    I: Source<Error = E>,
{
    #[inline]
    fn advance<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, I> {
        let this = self.project();
        let (mut outer, inners) = (this.outer, this.inners);
        let inner_credit = if *this.intakes { credit } else { credit.for_inner() };
        inners.collect(inner_credit);
        let mut outer_is_idle = false;
        for polled in 0.. {
            // The outer takes turns like an inner, so that neither side starves the other.
            let has_turns =
                if credit.is_open() { &inners.turns } else { &inners.unpolled }.len() > 0;
            let has_room = inners.slots.len() < *this.limit;
            let mut next = None;
            if outer.is_live() && !outer_is_idle && (!has_turns || *this.outer_in == 0) {
                *this.outer_in = inners.turns.len() + 1;
                let wanted = if credit.demand() == 0 {
                    0
                } else {
                    credit.demand().max(less(*this.limit, inners.slots.len()))
                };
                match outer.as_mut().pull(cx, credit, Ask::new(wanted, has_room)) {
                    Poll::Ready(Some(item)) => {
                        let slots = inners.slots.capacity();
                        next = Some(inners.add((this.open)(item)));
                        // Up to a limit, the first inners all start before any has a second turn.
                        if *this.limit != UNBOUNDED && inners.slots.capacity() > slots {
                            *this.outer_in = 0;
                        }
                    }
                    _ => outer_is_idle = has_room,
                }
            }
            if outer.has_failed() {
                return outer.poll_end();
            }
            *this.outer_in = this.outer_in.saturating_sub(1);
            let line = if credit.is_open() { &mut inners.turns } else { &mut inners.unpolled };
            let Some(index) = next.or_else(|| line.pop()) else { break };
            match inners.poll(index, inner_credit) {
                Poll::Pending if credit.is_open() => {}
                Poll::Pending => inners.turns.push(index),
                Poll::Ready(Signal::Complete) => {}
                Poll::Ready(signal) => {
                    inners.turns.push(index);
                    return Poll::Ready(signal);
                }
            }
            if !keep_scanning(cx, credit, polled) {
                return Poll::Pending;
            }
        }
        inners.compact();
        inners.slots.park(cx);
        if inners.slots.len() == 0 { outer.poll_end() } else { Poll::Pending }
    }
}

impl<T, E, S, F, I> Source for Merge<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> I,
    I: Source<Error = E>,
{
    type Item = I::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, {
            let unaware = if self.intakes { self.inners.unaware_of_stop(credit) } else { 0 };
            let end = (unaware > 0).then(|| {
                announce_stop(unaware, credit, |closed| self.as_mut().advance(cx, closed))
            });
            end.filter(Poll::is_ready).unwrap_or_else(|| self.as_mut().advance(cx, credit))
        })
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(I::Item) -> bool,
    ) -> Run<E> {
        loop {
            if let Some(run) = just_one(self.as_mut(), cx, credit, each) {
                return run;
            }
            let this = self.as_mut().project();
            if !this.outer.is_live() || this.inners.slots.len() == *this.limit {
                *this.outer_in = 0;
                let inner_credit = if *this.intakes { credit } else { credit.for_inner() };
                match this.inners.rounds(cx, inner_credit, each) {
                    Some(Run::Ended(end)) => *this.end = Some(end),
                    Some(run) => return run,
                    None => {}
                }
            }
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        let inners = this.inners.poll_cancel(cx, credit);
        ready!(this.outer.poll_cancel(cx, credit.after_cleanup(inners)));
        inners
    }

    forward!(outer: visit_deadlines);

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inners.backlog()
    }
}
