use super::{Fanout, ReadProgress};
use crate::core::run::Lent;
use crate::core::sync::{BURST, Ordering, fence, spin};
use crate::core::{Error, WINDOW, target};
use crate::operator::prelude::*;
use crate::rt;
use std::sync::Arc;
use std::task::Waker;
use std::vec;

/// The source behind a channel, a publisher's reader and a group: a queue that others fill.
pub struct Reader<T> {
    fanout: Arc<Fanout<T>>,
    progress: Arc<ReadProgress>,
    batch: vec::IntoIter<T>,
    taken: u64,
    /// The demand that its backlog did not cover, when it last had to wait.
    unmet: usize,
    draining: bool,
    /// For how many more batches to keep its distance, since it met another thread at the lock.
    wary: u8,
    /// Whether the last batch was small, in a lane with room for a large one.
    is_early: bool,
}

enum Found {
    Items,
    End(Result<(), Error>),
    Nothing,
    NeedsWaker,
}

impl<T> Unpin for Reader<T> {}

impl<T> Reader<T> {
    pub(super) fn new(fanout: Arc<Fanout<T>>, progress: Arc<ReadProgress>) -> Self {
        Self {
            fanout,
            progress,
            batch: Default::default(),
            taken: 0,
            unmet: 0,
            draining: false,
            wary: 0,
            is_early: false,
        }
    }

    pub(crate) fn stop_waiting(&self) {
        self.fanout.state.lock().lanes[self.progress.index()].hungry = false;
    }

    pub(crate) fn unmet(&self) -> usize {
        self.unmet
    }

    #[inline]
    fn take(&mut self) -> Option<T> {
        let item = self.batch.next()?;
        self.taken += 1;
        self.progress.taken.store(self.taken, Ordering::Relaxed);
        self.report().then_some(item)
    }

    #[inline]
    fn emit<'c>(&mut self, credit: Credit<'c>) -> Option<Signal<'c, T, Error>> {
        let token = credit.token()?;
        Some(Signal::Next(self.take()?, token))
    }

    /// Makes sure that a waiting producer hears of the room. False is an abort, which `look` takes.
    #[inline]
    fn report(&mut self) -> bool {
        fence(Ordering::SeqCst);
        !self.progress.needs_attention() || self.attend()
    }

    /// Hands out the rest of the batch. Where the consumer does not block, one fence at the end
    /// will do. Elsewhere it might wait for a producer that has not heard of the room.
    #[inline(always)]
    pub(crate) fn run_batch(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Option<Run<Error>> {
        if credit.may_block() || !rt::never_blocks() {
            return at_hand(|| self.take(), cx, credit, each);
        }
        let (progress, mut batch, mut taken) =
            (&*self.progress, Lent::from(&mut self.batch), self.taken);
        let next = || {
            if progress.needs_attention() {
                return None;
            }
            let item = batch.value.next()?;
            taken += 1;
            progress.taken.store(taken, Ordering::Relaxed);
            Some(item)
        };
        let run = at_hand(next, cx, credit, each);
        drop(batch);
        self.taken = taken;
        self.report();
        run
    }

    /// Tells waiting producers of the room that was made. False is an abort.
    #[cold]
    fn attend(&mut self) -> bool {
        self.fanout.update_for_reader(&mut self.wary, |state, wakes| {
            let is_aborted = state.lanes[self.progress.index()].aborted.is_some();
            self.progress.attention.store(is_aborted, Ordering::Relaxed);
            state.unblock(self.progress.index(), wakes);
            !is_aborted
        })
    }

    fn look(&mut self, cx: &Context<'_>, credit: Credit<'_>, waker: &mut Option<Waker>) -> Found {
        self.draining = credit.is_draining();
        self.fanout.update_for_reader(&mut self.wary, |state, wakes| {
            let index = self.progress.index();
            if self.draining && state.lanes[index].is_live() {
                state.seal(index, Ok(()), wakes);
            }
            let lane = &mut state.lanes[index];
            credit.report_dropped(std::mem::take(&mut lane.dropped));
            if let Some(error) = lane.aborted.take() {
                return Found::End(Err(error));
            }
            if self.batch.len() == 0 && credit.is_open() {
                lane.hand_over(&mut self.batch);
                self.is_early = self.batch.len() < WINDOW && lane.capacity >= WINDOW;
            }
            if credit.is_open() && self.batch.len() > 0 {
                return Found::Items;
            }
            if self.batch.len() + lane.len() == 0
                && let Some(end) = &mut lane.end
            {
                return Found::End(std::mem::replace(end, Ok(())));
            }
            if !lane.waker.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
                if waker.is_none() {
                    return Found::NeedsWaker;
                }
                std::mem::swap(&mut lane.waker, waker);
            }
            lane.hungry = credit.is_open();
            self.unmet = if lane.is_live() { lane.unmet() } else { 0 };
            Found::Nothing
        })
    }

    fn refill<'c>(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, T, Error>> {
        // Cloned only when needed, and cloned and dropped outside the lock.
        let mut waker = None;
        loop {
            match self.look(cx, credit, &mut waker) {
                Found::Items => {
                    if let Some(next) = self.emit(credit) {
                        return Poll::Ready(next);
                    }
                }
                Found::End(end) => return Poll::Ready(end.into()),
                Found::Nothing => return Poll::Pending,
                Found::NeedsWaker => waker = Some(cx.waker().clone()),
            }
        }
    }
}

impl<T> Source for Reader<T> {
    type Item = T;
    type Error = Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        this.progress.target.store(target(this.taken, credit.demand()), Ordering::Relaxed);
        if credit.is_draining() == this.draining
            && let Some(signal) = this.emit(credit)
        {
            return Poll::Ready(signal);
        }
        this.refill(cx, credit)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<Error> {
        loop {
            if let Some(run) = just_one(self.as_mut(), cx, credit, each)
                .or_else(|| self.run_batch(cx, credit, each))
            {
                return run;
            }
            // On the heels of a producer on another core, it would slow that down with each look.
            if self.wary > 0 && self.is_early && self.batch.len() == 0 {
                self.wary -= 1;
                spin(BURST);
                credit.charge(64);
            }
        }
    }

    fn backlog(&self) -> usize {
        self.fanout.state.lock().lanes[self.progress.index()].backlog()
    }
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        let _lane = self.fanout.update(|state, wakes| {
            let index = self.progress.index();
            let waker = state.lanes[index].waker.take();
            if state.lanes[index].is_live() {
                state.seal(index, Ok(()), wakes);
            }
            let lane = state.lanes.swap_remove(index);
            if let Some(moved) = state.lanes.get(index) {
                moved.progress.move_to(index);
            }
            self.progress.move_to(usize::MAX);
            (lane, waker)
        });
    }
}
