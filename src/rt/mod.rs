//! Executors and clocks.
//!
//! An executor is a value that you pass in: `flux.run_on(rt::Threads)`. The clock is found when a
//! timed operator is first polled, in this order:
//!
//! 1. an override, set by [`Flux::with_clock`](crate::Flux::with_clock) or [`with_clock`];
//! 2. tokio's, inside a tokio runtime (feature `tokio`), so that paused time works;
//! 3. async-io's (features `smol` and `async-std`);
//! 4. [`SystemClock`], which needs no runtime.
//!
//! A chain that moves to another tokio runtime, or out of one, takes its timers along.
//!
//! tokio panics when a runtime that was built without timers is asked for one. Call `enable_time`
//! on its builder, or override the clock with [`SystemClock`].

mod alarm;
mod ambient;
#[cfg(any(feature = "smol", feature = "async-std"))]
mod async_io;
#[cfg(feature = "async-std")]
mod async_std;
mod block_on;
mod clock;
#[cfg(feature = "tokio")]
mod event_loops;
mod executor;
mod inherited;
#[cfg(feature = "smol")]
mod smol;
mod spawn;
mod thread_pool;
mod threads;
mod timer_home;
#[cfg(feature = "tokio")]
mod tokio;
mod wait_limit;

#[cfg(feature = "async-std")]
pub use self::async_std::AsyncStd;
#[cfg(feature = "smol")]
pub use self::smol::Smol;
#[cfg(feature = "tokio")]
pub use self::tokio::Tokio;
pub(crate) use alarm::Deadline;
pub use alarm::{Alarm, Sleep, sleep};
pub(crate) use ambient::{Found, Override};
pub use ambient::{now, with_clock};
pub use block_on::block_on;
pub use clock::{Clock, SystemClock, Timer};
#[cfg(feature = "tokio")]
pub use event_loops::EventLoops;
pub use executor::{Executor, Job, Task};
pub(crate) use inherited::Inherited;
pub use spawn::{Spawned, spawn, spawn_blocking};
pub(crate) use spawn::{detach, detach_blocking, link};
pub use threads::Threads;
pub(crate) use timer_home::{TimerHome, must_yield};
pub use wait_limit::timeout;
pub(crate) use wait_limit::{PollStart, WaitLimit, enclosing_deadline};
