use crate::core::{Credit, Signal, Source};
use pin_project_lite::pin_project;
use std::cell::RefCell;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

/// A source of time and timers.
pub trait Clock: Send + Sync + 'static {
    /// The current time. It never goes back.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// Makes a timer. An operator makes one, and reuses it for all its deadlines.
    fn timer(&self) -> Pin<Box<dyn Timer>>;
}

/// A timer that can be moved to another deadline.
pub trait Timer: Send + Sync {
    /// Is ready once the clock has reached `deadline`. Otherwise it arranges a wake for that time,
    /// in place of any earlier arrangement.
    fn poll_until(self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()>;
}

/// Real time with no runtime. Its timers share one helper thread, started at first use.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn timer(&self) -> Pin<Box<dyn Timer>> {
        Box::pin(SystemTimer(None))
    }
}

struct SystemTimer(Option<(Instant, futures_timer::Delay)>);

impl Timer for SystemTimer {
    fn poll_until(mut self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let left = deadline.saturating_duration_since(Instant::now());
        let (set, delay) =
            self.0.get_or_insert_with(|| (deadline, futures_timer::Delay::new(left)));
        if std::mem::replace(set, deadline) != deadline {
            delay.reset(left);
        }
        Pin::new(delay).poll(cx)
    }
}

thread_local! {
    static OVERRIDE: RefCell<Option<Arc<dyn Clock>>> = const { RefCell::new(None) };
}

/// The clock that a chain was given, if any. Tasks that the chain spawns take it along.
#[derive(Clone)]
pub(crate) struct Override(Option<Arc<dyn Clock>>);

impl Override {
    pub fn new(clock: impl Clock) -> Self {
        Self(Some(Arc::new(clock)))
    }

    pub fn current() -> Self {
        Self(OVERRIDE.with_borrow(Clone::clone))
    }

    /// Runs `code` with this override in force.
    pub fn enter<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Restore(Option<Arc<dyn Clock>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                OVERRIDE.replace(self.0.take());
            }
        }
        let _restore = self.0.clone().map(|clock| Restore(OVERRIDE.replace(Some(clock))));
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

    fn backlog(&self) -> usize {
        self.polled.backlog()
    }
}

/// Runs `future`, and every chain and [`sleep`](crate::sleep) inside it, on `clock`.
pub fn with_clock<F: Future>(clock: impl Clock, future: F) -> impl Future<Output = F::Output> {
    Override::new(clock).around(future)
}

/// The clock in force where an operator was first polled.
pub(super) enum Found {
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
        Self::BuiltIn(&SystemClock)
    }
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
