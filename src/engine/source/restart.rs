use crate::core::run::noting;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline};
use std::time::Duration;

pin_project! {
    /// Makes a source at the first demand, and another whenever `again` asks for one.
    ///
    /// `again` sees how a run ended and whether it had items, and gives the pause before the next.
    pub struct Restart<F, P, S> {
        factory: F,
        again: P,
        #[pin]
        run: Option<S>,
        had_items: bool,
        pause: Option<Deadline>,
        alarm: Alarm,
    }
}

impl<F, P, S> Restart<F, P, S> {
    pub fn new(factory: F, again: P) -> Self {
        Self { factory, again, run: None, had_items: false, pause: None, alarm: Alarm::default() }
    }
}

impl<F, P, S> Restart<F, P, S>
where
    F: FnMut() -> Option<S>,
    P: FnMut(&Result<(), S::Error>, bool) -> Option<Duration>,
    S: Source,
{
    /// Makes the next source, unless one is running or there is to be none.
    #[inline]
    fn start(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        if this.run.is_none() && !credit.is_draining() {
            if credit.demand() == 0 {
                return Poll::Pending;
            }
            if let Some(pause) = *this.pause {
                ready!(this.alarm.poll(cx, pause));
            }
            this.run.set((this.factory)());
        }
        Poll::Ready(())
    }

    /// Drops the source, and says whether another follows.
    fn goes_on(self: Pin<&mut Self>, end: &Result<(), S::Error>, credit: Credit<'_>) -> bool {
        let mut this = self.project();
        this.run.set(None);
        let pause =
            (this.again)(end, std::mem::take(this.had_items)).filter(|_| !credit.is_draining());
        *this.pause = pause
            .filter(|pause| !pause.is_zero())
            .map(|pause| Deadline::after(this.alarm.now(), pause));
        pause.is_some()
    }
}

impl<F, P, S> Source for Restart<F, P, S>
where
    F: FnMut() -> Option<S>,
    P: FnMut(&Result<(), S::Error>, bool) -> Option<Duration>,
    S: Source,
{
    type Item = S::Item;
    type Error = S::Error;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        loop {
            ready!(self.as_mut().start(cx, credit));
            let this = self.as_mut().project();
            let Some(run) = this.run.as_pin_mut() else { return Poll::Ready(Signal::Complete) };
            let end = match ready!(run.poll_signal(cx, credit)) {
                Signal::Error(error) => Err(error),
                Signal::Complete => Ok(()),
                next => {
                    *this.had_items = true;
                    return Poll::Ready(next);
                }
            };
            if !self.as_mut().goes_on(&end, credit) {
                return Poll::Ready(end.into());
            }
            ready!(credit.spend(cx));
        }
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(S::Item) -> bool,
    ) -> Run<S::Error> {
        while self.as_mut().start(cx, credit).is_ready() {
            let (this, mut had_items) = (self.as_mut().project(), false);
            let Some(run) = this.run.as_pin_mut() else { return Run::Ended(Ok(())) };
            let run = run.poll_run(cx, credit, &mut noting(&mut had_items, each));
            *this.had_items |= had_items;
            match run {
                Run::Ended(end) if self.as_mut().goes_on(&end, credit) => {}
                run => return run,
            }
            if credit.spend(cx).is_pending() {
                break;
            }
        }
        Run::Waiting
    }

    fn backlog(&self) -> usize {
        self.run.as_ref().map_or(0, S::backlog)
    }
}
