use super::prelude::*;
use super::slots::{Slots, keep_scanning};
use std::collections::VecDeque;

/// Futures in flight, each with a tag.
pub struct Calls<Fut, G> {
    slots: Slots<Fut>,
    tags: Vec<Option<G>>,
    woken: VecDeque<usize>,
}

impl<Fut, G> Calls<Fut, G> {
    pub fn new() -> Self {
        Self { slots: Slots::new(), tags: Vec::new(), woken: VecDeque::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Drops the calls whose tag is `doomed`.
    pub fn cancel(&mut self, doomed: impl Fn(&G) -> bool) {
        for (index, tag) in self.tags.iter_mut().enumerate() {
            if tag.take_if(|tag| doomed(tag)).is_some() {
                self.slots.remove(index);
            }
        }
    }

    pub fn park(&mut self, cx: &mut Context<'_>) {
        if self.woken.is_empty() { self.slots.park(cx) } else { cx.waker().wake_by_ref() }
    }
}

impl<Fut: Future, G> Calls<Fut, G> {
    /// Polls `call` at once, and keeps it unless it is ready.
    #[inline]
    pub fn start(&mut self, call: Fut, tag: G) -> Option<(G, Fut::Output)> {
        let index = self.slots.vacant();
        let (mut slot, mut cx) = self.slots.get(index);
        slot.set(Some(call));
        if let Poll::Ready(output) = slot.as_mut().as_pin_mut()?.poll(&mut cx) {
            slot.set(None);
            return Some((tag, output));
        }
        self.slots.occupy();
        match self.tags.get_mut(index) {
            Some(place) => *place = Some(tag),
            None => self.tags.push(Some(tag)),
        }
        None
    }

    /// Lines up the calls woken since the last time. Once per poll is enough, and lets a call that
    /// wakes itself give way to other tasks.
    #[inline]
    pub fn collect(&mut self) {
        if self.woken.is_empty() {
            self.slots.collect(|index| self.woken.push_back(index));
        }
    }

    /// Polls the calls that are lined up until one finishes.
    #[inline]
    pub fn next_finished(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) -> Option<(G, Fut::Output)> {
        let mut polled = 0;
        loop {
            let index = self.woken.pop_front()?;
            let (slot, mut slot_cx) = self.slots.get(index);
            let Some(call) = slot.as_pin_mut() else { continue };
            if let Poll::Ready(output) = call.poll(&mut slot_cx) {
                self.slots.remove(index);
                return Some((self.tags[index].take()?, output));
            }
            if !keep_scanning(cx, credit, polled) {
                return None;
            }
            polled += 1;
        }
    }
}
