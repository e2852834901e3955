use crate::core::sync::{AtomicBool, AtomicU64, AtomicUsize, WakerCell};
use crate::core::{CleanupFlag, Error, Reports};
use crate::queue::ring::RingEnd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// The source's own end, or what became of its task.
pub type Outcome<E> = Result<Result<(), E>, Error>;

/// What the two sides share.
pub struct HopState<E> {
    pub taken: AtomicU64,
    pub target: AtomicU64,
    /// A `StopStage`.
    pub stage: AtomicUsize,
    pub cancelled: AtomicBool,
    /// The consumer is gone, and so no longer asks for a deadline.
    pub is_dropped: AtomicBool,
    pub producer: WakerCell,
    pub ending: RingEnd<Outcome<E>>,
    /// The producer is sending with no fence after each item, so it may miss a consumer that has
    /// just begun to wait. It sets this before a fence, and clears it before another.
    pub is_unfenced: AtomicBool,
    pub reports: Reports,
    /// The source's backlog, kept up to date only during a graceful stop.
    pub backlog: AtomicUsize,
    pub cleanup: Arc<CleanupFlag>,
    /// What the producer has found of the deadlines upstream, and who waits for a grace to pass.
    pub has_grace: AtomicBool,
    pub is_overdue: AtomicBool,
    pub timed_out: OnceLock<Duration>,
    pub terminal: WakerCell,
}

impl<E> HopState<E> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            taken: AtomicU64::new(0),
            target: AtomicU64::new(0),
            stage: AtomicUsize::new(0),
            cancelled: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
            producer: WakerCell::default(),
            ending: RingEnd::new(),
            is_unfenced: AtomicBool::new(false),
            reports: Reports::default(),
            backlog: AtomicUsize::new(0),
            cleanup: Arc::default(),
            has_grace: AtomicBool::new(false),
            is_overdue: AtomicBool::new(false),
            timed_out: OnceLock::new(),
            terminal: WakerCell::default(),
        })
    }
}
