use super::slots::{Slots, keep_scanning};
use crate::operator::prelude::*;
use crate::rt::shared_timer::SharedTimers;
use std::task::Waker;

/// Futures in flight, each with a tag.
pub struct Calls<Fut, G> {
    /// Dropped first, as they hold the wakers of the slots.
    timers: SharedTimers,
    slots: Slots<Fut>,
    /// By slot. That of a free slot is the default.
    tags: Vec<G>,
}

impl<Fut, G: Default> Calls<Fut, G> {
    pub fn new() -> Self {
        Self { slots: Slots::new(), tags: Vec::new(), timers: SharedTimers::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Drops the calls whose tag is `doomed`.
    pub fn cancel(&mut self, doomed: impl Fn(&G) -> bool) {
        for (index, tag) in self.tags.iter_mut().enumerate() {
            if doomed(tag) {
                *tag = G::default();
                self.slots.remove(index);
            }
        }
    }

    pub fn park(&mut self, cx: &mut Context<'_>) {
        if let Some(moved) = self.slots.compact() {
            self.tags = moved.into_iter().map(|old| std::mem::take(&mut self.tags[old])).collect();
            // The calls that moved count as woken, and so ask again.
            self.timers = SharedTimers::default();
        }
        self.slots.park(cx);
    }
}

impl<Fut: Future, G: Default> Calls<Fut, G> {
    /// Polls `call` at once, and keeps it unless it is ready.
    #[inline(always)]
    pub fn start(&mut self, call: Fut, tag: G) -> Option<(G, Fut::Output)> {
        let Some(output) = self.vacancy().attempt(call) else {
            self.keep(tag);
            return None;
        };
        Some((tag, output))
    }

    /// A free slot, which serves again and again while calls are ready at once.
    #[inline(always)]
    pub fn vacancy(&mut self) -> Place<'_, Fut> {
        let index = self.slots.vacant();
        self.place(index)
    }

    #[inline(always)]
    fn place(&mut self, index: usize) -> Place<'_, Fut> {
        let (call, cx) = self.slots.get(index);
        Place { call, waker: cx.waker(), timers: &mut self.timers, index }
    }

    /// Keeps the call that was left in the vacancy.
    #[inline(always)]
    pub fn keep(&mut self, tag: G) {
        match self.tags.get_mut(self.slots.occupy()) {
            Some(place) => *place = tag,
            None => self.tags.push(tag),
        }
    }

    /// Lines up the calls woken since the last time. Once per poll is enough, and lets a call that
    /// wakes itself give way to other tasks.
    #[inline]
    pub fn collect(&mut self) {
        self.slots.wakes.collect();
    }

    /// Polls the calls that are lined up until one finishes.
    #[inline(always)]
    pub fn next_finished(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) -> Option<(G, Fut::Output)> {
        let mut fruitless = 0;
        loop {
            let index = self.slots.wakes.next_woken()?;
            if let Some(output) = self.place(index).poll() {
                self.slots.release(index);
                return Some((std::mem::take(&mut self.tags[index]), output));
            }
            if !keep_scanning(cx, credit, fruitless) {
                return None;
            }
            fruitless += 1;
        }
    }
}

/// Polls the call, if there is one, and drops it when it has finished.
#[inline(always)]
pub fn finished<F: Future>(
    mut call: Pin<&mut Option<F>>,
    cx: &mut Context<'_>,
) -> Option<F::Output> {
    let Poll::Ready(output) = call.as_mut().as_pin_mut()?.poll(cx) else { return None };
    call.set(None);
    Some(output)
}

/// A slot, with all that it takes to poll its call.
pub struct Place<'a, Fut> {
    call: Pin<&'a mut Option<Fut>>,
    waker: &'a Waker,
    timers: &'a mut SharedTimers,
    index: usize,
}

impl<Fut: Future> Place<'_, Fut> {
    /// Polls `call`. If that gives no output, the call must be [kept](Calls::keep).
    #[inline(always)]
    pub fn attempt(&mut self, call: Fut) -> Option<Fut::Output> {
        self.call.set(Some(call));
        self.poll()
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<Fut::Output> {
        let poll = || finished(self.call.as_mut(), &mut Context::from_waker(self.waker));
        self.timers.around(self.index, self.waker, poll)
    }
}
