use super::Wakes;
use crate::core::Error;
use crate::core::sync::{AtomicU64, AtomicUsize, Ordering};
use crate::engine::hop::demand_left;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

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

/// The low bit of `Gauge::taken`: the reader must look under the lock after its next item.
///
/// The bit and the count share a word, and both sides use read-modify-write on it. So either the
/// producer sees the new count, or the reader sees the bit.
const ATTENTION: u64 = 1;

/// What a reader tells without the lock. It has a cache line to itself.
#[repr(align(64))]
pub struct Gauge {
    taken: AtomicU64,
    pub(super) target: AtomicU64,
    /// The lane's place in the list. It is read and written under the lock.
    index: AtomicUsize,
    /// How many readers joined before this one.
    pub number: u64,
}

impl Gauge {
    /// Counts one item as taken, and says whether the lock needs a visit.
    #[inline]
    pub(super) fn take(&self) -> bool {
        self.taken.fetch_add(2, Ordering::Relaxed) & ATTENTION != 0
    }

    pub(super) fn clear_attention(&self) {
        self.taken.fetch_and(!ATTENTION, Ordering::Relaxed);
    }

    pub(super) fn index(&self) -> usize {
        self.index.load(Ordering::Relaxed)
    }

    pub(super) fn move_to(&self, index: usize) {
        self.index.store(index, Ordering::Relaxed);
    }
}

pub(super) struct Lane<T> {
    pub gauge: Arc<Gauge>,
    pub queue: VecDeque<T>,
    pub capacity: usize,
    pub overflow: Overflow,
    pushed: u64,
    /// There is at least this much room. The gauge is read only when that is not enough.
    free: usize,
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
            gauge: Arc::new(Gauge { taken, target, index: AtomicUsize::new(index), number }),
            queue: VecDeque::new(),
            capacity,
            overflow,
            pushed: 0,
            free: capacity,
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

    pub fn backlog(&self) -> usize {
        (self.pushed - self.gauge.taken.load(Ordering::Relaxed) / 2) as usize
    }

    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.backlog())
    }

    pub fn unmet(&self) -> usize {
        demand_left(self.pushed, self.gauge.target.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn has_room(&mut self, reserved: u128, need: usize) -> bool {
        let need = reserved + need.min(self.capacity) as u128;
        self.free as u128 >= need || !self.gates() || {
            self.free = self.room();
            self.free as u128 >= need
        }
    }

    /// Whether a waiter must wait for this lane, whose reader will then report its next item.
    pub fn blocks(&mut self, reserved: u128, need: usize) -> bool {
        self.blocking = !self.has_room(reserved, need) && {
            self.gauge.taken.fetch_or(ATTENTION, Ordering::Relaxed);
            !self.has_room(reserved, need)
        };
        self.blocking
    }

    /// Takes the item out of `copy`, or swaps it for one that is evicted. False is an overflow.
    #[inline]
    pub fn push(&mut self, copy: &mut Option<T>, dropped: &mut u64, wakes: &mut Wakes) -> bool {
        if self.free == 0 && self.overflow != Overflow::Wait && self.is_full() {
            return self.push_to_full(copy, dropped);
        }
        if let Some(item) = copy.take() {
            self.queue.push_back(item);
        }
        self.arrived(1, wakes);
        true
    }

    fn is_full(&mut self) -> bool {
        self.free = match self.overflow {
            // Such a reader takes one item at a time, under the lock.
            Overflow::DropOldest => self.capacity - self.queue.len(),
            _ => self.room(),
        };
        self.free == 0
    }

    fn push_to_full(&mut self, copy: &mut Option<T>, dropped: &mut u64) -> bool {
        if self.overflow == Overflow::Fail {
            self.overflowed = true;
            return false;
        }
        if self.overflow == Overflow::DropOldest {
            let newest = std::mem::replace(copy, self.queue.pop_front());
            self.queue.extend(newest);
        }
        self.dropped += 1;
        *dropped += 1;
        true
    }

    pub fn take_overflow(&mut self) -> Option<Error> {
        std::mem::take(&mut self.overflowed).then(|| Error::overflow(self.capacity))
    }

    pub fn append(&mut self, items: &mut VecDeque<T>, wakes: &mut Wakes) {
        let count = items.len();
        if self.queue.is_empty() {
            std::mem::swap(&mut self.queue, items)
        } else {
            self.queue.append(items)
        }
        // A hungry reader is woken even if it got nothing, as it may now have to pump for itself.
        self.arrived(count, wakes);
    }

    #[inline]
    fn arrived(&mut self, count: usize, wakes: &mut Wakes) {
        self.pushed += count as u64;
        self.free = self.free.saturating_sub(count);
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
        self.gauge.taken.fetch_or(ATTENTION, Ordering::Relaxed);
        self.wake(wakes);
        self.aborted.replace(error)
    }
}
