use super::prelude::*;
use crate::rt::{Alarm, Deadline};
use std::time::Duration;

pin_project! {
    /// Makes a source at the first demand, and another whenever `again` asks for one.
    ///
    /// `again` sees how a run ended and whether it had items, and gives the pause before the next.
    pub struct Rerun<F, P, S> {
        factory: F,
        again: P,
        #[pin]
        run: Option<S>,
        had_items: bool,
        pause: Option<Deadline>,
        alarm: Alarm,
    }
}

impl<F, P, S> Rerun<F, P, S> {
    pub fn new(factory: F, again: P) -> Self {
        Self { factory, again, run: None, had_items: false, pause: None, alarm: Alarm::default() }
    }
}

impl<F, P, S> Source for Rerun<F, P, S>
where
    F: FnMut() -> Option<S>,
    P: FnMut(&Result<(), S::Error>, bool) -> Option<Duration>,
    S: Source,
{
    type Item = S::Item;
    type Error = S::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        loop {
            if this.run.is_none() && !credit.is_draining() {
                if credit.demand() == 0 {
                    return Poll::Pending;
                }
                if let Some(pause) = *this.pause {
                    ready!(this.alarm.poll(cx, pause));
                }
                this.run.set((this.factory)());
            }
            let Some(run) = this.run.as_mut().as_pin_mut() else {
                return Poll::Ready(Signal::Complete);
            };
            let end = match ready!(run.poll_signal(cx, credit)) {
                Signal::Error(error) => Err(error),
                Signal::Complete => Ok(()),
                next => {
                    *this.had_items = true;
                    return Poll::Ready(next);
                }
            };
            this.run.set(None);
            let pause = (this.again)(&end, std::mem::take(this.had_items));
            let Some(pause) = pause.filter(|_| !credit.is_draining()) else {
                return Poll::Ready(end.into());
            };
            *this.pause = (!pause.is_zero()).then(|| Deadline::after(this.alarm.now(), pause));
            ready!(credit.spend(cx));
        }
    }

    fn backlog(&self) -> usize {
        self.run.as_ref().map_or(0, S::backlog)
    }
}
