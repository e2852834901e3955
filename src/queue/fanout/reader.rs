use super::lane::{Overflow, ReadProgress};
use super::shared::Fanout;
use crate::core::shrink::Shrink;
use crate::core::sync::{Lock, Ordering, WakerCell, fence};
use crate::core::{Error, target};
use crate::operator::prelude::*;
use std::fmt;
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
    /// Its last look found a single item.
    keeps_up: bool,
    /// Where it goes when it is dropped, and under which number.
    lender: Option<(Arc<Lender<T>>, u64)>,
}

/// Gets readers back when they are dropped, with the items that they have not read.
pub struct Lender<T> {
    returned: Lock<Vec<(u64, Reader<T>)>>,
    /// Notified when one comes back.
    pub changed: WakerCell,
    /// Notified when one has read all there is, and waits for more.
    pub went_idle: WakerCell,
}

impl<T> Lender<T> {
    pub fn new() -> Arc<Self> {
        let (returned, changed, went_idle) = Default::default();
        Arc::new(Self { returned, changed, went_idle })
    }

    pub fn take_returned(&self) -> Vec<(u64, Reader<T>)> {
        std::mem::take(&mut *self.returned.lock())
    }
}

enum Found {
    Items,
    End(Result<(), Error>),
    Nothing,
    NeedsWaker,
}

impl<T> Unpin for Reader<T> {}

impl<T> Reader<T> {
    fn new(fanout: Arc<Fanout<T>>, progress: Arc<ReadProgress>) -> Self {
        Self {
            fanout,
            progress,
            batch: Default::default(),
            taken: 0,
            unmet: 0,
            draining: false,
            keeps_up: false,
            lender: None,
        }
    }

    pub(crate) fn lent_by(mut self, lender: Arc<Lender<T>>, number: u64) -> Self {
        self.lender = Some((lender, number));
        self
    }

    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    pub(crate) fn progress(&self) -> &ReadProgress {
        &self.progress
    }

    /// Drops the next item, and says whether there was one.
    pub(crate) fn discard_one(&mut self) -> bool {
        if self.batch.len() == 0 {
            self.fanout
                .update(|state, _| state.lanes[self.progress.index()].hand_over(&mut self.batch));
        }
        self.take().is_some()
    }

    pub(crate) fn stop_waiting(&self) {
        self.fanout.state.lock().lanes[self.progress.index()].hungry = false;
    }

    fn unread(&self) -> usize {
        self.fanout.state.lock().lanes[self.progress.index()].backlog()
    }

    pub(crate) fn unmet(&self) -> usize {
        self.unmet
    }

    #[inline]
    fn take(&mut self) -> Option<T> {
        if self.count_one() { self.batch.next() } else { None }
    }

    /// Reports the next item of the batch as taken, and says whether it may go out.
    #[inline]
    fn count_one(&mut self) -> bool {
        if self.batch.len() == 0 {
            return false;
        }
        self.taken += 1;
        self.progress.taken.store(self.taken, Ordering::Relaxed);
        let may_go = self.report();
        if !may_go {
            self.batch.next();
        }
        may_go
    }

    #[inline]
    fn emit<'c>(&mut self, credit: Credit<'c>) -> Poll<Signal<'c, T, Error>> {
        let Some(token) = credit.token() else { return Poll::Pending };
        match self.take() {
            Some(item) => Poll::Ready(Signal::Next(item, token)),
            None => Poll::Pending,
        }
    }

    /// Makes sure that a waiting producer hears of the room. False is an abort, which `look` takes.
    #[inline]
    fn report(&mut self) -> bool {
        fence(Ordering::SeqCst);
        !self.progress.needs_attention() || self.attend()
    }

    /// Hands out the rest of the batch. Each item is reported before the consumer sees it, since
    /// that may block until a producer has used the room.
    #[inline(always)]
    pub(crate) fn run_batch(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Option<Run<Error>> {
        at_hand(|| self.take(), cx, credit, each)
    }

    /// Tells waiting producers of the room that was made. False is an abort.
    #[cold]
    fn attend(&mut self) -> bool {
        self.fanout.update(|state, wakes| {
            let is_aborted = state.lanes[self.progress.index()].aborted.is_some();
            self.progress.attention.store(is_aborted, Ordering::Relaxed);
            state.unblock(self.progress.index(), wakes);
            !is_aborted
        })
    }

    fn look(&mut self, cx: &Context<'_>, credit: Credit<'_>, waker: &mut Option<Waker>) -> Found {
        let index = || self.progress.index();
        self.draining = credit.stage().is_draining();
        if self.draining {
            self.fanout.update(|state, wakes| {
                if state.lanes[index()].is_live() && credit.is_draining() {
                    state.seal(index(), Ok(()), wakes);
                }
            });
        }
        let state = &mut *self.fanout.lock();
        let lane = &mut state.lanes[index()];
        credit.report_dropped(std::mem::take(&mut lane.dropped));
        if let Some(error) = lane.aborted.take() {
            return Found::End(Err(error));
        }
        if self.batch.len() == 0 && credit.is_open() {
            lane.hand_over(&mut self.batch);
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
        lane.shrink_if_empty(&mut self.batch);
        lane.hungry = credit.is_open();
        self.unmet = if lane.is_live() { lane.unmet() } else { 0 };
        // The next item must wake it. Taking items, above, only ever made more room.
        state.clear = 0;
        Found::Nothing
    }

    fn refill<'c>(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, T, Error>> {
        // Cloned and dropped outside the lock. After a batch of one, the reader will likely wait.
        let mut waker = (self.keeps_up && credit.is_open()).then(|| cx.waker().clone());
        loop {
            match self.look(cx, credit, &mut waker) {
                Found::Items => {
                    self.keeps_up = self.batch.len() == 1;
                    let next = self.emit(credit);
                    if next.is_ready() {
                        return next;
                    }
                }
                Found::End(end) => return Poll::Ready(end.into()),
                Found::Nothing => {
                    self.keeps_up = false;
                    if let Some((lender, _)) = self.lender.as_ref().filter(|_| credit.is_open()) {
                        lender.went_idle.notify();
                    }
                    return Poll::Pending;
                }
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
        if this.lender.is_some() {
            // Whoever ends a pipeline must wait until its reader is back.
            credit.expect_cleanup();
        }
        this.progress.target.store(target(this.taken, credit.demand()), Ordering::Relaxed);
        if credit.stage().is_draining() == this.draining {
            let next = this.emit(credit);
            if next.is_ready() {
                return next;
            }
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
        }
    }

    /// A lender counts for its readers.
    fn backlog(&self) -> usize {
        if self.lender.is_some() { 0 } else { self.unread() }
    }
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        if let Some((lender, number)) = self.lender.take() {
            let mut reader = Self::new(self.fanout.clone(), self.progress.clone());
            (reader.batch, reader.taken) = (std::mem::take(&mut self.batch), self.taken);
            reader.stop_waiting();
            lender.returned.lock().push((number, reader));
            return lender.changed.notify();
        }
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
            state.lanes.shrink_after_burst();
            self.progress.move_to(usize::MAX);
            (lane, waker)
        });
    }
}

impl<T> fmt::Debug for Reader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("backlog", &self.unread()).finish()
    }
}

impl<T> Fanout<T> {
    pub fn join(self: &Arc<Self>, capacity: usize, overflow: Overflow) -> Reader<T> {
        Reader::new(self.clone(), self.add_lane(capacity, overflow))
    }
}
