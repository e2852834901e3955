//! How one item gets into every lane.

use super::lane::Lane;
use super::shared::{Fanout, Refusal, State};
use super::wakes::Wakes;
use crate::core::sync::Guard;

impl<T> Fanout<T> {
    /// Gives one of `copies` to each reader, or none to any. `reserved` uses up a claimed slot. A
    /// refusal of `None` means that there were too few copies.
    #[inline(always)]
    pub fn deliver(&self, copies: &mut [Option<T>], reserved: bool) -> Result<(), Option<Refusal>> {
        let mut guard = self.state.lock_busy();
        let state = &mut *guard;
        if reserved || state.clear == 0 || state.lanes.len() != copies.len() {
            return self.deliver_with_checks(guard, copies, reserved).ok_or(None)?.map_err(Some);
        }
        state.clear -= 1;
        for (lane, copy) in state.lanes.iter_mut().zip(copies) {
            if let Some(item) = copy.take() {
                lane.queue.push(item);
            }
        }
        Ok(())
    }

    /// What a policy evicts is left in `copies`.
    #[inline(never)]
    fn deliver_with_checks(
        &self,
        guard: Guard<'_, State<T>>,
        copies: &mut [Option<T>],
        reserved: bool,
    ) -> Option<Result<(), Refusal>> {
        self.update_under(guard, |state, wakes| {
            if state.live > copies.len() {
                return None;
            }
            state.reserved -= u128::from(reserved);
            if let Err(refusal) = state.refusal() {
                return Some(Err(refusal));
            }
            if !(reserved || state.waiters.is_empty() && state.has_room(1)) {
                return Some(Err(Refusal::Full));
            }
            let mut overflowed = false;
            for (lane, copy) in state.lanes.iter_mut().filter(|lane| lane.is_live()).zip(copies) {
                overflowed |= !lane.push(copy, &mut state.dropped, wakes);
            }
            if overflowed {
                Self::fail_overflowed(state, wakes);
            }
            if state.waiters.is_empty() && state.live == state.lanes.len() {
                let room = state.lanes.iter().map(Lane::room).min().unwrap_or(0);
                state.clear = (room as u128).saturating_sub(state.reserved) as usize;
            }
            Some(if state.live == 0 { Err(Refusal::Overflowed) } else { Ok(()) })
        })
    }

    #[cold]
    fn fail_overflowed(state: &mut State<T>, wakes: &mut Wakes) {
        for index in 0..state.lanes.len() {
            if let Some(error) = state.lanes[index].take_overflow() {
                state.seal(index, Err(error), wakes);
            }
        }
    }

    /// [`deliver`](Self::deliver) where there is at most one reader.
    #[inline(always)]
    pub fn send(&self, item: T, reserved: bool) -> Result<(), (T, Refusal)> {
        let mut copy = [Some(item)];
        match (self.deliver(&mut copy, reserved), copy) {
            (Err(refusal), [Some(item)]) => Err((item, refusal.unwrap_or(Refusal::Full))),
            _ => Ok(()),
        }
    }
}
