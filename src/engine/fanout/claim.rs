use super::{Fanout, Refusal};
use std::sync::Arc;
use std::task::{Context, Poll};

/// A place in line for room, and then the room itself. Dropping it gives up either.
///
/// Room is handed to waiters oldest first, so no producer starves and no wake is wasted.
pub struct Claim<T> {
    fanout: Arc<Fanout<T>>,
    /// Set while in line. Once the ticket is gone from the line, the room has been reserved.
    ticket: Option<u64>,
    slots: usize,
}

impl<T> Claim<T> {
    pub fn new(fanout: Arc<Fanout<T>>) -> Self {
        Self { fanout, ticket: None, slots: 0 }
    }

    pub fn fanout(&self) -> &Arc<Fanout<T>> {
        &self.fanout
    }

    /// How many slots it holds.
    pub fn held(&self) -> usize {
        if self.ticket.is_none() { self.slots } else { 0 }
    }

    /// Waits for `need` slots, unless it already holds some.
    pub fn poll(&mut self, cx: &mut Context<'_>, need: usize) -> Poll<Result<(), Refusal>> {
        if self.held() > 0 {
            return Poll::Ready(Ok(()));
        }
        let mut waker = None;
        loop {
            let polled = self.fanout.update(|state, wakes| {
                if self.ticket.is_none() {
                    if let Err(refusal) = state.refusal() {
                        return Some(Poll::Ready(Err(refusal)));
                    }
                    if state.lanes.iter().any(|lane| lane.gates() && need > lane.capacity) {
                        return Some(Poll::Ready(Err(Refusal::TooMany)));
                    }
                    if state.has_room(need) {
                        state.reserved += need as u128;
                        self.slots = need;
                        return Some(Poll::Ready(Ok(())));
                    }
                    state.waiters.insert(state.tickets + 1, (need, waker.take()?));
                    state.tickets += 1;
                    (self.ticket, self.slots) = (Some(state.tickets), need);
                    if state.waiters.len() == 1 {
                        state.grant(wakes);
                    }
                }
                match state.waiters.get_mut(&self.ticket?) {
                    Some((_, known)) if known.will_wake(cx.waker()) => {}
                    Some((_, known)) => match &mut waker {
                        Some(waker) => std::mem::swap(known, waker),
                        None => return None,
                    },
                    None => {
                        self.ticket = None;
                        return Some(Poll::Ready(state.refusal()));
                    }
                }
                Some(Poll::Pending)
            });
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
        self.slots -= usize::from(has_slot);
        has_slot
    }

    pub fn release(&mut self) {
        let (ticket, slots) = (self.ticket.take(), std::mem::take(&mut self.slots));
        if slots == 0 {
            return;
        }
        let _waiter = self.fanout.update(|state, wakes| {
            let behind_others = state.waiters.first_key_value().map(|(first, _)| *first) != ticket;
            let waiter = ticket.and_then(|ticket| state.waiters.remove(&ticket));
            if waiter.is_none() {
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
