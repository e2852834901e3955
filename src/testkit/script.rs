use crate::core::sync::Lock;
use crate::flux::Flux;
use crate::operator::prelude::*;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::Waker;

/// A source that a test feeds by hand, and that records the demand it was shown.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let script = Script::<u8>::new();
/// Verifier::new(script.flux().chunks(2))
///     .request(3)
///     .then(|| script.extend([1, 2]))
///     .expect_next(vec![1, 2])
///     .cancel();
/// assert_eq!(script.demands(), [0, 6, 5, 4]);
/// assert!(script.is_cancelled());
/// ```
#[doc(alias("TestPublisher"))]
pub struct Script<T, E = Infallible>(Arc<Lock<State<T, E>>>);

struct State<T, E> {
    items: VecDeque<T>,
    end: Option<Result<(), E>>,
    waker: Option<Waker>,
    demands: Vec<usize>,
    emitted: usize,
    ended: bool,
    dropped: bool,
}

impl<T, E> Script<T, E> {
    /// A script with nothing in it.
    pub fn new() -> Self {
        let (items, demands) = (VecDeque::new(), Vec::new());
        let state = State {
            items,
            end: None,
            waker: None,
            demands,
            emitted: 0,
            ended: false,
            dropped: false,
        };
        Self(Arc::new(Lock::new(state)))
    }

    /// The flux that plays the script. Make only one.
    pub fn flux(&self) -> Flux<impl Source<Item = T, Error = E> + use<T, E>> {
        Flux::new(Player(self.clone()))
    }

    /// Adds an item, which waits for credit.
    pub fn push(&self, item: T) {
        self.change(|state| state.items.push_back(item));
    }

    /// Adds several items.
    pub fn extend(&self, items: impl IntoIterator<Item = T>) {
        items.into_iter().for_each(|item| self.push(item));
    }

    /// Completes after the items.
    pub fn complete(&self) {
        self.change(|state| state.end = Some(Ok(())));
    }

    /// Fails after the items.
    pub fn fail(&self, error: E) {
        self.change(|state| state.end = Some(Err(error)));
    }

    /// Each demand that it was shown, without repeats.
    pub fn demands(&self) -> Vec<usize> {
        self.0.lock().demands.clone()
    }

    /// The greatest demand that it was shown.
    pub fn max_demand(&self) -> usize {
        self.demands().into_iter().max().unwrap_or(0)
    }

    /// How many items it has emitted.
    pub fn emitted(&self) -> usize {
        self.0.lock().emitted
    }

    /// Whether the flux was dropped before its end.
    pub fn is_cancelled(&self) -> bool {
        let state = self.0.lock();
        state.dropped && !state.ended
    }

    fn change(&self, change: impl FnOnce(&mut State<T, E>)) {
        let mut state = self.0.lock();
        change(&mut state);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T, E> Clone for Script<T, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, E> Default for Script<T, E> {
    fn default() -> Self {
        Self::new()
    }
}

struct Player<T, E>(Script<T, E>);

impl<T, E> Source for Player<T, E> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut waker = Some(cx.waker().clone());
        let mut state = self.0.0.lock();
        if state.demands.last() != Some(&credit.demand()) {
            state.demands.push(credit.demand());
        }
        if let Some(token) = credit.token()
            && let Some(item) = state.items.pop_front()
        {
            state.emitted += 1;
            return Poll::Ready(Signal::Next(item, token));
        }
        if state.items.is_empty()
            && let Some(end) = state.end.take().or(credit.is_draining().then_some(Ok(())))
        {
            state.ended = true;
            return Poll::Ready(end.into());
        }
        std::mem::swap(&mut state.waker, &mut waker);
        Poll::Pending
    }
}

impl<T, E> Drop for Player<T, E> {
    fn drop(&mut self) {
        self.0.0.lock().dropped = true;
    }
}

impl<T, E> std::fmt::Debug for Script<T, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Script").field("emitted", &self.emitted()).finish_non_exhaustive()
    }
}
