//! Handles that end a queue when they are dropped.

use super::lane::Overflow;
use super::reader::Reader;
use super::shared::Fanout;
use crate::core::Error;
use std::sync::Arc;

/// The producing side of a queue with one reader. Dropping it unclosed is an error for the reader.
pub struct QueueSender<T>(pub Arc<Fanout<T>>);

impl<T> QueueSender<T> {
    pub fn pair(capacity: usize, overflow: Overflow) -> (Self, Reader<T>) {
        let fanout = Fanout::new();
        let reader = fanout.join(capacity, overflow);
        (Self(fanout), reader)
    }

    pub fn close(&self, end: Result<(), Error>) {
        self.0.close(end, false);
    }
}

impl<T> Drop for QueueSender<T> {
    fn drop(&mut self) {
        if self.0.readers() > 0 {
            self.close(Err(Error::aborted("the producer was dropped without ending the flux")));
        }
    }
}

/// Completes the readers when it is dropped.
pub struct CloseOnDrop<T>(pub Arc<Fanout<T>>);

impl<T> Drop for CloseOnDrop<T> {
    fn drop(&mut self) {
        self.0.close(Ok(()), true);
    }
}
