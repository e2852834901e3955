//! Decides which item may start: one at a time for each key, in the order they came.

use crate::core::shrink::{Shrink, pop_front};
use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState};

/// A key with its hash, so that it is hashed once for each item and not at each lookup.
#[derive(Clone, PartialEq, Eq)]
pub struct Hashed<K>(u64, K);

impl<K> Hash for Hashed<K> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0);
    }
}

#[derive(Default)]
struct KnownHash(u64);

impl Hasher for KnownHash {
    fn write(&mut self, _: &[u8]) {
        unreachable!("`Hashed` writes one word");
    }

    #[inline]
    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

pub struct KeyQueues<K, T> {
    hasher: RandomState,
    /// Keys that have a call running or runnable, with the items that wait behind it.
    busy: HashMap<Hashed<K>, VecDeque<T>, BuildHasherDefault<KnownHash>>,
    runnable: VecDeque<(Hashed<K>, T)>,
    pub waiting: usize,
}

impl<K: Hash + Eq + Clone, T> KeyQueues<K, T> {
    pub fn new() -> Self {
        let (hasher, busy, runnable) = Default::default();
        Self { hasher, busy, runnable, waiting: 0 }
    }

    pub fn push(&mut self, key: K, item: T) {
        self.waiting += 1;
        match self.busy.entry(Hashed(self.hasher.hash_one(&key), key)) {
            Entry::Occupied(line) => line.into_mut().push_back(item),
            Entry::Vacant(line) => {
                self.runnable.push_back((line.key().clone(), item));
                line.insert(VecDeque::new());
            }
        }
    }

    pub fn pop(&mut self) -> Option<(Hashed<K>, T)> {
        pop_front(&mut self.runnable).inspect(|_| self.waiting -= 1)
    }

    pub fn release(&mut self, key: Hashed<K>) {
        let Entry::Occupied(mut line) = self.busy.entry(key) else { return };
        match pop_front(line.get_mut()) {
            Some(item) => self.runnable.push_back((line.key().clone(), item)),
            None => {
                line.remove();
                self.busy.shrink_after_burst();
            }
        }
    }
}
