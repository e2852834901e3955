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
    #[inline]
    pub fn push(&mut self, item: T) {
        if let Err(rtrb::PushError::Full(item)) = self.ring.push(item) {
            self.grow(item);
        }
    }

    #[cold]
    fn grow(&mut self, item: T) {
        self.size *= 2;
        let (producer, consumer) = RingBuffer::new(self.size);
        self.successors.lock().push_back(consumer);
        // Dropping the old producer tells the reader to look for a successor.
        self.ring = producer;
        self.push(item);
    }
}

impl<T> Rx<T> {
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        match self.ring.pop() {
            Ok(item) => Some(item),
            Err(_) if self.is_empty() => None,
            Err(_) => self.ring.pop().ok(),
        }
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
