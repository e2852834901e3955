use super::{ShuttingDown, Threads, block_on, drain, explore, pull, spawn};
use crate::queue::ring::{RingEnd, ring};
use crate::{ErrorKind, Flux, UNBOUNDED, rt};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

#[test]
fn items_and_the_end_cross_a_window_of_one() {
    explore(2, || {
        let hop = Flux::iter([1, 2]).with_window(1).run_on(Threads { may_block: false });
        assert_eq!(drain(hop.boxed(), UNBOUNDED), (vec![1, 2], Ok(())));
    });
}

#[test]
fn new_demand_wakes_the_producer() {
    explore(2, || {
        let hop = Flux::iter([1, 2]).with_window(4).run_on(Threads { may_block: true });
        assert_eq!(drain(hop.boxed(), 1), (vec![1, 2], Ok(())));
    });
}

/// No end follows the item, so only its own wake-up delivers it, and only the cancel ends the task.
#[test]
fn a_lone_item_arrives_and_a_cancel_reaches_an_idle_source() {
    for may_block in [false, true] {
        explore(3, move || {
            let hop = Flux::just(1).chain(Flux::never()).run_on(Threads { may_block });
            assert_eq!(pull(&mut hop.boxed(), UNBOUNDED), Some(Ok(1)));
        });
    }
}

#[test]
fn a_shutdown_comes_after_the_items() {
    explore(3, || {
        let hop = Flux::just(1).chain(Flux::never()).run_on(ShuttingDown);
        assert_eq!(drain(hop.boxed(), UNBOUNDED), (vec![1], Err(ErrorKind::Aborted)));
    });
}

/// No end follows, so a reader that sleeps on a ring that has been left behind is a deadlock.
#[test]
fn a_ring_keeps_its_order_and_its_wake_ups_as_it_grows() {
    explore(3, || {
        let ((mut tx, mut rx), ending) = (ring(1), Arc::new(RingEnd::<()>::new()));
        let bell = ending.clone();
        let join = spawn(move || {
            for item in 1..=2 {
                tx.make_room(1);
                tx.lend().push(item);
                bell.reader.notify();
            }
            tx
        });
        let mut next = |cx: &mut Context<'_>| {
            let item =
                rx.pop().or_else(|| ending.poll(&mut rx, cx).is_pending().then(|| rx.pop())?);
            item.map_or(Poll::Pending, Poll::Ready)
        };
        assert_eq!([(); 2].map(|()| block_on(poll_fn(&mut next))), [1, 2]);
        join();
    });
}

#[test]
fn a_run_crosses_too() {
    explore(2, || {
        let hop = Flux::iter([1, 2, 3]).with_window(8).run_on(Threads { may_block: false });
        assert_eq!(block_on(hop.collect::<Vec<_>>()).ok(), Some(vec![1, 2, 3]));
    });
}

#[test]
fn spawned_work_answers_or_is_cancelled() {
    const THREADS: Threads = Threads { may_block: false };
    explore(4, || assert_eq!(block_on(rt::spawn(&THREADS, async { 1 })).ok(), Some(1)));
    explore(4, || drop(rt::spawn(&THREADS, std::future::pending::<()>())));
    explore(4, || {
        let lost = block_on(rt::spawn(&ShuttingDown, std::future::pending::<()>()));
        assert_eq!(lost.map_err(|error| error.kind()), Err(ErrorKind::Aborted));
    });
}
