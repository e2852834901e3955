//! Many sources in slots, of which only those that need it are polled.

use super::slots::Slots;
use crate::operator::prelude::*;
use std::collections::VecDeque;

/// Slot indices in arrival order, each at most once.
#[derive(Default)]
pub struct Line {
    order: VecDeque<usize>,
    queued: Vec<bool>,
}

impl Line {
    #[inline]
    pub fn len(&self) -> usize {
        self.order.len()
    }

    #[inline]
    pub fn push(&mut self, index: usize) {
        if index >= self.queued.len() {
            self.queued.resize(index + 1, false);
        }
        if !std::mem::replace(&mut self.queued[index], true) {
            self.order.push_back(index);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<usize> {
        self.order.pop_front().inspect(|index| self.queued[*index] = false)
    }
}

/// Inner sources in slots, with a record of which need a poll.
pub struct Inners<I> {
    pub slots: Slots<I>,
    /// Those that may have an item. A closed poll promises no wake, so they stay here through one.
    pub turns: Line,
    /// Those that were woken or have emitted, and so need a poll before the task may sleep.
    pub unpolled: Line,
    /// The demand, and the state of a graceful stop, that all have been shown.
    shown: (usize, StopStage),
    /// Those that were cancelled, while their clean-up runs.
    cancelled: Option<Box<Slots<I>>>,
    cleanup_waited: bool,
}

impl<I: Source> Inners<I> {
    pub fn new() -> Self {
        Self {
            slots: Slots::new(),
            turns: Line::default(),
            unpolled: Line::default(),
            shown: (0, StopStage::Running),
            cancelled: None,
            cleanup_waited: false,
        }
    }

    pub fn add(&mut self, inner: I) -> usize {
        let index = self.slots.insert(inner);
        self.unpolled.push(index);
        index
    }

    #[inline]
    pub fn line_up(&mut self, index: usize) {
        self.turns.push(index);
        self.unpolled.push(index);
    }

    /// How many inners have yet to hear of a graceful stop. See [`announce_stop`].
    #[inline]
    pub fn unaware_of_stop(&self, credit: Credit<'_>) -> usize {
        if credit.stage().is_draining() && !self.shown.1.is_draining() {
            self.slots.capacity()
        } else {
            0
        }
    }

    /// Lines up what was woken, or everything if the credit has changed by much. Telling each
    /// idle inner of every small rise in demand would cost a full scan per item.
    #[inline]
    pub fn collect(&mut self, credit: Credit<'_>) {
        if credit.demand().div_ceil(2) > self.shown.0 || credit.stage() != self.shown.1 {
            self.shown = (credit.demand(), credit.stage());
            (0..self.slots.capacity()).for_each(|index| self.line_up(index));
        }
        self.slots.wakes.collect();
        while let Some(index) = self.slots.wakes.next_woken() {
            self.line_up(index);
        }
    }

    #[inline]
    pub fn poll<'c>(&mut self, index: usize, credit: Credit<'c>) -> Polled<'c, I> {
        let polled = poll_slot(&mut self.slots, index, credit);
        if matches!(polled, Poll::Ready(Signal::Next(..))) {
            self.unpolled.push(index);
        }
        polled
    }

    /// Goes round the line while each has an item and no other is woken, moving nobody in line.
    #[inline(always)]
    pub fn rounds(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(I::Item) -> bool,
    ) -> Option<Run<I::Error>> {
        let (slots, line) = (&mut self.slots, &self.turns.order);
        let (mut turn, mut lapped, mut stopped) = (0, false, None);
        let next = || {
            if turn == line.len() {
                if slots.wakes.is_woken() {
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
        line.range(..if lapped { line.len() } else { turn })
            .for_each(|index| self.unpolled.push(*index));
        self.turns.order.rotate_left(turn);
        match stopped {
            None => run,
            Some(Poll::Ready(Signal::Error(error))) => Some(Run::Ended(Err(error))),
            Some(_) => self.turns.pop().and(None),
        }
    }

    /// Ends one inner early. `poll_cancelled` goes on with its clean-up.
    pub fn cancel(&mut self, index: usize, credit: Credit<'_>) {
        let (slot, mut cx) = self.slots.get(index);
        match slot.as_pin_mut().map(|inner| inner.poll_cancel(&mut cx, credit)) {
            Some(Poll::Pending) => self
                .slots
                .move_to(index, self.cancelled.get_or_insert_with(|| Box::new(Slots::new()))),
            _ => self.slots.remove(index),
        }
    }

    /// Is ready when no clean-up of a cancelled inner is left.
    #[inline]
    pub fn poll_cancelled(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let Some(cancelled) = &mut self.cancelled else { return Poll::Ready(()) };
        cancelled.wakes.collect();
        // Nothing wakes a clean-up that waited for its turn.
        let waited = std::mem::replace(&mut self.cleanup_waited, credit.cleanup_waits());
        let mut unwoken = 0..if waited { cancelled.capacity() } else { 0 };
        while let Some(index) = unwoken.next().or_else(|| cancelled.wakes.next_woken()) {
            let (slot, mut cx) = cancelled.get(index);
            if slot.as_pin_mut().is_some_and(|inner| inner.poll_cancel(&mut cx, credit).is_ready())
            {
                cancelled.remove(index);
            }
        }
        cancelled.park(cx);
        self.cancelled.take_if(|cancelled| cancelled.len() == 0);
        if self.cancelled.is_none() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn poll_cancel(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        if self.slots.len() > 0 {
            (0..self.slots.capacity()).for_each(|index| self.cancel(index, credit));
        }
        self.poll_cancelled(cx, credit)
    }

    /// Frees the slots of a burst. Gives the old index of each inner that is left.
    #[inline]
    pub fn compact(&mut self) -> Option<Vec<usize>> {
        self.slots.compact().inspect(|_| (self.turns, self.unpolled) = Default::default())
    }

    pub fn backlog(&self) -> usize {
        self.slots.tasks().map(I::backlog).sum()
    }
}

/// Gives `inners` a closed poll, with budget for them all. Each must hear of a graceful stop before
/// any has a second turn, as the readers of a hub stop together only then.
#[cold]
pub fn announce_stop<'c, R>(
    inners: usize,
    credit: Credit<'c>,
    poll: impl FnOnce(Credit<'c>) -> R,
) -> R {
    let left = &credit.budget().left;
    let before = left.replace(left.get().max(0) + 4 * inners as isize);
    let polled = poll(credit.closed());
    left.set(before.min(left.get()));
    polled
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
