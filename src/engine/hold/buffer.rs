//! Holders that queue or fold items, with no clock.

use crate::core::Error;
use crate::core::shrink::pop_front;
use crate::operator::hold::Holder;
use crate::operator::prelude::*;
use crate::queue::fanout::Overflow;
use std::collections::VecDeque;

/// Reads up to `capacity` items ahead, and when full does as its policy says. That may be 0 if the
/// policy drops.
pub struct Buffer<T, E> {
    items: VecDeque<T>,
    capacity: usize,
    /// The least demand that it shows.
    demand: usize,
    overflow: Overflow,
    fail: fn(Error) -> Result<(), E>,
}

impl<T, E> Buffer<T, E> {
    pub fn prefetch(capacity: usize) -> Self {
        Self { demand: capacity, ..Self::new(capacity, Overflow::Wait, |_| Ok(())) }
    }

    pub fn new(capacity: usize, overflow: Overflow, fail: fn(Error) -> Result<(), E>) -> Self {
        Self { items: VecDeque::new(), capacity, demand: UNBOUNDED, overflow, fail }
    }
}

impl<T, E> Holder<T, E> for Buffer<T, E> {
    type Item = T;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    #[inline]
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        let held = self.items.len();
        let has_room = self.overflow != Overflow::Wait || held < self.capacity;
        Ask::new(less(credit.demand().max(self.demand), held), has_room)
    }

    #[inline]
    fn pass(&mut self, item: T) -> Result<T, T> {
        Ok(item)
    }

    #[inline]
    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E> {
        if self.items.len() >= self.capacity && !credit.is_open() {
            credit.report_dropped(1);
            match self.overflow {
                Overflow::DropOldest => drop(self.items.pop_front()),
                Overflow::Fail => return (self.fail)(Error::overflow(self.capacity)),
                Overflow::DropNewest | Overflow::Wait => return Ok(()),
            }
        }
        self.items.push_back(item);
        Ok(())
    }

    #[inline]
    fn release(&mut self, _: bool) -> Option<T> {
        pop_front(&mut self.items)
    }

    fn held(&self) -> usize {
        self.items.len()
    }
}

/// All but the last `count` items.
pub struct SkipLast<T> {
    widening: Widening,
    items: VecDeque<T>,
    count: usize,
}

impl<T> SkipLast<T> {
    pub fn new(count: usize) -> Self {
        Self { widening: Widening::default(), items: VecDeque::new(), count }
    }
}

impl<T, E> Holder<T, E> for SkipLast<T> {
    type Item = T;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::like(self.widening.apply(credit))
    }

    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        self.items.push_back(item);
        if self.items.len() > self.count {
            self.widening.emitted()
        } else {
            self.widening.dropped()
        }
        Ok(())
    }

    fn release(&mut self, _: bool) -> Option<T> {
        if self.items.len() > self.count { self.items.pop_front() } else { None }
    }

    fn input_ended(&mut self, _: bool) {
        self.items.truncate(self.items.len().saturating_sub(self.count));
        self.count = 0;
    }

    fn held(&self) -> usize {
        self.items.len()
    }
}

/// The last `count` items, released at the end.
pub struct Tail<T> {
    items: VecDeque<T>,
    count: usize,
}

impl<T> Tail<T> {
    pub fn new(count: usize) -> Self {
        Self { items: VecDeque::new(), count }
    }
}

impl<T, E> Holder<T, E> for Tail<T> {
    type Item = T;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    #[inline]
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::like(credit.widened(UNBOUNDED))
    }

    #[inline]
    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        if self.items.len() == self.count && self.items.pop_front().is_none() {
            return Ok(());
        }
        self.items.push_back(item);
        Ok(())
    }

    #[inline]
    fn release(&mut self, ended: bool) -> Option<T> {
        if ended { pop_front(&mut self.items) } else { None }
    }

    /// Which items were the last is known only from a completion.
    fn input_ended(&mut self, has_failed: bool) {
        if has_failed {
            self.items.clear();
        }
    }

    fn held(&self) -> usize {
        self.items.len()
    }
}

/// Folds the whole input into one item, released at a completion.
pub struct Reduce<T, F> {
    total: Option<T>,
    add: F,
}

impl<T, F> Reduce<T, F> {
    pub fn new(add: F) -> Self {
        Self { total: None, add }
    }
}

impl<T, E, F: FnMut(T, T) -> Result<T, E>> Holder<T, E> for Reduce<T, F> {
    type Item = T;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    #[inline]
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::like(credit.widened(UNBOUNDED))
    }

    #[inline]
    fn accept(&mut self, item: T, _: Credit<'_>) -> Result<(), E> {
        self.total = Some(match self.total.take() {
            Some(total) => (self.add)(total, item)?,
            None => item,
        });
        Ok(())
    }

    #[inline]
    fn release(&mut self, ended: bool) -> Option<T> {
        self.total.take_if(|_| ended)
    }

    fn input_ended(&mut self, has_failed: bool) {
        self.total.take_if(|_| has_failed);
    }

    fn held(&self) -> usize {
        self.total.is_some().into()
    }
}

/// Stays open, and folds whatever arrives while the consumer is busy.
pub struct Conflate<T, F>(pub Reduce<T, F>);

impl<T, E, F: FnMut(T, T) -> Result<T, E>> Holder<T, E> for Conflate<T, F> {
    type Item = T;
    const KEEPS_UP: bool = true;
    const IS_TIMED: bool = false;

    fn ask(&mut self, _: Credit<'_>) -> Ask {
        Ask::open(UNBOUNDED)
    }

    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E> {
        self.0.accept(item, credit)
    }

    fn release(&mut self, _: bool) -> Option<T> {
        self.0.release(true)
    }

    fn held(&self) -> usize {
        self.0.held()
    }
}
