use super::slots::{Slots, keep_scanning};
use crate::operator::prelude::*;
use std::task::Waker;

/// Futures in flight, each with a tag.
pub struct Calls<Fut, G> {
    slots: Slots<Fut>,
    /// By slot. That of a free slot is the default.
    tags: Vec<G>,
}

impl<Fut, G: Default> Calls<Fut, G> {
    pub fn new() -> Self {
        Self { slots: Slots::new(), tags: Vec::new() }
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

    #[inline(always)]
    pub fn vacancy(&mut self) -> Vacancy<'_, Fut> {
        let index = self.slots.vacant();
        let (slot, cx) = self.slots.get(index);
        Vacancy(slot, cx.waker())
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
        self.slots.collect();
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
            let index = self.slots.next_woken()?;
            let (slot, mut slot_cx) = self.slots.get(index);
            if let Some(output) = finished(slot, &mut slot_cx) {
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

/// A free slot, which serves again and again while calls are ready at once.
pub struct Vacancy<'a, Fut>(Pin<&'a mut Option<Fut>>, &'a Waker);

impl<Fut: Future> Vacancy<'_, Fut> {
    /// Polls `call`. If that gives no output, the call must be [kept](Calls::keep).
    #[inline(always)]
    pub fn attempt(&mut self, call: Fut) -> Option<Fut::Output> {
        self.0.set(Some(call));
        finished(self.0.as_mut(), &mut Context::from_waker(self.1))
    }
}
