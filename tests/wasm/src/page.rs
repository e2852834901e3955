//! However a chain keeps busy, the page's own timers fire.

use crate::common::{Microtasks, js_delay, note, run, subscriber};
use crate::suite::{ms, numbers};
use creditflow::*;
use futures::future::{Either, join, select};
use std::cell::Cell;
use std::future::ready;
use std::pin::pin;
use wasm_bindgen::prelude::wasm_bindgen as test;

/// Times 10 ms timers beside `endless`. The median is held to the limit, since a loaded machine may
/// stop the whole process for any one of them.
async fn timers_fire_beside(endless: impl IntoFuture) {
    let timers = async {
        let mut took = Vec::new();
        for _ in 0..21 {
            took.push(js_delay(10).await);
        }
        took
    };
    let Either::Left((mut took, _)) = select(pin!(timers), pin!(endless.into_future())).await
    else {
        panic!("the chain ended");
    };
    took.sort_by(f64::total_cmp);
    note(&format!("10 ms timers: median {:.1} ms, worst {:.1} ms", took[10], took[20]));
    assert!(took[10] < 50.0, "{took:?}");
}

#[test]
pub fn timers_fire_beside_a_fold() {
    run(timers_fire_beside(Flux::iter(0_u64..).fold(0, u64::wrapping_add)));
}

#[test]
pub fn timers_fire_beside_a_loop_over_next() {
    run(timers_fire_beside(async {
        let mut endless = Flux::iter(0_u64..);
        while endless.next().await.is_some() {}
    }));
}

#[test]
pub fn timers_fire_beside_a_mono() {
    run(timers_fire_beside(Flux::iter(0_u64..).filter(|_| false).first()));
}

#[test]
pub fn timers_fire_beside_a_sink() {
    run(timers_fire_beside(Flux::iter(0_u64..).forward(futures::sink::drain())));
}

#[test]
pub fn timers_fire_beside_a_subscriber() {
    let on_next = |_, subscription: &dyn Subscription| subscription.request(1);
    run(timers_fire_beside(numbers(0..).subscribe(subscriber(1, on_next, drop))));
}

#[test]
pub fn timers_fire_beside_chains_inside_calls() {
    let calls = Flux::iter(0_u64..).map_unordered(4, |_| Flux::iter(0..5000).count());
    run(timers_fire_beside(calls.drain()));
}

#[test]
pub fn timers_fire_beside_tasks_that_wake_each_other() {
    let (emitter, flux) = Flux::channel(1, Overflow::Wait);
    wasm_bindgen_futures::spawn_local(async move { while emitter.submit(0).await.is_ok() {} });
    run(timers_fire_beside(flux.drain()));
}

#[test]
pub fn timers_fire_beside_a_producer_that_matches_nothing() {
    run(timers_fire_beside(numbers(0..).filter(|_| false).run_on(Microtasks).drain()));
}

#[test]
pub fn timers_fire_beside_spawned_calls() {
    run(timers_fire_beside(numbers(0..).spawn_unordered(4, rt::Browser, ready).drain()));
}

#[test]
pub fn timers_fire_beside_a_call_that_is_retried_at_once() {
    run(timers_fire_beside(async {
        let at_once = Retry::forever().backoff(ms(0), ms(0));
        Limiter::fixed(1).call(at_once, || ready(Err::<(), _>(std::fmt::Error))).await
    }));
}

fn slow(_: usize) {
    let start = rt::now();
    while rt::now() - start < ms(5) {}
}

#[test]
pub fn timers_fire_beside_slow_items_and_no_chain_starves() {
    run(async {
        let seen = Cell::new(0);
        let beside = numbers(0..).inspect(|_| seen.set(seen.get() + 1));
        timers_fire_beside(join(numbers(0..).map(slow).drain(), beside.drain())).await;
        assert!(seen.get() > 1000, "{seen:?}");
    });
}

#[test]
pub fn the_first_slow_items_give_way_too() {
    run(async {
        let seen = Cell::new(0);
        let chain = numbers(0..).map(slow).inspect(|_| seen.set(seen.get() + 1));
        select(pin!(js_delay(10)), pin!(chain.drain())).await;
        assert!(seen.get() < 10, "{seen:?}");
    });
}

#[test]
pub fn a_publisher_serves_subscribers_with_no_executor_named() {
    run(async {
        let (done, end) = futures::channel::oneshot::channel();
        let (publisher, (sender, seen)) = (SubmissionPublisher::new(), std::sync::mpsc::channel());
        let on_next = move |x: u8, _: &dyn Subscription| sender.send(x).unwrap();
        publisher.subscribe(subscriber(9, on_next, |how| done.send(how).unwrap()));
        publisher.submit(7).await.unwrap();
        publisher.close();
        end.await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(seen.try_iter()), [7]);
    });
}
