//! How a flux ends: producers' handles, groups, and errors.

use crate::common::drained;
use creditflow::testkit::{VirtualTime, at, ms, run, values};
use creditflow::*;
use futures::{FutureExt, SinkExt};
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};

#[test]
fn one_unfinished_producer_makes_the_end_an_error() {
    let ways: [fn(Emitter<u8>, &VirtualTime); 3] = [
        |emitter, _| drop(emitter),
        |emitter, time| {
            drop(rt::spawn(time, async move { (pending::<()>().await, drop(emitter)) }))
        },
        |emitter, _| {
            let runtime = VirtualTime::new();
            let _task = rt::spawn(&runtime, async move { (pending::<()>().await, drop(emitter)) });
            runtime.shut_down();
        },
    ];
    for vanish in ways {
        let (time, (first, flux)) = (VirtualTime::new(), Flux::channel(4, Overflow::Wait));
        let second = first.clone();
        first.offer(1).unwrap();
        second.offer(2).unwrap();
        vanish(second, &time);
        first.finish();
        let mut items = Vec::new();
        let error = time.block_on(flux.fold((), |(), x| items.push(x))).unwrap_err();
        assert_eq!((items, error.kind()), (vec![1, 2], ErrorKind::Aborted));
        assert!(error.to_string().contains("`finish`"), "{error}");
    }
}

#[test]
fn only_a_handle_that_was_just_cloned_from_needs_no_finish() {
    let ended = |also: fn(&Emitter<u8>)| {
        let (template, flux) = Flux::channel(4, Overflow::Wait);
        template.clone().finish();
        also(&template);
        drop(template);
        run(drained(flux)).1
    };
    assert_eq!(ended(|_| {}), None);
    assert_eq!(ended(|template| template.offer(1).unwrap()), Some(ErrorKind::Aborted));
    assert_eq!(ended(|template| drop(template.clone())), Some(ErrorKind::Aborted));
}

#[test]
fn a_handler_that_panics_does_not_end_the_feed() {
    let publisher = SubmissionPublisher::new();
    let ((emitter, channel), subscribed) = (Flux::channel(4, Overflow::Wait), publisher.flux());
    for (state, flux) in [(&emitter, channel), (&*publisher, subscribed)] {
        let handler = state.clone();
        catch_unwind(AssertUnwindSafe(move || {
            handler.offer(1).unwrap();
            resume_unwind(Box::new(()))
        }))
        .unwrap_err();
        state.offer(2).unwrap();
        state.close();
        assert_eq!(values(flux), [1, 2]);
    }
}

#[test]
fn a_sink_that_was_ready_accepts_after_a_flush() {
    let (mut sink, flux) = Flux::channel(1, Overflow::Wait);
    let other = sink.clone();
    run(poll_fn(|cx| sink.poll_ready_unpin(cx))).unwrap();
    run(sink.flush()).unwrap();
    other.offer(1).unwrap();
    sink.start_send_unpin(2).unwrap();
    assert_eq!(other.lag(), 1);
    other.finish();
    let (closed, items) = run(futures::future::join(SinkExt::close(&mut sink), drained(flux)));
    assert_eq!((closed.is_ok(), items), (true, (vec![1, 2], None)));
}

#[test]
fn a_key_opens_a_new_group_after_a_quiet_time() {
    let events = at([(0, 1), (5, 2), (500, 3), (505, 4)]);
    let sessions = events.group_by(
        9,
        |_| (),
        |(), group| group.timeout(ms(100)).on_error_resume(|_| Flux::empty()),
    );
    assert_eq!(values(sessions), [1, 2, 3, 4]);
}

#[test]
fn a_group_that_ends_frees_its_place() {
    let all = Vec::from_iter(0..100);
    assert_eq!(values(Flux::iter(0..100).group_by(10, |x| *x, |_, group| group.take(1))), all);
    let busy = |_, group: Flux<Reader<u32>>| group.then(|x| sleep(ms(5)).map(move |()| x)).take(1);
    assert_eq!(values(Flux::iter(0..100).group_by(10, |x| *x, busy)).len(), 100);
    let time = VirtualTime::new();
    let away =
        Flux::iter(0..100).group_by(2, |x| x % 5, |_, group| group.run_on(time.clone()).take(1));
    assert_eq!(time.block_on(away.count()).unwrap(), 100);
}

#[test]
fn unread_items_open_the_next_group_in_order() {
    let pairs =
        Flux::iter(0..1000).group_by(1, |_| (), |(), group| group.take(2).chunks(9).delay(ms(1)));
    assert_eq!(values(pairs), Vec::from_iter((0..500).map(|x| vec![2 * x, 2 * x + 1])));
}

#[test]
fn a_group_that_reads_nothing_drops_one_item() {
    let meter = Meter::new();
    let ignored = Flux::iter(0..10).group_by(2, |x| x % 2, |key, _| Flux::just(key));
    assert_eq!((values(ignored.meter(&meter)).len(), meter.read().dropped), (10, 10));
}

#[test]
fn a_cache_drops_its_source_with_the_value() {
    let witness = Arc::new(());
    let held = witness.clone();
    let cached = Mono::timer(ms(5)).map(|()| 7).finally(move |_| drop(held)).cache();
    assert_eq!((run(cached.mono()).unwrap(), Arc::strong_count(&witness)), (Some(7), 1));
}

#[test]
fn a_variable_set_just_upstream_is_seen() {
    let level = Var::new(0);
    let both = Flux::iter(1..=2).inspect(|x| level.set(*x)).with_latest_from(level.flux());
    assert_eq!(values(both), [(1, 1), (2, 2)]);
}

#[test]
fn a_drop_that_panics_ends_one_source_of_a_dispatcher() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }
    let ((dispatcher, running), (log, events)) = (Dispatcher::new(), mpsc::channel());
    let (in_handler, in_source) = (Bomb, Bomb);
    dispatcher.register(Flux::just(()), move |_| _ = &in_handler);
    dispatcher.register(Flux::just(()).inspect(move |_| _ = &in_source), drop);
    dispatcher
        .register(Flux::interval(ms(10)).take(3), move |tick| log.send(tick.unwrap()).unwrap());
    dispatcher.close();
    run(running);
    assert_eq!(Vec::from_iter(events), [0, 1, 2]);
}

#[test]
fn an_error_with_a_clone_keeps_its_cause_under_a_new_kind() {
    let original = Error::new(std::fmt::Error);
    let timeout = Error::with_kind(ErrorKind::Timeout, original.clone());
    assert_eq!(
        (timeout.kind(), timeout.downcast_ref()),
        (ErrorKind::Timeout, Some(&std::fmt::Error))
    );
    let timeout = timeout.downcast::<std::fmt::Error>().unwrap_err();
    drop(original);
    assert_eq!(timeout.downcast().ok(), Some(std::fmt::Error));
}

#[test]
fn a_panic_that_an_inner_stream_swallows_is_no_clean_end() {
    use futures::{FutureExt, StreamExt};
    let through = |items: Items<_, _, _>| {
        std::panic::AssertUnwindSafe(items).catch_unwind().filter_map(|item| async { item.ok() })
    };
    let chain = Flux::iter(0..5).inspect(|x| assert_ne!(*x, 3)).via_stream(through);
    let outcome = testkit::run(std::panic::AssertUnwindSafe(chain.count()).catch_unwind());
    assert!(outcome.is_err());
}
