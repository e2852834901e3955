//! The state under the lock.

use super::lane::{Lane, Overflow, ReadProgress};
use super::wakes::Wakes;
use crate::core::Error;
use crate::core::shrink::Shrink;
use crate::core::sync::{AtomicUsize, Guard, Lock, Ordering};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// Why an item was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// There is no room now, or none came in time.
    Full,
    /// There was no room, and so the consumer's [`Overflow::Fail`] policy has ended the flux.
    Overflowed,
    /// A producer has ended the flux.
    Closed,
    /// Nobody is reading: the consumer has left, or there is no subscriber.
    NoConsumer,
    /// More permits were asked for than the buffer could ever hold.
    TooMany,
}

pub struct Fanout<T> {
    pub(super) state: Lock<State<T>>,
    /// A copy of `State::live`, so that a producer can clone before it takes the lock.
    live: AtomicUsize,
    /// Whether producers take the lock for every item, and not for every batch.
    is_busy: bool,
}

pub(super) struct Waiter {
    pub need: usize,
    pub is_sink: bool,
    /// `None` once it has been woken to look for itself.
    pub waker: Option<Waker>,
}

pub(super) struct State<T> {
    pub lanes: Vec<Lane<T>>,
    /// How many lanes still take items.
    pub live: usize,
    /// How many items can go to every lane with no check and no wake. `update` resets it.
    pub clear: usize,
    /// How many readers have ever joined.
    pub joined: u64,
    /// Slots promised to claims, in every lane that waits.
    pub reserved: u128,
    /// Claims that wait for room, oldest first.
    pub waiters: BTreeMap<u64, Waiter>,
    /// How many lanes keep the first waiter waiting.
    pub blockers: usize,
    /// Tasks that wait for the last reader to leave.
    pub watchers: BTreeMap<u64, Waker>,
    pub tickets: u64,
    pub closed: Option<Result<(), Error>>,
    pub dropped: u64,
}

impl<T> State<T> {
    #[inline]
    pub fn refusal(&self) -> Result<(), Refusal> {
        match self.closed {
            _ if self.live > 0 => Ok(()),
            Some(_) => Err(Refusal::Closed),
            None => Err(Refusal::NoConsumer),
        }
    }

    #[inline]
    pub fn has_room(&self, need: usize) -> bool {
        self.lanes.iter().all(|lane| lane.has_room(self.reserved, need))
    }

    /// Gives room to waiters in order, and has each lane that blocks the next report its progress.
    pub fn grant(&mut self, wakes: &mut Wakes) {
        let mut contested = false;
        while let Some(mut entry) = self.waiters.first_entry() {
            let (reserved, waiter) = (self.reserved, entry.get_mut());
            let lanes = self.lanes.iter_mut();
            self.blockers = lanes.map(|lane| usize::from(lane.blocks(reserved, waiter.need))).sum();
            if self.blockers > 0 {
                return;
            }
            if let Some(waker) = waiter.waker.take() {
                wakes.push(waker);
            }
            match waiter.is_sink {
                true => contested = true,
                // A sink may or may not come for the room, so this one must come and see.
                false if contested => return,
                false => self.reserved += waiter.need as u128,
            }
            entry.remove();
        }
    }

    /// The lane has taken an item or ended. The last blocker to do so looks for room again.
    pub fn unblock(&mut self, index: usize, wakes: &mut Wakes) {
        if std::mem::take(&mut self.lanes[index].blocking) {
            self.blockers -= 1;
            if self.blockers == 0 {
                self.grant(wakes);
            }
        }
    }

    /// Stops a lane from taking items. Its reader gets `end` after its backlog.
    pub fn seal(&mut self, index: usize, end: Result<(), Error>, wakes: &mut Wakes) {
        self.lanes[index].seal(end, wakes);
        self.live -= 1;
        self.unblock(index, wakes);
        if self.live == 0 {
            std::mem::take(&mut self.watchers).into_values().for_each(|waker| wakes.push(waker));
        }
    }

    pub fn live_lanes(&self) -> impl Iterator<Item = &Lane<T>> {
        self.lanes.iter().filter(|lane| lane.is_live())
    }
}

impl<T> Fanout<T> {
    pub fn new() -> Arc<Self> {
        Self::with(true)
    }

    /// For a producer that only appends batches.
    pub fn for_batches() -> Arc<Self> {
        Self::with(false)
    }

    fn with(is_busy: bool) -> Arc<Self> {
        let state = State {
            lanes: Vec::new(),
            live: 0,
            clear: 0,
            joined: 0,
            reserved: 0,
            waiters: BTreeMap::new(),
            blockers: 0,
            watchers: BTreeMap::new(),
            tickets: 0,
            closed: None,
            dropped: 0,
        };
        Arc::new(Self { state: Lock::new(state), live: AtomicUsize::new(0), is_busy })
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, State<T>> {
        if self.is_busy { self.state.lock_busy() } else { self.state.lock() }
    }

    /// Changes the state, and then wakes whom that concerns. `change` must return whatever it
    /// removes of the user's, to be dropped outside the lock.
    #[inline]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T>, &mut Wakes) -> R) -> R {
        self.update_under(self.lock(), change)
    }

    #[inline]
    pub(super) fn update_under<R>(
        &self,
        mut state: Guard<'_, State<T>>,
        change: impl FnOnce(&mut State<T>, &mut Wakes) -> R,
    ) -> R {
        let mut wakes = Wakes::default();
        let live = state.live;
        state.clear = 0;
        let result = change(&mut state, &mut wakes);
        if state.live != live {
            self.live.store(state.live, Ordering::Relaxed);
        }
        drop(state);
        wakes.wake();
        result
    }

    pub(super) fn add_lane(&self, capacity: usize, overflow: Overflow) -> Arc<ReadProgress> {
        self.update(|state, wakes| {
            let index = state.lanes.len();
            state.lanes.push(Lane::new(index, state.joined, capacity, overflow));
            state.live += 1;
            state.joined += 1;
            if let Some(end) = state.closed.clone() {
                state.seal(index, end, wakes);
            }
            state.lanes[index].progress.clone()
        })
    }

    /// How many readers take items.
    #[inline]
    pub fn readers(&self) -> usize {
        self.live.load(Ordering::Relaxed)
    }

    /// Ends every lane after its backlog. With `remember`, later readers get the same end; without,
    /// the one reader gets the only handle to an error, and so can downcast it.
    pub fn close(&self, end: Result<(), Error>, remember: bool) {
        let _unused = self.update(|state, wakes| {
            if state.closed.is_some() {
                return Some(end);
            }
            state.closed = Some(if remember { end.clone() } else { Ok(()) });
            let mut ends = std::iter::repeat_n(end, state.live.max(1));
            for index in 0..state.lanes.len() {
                if state.lanes[index].is_live() {
                    state.seal(index, ends.next()?, wakes);
                }
            }
            ends.next()
        });
    }

    /// Fails every reader at once, ahead of its backlog, even after a close.
    pub fn abort(&self, error: Error, remember: bool) {
        let _replaced = self.update(|state, wakes| {
            let mut replaced = Vec::new();
            state.closed.get_or_insert_with(|| if remember { Err(error.clone()) } else { Ok(()) });
            let mut errors = std::iter::repeat_n(error, state.lanes.len().max(1));
            for (index, error) in (0..state.lanes.len()).zip(&mut errors) {
                if state.lanes[index].is_live() {
                    state.seal(index, Ok(()), wakes);
                }
                replaced.push(state.lanes[index].abort(error, wakes));
            }
            (replaced, errors.next())
        });
    }

    /// Is ready once no reader takes items. A pending `ticket` must go to [`unwatch`](Self::unwatch).
    pub fn poll_deserted(&self, ticket: &mut Option<u64>, cx: &mut Context<'_>) -> Poll<()> {
        let waker = cx.waker().clone();
        let (polled, _stale) = self.update(|state, _| {
            if state.live == 0 {
                return (Poll::Ready(()), Some(waker));
            }
            state.tickets += 1;
            (Poll::Pending, state.watchers.insert(*ticket.get_or_insert(state.tickets), waker))
        });
        polled
    }

    pub fn unwatch(&self, ticket: u64) {
        let _waker = self.update(|state, _| state.watchers.remove(&ticket));
    }

    pub fn closed(&self) -> Option<Result<(), Error>> {
        self.state.lock().closed.clone()
    }

    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// Whether a reader has read all there is, and waits for more.
    pub fn is_awaited(&self) -> bool {
        self.state.lock().lanes.iter().any(|lane| lane.hungry)
    }

    /// The longest backlog.
    pub fn lag(&self) -> usize {
        self.state.lock().lanes.iter().map(Lane::backlog).max().unwrap_or(0)
    }

    /// The least demand that its backlog does not cover.
    pub fn least_demand(&self) -> usize {
        self.state.lock().live_lanes().map(Lane::unmet).min().unwrap_or(0)
    }

    /// The least room, and the greatest demand that a backlog does not cover.
    pub fn room_and_demand(&self) -> (usize, usize) {
        let state = self.state.lock();
        let room = state.live_lanes().map(Lane::room).min().unwrap_or(0);
        (room, state.live_lanes().map(Lane::unmet).max().unwrap_or(0))
    }

    /// Lists the live lanes in `readers`, unless `generation` shows that none has come or gone.
    pub fn live_readers(
        &self,
        generation: &mut (u64, usize),
        readers: &mut Vec<Arc<ReadProgress>>,
    ) {
        let state = self.state.lock();
        if std::mem::replace(generation, (state.joined, state.live)) != *generation {
            readers.clear();
            readers.extend(state.live_lanes().map(|lane| lane.progress.clone()));
            readers.shrink_after_burst();
        }
    }

    /// Moves `items` into one lane whatever its bound, and then ends it if `end` is given.
    pub fn append(
        &self,
        progress: &ReadProgress,
        items: &mut Vec<T>,
        mut end: Option<Result<(), Error>>,
    ) {
        self.update(|state, wakes| {
            if let Some(lane) = state.lanes.get_mut(progress.index()).filter(|lane| lane.is_live())
            {
                lane.append(items, wakes);
                if let Some(end) = end.take() {
                    state.seal(progress.index(), end, wakes);
                }
            }
        });
        items.clear();
    }

    pub fn wake_readers(&self) {
        self.update(|state, wakes| state.lanes.iter_mut().for_each(|lane| lane.wake(wakes)));
    }
}
