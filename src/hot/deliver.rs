//! Hands one item to every reader of a queue.

use super::refused::SubmitError;
use crate::queue::fanout::{Fanout, Refusal};

/// Clones an item for each of several readers, and delivers it.
pub(super) type Copier<T> = fn(&Fanout<T>, T, bool) -> Result<(), (T, Refusal)>;

#[inline(always)]
pub(super) fn deliver<T>(
    fanout: &Fanout<T>,
    copier: Option<Copier<T>>,
    item: T,
    reserved: bool,
) -> Result<(), SubmitError<T>> {
    let sent = match copier {
        None => fanout.send(item, reserved),
        Some(copy_to_all) => copy_to_all(fanout, item, reserved),
    };
    sent.map_err(|(item, reason)| SubmitError { item, reason })
}

/// Gives a permit's slot back if a `Clone` panics before the delivery that would use it up.
struct ReservedSlot<'a, T>(Option<&'a Fanout<T>>);

impl<T> Drop for ReservedSlot<'_, T> {
    fn drop(&mut self) {
        if let Some(fanout) = self.0 {
            fanout.unreserve();
        }
    }
}

/// `Clone` is user code, so the copies are made before the lock is taken.
pub(super) fn copy_to_all<T: Clone>(
    fanout: &Fanout<T>,
    item: T,
    reserved: bool,
) -> Result<(), (T, Refusal)> {
    /// Makes the copies on the stack. This frame exists only for small items.
    #[inline(never)]
    fn few<T: Clone>(
        fanout: &Fanout<T>,
        item: T,
        reserved: bool,
        readers: usize,
    ) -> Result<(), (T, Refusal)> {
        copy_into(&mut [const { None }; FEW][..readers], fanout, item, reserved)
    }

    const FEW: usize = 16;
    match fanout.readers().max(1) {
        readers @ ..=FEW if size_of::<T>() <= 256 => few(fanout, item, reserved, readers),
        readers => copy_into(&mut vec![None; readers], fanout, item, reserved),
    }
}

#[inline(always)]
fn copy_into<T: Clone>(
    copies: &mut [Option<T>],
    fanout: &Fanout<T>,
    item: T,
    reserved: bool,
) -> Result<(), (T, Refusal)> {
    let slot = ReservedSlot(reserved.then_some(fanout));
    copies[1..].fill_with(|| Some(item.clone()));
    std::mem::forget(slot);
    copies[0] = Some(item);
    let Err(refusal) = fanout.deliver(copies, reserved) else { return Ok(()) };
    let item = copies[0].take().expect("a refusal leaves the copies");
    match refusal {
        Some(refusal) => Err((item, refusal)),
        // A reader joined meanwhile.
        None => copy_to_all(fanout, item, reserved),
    }
}
