//! An input that several tasks take turns to poll, with no task of its own.

use crate::core::sync::Lock;
use std::task::{Context, Waker};

/// Holds state that is taken out of the lock to be used, so that nobody ever blocks on it.
pub struct TakeTurns<B> {
    slot: Lock<Slot<B>>,
    /// Wakes every runner, since the one that polled last may never poll again.
    everyone: Waker,
}

struct Slot<B> {
    state: Option<Box<B>>,
    /// Who came for the state while it was out. Only they are woken when it is back: if its holder
    /// were too, two threads could go on missing and waking each other with nothing to do.
    latecomers: Vec<Waker>,
}

impl<B> TakeTurns<B> {
    pub fn new(state: B, everyone: Waker) -> Self {
        let slot = Slot { state: Some(Box::new(state)), latecomers: Vec::new() };
        Self { slot: Lock::new(slot), everyone }
    }

    /// Runs with the state. If it is out, gives `None`, and `runner` is woken when it is back.
    pub fn run<R>(
        &self,
        runner: &Waker,
        turn: impl FnOnce(&mut B, &mut Context<'_>) -> R,
    ) -> Option<R> {
        struct Return<'a, B>(&'a TakeTurns<B>, Option<Box<B>>);
        impl<B> Drop for Return<'_, B> {
            fn drop(&mut self) {
                let back = Slot { state: self.1.take(), latecomers: Vec::new() };
                let missed = std::mem::replace(&mut *self.0.slot.lock(), back);
                missed.latecomers.into_iter().for_each(Waker::wake);
            }
        }

        let state = self.slot.lock().state.take();
        let mut out = Return(self, Some(state.or_else(|| self.take_or_wait(runner))?));
        Some(turn(out.1.as_mut()?, &mut Context::from_waker(&self.everyone)))
    }

    /// Runs with the state if it is at hand.
    pub fn visit<R>(&self, turn: impl FnOnce(&mut B) -> R) -> Option<R> {
        self.run(&self.everyone, |state, _| turn(state))
    }

    #[cold]
    fn take_or_wait(&self, runner: &Waker) -> Option<Box<B>> {
        // Cloned, and dropped if it is not needed, outside the lock.
        let runner = runner.clone();
        let mut slot = self.slot.lock();
        if slot.state.is_none()
            && !slot.latecomers.iter().rev().take(8).any(|known| known.will_wake(&runner))
        {
            slot.latecomers.push(runner);
        }
        slot.state.take()
    }
}
