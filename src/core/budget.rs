//! The state that all stages share during one outermost poll.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// Something that a stage tells the stages downstream, for the rest of the poll.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// The task must give way to the executor, whatever budget is left.
    MustYield = 1,
    /// A source ends because of a graceful stop, and not by its own end.
    CutShort = 2,
    /// A clean-up is running, and the end of its source follows.
    CleaningUp = 4,
}

/// An operator's running calls, and how many it may run.
#[derive(Clone, Copy)]
pub(crate) struct InFlight {
    pub calls: usize,
    pub limit: NonZeroUsize,
}

pub(crate) struct Budget {
    /// How many more turns the loops of the chain may take.
    pub left: Cell<isize>,
    /// Items lost to lossy policies.
    pub dropped: Cell<u64>,
    /// Accepted items that a graceful stop could not deliver.
    pub abandoned: Cell<u64>,
    pub marks: Cell<u8>,
    /// The last report of calls that no meter has taken.
    pub in_flight: Cell<Option<InFlight>>,
}

impl Budget {
    pub const FULL: isize = 1024;

    #[inline]
    pub fn new(left: isize) -> Self {
        let (dropped, abandoned, marks, in_flight) = Default::default();
        Self { left: Cell::new(left), dropped, abandoned, marks, in_flight }
    }

    #[inline]
    pub fn full() -> Self {
        Self::new(Self::FULL)
    }

    #[inline]
    pub fn mark(&self, mark: Mark) {
        self.marks.set(self.marks.get() | mark as u8);
    }

    #[inline]
    pub fn has(&self, mark: Mark) -> bool {
        self.marks.get() & mark as u8 != 0
    }
}

/// Carries what upstream reported from one budget to another, as across a task hop.
#[derive(Default)]
pub(crate) struct Reports {
    dropped: AtomicU64,
    abandoned: AtomicU64,
    cut_short: AtomicBool,
}

impl Reports {
    /// Moves the counts out of `budget`.
    #[inline]
    pub fn collect(&self, budget: &Budget) {
        for (from, to) in [(&budget.dropped, &self.dropped), (&budget.abandoned, &self.abandoned)] {
            if from.get() > 0 {
                to.fetch_add(from.take(), Ordering::Relaxed);
            }
        }
        if budget.has(Mark::CutShort) {
            self.cut_short.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn pass_drops(&self, budget: &Budget) {
        if self.dropped.load(Ordering::Relaxed) > 0 {
            budget.dropped.set(budget.dropped.get() + self.dropped.swap(0, Ordering::Relaxed));
        }
    }

    /// Abandoned items, which are part of a reader's backlog until it has passed them on.
    pub fn abandoned(&self) -> usize {
        self.abandoned.load(Ordering::Relaxed) as usize
    }

    /// Each reader calls this once, with its terminal signal.
    pub fn pass_at_end(&self, budget: &Budget) {
        self.pass_drops(budget);
        budget.abandoned.set(budget.abandoned.get() + self.abandoned.load(Ordering::Relaxed));
        if self.cut_short.load(Ordering::Relaxed) {
            budget.mark(Mark::CutShort);
        }
    }
}
