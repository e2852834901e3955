use super::shared::{Fanout, Refusal, State, Waiter};
use super::wakes::Wakes;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// A place in line for room, and then the room itself. Dropping it gives up either.
///
/// Room is handed to waiters oldest first, so no producer starves and no wake is wasted.
pub struct Claim<T> {
    fanout: Arc<Fanout<T>>,
    terms: Terms,
}

struct Terms {
    /// Its place, from when it starts to wait until it has seen that it has room.
    ticket: Option<u64>,
    slots: usize,
    /// Nothing tells a sink that a send was given up, so room that was set aside for it could be
    /// lost for good. It is only woken, and keeps its place if another was quicker.
    is_sink: bool,
}

impl Terms {
    /// `None` asks for a `waker`.
    fn poll<T>(
        &mut self,
        state: &mut State<T>,
        wakes: &mut Wakes,
        need: usize,
        cx: &Context<'_>,
        waker: &mut Option<Waker>,
    ) -> Option<Poll<Result<(), Refusal>>> {
        let in_line = self.ticket.is_some_and(|ticket| state.waiters.contains_key(&ticket));
        if self.ticket.is_none() || self.is_sink && !in_line {
            if let Err(refusal) = state.refusal() {
                return Some(Poll::Ready(Err(refusal)));
            }
            if state.lanes.iter().any(|lane| lane.gates() && need > lane.capacity) {
                return Some(Poll::Ready(Err(Refusal::TooMany)));
            }
            let ticket = self.ticket.unwrap_or(state.tickets + 1);
            let is_first = state.waiters.first_key_value().is_none_or(|(first, _)| ticket < *first);
            if is_first && state.has_room(need) {
                state.reserved += need as u128;
                (self.ticket, self.slots) = (None, need);
                return Some(Poll::Ready(Ok(())));
            }
            state
                .waiters
                .insert(ticket, Waiter { need, is_sink: self.is_sink, waker: Some(waker.take()?) });
            state.tickets += 1;
            (self.ticket, self.slots) = (Some(ticket), need);
            if is_first {
                state.grant(wakes);
            }
        }
        let ticket = self.ticket?;
        if let Some(woken) = state.waiters.get_mut(&ticket).filter(|waiter| waiter.waker.is_none())
        {
            woken.waker = Some(waker.take()?);
            state.grant(wakes);
        }
        match state.waiters.get_mut(&ticket) {
            Some(Waiter { waker: Some(known), .. }) if !known.will_wake(cx.waker()) => {
                std::mem::swap(known, waker.as_mut()?)
            }
            None if !self.is_sink => {
                self.ticket = None;
                return Some(Poll::Ready(state.refusal()));
            }
            _ => {}
        }
        Some(Poll::Pending)
    }
}

impl<T> Claim<T> {
    pub fn new(fanout: Arc<Fanout<T>>) -> Self {
        Self { fanout, terms: Terms { ticket: None, slots: 0, is_sink: false } }
    }

    pub fn for_sink(fanout: Arc<Fanout<T>>) -> Self {
        Self { fanout, terms: Terms { ticket: None, slots: 0, is_sink: true } }
    }

    pub fn fanout(&self) -> &Arc<Fanout<T>> {
        &self.fanout
    }

    /// How many slots it holds.
    pub fn held(&self) -> usize {
        if self.terms.ticket.is_none() { self.terms.slots } else { 0 }
    }

    /// Waits for `need` slots, unless it already holds some.
    pub fn poll(&mut self, cx: &mut Context<'_>, need: usize) -> Poll<Result<(), Refusal>> {
        if self.held() > 0 {
            return Poll::Ready(Ok(()));
        }
        let mut waker = None;
        loop {
            let polled = self
                .fanout
                .update(|state, wakes| self.terms.poll(state, wakes, need, cx, &mut waker));
            match polled {
                Some(Poll::Ready(Err(refusal))) => {
                    self.release();
                    return Poll::Ready(Err(refusal));
                }
                Some(polled) => return polled,
                // A waker is cloned only when needed, and outside the lock.
                None => waker = Some(cx.waker().clone()),
            }
        }
    }

    /// Takes one slot for a delivery, if it holds one.
    pub fn use_slot(&mut self) -> bool {
        let has_slot = self.held() > 0;
        self.terms.slots -= usize::from(has_slot);
        has_slot
    }

    pub fn release(&mut self) {
        let (ticket, slots) = (self.terms.ticket.take(), std::mem::take(&mut self.terms.slots));
        if slots == 0 {
            return;
        }
        let _waiter = self.fanout.update(|state, wakes| {
            let behind_others = state.waiters.first_key_value().map(|(first, _)| *first) != ticket;
            let waiter = ticket.and_then(|ticket| state.waiters.remove(&ticket));
            if waiter.is_none() && !(self.terms.is_sink && ticket.is_some()) {
                state.reserved -= slots as u128;
            }
            if waiter.is_none() || !behind_others {
                state.grant(wakes);
            }
            waiter
        });
    }
}

impl<T> Fanout<T> {
    /// Makes a slot beyond the bound, for one delivery.
    #[cold]
    pub fn overbook(&self) {
        self.update(|state, _| state.reserved += 1);
    }

    /// Gives back a slot from [`Claim::use_slot`] that no delivery will use.
    #[cold]
    pub fn unreserve(&self) {
        self.update(|state, wakes| {
            state.reserved -= 1;
            state.grant(wakes);
        });
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        self.release();
    }
}
