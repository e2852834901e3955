//! Workloads that stay on one task.

use crate::harness::{Job, LONG, On, Payload, Table, add, one_wake};
use creditflow::{Flux, Mono, Retry};
use futures::stream::{StreamExt, iter};
use futures_buffered::{BufferedStreamExt, MergeBounded};
use futures_lite::stream::iter as lite_iter;
use std::future::ready;
use std::hint::black_box;
use std::ops::Range;

fn triple(x: u64) -> u64 {
    x.wrapping_mul(3)
}

fn keep(x: &u64) -> bool {
    x & 2 == 0
}

fn next(x: u64) -> u64 {
    x + 1
}

fn ten(x: u64) -> Range<u64> {
    x..x + 10
}

fn running(sum: &mut u64, x: u64) -> Option<u64> {
    *sum = sum.wrapping_add(x);
    Some(*sum)
}

fn total(chunk: Vec<u64>) -> u64 {
    chunk.into_iter().sum()
}

fn parts(range: Range<u64>, count: u64) -> impl Iterator<Item = Range<u64>> {
    let size = range.end / count;
    (0..count).map(move |part| part * size..(part + 1) * size)
}

macro_rules! chain {
    (ours $range:expr) => {
        Flux::iter($range).map(triple).filter(keep).map(next)
    };
    (lite $range:expr) => {
        futures_lite::StreamExt::map(
            futures_lite::StreamExt::filter(
                futures_lite::StreamExt::map(lite_iter($range), triple),
                keep,
            ),
            next,
        )
    };
    (futures $range:expr) => {
        iter($range).map(triple).filter(|x| ready(keep(x))).map(next)
    };
}

fn rx_chain(range: Range<u64>) -> u64 {
    use rxrust::prelude::{Observable, SubscribeNext, observable};
    let mut sum = 0;
    observable::from_iter(range)
        .map(triple)
        .filter(keep)
        .map(next)
        .subscribe(|x| sum = add(sum, x));
    sum
}

pub fn chain(table: &mut Table, name: &str, goal: Option<f64>, job: Job) {
    row! { table, name, goal, job, |range, _|
        "ours" => ours!(chain!(ours range)),
        "futures-lite" => theirs!(chain!(lite range)),
        "futures" => theirs!(chain!(futures range)),
        "rxrust" => rx_chain(range),
        "[Iterator]" => range.map(triple).filter(keep).map(next).fold(0, add),
    }
}

pub fn calls(table: &mut Table, suffix: &str, goals: [Option<f64>; 2], job: Job) {
    row! { table, format!("64 concurrent calls, ready at once{suffix}"), goals[0], job, |range, _|
        "ours" => ours!(Flux::iter(range).map_unordered(64, ready)),
        "futures-buffered" => theirs!(iter(range).map(ready).buffered_unordered(64)),
        "futures" => theirs!(iter(range).map(ready).buffer_unordered(64)),
    }
    row! { table, format!("64 concurrent calls, one wake each{suffix}"), goals[1], job, |range, _|
        "ours" => ours!(Flux::iter(range).map_unordered(64, one_wake)),
        "futures-buffered" => theirs!(iter(range).map(one_wake).buffered_unordered(64)),
        "futures" => theirs!(iter(range).map(one_wake).buffer_unordered(64)),
    }
}

fn local(items: u64) -> Job {
    Job::new(On::OneThread, items)
}

pub fn floors(table: &mut Table) {
    chain(table, "map, filter, map, fold", Some(0.85), local(4_000_000));
    row! { table, "`flat_map`, 10 items each", Some(1.5), local(4_000_000), |range, _|
        "ours" => ours!(Flux::iter(0..range.end / 10).flat_map(|x| Flux::iter(ten(x)))),
        "futures" => theirs!(iter(0..range.end / 10).flat_map(|x| iter(ten(x)))),
        "futures-lite" => theirs!(futures_lite::StreamExt::flat_map(lite_iter(0..range.end / 10), |x| lite_iter(ten(x)))),
        "[Iterator]" => (0..range.end / 10).flat_map(ten).fold(0, add),
    }
    row! { table, "two boxed stages", Some(1.0), local(2_000_000), |range, _|
        "ours" => ours!(black_box(black_box(Flux::iter(range).map(triple).boxed()).map(next).boxed())),
        "futures" => theirs!(black_box(black_box(iter(range).map(triple).boxed()).map(next).boxed())),
    }
    calls(table, "", [Some(4.0), Some(2.0)], local(300_000));
    row! { table, "`timeout`, a wait per item", Some(1.0), local(100_000), |range, _|
        "ours" => ours!(Flux::iter(range).then(one_wake).timeout(LONG)),
        "tokio-stream" => theirs!(tokio_stream::StreamExt::timeout(iter(range).then(one_wake), LONG).map(Result::unwrap)),
        "[no timeout]" => theirs!(iter(range).then(one_wake)),
    }
    row! { table, "`chunks_timeout(16)`", Some(2.0), local(2_000_000), |range, _|
        "ours" => ours!(Flux::iter(range).chunks_timeout(16, LONG).map(total)),
        "tokio-stream" => theirs!(tokio_stream::StreamExt::chunks_timeout(iter(range), 16, LONG).map(total)),
    }
    row! { table, "merge of 32 ready sources", Some(4.0), local(320_000), |range, _|
        "ours" => ours!(Flux::merge_all(parts(range, 32).map(Flux::iter))),
        "futures-buffered" => theirs!(MergeBounded::from_iter(parts(range, 32).map(iter))),
        "futures" => theirs!(futures::stream::select_all(parts(range, 32).map(iter))),
    }
}

pub fn families(table: &mut Table) {
    let (many, some) = (local(2_000_000), local(200_000));
    row! { table, "`scan`, `enumerate`", None, many, |range, _|
        "ours" => ours!(Flux::iter(range).scan(0, running).enumerate().map(|(i, x)| i as u64 ^ x)),
        "futures-lite" => theirs!(futures_lite::StreamExt::scan(lite_iter(range), 0, running).enumerate().map(|(i, x)| i as u64 ^ x)),
    }
    row! { table, "`skip`, `take`", None, many, |range, _|
        "ours" => ours!(Flux::iter(0..).skip(black_box(9)).take(range.end as usize)),
        "futures" => theirs!(iter(0..).skip(black_box(9)).take(range.end as usize)),
        "futures-lite" => theirs!(futures_lite::StreamExt::take(futures_lite::StreamExt::skip(lite_iter(0..), black_box(9)), range.end as usize)),
    }
    row! { table, "`from_stream`, `map`", None, many, |range, _|
        "ours" => ours!(Flux::from_stream(iter(range)).map(triple)),
        "futures" => theirs!(iter(range).map(triple)),
    }
    row! { table, "`then`, ready at once", None, many, |range, _|
        "ours" => ours!(Flux::iter(range).then(|x| async move { triple(x) })),
        "futures" => theirs!(iter(range).then(|x| async move { triple(x) })),
        "futures-lite" => theirs!(futures_lite::StreamExt::then(lite_iter(range), |x| async move { triple(x) })),
    }
    row! { table, "`then`, one wake each", None, some, |range, _|
        "ours" => ours!(Flux::iter(range).then(one_wake)),
        "futures" => theirs!(iter(range).then(one_wake)),
    }
    row! { table, "`map_ordered(64)`, one wake each", None, some, |range, _|
        "ours" => ours!(Flux::iter(range).map_ordered(64, one_wake)),
        "futures-buffered" => theirs!(iter(range).map(one_wake).buffered_ordered(64)),
        "futures" => theirs!(iter(range).map(one_wake).buffered(64)),
    }
    row! { table, "`map_by_key(8)`, one wake each", None, some, |range, _|
        "ours" => ours!(Flux::iter(range).map_by_key(8, |x| x / 10, one_wake)),
    }
    row! { table, "`flat_map_unordered(16)`, 10 items each", None, some, |range, _|
        "ours" => ours!(Flux::iter(0..range.end / 10).flat_map_unordered(16, |x| Flux::iter(ten(x)))),
        "futures" => theirs!(iter(0..range.end / 10).flat_map_unordered(16, |x| iter(ten(x)))),
    }
    row! { table, "`flat_map_ordered(16)`, 10 items each", None, some, |range, _|
        "ours" => ours!(Flux::iter(0..range.end / 10).flat_map_ordered(16, |x| Flux::iter(ten(x)))),
        "futures-buffered" => {
            let inners = iter(0..range.end / 10).map(|x| iter(ten(x)).collect::<Vec<_>>());
            theirs!(inners.buffered_ordered(16).flat_map(iter))
        },
    }
    row! { table, "`group_by`, 16 keys", None, some, |range, _|
        "ours" => ours!(Flux::iter(range).group_by(16, |x| x % 16, |_, group| group)),
    }
    row! { table, "`chain`", None, many, |range, _|
        "ours" => ours!(Flux::iter(0..range.end / 2).chain(Flux::iter(range.end / 2..range.end))),
        "futures" => theirs!(iter(0..range.end / 2).chain(iter(range.end / 2..range.end))),
    }
    row! { table, "`merge` of two", None, many, |range, _|
        "ours" => ours!(Flux::iter(0..range.end / 2).merge(Flux::iter(range.end / 2..range.end))),
        "futures" => theirs!(futures::stream::select(iter(0..range.end / 2), iter(range.end / 2..range.end))),
        "tokio-stream" => theirs!(tokio_stream::StreamExt::merge(iter(0..range.end / 2), iter(range.end / 2..range.end))),
    }
    row! { table, "`zip`", None, many, |range, _|
        "ours" => ours!(Flux::iter(range.clone()).zip(Flux::iter(range)).map(|(a, b)| a * b)),
        "futures" => theirs!(iter(range.clone()).zip(iter(range)).map(|(a, b)| a * b)),
        "futures-lite" => theirs!(futures_lite::StreamExt::zip(lite_iter(range.clone()), lite_iter(range)).map(|(a, b)| a * b)),
    }
    row! { table, "`chunks(16)`", None, many, |range, _|
        "ours" => ours!(Flux::iter(range).chunks(16).map(total)),
        "futures" => theirs!(iter(range).chunks(16).map(total)),
    }
    row! { table, "`timeout`, items ready", None, many, |range, _|
        "ours" => ours!(Flux::iter(range).timeout(LONG)),
        "tokio-stream" => theirs!(tokio_stream::StreamExt::timeout(iter(range), LONG).map(Result::unwrap)),
    }
    row! { table, "`debounce`", None, some, |range, _|
        "ours" => ours!(Flux::iter(range).debounce(LONG)),
    }
    row! { table, "`on_backpressure_latest`", None, many, |range, _|
        "ours" => ours!(Flux::iter(range).on_backpressure_latest()),
    }
    row! { table, "`retry`, `map_err`", None, many, |range, _|
        "ours" => ours!(Flux::retry(Retry::times(3), || Flux::iter(range.clone()).map_err(drop))),
        "futures" => theirs!(futures::TryStreamExt::map_err(iter(range).map(Ok::<_, u8>), drop).map(Result::unwrap)),
    }
    row! { table, "`collect`", None, some, |range, _|
        "ours" => total(Flux::iter(range).collect().await.unwrap()),
        "futures" => total(iter(range).collect().await),
    }
    row! { table, "`Mono`: map, filter, default", None, Job { repeats: 200_000, ..local(1) }, |range, _|
        "ours" => Mono::just(range.end).map(triple).filter(keep).default_if_empty(9).await.unwrap().unwrap(),
        "[async block]" => async { Some(triple(range.end)).filter(keep).unwrap_or(9) }.await,
    }
}

/// The workloads with a goal that stay on one task, for another item or executor.
pub fn local_variation<P: Payload>(table: &mut Table, suffix: &str, job: Job) {
    async fn later<P>(item: P) -> P {
        futures_lite::future::yield_now().await;
        item
    }
    row! { table, format!("three maps, {suffix}"), None, job, |range, _|
        "ours" => ours!(Flux::iter(range).map(P::make).map(black_box).map(P::number)),
        "futures" => theirs!(iter(range).map(P::make).map(black_box).map(P::number)),
    }
    row! { table, format!("64 concurrent calls, one wake each, {suffix}"), None, job, |range, _|
        "ours" => ours!(Flux::iter(range).map(P::make).map_unordered(64, later).map(P::number)),
        "futures-buffered" => theirs!(iter(range).map(P::make).map(later).buffered_unordered(64).map(P::number)),
        "futures" => theirs!(iter(range).map(P::make).map(later).buffer_unordered(64).map(P::number)),
    }
}

pub fn consumers(table: &mut Table) {
    let job = local(2_000_000);
    row! { table, "chain, by a `next()` loop", None, job, |range, _|
        "ours" => by_hand!(chain!(ours range), Ok(x) => x),
        "futures-lite" => by_hand!(chain!(lite range), x => x),
        "futures" => by_hand!(chain!(futures range), x => x),
    }
    row! { table, "chain, boxed, by a `next()` loop", None, job, |range, _|
        "ours" => by_hand!(black_box(chain!(ours range).boxed()), Ok(x) => x),
        "futures-lite" => by_hand!(black_box(chain!(lite range).boxed()), x => x),
    }
    row! { table, "chain, by `for_each`", None, job, |range, _|
        "ours" => {
            let mut sum = 0;
            chain!(ours range).for_each(|x| { sum = add(sum, x); ready(()) }).await.unwrap();
            sum
        },
        "futures" => {
            let mut sum = 0;
            chain!(futures range).for_each(|x| { sum = add(sum, x); ready(()) }).await;
            sum
        },
    }
    for (name, batch) in [("1", 1), ("64", 64), ("all", u64::MAX)] {
        row! { table, format!("chain, by a subscriber that requests {name}"), None, job, |range, _|
            "ours" => ours!(chain!(ours range), batch),
            "[rxrust, no requests]" => rx_chain(range),
        }
    }
    row! { table, "64 concurrent calls, by a `next()` loop", None, local(200_000), |range, _|
        "ours" => by_hand!(Flux::iter(range).map_unordered(64, one_wake), Ok(x) => x),
        "futures-buffered" => by_hand!(iter(range).map(one_wake).buffered_unordered(64), x => x),
    }
}

/// A wrapper must pass runs on. The peer here is the same chain with no wrapper.
pub fn wrappers(table: &mut Table) {
    use futures::future::{Either, pending};
    macro_rules! wrapped {
        ($($name:literal: |$flux:ident| $wrapped:expr;)*) => {$(
            row! { table, concat!("chain under ", $name), Some(1.0 / 1.3), local(4_000_000), |range, _|
                "ours" => {
                    #[allow(unused_mut)]
                    let mut $flux = chain!(ours range);
                    ours!($wrapped)
                },
                "no wrapper" => ours!(chain!(ours range)),
            }
        )*};
    }
    wrapped! {
        "`stop_on`": |flux| flux.stop_on(pending::<()>(), LONG);
        "`take_until`": |flux| flux.take_until(pending::<()>());
        "`timeout`": |flux| flux.timeout(LONG);
        "`with_clock`": |flux| flux.with_clock(creditflow::rt::SystemClock);
        "`finally`": |flux| flux.finally(drop);
        "`by_ref`": |flux| flux.by_ref();
        "`Either`": |flux| Flux::from_source(if black_box(true) { Either::Left(flux) } else { Either::Right(Flux::empty()) });
    }
}
