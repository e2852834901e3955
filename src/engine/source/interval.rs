use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline, Instant};
use std::convert::Infallible;
use std::time::Duration;

pub struct Interval {
    period: Duration,
    schedule: Option<(Instant, Deadline)>,
    ticks: u64,
    alarm: Alarm,
}

impl Interval {
    pub fn new(period: Duration) -> Self {
        Self { period, schedule: None, ticks: 0, alarm: Alarm::default() }
    }
}

impl Source for Interval {
    type Item = u64;
    type Error = Infallible;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Self { period, schedule, ticks, alarm } = self.get_mut();
        if credit.stage() == StopStage::Draining {
            return Poll::Ready(Signal::Complete);
        }
        if schedule.is_none() && credit.demand() > 0 {
            let start = alarm.now();
            *schedule = Some((start, Deadline::after(start, *period)));
        }
        let (Some(token), Some((start, next))) = (credit.token(), schedule) else {
            return Poll::Pending;
        };
        ready!(alarm.poll(cx, *next));
        *next = Deadline::next_tick(*start, *period, alarm.now());
        *ticks += 1;
        Poll::Ready(Signal::Next(*ticks - 1, token))
    }

    fn accepts_nothing(&self) -> bool {
        true
    }
}
