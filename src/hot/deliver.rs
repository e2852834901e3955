//! Hands one item to every reader of a queue.

use super::refused::SubmitError;
use crate::queue::fanout::{Fanout, Refusal};
use std::slice;

/// Clones an item for each of several readers, and delivers it. A refusal leaves it in place.
// The item stays behind a reference, as each move of a large one takes that much stack.
pub(super) type Copier<T> = fn(&Fanout<T>, &mut Option<T>, bool) -> Result<(), Refusal>;

#[inline(always)]
pub(super) fn deliver<T>(
    fanout: &Fanout<T>,
    copier: Option<Copier<T>>,
    item: T,
    reserved: bool,
) -> Result<(), SubmitError<T>> {
    let mut item = Some(item);
    let sent = match copier {
        None => fanout
            .deliver(slice::from_mut(&mut item), reserved)
            .map_err(|refusal| refusal.unwrap_or(Refusal::Full)),
        Some(copy_to_all) => copy_to_all(fanout, &mut item, reserved),
    };
    match sent {
        Ok(()) => Ok(()),
        Err(reason) => refused(&mut item, reason),
    }
}

#[inline]
fn refused<T>(item: &mut Option<T>, reason: Refusal) -> Result<(), SubmitError<T>> {
    Err(SubmitError { item: item.take().expect("a refusal leaves the item"), reason })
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
    item: &mut Option<T>,
    reserved: bool,
) -> Result<(), Refusal> {
    const FEW: usize = 16;

    /// This frame exists only for small items.
    #[inline(never)]
    fn on_stack<T, R>(count: usize, fill: impl FnOnce(&mut [Option<T>]) -> R) -> R {
        fill(&mut [const { None }; FEW][..count])
    }

    #[inline(never)]
    fn on_heap<T>(count: usize) -> Vec<Option<T>> {
        (0..count).map(|_| None).collect()
    }

    let mut attempt = |copies: &mut [Option<T>]| {
        let slot = ReservedSlot(reserved.then_some(fanout));
        copies[1..].iter_mut().for_each(|copy| copy.clone_from(item));
        std::mem::forget(slot);
        std::mem::swap(&mut copies[0], item);
        fanout.deliver(copies, reserved).inspect_err(|_| std::mem::swap(&mut copies[0], item))
    };
    loop {
        let sent = match fanout.readers().max(1) {
            readers @ ..=FEW if size_of::<T>() <= 256 => on_stack(readers, &mut attempt),
            readers => attempt(&mut on_heap(readers)),
        };
        match sent {
            Ok(()) => return Ok(()),
            Err(Some(refusal)) => return Err(refusal),
            // A reader joined meanwhile.
            Err(None) => {}
        }
    }
}
