use super::{Clock, Executor, Job, SystemClock, Task, Timer, TimerHome};
use pin_project_lite::pin_project;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;
use tokio::runtime::Handle;

/// A tokio runtime: the current one, or `Tokio::from(handle)`.
#[derive(Clone, Debug)]
pub struct Tokio(Handle);

impl Tokio {
    /// The runtime that this code runs in.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn current() -> Self {
        Self(Handle::current())
    }
}

impl From<Handle> for Tokio {
    fn from(handle: Handle) -> Self {
        Self(handle)
    }
}

impl Executor for Tokio {
    fn spawn(&self, task: Task) {
        self.0.spawn(task);
    }

    fn spawn_blocking(&self, job: Job) {
        self.0.spawn_blocking(job);
    }

    fn may_block(&self) -> bool {
        false
    }
}

pub(super) struct TokioClock;

impl Clock for TokioClock {
    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn timer(&self) -> Pin<Box<dyn Timer>> {
        // A chain can leave the runtime between its first poll and its first wait.
        if TimerHome::here() == TimerHome::default() {
            return SystemClock.timer();
        }
        Box::pin(TokioTimer { sleep: None })
    }
}

pin_project! {
    struct TokioTimer {
        #[pin]
        sleep: Option<tokio::time::Sleep>,
    }
}

impl Timer for TokioTimer {
    fn poll_until(self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let mut sleep = self.project().sleep;
        match sleep.as_mut().as_pin_mut() {
            Some(sleep) if sleep.deadline() == deadline.into() => {}
            Some(sleep) => sleep.reset(deadline.into()),
            None => sleep.set(Some(tokio::time::sleep_until(deadline.into()))),
        }
        let sleep = sleep.as_pin_mut().expect("it was just set");
        // With tokio's budget spent, a plain poll would answer `Pending` without arming the timer.
        Pin::new(&mut tokio::task::coop::unconstrained(sleep)).poll(cx)
    }
}
