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

// `target_os = "unknown"` is `wasm32-unknown-unknown`, which has no threads and no time of its own.
#[cfg(all(target_os = "unknown", not(feature = "wasm")))]
compile_error!("on this target creditflow needs JavaScript's clock: turn on its feature `wasm`");
#[cfg(all(target_os = "unknown", any(feature = "tokio", feature = "smol", feature = "async-std")))]
compile_error!(
    "creditflow's features `tokio`, `smol` and `async-std` need threads: use `wasm` here"
);
#[cfg(all(target_os = "unknown", target_feature = "atomics"))]
compile_error!(
    "creditflow's JavaScript timers cannot move between threads: build without `atomics`"
);

/// Begins the outermost poll of a chain. In the browser it replaces `$cx` with a context from the
/// `PageYield` in `$page`, and elsewhere it is nothing.
macro_rules! yield_to_page {
    ($cx:ident, $page:expr) => {
        #[cfg(target_os = "unknown")]
        let outermost = $page.enter($cx.waker());
        #[cfg(target_os = "unknown")]
        let $cx = &mut std::task::Context::from_waker(
            outermost.as_ref().map_or($cx.waker(), |poll| &poll.waker),
        );
    };
}
pub(crate) use yield_to_page;

mod alarm;
mod ambient;
#[cfg(any(feature = "smol", feature = "async-std"))]
mod async_io;
#[cfg(feature = "async-std")]
mod async_std;
#[cfg(not(target_os = "unknown"))]
mod block_on;
#[cfg(target_os = "unknown")]
mod browser;
mod clock;
#[cfg(feature = "tokio")]
mod event_loops;
mod executor;
mod inherited;
pub(crate) mod shared_timer;
#[cfg(feature = "smol")]
mod smol;
mod spawn;
#[cfg(not(target_os = "unknown"))]
mod system_timer;
#[cfg(not(target_os = "unknown"))]
mod thread_pool;
#[cfg(not(target_os = "unknown"))]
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
#[cfg(not(target_os = "unknown"))]
pub use block_on::block_on;
#[cfg(target_os = "unknown")]
pub use browser::Browser;
#[cfg(target_os = "unknown")]
pub(crate) use browser::{Browser as DefaultExecutor, PageYield};
pub use clock::{Clock, SystemClock, Timer};
#[cfg(feature = "tokio")]
pub use event_loops::EventLoops;
pub use executor::{Executor, Job, Task};
pub(crate) use inherited::Inherited;
#[cfg(not(target_os = "unknown"))]
pub(crate) use spawn::detach_blocking;
#[cfg(not(target_os = "unknown"))]
pub use spawn::spawn_blocking;
pub use spawn::{Spawned, spawn};
pub(crate) use spawn::{detach, link};
#[cfg(not(target_os = "unknown"))]
pub(crate) use threads::Threads as DefaultExecutor;
#[cfg(not(target_os = "unknown"))]
pub use threads::Threads;
pub(crate) use timer_home::{TimerHome, must_yield};
pub use wait_limit::timeout;
pub(crate) use wait_limit::{PollStart, WaitLimit, enclosing_deadline};

/// A point in time on a [`Clock`]: std's `Instant`, except in the browser, where that one panics.
#[cfg(not(target_os = "unknown"))]
pub type Instant = std::time::Instant;
/// A point in time on a [`Clock`].
#[cfg(target_os = "unknown")]
pub type Instant = web_time::Instant;
