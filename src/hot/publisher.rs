use super::deliver::copy_to_all;
use super::emitter::Emitter;
use crate::core::{Error, WINDOW, positive};
use crate::flux::Flux;
use crate::push::{Publisher, Subscriber, serve};
use crate::queue::fanout::{Fanout, Overflow, Reader};
use crate::rt::{DefaultExecutor, Executor};
use std::ops::Deref;
use std::sync::Arc;

/// Gives each submitted item to all current readers, as the JDK's class of this name does.
///
/// It has all methods of an [`Emitter`]. An item reaches all readers or none, and a submit waits for
/// the slowest reader that has not chosen to lose items. With no reader, the item is handed back.
/// A reader that joins after the end gets the terminal signal at once.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let publisher = SubmissionPublisher::new();
/// let (all, newest) = (publisher.flux(), publisher.flux_with(1, Overflow::DropOldest));
/// (1..=3).try_for_each(|x| publisher.offer(x)).unwrap();
/// publisher.close();
/// assert_eq!((values(all), values(newest)), (vec![1, 2, 3], vec![3]));
/// ```
#[doc(alias("broadcast"))]
pub struct SubmissionPublisher<T> {
    emitter: Emitter<T>,
    capacity: usize,
    executor: Arc<dyn Executor>,
}

impl<T: Clone> SubmissionPublisher<T> {
    /// A publisher with a buffer of [`WINDOW`] items for each reader.
    pub fn new() -> Self {
        Self::with_capacity(WINDOW)
    }

    /// A publisher with a buffer of exactly `capacity` items for each reader.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        let emitter = Emitter::new(Fanout::new(), Some(copy_to_all));
        Self {
            emitter,
            capacity: positive("capacity", capacity),
            executor: Arc::new(DefaultExecutor),
        }
    }
}

impl<T> SubmissionPublisher<T> {
    /// Runs push subscribers on `executor`, in place of [`Threads`](crate::rt::Threads). They never run inside a submit.
    pub fn with_executor(self, executor: impl Executor) -> Self {
        Self { executor: Arc::new(executor), ..self }
    }

    /// Joins now, as a reader that loses nothing.
    #[doc(alias("consume"))]
    pub fn flux(&self) -> Flux<Reader<T>> {
        self.flux_with(self.capacity, Overflow::Wait)
    }

    /// Joins now, with a buffer and a policy of its own.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[track_caller]
    pub fn flux_with(&self, capacity: usize, overflow: Overflow) -> Flux<Reader<T>> {
        Flux::new(self.fanout().join(positive("capacity", capacity), overflow))
    }

    /// [`subscribe`](Publisher::subscribe) with a buffer and a policy of its own.
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[track_caller]
    pub fn subscribe_with(
        &self,
        capacity: usize,
        overflow: Overflow,
        subscriber: Box<dyn Subscriber<T> + Send>,
    ) where
        T: Send + 'static,
    {
        serve(&self.executor, self.flux_with(capacity, overflow), subscriber);
    }

    /// How many readers and subscribers take items.
    #[doc(alias("getNumberOfSubscribers", "hasSubscribers"))]
    pub fn subscriber_count(&self) -> usize {
        self.fanout().readers()
    }

    /// The size of a reader's buffer, unless it chose its own.
    #[doc(alias("getMaxBufferCapacity"))]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Where push subscribers run.
    #[doc(alias("getExecutor"))]
    pub fn executor(&self) -> &Arc<dyn Executor> {
        &self.executor
    }

    /// The error that the publisher was ended with.
    #[doc(alias("getClosedException"))]
    pub fn error(&self) -> Option<Error> {
        self.fanout().closed()?.err()
    }

    /// Retires this handle. The readers complete when every handle has been finished.
    pub fn finish(self) {
        self.emitter.finish();
    }
}

impl<T> std::fmt::Debug for SubmissionPublisher<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SubmissionPublisher").field(&self.emitter).finish()
    }
}

impl<T: Send + 'static> Publisher<T> for SubmissionPublisher<T> {
    fn subscribe(&self, subscriber: Box<dyn Subscriber<T> + Send>) {
        self.subscribe_with(self.capacity, Overflow::Wait, subscriber);
    }
}

impl<T> Deref for SubmissionPublisher<T> {
    type Target = Emitter<T>;

    #[inline]
    fn deref(&self) -> &Emitter<T> {
        &self.emitter
    }
}

impl<T: Clone> Default for SubmissionPublisher<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for SubmissionPublisher<T> {
    fn clone(&self) -> Self {
        Self {
            emitter: self.emitter.clone(),
            capacity: self.capacity,
            executor: self.executor.clone(),
        }
    }
}
