use super::{Alarm, Deadline};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

/// The resolution of a runtime's timers.
const TICK: Duration = Duration::from_millis(1);

/// This many waits within one tick are a flood.
const FLOOD: u32 = 64;

/// Times one wait after another against the same limit.
///
/// Reading the clock can cost more than a short wait does. So in a flood, a timer is set for the next
/// tick, and a wait is timed only from its second poll, which that timer makes sure of. It can then
/// end a tick or two late, and never early. A clock that stands still, as in tests, is always read.
#[derive(Default)]
pub(crate) struct Stopwatch {
    is_running: bool,
    since: Option<Instant>,
    alarm: Alarm,
    /// When the current count of waits began, and that count.
    waits: Option<(Instant, u32)>,
    tick: Option<Arc<Tick>>,
    tick_alarm: Alarm,
}

struct Tick {
    fired: AtomicBool,
    task: Waker,
}

impl Wake for Tick {
    fn wake(self: Arc<Self>) {
        // A task that misses this store is polled again for the wake.
        self.fired.store(true, Ordering::Relaxed);
        self.task.wake_by_ref();
    }
}

impl Stopwatch {
    #[inline]
    pub fn is_running(&self) -> bool {
        self.is_running
    }

    #[inline]
    pub fn stop(&mut self) {
        (self.is_running, self.since) = (false, None);
    }

    /// Starts a wait unless one is running, and is ready once that has lasted `limit`.
    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>, limit: Duration) -> Poll<()> {
        let is_due =
            |tick: &Tick| !tick.fired.load(Ordering::Relaxed) && tick.task.will_wake(cx.waker());
        if !std::mem::replace(&mut self.is_running, true)
            && self.tick.as_deref().is_some_and(is_due)
        {
            return Poll::Pending;
        }
        self.poll_clock(cx, limit)
    }

    fn poll_clock(&mut self, cx: &mut Context<'_>, limit: Duration) -> Poll<()> {
        let is_new = self.since.is_none();
        let polled = self.alarm.poll_wait(cx, &mut self.since, limit);
        // Beside a short limit, a tick would matter.
        if let Some(now) = self.since.filter(|_| is_new && limit >= 100 * TICK) {
            let (first, count) = self.waits.get_or_insert((now, 0));
            *count += 1;
            if *count == FLOOD {
                let is_flood = *first < now && now - *first < TICK;
                self.waits = None;
                if is_flood {
                    self.tick = self.set_tick(cx, now);
                }
            }
        }
        polled
    }

    fn set_tick(&mut self, cx: &Context<'_>, now: Instant) -> Option<Arc<Tick>> {
        let known = self.tick.take().filter(|tick| tick.task.will_wake(cx.waker()));
        let tick = known.unwrap_or_else(|| {
            Arc::new(Tick { fired: AtomicBool::new(false), task: cx.waker().clone() })
        });
        tick.fired.store(false, Ordering::Relaxed);
        let set = self
            .tick_alarm
            .poll(&mut Context::from_waker(&tick.clone().into()), Deadline::after(now, TICK));
        set.is_pending().then_some(tick)
    }
}
