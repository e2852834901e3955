//! An input that several tasks take turns to poll, with no task of its own.

use crate::core::sync::Lock;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

/// Holds a baton that is taken out of the lock to be used, so that nobody ever blocks on it.
pub struct Relay<B> {
    rack: Lock<Rack<B>>,
    /// Wakes every runner, since the one that polled last may never poll again.
    everyone: Waker,
}

struct Rack<B> {
    baton: Option<Box<B>>,
    /// Who came for the baton while it was out. Only they are woken when it is back: if its holder
    /// were too, two threads could go on missing and waking each other with nothing to do.
    latecomers: Vec<Waker>,
}

impl<B> Relay<B> {
    pub fn new(baton: B, everyone: Waker) -> Self {
        let rack = Rack { baton: Some(Box::new(baton)), latecomers: Vec::new() };
        Self { rack: Lock::new(rack), everyone }
    }

    /// Runs with the baton. If it is out, gives `None`, and `runner` is woken when it is back.
    pub fn run<R>(
        &self,
        runner: &Waker,
        lap: impl FnOnce(&mut B, &mut Context<'_>) -> R,
    ) -> Option<R> {
        struct Return<'a, B>(&'a Relay<B>, Option<Box<B>>);
        impl<B> Drop for Return<'_, B> {
            fn drop(&mut self) {
                let back = Rack { baton: self.1.take(), latecomers: Vec::new() };
                let missed = std::mem::replace(&mut *self.0.rack.lock(), back);
                missed.latecomers.into_iter().for_each(Waker::wake);
            }
        }

        let baton = self.rack.lock().baton.take();
        let mut out = Return(self, Some(baton.or_else(|| self.take_or_wait(runner))?));
        Some(lap(out.1.as_mut()?, &mut Context::from_waker(&self.everyone)))
    }

    #[cold]
    fn take_or_wait(&self, runner: &Waker) -> Option<Box<B>> {
        // Cloned, and dropped if it is not needed, outside the lock.
        let runner = runner.clone();
        let mut rack = self.rack.lock();
        if rack.baton.is_none() && !rack.latecomers.iter().any(|known| known.will_wake(&runner)) {
            rack.latecomers.push(runner);
        }
        rack.baton.take()
    }
}

#[derive(Clone, Copy)]
pub enum Seat {
    Outer,
    Inner,
}

#[derive(Default)]
struct Seats(Lock<[Option<Waker>; 2]>);

impl Wake for Seats {
    fn wake(self: Arc<Self>) {
        let wakers = std::mem::take(&mut *self.0.lock());
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

/// A relay between an operator and a part of it that was handed to the user.
pub struct Duo<B> {
    relay: Relay<B>,
    seats: Arc<Seats>,
}

impl<B> Duo<B> {
    pub fn new(baton: B) -> Arc<Self> {
        let seats = Arc::<Seats>::default();
        Arc::new(Self { relay: Relay::new(baton, seats.clone().into()), seats })
    }

    /// Runs with the baton, after noting whom to wake for `seat`.
    pub fn run<R>(
        &self,
        seat: Seat,
        cx: &mut Context<'_>,
        lap: impl FnOnce(&mut B, &mut Context<'_>) -> R,
    ) -> Option<R> {
        let seat = seat as usize;
        if !self.seats.0.lock()[seat].as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
            let waker = cx.waker().clone();
            let _stale = self.seats.0.lock()[seat].replace(waker);
        }
        self.relay.run(cx.waker(), lap)
    }

    /// Runs with the baton if it is at hand.
    pub fn visit<R>(&self, lap: impl FnOnce(&mut B) -> R) -> Option<R> {
        self.relay.run(&self.relay.everyone, |baton, _| lap(baton))
    }
}
