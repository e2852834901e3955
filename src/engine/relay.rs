//! An input that several tasks take turns to poll, with no task of its own.

use crate::core::sync::Lock;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

/// Holds a baton that is taken out of the lock to be used, so that nobody ever blocks on it.
pub struct Relay<B> {
    /// The baton, and whether somebody came for it while it was out.
    rack: Lock<(Option<Box<B>>, bool)>,
    /// Wakes every runner, since the one that polled last may never poll again.
    everyone: Waker,
}

impl<B> Relay<B> {
    pub fn new(baton: B, everyone: Waker) -> Self {
        Self { rack: Lock::new((Some(Box::new(baton)), false)), everyone }
    }

    /// Runs with the baton. If it is out, gives `None`, and everyone is woken when it is back.
    pub fn run<R>(&self, lap: impl FnOnce(&mut B, &mut Context<'_>) -> R) -> Option<R> {
        struct Return<'a, B>(&'a Relay<B>, Option<Box<B>>);
        impl<B> Drop for Return<'_, B> {
            fn drop(&mut self) {
                let (_, missed) =
                    std::mem::replace(&mut *self.0.rack.lock(), (self.1.take(), false));
                if missed {
                    self.0.everyone.wake_by_ref();
                }
            }
        }

        let mut rack = self.rack.lock();
        rack.1 = rack.0.is_none();
        let baton = rack.0.take()?;
        drop(rack);
        let mut out = Return(self, Some(baton));
        Some(lap(out.1.as_mut()?, &mut Context::from_waker(&self.everyone)))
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
        self.relay.run(lap)
    }

    /// Runs with the baton if it is at hand.
    pub fn visit<R>(&self, lap: impl FnOnce(&mut B) -> R) -> Option<R> {
        self.relay.run(|baton, _| lap(baton))
    }
}
