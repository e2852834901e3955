//! The order in which a concurrent map gives out its results.

use crate::core::shrink::pop_front;
use std::collections::VecDeque;

/// Results on their way out.
pub trait Order<U>: Default {
    /// What a call needs to find its place.
    type Ticket: Copy + Default;

    /// The ticket of the next call.
    fn ticket(&self) -> Self::Ticket;

    /// The call with that ticket did not go straight out.
    fn admit(&mut self);

    fn finish(&mut self, ticket: Self::Ticket, result: U);

    /// A call failed. Returns the test for the calls that this dooms.
    fn fail(&mut self, ticket: Self::Ticket) -> impl Fn(&Self::Ticket) -> bool + use<Self, U>;

    /// Whether the result of this call may go straight out. If so, its place is given up.
    fn pass(&mut self, ticket: Self::Ticket) -> bool;

    fn has_next(&self) -> bool;

    fn next(&mut self) -> Option<U>;

    /// How many calls and results there are, given how many calls are `running`.
    fn held(&self, running: usize) -> usize;
}

pub struct AsFinished<U>(VecDeque<U>);

impl<U> Default for AsFinished<U> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<U> Order<U> for AsFinished<U> {
    type Ticket = ();

    fn ticket(&self) {}

    fn admit(&mut self) {}

    #[inline]
    fn finish(&mut self, (): (), result: U) {
        // Growing a queue step by step costs a short run more than its calls do.
        if self.0.capacity() == 0 {
            self.0.reserve(16);
        }
        self.0.push_back(result);
    }

    fn fail(&mut self, (): ()) -> impl Fn(&()) -> bool + use<U> {
        |()| true
    }

    #[inline]
    fn pass(&mut self, (): ()) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn has_next(&self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    fn next(&mut self) -> Option<U> {
        pop_front(&mut self.0)
    }

    #[inline]
    fn held(&self, running: usize) -> usize {
        self.0.len() + running
    }
}

pub struct AsStarted<U> {
    places: VecDeque<Option<U>>,
    first: u64,
}

impl<U> Default for AsStarted<U> {
    fn default() -> Self {
        Self { places: VecDeque::new(), first: 0 }
    }
}

impl<U> Order<U> for AsStarted<U> {
    type Ticket = u64;

    #[inline]
    fn ticket(&self) -> u64 {
        self.first + self.places.len() as u64
    }

    #[inline]
    fn admit(&mut self) {
        self.places.push_back(None);
    }

    #[inline]
    fn finish(&mut self, ticket: u64, result: U) {
        self.places[(ticket - self.first) as usize] = Some(result);
    }

    fn fail(&mut self, ticket: u64) -> impl Fn(&u64) -> bool + use<U> {
        self.places.truncate((ticket - self.first) as usize);
        move |other| *other > ticket
    }

    #[inline]
    fn pass(&mut self, ticket: u64) -> bool {
        let is_first = ticket == self.first;
        if is_first {
            pop_front(&mut self.places);
            self.first += 1;
        }
        is_first
    }

    #[inline]
    fn has_next(&self) -> bool {
        matches!(self.places.front(), Some(Some(_)))
    }

    #[inline]
    fn next(&mut self) -> Option<U> {
        let result = self.places.front_mut()?.take()?;
        pop_front(&mut self.places);
        self.first += 1;
        Some(result)
    }

    #[inline]
    fn held(&self, _: usize) -> usize {
        self.places.len()
    }
}
