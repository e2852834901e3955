//! Stands in for `rtrb`, which has no loom hooks, with the same memory orderings and no stronger.

use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use rtrb::{PopError, PushError};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

pub struct RingBuffer<T> {
    /// loom does not see this mutex, so it orders nothing.
    items: Mutex<VecDeque<T>>,
    size: usize,
    head: AtomicUsize,
    tail: AtomicUsize,
    abandoned: AtomicBool,
}

/// Each end keeps its own position, and the producer also the last that it saw of the other.
pub struct Producer<T>(Arc<RingBuffer<T>>, usize, Cell<usize>);
pub struct Consumer<T>(Arc<RingBuffer<T>>, usize);

impl<T> RingBuffer<T> {
    #[allow(clippy::new_ret_no_self, reason = "it mirrors `rtrb`")]
    pub fn new(size: usize) -> (Producer<T>, Consumer<T>) {
        let (items, head, tail, abandoned) = Default::default();
        let ring = Arc::new(Self { items, size, head, tail, abandoned });
        (Producer(ring.clone(), 0, Cell::new(0)), Consumer(ring, 0))
    }
}

impl<T> Producer<T> {
    pub fn push(&mut self, item: T) -> Result<(), PushError<T>> {
        if self.cached_slots() == 0 && self.slots() == 0 {
            return Err(PushError::Full(item));
        }
        let Self(ring, tail, _) = self;
        ring.items.lock().unwrap().push_back(item);
        *tail += 1;
        ring.tail.store(*tail, Ordering::Release);
        Ok(())
    }

    pub fn slots(&self) -> usize {
        self.2.set(self.0.head.load(Ordering::Acquire));
        self.cached_slots()
    }

    pub fn cached_slots(&self) -> usize {
        self.0.size - (self.1 - self.2.get())
    }
}

impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        self.0.abandoned.store(true, Ordering::Release);
    }
}

impl<T> Consumer<T> {
    pub fn pop(&mut self) -> Result<T, PopError> {
        if self.is_empty() {
            return Err(PopError::Empty);
        }
        let item = self.0.items.lock().unwrap().pop_front().ok_or(PopError::Empty);
        self.1 += 1;
        self.0.head.store(self.1, Ordering::Release);
        item
    }

    pub fn read_chunk(&mut self, count: usize) -> Result<Chunk<'_, T>, PopError> {
        Ok(Chunk(self, vec![(); count]))
    }

    pub fn slots(&self) -> usize {
        self.0.tail.load(Ordering::Acquire) - self.1
    }

    pub fn is_empty(&self) -> bool {
        self.slots() == 0
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.abandoned.load(Ordering::Acquire)
    }
}

/// Only the length of its first slice is ever used.
pub struct Chunk<'a, T>(&'a mut Consumer<T>, Vec<()>);

impl<T> Chunk<'_, T> {
    pub fn as_slices(&self) -> (&[()], &[()]) {
        (&self.1, &[])
    }
}

impl<T> Iterator for Chunk<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.1.pop().and_then(|()| self.0.pop().ok())
    }
}
