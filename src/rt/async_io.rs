use super::{Clock, Timer};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

/// The timers that smol and async-std share.
pub(super) struct AsyncIoClock;

impl Clock for AsyncIoClock {
    fn timer(&self) -> Pin<Box<dyn Timer>> {
        Box::pin(AsyncIoTimer(async_io::Timer::never()))
    }
}

struct AsyncIoTimer(async_io::Timer);

impl Timer for AsyncIoTimer {
    fn poll_until(mut self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        self.0.set_at(deadline);
        Pin::new(&mut self.0).poll(cx).map(drop)
    }
}
