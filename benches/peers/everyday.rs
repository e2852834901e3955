//! The work that programs do every day, written as most people write it.

use crate::crossing::QUEUE;
use crate::harness::{Job, LONG, On, Table, add, one_wake};
use creditflow::{Flux, Mono, Overflow, SubmissionPublisher, Var};
use futures::future::join_all;
use futures::stream::{StreamExt, iter};
use futures_buffered::BufferedStreamExt;
use pariter::IteratorExt;
use rayon::prelude::*;
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::sync::Arc;

/// About `nanos` of arithmetic.
fn work(x: u64, nanos: u64) -> u64 {
    (0..black_box(nanos * 4 / 5)).fold(x, |x, _| (x ^ (x >> 7)).wrapping_mul(0x9e37_79b9))
}

async fn call(x: u64) -> u64 {
    work(one_wake(x).await, 500)
}

/// Runs blocking code off the runtime's threads.
async fn aside(job: impl FnOnce() -> u64 + Send + 'static) -> u64 {
    tokio::task::spawn_blocking(job).await.unwrap()
}

fn two(items: u64) -> Job {
    Job::new(On::TwoThreads, items)
}

fn one(items: u64) -> Job {
    Job::new(On::OneThread, items)
}

pub fn rows(table: &mut Table) {
    cores(table);
    queues(table);
    calls(table);
    keys(table);
    #[cfg(feature = "io")]
    lines(table);
}

fn cores(table: &mut Table) {
    for (name, nanos, items) in
        [("1 µs", 1000, 40_000), ("10 µs", 10_000, 6000), ("100 µs", 100_000, 800)]
    {
        row! { table, format!("`map_blocking_ordered(2)`, {name} an item"), None, two(items), |range, on|
            "ours" => ours!(Flux::iter(range).map_blocking_ordered(2, on.executor(), move |x| work(x, nanos))),
            "one thread" => aside(move || range.map(|x| work(x, nanos)).fold(0, add)).await,
            "pariter" => aside(move || range.parallel_map_custom(|with| with.threads(2), move |x| work(x, nanos)).fold(0, add)).await,
            "[rayon]" => aside(move || range.into_par_iter().map(|x| add(0, work(x, nanos))).reduce(|| 0, u64::wrapping_add)).await,
        }
    }
    row! { table, "`spawn_ordered(64)`, one wake and 0.5 µs", None, two(40_000), |range, on|
        "ours" => ours!(Flux::iter(range).spawn_ordered(64, on.executor(), call)),
        "`tokio::spawn`, `buffered`" => theirs!(iter(range).map(|x| tokio::spawn(call(x))).buffered(64).map(Result::unwrap)),
    }
}

fn queues(table: &mut Table) {
    macro_rules! two_producers {
        ($on:expr, $range:expr, $channel:expr $(, $($adapt:tt)+)?) => {{
            let (tx, rx) = $channel;
            for half in [0..$range.end / 2, $range.end / 2..$range.end] {
                send!($on, tx.clone(), send, half, <[u64; 8]>::make);
            }
            drop(tx);
            receive!(rx $(, $($adapt)+)?)
        }};
    }
    use crate::harness::Payload;
    row! { table, "`channel`, 2 producers, 64-byte items, a `next()` loop", None, two(200_000), |range, on|
        "ours" => {
            let (emitter, flux) = Flux::channel(QUEUE, Overflow::Wait);
            for half in [0..range.end / 2, range.end / 2..range.end] {
                submit!(on, emitter.clone(), half, <[u64; 8]>::make);
            }
            emitter.finish();
            by_hand!(flux, Ok(item) => item.number())
        },
        "kanal" => two_producers!(on, range, kanal::bounded_async(QUEUE)),
        "crossfire" => two_producers!(on, range, crossfire::mpsc::bounded_async(QUEUE)),
        "fibre" => two_producers!(on, range, fibre::mpsc::bounded_async(QUEUE)),
        "tokio" => two_producers!(on, range, tokio::sync::mpsc::channel(QUEUE), .ok_or(())),
    }
    row! { table, "`channel` fed by `submit_blocking`, a `next()` loop", None, two(200_000), |mut range, _|
        "ours" => {
            let (emitter, flux) = Flux::channel(QUEUE, Overflow::Wait);
            std::thread::spawn(move || (range.try_for_each(|x| emitter.submit_blocking(x)), emitter.finish()));
            by_hand!(flux, Ok(x) => x)
        },
        "crossfire" => {
            let (tx, rx) = crossfire::spsc::bounded_blocking_async(QUEUE);
            std::thread::spawn(move || range.try_for_each(|x| tx.send(x)));
            receive!(rx)
        },
        "kanal" => {
            let (tx, rx) = kanal::bounded(QUEUE);
            std::thread::spawn(move || range.try_for_each(|x| tx.send(x)));
            let rx = rx.to_async();
            receive!(rx)
        },
    }
    beside_channels!(
        table,
        "`run_on`, a `next()` loop",
        None,
        two(400_000),
        u64::make,
        |range, on| by_hand!(Flux::iter(range).run_on(on.executor()), Ok(x) => x)
    );

    macro_rules! round_trips {
        ($on:expr, $range:expr, $channel:expr $(, $($adapt:tt)+)?) => {{
            #[allow(unused_mut)]
            let ((ask, mut requests), (answer, mut replies), mut sum) = ($channel, $channel, 0);
            $on.spawn(async move {
                while let Ok(x) = requests.recv().await $($($adapt)+)? {
                    assert!(answer.send(x).await.is_ok());
                }
            });
            for x in $range {
                assert!(ask.send(x).await.is_ok());
                sum = add(sum, replies.recv().await $($($adapt)+)?.ok().unwrap());
            }
            sum
        }};
    }
    row! { table, "request and reply over two channels of 1", None, two(50_000), |range, on|
        "ours" => {
            let ((ask, mut requests), (answer, mut replies)) = (Flux::channel(1, Overflow::Wait), Flux::channel(1, Overflow::Wait));
            on.spawn(async move {
                while let Some(Ok(x)) = requests.next().await {
                    assert!(answer.submit(x).await.is_ok());
                }
            });
            let mut sum = 0;
            for x in range {
                assert!(ask.submit(x).await.is_ok());
                sum = add(sum, replies.next().await.unwrap().unwrap());
            }
            sum
        },
        "kanal" => round_trips!(on, range, kanal::bounded_async::<u64>(1)),
        "tokio" => round_trips!(on, range, tokio::sync::mpsc::channel::<u64>(1), .ok_or(())),
    }

    row! { table, "`Arc<str>` to 16 readers, `next()` loops", None, two(20_000), |range, on|
        "ours" => {
            let publisher = SubmissionPublisher::new();
            let readers = Vec::from_iter((0..16).map(|_| publisher.flux()));
            submit!(on, publisher, range, Arc::<str>::make);
            join_all(readers.into_iter().map(|flux| on.join(async { by_hand!(flux, Ok(item) => item.number()) }))).await.into_iter().sum()
        },
        "fibre" => {
            let (tx, rx) = fibre::spmc::bounded_async(QUEUE);
            let readers = vec![rx; 16];
            send!(on, tx, send, range, Arc::<str>::make);
            join_all(readers.into_iter().map(|rx| on.join(async move { receive!(rx) }))).await.into_iter().sum()
        },
    }

    // The setter gives way after each value, so that the reader sees them all.
    row! { table, "`Var::set` to one reader", None, one(50_000), |range, on|
        "ours" => {
            let level = Var::new(0);
            let mut levels = level.flux().boxed();
            let reading = on.join(async move {
                let mut last = 0;
                while let Some(Ok(x)) = levels.next().await {
                    last = x;
                }
                last
            });
            for x in range {
                level.set(one_wake(x).await);
            }
            drop(level);
            reading.await
        },
        "tokio's `watch`" => {
            let (level, mut levels) = tokio::sync::watch::channel(0);
            let reading = on.join(async move {
                let mut last = 0;
                while levels.changed().await.is_ok() {
                    last = *levels.borrow_and_update();
                }
                last
            });
            for x in range {
                level.send_replace(one_wake(x).await);
            }
            drop(level);
            reading.await
        },
    }
}

fn calls(table: &mut Table) {
    row! { table, "16 ordered calls, each a `Mono` with a timeout", None, one(100_000), |range, _|
        "ours" => ours!(Flux::iter(range).map_ordered(16, |x| Mono::from_future(one_wake(x)).timeout(LONG)).map(|x| x.unwrap().unwrap())),
        "futures-buffered, tokio's `timeout`" => theirs!(iter(range).map(|x| tokio::time::timeout(LONG, one_wake(x))).buffered_ordered(16).map(Result::unwrap)),
    }
    row! { table, "`map_ordered(16)` into a writer that awaits", None, one(100_000), |range, _|
        "ours" => Flux::iter(range).map_ordered(16, one_wake).try_fold(0, |sum, x| async move { Ok(add(sum, one_wake(x).await)) }).await.unwrap(),
        "futures-buffered" => iter(range).map(one_wake).buffered_ordered(16).fold(0, |sum, x| async move { add(sum, one_wake(x).await) }).await,
    }
    row! { table, "many chains of 4 concurrent calls, for each call", None, Job { repeats: 30_000, ..one(4) }, |range, _|
        "ours" => ours!(Flux::iter(range).map_unordered(4, one_wake)),
        "futures-buffered" => theirs!(iter(range).map(one_wake).buffered_unordered(4)),
        "futures" => theirs!(iter(range).map(one_wake).buffer_unordered(4)),
        "[`join_all`]" => join_all(range.map(one_wake)).await.into_iter().fold(0, add),
    }
    row! { table, "`from_stream`, `skip`, `map`, `take`, `enumerate`", None, one(2_000_000), |range, _|
        "ours" => ours!(Flux::from_stream(iter(0..)).skip(black_box(9)).map(|x| x * 3).take(range.end as usize).enumerate().map(|(i, x): (_, u64)| i as u64 ^ x)),
        "futures" => theirs!(iter(0..).skip(black_box(9)).map(|x| x * 3).take(range.end as usize).enumerate().map(|(i, x): (_, u64)| i as u64 ^ x)),
    }
}

fn keys(table: &mut Table) {
    row! { table, "`map_by_key(8)`, 1,000 keys, one wake", None, two(100_000), |range, on|
        "ours" => ours!(Flux::iter(range).map_by_key(8, |x| x % 1000, one_wake)),
        "8 hashed crossfire channels" => {
            let (senders, receivers): (Vec<_>, Vec<_>) = (0..8).map(|_| crossfire::spsc::bounded_async::<u64>(QUEUE / 8)).unzip();
            let workers = Vec::from_iter(receivers.into_iter().map(|rx| on.join(async move {
                let mut sum = 0;
                while let Ok(x) = rx.recv().await {
                    sum = add(sum, one_wake(x).await);
                }
                sum
            })));
            let (mut senders, hasher) = (senders, RandomState::new());
            for x in range {
                let sender = &mut senders[hasher.hash_one(x % 1000) as usize % 8];
                assert!(sender.send(x).await.is_ok());
            }
            drop(senders);
            join_all(workers).await.into_iter().fold(0, u64::wrapping_add)
        },
    }
}

#[cfg(feature = "io")]
fn lines(table: &mut Table) {
    use tokio::io::{AsyncBufReadExt, BufReader};
    static LOG: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        (0..100_000)
            .map(|n| {
                format!(
                    "2027-01-02T10:00:00Z INFO request {n} took {} ms{}\n",
                    n % 97,
                    " slow".repeat(n % 11)
                )
            })
            .collect()
    });
    row! { table, "`read_tokio(..).lines()` on a log", None, one(100_000), |_, _|
        "ours" => ours!(creditflow::io::read_tokio(LOG.as_bytes()).lines().map(|line| line.len() as u64)),
        "tokio's `lines`" => {
            let (mut lines, mut sum) = (BufReader::new(LOG.as_bytes()).lines(), 0);
            while let Some(line) = lines.next_line().await.unwrap() {
                sum = add(sum, line.len() as u64);
            }
            sum
        },
    }
}
