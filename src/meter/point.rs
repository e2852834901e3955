//! The operator that reports one point of a chain to a meter.

use super::gauge::{Gauge, Meter, Points};
use crate::core::sync::{Lock, WakerCell};
use crate::operator::prelude::*;
use crate::rt::Found;
use std::sync::Arc;
use std::task::{Wake, Waker};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Not polled yet, or ended.
    Off,
    /// Upstream is being polled for an item.
    Working,
    /// Upstream had no item.
    Starved,
    /// The consumer is not asking for an item.
    Blocked,
}

#[derive(Clone, Copy)]
struct State {
    phase: Phase,
    /// Upstream has woken the task, and waits to be polled. That time is not its fault.
    is_woken: bool,
}

impl State {
    fn points(self) -> Points {
        let Self { phase, is_woken } = self;
        Points {
            live: (phase != Phase::Off).into(),
            running: (phase != Phase::Off && !is_woken).into(),
            starved: (matches!(phase, Phase::Working | Phase::Starved) && !is_woken).into(),
            blocked: (phase == Phase::Blocked).into(),
        }
    }
}

/// It is also the waker that upstream gets.
struct Point {
    meter: Meter,
    clock: Found,
    /// Taken only under the meter's lock.
    state: Lock<State>,
    task: WakerCell,
}

impl Point {
    fn update(&self, change: impl FnOnce(&mut State, &mut Gauge)) {
        let now = self.clock.now();
        let (mut gauge, mut state) = (self.meter.0.lock(), self.state.lock());
        gauge.advance(now);
        let before = state.points();
        change(&mut state, &mut gauge);
        gauge.points.replace(before, state.points());
    }

    fn enter(&self, phase: Phase, record: impl FnOnce(&mut Gauge)) {
        self.update(|state, gauge| {
            *state = State { phase, is_woken: false };
            record(gauge);
        });
    }
}

impl Wake for Point {
    fn wake(self: Arc<Self>) {
        if self.task.is_registered() {
            self.update(|state, _| state.is_woken = state.phase != Phase::Working);
        }
        self.task.notify();
    }
}

/// A point from its first poll until its flux ends or is dropped.
struct Attached {
    point: Arc<Point>,
    waker: Waker,
}

impl Attached {
    fn new(meter: &Meter) -> Self {
        let clock = Found::here();
        let _earlier = meter.0.lock().clock.replace(clock.clone());
        let state = Lock::new(State { phase: Phase::Off, is_woken: false });
        let point =
            Arc::new(Point { meter: meter.clone(), clock, state, task: WakerCell::default() });
        Self { waker: point.clone().into(), point }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.point.enter(Phase::Off, |gauge| {
            gauge.total.demand = 0;
            gauge.calls.iter_mut().for_each(|in_flight| in_flight.calls = 0);
        });
    }
}

pin_project! {
    pub struct Metered<S> {
        #[pin]
        source: S,
        meter: Meter,
        attached: Option<Attached>,
    }
}

impl<S> Metered<S> {
    pub fn new(source: S, meter: Meter) -> Self {
        Self { source, meter, attached: None }
    }
}

impl<S: Source> Source for Metered<S> {
    type Item = S::Item;
    type Error = S::Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let Attached { point, waker } =
            this.attached.get_or_insert_with(|| Attached::new(this.meter));
        point.task.register(cx.waker());
        // A stall may be inside the poll, so the meter hears of its start too.
        point.enter(if credit.is_open() { Phase::Working } else { Phase::Blocked }, |_| {});

        let in_flight = &credit.budget().in_flight;
        let (dropped, others_calls) = (credit.dropped(), in_flight.take());
        let polled = this.source.poll_signal(&mut Context::from_waker(waker), credit);
        // The calls belong to this stage, so no later meter sees them.
        let calls = in_flight.replace(others_calls);

        let has_item = matches!(polled, Poll::Ready(Signal::Next(..)));
        let is_starved = polled.is_pending() && credit.is_open();
        point.enter(if is_starved { Phase::Starved } else { Phase::Blocked }, |gauge| {
            gauge.total.dropped += credit.dropped() - dropped;
            gauge.total.demand = less(credit.demand(), has_item.into());
            gauge.calls = calls.or(gauge.calls);
            if has_item {
                gauge.count_item();
            }
        });
        if polled.is_ready() && !has_item {
            *this.attached = None;
        }
        polled
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.attached = None;
        this.source.poll_cancel(cx, credit)
    }

    forward!(source: backlog, accepts_nothing, visit_deadlines);
}
