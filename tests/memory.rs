//! Allocation and memory follow the bound, not the number of items. One test, as the counts are global.

use creditflow::testkit::ms;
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

#[test]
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
