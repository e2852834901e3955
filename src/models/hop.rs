use super::{ShuttingDown, Threads, block_on, drain, explore, pull, spawn};
use crate::engine::ring::ring;
use crate::{ErrorKind, Flux, UNBOUNDED, rt};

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

#[test]
fn a_ring_keeps_its_order_as_it_grows() {
    explore(3, || {
        let (mut tx, mut rx) = ring(1);
        let join = spawn(move || (1..=4).for_each(|item| tx.push(item)));
        let mut items: Vec<_> = (0..2).filter_map(|_| rx.pop()).collect();
        join();
        items.extend(std::iter::from_fn(|| rx.pop()));
        assert_eq!(items, [1, 2, 3, 4]);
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
