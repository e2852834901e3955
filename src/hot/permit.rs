use super::deliver::{Copier, deliver};
use super::refused::SubmitError;
use crate::queue::fanout::Claim;
use std::fmt;

/// Room for one item. Dropping it gives the room back.
#[must_use = "dropping a permit gives the room back"]
#[derive(Debug)]
pub struct Permit<T>(pub(super) Permits<T>);

impl<T> Permit<T> {
    /// Hands over `item` without waiting. It fails only if the flux has ended meanwhile.
    pub fn submit(mut self, item: T) -> Result<(), SubmitError<T>> {
        self.0.submit(item)
    }
}

/// Room for several items. Dropping it gives back what is left.
#[must_use = "dropping permits gives the room back"]
pub struct Permits<T> {
    pub(super) claim: Claim<T>,
    pub(super) copier: Option<Copier<T>>,
}

impl<T> Permits<T> {
    /// How many items still have room.
    pub fn remaining(&self) -> usize {
        self.claim.held()
    }

    /// Hands over `item` without waiting. With no permit left, this is an
    /// [`offer`](crate::Emitter::offer).
    pub fn submit(&mut self, item: T) -> Result<(), SubmitError<T>> {
        let reserved = self.claim.use_slot();
        deliver(self.claim.fanout(), self.copier, item, reserved)
    }
}

impl<T> fmt::Debug for Permits<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permits").field("remaining", &self.remaining()).finish()
    }
}
