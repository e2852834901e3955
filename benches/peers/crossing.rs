//! Workloads whose items cross to another task. Every queue holds 256.

use crate::harness::{Job, On, Payload, Table, add};
use creditflow::{Error, Flux, Overflow, Share, Source, SubmissionPublisher};
use futures::future::join_all;
use futures_buffered::BufferedStreamExt;
use std::iter::once;
use std::ops::Range;

pub const QUEUE: usize = 256;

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

/// The same for an emitter, which is finished at the end.
macro_rules! submit {
    ($on:expr, $emitter:expr, $range:expr, $make:expr) => {{
        let (emitter, range) = ($emitter, $range);
        $on.spawn(async move {
            for x in range {
                assert!(emitter.submit($make(x)).await.is_ok());
            }
            emitter.finish();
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

fn channel<P: Payload>(
    parts: impl Iterator<Item = Range<u64>>,
    on: On,
) -> Flux<impl Source<Item = u64, Error = Error> + Unpin> {
    let (emitter, flux) = Flux::channel(QUEUE, Overflow::Wait);
    parts.for_each(|part| submit!(on, emitter.clone(), part, P::make));
    emitter.finish();
    flux.map(P::number)
}

async fn sum_of(
    readers: impl Iterator<Item = impl Future<Output = u64> + Send + 'static>,
    on: On,
) -> u64 {
    join_all(readers.map(|reader| on.join(reader))).await.into_iter().fold(0, u64::wrapping_add)
}

pub async fn publisher<P: Payload>(range: Range<u64>, on: On, readers: usize) -> u64 {
    let publisher = SubmissionPublisher::new();
    let readers: Vec<_> = (0..readers).map(|_| publisher.flux()).collect();
    submit!(on, publisher.clone(), range, P::make);
    publisher.finish();
    sum_of(readers.into_iter().map(|flux| async { ours!(flux.map(P::number)) }), on).await
}

pub async fn hub<P: Payload>(range: Range<u64>, on: On, readers: usize) -> u64 {
    let hub = Flux::iter(range).map(P::make).share(Share::default());
    let readers: Vec<_> = (0..readers).map(|_| hub.flux()).collect();
    sum_of(readers.into_iter().map(|flux| async { ours!(flux.map(P::number)) }), on).await
}

macro_rules! beside_broadcasts {
    ($table:expr, $name:expr, $goal:expr, $job:expr, $ours:ident, $item:ty) => {
        row! { $table, $name, $goal, $job, |range, on|
            "ours" => $ours::<$item>(range, on, 4).await,
            "4 crossfire channels" => {
                let (senders, receivers): (Vec<_>, Vec<_>) = (0..4).map(|_| crossfire::spsc::bounded_async(QUEUE)).unzip();
                on.spawn(async move {
                    let mut senders = senders;
                    let (last, others) = senders.split_last_mut().unwrap();
                    for item in range.map(<$item>::make) {
                        for tx in &mut *others {
                            assert!(tx.send(item.clone()).await.is_ok());
                        }
                        assert!(last.send(item).await.is_ok());
                    }
                });
                sum_of(receivers.into_iter().map(|rx| async move { receive!(rx) }), on).await
            },
            "fibre" => {
                let (tx, rx) = fibre::spmc::bounded_async(QUEUE);
                let receivers = vec![rx; 4];
                send!(on, tx, send, range, <$item>::make);
                sum_of(receivers.into_iter().map(|rx| async move { receive!(rx) }), on).await
            },
            "async-broadcast" => {
                let (tx, rx) = async_broadcast::broadcast(QUEUE);
                let receivers = vec![rx; 4];
                send!(on, tx, broadcast_direct, range, <$item>::make);
                sum_of(receivers.into_iter().map(|rx| async move {
                    let (mut rx, mut sum) = (rx, 0);
                    while let Ok(x) = rx.recv_direct().await {
                        sum = add(sum, x.number());
                    }
                    sum
                }), on).await
            },
        }
    };
}

pub fn floors(table: &mut Table) {
    let (two, fan) = (Job::new(On::TwoThreads, 400_000), Job::new(On::TwoThreads, 100_000));
    for (name, goal, job) in [
        ("task hop, 2 threads", 2.0, two),
        ("task hop, 1 thread", 2.0, Job::new(On::OneThread, 400_000)),
    ] {
        beside_channels!(table, name, Some(goal), job, u64::make, |range, on| ours!(Flux::iter(range).run_on(on.executor())),
            "[fibre, batched by hand]" => batched_by_hand(range, on).await);
    }
    beside_broadcasts!(table, "1 to 4 readers, `share`", Some(2.0), fan, hub, u64);
    beside_broadcasts!(
        table,
        "1 to 4 readers, `SubmissionPublisher`",
        Some(2.0),
        fan,
        publisher,
        u64
    );
    beside_channels!(table, "`channel`, 1 producer", None, two, u64::make, |range, on| {
        ours!(channel::<u64>(once(range), on))
    });
    row! { table, "`channel`, 4 producers", None, two, |range, on|
        "ours" => ours!(channel::<u64>(quarters(range), on)),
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
    beside_channels!(table, "task hop, subscriber requests 64", None, job, u64::make, |range, on| ours!(crossed(range, on), 64),
        "[crossfire, queue of 64]" => one_to_one!(on, range, u64::make, crossfire::spsc::bounded_async(64)));
    beside_channels!(
        table,
        "task hop, subscriber requests all",
        None,
        job,
        u64::make,
        |range, on| ours!(crossed(range, on), u64::MAX)
    );
    beside_channels!(table, "push bridge, both ways", None, job, u64::make, |range, on| {
        ours!(Flux::from_publisher(Flux::iter(range).into_publisher(on.executor())))
    });
    beside_channels!(
        table,
        "`channel`, 1 thread",
        None,
        Job::new(On::OneThread, 200_000),
        u64::make,
        |range, on| ours!(channel::<u64>(once(range), on))
    );
    beside_broadcasts!(
        table,
        "1 to 4 readers, `share`, 1 thread",
        None,
        Job::new(On::OneThread, 100_000),
        hub,
        u64
    );
    beside_broadcasts!(
        table,
        "1 to 4 readers, `SubmissionPublisher`, 1 thread",
        None,
        Job::new(On::OneThread, 100_000),
        publisher,
        u64
    );
    beside_channels!(
        table,
        "`channel`, by a `next()` loop",
        None,
        job,
        u64::make,
        |range, on| by_hand!(channel::<u64>(once(range), on), Ok(x) => x)
    );
    row! { table, "`spawn_unordered(64)`", None, Job::new(On::TwoThreads, 20_000), |range, on|
        "ours" => ours!(Flux::iter(range).spawn_unordered(64, on.executor(), std::future::ready)),
        "tokio and futures-buffered" => {
            let spawned = futures::StreamExt::map(futures::stream::iter(range), |x| tokio::spawn(std::future::ready(x)));
            theirs!(futures::StreamExt::map(spawned.buffered_unordered(64), Result::unwrap))
        },
    }
}

/// The workloads with a goal that cross tasks, for another item or executor.
pub fn crossing_variation<P: Payload>(table: &mut Table, suffix: &str, job: Job) {
    hop::<P>(table, &format!("task hop, {suffix}"), job);
    beside_channels!(table, format!("`channel`, {suffix}"), None, job, P::make, |range, on| ours!(
        channel::<P>(once(range), on)
    ));
    let job = Job { items: job.items / 4, ..job };
    beside_broadcasts!(table, format!("1 to 4 readers, `share`, {suffix}"), None, job, hub, P);
    beside_broadcasts!(
        table,
        format!("1 to 4 readers, `SubmissionPublisher`, {suffix}"),
        None,
        job,
        publisher,
        P
    );
}
