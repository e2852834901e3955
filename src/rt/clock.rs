use std::pin::Pin;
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
    /// in place of any earlier arrangement. A wake that comes early is harmless.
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
