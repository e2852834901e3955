use super::wakes::Wakes;
use crate::core::shrink::is_oversized;
use crate::core::sync::{AtomicBool, AtomicU64, AtomicUsize, Ordering, fence};
use crate::core::{Error, demand_left};
use std::sync::Arc;
use std::task::Waker;
use std::{mem, vec};

/// What happens to an item that finds a buffer full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    /// The producer waits. Nothing is lost.
    #[default]
    Wait,
    /// The oldest item in the buffer makes way.
    DropOldest,
    /// The new item is dropped.
    DropNewest,
    /// The consumer gets its backlog, and then an [`Overflow`](crate::ErrorKind::Overflow) error.
    Fail,
}

/// What a reader tells without the lock. It has a cache line to itself.
///
/// A producer that is about to wait sets `attention` and then reads `taken`. The reader sets `taken`
/// and then reads `attention`. With a `SeqCst` fence in between on each side, one sees the other.
#[repr(align(64))]
pub struct ReadProgress {
    pub(super) taken: AtomicU64,
    /// The reader must look under the lock after its next item.
    pub(super) attention: AtomicBool,
    pub(super) target: AtomicU64,
    /// The lane's place in the list. It is read and written under the lock.
    index: AtomicUsize,
    /// How many readers joined before this one.
    pub number: u64,
    /// A hub has given it the replay. Only the pump touches this.
    pub is_greeted: AtomicBool,
}

impl ReadProgress {
    #[inline]
    pub(super) fn needs_attention(&self) -> bool {
        self.attention.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn index(&self) -> usize {
        self.index.load(Ordering::Relaxed)
    }

    pub(super) fn move_to(&self, index: usize) {
        self.index.store(index, Ordering::Relaxed);
    }
}

/// The allocation of a batch that has run out.
fn emptied<T>(batch: &mut vec::IntoIter<T>) -> Vec<T> {
    // Behind an adapter, `collect` works in place.
    mem::take(batch).filter(|_| false).collect()
}

/// Moves all of `queue` into a batch that has run out, whose allocation then serves as the queue.
fn refill<T>(batch: &mut vec::IntoIter<T>, queue: &mut Vec<T>) {
    *batch = mem::replace(queue, emptied(batch)).into_iter();
}

pub(super) struct Lane<T> {
    pub progress: Arc<ReadProgress>,
    pub queue: Vec<T>,
    /// The items ahead of `queue`, in a lane that is read or evicted one item at a time.
    oldest: vec::IntoIter<T>,
    /// The largest allocation that has gone round between the queue and the batch.
    longest: usize,
    pub capacity: usize,
    pub overflow: Overflow,
    /// How many items have left the lane for the reader.
    pub handed: u64,
    pub waker: Option<Waker>,
    /// Whether an item should wake the reader, and not only the end.
    pub hungry: bool,
    pub blocking: bool,
    overflowed: bool,
    pub end: Option<Result<(), Error>>,
    pub aborted: Option<Error>,
    /// Drops that the reader has not yet reported.
    pub dropped: u64,
}

impl<T> Lane<T> {
    pub fn new(index: usize, number: u64, capacity: usize, overflow: Overflow) -> Self {
        let (taken, target) = (AtomicU64::new(0), AtomicU64::new(0));
        Self {
            progress: Arc::new(ReadProgress {
                taken,
                attention: AtomicBool::new(false),
                target,
                index: AtomicUsize::new(index),
                number,
                is_greeted: AtomicBool::new(false),
            }),
            queue: Vec::new(),
            oldest: vec::IntoIter::default(),
            longest: 0,
            capacity,
            overflow,
            handed: 0,
            waker: None,
            hungry: false,
            blocking: false,
            overflowed: false,
            end: None,
            aborted: None,
            dropped: 0,
        }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.end.is_none()
    }

    #[inline]
    pub fn gates(&self) -> bool {
        self.overflow == Overflow::Wait && self.is_live()
    }

    pub fn len(&self) -> usize {
        self.oldest.len() + self.queue.len()
    }

    fn pushed(&self) -> u64 {
        self.handed + self.len() as u64
    }

    fn pop(&mut self) -> Option<T> {
        if self.oldest.len() == 0 {
            refill(&mut self.oldest, &mut self.queue);
        }
        self.oldest.next()
    }

    /// Moves items into a reader's empty `batch`.
    pub fn hand_over(&mut self, batch: &mut vec::IntoIter<T>) {
        self.longest = self.longest.max(self.queue.capacity());
        match self.overflow {
            // What the reader holds could not be evicted.
            Overflow::DropOldest => {
                let mut one = emptied(batch);
                one.extend(self.pop());
                *batch = one.into_iter();
            }
            _ => refill(batch, &mut self.queue),
        }
        self.handed += batch.len() as u64;
        // A reader that never runs dry has no other chance.
        if is_oversized::<T>(batch.len() + self.len(), self.queue.capacity())
            && self.queue.is_empty()
        {
            self.queue = Vec::new();
        }
    }

    /// Frees what a burst has left of the queue, and of the reader's `batch`.
    pub fn shrink_if_empty(&mut self, batch: &mut vec::IntoIter<T>) {
        if self.len() + batch.len() == 0 && is_oversized::<T>(0, self.longest) {
            (self.queue, self.oldest, *batch, self.longest) = Default::default();
        }
    }

    pub fn backlog(&self) -> usize {
        (self.pushed() - self.progress.taken.load(Ordering::Relaxed)) as usize
    }

    pub fn room(&self) -> usize {
        match self.overflow {
            // Such a reader takes one item at a time, under the lock.
            Overflow::DropOldest => self.capacity - self.len(),
            _ => self.capacity.saturating_sub(self.backlog()),
        }
    }

    pub fn unmet(&self) -> usize {
        demand_left(self.pushed(), self.progress.target.load(Ordering::Relaxed))
    }

    pub fn has_room(&self, reserved: u128, need: usize) -> bool {
        !self.gates() || self.room() as u128 >= reserved + need.min(self.capacity) as u128
    }

    /// Whether a waiter must wait for this lane, whose reader will then report its next item.
    pub fn blocks(&mut self, reserved: u128, need: usize) -> bool {
        self.blocking = !self.has_room(reserved, need) && {
            self.progress.attention.store(true, Ordering::Relaxed);
            fence(Ordering::SeqCst);
            !self.has_room(reserved, need)
        };
        self.blocking
    }

    /// Takes the item out of `copy`, or swaps it for one that is evicted. False is an overflow.
    pub fn push(&mut self, copy: &mut Option<T>, dropped: &mut u64, wakes: &mut Wakes) -> bool {
        if self.overflow != Overflow::Wait && self.room() == 0 {
            return self.push_to_full(copy, dropped);
        }
        if let Some(item) = copy.take() {
            self.queue.push(item);
        }
        self.arrived(wakes);
        true
    }

    fn push_to_full(&mut self, copy: &mut Option<T>, dropped: &mut u64) -> bool {
        if self.overflow == Overflow::Fail {
            self.overflowed = true;
            return false;
        }
        if self.overflow == Overflow::DropOldest {
            let newest = mem::replace(copy, self.pop());
            self.queue.extend(newest);
        }
        self.dropped += 1;
        *dropped += 1;
        true
    }

    pub fn take_overflow(&mut self) -> Option<Error> {
        mem::take(&mut self.overflowed).then(|| Error::overflow(self.capacity))
    }

    pub fn append(&mut self, items: &mut Vec<T>, wakes: &mut Wakes) {
        if self.queue.is_empty() {
            mem::swap(&mut self.queue, items)
        } else {
            self.queue.append(items)
        }
        // A hungry reader is woken even if it got nothing, as it may now have to pump for itself.
        self.arrived(wakes);
    }

    #[inline]
    fn arrived(&mut self, wakes: &mut Wakes) {
        if self.hungry {
            self.wake(wakes);
        }
    }

    pub fn wake(&mut self, wakes: &mut Wakes) {
        self.hungry = false;
        if let Some(waker) = self.waker.take() {
            wakes.push(waker);
        }
    }

    pub fn seal(&mut self, end: Result<(), Error>, wakes: &mut Wakes) {
        self.end = Some(end);
        self.wake(wakes);
    }

    /// Returns the error that this one replaces.
    pub fn abort(&mut self, error: Error, wakes: &mut Wakes) -> Option<Error> {
        self.progress.attention.store(true, Ordering::Relaxed);
        self.wake(wakes);
        self.aborted.replace(error)
    }
}
