use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

thread_local! {
    /// That of the hop whose producer is being polled.
    static CURRENT: RefCell<Option<Arc<CleanupFlag>>> = const { RefCell::new(None) };
}

/// Whether anything upstream of a task hop has a clean-up to wait for.
#[derive(Default)]
pub(crate) struct CleanupFlag {
    is_set: AtomicBool,
    /// That of the next hop downstream.
    downstream: OnceLock<Arc<Self>>,
}

impl CleanupFlag {
    /// The items that follow are sent with release ordering, so whoever has one sees the flag.
    pub fn set_current() {
        CURRENT.with_borrow(|current| {
            std::iter::successors(current.as_ref(), |flag| flag.downstream.get())
                .for_each(|flag| flag.is_set.store(true, Ordering::Relaxed));
        });
    }

    pub fn is_set(&self) -> bool {
        self.is_set.load(Ordering::Relaxed)
    }

    /// Called by the hop's consumer.
    pub fn link_downstream(&self) {
        if let Some(current) = CURRENT.with_borrow(Clone::clone) {
            self.downstream.get_or_init(|| current);
        }
    }

    /// Runs a poll of the hop's producer, which must not panic.
    pub fn enter<R>(self: &Arc<Self>, poll: impl FnOnce() -> R) -> R {
        let outer = CURRENT.replace(Some(self.clone()));
        let polled = poll();
        CURRENT.set(outer);
        polled
    }
}
