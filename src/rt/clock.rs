use super::Instant;
#[cfg(target_os = "unknown")]
use super::browser::SystemTimer;
#[cfg(not(target_os = "unknown"))]
use super::system_timer::SystemTimer;
use std::pin::Pin;
use std::task::{Context, Poll};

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

/// Real time with no runtime. Its timers share one helper thread, started at first use. In the
/// browser they are JavaScript's.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn timer(&self) -> Pin<Box<dyn Timer>> {
        Box::pin(SystemTimer::default())
    }
}

impl Timer for SystemTimer {
    fn poll_until(self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        self.get_mut().poll(cx, deadline)
    }
}
