//! What several test files share.
#![allow(dead_code)]

mod chains;

#[allow(unused_imports)]
pub use chains::*;
use creditflow::rt::{self, Executor, Task};
use futures::future::LocalBoxFuture;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Long enough for a loaded machine. Only a hang reaches it.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// An executor to spawn on, and a way to run a consumer under the same runtime.
#[derive(Clone)]
pub struct Backend {
    pub name: &'static str,
    pub executor: Arc<dyn Executor>,
    pub block_on: fn(LocalBoxFuture<'_, ()>),
}

/// A user's own executor: one thread that runs a `futures` pool.
struct Pool(futures::channel::mpsc::UnboundedSender<Task>);

impl Pool {
    fn new() -> Self {
        use futures::StreamExt;
        let (tasks, inbox) = futures::channel::mpsc::unbounded::<Task>();
        std::thread::spawn(|| {
            futures::executor::block_on(inbox.for_each_concurrent(None, |task| task))
        });
        Self(tasks)
    }
}

impl Executor for Pool {
    fn spawn(&self, task: Task) {
        let _ = self.0.unbounded_send(task);
    }
}

pub fn backends() -> Vec<Backend> {
    #[allow(unused_mut)]
    let mut all = vec![
        Backend { name: "threads", executor: Arc::new(rt::Threads), block_on: |f| rt::block_on(f) },
        Backend {
            name: "futures",
            executor: Arc::new(Pool::new()),
            block_on: |f| futures::executor::block_on(f),
        },
    ];
    #[cfg(feature = "tokio")]
    {
        use std::sync::LazyLock;
        use tokio::runtime::{Builder, Runtime};
        fn single() -> Runtime {
            Builder::new_current_thread().enable_all().build().unwrap()
        }
        static SINGLE: LazyLock<Runtime> = LazyLock::new(|| {
            std::thread::spawn(|| SINGLE.block_on(std::future::pending::<()>()));
            single()
        });
        static SEVERAL: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        let on = |runtime: &Runtime| Arc::new(rt::Tokio::from(runtime.handle().clone()));
        all.push(Backend {
            name: "tokio, one thread",
            executor: on(&SINGLE),
            block_on: |f| single().block_on(f),
        });
        all.push(Backend {
            name: "tokio",
            executor: on(&SEVERAL),
            block_on: |f| SEVERAL.block_on(f),
        });
    }
    #[cfg(feature = "smol")]
    all.push(Backend {
        name: "smol",
        executor: Arc::new(rt::Smol),
        block_on: |f| smol::block_on(f),
    });
    #[cfg(feature = "async-std")]
    all.push(Backend {
        name: "async-std",
        executor: Arc::new(rt::AsyncStd),
        block_on: |f| async_std::task::block_on(f),
    });
    all
}

/// Runs `test` on a thread of its own, and fails if it fails or hangs.
pub fn within_deadline(name: String, test: impl FnOnce() + Send + 'static) {
    let (done, finished) = mpsc::channel();
    let thread = std::thread::Builder::new().name(name.clone());
    thread.spawn(move || (test(), done.send(()))).unwrap();
    finished.recv_timeout(DEADLINE).unwrap_or_else(|why| panic!("on {name}: {why}"));
}

type Spawner = Arc<dyn Executor>;

/// Runs `test` under each backend, with that backend's executor.
pub fn on_each<F: Future<Output = ()>>(test: impl Fn(Spawner) -> F + Copy + Send + 'static) {
    for Backend { name, executor, block_on } in backends() {
        within_deadline(name.into(), move || block_on(Box::pin(test(executor))));
    }
}

/// Runs `test` under each backend, with the executor of each.
pub fn on_each_pair<F: Future<Output = ()>>(test: impl Fn(Spawner) -> F + Copy + Send + 'static) {
    let all = backends();
    for (producer, consumer) in
        all.iter().flat_map(|producer| all.iter().map(move |consumer| (producer, consumer)))
    {
        let (executor, block_on) = (producer.executor.clone(), consumer.block_on);
        within_deadline(format!("{} to {}", producer.name, consumer.name), move || {
            block_on(Box::pin(test(executor)))
        });
    }
}
