//! Operators that look at the next item of each of many inputs.

use super::zip::{counts_leftovers, stage_of};
use crate::engine::concurrent::inners::{Inners, announce_stop};
use crate::engine::concurrent::slots::keep_scanning;
use crate::operator::prelude::*;
use std::cmp::Ordering;

/// How output is made from the heads, which are the next item of each input.
pub trait Choose<T> {
    type Item;

    /// Whether the first input to run out ends the whole.
    const NEEDS_ALL: bool;

    /// Whether the first input to have an item is the only one from then on.
    const IS_RACE: bool = false;

    /// Whether it needs one item of each input for each of its own.
    const IS_ZIP: bool = false;

    /// The input at `index` has a new head.
    fn arrived(&mut self, _index: usize, _heads: &[Option<T>]) {}

    /// Takes an output, now that each input that has not run out has a head. It lines up in `taken`
    /// the inputs whose heads it took.
    fn choose(&mut self, heads: &mut [Option<T>], taken: impl FnMut(usize)) -> Option<Self::Item>;
}

pin_project! {
    pub struct CombineMany<I, T, E, C> {
        // An input keeps the index that it was given.
        inputs: Inners<I>,
        heads: Vec<Option<T>>,
        // The ends that wait behind a head.
        ends: Vec<Option<Result<(), E>>>,
        // Asked at the start, as a head may outlive its input.
        accepts_nothing: Vec<bool>,
        // Whether a graceful stop is what ends it.
        cut_short: Vec<bool>,
        // How many inputs have no head and have not run out.
        missing: usize,
        chooser: C,
        has_leftovers: bool,
        end: Option<Result<(), E>>,
    }
}

impl<T, E, I: Source<Item = T, Error = E>, C: Choose<T>> CombineMany<I, T, E, C> {
    pub fn new(sources: impl IntoIterator<Item = I>, chooser: C) -> Self {
        let mut inputs = Inners::new();
        for source in sources {
            let index = inputs.add(source);
            inputs.turns.push(index);
        }
        let missing = inputs.slots.len();
        let (heads, ends) = (0..missing).map(|_| (None, None)).unzip();
        let accepts_nothing = inputs.slots.tasks().map(I::accepts_nothing).collect();
        Self {
            inputs,
            heads,
            ends,
            accepts_nothing,
            cut_short: vec![false; missing],
            missing,
            chooser,
            has_leftovers: false,
            end: None,
        }
    }

    /// How many accepted items the input at `index` has, or `None` if it accepts nothing.
    fn accepted(&self, index: usize) -> Option<usize> {
        let (input, head) =
            (self.inputs.slots.task(index), usize::from(self.heads[index].is_some()));
        (!self.accepts_nothing[index] && !input.is_some_and(I::accepts_nothing))
            .then(|| head + input.map_or(0, I::backlog))
    }

    fn advance<'c>(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, C::Item, E>> {
        self.inputs.collect(credit);
        if self.has_leftovers {
            return self.poll_leftovers(cx, credit).map(Signal::from);
        }
        let is_stopping = C::IS_ZIP && credit.stage().is_draining();
        let most = is_stopping
            .then(|| (0..self.heads.len()).map(|index| self.accepted(index)).max())
            .flatten()
            .flatten();
        if is_stopping {
            // Whether an input that accepts nothing is needed changes with each row.
            (0..self.heads.len()).for_each(|index| self.inputs.line_up(index));
        }
        for polled in 0.. {
            if let Some(token) = credit.token().filter(|_| self.missing == 0) {
                let taken = |index| {
                    self.inputs.line_up(index);
                    self.missing += 1;
                };
                if let Some(item) = self.chooser.choose(&mut self.heads, taken) {
                    return Poll::Ready(Signal::Next(item, token));
                }
            }
            let turn = if credit.is_open() { self.inputs.turns.pop() } else { None };
            let Some(index) = turn.or_else(|| self.inputs.unpolled.pop()) else { break };
            let has_head = self.heads[index].is_some();
            // A closed poll must not replace an open one, and an input with a head is closed.
            if credit.is_open() && has_head == turn.is_some() {
                continue;
            }
            let shown = if has_head {
                credit.with_demand(less(credit.demand(), 1)).closed()
            } else {
                credit
            };
            let shown =
                if is_stopping { stage_of(shown, self.accepted(index), most) } else { shown };
            let (answer, is_cut) =
                credit.notices(Mark::CutShort, || self.inputs.poll(index, shown));
            self.cut_short[index] |= is_cut;
            match answer.into_end() {
                Ok(end) => self.ends[index] = Some(end),
                Err(Poll::Ready(Signal::Next(item, _))) => {
                    self.arrive(index, item, credit);
                    credit.charge((self.missing > 0).into());
                    continue;
                }
                Err(_) if credit.is_open() => {}
                Err(_) => self.inputs.turns.push(index),
            }
            if let Some(end) = self.ends[index].take_if(|_| !has_head) {
                if C::IS_ZIP && counts_leftovers(&end, credit) {
                    self.has_leftovers = true;
                    (0..self.heads.len()).for_each(|index| self.inputs.line_up(index));
                    return self.poll_leftovers(cx, credit).map(Signal::from);
                }
                // An input that a stop has ended does not win over one with accepted items.
                let others_may_win = C::IS_RACE && self.cut_short[index] && self.missing > 1;
                if C::NEEDS_ALL && !others_may_win || end.is_err() {
                    return Poll::Ready(end.into());
                }
                self.missing -= 1;
            }
            if self.missing > 0 && !keep_scanning(cx, credit, polled) {
                return Poll::Pending;
            }
        }
        self.inputs.slots.park(cx);
        let _losers = self.inputs.poll_cancelled(cx, credit);
        let is_over = self.missing == 0
            && (credit.is_open()
                || self.inputs.slots.len() == 0 && self.heads.iter().all(Option::is_none));
        if is_over { Poll::Ready(Signal::Complete) } else { Poll::Pending }
    }

    fn arrive(&mut self, index: usize, item: T, credit: Credit<'_>) {
        self.heads[index] = Some(item);
        self.chooser.arrived(index, &self.heads);
        self.missing -= 1;
        if C::IS_RACE && self.missing > 0 {
            (0..self.heads.len())
                .filter(|other| *other != index)
                .for_each(|other| self.inputs.cancel(other, credit));
            self.missing = 0;
        }
    }

    /// Reads all that the inputs have accepted, and counts it as abandoned.
    fn poll_leftovers(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<Result<(), E>> {
        while let Some(index) = self.inputs.turns.pop() {
            if self.accepted(index).is_none() {
                self.inputs.cancel(index, credit);
                continue;
            }
            credit.report_abandoned(self.heads[index].take().is_some().into());
            match self.inputs.poll(index, credit.at_stage(StopStage::Draining).for_run()) {
                Poll::Ready(Signal::Next(item, _)) => {
                    self.heads[index] = Some(item);
                    self.inputs.turns.push(index);
                }
                Poll::Ready(Signal::Error(error)) => return Poll::Ready(Err(error)),
                _ => {}
            }
            ready!(credit.spend(cx));
        }
        self.inputs.slots.park(cx);
        if self.inputs.slots.len() == 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}

impl<T, E, I: Source<Item = T, Error = E>, C: Choose<T>> Source for CombineMany<I, T, E, C> {
    type Item = C::Item;
    type Error = E;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, {
            let (unaware, this) = (self.inputs.unaware_of_stop(credit), self.as_mut().get_mut());
            let end = (unaware > 0)
                .then(|| announce_stop(unaware, credit, |closed| this.advance(cx, closed)));
            end.filter(Poll::is_ready).unwrap_or_else(|| this.advance(cx, credit))
        })
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.heads.clear();
        this.inputs.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        (0..self.heads.len()).filter_map(|index| self.accepted(index)).sum()
    }
}

/// One item of each input.
pub struct Row;

impl<T> Choose<T> for Row {
    type Item = Vec<T>;
    const NEEDS_ALL: bool = true;
    const IS_ZIP: bool = true;

    fn choose(&mut self, heads: &mut [Option<T>], taken: impl FnMut(usize)) -> Option<Vec<T>> {
        (0..heads.len()).for_each(taken);
        (!heads.is_empty()).then(|| heads.iter_mut().filter_map(Option::take).collect())
    }
}

/// The least head. Of equals, that of the first input.
pub struct Least<F> {
    compare: F,
    /// A binary heap of the inputs that have a head. That of `std` cannot take a closure.
    heap: Vec<usize>,
}

impl<F> Least<F> {
    pub fn new(compare: F) -> Self {
        Self { compare, heap: Vec::new() }
    }

    /// Whether the head at place `a` of the heap comes before that at `b`.
    fn precedes<T>(&mut self, heads: &[Option<T>], a: usize, b: usize) -> bool
    where
        F: FnMut(&T, &T) -> Ordering,
    {
        let (a, b) = (self.heap[a], self.heap[b]);
        heads[a]
            .as_ref()
            .zip(heads[b].as_ref())
            .is_some_and(|(x, y)| (self.compare)(x, y).then(a.cmp(&b)).is_lt())
    }

    fn sift_up<T>(&mut self, heads: &[Option<T>], mut place: usize)
    where
        F: FnMut(&T, &T) -> Ordering,
    {
        while place > 0 && self.precedes(heads, place, (place - 1) / 2) {
            self.heap.swap(place, (place - 1) / 2);
            place = (place - 1) / 2;
        }
    }
}

impl<T, F: FnMut(&T, &T) -> Ordering> Choose<T> for Least<F> {
    type Item = T;
    const NEEDS_ALL: bool = false;

    fn arrived(&mut self, index: usize, heads: &[Option<T>]) {
        self.heap.push(index);
        self.sift_up(heads, self.heap.len() - 1);
    }

    fn choose(&mut self, heads: &mut [Option<T>], mut taken: impl FnMut(usize)) -> Option<T> {
        let least = *self.heap.first()?;
        self.heap.swap_remove(0);
        // Down to a leaf and then up again takes one comparison for each level, and not two.
        let mut place = 0;
        while 2 * place + 1 < self.heap.len() {
            let left = 2 * place + 1;
            let child = left
                + usize::from(left + 1 < self.heap.len() && self.precedes(heads, left + 1, left));
            self.heap.swap(place, child);
            place = child;
        }
        self.sift_up(heads, place);
        taken(least);
        heads[least].take()
    }
}

/// The input that is first with an item.
#[derive(Default)]
pub struct Winner(usize);

impl<T> Choose<T> for Winner {
    type Item = T;
    const NEEDS_ALL: bool = true;
    const IS_RACE: bool = true;

    fn arrived(&mut self, index: usize, _: &[Option<T>]) {
        self.0 = index;
    }

    fn choose(&mut self, heads: &mut [Option<T>], mut taken: impl FnMut(usize)) -> Option<T> {
        heads.get_mut(self.0)?.take().inspect(|_| taken(self.0))
    }
}
