//! The executors that a graph draws from. Some are shut down while it runs.

use creditflow::rt::{self, Executor, Task};
use creditflow::testkit::VirtualTime;
use fastrand::Rng;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Shared, select};
use std::sync::Arc;

#[derive(Clone)]
pub struct Place {
    pub name: &'static str,
    pub executor: Arc<dyn Executor>,
    /// Whether it will be shut down, which excuses an `Aborted` error.
    pub mortal: bool,
}

pub fn lasting(rng: &mut Rng) -> Place {
    let choices: &[(_, Arc<dyn Executor>)] = &[
        ("threads", Arc::new(rt::Threads)),
        #[cfg(feature = "tokio")]
        ("tokio", {
            static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
                std::sync::LazyLock::new(|| tokio_runtime(2));
            Arc::new(rt::Tokio::from(RUNTIME.handle().clone()))
        }),
        #[cfg(feature = "smol")]
        ("smol", Arc::new(rt::Smol)),
        #[cfg(feature = "async-std")]
        ("async-std", Arc::new(rt::AsyncStd)),
    ];
    let (name, executor) = choices[rng.usize(..choices.len())].clone();
    Place { name, executor, mortal: false }
}

#[cfg(feature = "tokio")]
fn tokio_runtime(threads: usize) -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_time()
        .build()
        .unwrap()
}

/// Drops its tasks when told to, as a runtime does when it shuts down.
struct Mortal(Arc<dyn Executor>, Shared<oneshot::Receiver<()>>);

impl Executor for Mortal {
    fn spawn(&self, task: Task) {
        if self.1.clone().now_or_never().is_none() {
            self.0.spawn(Box::pin(select(self.1.clone(), task).map(drop)));
        }
    }

    fn may_block(&self) -> bool {
        self.0.may_block()
    }
}

#[derive(Default)]
pub struct Places {
    /// The executor that will be shut down, and the value whose drop does that.
    doomed: Option<(Place, Box<dyn Send>)>,
    /// Runs everything, if the graph is on virtual time.
    pub time: Option<VirtualTime>,
}

impl Places {
    pub fn with_shutdown(rng: &mut Rng) -> Self {
        #[cfg(feature = "tokio")]
        if rng.bool() {
            let runtime = tokio_runtime(1);
            let executor = Arc::new(rt::Tokio::from(runtime.handle().clone()));
            let place = Place { name: "doomed tokio", executor, mortal: true };
            return Self { doomed: Some((place, Box::new(runtime))), time: None };
        }
        let (switch, signal) = oneshot::channel();
        let executor = Arc::new(Mortal(lasting(rng).executor, signal.shared()));
        let place = Place { name: "doomed", executor, mortal: true };
        Self { doomed: Some((place, Box::new(switch))), time: None }
    }

    pub fn on_virtual_time() -> Self {
        Self { doomed: None, time: Some(VirtualTime::new()) }
    }

    pub fn pick(&self, rng: &mut Rng) -> Place {
        match (&self.doomed, &self.time) {
            (Some((place, _)), _) if rng.u8(..3) == 0 => place.clone(),
            (_, Some(time)) => {
                Place { name: "virtual", executor: Arc::new(time.clone()), mortal: false }
            }
            _ => lasting(rng),
        }
    }

    pub fn has_shutdown(&self) -> bool {
        self.doomed.is_some()
    }
}
