use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

thread_local! {
    /// That of the hop or shared input whose source is being polled.
    static CURRENT: RefCell<Option<Arc<CleanupFlag>>> = const { RefCell::new(None) };
}

/// Whether anything upstream of a task hop, or of an input that several readers share, has a
/// clean-up to wait for. Any of those readers may be the last, which runs it.
#[derive(Default)]
pub(crate) struct CleanupFlag {
    is_set: AtomicBool,
    /// The next flag downstream of each reader.
    downstream: Mutex<Vec<Weak<Self>>>,
}

impl CleanupFlag {
    /// The items that follow are sent with release ordering, so whoever has one sees the flag.
    pub fn set_current() {
        CURRENT.with_borrow(|current| current.iter().for_each(|flag| flag.set()));
    }

    fn set(&self) {
        if !self.is_set() {
            self.is_set.store(true, Ordering::Relaxed);
            let downstream = std::mem::take(&mut *self.downstream());
            downstream.iter().filter_map(Weak::upgrade).for_each(|flag| flag.set());
        }
    }

    pub fn is_set(&self) -> bool {
        self.is_set.load(Ordering::Relaxed)
    }

    fn downstream(&self) -> MutexGuard<'_, Vec<Weak<Self>>> {
        self.downstream.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Called by each reader in its first poll.
    pub fn link_downstream(&self) {
        let Some(current) = CURRENT.with_borrow(Clone::clone) else { return };
        let mut downstream = self.downstream();
        if self.is_set() {
            drop(downstream);
            return current.set();
        }
        // Readers may come and go for ever.
        if downstream.len() == downstream.capacity() {
            downstream.retain(|flag| flag.strong_count() > 0);
            downstream.sort_unstable_by_key(Weak::as_ptr);
            downstream.dedup_by_key(|flag| flag.as_ptr());
            let live = downstream.len();
            downstream.reserve(live);
        }
        downstream.push(Arc::downgrade(&current));
    }

    /// Runs a poll of the source.
    pub fn enter<R>(self: &Arc<Self>, poll: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<CleanupFlag>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        poll()
    }
}
