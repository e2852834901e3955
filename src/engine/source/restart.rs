use crate::core::run::counting;
use crate::operator::prelude::*;
use crate::rt::{Alarm, Deadline};
use std::time::Duration;

pin_project! {
    /// Makes a source at the first demand, and another whenever `again` asks for one.
    ///
    /// `again` sees how a run ended and whether it had items, and gives the pause before the next.
    pub struct Restart<F, P, S, E> {
        factory: F,
        again: P,
        #[pin]
        run: Input<S, E>,
        // Whether no run follows the first, so that the deadlines of that bind the consumer.
        is_once: bool,
        had_items: bool,
        pause: Option<Deadline>,
        alarm: Alarm,
    }
}

impl<F, P, S, E> Restart<F, P, S, E> {
    pub fn new(factory: F, again: P) -> Self {
        let (run, alarm) = (Input::new(None), Alarm::default());
        Self { factory, again, run, is_once: false, had_items: false, pause: None, alarm }
    }

    pub fn once(factory: F, never_again: P) -> Self {
        Self { is_once: true, ..Self::new(factory, never_again) }
    }
}

impl<F, P, S, E> Restart<F, P, S, E>
where
    F: FnMut() -> Option<S>,
    P: FnMut(&Result<(), E>, bool) -> Option<Duration>,
    S: Source<Error = E>,
{
    /// Makes the next source, unless one is running or there is to be none.
    #[inline]
    fn start(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        if !this.run.is_live() && !credit.is_draining() {
            if credit.demand() == 0 {
                return Poll::Pending;
            }
            if let Some(pause) = *this.pause {
                ready!(this.alarm.poll(cx, pause));
            }
            *this.pause = None;
            this.run.set(Input::new((this.factory)()));
        }
        Poll::Ready(())
    }

    /// Says whether another source follows.
    fn goes_on(self: Pin<&mut Self>, end: &Result<(), E>, credit: Credit<'_>) -> bool {
        let this = self.project();
        let pause = (this.again)(end, std::mem::take(this.had_items))
            .filter(|_| !credit.stage().is_draining());
        *this.pause = pause
            .filter(|pause| !pause.is_zero())
            .map(|pause| Deadline::after(this.alarm.now(), pause));
        pause.is_some()
    }
}

impl<F, P, S, E> Source for Restart<F, P, S, E>
where
    F: FnMut() -> Option<S>,
    P: FnMut(&Result<(), E>, bool) -> Option<Duration>,
    S: Source<Error = E>,
{
    type Item = S::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        loop {
            ready!(self.as_mut().start(cx, credit));
            let this = self.as_mut().project();
            if !this.run.is_live() {
                return Poll::Ready(Signal::Complete);
            }
            let end = match ready!(this.run.forward(cx, credit)) {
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
    ) -> Run<E> {
        while self.as_mut().start(cx, credit).is_ready() {
            let (this, mut items) = (self.as_mut().project(), 0);
            if !this.run.is_live() {
                return Run::Ended(Ok(()));
            }
            let run = this.run.forward_run(cx, credit, &mut counting(&mut items, each));
            *this.had_items |= items > 0;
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

    /// An attempt that waits for its turn counts as one item.
    fn backlog(&self) -> usize {
        usize::from(self.pause.is_some()) + self.run.backlog()
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        let this = self.project();
        if *this.is_once { this.run.visit_deadlines(visit) } else { None }
    }

    forward!(run: poll_cancel, accepts_nothing);
}
