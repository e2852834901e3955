//! The value of one variable, and the readers that wait for it to change.

use crate::core::sync::Lock;
use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

/// A value behind an `Arc`, so that it is cloned outside the lock, and how often it has been set.
pub type Stamped = (u64, Arc<dyn Any + Send + Sync>);

pub struct VarCell(Lock<State>);

struct State {
    value: Stamped,
    is_closed: bool,
    waiting: Waiting,
}

/// The readers that wait for the next change, which wakes and forgets them all.
#[derive(Default)]
struct Waiting {
    /// Place 0. One reader costs no allocation.
    first: Option<Waker>,
    others: Vec<Option<Waker>>,
    places: usize,
    free: Vec<usize>,
}

impl Waiting {
    fn at(&mut self, place: usize) -> &mut Option<Waker> {
        if place > self.others.len() {
            self.others.push(None);
        }
        if place == 0 { &mut self.first } else { &mut self.others[place - 1] }
    }

    fn vacant(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            self.places += 1;
            self.places - 1
        })
    }

    fn wake(self) {
        self.first.into_iter().for_each(Waker::wake);
        self.others.into_iter().flatten().for_each(Waker::wake);
    }
}

/// What one reader knows of one variable.
#[derive(Default)]
pub struct Seen {
    pub version: Option<u64>,
    /// Its place among those who wait for that version to change.
    place: Option<usize>,
}

pub enum News {
    Changed,
    Closed,
    None,
}

impl VarCell {
    pub fn new(value: Arc<dyn Any + Send + Sync>) -> Self {
        Self(Lock::new(State { value: (0, value), is_closed: false, waiting: Waiting::default() }))
    }

    pub fn read(&self) -> Stamped {
        self.0.lock().value.clone()
    }

    /// Sets the value, unless its version is not the one given.
    pub fn replace(&self, mut value: Arc<dyn Any + Send + Sync>, if_version: Option<u64>) -> bool {
        let mut state = self.0.lock();
        if if_version.is_some_and(|version| version != state.value.0) {
            return false;
        }
        state.value.0 += 1;
        mem::swap(&mut state.value.1, &mut value);
        let waiting = mem::take(&mut state.waiting);
        drop(state);
        waiting.wake();
        true
    }

    pub fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        let waiting = mem::take(&mut state.waiting);
        drop(state);
        waiting.wake();
    }

    /// The value, which the reader has then seen.
    pub fn see(&self, seen: &mut Seen) -> Stamped {
        let value = self.read();
        if seen.version.replace(value.0) != Some(value.0) {
            seen.place = None;
        }
        value
    }

    pub fn has_changed(&self, seen: &Seen) -> bool {
        seen.version != Some(self.0.lock().value.0)
    }

    /// What has happened since `seen`. If nothing has, `waker` takes the reader's place in line;
    /// `None` gives that place up.
    pub fn watch(&self, seen: &mut Seen, mut waker: Option<Waker>) -> News {
        let mut state = self.0.lock();
        if seen.version != Some(state.value.0) {
            return News::Changed;
        }
        if state.is_closed {
            return News::Closed;
        }
        if waker.is_some() || seen.place.is_some() {
            let place = seen.place.take().unwrap_or_else(|| state.waiting.vacant());
            match waker {
                Some(_) => seen.place = Some(place),
                None => state.waiting.free.push(place),
            }
            mem::swap(state.waiting.at(place), &mut waker);
        }
        News::None
    }
}
