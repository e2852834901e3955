use std::task::Waker;

/// Wakers gathered under the lock, to be woken after it.
#[derive(Default)]
pub(super) struct Wakes(Option<([Option<Waker>; 4], Vec<Waker>)>);

impl Wakes {
    pub fn push(&mut self, waker: Waker) {
        let (inline, spilled) = self.0.get_or_insert_default();
        match inline.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(waker),
            None => spilled.push(waker),
        }
    }

    #[inline]
    pub fn wake(self) {
        if let Some((inline, spilled)) = self.0 {
            inline.into_iter().flatten().chain(spilled).for_each(Waker::wake);
        }
    }
}
