//! The source that the laws are checked with.

use crate::core::{Credit, Error, Signal, Source};
use crate::flux::{BoxFlux, Flux};
use crate::rt::{Sleep, sleep};
use crate::testkit::{VirtualTime, ms};
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Complete,
    Fail,
    Panic,
    Never,
}

pub struct Seen {
    pub items: Range<u32>,
    pub end: End,
    pub emitted: usize,
    pub polls: usize,
    pub max_demand: usize,
    /// Work in flight, which advances each millisecond if the probe is polled when woken.
    pub heartbeats: Option<u64>,
    /// Answers `Pending` before every signal.
    pub stutters: bool,
    /// Each item takes two milliseconds of this clock to make.
    pub slow_on: Option<VirtualTime>,
    /// Items that it has yet to report as lost.
    pub drops: u64,
    /// A cancel takes five milliseconds, and this is whether it has had them.
    pub cleaned_up: Option<bool>,
    pub dropped: bool,
    pub waker: Option<Waker>,
}

#[derive(Clone)]
pub struct Probe(Arc<Mutex<Seen>>);

impl Probe {
    pub fn new(items: Range<u32>, end: End) -> Self {
        let (heartbeats, stutters, dropped, waker) = (None, false, false, None);
        let seen = Seen {
            items,
            end,
            emitted: 0,
            polls: 0,
            max_demand: 0,
            heartbeats,
            stutters,
            slow_on: None,
            drops: 0,
            cleaned_up: None,
            dropped,
            waker,
        };
        Self(Arc::new(Mutex::new(seen)))
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn flux(&self) -> BoxFlux<'static, u32, Error> {
        Flux::from_source(Playing {
            probe: self.clone(),
            beat: sleep(ms(1)),
            cleanup: sleep(ms(5)),
            ended: false,
            paused: false,
        })
        .boxed()
    }
}

struct Playing {
    probe: Probe,
    beat: Sleep,
    cleanup: Sleep,
    ended: bool,
    paused: bool,
}

impl Source for Playing {
    type Item = u32;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, u32, Error>> {
        let this = self.get_mut();
        assert!(!this.ended, "polled after its end");
        assert!(!credit.is_open() || credit.demand() > 0, "open credit with no demand");
        let mut seen = this.probe.seen();
        seen.polls += 1;
        credit.report_dropped(std::mem::take(&mut seen.drops));
        if seen.cleaned_up.is_some() {
            credit.expect_cleanup();
        }
        seen.max_demand = seen.max_demand.max(credit.demand());
        seen.waker = Some(cx.waker().clone());
        if let Some(beats) = &mut seen.heartbeats {
            while Pin::new(&mut this.beat).poll(cx).is_ready() {
                (*beats, this.beat) = (*beats + 1, sleep(ms(1)));
            }
        }
        if seen.stutters && credit.is_open() && !std::mem::replace(&mut this.paused, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if !seen.items.is_empty() && !credit.is_draining() {
            let Some(token) = credit.token() else { return Poll::Pending };
            (seen.emitted, this.paused) = (seen.emitted + 1, false);
            let (item, clock) = (seen.items.start, seen.slow_on.clone());
            seen.items.start += 1;
            drop(seen);
            clock.inspect(|time| time.advance(ms(2)));
            return Poll::Ready(Signal::Next(item, token));
        }
        this.ended = seen.end != End::Never || credit.is_draining();
        match seen.end {
            _ if !this.ended => Poll::Pending,
            End::Fail => Poll::Ready(Signal::Error(Error::new("probe failed"))),
            End::Panic => std::panic::resume_unwind(Box::new("probe panicked")),
            End::Complete | End::Never => Poll::Ready(Signal::Complete),
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        let this = self.get_mut();
        if this.probe.seen().cleaned_up.is_some() {
            std::task::ready!(Pin::new(&mut this.cleanup).poll(cx));
            this.probe.seen().cleaned_up = Some(true);
        }
        Poll::Ready(())
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        self.probe.seen().dropped = true;
    }
}
