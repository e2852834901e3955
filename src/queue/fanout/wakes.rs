use std::task::Waker;

/// Wakers gathered under the lock, to be woken after it.
#[derive(Default)]
pub(super) struct Wakes {
    /// Most changes wake one task at most, and then nothing else is set up or dropped.
    first: Option<Waker>,
    others: Option<Others>,
}

/// A few more need no allocation either.
#[derive(Default)]
struct Others {
    few: [Option<Waker>; 3],
    rest: Vec<Waker>,
}

impl Wakes {
    #[inline]
    pub fn push(&mut self, waker: Waker) {
        match self.first {
            None => self.first = Some(waker),
            Some(_) => self.others.get_or_insert_default().push(waker),
        }
    }

    #[inline]
    pub fn wake(&mut self) {
        if let Some(first) = self.first.take() {
            first.wake();
            if let Some(others) = self.others.take() {
                others.few.into_iter().flatten().chain(others.rest).for_each(Waker::wake);
            }
        }
    }
}

impl Others {
    fn push(&mut self, waker: Waker) {
        match self.few.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(waker),
            None => self.rest.push(waker),
        }
    }
}
