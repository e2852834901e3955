//! Reused pinned slots with one wake bit each, so that only what was woken is polled.

use crate::core::shrink::is_oversized;
use crate::core::sync::{AtomicBool, AtomicU64, Lock, Ordering};
use crate::rt::TimerHome;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

const PAGE: usize = u64::BITS as usize;

pub struct Slots<F> {
    slots: Vec<Slot<F>>,
    /// The free slot that is used next, which heads a list of them.
    spare: Option<usize>,
    len: usize,
    pages: Vec<Arc<Page>>,
    inbox: Arc<Inbox>,
    /// Swapped with the inbox's list, so that neither side allocates.
    woken_pages: PageList,
    /// The first slot of the page being worked off, and its bits that are left.
    woken: (usize, u64),
    /// Where the tasks have set their timers.
    home: TimerHome,
}

struct Slot<F> {
    task: Pin<Box<Option<F>>>,
    waker: Waker,
    next_free: Option<usize>,
}

/// The wake bits of 64 slots.
struct Page {
    bits: AtomicU64,
    /// Whether the page is in the inbox. It is set under the inbox's lock.
    posted: AtomicBool,
    index: usize,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct Inbox {
    /// Whether `mail` lists a page. Only a hint: `park` decides under the lock.
    any_woken: AtomicBool,
    mail: Lock<Mail>,
}

#[derive(Default)]
struct Mail {
    pages: PageList,
    parent: Option<Waker>,
}

/// Page numbers. Most sets have only the first page, whose entry needs no allocation.
#[derive(Default)]
struct PageList {
    has_first: bool,
    others: Vec<usize>,
}

impl PageList {
    #[inline]
    fn push(&mut self, page: usize) {
        if page == 0 { self.has_first = true } else { self.others.push(page) }
    }

    #[inline]
    fn pop(&mut self) -> Option<usize> {
        if mem::take(&mut self.has_first) { Some(0) } else { self.others.pop() }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        !self.has_first && self.others.is_empty()
    }
}

struct SlotWaker(Arc<Page>, u64);

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // `next_woken` clears `posted` and then swaps the bits. If that swap comes first, this
        // acquires it and sees `posted` cleared; if not, the swap sees this bit.
        self.0.bits.fetch_or(self.1, Ordering::AcqRel);
        if !self.0.posted.load(Ordering::Relaxed) {
            self.0.post();
        }
    }
}

impl Page {
    #[cold]
    fn post(&self) {
        let mut mail = self.inbox.mail.lock();
        if self.posted.swap(true, Ordering::Relaxed) {
            return;
        }
        mail.pages.push(self.index);
        self.inbox.any_woken.store(true, Ordering::Relaxed);
        let parent = mail.parent.take();
        drop(mail);
        if let Some(parent) = parent {
            parent.wake();
        }
    }
}

impl<F> Slots<F> {
    pub fn new() -> Self {
        let inbox = Arc::default();
        Self {
            slots: Vec::new(),
            spare: None,
            len: 0,
            pages: Vec::new(),
            inbox,
            woken_pages: PageList::default(),
            woken: (0, 0),
            home: TimerHome::default(),
        }
    }

    /// How many slots are in use.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many slots exist. Indices are below this.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// The slot that the next task will get. It stays free until `occupy`, so a task that finishes
    /// at its first poll costs no bookkeeping.
    #[inline]
    pub fn vacant(&mut self) -> usize {
        match self.spare {
            Some(index) => index,
            None => {
                let index = self.grow();
                *self.spare.insert(index)
            }
        }
    }

    #[inline]
    pub fn occupy(&mut self) -> usize {
        let index = self.vacant();
        (self.spare, self.len) = (self.slots[index].next_free, self.len + 1);
        index
    }

    pub fn insert(&mut self, task: F) -> usize {
        let index = self.occupy();
        self.slots[index].task.set(Some(task));
        index
    }

    /// Moves the task of a slot, if it has one, to `other`, where it counts as woken.
    pub fn move_to(&mut self, index: usize, other: &mut Self) {
        if self.slots[index].task.is_some() {
            let new = other.occupy();
            mem::swap(&mut self.slots[index].task, &mut other.slots[new].task);
            other.slots[new].waker.wake_by_ref();
            self.release(index);
        }
    }

    /// After a burst, moves the tasks that are left to the first slots and frees the rest. Gives
    /// their old indices, in order.
    #[inline]
    pub fn compact(&mut self) -> Option<Vec<usize>> {
        // A slot costs about this much beside its task.
        is_oversized::<(F, [usize; 12])>(self.len, self.slots.len()).then(|| {
            let mut old = mem::replace(self, Self::new());
            let used: Vec<_> =
                (0..old.slots.len()).filter(|i| old.slots[*i].task.is_some()).collect();
            used.iter().for_each(|index| old.move_to(*index, self));
            used
        })
    }

    #[cold]
    fn grow(&mut self) -> usize {
        let index = self.slots.len();
        if index == 0 {
            self.home = TimerHome::here();
        }
        if index / PAGE == self.pages.len() {
            self.slots.reserve(8);
            let (bits, inbox) = (AtomicU64::new(0), self.inbox.clone());
            self.pages.push(Arc::new(Page {
                bits,
                posted: AtomicBool::new(false),
                index: index / PAGE,
                inbox,
            }));
        }
        let waker = Arc::new(SlotWaker(self.pages[index / PAGE].clone(), 1 << (index % PAGE)));
        self.slots.push(Slot { task: Box::pin(None), waker: waker.into(), next_free: None });
        index
    }

    /// A slot, and the context to poll it with.
    #[inline]
    pub fn get(&mut self, index: usize) -> (Pin<&mut Option<F>>, Context<'_>) {
        let slot = &mut self.slots[index];
        (slot.task.as_mut(), Context::from_waker(&slot.waker))
    }

    #[inline]
    pub fn remove(&mut self, index: usize) {
        let task = &mut self.slots[index].task;
        if task.is_some() {
            task.set(None);
            self.release(index);
        }
    }

    /// Frees a slot whose task is already gone.
    #[inline]
    pub fn release(&mut self, index: usize) {
        self.len -= 1;
        self.slots[index].next_free = self.spare.replace(index);
    }

    pub fn task(&self, index: usize) -> Option<&F> {
        (*self.slots[index].task).as_ref()
    }

    pub fn tasks(&self) -> impl Iterator<Item = &F> {
        self.slots.iter().filter_map(|slot| (*slot.task).as_ref())
    }

    /// Lines up the pages that were woken, once those from the last time are worked off.
    #[inline]
    pub fn collect(&mut self) {
        if !self.has_woken() && self.is_woken() {
            let mut mail = self.inbox.mail.lock();
            self.inbox.any_woken.store(false, Ordering::Relaxed);
            mem::swap(&mut mail.pages, &mut self.woken_pages);
            drop(mail);
            self.woken_pages.others.reverse();
        }
    }

    /// Whether a slot has been woken since the last `collect`. It may be out of date.
    #[inline]
    pub fn is_woken(&self) -> bool {
        self.inbox.any_woken.load(Ordering::Relaxed)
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
            self.pages[page].posted.swap(false, Ordering::Relaxed);
            self.woken = (page * PAGE, self.pages[page].bits.swap(0, Ordering::AcqRel));
        }
        let (first, bits) = self.woken;
        self.woken.1 = bits & (bits - 1);
        Some(first + bits.trailing_zeros() as usize)
    }

    /// Has the task woken when a slot is, or at once if one is still to be polled.
    pub fn park(&mut self, cx: &mut Context<'_>) {
        if self.len() == 0 {
            return;
        }
        if mem::replace(&mut self.home, TimerHome::here()) != self.home {
            // The runtime that was left may never fire their timers.
            self.slots
                .iter()
                .filter(|slot| slot.task.is_some())
                .for_each(|slot| slot.waker.wake_by_ref());
        }
        if self.has_woken() || self.is_woken() {
            return cx.waker().wake_by_ref();
        }
        let waker = cx.waker().clone();
        let mut mail = self.inbox.mail.lock();
        if mail.pages.is_empty() {
            let _stale = mail.parent.replace(waker);
            return drop(mail);
        }
        drop(mail);
        waker.wake();
    }
}

/// Counts one fruitless poll of a slot, and says whether to go on to the next.
#[inline]
pub fn keep_scanning(cx: &mut Context<'_>, credit: crate::core::Credit<'_>, polled: usize) -> bool {
    // Once the runtime's own budget is spent every poll is wasted, and a full scan per yield would
    // make the work quadratic.
    if polled % 16 == 15 && crate::rt::must_yield() {
        credit.exhaust(cx);
        return false;
    }
    credit.spend(cx).is_ready()
}
