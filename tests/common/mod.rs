//! What several test files share.
#![allow(dead_code)]

use creditflow::rt::{self, Executor, Task};
use creditflow::{BoxFlux, Error, Flux, Subscriber, Subscription};
use futures::future::LocalBoxFuture;
use std::sync::{Arc, Mutex, mpsc};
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

/// An endless table of row numbers, and the page sizes that it was asked for.
pub fn table() -> (BoxFlux<'static, usize, Error>, Arc<Mutex<Vec<usize>>>) {
    let calls = Arc::<Mutex<Vec<usize>>>::default();
    let log = calls.clone();
    let rows = Flux::paged(0, 1..=1000, move |from, size| {
        log.lock().unwrap().push(size);
        async move { Ok(((from..from + size).collect(), Some(from + size))) }
    });
    (rows.boxed(), calls)
}

/// A subscriber made of closures.
pub struct Callbacks<N, E> {
    pub first_request: u64,
    pub on_next: N,
    pub on_end: Option<E>,
    pub subscription: Option<Arc<dyn Subscription>>,
}

pub fn subscriber<T, N, E>(first_request: u64, on_next: N, on_end: E) -> Box<Callbacks<N, E>>
where
    N: FnMut(T, &dyn Subscription),
    E: FnOnce(Result<(), Error>),
{
    Box::new(Callbacks { first_request, on_next, on_end: Some(on_end), subscription: None })
}

impl<T, N: FnMut(T, &dyn Subscription), E: FnOnce(Result<(), Error>)> Subscriber<T>
    for Callbacks<N, E>
{
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.subscription.insert(subscription).request(self.first_request);
    }

    fn on_next(&mut self, item: T) {
        (self.on_next)(item, self.subscription.as_deref().unwrap());
    }

    fn on_error(&mut self, error: Error) {
        self.on_end.take().expect("a second terminal signal")(Err(error));
    }

    fn on_complete(&mut self) {
        self.on_end.take().expect("a second terminal signal")(Ok(()));
    }
}

/// The items of a flux, and the kind of its error.
pub async fn drained<T>(
    flux: Flux<impl creditflow::Source<Item = T, Error = Error>>,
) -> (Vec<T>, Option<creditflow::ErrorKind>) {
    let mut items = Vec::new();
    let end = flux.fold((), |(), item| items.push(item)).await;
    (items, end.err().map(|error| error.kind()))
}
