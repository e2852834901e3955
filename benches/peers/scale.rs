//! How cost changes with the item, the executor, the input, the number of readers and sources, and with no load at all.

use crate::crossing::{QUEUE, crossing_variation, hop, hub, publisher};
use crate::harness::{Job, LONG, On, Payload, Table, add};
use crate::operators::{calls, chain, local_variation};
use creditflow::{Dispatcher, Flux, Overflow, Share, rt};
use futures::SinkExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub fn items_and_executors(table: &mut Table) {
    fn both<P: Payload>(table: &mut Table, suffix: &str, on: On, items: u64) {
        local_variation::<P>(table, suffix, Job::new(on, items));
        crossing_variation::<P>(table, suffix, Job::new(on, items));
    }
    both::<String>(table, "`String`", On::TwoThreads, 100_000);
    both::<[u64; 128]>(table, "1 KiB", On::TwoThreads, 50_000);
    both::<u64>(table, "`rt::Threads`", On::Threads, 200_000);
    #[cfg(feature = "smol")]
    both::<u64>(table, "smol", On::Smol, 200_000);
    #[cfg(feature = "async-std")]
    both::<u64>(table, "async-std", On::AsyncStd, 200_000);
}

pub fn sizes(table: &mut Table) {
    for (name, items, repeats) in [
        ("10 items", 10, 5000),
        ("1 million items", 1_000_000, 1),
        ("10 million items", 10_000_000, 1),
    ] {
        chain(table, &format!("chain, {name}"), None, Job { on: On::OneThread, items, repeats });
        if items != 10_000_000 {
            hop::<u64>(
                table,
                &format!("task hop, {name}"),
                Job { on: On::TwoThreads, items, repeats },
            );
        }
    }
    row! { table, "task hop, 10 million items", None, Job::new(On::TwoThreads, 10_000_000), |range, on|
        "ours" => ours!(Flux::iter(range).run_on(on.executor())),
        "crossfire" => {
            let (tx, rx) = crossfire::spsc::bounded_async(QUEUE);
            on.spawn(async move {
                for x in range {
                    tx.send(x).await.unwrap();
                }
            });
            theirs!(rx.into_stream())
        },
    }
    calls(table, ", 10 items", [None, None], Job { on: On::OneThread, items: 10, repeats: 5000 });
}

/// One source that is woken for each event, among `idle` that never are.
async fn dispatch(events: u64, idle: usize) -> (f64, u64) {
    let (dispatcher, running) = Dispatcher::new();
    for _ in 0..idle {
        dispatcher.register(Flux::never::<u64>(), drop);
    }
    let (done, result) = std::sync::mpsc::channel();
    let (mut start, mut sum, stop) = (Instant::now(), 0, dispatcher.clone());
    dispatcher.register(Flux::iter(0..=events).then(crate::harness::one_wake), move |x| {
        match x.unwrap() {
            // By now every idle source has had its first poll.
            x if x == events / 2 => start = Instant::now(),
            x if x == events => {
                done.send((start.elapsed().as_nanos() as f64 / (events / 2) as f64, sum)).unwrap();
                stop.stop();
            }
            x => sum = add(sum, x),
        }
    });
    running.await;
    result.recv().unwrap()
}

/// These times are for each delivered item or event.
pub fn crowds(table: &mut Table) {
    for readers in [4, 1000] {
        let job = Job::new(On::TwoThreads, 4_000_000);
        row! { table, format!("`share`, each delivery to {readers} readers"), None, job, |range, on|
            "ours" => hub::<u64>(0..range.end / readers as u64, on, readers).await,
        }
        row! { table, format!("`SubmissionPublisher`, each delivery to {readers} readers"), None, job, |range, on|
            "ours" => publisher::<u64>(0..range.end / readers as u64, on, readers).await,
        }
    }
    for idle in [10, 10_000] {
        let run = || rt::block_on(On::OneThread.join(dispatch(100_000, idle)));
        table.row(
            &format!("`Dispatcher`, each event among {idle} idle sources"),
            None,
            &[("ours", &run)],
        );
    }
}

/// Sends one item at a time, each after the last has arrived, and gives a percentile of the delays.
async fn lone_items(percentile: usize, on: On, ours: bool) -> (f64, u64) {
    const ITEMS: usize = 5000;
    let (mut go, turns) = futures::channel::mpsc::channel::<()>(1);
    let stamped = futures::StreamExt::map(turns, |()| Instant::now());
    let mut arrivals: futures::stream::BoxStream<Instant> = if ours {
        Box::pin(futures::StreamExt::map(
            Flux::from_stream(stamped).run_on(on.executor()),
            Result::unwrap,
        ))
    } else {
        let (tx, rx) = crossfire::spsc::bounded_async(QUEUE);
        on.spawn(async move {
            let mut stamped = stamped;
            while let Some(sent) = futures::StreamExt::next(&mut stamped).await {
                tx.send(sent).await.unwrap();
            }
        });
        Box::pin(rx.into_stream())
    };
    let mut delays = Vec::new();
    for _ in 0..ITEMS {
        go.feed(()).await.unwrap();
        delays.push(futures::StreamExt::next(&mut arrivals).await.unwrap().elapsed());
    }
    delays.sort();
    (delays[ITEMS * percentile / 100].as_nanos() as f64, delays.len() as u64)
}

pub fn latency(table: &mut Table) {
    for (backend, on) in [("tokio", On::TwoThreads), ("`rt::Threads`", On::Threads)] {
        for (name, percentile) in [("median", 50), ("99th percentile", 99)] {
            let run = |ours| rt::block_on(on.join(lone_items(percentile, on, ours)));
            let name = format!("a lone item across a hop, {backend}, {name}");
            table.row(&name, None, &[("ours", &|| run(true)), ("crossfire", &|| run(false))]);
        }
    }
}

/// Counts how often the tasks of a pipeline with no input are polled. No poll is no CPU.
pub fn idle(table: &Table) {
    struct Counting(Arc<AtomicU64>);
    impl rt::Executor for Counting {
        fn spawn(&self, mut task: rt::Task) {
            let polls = self.0.clone();
            On::TwoThreads.spawn(std::future::poll_fn(move |cx| {
                polls.fetch_add(1, Ordering::Relaxed);
                task.as_mut().poll(cx)
            }));
        }
    }
    if !table.wants("idle pipeline") {
        return;
    }
    let polls = Arc::<AtomicU64>::default();
    let executor = Arc::new(Counting(polls.clone()));
    let (emitter, input) = Flux::channel::<u64>(QUEUE, Overflow::Wait);
    let tick = Duration::from_millis(1);
    let chain = input
        .sample(tick)
        .run_on(executor.clone())
        .map_unordered(8, std::future::ready)
        .chunks_timeout(9, tick);
    let _running = rt::spawn(&executor, chain.timeout(LONG).share(Share::default()).flux().drain());
    emitter.offer(1).unwrap();
    std::thread::sleep(100 * tick);
    let before = polls.load(Ordering::Relaxed);
    std::thread::sleep(1000 * tick);
    println!(
        "\nAn idle pipeline was polled {} times in 1 s.",
        polls.load(Ordering::Relaxed) - before
    );
}
