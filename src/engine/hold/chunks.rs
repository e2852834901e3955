//! Holders that put items into vectors.

use crate::operator::hold::Holder;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Instant};
use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

/// The demand for items behind a demand for batches of `size`, when `held` are already here.
#[inline]
fn items_wanted(credit: Credit<'_>, size: usize, held: usize) -> usize {
    less(credit.demand().saturating_mul(size), held)
}

/// Up to `size` items.
pub struct Chunk<T> {
    items: Vec<T>,
    size: usize,
}

impl<T> Chunk<T> {
    pub fn new(size: usize) -> Self {
        Self { items: Vec::new(), size }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.items.len() >= self.size
    }
}

impl<T, E> Holder<T, E> for Chunk<T> {
    type Item = Vec<T>;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    #[inline]
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::new(items_wanted(credit, self.size, self.items.len()), credit.is_open())
    }

    #[inline]
    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        self.items.push(item);
        Ok(())
    }

    #[inline]
    fn release(&mut self, due: bool) -> Option<Vec<T>> {
        (self.is_full() || due && !self.items.is_empty()).then(|| {
            // Sized by the last chunk, so that memory follows use and a steady flow allocates once.
            let next = Vec::with_capacity(self.items.len());
            mem::replace(&mut self.items, next)
        })
    }

    fn held(&self) -> usize {
        self.items.len()
    }
}

/// How long `ready_chunks` goes on filling a chunk from an input that is slow but never idle.
const READY_WAIT: Duration = Duration::from_millis(10);

/// A chunk that is also due `wait` after its first item, or with no `wait` when the input is idle.
pub struct TimedChunk<T> {
    chunk: Chunk<T>,
    wait: Option<Duration>,
    since: Option<Instant>,
    /// The length at which the chunk goes out: its size, or 1 once it is due.
    threshold: usize,
    seen: usize,
    /// How many portions of the budget in a row have brought no item.
    fruitless: u8,
    alarm: Alarm,
}

impl<T> TimedChunk<T> {
    pub fn new(size: usize, wait: Option<Duration>) -> Self {
        Self {
            chunk: Chunk::new(size),
            wait,
            since: None,
            threshold: size,
            seen: 0,
            fruitless: 0,
            alarm: Alarm::default(),
        }
    }
}

impl<T, E> Holder<T, E> for TimedChunk<T> {
    type Item = Vec<T>;
    const KEEPS_UP: bool = true;

    /// The next chunk fills while the consumer is busy with the last.
    #[inline]
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::new(
            items_wanted(credit, self.chunk.size, self.chunk.items.len()),
            !self.chunk.is_full(),
        )
    }

    #[inline]
    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E> {
        self.chunk.accept(item, credit)
    }

    #[inline]
    fn release(&mut self, ended: bool) -> Option<Vec<T>> {
        if self.chunk.items.len() < self.threshold && !ended {
            return None;
        }
        (self.since, self.threshold, self.seen) = (None, self.chunk.size, 0);
        Holder::<T, E>::release(&mut self.chunk, true)
    }

    /// The clock is first read here, in the poll of the chunk's first item, so that a chunk that
    /// fills at once costs no timer.
    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        if self.chunk.items.is_empty() || self.chunk.is_full() {
            return;
        }
        // A spent budget is no idle input.
        let is_idle = !credit.is_spent();
        let due = match self.wait {
            Some(_) if is_idle && credit.stage().is_draining() => true,
            Some(wait) => self.alarm.poll_wait(cx, &mut self.since, wait).is_ready(),
            None if is_idle => true,
            None => {
                let now = self.alarm.now();
                // An input that works and works with nothing to show is as good as idle.
                let has_grown = mem::replace(&mut self.seen, self.chunk.items.len()) != self.seen;
                self.fruitless = if has_grown { 0 } else { self.fruitless.saturating_add(1) };
                self.fruitless > 3 || now - *self.since.get_or_insert(now) >= READY_WAIT
            }
        };
        // Under closed credit the chunk stays open, to be topped up when credit comes.
        self.threshold = if due && credit.is_open() { 1 } else { self.chunk.size };
    }

    fn held(&self) -> usize {
        self.chunk.items.len()
    }
}

/// A timed chunk that is also full at a weight.
pub struct WeighedChunk<T, F> {
    timed: TimedChunk<T>,
    weigh: F,
    weight: usize,
    max_weight: usize,
    /// The item that did not fit, its weight, and when it came. It starts the next chunk.
    next: Option<(T, usize, Instant)>,
}

impl<T, F> WeighedChunk<T, F> {
    pub fn new(timed: TimedChunk<T>, max_weight: usize, weigh: F) -> Self {
        Self { timed, weigh, weight: 0, max_weight, next: None }
    }

    fn is_heavy(&self) -> bool {
        self.next.is_some() || self.weight >= self.max_weight
    }
}

impl<T, E, F: FnMut(&T) -> usize> Holder<T, E> for WeighedChunk<T, F> {
    type Item = Vec<T>;
    const KEEPS_UP: bool = true;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        let ask = Holder::<T, E>::ask(&mut self.timed, credit);
        Ask::new(ask.demand(), ask.is_open() && !self.is_heavy())
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        let (weight, items) = ((self.weigh)(&item), &mut self.timed.chunk.items);
        if items.is_empty() || weight <= self.max_weight - self.weight {
            self.weight += weight;
            items.push(item);
        } else {
            self.next = Some((item, weight, self.timed.alarm.now()));
        }
        Ok(())
    }

    fn release(&mut self, ended: bool) -> Option<Vec<T>> {
        let is_due = ended || self.is_heavy();
        let chunk = Holder::<T, E>::release(&mut self.timed, is_due)?;
        self.weight = 0;
        if let Some((item, weight, since)) = self.next.take() {
            (self.weight, self.timed.since) = (weight, Some(since));
            self.timed.chunk.items.push(item);
        }
        Some(chunk)
    }

    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        Holder::<T, E>::idle(&mut self.timed, cx, credit);
    }

    fn held(&self) -> usize {
        self.timed.chunk.items.len() + usize::from(self.next.is_some())
    }
}

/// Where a chunk ends, relative to the item just seen.
#[derive(Default)]
pub struct Cut {
    pub before: bool,
    pub after: bool,
}

/// Chunks whose ends a closure chooses. It sees the open chunk and the next item.
pub struct Split<T, F> {
    open: Vec<T>,
    closed: VecDeque<Vec<T>>,
    cut: F,
    widening: Widening,
}

impl<T, F> Split<T, F> {
    pub fn new(cut: F) -> Self {
        Self { open: Vec::new(), closed: VecDeque::new(), cut, widening: Widening::default() }
    }

    fn close(&mut self) {
        if !self.open.is_empty() {
            self.closed.push_back(mem::take(&mut self.open));
        }
    }
}

impl<T, E, F: FnMut(&[T], &T) -> Cut> Holder<T, E> for Split<T, F> {
    type Item = Vec<T>;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    /// The size of a chunk is unknown, so demand grows as it does behind a filter.
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::like(self.widening.apply(credit))
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        let cut = (self.cut)(&self.open, &item);
        if cut.before {
            self.close();
        }
        if !self.open.is_empty() {
            self.widening.dropped();
        }
        self.open.push(item);
        if cut.after {
            self.close();
        }
        Ok(())
    }

    fn release(&mut self, ended: bool) -> Option<Vec<T>> {
        if ended {
            self.close();
        }
        self.closed.pop_front().inspect(|_| self.widening.emitted())
    }

    fn held(&self) -> usize {
        self.open.len() + self.closed.iter().map(Vec::len).sum::<usize>()
    }
}

/// Full runs of `size` items, each starting `step` after the one before.
pub struct Sliding<T> {
    run: VecDeque<T>,
    size: usize,
    step: usize,
    /// How many items to pass over before the next run, when runs have gaps between them.
    gap: usize,
}

impl<T> Sliding<T> {
    pub fn new(size: usize, step: usize) -> Self {
        Self { run: VecDeque::new(), size, step, gap: 0 }
    }
}

impl<T: Clone, E> Holder<T, E> for Sliding<T> {
    type Item = Vec<T>;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        let first = self.gap.saturating_add(self.size - self.run.len());
        let rest = less(credit.demand(), 1).saturating_mul(self.step);
        Ask::new(
            if credit.demand() == 0 { 0 } else { first.saturating_add(rest) },
            credit.is_open(),
        )
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        match self.gap.checked_sub(1) {
            Some(gap) => self.gap = gap,
            None => self.run.push_back(item),
        }
        Ok(())
    }

    fn release(&mut self, _: bool) -> Option<Vec<T>> {
        (self.run.len() == self.size).then(|| {
            let mut run = Vec::with_capacity(self.size);
            run.extend(self.run.drain(..self.step.min(self.size)));
            run.extend(self.run.iter().cloned());
            self.gap = self.step.saturating_sub(self.size);
            run
        })
    }

    fn held(&self) -> usize {
        if self.run.len() == self.size { self.size } else { 0 }
    }
}
