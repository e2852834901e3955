//! The handle that finishes one item of a checkpoint.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Where an item stands in its ledger.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub lane: u64,
    pub index: u64,
}

/// A ledger, without its types.
pub trait Issuer: Send + Sync {
    /// Is called once for each place: with `done`, or when its last ticket is dropped.
    fn settle(&self, place: Place, done: bool);

    fn is_revoked(&self, place: Place) -> bool;
}

/// Finishes one item of a [`checkpoint`](crate::Flux::checkpoint), from any thread.
///
/// Clones stand for the same item, and one [`done`](Self::done) is enough. Dropping the last of
/// them before that fails the checkpoint.
#[derive(Clone)]
#[must_use = "call `done`, or the checkpoint fails"]
pub struct Ticket(Arc<Shared>);

struct Shared {
    issuer: Arc<dyn Issuer>,
    place: Place,
    settled: AtomicBool,
}

impl Ticket {
    pub(super) fn new(issuer: Arc<dyn Issuer>, place: Place) -> Self {
        Self(Arc::new(Shared { issuer, place, settled: AtomicBool::new(false) }))
    }

    /// Says that the item need never be read again.
    pub fn done(&self) {
        self.0.settle(true);
    }

    /// Whether the item's partition was [revoked](crate::Partitions::revoke). Its next owner will
    /// read the item again, so skip it. Such a ticket may be dropped.
    pub fn is_revoked(&self) -> bool {
        self.0.issuer.is_revoked(self.0.place)
    }
}

impl Shared {
    fn settle(&self, done: bool) {
        if !self.settled.swap(true, Ordering::Relaxed) {
            self.issuer.settle(self.place, done);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.settle(false);
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.0.place.index).finish()
    }
}
