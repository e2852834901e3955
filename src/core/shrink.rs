//! Gives back the memory of a burst.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};

/// A buffer of up to this many bytes is kept, so that steady traffic does not allocate.
const KEPT_BYTES: usize = 128 << 10;

/// Whether a buffer of `T`s is large and mostly unused. Shrinking it then costs O(1) for each item.
#[inline]
pub(crate) fn is_oversized<T>(len: usize, capacity: usize) -> bool {
    capacity > (KEPT_BYTES / size_of::<T>().max(1)).max(4)
        && len < capacity / 8
        && size_of::<T>() > 0
}

pub(crate) trait Shrink {
    fn shrink_after_burst(&mut self);
}

macro_rules! shrink {
    ($([$($generics:tt)*] $buffer:ty => $element:ty;)*) => {$(
        impl<$($generics)*> Shrink for $buffer {
            #[inline]
            fn shrink_after_burst(&mut self) {
                if is_oversized::<$element>(self.len(), self.capacity()) {
                    self.shrink_to(2 * self.len());
                }
            }
        }
    )*};
}

shrink! {
    [T] Vec<T> => T;
    [T] VecDeque<T> => T;
    [K: Hash + Eq, V, S: BuildHasher] HashMap<K, V, S> => (K, V);
}

/// `pop_front` for a queue whose length the input decides.
#[inline]
pub(crate) fn pop_front<T>(queue: &mut VecDeque<T>) -> Option<T> {
    queue.shrink_after_burst();
    queue.pop_front()
}
