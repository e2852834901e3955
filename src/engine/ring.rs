//! A one-to-one queue that grows by moving to a ring twice the size, so that memory follows use.
//! It has no bound of its own: the hop's credit is the bound.

use crate::core::sync::Lock;
#[cfg(all(test, creditflow_loom))]
use crate::models::ring::{Consumer, Producer, RingBuffer};
#[cfg(not(all(test, creditflow_loom)))]
use rtrb::{Consumer, Producer, RingBuffer};
use std::collections::VecDeque;
use std::sync::Arc;

type Successors<T> = Arc<Lock<VecDeque<Consumer<T>>>>;

pub struct Tx<T> {
    ring: Producer<T>,
    size: usize,
    successors: Successors<T>,
}

pub struct Rx<T> {
    ring: Consumer<T>,
    successors: Successors<T>,
}

pub fn ring<T>(size: usize) -> (Tx<T>, Rx<T>) {
    let (producer, consumer) = RingBuffer::new(size);
    let successors = Arc::new(Lock::new(VecDeque::new()));
    (Tx { ring: producer, size, successors: successors.clone() }, Rx { ring: consumer, successors })
}

impl<T> Tx<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if let Err(rtrb::PushError::Full(item)) = self.ring.push(item) {
            self.size *= 2;
            // Dropping the old producer tells the reader to look for a successor.
            let old =
                std::mem::replace(&mut self.ring, successor(&self.successors, self.size, item));
            retire(old);
        }
    }
}

// These take no `&mut Tx`, which would keep a producer's loop from holding it in registers.
#[cold]
fn successor<T>(successors: &Lock<VecDeque<Consumer<T>>>, size: usize, item: T) -> Producer<T> {
    let (mut producer, consumer) = RingBuffer::new(size);
    assert!(producer.push(item).is_ok(), "a new ring has room");
    successors.lock().push_back(consumer);
    producer
}

#[cold]
fn retire<T>(_ring: Producer<T>) {}

impl<T> Rx<T> {
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        match self.ring.pop() {
            Ok(item) => Some(item),
            Err(_) if self.is_empty() => None,
            Err(_) => self.ring.pop().ok(),
        }
    }

    /// Up to `most` items that are at hand. Those that are not taken stay in the ring.
    #[inline]
    pub fn chunk(&mut self, most: usize) -> Option<impl Iterator<Item = T>> {
        self.ring.read_chunk(self.ring.slots().min(most)).ok().map(IntoIterator::into_iter)
    }

    pub fn len_at_hand(&self) -> usize {
        self.ring.slots()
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

    pub fn len(&self) -> usize {
        self.ring.slots() + self.successors.lock().iter().map(Consumer::slots).sum::<usize>()
    }
}
