//! Runs seeded random graphs over mixed executors, and accounts for every item.
//!
//! `SOAK_SECONDS` sets how long it runs, and `SOAK_SEED` the seed of the first graph. A seed fixes a
//! graph and its faults, but not the order of its threads: `SOAK_REPEAT=1` runs one seed many times.

mod accounts;
mod audit;
mod ends;
mod executors;
mod graph;
mod ledger;
mod tree;
mod trial;

use audit::Totals;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use std::alloc::System;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const DEADLINE: Duration = Duration::from_secs(30);

/// Room for the executors' own queues and idle threads.
const HEAP_SLACK: usize = 64 * 1024;

static STRAY_PANIC: AtomicBool = AtomicBool::new(false);

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a setting is a whole number"))
}

fn heap_in_use() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated.saturating_sub(stats.bytes_deallocated)
}

#[test]
fn random_graphs_account_for_every_item() {
    // Injected panics bypass the hook. Any other would pass for one of them once it is an error.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        STRAY_PANIC.store(true, Ordering::Relaxed);
        report(panic);
    }));

    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(5));
    let mut seed = setting("SOAK_SEED").unwrap_or(0);
    let step = u64::from(setting("SOAK_REPEAT").is_none());
    let (start, mut totals) = (Instant::now(), Totals::default());
    // The least heap in use between graphs, for each fifth of the run.
    let mut floors = [None::<usize>; 5];
    while let Some(floor) =
        floors.get_mut((start.elapsed().div_duration_f64(length) * 5.0) as usize)
    {
        if let Err(fault) = trial::run(seed, DEADLINE, &mut totals) {
            panic!("SOAK_SEED={seed}: {fault}");
        }
        assert!(!STRAY_PANIC.load(Ordering::Relaxed), "SOAK_SEED={seed}: an unplanned panic");
        *floor = Some(heap_in_use().min(floor.unwrap_or(usize::MAX)));
        seed += step;
    }

    println!("{totals:?}\nheap in use by fifth of the run: {floors:?}");
    let Totals { in_runs, clean_stops, failed_stops, releases_awaited, .. } = totals;
    let saw_all = in_runs > 0 && clean_stops > 0 && failed_stops > 0 && releases_awaited > 0;
    assert!(saw_all || step == 0, "too few graphs ran to try every kind");
    // The first fifth is the warm-up.
    let floors: Vec<_> = floors[1..].iter().flatten().collect();
    let [first, .., last] = floors[..] else { panic!("too few graphs ran to judge the heap") };
    assert!(*last <= first + HEAP_SLACK, "the heap grew from {first} to {last} bytes");
}
