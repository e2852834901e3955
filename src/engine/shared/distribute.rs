//! Which items each reader of a multicast gets.

use std::collections::VecDeque;

pub trait Distribute<T>: Send {
    /// What a new reader gets first.
    fn greet(&mut self, _out: &mut Vec<T>) {}

    /// Sees each batch before it is handed out.
    fn record(&mut self, _batch: &[T]) {}

    /// The part of `batch` for the reader that joined as `number`. `out` is empty, and the
    /// `last` may take the items.
    fn portion(&mut self, batch: &mut Vec<T>, number: u64, last: bool, out: &mut Vec<T>);
}

/// Everything for everyone, and the last `replay` items for a newcomer.
pub struct Broadcast<T> {
    history: VecDeque<T>,
    replay: usize,
}

impl<T> Broadcast<T> {
    pub fn new(replay: usize) -> Self {
        Self { history: VecDeque::new(), replay }
    }
}

impl<T: Clone + Send> Distribute<T> for Broadcast<T> {
    fn greet(&mut self, out: &mut Vec<T>) {
        out.extend(self.history.iter().cloned());
    }

    fn record(&mut self, batch: &[T]) {
        let kept = &batch[batch.len().saturating_sub(self.replay)..];
        self.history.drain(..(self.history.len() + kept.len()).saturating_sub(self.replay));
        self.history.extend(kept.iter().cloned());
    }

    fn portion(&mut self, batch: &mut Vec<T>, _: u64, last: bool, out: &mut Vec<T>) {
        if last { std::mem::swap(out, batch) } else { out.extend_from_slice(batch) }
    }
}

/// Marked items for the first reader, and the rest for the second.
pub struct Partition;

impl<T> Distribute<(bool, T)> for Partition {
    fn portion(
        &mut self,
        batch: &mut Vec<(bool, T)>,
        number: u64,
        _: bool,
        out: &mut Vec<(bool, T)>,
    ) {
        out.extend(batch.extract_if(.., |(marked, _)| *marked == (number == 0)));
    }
}
