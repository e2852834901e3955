//! One upstream for many readers, with no task: a reader that runs dry pumps for all of them.

use super::distribute::Distribute;
use super::take_turns::TakeTurns;
use crate::core::sync::{AtomicBool, AtomicUsize, Lock, Ordering};
use crate::core::{Budget, CleanupFlag, DynSource, Error, Reports, WINDOW, catch, counting_down};
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::queue::fanout::{Claim, Fanout, Overflow, ReadProgress, Reader};
use crate::rt::TimerHome;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Wake, Waker};

#[derive(Clone, Copy)]
pub struct Settings {
    pub buffer: usize,
    pub start_at: usize,
    pub keep_alive: bool,
    /// The readers are parts of one flux, so the graceful stop of any is that of all.
    pub stops_as_one: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { buffer: WINDOW, start_at: 1, keep_alive: false, stops_as_one: false }
    }
}

type Upstream<T> = Pin<Box<dyn DynSource<Item = T, Error = Error> + Send>>;

struct Multicast<T> {
    fanout: Arc<Fanout<T>>,
    pump: TakeTurns<Pump<T>>,
    signal: Arc<Stale<T>>,
    /// The demand that upstream saw at the last pump. A reader that wants more pumps again.
    shown: AtomicUsize,
    members: Lock<Members>,
    settings: Settings,
    /// The runtime of the first reader to pump. Once a reader on another has, no timer upstream may
    /// depend on a runtime, since that of the last reader to pump may stop.
    home: OnceLock<TimerHome>,
    is_detached: AtomicBool,
    reports: Reports,
    cleanup: Arc<CleanupFlag>,
}

#[derive(Default)]
struct Members {
    readers: usize,
    started: bool,
    /// No reader can join any more.
    sealed: bool,
    deserted: bool,
    /// How many readers are in a graceful stop, and whether that has been passed upstream.
    draining: usize,
    stopping: bool,
}

/// Whether a pump could get anywhere. Waking it wakes every reader, as any one may have stopped.
struct Stale<T> {
    flag: AtomicBool,
    fanout: Weak<Fanout<T>>,
}

impl<T> Stale<T> {
    fn mark(&self) {
        // A store would do, but loom does not order one against the pump's swap.
        self.flag.swap(true, Ordering::Relaxed);
    }
}

impl<T> Wake for Stale<T> {
    fn wake(self: Arc<Self>) {
        // The fanout's lock orders this with each reader's registration and look at the flag.
        self.mark();
        if let Some(fanout) = self.fanout.upgrade() {
            fanout.wake_readers();
        }
    }
}

struct Pump<T> {
    upstream: Result<Upstream<T>, Result<(), Error>>,
    distribute: Box<dyn Distribute<T>>,
    room: Claim<T>,
    live_readers: Vec<Arc<ReadProgress>>,
    generation: (u64, usize),
    slice: TimeSlice,
    batch: Vec<T>,
    portion: Vec<T>,
}

/// Lets readers join. Once it is gone, those that wait for company start.
pub struct HubHandle<T>(Arc<Multicast<T>>);

impl<T: Send + 'static> HubHandle<T> {
    pub fn new(
        upstream: Upstream<T>,
        distribute: impl Distribute<T> + 'static,
        settings: Settings,
    ) -> Arc<Self> {
        let fanout = Fanout::for_batches();
        let signal =
            Arc::new(Stale { flag: AtomicBool::new(true), fanout: Arc::downgrade(&fanout) });
        let pump = Pump {
            upstream: Ok(upstream),
            distribute: Box::new(distribute),
            room: Claim::new(fanout.clone()),
            live_readers: Vec::new(),
            generation: (0, 0),
            slice: TimeSlice::TIMED,
            batch: Vec::new(),
            portion: Vec::new(),
        };
        let pump = TakeTurns::new(pump, signal.clone().into());
        let (shown, members) = (AtomicUsize::new(0), Lock::default());
        let (home, is_detached, reports, cleanup) = Default::default();
        let hub = Multicast {
            fanout,
            pump,
            signal,
            shown,
            members,
            settings,
            home,
            is_detached,
            reports,
            cleanup,
        };
        Arc::new(Self(Arc::new(hub)))
    }
}

impl<T> HubHandle<T> {
    pub fn join(&self) -> Member<T> {
        // Counted first, so that a reader that leaves meanwhile does not find the hub deserted.
        self.0.members.lock().readers += 1;
        let membership =
            Membership { hub: self.0.clone(), stop: Stop::No, was_polled: false, has_left: false };
        let reader = Some(self.0.fanout.join(self.0.settings.buffer, Overflow::Wait));
        self.0.change(|_| {});
        Member { reader, membership, upstream: Lock::new(None) }
    }

    pub fn readers(&self) -> usize {
        self.0.members.lock().readers
    }

    /// Whether upstream has been dropped for want of readers, or told to stop.
    pub fn is_closing(&self) -> bool {
        let members = self.0.members.lock();
        members.deserted || members.stopping
    }
}

impl<T> Drop for HubHandle<T> {
    fn drop(&mut self) {
        self.0.change(|members| members.sealed = true);
    }
}

impl<T> Multicast<T> {
    fn change(&self, change: impl FnOnce(&mut Members)) {
        drop(self.change_and_take(change));
    }

    /// Gives upstream to the caller if no reader is left.
    fn change_and_take(&self, change: impl FnOnce(&mut Members)) -> Option<Upstream<T>> {
        let mut members = self.members.lock();
        change(&mut members);
        let starts =
            !members.started && (members.sealed || self.fanout.readers() >= self.settings.start_at);
        members.started |= starts;
        let kept = self.settings.keep_alive && !members.sealed;
        members.deserted |= members.started && members.readers == 0 && !kept;
        let all_drain = members.draining == members.readers && !kept;
        let stops =
            !members.stopping && members.draining > 0 && (all_drain || self.settings.stops_as_one);
        members.stopping |= stops;
        let (deserted, is_alone) = (members.deserted, members.readers <= 1);
        drop(members);
        // A pump costs a look at every lane. So one among many readers joins and leaves without
        // one: it pumps if it wants more than upstream has seen, and its demand lapses later.
        if starts || stops || is_alone {
            self.signal.mark();
        }
        if starts {
            self.fanout.wake_readers();
        }
        // Whoever has the pump now came after the last reader left, and does the same.
        deserted.then(|| self.pump.run(Waker::noop(), |pump, _| pump.desert()))??
    }

    /// Moves what is ready from upstream to the readers.
    fn pump(&self, pump: &mut Pump<T>, cx: &mut Context<'_>, reader: Credit<'_>) {
        self.shown.store(0, Ordering::Relaxed);
        self.signal.flag.swap(false, Ordering::Relaxed);
        let members = self.members.lock();
        let (started, deserted) = (members.started || members.stopping, members.deserted);
        let stage = if members.stopping { StopStage::Draining } else { StopStage::Running };
        drop(members);
        // What upstream reports at its end is for every reader, and not for the one that pumps.
        let budget = Budget::new(reader.allowance() as isize);
        let credit = budget.credit().at_stage(stage);
        if deserted {
            pump.desert();
        }
        let pumped = catch(|| {
            pump.greet(&self.fanout);
            if !started {
                self.shown.store(UNBOUNDED, Ordering::Relaxed);
            } else if pump.upstream.is_ok() {
                // A panic of upstream is its end, which comes after what is already in the batch.
                let read = catch(|| self.cleanup.enter(|| pump.read(&self.fanout, cx, credit)));
                let (wanted, is_idle) = read.unwrap_or_else(|panic| {
                    pump.upstream = Err(Err(panic));
                    (0, false)
                });
                self.shown.store(wanted, Ordering::Relaxed);
                if !is_idle {
                    self.signal.mark();
                }
            }
            reader.report_dropped(budget.dropped.take());
            self.reports.collect(&budget);
            pump.hand_out(&self.fanout);
        });
        reader.charge((reader.allowance() as isize - budget.left.get()).max(0) as usize);
        if budget.has(Mark::MustYield) {
            reader.budget().mark(Mark::MustYield);
        }
        if let Err(panic) = pumped {
            // The readers hear of it first, in case what is dropped next panics too.
            self.fanout.close(Err(panic.clone()), true);
            pump.upstream = Err(Err(panic));
            pump.batch.clear();
            pump.portion.clear();
        }
    }
}

impl<T> Pump<T> {
    fn desert(&mut self) -> Option<Upstream<T>> {
        self.upstream.as_ref().ok()?;
        let gone = Error::aborted("the shared flux was dropped when its last reader left");
        std::mem::replace(&mut self.upstream, Err(Err(gone))).ok()
    }

    /// Lists the readers, and greets the newcomers.
    fn greet(&mut self, fanout: &Fanout<T>) {
        let known = self.generation.0;
        fanout.live_readers(&mut self.generation, &mut self.live_readers);
        if known != self.generation.0 {
            let readers = std::mem::take(&mut self.live_readers);
            readers.iter().for_each(|reader| self.greet_one(fanout, reader));
            self.live_readers = readers;
        }
    }

    /// Gives a newcomer the replay, and the end if that has been handed out.
    fn greet_one(&mut self, fanout: &Fanout<T>, reader: &ReadProgress) {
        if !reader.is_greeted.swap(true, Ordering::Relaxed) {
            self.distribute.greet(&mut self.portion);
            let end = self.upstream.as_ref().err().filter(|_| self.batch.is_empty());
            if !self.portion.is_empty() || end.is_some() {
                fanout.append(reader, &mut self.portion, end.cloned());
            }
        }
    }

    /// Fills the batch. Returns the demand left, and whether upstream or a slow reader will wake.
    fn read(
        &mut self,
        fanout: &Fanout<T>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) -> (usize, bool) {
        let (mut room, mut wanted) = fanout.room_and_demand();
        // Room that was granted may be gone again, if a newcomer's replay has filled its lane.
        while room == 0 && self.room.poll(cx, 1) == Poll::Ready(Ok(())) {
            self.room.release();
            (room, wanted) = fanout.room_and_demand();
        }
        if room > 0 {
            self.room.release();
        }
        if let Ok(upstream) = &mut self.upstream {
            let (most, batch) = (room.min(wanted).min(WINDOW), &mut self.batch);
            let read = |cx: &mut Context<'_>| match Ask::new(less(wanted, batch.len()), room > 0) {
                ask if ask.is_open() && wanted == UNBOUNDED => {
                    upstream.as_mut().fill(cx, credit.for_run(), batch, most)
                }
                ask => counting_down(upstream.as_mut(), cx, credit, ask, &mut |item| {
                    batch.push(item);
                    batch.len() < most
                }),
            };
            // The readers get nothing until the batch is handed out, so slow items end it early.
            let run = self.slice.poll_with(cx, credit, 256, read, Run::is_waiting);
            if let Run::Ended(end) = run {
                self.upstream = Err(end);
            }
        }
        (less(wanted, self.batch.len()), self.batch.is_empty())
    }

    fn hand_out(&mut self, fanout: &Fanout<T>) {
        // Whoever joined while upstream was polled may have caused what is in the batch.
        self.greet(fanout);
        let end = self.upstream.as_ref().err();
        if self.batch.is_empty() && end.is_none() {
            return;
        }
        self.distribute.record(&self.batch);
        for (index, progress) in self.live_readers.iter().enumerate() {
            let last = index + 1 == self.live_readers.len();
            self.distribute.portion(&mut self.batch, progress.number, last, &mut self.portion);
            fanout.append(progress, &mut self.portion, end.cloned());
        }
        self.batch.clear();
    }
}

/// One reader of a multicast. Its lane is gone before its place is given up.
pub struct Member<T> {
    reader: Option<Reader<T>>,
    membership: Membership<T>,
    /// Upstream while its clean-up runs, if this was the last to leave. The lock makes it `Sync`.
    upstream: Lock<Option<Upstream<T>>>,
}

impl<T> std::fmt::Debug for Member<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Member").field("reader", &self.reader).finish_non_exhaustive()
    }
}

struct Membership<T> {
    hub: Arc<Multicast<T>>,
    stop: Stop,
    was_polled: bool,
    has_left: bool,
}

/// How far a reader is in a graceful stop.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    No,
    /// It has yielded once, so that other readers in the same chain can join in.
    Announced,
    /// Others read on, so it ends after its own backlog.
    Alone,
    /// Upstream is draining, and it reads that to the end.
    WithAll,
}

impl<T> Membership<T> {
    /// Says whether the reader must leave on its own.
    #[cold]
    fn drain(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<bool> {
        if self.stop == Stop::No {
            self.stop = Stop::Announced;
            self.hub.change(|members| members.draining += 1);
            credit.budget().mark(Mark::MustYield);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if self.stop == Stop::Announced {
            self.stop = if self.hub.members.lock().stopping { Stop::WithAll } else { Stop::Alone };
        }
        Poll::Ready(self.stop == Stop::Alone)
    }

    fn leave(&mut self) -> Option<Upstream<T>> {
        if std::mem::replace(&mut self.has_left, true) {
            return None;
        }
        self.hub.change_and_take(|members| {
            members.readers -= 1;
            members.draining -= usize::from(self.stop != Stop::No);
        })
    }
}

impl<T> Drop for Membership<T> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl<T> Multicast<T> {
    /// Pumps for `reader` if that could get anywhere, and says whether to look at its lane again.
    #[cold]
    fn serve(&self, reader: &Reader<T>, waker: &Waker, credit: Credit<'_>) -> bool {
        let here = TimerHome::here();
        if *self.home.get_or_init(|| here) != here
            && !self.is_detached.swap(true, Ordering::Relaxed)
        {
            self.signal.mark();
        }
        let wants_more = reader.unmet().div_ceil(2) > self.shown.load(Ordering::Relaxed);
        let is_stale = wants_more || self.signal.flag.load(Ordering::Relaxed);
        if !is_stale && reader.progress().is_greeted.load(Ordering::Relaxed) {
            return false;
        }
        let turn = |pump: &mut Pump<T>, cx: &mut Context<'_>| {
            // It looks at its lane next in any case, and needs no wake for what it pumps.
            reader.stop_waiting();
            if !is_stale {
                let greeted = catch(|| pump.greet_one(&self.fanout, reader.progress()));
                greeted.unwrap_or_else(|panic| {
                    self.fanout.append(reader.progress(), &mut Vec::new(), Some(Err(panic)))
                });
                pump.portion.clear();
            } else if self.is_detached.load(Ordering::Relaxed) {
                TimerHome::detached(|| self.pump(pump, cx, credit));
            } else {
                self.pump(pump, cx, credit);
            }
        };
        self.pump.run(waker, turn).is_some()
    }
}

impl<T> Source for Member<T> {
    type Item = T;
    type Error = Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Self { reader: Some(reader), membership, .. } = self.get_mut() else {
            return Poll::Ready(Signal::Complete);
        };
        if !std::mem::replace(&mut membership.was_polled, true) {
            membership.hub.cleanup.link_downstream();
        }
        let leaves = credit.stage().is_draining() && ready!(membership.drain(cx, credit));
        let credit = if leaves { credit } else { credit.at_stage(StopStage::Running) };
        loop {
            if let Poll::Ready(signal) = Pin::new(&mut *reader).poll_signal(cx, credit) {
                if !matches!(signal, Signal::Next(..)) {
                    membership.hub.reports.pass_at_end(credit.budget());
                }
                return Poll::Ready(signal);
            }
            if credit.is_probing() || !membership.hub.serve(reader, cx.waker(), credit) {
                return Poll::Pending;
            }
            // What it has just pumped is not kept waiting for the budget.
            if credit.spend(cx).is_pending() && !(credit.is_open() && reader.backlog() > 0) {
                return Poll::Pending;
            }
        }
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
                .or_else(|| self.reader.as_mut()?.run_batch(cx, credit, each))
            {
                return run;
            }
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.get_mut();
        this.reader = None;
        let taken = this.upstream.lock().take();
        if let Some(mut upstream) = this.membership.leave().or(taken)
            && upstream.as_mut().poll_cancel(cx, credit).is_pending()
        {
            *this.upstream.lock() = Some(upstream);
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// What upstream has accepted counts once the stop has reached it, or if nobody has read it.
    fn backlog(&self) -> usize {
        let hub = &self.membership.hub;
        let is_stopping = self.membership.stop != Stop::No && hub.members.lock().stopping;
        let upstream =
            |pump: &mut Pump<T>| pump.upstream.as_ref().map_or(0, |source| source.backlog());
        let is_unread = hub.home.get().is_none();
        let upstream = if is_stopping || is_unread { hub.pump.visit(upstream) } else { None };
        self.reader.as_ref().map_or(0, Reader::backlog)
            + upstream.unwrap_or(0)
            + hub.reports.abandoned()
    }
}
