use super::subscription::serve;
use super::{Sleeper, block_on, drain, explore, pull, spawn};
use crate::{Emitter, ErrorKind, Flux, Overflow, SubmissionPublisher, UNBOUNDED};
use futures_util::FutureExt;
use std::sync::Arc;
use std::task::Wake;

/// Submits `items` in turn, and returns those that were accepted.
fn submit(emitter: &Emitter<u8>, items: &[u8]) -> Vec<u8> {
    let accepted = items.iter().filter(|item| match block_on(emitter.submit(**item)) {
        Ok(()) => true,
        Err(refused) => {
            assert!(refused.item == **item && emitter.is_cancelled());
            false
        }
    });
    accepted.copied().collect()
}

#[test]
fn one_slot_carries_items_in_order() {
    explore(3, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let _detached = spawn(move || {
            submit(&emitter, &[1, 2, 3]);
            emitter.finish();
        });
        assert_eq!(drain(flux, 1), (vec![1, 2, 3], Ok(())));
    });
}

#[test]
fn one_slot_serves_two_producers() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        emitter.offer(0).unwrap();
        for (item, emitter) in [(1, emitter.clone()), (2, emitter)] {
            let _detached = spawn(move || {
                submit(&emitter, &[item]);
                emitter.finish();
            });
        }
        let (items, end) = drain(flux, UNBOUNDED);
        assert!(matches!(items[..], [0, 1, 2] | [0, 2, 1]) && end.is_ok());
    });
}

/// Each of the four has a thread of its own, and the subscriber's task has the fifth.
#[test]
fn one_slot_survives_submit_request_cancel_and_close() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let closer = emitter.clone();
        let accepted = spawn(move || submit(&emitter, &[1, 2]));
        let _detached = spawn(move || closer.close());
        let caller = serve(flux, &[|s| s.request(2), |s| s.cancel()]);
        let accepted = accepted();
        assert!(accepted.starts_with(&caller.items));
        assert!(caller.ends.is_empty() || (caller.ends, caller.items) == (vec![Ok(())], accepted));
    });
}

/// With no cancel to end the wait, a lost request or close is a deadlock.
#[test]
fn a_close_delivers_exactly_what_was_accepted() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let closer = emitter.clone();
        let accepted = spawn(move || submit(&emitter, &[1, 2]));
        let _detached = spawn(move || closer.close());
        let caller = serve(flux, &[|s| s.request(2)]);
        assert_eq!((caller.items, caller.ends), (accepted(), vec![Ok(())]));
    });
}

#[test]
fn a_cancel_releases_a_waiting_producer() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let accepted = spawn(move || submit(&emitter, &[1, 2, 3]));
        let caller = serve(flux, &[|s| s.request(1), |s| s.cancel()]);
        let accepted = accepted();
        assert!(accepted.starts_with(&caller.items) && accepted.len() <= caller.items.len() + 1);
    });
}

#[test]
fn a_producer_that_gives_up_passes_its_turn_on() {
    explore(2, || {
        let (emitter, mut flux) = Flux::channel(1, Overflow::Wait);
        emitter.offer(1).unwrap();
        let (quitter, stayer) = (emitter.clone(), emitter.clone());
        let _detached = spawn(move || drop(quitter.reserve().now_or_never()));
        let _detached = spawn(move || submit(&stayer, &[2]));
        assert_eq!([pull(&mut flux, 1), pull(&mut flux, 1)], [Some(Ok(1)), Some(Ok(2))]);
    });
}

#[test]
fn a_lossy_policy_counts_what_it_drops() {
    for overflow in [Overflow::DropOldest, Overflow::DropNewest, Overflow::Fail] {
        explore(3, move || {
            let (emitter, flux) = Flux::channel(1, overflow);
            let kept = spawn(move || {
                let accepted = submit(&emitter, &[1, 2, 3]);
                emitter.close();
                (accepted.len(), emitter.dropped() as usize)
            });
            let ((items, end), (accepted, dropped)) = (drain(flux, UNBOUNDED), kept());
            assert!(items.is_sorted() && items.len() + dropped == accepted);
            assert_eq!(end, if accepted == 3 { Ok(()) } else { Err(ErrorKind::Overflow) });
        });
    }
}

#[test]
fn an_abort_ends_a_reader_in_mid_batch() {
    explore(4, || {
        let (emitter, flux) = Flux::channel(2, Overflow::Wait);
        submit(&emitter, &[1, 2]);
        let _detached = spawn(move || emitter.abort("stop"));
        let (items, end) = drain(flux, UNBOUNDED);
        assert!([1, 2].starts_with(&items) && end == Err(ErrorKind::Other));
    });
}

#[test]
fn a_publisher_goes_on_when_its_slowest_reader_leaves() {
    explore(2, || {
        let publisher = SubmissionPublisher::with_capacity(1);
        let (stayer, leaver) = (publisher.flux(), publisher.flux());
        let _detached = spawn(move || drop(leaver));
        let _detached = spawn(move || {
            submit(&publisher, &[1, 2]);
            publisher.close();
        });
        assert_eq!(drain(stayer, UNBOUNDED), (vec![1, 2], Ok(())));
    });
}

#[test]
fn a_reader_that_joins_a_publisher_gets_the_rest() {
    explore(3, || {
        let publisher = SubmissionPublisher::with_capacity(2);
        let (early, producer) = (publisher.flux(), publisher.clone());
        let _detached = spawn(move || {
            submit(&producer, &[1, 2]);
            producer.close();
        });
        let (items, end) = drain(publisher.flux(), UNBOUNDED);
        assert!([1, 2].ends_with(&items) && end.is_ok());
        assert_eq!(drain(early, UNBOUNDED), (vec![1, 2], Ok(())));
    });
}

#[test]
fn a_run_of_items_wakes_a_producer_that_needs_all_of_its_room() {
    explore(3, || {
        let (emitter, flux) = Flux::channel(2, Overflow::Wait);
        assert_eq!(submit(&emitter, &[1, 2]), [1, 2]);
        let producer = spawn(move || {
            block_on(emitter.reserve_many(2)).unwrap().submit(3).unwrap();
            emitter.close();
        });
        assert_eq!(block_on(flux.collect::<Vec<_>>()).unwrap(), [1, 2, 3]);
        producer();
    });
}

#[test]
fn a_sink_and_a_producer_share_one_slot() {
    explore(2, || {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        assert_eq!(submit(&emitter, &[1]), [1]);
        let sink = emitter.clone();
        let forwarded = spawn(move || block_on(Flux::just(2).fallible().forward(sink)).is_ok());
        let submitted = spawn(move || (submit(&emitter, &[4]), emitter.finish()).0);
        assert_eq!(block_on(flux.fold(0, |sum, x| sum + x)).unwrap(), 7);
        assert_eq!((forwarded(), submitted()), (true, vec![4]));
    });
}

/// The first item comes from a single poll, and the second from a run.
#[test]
fn a_consumer_may_block_until_the_producer_has_used_the_freed_slot() {
    explore(3, || {
        let (emitter, flux) = Flux::channel(2, Overflow::Wait);
        submit(&emitter, &[1, 2]);
        let (third, fourth) = (Arc::<Sleeper>::default(), Arc::<Sleeper>::default());
        let submitted = [(3, third.clone()), (4, fourth.clone())];
        let _detached = spawn(move || {
            for (item, submitted) in submitted {
                submit(&emitter, &[item]);
                submitted.wake();
            }
            emitter.finish();
        });
        let blocking = flux.inspect(|item| match item {
            1 => third.wait(),
            2 => fourth.wait(),
            _ => {}
        });
        assert_eq!(block_on(blocking.collect::<Vec<_>>()).unwrap(), [1, 2, 3, 4]);
    });
}
