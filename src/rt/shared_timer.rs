//! One timer for all the calls that take turns in a slot.
//!
//! Setting and clearing a runtime's timer costs more than a small call does. So a timeout leaves its
//! deadline with the slot that polls it. The slot's timer stays set for an earlier call's deadline,
//! and is moved only when it fires.

use super::Instant;
use super::alarm::{Alarm, Deadline};
use super::clock::Clock;
use std::cell::Cell;
use std::task::{Context, Waker};

#[derive(Clone, Copy)]
struct Request {
    clock: &'static dyn Clock,
    now: Instant,
    deadline: Instant,
}

thread_local! {
    /// The slot that is being polled, by the address behind its waker.
    static SLOT: Cell<usize> = const { Cell::new(0) };
    /// The slot that `REQUEST` is for.
    static ASKED: Cell<usize> = const { Cell::new(0) };
    static REQUEST: Cell<Option<Request>> = const { Cell::new(None) };
}

/// Has the slot that `waker` belongs to woken by `deadline`, and says whether there is one.
#[inline]
pub(super) fn request(
    waker: &Waker,
    clock: &'static dyn Clock,
    now: Instant,
    deadline: Instant,
) -> bool {
    let (slot, asked) = (SLOT.get(), ASKED.get());
    let earlier = REQUEST.get().filter(|_| asked != 0);
    if slot == 0
        || slot != waker.data().addr()
        || earlier.is_some_and(|earlier| asked != slot || !std::ptr::eq(earlier.clock, clock))
    {
        return false;
    }
    let deadline = earlier.map_or(deadline, |earlier| earlier.deadline.min(deadline));
    REQUEST.replace(Some(Request { clock, now, deadline }));
    ASKED.replace(slot);
    true
}

/// The timers of a set of slots, as far as the last slot whose call has had a timeout.
#[derive(Default)]
pub(crate) struct SharedTimers(Vec<Alarm>);

impl SharedTimers {
    /// Runs `poll`, and serves the timeouts that it polls with `waker`, which is the slot's own.
    #[inline(always)]
    pub fn around<R>(&mut self, index: usize, waker: &Waker, poll: impl FnOnce() -> R) -> R {
        let slot = waker.data().addr();
        let polling = Polling { outer: SLOT.replace(slot) };
        let polled = poll();
        if ASKED.get() == slot {
            self.serve(index, waker);
        }
        drop(polling);
        polled
    }

    fn serve(&mut self, index: usize, waker: &Waker) {
        let Some(Request { clock, now, deadline }) = REQUEST.get() else { return };
        if index >= self.0.len() {
            self.0.resize_with(index + 1, Alarm::default);
        }
        let alarm = &mut self.0[index];
        if !alarm.built_in_clock().is_some_and(|known| std::ptr::eq(known, clock)) {
            *alarm = Alarm::on(clock);
        }
        if alarm.poll_at(&mut Context::from_waker(waker), now, Deadline::At(deadline)).is_ready() {
            waker.wake_by_ref();
        }
    }
}

/// Brings back the slot around this one, after a panic too.
struct Polling {
    outer: usize,
}

impl Drop for Polling {
    #[inline(always)]
    fn drop(&mut self) {
        if SLOT.replace(self.outer) == ASKED.get() {
            ASKED.replace(0);
        }
    }
}
