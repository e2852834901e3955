//! Finds the clock that is in force.

use super::Instant;
use super::clock::Clock;
use super::timer_home::TimerHome;
use crate::core::run::Run;
use crate::core::{Credit, Deadlines, Signal, Source};
use pin_project_lite::pin_project;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

thread_local! {
    /// The overrides that have been entered, outermost first.
    static OVERRIDES: RefCell<Vec<Arc<dyn Clock>>> = const { RefCell::new(Vec::new()) };
    /// The place of the one in force, counted from 1. With 0 there is none.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// The clock that a chain was given, if any. Tasks that the chain spawns take it along.
#[derive(Clone)]
pub(crate) struct Override(Option<Arc<dyn Clock>>);

impl Override {
    pub fn new(clock: impl Clock) -> Self {
        Self(Some(Arc::new(clock)))
    }

    pub fn current() -> Self {
        let place = DEPTH.get().checked_sub(1);
        Self(place.and_then(|place| OVERRIDES.with_borrow(|all| all.get(place).cloned())))
    }

    /// Runs `code` with this override in force.
    #[inline]
    pub fn enter<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Restore(usize);
        impl Drop for Restore {
            fn drop(&mut self) {
                DEPTH.set(self.0);
                let _left = OVERRIDES.with_borrow_mut(Vec::pop);
            }
        }
        let _restore = self.0.clone().map(|clock| {
            let depth = OVERRIDES.with_borrow_mut(|all| {
                all.push(clock);
                all.len()
            });
            Restore(DEPTH.replace(depth))
        });
        code()
    }

    /// Puts this override in force for each poll of a future or a source.
    pub fn around<P>(self, polled: P) -> Clocked<P> {
        Clocked { polled, clock: self }
    }
}

pin_project! {
    pub(crate) struct Clocked<P> {
        #[pin]
        polled: P,
        clock: Override,
    }
}

impl<F: Future> Future for Clocked<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.clock.enter(|| this.polled.poll(cx))
    }
}

impl<S: Source> Source for Clocked<S> {
    type Item = S::Item;
    type Error = S::Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, S::Item, S::Error>> {
        let this = self.project();
        this.clock.enter(|| this.polled.poll_signal(cx, credit))
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(S::Item) -> bool,
    ) -> Run<S::Error> {
        let this = self.project();
        // The consumer runs inside a run, and must find its own clock there. Two stores for each
        // item hide the override from it.
        let outer = DEPTH.get();
        let mut hidden = |item| {
            let shown = DEPTH.replace(outer);
            let goes_on = each(item);
            DEPTH.set(shown);
            goes_on
        };
        this.clock.enter(|| this.polled.poll_run(cx, credit, &mut hidden))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.clock.enter(|| this.polled.poll_cancel(cx, credit))
    }

    fn accepts_nothing(&self) -> bool {
        self.polled.accepts_nothing()
    }

    fn backlog(&self) -> usize {
        self.polled.backlog()
    }

    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<S::Error> {
        let this = self.project();
        this.clock.enter(|| this.polled.visit_deadlines(visit))
    }
}

/// Runs `future`, and every chain and [`sleep`](crate::sleep) inside it, on `clock`.
pub fn with_clock<F: Future>(clock: impl Clock, future: F) -> impl Future<Output = F::Output> {
    Override::new(clock).around(future)
}

/// The clock in force where an operator was first polled.
#[derive(Clone)]
pub(crate) enum Found {
    BuiltIn(&'static dyn Clock),
    Given(Arc<dyn Clock>),
}

impl Found {
    pub fn here() -> Self {
        if let Some(clock) = Override::current().0 {
            return Self::Given(clock);
        }
        #[cfg(feature = "tokio")]
        if tokio::runtime::Handle::try_current().is_ok() {
            return Self::BuiltIn(&super::tokio::TokioClock);
        }
        #[cfg(any(feature = "smol", feature = "async-std"))]
        return Self::BuiltIn(&super::async_io::AsyncIoClock);
        #[cfg(not(any(feature = "smol", feature = "async-std")))]
        Self::BuiltIn(&super::clock::SystemClock)
    }

    /// Where a timer of this clock would run now.
    #[inline]
    pub(super) fn timer_home(&self) -> TimerHome {
        if matches!(self, Self::BuiltIn(_)) { TimerHome::here() } else { TimerHome::default() }
    }
}

/// The current time on the [clock in force](crate::rt).
///
/// ```
/// use creditflow::{testkit::*, *};
/// let waited = run(async {
///     let start = rt::now();
///     sleep(ms(50)).await;
///     rt::now() - start
/// });
/// assert_eq!(waited, ms(50));
/// ```
pub fn now() -> Instant {
    Found::here().now()
}

impl Deref for Found {
    type Target = dyn Clock;

    #[inline]
    fn deref(&self) -> &dyn Clock {
        match self {
            Self::BuiltIn(clock) => *clock,
            Self::Given(clock) => &**clock,
        }
    }
}
