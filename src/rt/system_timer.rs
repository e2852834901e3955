use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

/// A timer on the helper thread of futures-timer.
#[derive(Default)]
pub(super) struct SystemTimer(Option<(Instant, futures_timer::Delay)>);

impl SystemTimer {
    pub fn poll(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let left = deadline.saturating_duration_since(Instant::now());
        let (set, delay) =
            self.0.get_or_insert_with(|| (deadline, futures_timer::Delay::new(left)));
        if std::mem::replace(set, deadline) != deadline {
            delay.reset(left);
        }
        Pin::new(delay).poll(cx)
    }
}
