use super::{ShuttingDown, Sleeper, Threads, block_on, drain, explore, pull, spawn};
use crate::queue::ring::{RingEnd, ring};
use crate::{ErrorKind, Flux, UNBOUNDED, rt};
use loom::sync::atomic::{AtomicUsize, Ordering};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};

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

/// The executor says that its tasks do not block, so the first item is sent with no fence.
#[test]
fn a_source_may_block_until_the_consumer_replies() {
    explore(2, || {
        let reply = Arc::<Sleeper>::default();
        let awaited = reply.clone();
        let source = Flux::iter([1, 2]).inspect(move |item| {
            if *item == 2 {
                awaited.wait();
            }
        });
        let mut hop = source.run_on(Threads { may_block: false }).boxed();
        assert_eq!(pull(&mut hop, UNBOUNDED), Some(Ok(1)));
        reply.wake();
        assert_eq!(drain(hop, UNBOUNDED), (vec![2], Ok(())));
    });
}

/// The count is relaxed, so only the hop orders the release before the terminal's return.
#[test]
fn a_cancel_waits_for_the_clean_up_of_the_source() {
    for may_block in [false, true] {
        explore(3, move || {
            let releases = Arc::new(AtomicUsize::new(0));
            let count = releases.clone();
            let release = |_| async move {
                futures_lite::future::yield_now().await;
                count.fetch_add(1, Ordering::Relaxed);
            };
            let source = Flux::just(1).chain(Flux::never()).finally_async(ShuttingDown, release);
            let first = source.run_on(Threads { may_block }).take(1).collect::<Vec<_>>();
            assert_eq!(block_on(first).unwrap(), [1]);
            assert_eq!(releases.load(Ordering::Relaxed), 1);
        });
    }
}
