use super::{Conformance, Verdict, Violation, Watched, ensure};
use crate::core::{Ask, Budget, Source, UNBOUNDED};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

const COUNT: usize = 5;

/// An idle source may wake itself a few times, but not this often in a row.
const SPIN: usize = 1000;

/// # Sources
impl Conformance {
    /// Checks the sources from `make(count)`, which emit `count` items and then complete.
    ///
    /// | Rule | The source must |
    /// |---|---|
    /// | 3.8 | emit all its items under open credit, and wake its task when one is ready |
    /// | 1.5 | complete after them |
    /// | 3.17 | take any demand, up to [`UNBOUNDED`] |
    /// | closed polls | lose no item while its credit is closed |
    /// | newest waker | wake the waker of its last poll |
    /// | rest | stop waking its task while nothing is demanded |
    pub fn source<S: Source>(self, make: impl Fn(usize) -> S + Send + Sync + 'static) -> Verdict {
        let make = &Arc::new(make);
        for count in [0, 1, COUNT] {
            self.check("3.8", make, move |checks, make| {
                Driver::new(checks, make(count)).read(count, "3.8", |driver| driver.next(1))
            })?;
        }
        for demand in [UNBOUNDED - 1, UNBOUNDED] {
            self.check("3.17", make, move |checks, make| {
                Driver::new(checks, make(COUNT)).read(COUNT, "3.17", |driver| driver.next(demand))
            })?;
        }
        self.check("closed polls", make, |checks, make| {
            Driver::new(checks, make(COUNT)).read(COUNT, "closed polls", |driver| {
                let end = [0, 2].into_iter().find_map(|demand| driver.poll(Ask::closed(demand)));
                end.or_else(|| driver.next(1))
            })
        })?;
        self.check("newest waker", make, |checks, make| {
            Driver::new(checks, make(COUNT)).read(COUNT, "newest waker", |driver| {
                driver.poll(Ask::open(1)).or_else(|| {
                    driver.task = Arc::default();
                    driver.next(1)
                })
            })
        })?;
        self.check("rest", make, |checks, make| {
            let mut driver = Driver::new(checks, make(COUNT));
            let rests =
                (0..SPIN).any(|_| driver.poll(Ask::closed(0)).is_some() || !*driver.task.0.get());
            ensure(rests, "rest", format!("with no demand, it woke its task {SPIN} times in a row"))
        })
    }

    /// Checks that the source from `make()`, which must fail sooner or later, signals its error
    /// (rule 1.4).
    pub fn failing_source<S: Source>(
        self,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Verdict {
        self.check("1.4", &Arc::new(make), |checks, make| {
            let mut driver = Driver::new(checks, make());
            let end = std::iter::from_fn(|| driver.next(1)).find(|seen| *seen != Seen::Item);
            ensure(end == Some(Seen::Error), "1.4", format!("expected an error, got {}", name(end)))
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Item,
    Error,
    Complete,
}

fn name(seen: Option<Seen>) -> &'static str {
    match seen {
        Some(Seen::Item) => "an item",
        Some(Seen::Error) => "an error",
        Some(Seen::Complete) => "the completion",
        None => "no signal; is a wake-up missing?",
    }
}

/// Whether it has been woken since its last poll.
#[derive(Default)]
struct Task(Watched<bool>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.change(|woken| *woken = true);
    }
}

struct Driver<S> {
    checks: Conformance,
    source: Pin<Box<S>>,
    task: Arc<Task>,
}

impl<S: Source> Driver<S> {
    fn new(checks: Conformance, source: S) -> Self {
        Self { checks, source: Box::pin(source), task: Arc::default() }
    }

    fn poll(&mut self, ask: Ask) -> Option<Seen> {
        *self.task.0.get() = false;
        let waker = Waker::from(self.task.clone());
        let cx = &mut Context::from_waker(&waker);
        match Budget::full().credit().ask(self.source.as_mut(), cx, ask) {
            Poll::Ready(Some(Ok(_))) => Some(Seen::Item),
            Poll::Ready(Some(Err(_))) => Some(Seen::Error),
            Poll::Ready(None) => Some(Seen::Complete),
            Poll::Pending => None,
        }
    }

    /// Waits for a signal, and polls again only when woken.
    fn next(&mut self, demand: usize) -> Option<Seen> {
        let start = Instant::now();
        loop {
            if let Some(seen) = self.poll(Ask::open(demand)) {
                return Some(seen);
            }
            let left = self.checks.patience.checked_sub(start.elapsed())?;
            self.task.0.wait(left, |woken| *woken).then_some(())?;
        }
    }

    /// Expects `count` items from `step`, and then the completion.
    fn read(
        mut self,
        count: usize,
        rule: &'static str,
        step: impl Fn(&mut Self) -> Option<Seen>,
    ) -> Result<(), Violation> {
        for got in 0..count {
            let seen = step(&mut self);
            let detail = format!("after {got} of {count} items, got {}", name(seen));
            ensure(seen == Some(Seen::Item), rule, detail)?;
        }
        let end = step(&mut self);
        let detail = format!("expected the completion after {count} items, got {}", name(end));
        ensure(end == Some(Seen::Complete), if rule == "3.8" { "1.5" } else { rule }, detail)
    }
}
