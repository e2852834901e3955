//! What a call under a fixed limiter costs, against `buffer_unordered` with tokio's `Semaphore`.
//!
//! `cargo bench --bench limiter`
//!
//! It fails if `call_unordered` or `Limiter::call` is the slower. Every sum is checked.

use creditflow::{Flux, Limiter, Retry};
use futures::{StreamExt, TryStreamExt, stream};
use std::future::{poll_fn, ready};
use std::hint::black_box;
use std::task::Poll;
use std::time::Instant;
use tokio::sync::Semaphore;

const CALLS: u64 = 200_000;
const LIMIT: usize = 64;
const ROUNDS: usize = 15;

#[derive(Clone, Copy, Debug)]
enum Way {
    Semaphore,
    CallUnordered,
    Call,
}

async fn call(item: u64, mut wakes: u32) -> Result<u64, ()> {
    poll_fn(|cx| {
        if wakes == 0 {
            return Poll::Ready(Ok(black_box(item)));
        }
        wakes -= 1;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Sums the outputs of `pipelines` that share one limit, and gives the nanoseconds for each call.
async fn time(way: Way, pipelines: u64, wakes: u32) -> f64 {
    let (limiter, semaphore, retry) =
        (&Limiter::fixed(LIMIT), &Semaphore::new(LIMIT), Retry::times(3));
    let items = || Flux::iter(0..CALLS).fallible();
    let pipeline = async |_| match way {
        Way::Semaphore => {
            let guarded = |item| async move {
                let _permit = semaphore.acquire().await.unwrap();
                call(item, wakes).await
            };
            let outputs = stream::iter(0..CALLS).map(guarded).buffer_unordered(LIMIT);
            outputs.try_fold(0, |sum, item| ready(Ok(sum + item))).await
        }
        Way::CallUnordered => {
            let outputs = items().call_unordered(limiter, retry, |item| call(item, wakes));
            outputs.fold(0, |sum, item| sum + item).await
        }
        Way::Call => {
            let limited = |item| limiter.call(retry, move || call(item, wakes));
            items().try_map_unordered(LIMIT, limited).fold(0, |sum, item| sum + item).await
        }
    };
    let start = Instant::now();
    let sums = futures::future::join_all((0..pipelines).map(pipeline)).await;
    let elapsed = start.elapsed();
    assert!(sums.iter().all(|sum| *sum == Ok(CALLS * (CALLS - 1) / 2)));
    elapsed.as_nanos() as f64 / (CALLS * pipelines) as f64
}

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (ways, mut slower) = ([Way::Semaphore, Way::CallUnordered, Way::Call], 0);
    println!("{:28}{ways:?}, in ns", "");
    for (name, pipelines, wakes) in
        [("Ready at once", 1, 0), ("One wake", 1, 1), ("One wake, two pipelines", 2, 1)]
    {
        let mut times = ways.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (way, times) in ways.iter().zip(&mut times) {
                times.push(runtime.block_on(time(*way, pipelines, wakes)));
            }
        }
        let medians = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        println!("{name:28}{medians:.0?}");
        slower += medians.iter().filter(|median| **median > medians[0]).count();
    }
    assert_eq!(slower, 0, "the limiter was the slower in some cells");
}
