//! A one-to-one queue that grows and shrinks by moving to another ring, so that memory follows use.
//! It has no bound of its own: credit is the bound.

use crate::core::Credit;
use crate::core::run::Lent;
use crate::core::shrink::is_oversized;
use crate::core::sync::{AtomicBool, Lock, Ordering, WakerCell};
#[cfg(all(test, creditflow_loom))]
use crate::loom_tests::ring::{Consumer, Producer, RingBuffer};
#[cfg(not(all(test, creditflow_loom)))]
use rtrb::{Consumer, Producer, RingBuffer};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};

type Successors<T> = Arc<Lock<VecDeque<Consumer<T>>>>;

pub struct Tx<T> {
    /// Always there: the `Option` is for `Lent`.
    ring: Option<Producer<T>>,
    size: usize,
    /// How many times in a row a large ring was found nearly empty.
    sparse: u8,
    successors: Successors<T>,
}

pub struct Rx<T> {
    ring: Consumer<T>,
    successors: Successors<T>,
}

fn first_size<T>() -> usize {
    (8192 / size_of::<T>().max(1)).clamp(1, 256)
}

/// A queue that is expected to hold up to `window` items.
pub fn ring<T>(window: usize) -> (Tx<T>, Rx<T>) {
    let size = window.min(first_size::<T>());
    let (producer, consumer) = RingBuffer::new(size);
    let successors = Arc::new(Lock::new(VecDeque::new()));
    (
        Tx { ring: Some(producer), size, sparse: 0, successors: successors.clone() },
        Rx { ring: consumer, successors },
    )
}

impl<T> Tx<T> {
    /// How many of `wanted` items can be pushed now. That is at least one, unless none is wanted.
    #[inline]
    pub fn make_room(&mut self, wanted: usize) -> usize {
        let Some(ring) = &self.ring else { return 0 };
        if ring.cached_slots() < wanted && ring.slots() == 0 {
            self.move_to(2 * self.size);
        } else if is_oversized::<T>(0, self.size) {
            let len = self.size - ring.slots();
            self.sparse = if is_oversized::<T>(len, self.size) { self.sparse + 1 } else { 0 };
            // A fast reader empties a ring that is in full use now and then, but not each time.
            if self.sparse > 2 {
                self.move_to((2 * len).max(first_size::<T>()));
            }
        }
        self.ring.as_ref().map_or(0, Producer::cached_slots).min(wanted)
    }

    #[cold]
    fn move_to(&mut self, size: usize) {
        (self.size, self.sparse) = (size, 0);
        let (producer, consumer) = RingBuffer::new(self.size);
        self.successors.lock().push_back(consumer);
        // Dropping the old producer tells the reader to look for a successor.
        self.ring = Some(producer);
    }

    #[inline(always)]
    pub fn lend(&mut self) -> Pusher<'_, T> {
        Pusher(Lent::from(&mut self.ring))
    }
}

pub struct Pusher<'a, T>(Lent<'a, Option<Producer<T>>>);

impl<T> Pusher<'_, T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        assert!(self.0.value.as_mut().is_some_and(|ring| ring.push(item).is_ok()), "room was made");
    }
}

impl<T> Rx<T> {
    /// Only [`is_empty`](Self::is_empty) looks beyond the ring in use.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.ring.pop().ok()
    }

    /// Gives `each` up to `most` items that are at hand, counts them as `taken`, and says whether
    /// it paused.
    #[inline(always)]
    pub fn run(
        &mut self,
        most: usize,
        taken: &mut u64,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> bool {
        let most = most.min(credit.allowance()).min(self.ring.slots());
        let Ok(chunk) = self.ring.read_chunk(most) else { return false };
        // Up to where the ring wraps round, this is a loop over a slice.
        let straight = chunk.as_slices().0.len();
        let mut items = chunk.into_iter();
        let paused_at = (0..straight).find(|_| !items.next().is_some_and(&mut *each));
        let count = paused_at.map_or(straight, |index| index + 1);
        *taken += count as u64;
        credit.charge(count);
        paused_at.is_some()
    }

    pub fn is_empty(&mut self) -> bool {
        loop {
            // Read first: once a ring is abandoned, all that was pushed to it is visible.
            let abandoned = self.ring.is_abandoned();
            if !self.ring.is_empty() {
                return false;
            }
            let successor = if abandoned { self.successors.lock().pop_front() } else { None };
            let Some(successor) = successor else { return true };
            self.ring = successor;
        }
    }

    /// Drops the items, as the producer may keep the ring for long after a cancel.
    pub fn clear(&mut self) {
        while !self.is_empty() {
            self.pop();
        }
    }

    pub fn len(&self) -> usize {
        self.ring.slots() + self.successors.lock().iter().map(Consumer::slots).sum::<usize>()
    }
}

/// What follows the last item of a ring, and the waker that tells its reader of either.
pub struct RingEnd<End> {
    pub reader: WakerCell,
    /// Set after the last item and after `end`.
    ended: AtomicBool,
    end: Lock<Option<End>>,
}

impl<End> RingEnd<End> {
    pub fn new() -> Self {
        Self { reader: WakerCell::default(), ended: AtomicBool::new(false), end: Lock::new(None) }
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }

    /// The first end counts.
    pub fn set(&self, end: End) {
        let mut slot = self.end.lock();
        if self.is_set() {
            return drop(slot);
        }
        *slot = Some(end);
        self.ended.store(true, Ordering::Release);
        drop(slot);
        self.reader.notify();
    }

    /// The end, once no item is ahead of it. After `Pending` the caller must look for an item.
    pub fn poll<T>(&self, items: &mut Rx<T>, cx: &Context<'_>) -> Poll<Option<End>> {
        if !self.is_set() && items.is_empty() {
            self.reader.register(cx.waker());
        }
        // Both are read again in any case: the second also moves on to a ring that has grown.
        let (ended, is_empty) = (self.is_set(), items.is_empty());
        if ended && is_empty { Poll::Ready(self.end.lock().take()) } else { Poll::Pending }
    }
}
