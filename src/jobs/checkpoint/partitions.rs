//! The handle that takes partitions away from a checkpoint.

use super::ledger::Ledger;
use crate::core::sync::Lock;
use std::fmt;
use std::future::poll_fn;
use std::hash::Hash;
use std::sync::Arc;

/// Positions are in an `Arc` here, so that the ledger can copy one without running user code.
type Shared<K, P> = Arc<Ledger<K, Arc<P>>>;

/// Hands over the partitions of a [`checkpoint_partitions`](crate::Flux::checkpoint_partitions),
/// from any thread. Clones are the same handle. It serves the checkpoint that was last built on it.
pub struct Partitions<K, P>(Arc<Lock<Shared<K, P>>>);

impl<K, P> Partitions<K, P> {
    /// A handle with no partitions. Each is opened by its first item.
    pub fn new() -> Self {
        Self(Arc::new(Lock::new(Ledger::new(0))))
    }

    pub(super) fn attach(&self, ledger: Shared<K, P>) {
        let _earlier = std::mem::replace(&mut *self.0.lock(), ledger);
    }

    fn ledger(&self) -> Shared<K, P> {
        self.0.lock().clone()
    }
}

impl<K: Hash + Eq, P: Clone> Partitions<K, P> {
    /// Forgets a partition, and gives its last safe position for you to commit. That is `None` if
    /// its first item is unfinished. It does not wait, so it fits in a rebalance callback.
    ///
    /// No commit that starts later names the partition, though one may still be running. Its
    /// tickets [are revoked](crate::Ticket::is_revoked) and no longer count. A later item opens the
    /// partition afresh, so discard those that were fetched and have not reached the checkpoint.
    pub fn revoke(&self, partition: &K) -> Option<P> {
        self.ledger().revoke(partition).map(Arc::unwrap_or_clone)
    }

    /// Waits until every ticket of the partition is done or dropped. A [`revoke`](Self::revoke)
    /// after that leaves nothing to be done twice. The checkpoint must be polled meanwhile.
    pub async fn settled(&self, partition: &K) {
        let ledger = self.ledger();
        poll_fn(|cx| ledger.poll_settled(partition, cx.waker())).await;
    }
}

impl<K, P> Default for Partitions<K, P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, P> Clone for Partitions<K, P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, P> fmt::Debug for Partitions<K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partitions").field("unsettled", &self.ledger().status().unsettled).finish()
    }
}
