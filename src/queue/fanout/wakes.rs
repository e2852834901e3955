use std::task::Waker;

/// Wakers gathered under the lock, to be woken after it.
#[derive(Default)]
pub(super) struct Wakes {
    /// Most changes wake one task at most, which needs no allocation.
    first: Option<Waker>,
    others: Vec<Waker>,
}

impl Wakes {
    #[inline]
    pub fn push(&mut self, waker: Waker) {
        match self.first {
            None => self.first = Some(waker),
            Some(_) => self.others.push(waker),
        }
    }

    #[inline]
    pub fn wake(self) {
        if let Some(first) = self.first {
            first.wake();
            self.others.into_iter().for_each(Waker::wake);
        }
    }
}
