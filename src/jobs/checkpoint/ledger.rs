//! Which items of a checkpoint are unfinished, and which position is safe in each partition.
//!
//! Keys, positions and wakers are the user's, so they are dropped and woken outside the lock.

use super::ticket::{Issuer, Place};
use crate::core::less;
use crate::core::shrink::Shrink;
use crate::core::sync::{Lock, WakerCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

pub struct Ledger<K, P> {
    state: Lock<State<K, P>>,
    max_open: usize,
    /// Notified when there is room again, or the intake closes.
    pub reader: WakerCell,
    /// Notified when a position is due, a ticket is dropped, or the last ticket is settled.
    pub committer: WakerCell,
}

struct State<K, P> {
    ids: HashMap<Arc<K>, u64>,
    lanes: BTreeMap<u64, Lane<K, P>>,
    next_id: u64,
    /// The lanes whose safe position has moved since the last commit began.
    due: Vec<u64>,
    /// The items from the oldest unfinished one on, in all lanes.
    open: usize,
    status: Status,
}

#[derive(Clone, Copy, Default)]
pub struct Status {
    /// How many tickets are neither done nor dropped.
    pub unsettled: usize,
    /// The index of the first item whose ticket was dropped.
    pub dropped: Option<u64>,
    /// No more items are to be read.
    closed: bool,
    /// A ticket was dropped, or a commit failed.
    pub has_fault: bool,
    /// The pipeline read its input to the end, rather than cancel it as `take` does.
    pub read_to_end: bool,
}

/// One partition, from its first item until it is revoked.
struct Lane<K, P> {
    key: Arc<K>,
    /// Each position from the oldest unfinished item on, and whether its item is done.
    open: VecDeque<(P, bool)>,
    /// The index of the first of these.
    first: u64,
    unsettled: usize,
    safe: Option<P>,
    is_due: bool,
    /// Tasks that wait for `unsettled` to be 0.
    watchers: Vec<Waker>,
}

impl<K, P> Ledger<K, P> {
    pub fn new(max_open: usize) -> Arc<Self> {
        let state = Lock::new(State {
            ids: HashMap::new(),
            lanes: BTreeMap::new(),
            next_id: 0,
            due: Vec::new(),
            open: 0,
            status: Status::default(),
        });
        let (reader, committer) = Default::default();
        Arc::new(Self { state, max_open, reader, committer })
    }

    pub fn status(&self) -> Status {
        self.state.lock().status
    }

    /// How many more items may be read now, or `None` if the intake has closed.
    pub fn room(&self) -> Option<usize> {
        let state = self.state.lock();
        (!state.status.closed).then(|| less(self.max_open, state.open))
    }

    pub fn close(&self) {
        if !mem::replace(&mut self.state.lock().status.closed, true) {
            self.reader.notify();
        }
    }

    pub fn note_failed_commit(&self) {
        self.state.lock().status.has_fault = true;
        self.close();
    }

    pub fn note_read_to_end(&self) {
        self.state.lock().status.read_to_end = true;
    }

    /// The safe positions that have moved. `get` takes or copies each, and runs under the lock.
    pub fn take_due(&self, get: fn(&mut Option<P>) -> Option<P>) -> Vec<(Arc<K>, P)> {
        let State { due, lanes, .. } = &mut *self.state.lock();
        let position = |id| {
            let lane = lanes.get_mut(&id)?;
            lane.is_due = false;
            Some((lane.key.clone(), get(&mut lane.safe)?))
        };
        due.drain(..).filter_map(position).collect()
    }
}

impl<K: Hash + Eq, P> Ledger<K, P> {
    pub fn enter(&self, key: K, position: P) -> Place {
        let state = &mut *self.state.lock();
        let id = match state.ids.get(&key) {
            Some(id) => *id,
            None => state.add_lane(Arc::new(key)),
        };
        let lane = state.lanes.get_mut(&id).expect("each id has a lane");
        let index = lane.first + lane.open.len() as u64;
        lane.open.push_back((position, false));
        lane.unsettled += 1;
        state.status.unsettled += 1;
        state.open += 1;
        Place { lane: id, index }
    }

    /// Forgets a partition, and gives its safe position.
    pub fn revoke(&self, key: &K) -> Option<P> {
        let mut state = self.state.lock();
        let id = state.ids.remove(key)?;
        let lane = state.lanes.remove(&id)?;
        state.open -= lane.open.len();
        state.status.unsettled -= lane.unsettled;
        drop(state);
        self.reader.notify();
        self.committer.notify();
        lane.watchers.into_iter().for_each(Waker::wake);
        lane.safe
    }

    /// Is ready when the partition has no unsettled ticket.
    pub fn poll_settled(&self, key: &K, waker: &Waker) -> Poll<()> {
        let waker = waker.clone();
        let state = &mut *self.state.lock();
        let lane = state.ids.get(key).and_then(|id| state.lanes.get_mut(id));
        let Some(lane) = lane.filter(|lane| lane.unsettled > 0) else { return Poll::Ready(()) };
        if !lane.watchers.iter().any(|known| known.will_wake(&waker)) {
            lane.watchers.push(waker);
        }
        Poll::Pending
    }
}

impl<K: Hash + Eq, P> State<K, P> {
    fn add_lane(&mut self, key: Arc<K>) -> u64 {
        self.next_id += 1;
        self.ids.insert(key.clone(), self.next_id);
        let (open, watchers) = Default::default();
        let lane = Lane { key, open, first: 0, unsettled: 0, safe: None, is_due: false, watchers };
        self.lanes.insert(self.next_id, lane);
        self.next_id
    }
}

impl<K: Send + Sync, P: Send> Issuer for Ledger<K, P> {
    fn settle(&self, place: Place, done: bool) {
        let mut passed = Vec::new();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let Some(lane) = state.lanes.get_mut(&place.lane) else { return };
        lane.open[(place.index - lane.first) as usize].1 = done;
        lane.unsettled -= 1;
        state.status.unsettled -= 1;
        if !done {
            state.status.dropped.get_or_insert(place.index);
            (state.status.closed, state.status.has_fault) = (true, true);
        }

        let finished = lane.open.iter().take_while(|(_, done)| *done).count();
        for (position, _) in lane.open.drain(..finished) {
            passed.extend(lane.safe.replace(position));
        }
        lane.first += finished as u64;
        state.open -= finished;
        if finished > 0 && !mem::replace(&mut lane.is_due, true) {
            state.due.push(place.lane);
        }
        lane.open.shrink_after_burst();
        let watchers = if lane.unsettled == 0 { mem::take(&mut lane.watchers) } else { Vec::new() };
        let changed = finished > 0 || !done || state.status.unsettled == 0;
        drop(guard);

        watchers.into_iter().for_each(Waker::wake);
        if changed {
            self.reader.notify();
            self.committer.notify();
        }
    }

    fn is_revoked(&self, place: Place) -> bool {
        !self.state.lock().lanes.contains_key(&place.lane)
    }
}
