//! A waker and a bit for each slot, so that only what was woken is polled.
//!
//! The bits are in pages of one word. The first page's word also says whether another page has a
//! wake, and whether the task sleeps. So a wake costs one atomic operation, and only the first after
//! a `park` takes a lock.

use crate::core::sync::{AtomicU64, Lock, Ordering};
use std::cell::RefCell;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

const PAGE: usize = 62;
const LATER_PAGES: u64 = 1 << 62;
const PARKED: u64 = 1 << 63;

/// A thread keeps this many sets of up to this many wakers, so that a short chain need not make any.
const KEPT_SETS: usize = if cfg!(creditflow_loom) { 0 } else { 4 };
const KEPT_WAKERS: usize = 16;

thread_local! {
    static KEPT: RefCell<Vec<Set>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct WakeBits {
    set: Option<Set>,
    /// The later pages that `collect` lined up. It swaps lists, so that neither side allocates.
    woken_pages: Vec<usize>,
    /// The first slot of the page being worked off, and its bits that are left.
    woken: (usize, u64),
    has_parked: bool,
}

#[derive(Default)]
struct Set {
    first: Arc<FirstPage>,
    later: Vec<Arc<LaterPage>>,
    /// The second handle shows whether a waker is held elsewhere.
    wakers: Vec<(Waker, Arc<SlotWaker>)>,
}

#[derive(Default)]
struct FirstPage {
    bits: AtomicU64,
    mail: Lock<Mail>,
}

#[derive(Default)]
struct Mail {
    pages: Vec<usize>,
    task: Option<Waker>,
}

struct LaterPage {
    bits: AtomicU64,
    index: usize,
    first: Arc<FirstPage>,
}

enum SlotWaker {
    First(Arc<FirstPage>, u64),
    Later(Arc<LaterPage>, u64),
}

impl FirstPage {
    #[inline]
    fn raise(&self, bit: u64) {
        // A load after the write is cheaper than a write that gives the old value.
        self.bits.fetch_or(bit, Ordering::Release);
        if self.bits.load(Ordering::Relaxed) & PARKED != 0 {
            self.wake_task();
        }
    }

    #[inline(never)]
    fn wake_task(&self) {
        if self.bits.fetch_and(!PARKED, Ordering::Acquire) & PARKED != 0 {
            let task = self.mail.lock().task.take();
            task.into_iter().for_each(Waker::wake);
        }
    }
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match &**self {
            Self::First(page, bit) => page.raise(*bit),
            Self::Later(page, bit) => {
                if page.bits.fetch_or(*bit, Ordering::AcqRel) == 0 {
                    page.first.mail.lock().pages.push(page.index);
                    page.first.raise(LATER_PAGES);
                }
            }
        }
    }
}

impl WakeBits {
    /// Makes sure of a waker for the slot at `index`, which follows the last.
    pub fn add(&mut self, index: usize) {
        let kept = || KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten();
        let set = self.set.get_or_insert_with(|| kept().unwrap_or_default());
        if index < set.wakers.len() {
            return;
        }
        let (page, bit) = (index / PAGE, 1 << (index % PAGE));
        if page > set.later.len() {
            let (bits, first) = (AtomicU64::new(0), set.first.clone());
            set.later.push(Arc::new(LaterPage { bits, index: page, first }));
        }
        let waker = Arc::new(match set.later.last() {
            Some(page) => SlotWaker::Later(page.clone(), bit),
            None => SlotWaker::First(set.first.clone(), bit),
        });
        set.wakers.push((waker.clone().into(), waker));
    }

    #[inline]
    pub fn waker(&self, index: usize) -> &Waker {
        &self.set.as_ref().map_or(&[][..], |set| &set.wakers)[index].0
    }

    /// Lines up the slots that were woken, once those from the last time are worked off.
    #[inline]
    pub fn collect(&mut self) {
        if !self.has_woken()
            && self.is_woken()
            && let Some(set) = &self.set
        {
            let bits = set.first.bits.swap(0, Ordering::AcqRel);
            self.woken = (0, bits & !(PARKED | LATER_PAGES));
            if bits & LATER_PAGES != 0 {
                mem::swap(&mut set.first.mail.lock().pages, &mut self.woken_pages);
                self.woken_pages.reverse();
            }
        }
    }

    /// Whether a slot has been woken since the last `collect`. It may be out of date.
    #[inline]
    pub fn is_woken(&self) -> bool {
        self.set.as_ref().is_some_and(|set| set.first.bits.load(Ordering::Relaxed) & !PARKED != 0)
    }

    #[inline]
    fn has_woken(&self) -> bool {
        self.woken.1 != 0 || !self.woken_pages.is_empty()
    }

    /// The next slot that `collect` lined up. It may have been emptied or reused since its wake.
    #[inline]
    pub fn next_woken(&mut self) -> Option<usize> {
        while self.woken.1 == 0 {
            let page = self.woken_pages.pop()?;
            let bits = &self.set.as_ref()?.later[page - 1].bits;
            self.woken = (page * PAGE, bits.swap(0, Ordering::AcqRel));
        }
        let (first, bits) = self.woken;
        self.woken.1 = bits & (bits - 1);
        Some(first + bits.trailing_zeros() as usize)
    }

    /// Has the task woken when a slot is, or at once if one is still to be polled.
    pub fn park(&mut self, cx: &mut Context<'_>) {
        let Some(set) = &self.set else { return };
        if !self.has_woken() && !self.is_woken() {
            let waker = cx.waker().clone();
            let _stale = set.first.mail.lock().task.replace(waker);
            self.has_parked = true;
            if set.first.bits.fetch_or(PARKED, Ordering::AcqRel) & !PARKED == 0 {
                return;
            }
        }
        cx.waker().wake_by_ref();
    }
}

impl Drop for WakeBits {
    fn drop(&mut self) {
        let Some(set) = self.set.take() else { return };
        let _task = self.has_parked.then(|| set.first.mail.lock().task.take());
        if set.wakers.len() <= KEPT_WAKERS
            && set.wakers.iter().all(|(_, waker)| Arc::strong_count(waker) == 2)
        {
            // Orders the last wakes of other threads before the reset.
            std::sync::atomic::fence(Ordering::Acquire);
            set.first.bits.store(0, Ordering::Relaxed);
            let _thread_is_ending = KEPT.try_with(|kept| {
                let mut kept = kept.borrow_mut();
                kept.push(set);
                kept.truncate(KEPT_SETS);
            });
        }
    }
}
