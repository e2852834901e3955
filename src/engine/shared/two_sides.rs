//! An input that an operator shares with a part of it that was handed to the user.

use super::take_turns::TakeTurns;
use crate::core::sync::{AtomicBool, Lock, Ordering};
use crate::operator::prelude::*;
use crate::rt::TimerHome;
use std::sync::Arc;
use std::task::{Wake, Waker};

#[derive(Clone, Copy)]
pub enum Side {
    Outer,
    Inner,
}

#[derive(Default)]
struct Wakers {
    sides: Lock<[Option<Waker>; 2]>,
    /// The lock orders this with each side's registration and look at it.
    was_woken: AtomicBool,
}

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::Relaxed);
        let sides = std::mem::take(&mut *self.sides.lock());
        sides.into_iter().flatten().for_each(Waker::wake);
    }
}

/// Both sides poll the input. It is skipped when that can bring nothing new, or each stage of this
/// kind would double the polls of the source.
pub struct SharedInput<S, E> {
    pub input: Pin<Box<Input<S, E>>>,
    /// What the input was shown when it last answered `Pending`.
    idle: Option<(Ask, StopStage, TimerHome)>,
    wakers: Arc<Wakers>,
}

impl<T, E, S: Source<Item = T, Error = E>> SharedInput<S, E> {
    /// Whether one side waits for an item.
    pub fn is_awaited(&self) -> bool {
        self.idle.is_some_and(|(ask, ..)| ask.is_open())
    }

    /// While one side waits for an item, a poll by the other stays open, and may bring one.
    pub fn pull(&mut self, cx: &mut Context<'_>, credit: Credit<'_>, ask: Ask) -> Poll<Option<T>> {
        let awaited = self.idle.map(|(known, ..)| known).filter(|known| known.is_open());
        let ask = awaited.map_or(ask, |known| Ask::open(known.demand().max(ask.demand())));
        let was_woken = self.wakers.was_woken.swap(false, Ordering::Relaxed);
        let shown =
            || Some((ask, credit.stage(), TimerHome::here())).filter(|_| !credit.is_probing());
        if !was_woken && self.idle.is_some() && self.idle == shown() {
            return Poll::Pending;
        }
        let polled = self.input.as_mut().pull(cx, credit, ask);
        self.idle = if polled.is_pending() { shown() } else { None };
        polled
    }
}

pub struct TwoSides<B> {
    turns: TakeTurns<B>,
    wakers: Arc<Wakers>,
}

impl<B> TwoSides<B> {
    pub fn new<S, E>(source: Option<S>, state: impl FnOnce(SharedInput<S, E>) -> B) -> Arc<Self> {
        let wakers = Arc::<Wakers>::default();
        let input =
            SharedInput { input: Box::pin(Input::new(source)), idle: None, wakers: wakers.clone() };
        Arc::new(Self { turns: TakeTurns::new(state(input), wakers.clone().into()), wakers })
    }

    /// Runs with the state, after noting whom to wake for `side`.
    pub fn run<R>(
        &self,
        side: Side,
        cx: &mut Context<'_>,
        turn: impl FnOnce(&mut B, &mut Context<'_>) -> Poll<R>,
    ) -> Poll<R> {
        let (side, sides) = (side as usize, &self.wakers.sides);
        if !sides.lock()[side].as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
            let waker = cx.waker().clone();
            let _stale = sides.lock()[side].replace(waker);
        }
        self.turns.run(cx.waker(), turn).unwrap_or(Poll::Pending)
    }

    /// Runs with the state if it is at hand.
    pub fn visit<R>(&self, turn: impl FnOnce(&mut B) -> R) -> Option<R> {
        self.turns.visit(turn)
    }
}
