use super::{drain, explore, pull, spawn};
use crate::core::Budget;
use crate::operator::prelude::*;
use crate::{ErrorKind, Flux, Overflow, Share};
use std::task::Waker;

#[test]
fn two_readers_take_turns_to_pump() {
    explore(2, || {
        let hub = Flux::iter([1, 2]).share(Share::default().buffer(1));
        let (first, second) = (hub.flux(), hub.flux());
        let second = spawn(|| drain(second, 1));
        assert_eq!(drain(first, UNBOUNDED), (vec![1, 2], Ok(())));
        assert_eq!(second(), (vec![1, 2], Ok(())));
    });
}

#[test]
fn upstream_wakes_a_reader_other_than_the_one_that_polled_it() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let hub = flux.share(Share::default());
        let (mut stayer, mut leaver) = (hub.flux(), hub.flux());
        let producer = emitter.clone();
        let _detached = spawn(move || producer.offer(1).unwrap());
        let _detached = spawn(move || {
            let cx = &mut Context::from_waker(Waker::noop());
            drop(Budget::full().credit().pull(Pin::new(&mut leaver), cx, 1));
        });
        assert_eq!(pull(&mut stayer, 1), Some(Ok(1)));
    });
}

#[test]
fn a_full_reader_that_leaves_frees_the_rest() {
    explore(3, || {
        let hub = Flux::iter([1, 2]).share(Share::default().buffer(1));
        let (stayer, leaver) = (hub.flux(), hub.flux());
        let _detached = spawn(|| drop(leaver));
        assert_eq!(drain(stayer, UNBOUNDED), (vec![1, 2], Ok(())));
    });
}

#[test]
fn the_last_leaver_races_a_joiner() {
    explore(4, || {
        let hub = Flux::iter([1, 2]).share(Share::default());
        let leaver = hub.flux();
        let _detached = spawn(|| drop(leaver));
        let outcome = drain(hub.flux(), UNBOUNDED);
        assert!(outcome == (vec![1, 2], Ok(())) || outcome == (vec![], Err(ErrorKind::Aborted)));
    });
}

#[test]
fn upstream_is_dropped_when_two_readers_leave_at_once() {
    explore(4, || {
        let (emitter, flux) = Flux::channel::<u8>(1, Overflow::Wait);
        let hub = flux.share(Share::default());
        let (first, second) = (hub.flux(), hub.flux());
        let join = spawn(|| drop(second));
        drop(first);
        join();
        assert!(emitter.is_cancelled());
    });
}

#[test]
fn the_end_races_a_joiner_whose_replay_has_no_gap() {
    explore(2, || {
        let hub = Flux::iter([1, 2]).share(Share::default().buffer(1).replay(2));
        let early = hub.flux();
        let early = spawn(|| drain(early, UNBOUNDED));
        assert_eq!(drain(hub.flux(), UNBOUNDED), (vec![1, 2], Ok(())));
        assert_eq!(early(), (vec![1, 2], Ok(())));
    });
}

#[test]
fn a_joiner_that_makes_the_quorum_wakes_the_others() {
    explore(3, || {
        let hub = Flux::just(1).share(Share::default().start_at(2));
        let early = hub.flux();
        let early = spawn(|| drain(early, UNBOUNDED));
        let _silent = hub.flux();
        assert_eq!(early(), (vec![1], Ok(())));
    });
}

/// The side that pumps gets the whole batch and then stops, so the other must pump for itself.
#[test]
fn a_side_of_a_partition_that_got_nothing_is_woken() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(2, Overflow::Wait);
        let (mut odd, mut even) = flux.partition(|x: &u8| x % 2 == 1);
        let even = spawn(move || pull(&mut even, 1));
        emitter.offer(1).unwrap();
        emitter.offer(2).unwrap();
        assert_eq!((pull(&mut odd, 1), even()), (Some(Ok(1)), Some(Ok(2))));
    });
}

/// Upstream is idle and has seen the demand, so the joiner has no cause to pump. It must get the
/// replay all the same, and the item that races its join exactly once.
#[test]
fn a_reader_joins_a_waiting_hub() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let hub = flux.share(Share::default().replay(2));
        let mut early = hub.flux();
        emitter.offer(1).unwrap();
        assert_eq!(pull(&mut early, UNBOUNDED), Some(Ok(1)));
        let cx = &mut Context::from_waker(Waker::noop());
        assert!(Budget::full().credit().pull(Pin::new(&mut early), cx, UNBOUNDED).is_pending());
        let producer = emitter.clone();
        let early = spawn(move || {
            producer.offer(2).unwrap();
            (pull(&mut early, UNBOUNDED), producer)
        });
        let mut late = hub.flux();
        assert_eq!([pull(&mut late, 1), pull(&mut late, 1)], [Some(Ok(1)), Some(Ok(2))]);
        assert_eq!(early().0, Some(Ok(2)));
    });
}
