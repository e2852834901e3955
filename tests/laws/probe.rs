//! The source that the laws are checked with.

use creditflow::testkit::ms;
use creditflow::{BoxFlux, Credit, Error, Flux, Signal, Sleep, Source, sleep};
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
            ended: false,
            paused: false,
        })
        .boxed()
    }
}

struct Playing {
    probe: Probe,
    beat: Sleep,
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
            return Poll::Ready(Signal::Next(seen.items.next().unwrap(), token));
        }
        this.ended = seen.end != End::Never || credit.is_draining();
        match seen.end {
            _ if !this.ended => Poll::Pending,
            End::Fail => Poll::Ready(Signal::Error(Error::new("probe failed"))),
            End::Panic => std::panic::resume_unwind(Box::new("probe panicked")),
            End::Complete | End::Never => Poll::Ready(Signal::Complete),
        }
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        self.probe.seen().dropped = true;
    }
}
