//! One upstream for many readers, with no task: a reader that runs dry pumps for all of them.

use super::take_turns::TakeTurns;
use crate::core::run::{DynSource, counting_down};
use crate::core::sync::{AtomicBool, AtomicUsize, Lock, Ordering};
use crate::core::{Error, WINDOW, catch};
use crate::operator::prelude::*;
use crate::queue::fanout::{Claim, Fanout, Overflow, ReadProgress, Reader};
use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

/// Which items each reader gets.
pub trait Distribute<T>: Send {
    /// What a new reader gets first.
    fn greet(&mut self, _out: &mut Vec<T>) {}

    /// Sees each batch before it is handed out.
    fn record(&mut self, _batch: &[T]) {}

    /// The part of `batch` for the reader that joined as `number`. `out` is empty, and the
    /// `last` may take the items.
    fn portion(&mut self, batch: &mut Vec<T>, number: u64, last: bool, out: &mut Vec<T>);
}

/// Everything for everyone, and the last `replay` items for a newcomer.
pub struct Broadcast<T> {
    history: VecDeque<T>,
    replay: usize,
}

impl<T> Broadcast<T> {
    pub fn new(replay: usize) -> Self {
        Self { history: VecDeque::new(), replay }
    }
}

impl<T: Clone + Send> Distribute<T> for Broadcast<T> {
    fn greet(&mut self, out: &mut Vec<T>) {
        out.extend(self.history.iter().cloned());
    }

    fn record(&mut self, batch: &[T]) {
        let kept = &batch[batch.len().saturating_sub(self.replay)..];
        self.history.drain(..(self.history.len() + kept.len()).saturating_sub(self.replay));
        self.history.extend(kept.iter().cloned());
    }

    fn portion(&mut self, batch: &mut Vec<T>, _: u64, last: bool, out: &mut Vec<T>) {
        if last { std::mem::swap(out, batch) } else { out.extend_from_slice(batch) }
    }
}

/// Marked items for the first reader, and the rest for the second.
pub struct Partition;

impl<T> Distribute<(bool, T)> for Partition {
    fn portion(
        &mut self,
        batch: &mut Vec<(bool, T)>,
        number: u64,
        _: bool,
        out: &mut Vec<(bool, T)>,
    ) {
        out.extend(batch.extract_if(.., |(marked, _)| *marked == (number == 0)));
    }
}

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
    /// Readers below this number have had their replay.
    greeted: u64,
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
            greeted: 0,
            batch: Vec::new(),
            portion: Vec::new(),
        };
        let pump = TakeTurns::new(pump, signal.clone().into());
        let (shown, members) = (AtomicUsize::new(0), Lock::default());
        Arc::new(Self(Arc::new(Multicast { fanout, pump, signal, shown, members, settings })))
    }
}

impl<T> HubHandle<T> {
    pub fn join(&self) -> Member<T> {
        // Counted first, so that a reader that leaves meanwhile does not find the hub deserted.
        self.0.members.lock().readers += 1;
        let membership = Membership { hub: self.0.clone(), stop: Stop::No };
        let reader = self.0.fanout.join(self.0.settings.buffer, Overflow::Wait);
        self.0.change(|_| {});
        Member { reader, membership }
    }

    pub fn readers(&self) -> usize {
        self.0.members.lock().readers
    }
}

impl<T> Drop for HubHandle<T> {
    fn drop(&mut self) {
        self.0.change(|members| members.sealed = true);
    }
}

impl<T> Multicast<T> {
    fn change(&self, change: impl FnOnce(&mut Members)) {
        let mut members = self.members.lock();
        change(&mut members);
        let starts =
            !members.started && (members.sealed || self.fanout.readers() >= self.settings.start_at);
        members.started |= starts;
        let kept = self.settings.keep_alive && !members.sealed;
        members.deserted |= members.started && members.readers == 0 && !kept;
        let all_drain = members.draining == members.readers && !kept;
        members.stopping |= members.draining > 0 && (all_drain || self.settings.stops_as_one);
        let deserted = members.deserted;
        drop(members);
        // A newcomer pumps when it is polled, and a leaver's demand lapses at the next pump.
        self.signal.mark();
        if starts {
            self.fanout.wake_readers();
        }
        if deserted {
            // Whoever has the pump now came after the last reader left, and does the same.
            self.pump.run(Waker::noop(), |pump, _| pump.desert());
        }
    }

    /// Moves what is ready from upstream to the readers.
    fn pump(&self, pump: &mut Pump<T>, cx: &mut Context<'_>, credit: Credit<'_>) {
        self.shown.store(0, Ordering::Relaxed);
        self.signal.flag.swap(false, Ordering::Relaxed);
        let members = self.members.lock();
        let (started, deserted) = (members.started || members.stopping, members.deserted);
        let credit = credit.draining(members.stopping);
        drop(members);
        if deserted {
            pump.desert();
        }
        let pumped = catch(|| {
            pump.greet(&self.fanout);
            if !started {
                self.shown.store(UNBOUNDED, Ordering::Relaxed);
            } else if pump.upstream.is_ok() {
                // A panic of upstream is its end, which comes after what is already in the batch.
                let read = catch(|| pump.read(&self.fanout, cx, credit));
                let (wanted, is_idle) = read.unwrap_or_else(|panic| {
                    pump.upstream = Err(Err(panic));
                    (0, false)
                });
                self.shown.store(wanted, Ordering::Relaxed);
                if !is_idle {
                    self.signal.mark();
                }
            }
            pump.hand_out(&self.fanout);
        });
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
    fn desert(&mut self) {
        if self.upstream.is_ok() {
            self.upstream =
                Err(Err(Error::aborted("the shared flux was dropped when its last reader left")));
        }
    }

    fn greet(&mut self, fanout: &Fanout<T>) {
        fanout.live_readers(&mut self.generation, &mut self.live_readers);
        let greeted = std::mem::replace(&mut self.greeted, self.generation.0);
        if greeted == self.greeted {
            return;
        }
        for newcomer in self.live_readers.iter().filter(|progress| progress.number >= greeted) {
            self.distribute.greet(&mut self.portion);
            if !self.portion.is_empty() {
                fanout.append(newcomer, &mut self.portion, None);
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
            let run = match Ask::new(wanted, room > 0) {
                ask if ask.is_open() && wanted == UNBOUNDED => {
                    upstream.as_mut().fill(cx, credit.for_run(), batch, most)
                }
                ask => counting_down(upstream.as_mut(), cx, credit, ask, &mut |item| {
                    batch.push(item);
                    batch.len() < most
                }),
            };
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
    reader: Reader<T>,
    membership: Membership<T>,
}

struct Membership<T> {
    hub: Arc<Multicast<T>>,
    stop: Stop,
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
    fn drain(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if self.stop == Stop::No {
            self.stop = Stop::Announced;
            self.hub.change(|members| members.draining += 1);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if self.stop == Stop::Announced {
            self.stop = if self.hub.members.lock().stopping { Stop::WithAll } else { Stop::Alone };
        }
        Poll::Ready(self.stop == Stop::Alone)
    }
}

impl<T> Drop for Membership<T> {
    fn drop(&mut self) {
        self.hub.change(|members| {
            members.readers -= 1;
            members.draining -= usize::from(self.stop != Stop::No);
        });
    }
}

impl<T> Member<T> {
    /// Pumps if that could get anywhere, and says whether to look at the lane again.
    #[cold]
    fn pump(&mut self, waker: &Waker, credit: Credit<'_>) -> bool {
        let hub = &*self.membership.hub;
        let wants_more = self.reader.unmet().div_ceil(2) > hub.shown.load(Ordering::Relaxed);
        (wants_more || hub.signal.flag.load(Ordering::Relaxed))
            && hub
                .pump
                .run(waker, |pump, cx| {
                    // It looks at its lane next in any case, and needs no wake for what it pumps.
                    self.reader.stop_waiting();
                    hub.pump(pump, cx, credit);
                })
                .is_some()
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
        let this = self.get_mut();
        let credit = credit.draining(credit.is_draining() && ready!(this.membership.drain(cx)));
        loop {
            if let Poll::Ready(signal) = Pin::new(&mut this.reader).poll_signal(cx, credit) {
                return Poll::Ready(signal);
            }
            if !this.pump(cx.waker(), credit) {
                return Poll::Pending;
            }
            ready!(credit.spend(cx));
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
                .or_else(|| self.reader.run_batch(cx, credit, each))
            {
                return run;
            }
        }
    }

    fn backlog(&self) -> usize {
        self.reader.backlog()
    }
}
