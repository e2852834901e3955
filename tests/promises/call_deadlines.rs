//! The calls of a concurrent map share timers and wakers, and each still keeps its own deadline.

use creditflow::testkit::ms;
use creditflow::*;
use futures::FutureExt;
use std::future::{pending, poll_fn};
use std::task::Poll;
use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

fn paused() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// A timer that was lost shows as a hang, which tokio's own timeout ends.
fn finish<T>(runtime: &Runtime, job: impl Future<Output = T>) -> T {
    runtime.block_on(async { tokio::time::timeout(ms(3_600_000), job).await }).expect("it hung")
}

async fn work(millis: u64) {
    tokio::time::sleep(ms(millis)).await;
}

#[test]
fn each_call_ends_with_its_work_or_its_earliest_limit() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let calls = Vec::from_iter((0..300).map(|_| [(); 4].map(|()| random.u64(1..200))));
        let checked = Flux::iter(calls).map_unordered(1 + seed as usize * 2, |call| async move {
            let ([shape, takes, inner, outer], start) = (call, Instant::now());
            let limited = Mono::from_future(work(takes)).timeout(ms(inner));
            let expected = match shape % 4 {
                0 => FutureExt::map(limited, |_| takes.min(inner)).await,
                1 => timeout(ms(outer), limited).map(|_| takes.min(inner).min(outer)).await,
                2 => {
                    let nested = Flux::just(limited).map_ordered(2, |call| call).drain();
                    let _either = futures::join!(timeout(ms(outer), pending::<()>()), nested);
                    takes.min(inner).max(outer)
                }
                _ => {
                    let _either = limited.await;
                    timeout(ms(outer), pending::<()>()).map(|_| takes.min(inner) + outer).await
                }
            };
            assert_eq!(start.elapsed(), ms(expected), "seed {seed}: {call:?}");
        });
        assert_eq!(finish(&paused(), checked.count()), Ok(300));
    }
}

#[test]
fn a_call_times_out_after_a_move_to_another_runtime() {
    let real = || Builder::new_current_thread().enable_time().build().unwrap();
    let mut calls = Flux::iter(0..3).map_ordered(3, |_| timeout(ms(20), pending::<()>())).boxed();
    let first = real();
    assert!(first.block_on(async { calls.next().now_or_never() }).is_none());
    let ends = real().block_on(async { tokio::time::timeout(ms(30_000), calls.count()).await });
    assert_eq!(ends.unwrap(), Ok(3));
}

#[test]
fn a_waker_that_outlives_its_chain_wakes_no_call_of_the_next() {
    let kept = Flux::just(()).map_ordered(2, |()| poll_fn(|cx| Poll::Ready(cx.waker().clone())));
    let stale = finish(&paused(), kept.first()).unwrap().unwrap();
    let mut polls = 0;
    let idle = poll_fn(|_| {
        polls += 1;
        stale.wake_by_ref();
        Poll::<()>::Pending
    });
    let waiting = Flux::just(idle).map_ordered(2, |call| call).take_until(work(10));
    finish(&paused(), waiting.drain()).unwrap();
    assert_eq!(polls, 1);
}
