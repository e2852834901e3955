//! What threads share is built from these, so that loom can run the production code.

#[cfg(all(test, creditflow_loom))]
use loom::sync;
#[cfg(not(all(test, creditflow_loom)))]
use std::sync;

pub use sync::MutexGuard as Guard;
pub use sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering, fence};

use std::sync::PoisonError;
use std::task::{Poll, Waker};

/// A mutex without poisoning: no user code runs under it, so no panic leaves it half updated.
#[derive(Default)]
pub struct Lock<T>(sync::Mutex<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if it is held. Under loom it waits instead, which leaves fewer cases to explore.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        if cfg!(all(test, creditflow_loom)) { Some(self.lock()) } else { self.0.try_lock().ok() }
    }

    /// For a lock that is taken for every item. On contention it spins for a few microseconds at
    /// most, so that the holder does a burst of work: two cores that take strict turns pay for
    /// moving a cache line each time.
    #[inline(always)]
    pub fn lock_busy(&self) -> Guard<'_, T> {
        #[cold]
        fn spin<T>(lock: &Lock<T>) -> Guard<'_, T> {
            let attempt = |pauses| {
                (0..pauses).for_each(|_| std::hint::spin_loop());
                lock.try_lock()
            };
            [32, 64, 128].into_iter().find_map(attempt).unwrap_or_else(|| lock.lock())
        }
        self.try_lock().unwrap_or_else(|| spin(self))
    }
}

/// Wakes one task, and costs the notifier only a load while none is registered.
///
/// The waiting side calls `register` and then checks its condition again. The other side changes the
/// condition and then calls `notify`. Each has a `SeqCst` fence between its store and its load, so
/// at least one of them sees the other.
#[derive(Default)]
pub struct WakerCell {
    registered: AtomicBool,
    waker: Lock<Option<Waker>>,
}

impl WakerCell {
    pub fn register(&self, waker: &Waker) {
        let waker = waker.clone();
        let mut slot = self.waker.lock();
        let _stale = slot.replace(waker);
        self.registered.store(true, Ordering::Relaxed);
        drop(slot);
        fence(Ordering::SeqCst);
    }

    /// Is ready with what `check` finds, and otherwise has the task woken by the next `notify`.
    pub fn watch<T>(&self, waker: &Waker, check: impl Fn() -> Option<T>) -> Poll<T> {
        let found = check().or_else(|| {
            self.register(waker);
            check()
        });
        found.map_or(Poll::Pending, Poll::Ready)
    }

    #[inline]
    pub fn notify(&self) {
        fence(Ordering::SeqCst);
        self.notify_unfenced();
    }

    /// May miss a task that has only just registered. The caller must make up for that.
    #[inline]
    pub fn notify_unfenced(&self) {
        if self.is_registered() {
            self.wake();
        }
    }

    #[inline]
    pub fn is_registered(&self) -> bool {
        self.registered.load(Ordering::Relaxed)
    }

    /// Lets go of the task without waking it.
    pub fn forget(&self) -> Option<Waker> {
        let mut slot = self.waker.lock();
        self.registered.store(false, Ordering::Relaxed);
        slot.take()
    }

    #[cold]
    fn wake(&self) {
        if let Some(waker) = self.forget() {
            waker.wake();
        }
    }
}
