//! Moves the partial chunk before an error into that error.

use crate::core::sync::Lock;
use crate::operator::hold::Holder;
use crate::operator::prelude::*;
use std::sync::Arc;
use std::{fmt, mem};

/// The error of [`try_chunks`](crate::Flux::try_chunks) and
/// [`try_ready_chunks`](crate::Flux::try_ready_chunks): the items that filled no chunk, and the
/// error that followed them. It has the shape of its namesake in futures.
#[derive(Clone, PartialEq, Eq)]
pub struct TryChunksError<T, E>(pub Vec<T>, pub E);

impl<T, E: fmt::Debug> fmt::Debug for TryChunksError<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

impl<T, E: fmt::Display> fmt::Display for TryChunksError<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

impl<T, E: fmt::Debug + fmt::Display> std::error::Error for TryChunksError<T, E> {}

/// A holder of chunks of `size`, which sets a partial one aside when its input fails.
pub struct KeepPartial<T, H> {
    chunks: H,
    size: usize,
    partial: Arc<Lock<Vec<T>>>,
}

impl<T, H> KeepPartial<T, H> {
    pub fn new(chunks: H, size: usize) -> Self {
        Self { chunks, size, partial: Arc::new(Lock::new(Vec::new())) }
    }

    /// The conversion of the error, for a `map_err` after the holder.
    pub fn attach<E>(&self) -> impl FnOnce(E) -> TryChunksError<T, E> + use<T, E, H> {
        let partial = self.partial.clone();
        move |error| TryChunksError(mem::take(&mut *partial.lock()), error)
    }
}

impl<T, E, H: Holder<T, E, Item = Vec<T>>> Holder<T, E> for KeepPartial<T, H> {
    type Item = Vec<T>;
    const KEEPS_UP: bool = H::KEEPS_UP;
    const IS_TIMED: bool = H::IS_TIMED;

    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        self.chunks.ask(credit)
    }

    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E> {
        self.chunks.accept(item, credit)
    }

    fn release(&mut self, ended: bool) -> Option<Vec<T>> {
        self.chunks.release(ended)
    }

    fn idle(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) {
        self.chunks.idle(cx, credit);
    }

    fn input_ended(&mut self, has_failed: bool) {
        if has_failed
            && self.chunks.held() < self.size
            && let Some(partial) = self.chunks.release(true)
        {
            *self.partial.lock() = partial;
        }
    }

    fn held(&self) -> usize {
        self.chunks.held()
    }
}
