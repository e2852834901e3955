use super::{Clock, Timer};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

/// The timers that smol and async-std share.
pub(super) struct AsyncIoClock;

impl Clock for AsyncIoClock {
    fn timer(&self) -> Pin<Box<dyn Timer>> {
        Box::pin(AsyncIoTimer(async_io::Timer::never(), None))
    }
}

struct AsyncIoTimer(async_io::Timer, Option<Instant>);

impl Timer for AsyncIoTimer {
    fn poll_until(mut self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if self.1.replace(deadline) != Some(deadline) {
            self.0.set_at(deadline);
        }
        Pin::new(&mut self.0).poll(cx).map(|_| self.1 = None)
    }
}
