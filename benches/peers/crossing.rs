//! Workloads whose items cross to another task. Every queue holds 256.

use crate::harness::{Job, On, Table, add};
use creditflow::{Flux, Overflow, Share, SubmissionPublisher};
use futures::future::join_all;
use futures_buffered::BufferedStreamExt;
use std::ops::Range;

pub const QUEUE: usize = 256;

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

impl Payload for [u64; 128] {
    fn make(x: u64) -> Self {
        [x; 128]
    }

    fn number(self) -> u64 {
        std::hint::black_box(&self)[64]
    }
}

/// Sums a peer's receiver. Those whose `recv` gives an `Option` are read through `.ok_or(())`.
macro_rules! receive {
    ($rx:ident $(, $($adapt:tt)+)?) => {{
        #[allow(unused_mut)]
        let (mut $rx, mut sum) = ($rx, 0);
        while let Ok(item) = $rx.recv().await $($($adapt)+)? {
            sum = add(sum, Payload::number(item));
        }
        sum
    }};
}

/// Sends `$range` from a task of its own.
macro_rules! send {
    ($on:expr, $tx:expr, $send:ident, $range:expr, $make:expr) => {{
        #[allow(unused_mut)]
        let (mut tx, range) = ($tx, $range);
        $on.spawn(async move {
            for x in range {
                assert!(tx.$send($make(x)).await.is_ok());
            }
        });
    }};
}

macro_rules! one_to_one {
    ($on:expr, $range:expr, $make:expr, $channel:expr $(, $($adapt:tt)+)?) => {{
        let (tx, rx) = $channel;
        send!($on, tx, send, $range, $make);
        receive!(rx $(, $($adapt)+)?)
    }};
}

macro_rules! four_to_one {
    ($on:expr, $range:expr, $channel:expr $(, $($adapt:tt)+)?) => {{
        let (tx, rx) = $channel;
        quarters($range).for_each(|part| send!($on, tx.clone(), send, part, u64::make));
        drop(tx);
        receive!(rx $(, $($adapt)+)?)
    }};
}

/// A row that sets `$ours` beside each peer's channel for one producer.
macro_rules! beside_channels {
    ($table:expr, $name:expr, $goal:expr, $job:expr, $make:expr, |$range:ident, $on:ident| $ours:expr $(, $who:literal => $more:expr)*) => {
        row! { $table, $name, $goal, $job, |$range, $on|
            "ours" => $ours,
            "crossfire" => one_to_one!($on, $range, $make, crossfire::spsc::bounded_async(QUEUE)),
            "kanal" => one_to_one!($on, $range, $make, kanal::bounded_async(QUEUE)),
            "fibre" => one_to_one!($on, $range, $make, fibre::spsc::bounded_async(QUEUE)),
            "tokio" => one_to_one!($on, $range, $make, tokio::sync::mpsc::channel(QUEUE), .ok_or(())),
            $($who => $more,)*
        }
    };
}

fn quarters(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (0..4).map(move |part| range.end * part / 4..range.end * (part + 1) / 4)
}

async fn batched_by_hand(range: Range<u64>, on: On) -> u64 {
    let (mut tx, mut rx) = fibre::spsc::bounded_async(QUEUE);
    on.spawn(async move {
        let (mut range, mut batch) = (range, Vec::new());
        while !range.is_empty() {
            batch.extend(range.by_ref().take(QUEUE / 2));
            tx.send_batch_mut(&mut batch).await.unwrap();
        }
    });
    let (mut batch, mut sum) = (Vec::new(), 0);
    while rx.recv_batch_mut(&mut batch, QUEUE).await.is_ok() {
        sum = batch.drain(..).fold(sum, add);
    }
    sum
}

pub fn hop<P: Payload>(table: &mut Table, name: &str, job: Job) {
    beside_channels!(table, name, None, job, P::make, |range, on| {
        ours!(Flux::iter(range).map(P::make).run_on(on.executor()).map(P::number))
    });
}

async fn channel(parts: impl Iterator<Item = Range<u64>>, on: On) -> u64 {
    let (emitter, flux) = Flux::channel(QUEUE, Overflow::Wait);
    parts.for_each(|part| send!(on, emitter.clone(), submit, part, u64::make));
    emitter.finish();
    ours!(flux)
}

async fn sum_of(
    readers: impl Iterator<Item = impl Future<Output = u64> + Send + 'static>,
    on: On,
) -> u64 {
    join_all(readers.map(|reader| on.join(reader))).await.into_iter().fold(0, u64::wrapping_add)
}

pub async fn publisher(range: Range<u64>, on: On, readers: usize) -> u64 {
    let publisher = SubmissionPublisher::new();
    let readers: Vec<_> = (0..readers).map(|_| publisher.flux()).collect();
    send!(on, publisher.clone(), submit, range, u64::make);
    publisher.finish();
    sum_of(readers.into_iter().map(|flux| async { ours!(flux) }), on).await
}

pub async fn hub(range: Range<u64>, on: On, readers: usize) -> u64 {
    let hub = Flux::iter(range).share(Share::default());
    let readers: Vec<_> = (0..readers).map(|_| hub.flux()).collect();
    sum_of(readers.into_iter().map(|flux| async { ours!(flux) }), on).await
}

macro_rules! beside_broadcasts {
    ($table:expr, $name:expr, $goal:expr, $on:expr, $ours:ident) => {
        row! { $table, $name, $goal, Job::new($on, 100_000), |range, on|
            "ours" => $ours(range, on, 4).await,
            "4 crossfire channels" => {
                let (senders, receivers): (Vec<_>, Vec<_>) = (0..4).map(|_| crossfire::spsc::bounded_async(QUEUE)).unzip();
                on.spawn(async move {
                    let mut senders = senders;
                    for x in range {
                        for tx in &mut senders {
                            tx.send(x).await.unwrap();
                        }
                    }
                });
                sum_of(receivers.into_iter().map(|rx| async move { receive!(rx) }), on).await
            },
            "fibre" => {
                let (tx, rx) = fibre::spmc::bounded_async(QUEUE);
                let receivers = vec![rx; 4];
                send!(on, tx, send, range, u64::make);
                sum_of(receivers.into_iter().map(|rx| async move { receive!(rx) }), on).await
            },
            "async-broadcast" => {
                let (tx, rx) = async_broadcast::broadcast(QUEUE);
                let receivers = vec![rx; 4];
                send!(on, tx, broadcast_direct, range, u64::make);
                sum_of(receivers.into_iter().map(|rx| async move {
                    let (mut rx, mut sum) = (rx, 0);
                    while let Ok(x) = rx.recv_direct().await {
                        sum = add(sum, x);
                    }
                    sum
                }), on).await
            },
        }
    };
}

pub fn goals(table: &mut Table) {
    let two = Job::new(On::TwoThreads, 400_000);
    for (name, goal, job) in [
        ("task hop, 2 threads", 2.5, two),
        ("task hop, 1 thread", 3.0, Job::new(On::OneThread, 400_000)),
    ] {
        beside_channels!(table, name, Some(goal), job, u64::make, |range, on| ours!(Flux::iter(range).run_on(on.executor())),
            "[fibre, batched by hand]" => batched_by_hand(range, on).await);
    }
    beside_broadcasts!(table, "1 to 4 readers, `share`", Some(3.0), On::TwoThreads, hub);
    beside_broadcasts!(
        table,
        "1 to 4 readers, `SubmissionPublisher`",
        Some(3.0),
        On::TwoThreads,
        publisher
    );
    beside_channels!(table, "`channel`, 1 producer", Some(1.0), two, u64::make, |range, on| {
        channel(std::iter::once(range), on).await
    });
    row! { table, "`channel`, 4 producers", Some(1.0), two, |range, on|
        "ours" => channel(quarters(range), on).await,
        "crossfire" => four_to_one!(on, range, crossfire::mpsc::bounded_async(QUEUE)),
        "kanal" => four_to_one!(on, range, kanal::bounded_async(QUEUE)),
        "fibre" => four_to_one!(on, range, fibre::mpsc::bounded_async(QUEUE)),
        "tokio" => four_to_one!(on, range, tokio::sync::mpsc::channel(QUEUE), .ok_or(())),
    }
}

pub fn variations(table: &mut Table) {
    let job = Job::new(On::TwoThreads, 200_000);
    let crossed = |range: Range<u64>, on: On| Flux::iter(range).run_on(on.executor());
    beside_channels!(
        table,
        "task hop, by a `next()` loop",
        None,
        job,
        u64::make,
        |range, on| by_hand!(crossed(range, on), Ok(x) => x)
    );
    beside_channels!(table, "task hop, boxed", None, job, u64::make, |range, on| ours!(
        std::hint::black_box(crossed(range, on).boxed())
    ));
    beside_channels!(
        table,
        "task hop, `prefetch`, subscriber requests 1",
        None,
        job,
        u64::make,
        |range, on| ours!(crossed(range, on).prefetch(QUEUE), 1)
    );
    for (name, batch) in [("64", 64), ("all", u64::MAX)] {
        beside_channels!(
            table,
            format!("task hop, subscriber requests {name}"),
            None,
            job,
            u64::make,
            |range, on| ours!(crossed(range, on), batch)
        );
    }
    beside_channels!(table, "push bridge, both ways", None, job, u64::make, |range, on| {
        ours!(Flux::from_publisher(Flux::iter(range).into_publisher(on.executor())))
    });
    beside_channels!(
        table,
        "`channel`, 1 thread",
        None,
        Job::new(On::OneThread, 200_000),
        u64::make,
        |range, on| channel(std::iter::once(range), on).await
    );
    beside_broadcasts!(table, "1 to 4 readers, `share`, 1 thread", None, On::OneThread, hub);
    beside_broadcasts!(
        table,
        "1 to 4 readers, `SubmissionPublisher`, 1 thread",
        None,
        On::OneThread,
        publisher
    );
    hop::<String>(table, "task hop, `String`", job);
    hop::<[u64; 128]>(table, "task hop, 1 KiB", Job::new(On::TwoThreads, 50_000));
    hop::<u64>(table, "task hop, `rt::Threads`", Job::new(On::Threads, 200_000));
    #[cfg(feature = "smol")]
    hop::<u64>(table, "task hop, smol", Job::new(On::Smol, 200_000));
    #[cfg(feature = "async-std")]
    hop::<u64>(table, "task hop, async-std", Job::new(On::AsyncStd, 200_000));
    row! { table, "`spawn_unordered(64)`", None, Job::new(On::TwoThreads, 20_000), |range, on|
        "ours" => ours!(Flux::iter(range).spawn_unordered(64, on.executor(), std::future::ready)),
        "tokio and futures-buffered" => {
            let spawned = futures::StreamExt::map(futures::stream::iter(range), |x| tokio::spawn(std::future::ready(x)));
            theirs!(futures::StreamExt::map(spawned.buffered_unordered(64), Result::unwrap))
        },
    }
}
