//! Allocation and memory follow the bound, not the number of items. One test, as the counts are global.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use futures::future::join_all;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;
use std::future::ready;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

type Numbers = BoxFlux<'static, u64, Error>;

type Chain = fn(Numbers) -> Numbers;

async fn one_wake(x: u64) -> u64 {
    futures_lite::future::yield_now().await;
    x
}

/// Writes `numbers` to `emitter` while `readers` are read.
fn through(numbers: Numbers, emitter: Emitter<u64>, readers: Vec<Numbers>) -> Numbers {
    let reading = join_all(readers.into_iter().map(Flux::drain));
    Flux::from_future(futures::future::join(numbers.forward(emitter), reading))
        .map(|_| 0)
        .fallible()
        .boxed()
}

fn nothing_is_allocated_for_each_item() {
    let chains: [(&str, Chain); 14] = [
        ("map and filter", |f| f.map(|x| x + 1).filter(|x| x % 2 == 0).boxed()),
        ("flat_map", |f| f.flat_map(|x| Flux::iter([x, x]).fallible()).boxed()),
        ("then", |f| f.then(one_wake).boxed()),
        ("map_ordered", |f| f.map_ordered(64, one_wake).boxed()),
        ("map_unordered", |f| f.map_unordered(64, one_wake).map_unordered(64, ready).boxed()),
        ("flat_map_unordered", |f| {
            f.flat_map_unordered(8, |x| Mono::from_future(one_wake(x)).fallible()).boxed()
        }),
        // async-io's reactor allocates whenever a timer fires, which is not for each item.
        ("timeout", |f| {
            f.then(one_wake).timeout(ms(1_000_000)).with_clock(rt::SystemClock).boxed()
        }),
        ("run_on", |f| f.run_on(rt::Threads).boxed()),
        ("push bridge", |f| Flux::from_publisher(f.into_publisher(rt::Threads)).boxed()),
        ("prefetch", |f| f.prefetch(64).then(one_wake).boxed()),
        ("channel", |f| {
            let (emitter, reader) = Flux::channel(256, Overflow::Wait);
            through(f, emitter, vec![reader.boxed()])
        }),
        ("lossy channel", |f| {
            let (emitter, reader) = Flux::channel(256, Overflow::DropOldest);
            through(f, emitter, vec![reader.boxed()])
        }),
        ("publisher", |f| {
            let publisher = SubmissionPublisher::new();
            through(
                f,
                Emitter::clone(&publisher),
                (0..4).map(|_| publisher.flux().boxed()).collect(),
            )
        }),
        ("hub", |f| {
            let hub = f.share(Share::default().replay(8));
            Flux::merge_all([hub.flux(), hub.flux(), hub.flux()]).boxed()
        }),
    ];
    for (name, chain) in chains {
        let region = Region::new(ALLOCATOR);
        rt::block_on(timeout(ms(60_000), chain(Flux::iter(0..200_000).fallible().boxed()).drain()))
            .unwrap()
            .unwrap();
        let used = region.change();
        assert!(
            used.allocations + used.reallocations < 500 && used.bytes_allocated < 100_000,
            "{name}: {used:?}"
        );
    }
}

fn heap() -> isize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

/// A burst of `BURST` items that all wait at once, and then one item at a time.
fn memory_goes_back_after_a_burst() {
    const BURST: u64 = 200_000;
    type Stage = fn(Numbers, VirtualTime) -> Numbers;
    fn call(x: u64) -> impl Future<Output = u64> {
        futures::FutureExt::map(sleep(ms(1)), move |()| x)
    }
    let stages: [(&str, Stage); 13] = [
        ("channel", |f, _| f),
        ("prefetch", |f, _| f.prefetch(UNBOUNDED).boxed()),
        ("delay", |f, _| f.with_window(UNBOUNDED).delay(ms(1)).boxed()),
        ("run_on", |f, t| f.with_window(UNBOUNDED).run_on(t).boxed()),
        ("hub", |f, _| f.share(Share::default().buffer(UNBOUNDED)).flux().boxed()),
        ("map_ordered", |f, _| f.map_ordered(UNBOUNDED, call).boxed()),
        ("map_unordered", |f, _| f.map_unordered(UNBOUNDED, call).boxed()),
        ("map_by_key", |f, _| f.map_by_key(UNBOUNDED, |x| *x, call).boxed()),
        ("flat_map_unordered", |f, _| {
            f.flat_map_unordered(UNBOUNDED, |x| Mono::from_future(call(x)).fallible()).boxed()
        }),
        ("flat_map_ordered", |f, _| {
            f.flat_map_ordered(UNBOUNDED, |x| Mono::from_future(call(x)).fallible()).boxed()
        }),
        ("groups that end", |f, _| f.group_by(UNBOUNDED, |x| *x, |_, group| group.take(1)).boxed()),
        ("ready_chunks", |f, _| f.ready_chunks(UNBOUNDED).flat_map_iter(|all| all).boxed()),
        ("chunks_timeout", |f, _| {
            f.chunks_timeout(UNBOUNDED, ms(1)).flat_map_iter(|all| all).boxed()
        }),
    ];
    for (name, stage) in stages {
        let (time, before) = (VirtualTime::new(), heap());
        let (emitter, flux) = Flux::channel(UNBOUNDED, Overflow::Wait);
        let mut cursor = stage(flux.boxed(), time.clone()).cursor();
        (0..BURST).try_for_each(|x| emitter.offer(x)).unwrap();
        time.block_on(async {
            cursor.alongside(sleep(ms(5))).await;
            for x in 0..BURST + 20 {
                if x >= BURST {
                    cursor.alongside(sleep(ms(5))).await;
                    emitter.offer(x).unwrap();
                }
                cursor.next().await.unwrap().unwrap();
            }
        });
        assert!(heap() - before < 1 << 20, "{name} keeps {} bytes", heap() - before);
    }
}

#[test]
fn memory_follows_use() {
    nothing_is_allocated_for_each_item();
    memory_goes_back_after_a_burst();
}
