//! The shared suite on each native backend, and the tests that need threads or unwinding.

#[path = "../common/mod.rs"]
mod common;
mod suite;

use common::{drained, on_each, on_each_pair};
use creditflow::rt::Executor;
use creditflow::*;
use std::sync::Arc;
use suite::{CROSSINGS, ms, numbers};

#[test]
fn a_panic_on_the_other_task_is_an_error() {
    on_each_pair(|executor| async move {
        for cross in CROSSINGS {
            let crashing = numbers(0..10).inspect(|x| {
                if *x == 3 {
                    std::panic::resume_unwind(Box::new("crashed"))
                }
            });
            assert_eq!(
                drained(cross(crashing.boxed(), executor.clone())).await,
                (vec![0, 1, 2], Some(ErrorKind::Panic))
            );
        }
    });
}

#[test]
fn a_runtime_that_is_dropped_aborts_its_tasks() {
    struct Handle(tokio::runtime::Handle);
    impl Executor for Handle {
        fn spawn(&self, task: rt::Task) {
            self.0.spawn(task);
        }
    }
    on_each(|_| async {
        for (cross, before_first_poll) in
            CROSSINGS.into_iter().flat_map(|cross| [(cross, true), (cross, false)])
        {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
            let stalling = numbers(0..3).chain(Flux::never().fallible()).boxed();
            let mut crossed = cross(stalling, Arc::new(Handle(runtime.handle().clone())));
            if !before_first_poll {
                assert_eq!(drained(crossed.by_ref().take(3)).await, (vec![0, 1, 2], None));
            }
            runtime.shutdown_background();
            assert_eq!(drained(crossed).await, (vec![], Some(ErrorKind::Aborted)));
        }
    });
}

#[test]
fn a_timed_chain_built_outside_any_runtime_runs_on_each() {
    for backend in common::backends() {
        let chain =
            Flux::interval(ms(1)).take(4).delay(ms(1)).timeout(ms(30_000)).run_on(backend.executor);
        let chain = chain.debounce(ms(0)).chunks_timeout(4, ms(30_000));
        common::within_deadline(backend.name.into(), move || {
            (backend.block_on)(Box::pin(async {
                assert_eq!(drained(chain).await, (vec![vec![0, 1, 2, 3]], None))
            }));
        });
    }
}

#[test]
fn spawned_and_blocking_calls_keep_order() {
    on_each(|executor| async move {
        let calls = numbers(0..200).spawn_ordered(8, executor.clone(), |x| async move { x + 1 });
        let calls = calls.map_blocking_ordered(8, executor, |x| x * 2);
        assert_eq!(drained(calls).await, ((1..=200).map(|x| x * 2).collect(), None));
    });
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn tokio_paused_time_is_the_clock() {
    let start = tokio::time::Instant::now();
    let hourly = Flux::interval(ms(3_600_000)).run_on(rt::Tokio::current()).take(24);
    assert_eq!(hourly.count().await.unwrap(), 24);
    assert_eq!(start.elapsed(), ms(24 * 3_600_000));
}

#[cfg(feature = "tokio")]
#[test]
fn a_runtime_without_timers_works_with_another_clock() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let ticks = Flux::interval(ms(1)).run_on(rt::Tokio::from(runtime.handle().clone())).take(2);
    assert_eq!(runtime.block_on(ticks.with_clock(rt::SystemClock).count()).unwrap(), 2);
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn many_calls_under_tokios_budget_are_polled_a_few_times_each() {
    use std::sync::atomic::{AtomicUsize, Ordering};
    let polls = AtomicUsize::new(0);
    let calls = Flux::iter(0..20_000).map_unordered(usize::MAX, |_| {
        let mut work = Box::pin(async {
            tokio::task::yield_now().await;
            tokio::task::coop::consume_budget().await;
        });
        let polls = &polls;
        std::future::poll_fn(move |cx| {
            polls.fetch_add(1, Ordering::Relaxed);
            work.as_mut().poll(cx)
        })
    });
    assert_eq!(calls.count().await, Ok(20_000));
    assert!(polls.into_inner() < 3 * 20_000);
}
