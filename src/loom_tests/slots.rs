use super::{block_on, explore, spawn};
use crate::Flux;
use crate::engine::concurrent::slots::Slots;
use loom::sync::atomic::{AtomicBool, Ordering};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

/// Is ready once another thread has woken it. Only the wake-up orders the flag.
fn remote<T: Copy>(value: T) -> impl Future<Output = T> {
    let (done, mut started) = (Arc::new(AtomicBool::new(false)), false);
    poll_fn(move |cx| {
        if !std::mem::replace(&mut started, true) {
            let (done, waker) = (done.clone(), cx.waker().clone());
            let _detached = spawn(move || {
                done.store(true, Ordering::Relaxed);
                waker.wake();
            });
            return Poll::Pending;
        }
        if done.load(Ordering::Relaxed) { Poll::Ready(value) } else { Poll::Pending }
    })
}

#[test]
fn each_wake_is_collected_once_on_one_page_or_two() {
    for other in [1, 64] {
        explore(3, move || {
            let mut slots = Slots::<()>::new();
            for _ in 0..=other {
                slots.vacant();
                slots.occupy();
            }
            for index in [0, other] {
                let waker = slots.get(index).1.waker().clone();
                let _detached = spawn(|| waker.wake());
            }
            let mut woken = Vec::new();
            block_on(poll_fn(|cx| {
                slots.wakes.collect();
                woken.extend(std::iter::from_fn(|| slots.wakes.next_woken()));
                if woken.len() >= 2 {
                    return Poll::Ready(());
                }
                slots.park(cx);
                Poll::Pending
            }));
            woken.sort_unstable();
            assert_eq!(woken, [0, other]);
        });
    }
}

#[test]
fn a_concurrent_map_reuses_slots_that_other_threads_wake() {
    explore(2, || {
        let results = block_on(Flux::iter(1..=3).map_ordered(2, remote).collect::<Vec<_>>());
        assert_eq!(results, Ok(vec![1, 2, 3]));
    });
}

#[test]
fn a_merge_hears_inputs_that_other_threads_wake() {
    explore(2, || {
        let merged = Flux::merge_all([1, 2].map(|x| Flux::from_future(remote(x))));
        assert_eq!(block_on(merged.fold(0, |sum, x| sum + x)), Ok(3));
    });
}
