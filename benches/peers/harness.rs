use creditflow::rt::{self, Executor};
use creditflow::{Error, Subscriber, Subscription};
use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};

const ROUNDS: usize = 9;

/// Long enough never to pass.
pub const LONG: Duration = Duration::from_secs(3600);

/// Where a contender runs. It is always a spawned task, as in a server.
#[derive(Clone, Copy)]
pub enum On {
    OneThread,
    TwoThreads,
    Threads,
    #[cfg(feature = "smol")]
    Smol,
    #[cfg(feature = "async-std")]
    AsyncStd,
}

fn tokio_with(threads: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(threads).enable_time().build().unwrap()
}

/// tokio as an executor, for a build without that feature.
#[cfg(not(feature = "tokio"))]
struct Tokio(tokio::runtime::Handle);

#[cfg(not(feature = "tokio"))]
impl Executor for Tokio {
    fn spawn(&self, task: rt::Task) {
        self.0.spawn(task);
    }

    fn spawn_blocking(&self, job: rt::Job) {
        self.0.spawn_blocking(job);
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl On {
    pub fn executor(self) -> Arc<dyn Executor> {
        static ONE: LazyLock<Runtime> = LazyLock::new(|| tokio_with(1));
        static TWO: LazyLock<Runtime> = LazyLock::new(|| tokio_with(2));
        #[cfg(feature = "tokio")]
        let tokio = |runtime: &Runtime| Arc::new(rt::Tokio::from(runtime.handle().clone()));
        #[cfg(not(feature = "tokio"))]
        let tokio = |runtime: &Runtime| Arc::new(Tokio(runtime.handle().clone()));
        match self {
            Self::OneThread => tokio(&ONE),
            Self::TwoThreads => tokio(&TWO),
            Self::Threads => Arc::new(rt::Threads),
            #[cfg(feature = "smol")]
            Self::Smol => Arc::new(rt::Smol),
            #[cfg(feature = "async-std")]
            Self::AsyncStd => Arc::new(rt::AsyncStd),
        }
    }

    /// Starts a task with nothing of creditflow around it.
    pub fn spawn(self, task: impl Future<Output = ()> + Send + 'static) {
        self.executor().spawn(Box::pin(task));
    }

    /// Starts a task, and returns its result when awaited.
    pub fn join<T: Send + 'static>(
        self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = T> {
        let (done, result) = futures::channel::oneshot::channel();
        self.spawn(async { _ = done.send(task.await) });
        async { result.await.unwrap() }
    }
}

#[derive(Clone, Copy)]
pub struct Job {
    pub on: On,
    pub items: u64,
    /// How often a round runs the whole job, for small inputs.
    pub repeats: u64,
}

impl Job {
    pub fn new(on: On, items: u64) -> Self {
        Self { on, items, repeats: 1 }
    }

    /// Nanoseconds for each item, and the checksum.
    pub fn time<F: Future<Output = u64> + Send>(
        self,
        run: impl Fn(Range<u64>, On) -> F + Send + 'static,
    ) -> (f64, u64) {
        rt::block_on(self.on.join(async move {
            let (start, mut checksum) = (Instant::now(), 0_u64);
            for _ in 0..self.repeats {
                checksum = checksum.wrapping_add(run(black_box(0..self.items), self.on).await);
            }
            (start.elapsed().as_nanos() as f64 / (self.items * self.repeats) as f64, checksum)
        }))
    }
}

pub type Contender<'a> = (&'a str, &'a dyn Fn() -> (f64, u64));

/// One row: ours first, then the peers. A name in brackets is for scale, and is no peer.
macro_rules! row {
    ($table:expr, $name:expr, $floor:expr, $job:expr, |$range:pat_param, $on:pat_param| $($who:literal => $run:expr),+ $(,)?) => {{
        let job = $job;
        #[allow(unused_variables)]
        $table.row(&$name, $floor, &[$(($who, &|| job.time(move |$range, $on| async move { $run }))),+]);
    }};
}

pub struct Table {
    filter: String,
    section: &'static str,
    has_header: bool,
    /// The name and ratio of each row so far.
    pub ratios: Vec<(String, f64)>,
}

/// The CPU time of all threads of this process, in nanoseconds.
fn cpu_time() -> f64 {
    cpu_time::ProcessTime::now().as_duration().as_nanos() as f64
}

impl Table {
    pub fn new(filter: String) -> Self {
        Self { filter, section: "", has_header: false, ratios: Vec::new() }
    }

    pub fn section(&mut self, title: &'static str) {
        (self.section, self.has_header) = (title, false);
    }

    pub fn wants(&self, name: &str) -> bool {
        self.filter.split(';').any(|part| name.contains(part) || part == self.section)
    }

    pub fn row(&mut self, name: &str, floor: Option<f64>, contenders: &[Contender<'_>]) {
        if !self.wants(name) {
            return;
        }
        let (_, expected) = contenders[0].1();
        let mut times = vec![Vec::new(); contenders.len()];
        let mut loads = times.clone();
        for round in 0..ROUNDS {
            for turn in 0..contenders.len() {
                let index = (round + turn) % contenders.len();
                let (cpu, start) = (cpu_time(), Instant::now());
                let (time, checksum) = contenders[index].1();
                loads[index].push((cpu_time() - cpu) / start.elapsed().as_nanos() as f64 * time);
                assert_eq!(
                    checksum, expected,
                    "{name}: {} got another result",
                    contenders[index].0
                );
                times[index].push(time);
            }
        }
        let median = |mut all: Vec<f64>| *all.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1;
        let rounds = contenders.iter().zip(times.into_iter().zip(loads));
        let mut medians =
            rounds.map(|((who, _), (times, loads))| (*who, median(times), median(loads)));
        let (_, ours, our_cpu) = medians.next().unwrap();
        let (limits, mut peers): (Vec<_>, Vec<_>) =
            medians.partition(|(who, ..)| who.starts_with('['));
        peers.sort_by(|a, b| a.1.total_cmp(&b.1));
        let list = |all: &[(&str, f64, f64)]| {
            let all = all.iter().map(|(who, time, cpu)| {
                format!("{} {} ({})", who.trim_matches(['[', ']']), short(*time), short(*cpu))
            });
            all.collect::<Vec<_>>().join(", ")
        };
        let ratio = peers.first().map_or(String::new(), |(_, fastest, _)| {
            let ratio = fastest / ours;
            self.ratios.push((name.to_owned(), ratio));
            let missed = floor.filter(|floor| ratio < *floor);
            missed
                .map_or(format!("{ratio:.2}"), |floor| format!("**{ratio:.2}, under {floor:.2}**"))
        });
        if !std::mem::replace(&mut self.has_header, true) {
            println!(
                "\n## {}\n\n| Workload | Ours, ns (CPU) | Peers | For scale | Ratio |\n|---|--:|---|---|--:|",
                self.section
            );
        }
        println!(
            "| {name} | {} ({}) | {} | {} | {ratio} |",
            short(ours),
            short(our_cpu),
            list(&peers),
            list(&limits)
        );
    }
}

fn short(time: f64) -> String {
    format!("{time:.*}", usize::from(time < 100.0) + usize::from(time < 10.0))
}

pub trait Payload: Clone + Send + Sync + Unpin + 'static {
    fn make(x: u64) -> Self;
    fn number(self) -> u64;
}

impl Payload for u64 {
    fn make(x: u64) -> Self {
        x
    }

    fn number(self) -> u64 {
        self
    }
}

impl Payload for String {
    fn make(x: u64) -> Self {
        "a string of some length"[x as usize % 8..].to_owned()
    }

    fn number(self) -> u64 {
        self.as_bytes()[0].into()
    }
}

impl Payload for Arc<str> {
    fn make(x: u64) -> Self {
        "a string of some length"[x as usize % 8..].into()
    }

    fn number(self) -> u64 {
        self.as_bytes()[0].into()
    }
}

impl<const N: usize> Payload for [u64; N] {
    fn make(x: u64) -> Self {
        [x; N]
    }

    fn number(self) -> u64 {
        std::hint::black_box(&self)[N / 2]
    }
}

/// The checksum's step. It has no closed form for the compiler to find, and ignores order.
#[inline]
pub fn add(sum: u64, x: u64) -> u64 {
    sum.wrapping_add(x ^ (x >> 3))
}

/// Sums a stream through its own `next()`, as a hand-written loop does.
macro_rules! by_hand {
    ($stream:expr, $item:pat => $number:expr) => {{
        let (mut stream, mut sum) = ($stream, 0);
        while let Some($item) = stream.next().await {
            sum = $crate::harness::add(sum, $number);
        }
        sum
    }};
}

/// Answers `Pending` once, after waking itself.
pub async fn one_wake(x: u64) -> u64 {
    futures_lite::future::yield_now().await;
    x
}

/// Sums what it gets, and requests `batch` more whenever it has had that many.
pub struct Summer {
    pub sum: u64,
    batch: u64,
    left: u64,
    subscription: Option<Arc<dyn Subscription>>,
}

impl Summer {
    pub fn new(batch: u64) -> Self {
        Self { sum: 0, batch, left: batch, subscription: None }
    }
}

impl Subscriber<u64> for Summer {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.subscription.insert(subscription).request(self.batch);
    }

    #[inline]
    fn on_next(&mut self, x: u64) {
        (self.sum, self.left) = (add(self.sum, x), self.left - 1);
        if let Some(subscription) = self.subscription.as_ref().filter(|_| self.left == 0) {
            self.left = self.batch;
            subscription.request(self.batch);
        }
    }

    fn on_error(&mut self, error: Error) {
        panic!("{error}");
    }

    fn on_complete(&mut self) {}
}

/// The sum of a flux, by the terminal or by a subscriber that requests in batches.
macro_rules! ours {
    ($flux:expr) => {
        $flux.fold(0, $crate::harness::add).await.unwrap()
    };
    ($flux:expr, $batch:expr) => {{
        let mut summer = $crate::harness::Summer::new($batch);
        $flux.subscribe(&mut summer).await;
        summer.sum
    }};
}

/// The sum of a peer's stream, by the leanest fold there is for it.
macro_rules! theirs {
    ($stream:expr) => {
        futures_lite::StreamExt::fold($stream, 0, $crate::harness::add).await
    };
}
