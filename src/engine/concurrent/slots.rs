//! Reused pinned slots, each with a waker of its own.

use super::wake_bits::WakeBits;
use crate::core::shrink::is_oversized;
use crate::rt::TimerHome;
use std::mem;
use std::pin::Pin;
use std::task::Context;

pub struct Slots<F> {
    slots: Vec<Slot<F>>,
    /// The free slot that is used next, which heads a list of them.
    spare: Option<usize>,
    len: usize,
    pub wakes: WakeBits,
    /// Where the tasks have set their timers.
    home: TimerHome,
}

struct Slot<F> {
    task: Pin<Box<Option<F>>>,
    next_free: Option<usize>,
}

impl<F> Slots<F> {
    pub fn new() -> Self {
        let (slots, wakes, home) = Default::default();
        Self { slots, spare: None, len: 0, wakes, home }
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
            other.wakes.waker(new).wake_by_ref();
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
        self.wakes.add(index);
        self.slots.push(Slot { task: Box::pin(None), next_free: None });
        index
    }

    /// A slot, and the context to poll it with.
    #[inline]
    pub fn get(&mut self, index: usize) -> (Pin<&mut Option<F>>, Context<'_>) {
        (self.slots[index].task.as_mut(), Context::from_waker(self.wakes.waker(index)))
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

    /// Has the task woken when a slot is, or at once if one is still to be polled.
    pub fn park(&mut self, cx: &mut Context<'_>) {
        if self.len() == 0 {
            return;
        }
        if mem::replace(&mut self.home, TimerHome::here()) != self.home {
            // The runtime that was left may never fire their timers.
            let used = (0..self.slots.len()).filter(|index| self.slots[*index].task.is_some());
            used.for_each(|index| self.wakes.waker(index).wake_by_ref());
        }
        self.wakes.park(cx);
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
