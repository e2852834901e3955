use super::VirtualTime;
use crate::core::Budget;
use crate::operator::prelude::*;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::time::Duration;

/// How many signals are taken ahead of the expectations, so that an endless source can be tested.
const AHEAD: usize = 10_000;

#[derive(Debug)]
enum Event<T, E> {
    Next(T),
    Error(E),
    Complete,
}

/// Steps through a flux on [`VirtualTime`], with explicit demand that starts at 0.
///
/// Each step runs at once. One that fails panics, and lists the signals seen so far.
///
/// ```
/// use creditflow::{testkit::*, *};
/// Verifier::new(Flux::interval(ms(10)).take(2))
///     .expect_silence(ms(100))
///     .request(2)
///     .expect_next(0)
///     .expect_elapsed(ms(110))
///     .expect_next(1)
///     .expect_complete();
/// ```
#[doc(alias("StepVerifier"))]
pub struct Verifier<S: Source> {
    source: Option<Pin<Box<S>>>,
    time: VirtualTime,
    demand: usize,
    unchecked: VecDeque<Event<S::Item, S::Error>>,
    log: Vec<String>,
}

impl<S: Source<Item: Debug, Error: Debug>> Verifier<S> {
    /// Starts on a fresh clock, and polls `source` with no demand.
    #[track_caller]
    pub fn new(source: S) -> Self {
        Self::on(&VirtualTime::new(), source)
    }

    /// Starts on `time`, for a chain that also uses it as its executor.
    #[track_caller]
    pub fn on(time: &VirtualTime, source: S) -> Self {
        let (source, time) = (Some(Box::pin(source)), time.clone());
        Self { source, time, demand: 0, unchecked: VecDeque::new(), log: Vec::new() }
            .advance(Duration::ZERO)
    }

    /// Adds to the demand.
    #[track_caller]
    pub fn request(mut self, count: usize) -> Self {
        self.demand = self.demand.saturating_add(count);
        self.log.push(format!("{:?} request({count})", self.time.elapsed()));
        self.advance(Duration::ZERO)
    }

    /// Lets time pass. Signals that come meanwhile wait for their expectations.
    #[track_caller]
    pub fn advance(mut self, duration: Duration) -> Self {
        self.run(Some(self.time.elapsed().saturating_add(duration)), AHEAD);
        self
    }

    /// Runs `action`, such as a push to a [`Script`](super::Script) or an assertion.
    #[track_caller]
    pub fn then(self, action: impl FnOnce()) -> Self {
        action();
        self.advance(Duration::ZERO)
    }

    /// Expects `item` next, and lets time pass until a signal comes.
    #[track_caller]
    pub fn expect_next(mut self, item: S::Item) -> Self
    where
        S::Item: PartialEq,
    {
        match self.next() {
            Some(Event::Next(seen)) if seen == item => self,
            other => self.fail(&format!("Next({item:?})"), other),
        }
    }

    /// Expects these items next.
    #[track_caller]
    pub fn expect_items(mut self, items: impl IntoIterator<Item = S::Item>) -> Self
    where
        S::Item: PartialEq,
    {
        for item in items {
            self = self.expect_next(item);
        }
        self
    }

    /// Expects no signal for `duration`.
    #[track_caller]
    pub fn expect_silence(mut self, duration: Duration) -> Self {
        self = self.advance(duration);
        match self.unchecked.pop_front() {
            None => self,
            event => self.fail(&format!("silence for {duration:?}"), event),
        }
    }

    /// Expects that exactly this much time has passed since the clock's start.
    #[track_caller]
    pub fn expect_elapsed(self, elapsed: Duration) -> Self {
        let log = self.log.join("\n  ");
        assert_eq!(self.time.elapsed(), elapsed, "the time is not as expected; so far:\n  {log}\n");
        self
    }

    /// Expects the completion next.
    #[track_caller]
    pub fn expect_complete(mut self) {
        match self.next() {
            Some(Event::Complete) => {}
            other => self.fail("Complete", other),
        }
    }

    /// Expects an error next, and returns it.
    #[track_caller]
    pub fn expect_error(mut self) -> S::Error {
        match self.next() {
            Some(Event::Error(error)) => error,
            other => self.fail("an error", other),
        }
    }

    /// Drops the flux, and lets its tasks notice.
    #[track_caller]
    pub fn cancel(mut self) {
        self.source = None;
        self.time.run_for(Duration::ZERO);
    }

    #[track_caller]
    fn next(&mut self) -> Option<Event<S::Item, S::Error>> {
        // A day of virtual time is long enough to call it silence, and takes no real time.
        self.run(Some(self.time.elapsed() + Duration::from_secs(86_400)), 1);
        self.unchecked.pop_front()
    }

    /// Polls until the time is `until`, or `enough` signals wait.
    #[track_caller]
    fn run(&mut self, until: Option<Duration>, enough: usize) {
        let time = self.time.clone();
        time.drive(until, |cx| {
            let budget = Budget::full();
            while self.unchecked.len() < enough {
                let Some(source) = &mut self.source else { return Poll::Pending };
                let event = match ready!(budget.credit().pull(source.as_mut(), cx, self.demand)) {
                    Some(Ok(item)) => Event::Next(item),
                    Some(Err(error)) => Event::Error(error),
                    None => Event::Complete,
                };
                match event {
                    Event::Next(_) => self.demand = less(self.demand, 1),
                    _ => self.source = None,
                }
                self.log.push(format!("{:?} {event:?}", time.elapsed()));
                self.unchecked.push_back(event);
                ready!(budget.credit().spend(cx));
            }
            Poll::Ready(())
        });
    }

    #[track_caller]
    fn fail(&self, expected: &str, found: Option<Event<S::Item, S::Error>>) -> ! {
        let found = found
            .map_or(format!("nothing (demand is {})", self.demand), |event| format!("{event:?}"));
        let log = self.log[..self.log.len() - self.unchecked.len().saturating_sub(10)].join("\n  ");
        panic!("expected {expected}, but got {found}; so far:\n  {log}\n");
    }
}

impl<S: Source> std::fmt::Debug for Verifier<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Verifier")
            .field("demand", &self.demand)
            .field("log", &self.log)
            .finish_non_exhaustive()
    }
}
