//! Many inner sources at once.

use super::slots::{Slots, keep_scanning};
use crate::engine::source::simple::Silent;
use crate::operator::prelude::*;
use std::collections::VecDeque;

/// Slot indices in arrival order, each at most once.
#[derive(Default)]
struct Line {
    order: VecDeque<usize>,
    queued: Vec<bool>,
}

impl Line {
    #[inline]
    fn push(&mut self, index: usize) {
        if index >= self.queued.len() {
            self.queued.resize(index + 1, false);
        }
        if !std::mem::replace(&mut self.queued[index], true) {
            self.order.push_back(index);
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<usize> {
        self.order.pop_front().inspect(|index| self.queued[*index] = false)
    }
}

/// Inner sources in slots, with a record of which need a poll.
pub struct Inners<I> {
    slots: Slots<I>,
    /// Those that may have an item. A closed poll promises no wake, so they stay here through one.
    turns: Line,
    /// Those that were woken or have emitted, and so need a poll before the task may sleep.
    unsettled: Line,
    /// The demand, and the state of a graceful stop, that all have been shown.
    shown: (usize, bool),
}

impl<I: Source> Inners<I> {
    fn new() -> Self {
        Self {
            slots: Slots::new(),
            turns: Line::default(),
            unsettled: Line::default(),
            shown: (0, false),
        }
    }

    fn add(&mut self, inner: I) -> usize {
        let index = self.slots.occupy();
        self.slots.get(index).0.set(Some(inner));
        self.unsettled.push(index);
        index
    }

    /// Lines up what was woken, or everything if the credit has changed by much. Telling each
    /// idle inner of every small rise in demand would cost a full scan per item.
    #[inline]
    fn collect(&mut self, credit: Credit<'_>) {
        let mut line_up = |index| {
            self.turns.push(index);
            self.unsettled.push(index);
        };
        if credit.demand().div_ceil(2) > self.shown.0 || credit.is_draining() != self.shown.1 {
            self.shown = (credit.demand(), credit.is_draining());
            (0..self.slots.capacity()).for_each(&mut line_up);
        }
        self.slots.collect();
        std::iter::from_fn(|| self.slots.next_woken()).for_each(line_up);
    }

    #[inline]
    fn poll<'c>(&mut self, index: usize, credit: Credit<'c>) -> Polled<'c, I> {
        let polled = poll_slot(&mut self.slots, index, credit);
        if matches!(polled, Poll::Ready(Signal::Next(..))) {
            self.unsettled.push(index);
        }
        polled
    }

    /// Goes round the line while each has an item and no other is woken, moving nobody in line.
    #[inline(always)]
    fn rounds(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(I::Item) -> bool,
    ) -> Option<Run<I::Error>> {
        let (slots, line) = (&mut self.slots, &*self.turns.order.make_contiguous());
        let (mut turn, mut lapped, mut stopped) = (0, false, None);
        let next = || {
            if turn == line.len() {
                if slots.is_woken() {
                    return None;
                }
                (turn, lapped) = (0, true);
            }
            match poll_slot(slots, *line.get(turn)?, credit) {
                Poll::Ready(Signal::Next(item, _)) => {
                    turn += 1;
                    Some(item)
                }
                other => {
                    stopped = Some(other);
                    None
                }
            }
        };
        let run = at_hand(next, cx, credit, each);
        line[..if lapped { line.len() } else { turn }]
            .iter()
            .for_each(|index| self.unsettled.push(*index));
        self.turns.order.rotate_left(turn);
        match stopped {
            None => run,
            Some(Poll::Ready(Signal::Error(error))) => Some(Run::Ended(Err(error))),
            Some(_) => self.turns.pop().and(None),
        }
    }

    fn backlog(&self) -> usize {
        self.slots.tasks().map(I::backlog).sum()
    }
}

/// Polls one inner, and frees its slot if it has ended. An empty slot is `Pending`.
#[inline(always)]
fn poll_slot<'c, I: Source>(
    slots: &mut Slots<I>,
    index: usize,
    credit: Credit<'c>,
) -> Polled<'c, I> {
    let (slot, mut cx) = slots.get(index);
    let Some(inner) = slot.as_pin_mut() else { return Poll::Pending };
    let signal = ready!(inner.poll_signal(&mut cx, credit));
    if !matches!(signal, Signal::Next(..)) {
        slots.remove(index);
    }
    Poll::Ready(signal)
}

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
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut outer, inners) = (this.outer, this.inners);
        let inner_credit = if *this.intakes { credit } else { credit.for_inner() };
        inners.collect(inner_credit);
        let mut outer_is_idle = false;
        for polled in 0.. {
            // The outer takes turns like an inner, so that neither side starves the other.
            let has_turns =
                !if credit.is_open() { &inners.turns } else { &inners.unsettled }.order.is_empty();
            let has_room = inners.slots.len() < *this.limit;
            let mut next = None;
            if outer.is_live() && !outer_is_idle && (!has_turns || *this.outer_in == 0) {
                *this.outer_in = inners.turns.order.len() + 1;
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
            let line = if credit.is_open() { &mut inners.turns } else { &mut inners.unsettled };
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
        inners.slots.park(cx);
        if inners.slots.len() == 0 { outer.poll_end() } else { Poll::Pending }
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
                if let Some(run) = this.inners.rounds(cx, inner_credit, each) {
                    return run;
                }
            }
        }
    }

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inners.backlog()
    }
}

pin_project! {
    /// Runs up to `limit` inner sources and emits from the oldest. The others see closed credit,
    /// so each must do its own reading ahead.
    pub struct MergeOrdered<S, E, F, I> {
        #[pin]
        outer: Input<S, E>,
        open: F,
        inners: Inners<I>,
        // Slots, oldest first. `None` is an inner that completed while it waited.
        order: VecDeque<Option<usize>>,
        // For each slot, the number of its inner, and the number of the one at the front.
        numbers: Vec<u64>,
        front: u64,
        limit: usize,
    }
}

impl<S, E, F, I: Source> MergeOrdered<S, E, F, I> {
    pub fn new(source: Option<S>, limit: usize, open: F) -> Self {
        let (outer, inners) = (Input::new(source), Inners::new());
        Self { outer, open, inners, order: VecDeque::new(), numbers: Vec::new(), front: 0, limit }
    }
}

impl<T, E, S, F, I> Source for MergeOrdered<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> I,
    I: Source<Error = E>,
{
    type Item = I::Item;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut outer, inners, order) = (this.outer, this.inners, this.order);
        inners.collect(credit.for_inner());
        let mut front_is_idle = false;
        for polled in 0.. {
            let (index, shown) = match order.front() {
                Some(None) => {
                    order.pop_front();
                    *this.front += 1;
                    continue;
                }
                // The front goes first, except once after each of its items.
                Some(Some(front))
                    if !front_is_idle && (polled > 0 || inners.unsettled.order.len() < 2) =>
                {
                    (*front, credit)
                }
                _ => match inners.unsettled.pop() {
                    Some(index) => (index, credit.closed()),
                    None => {
                        let room = less(*this.limit, order.len());
                        let wanted =
                            if credit.demand() == 0 { 0 } else { credit.demand().max(room) };
                        let Poll::Ready(Some(item)) =
                            outer.as_mut().pull(cx, credit, Ask::new(wanted, room > 0))
                        else {
                            break;
                        };
                        let index = inners.add((this.open)(item));
                        this.numbers.resize(inners.slots.capacity(), 0);
                        this.numbers[index] = *this.front + order.len() as u64;
                        order.push_back(Some(index));
                        ready!(credit.spend(cx));
                        continue;
                    }
                },
            };
            let place = this.numbers[index].wrapping_sub(*this.front) as usize;
            match inners.poll(index, shown.for_inner()) {
                Poll::Pending => front_is_idle |= place == 0 && shown.is_open() == credit.is_open(),
                Poll::Ready(Signal::Complete) => {
                    order[place] = None;
                    front_is_idle &= place > 0;
                }
                Poll::Ready(Signal::Error(error)) => {
                    order.drain(place..).flatten().for_each(|later| inners.slots.remove(later));
                    outer.as_mut().fail(error);
                }
                next => return next,
            }
            if !keep_scanning(cx, credit, polled) {
                return Poll::Pending;
            }
        }
        inners.slots.park(cx);
        if order.is_empty() { outer.poll_end() } else { Poll::Pending }
    }

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inners.backlog()
    }
}
