//! Channels, publishers, hubs, variables, the dispatcher and the graceful stop, on every backend.

mod common;

use common::{DEADLINE, drained, on_each, subscriber};
use creditflow::testkit::{Script, VirtualTime, ms, outcome, run, values};
use creditflow::*;
use futures::channel::oneshot;
use futures::future::{join, join_all};
use futures::{FutureExt, SinkExt};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex, mpsc};

#[test]
fn a_stalled_subscriber_lets_exactly_257_submits_return() {
    let publisher = SubmissionPublisher::new();
    let ((took, has_taken), (resume, stall)) = (mpsc::channel(), mpsc::channel::<()>());
    let on_next = move |_: u32, _: &dyn Subscription| _ = (took.send(()), stall.recv());
    publisher.subscribe(subscriber(u64::MAX, on_next, drop));
    rt::block_on(publisher.submit(0)).unwrap();
    has_taken.recv_timeout(DEADLINE).unwrap();
    let returned =
        1 + (1..1000).take_while(|x| publisher.submit(*x).now_or_never().is_some()).count();
    assert_eq!((returned, publisher.lag()), (257, 256));
    drop(resume);
}

#[test]
fn one_item_taken_wakes_a_waiting_producer() {
    let time = VirtualTime::new();
    let (emitter, mut flux) = Flux::channel(256, Overflow::Wait);
    let sent = Arc::new(AtomicUsize::new(0));
    let count = sent.clone();
    let _producer = rt::spawn(&time, async move {
        while emitter.submit(()).await.is_ok() {
            count.fetch_add(1, Ordering::Relaxed);
        }
    });
    time.block_on(flux.next());
    time.run_for(ms(1));
    assert_eq!(sent.load(Ordering::Relaxed), 257);
}

#[test]
fn one_slot_between_two_threads_loses_nothing() {
    on_each(|executor| async move {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let producer = rt::spawn(&executor, async move {
            for x in 0..100_000 {
                emitter.submit(x).await.unwrap();
            }
            emitter.finish();
        });
        assert_eq!(drained(flux).await, ((0..100_000).collect(), None));
        producer.await.unwrap();
    });
}

#[test]
fn a_send_that_races_a_timer_is_delivered_or_handed_back() {
    on_each(|_| async {
        let (emitter, flux) = Flux::channel(1, Overflow::Wait);
        let sending = async {
            let mut handed_back = Vec::new();
            for x in 0..10 {
                if x % 2 == 0 {
                    handed_back.extend(
                        emitter.submit_timeout(x, ms(10)).await.err().map(|error| error.item),
                    );
                } else if let Ok(permit) = timeout(ms(10), emitter.reserve()).await {
                    permit.unwrap().submit(x).unwrap();
                } else {
                    handed_back.push(x);
                }
            }
            emitter.close();
            handed_back
        };
        let (handed_back, (mut all, _)) = join(sending, drained(flux.delay_each(ms(25)))).await;
        all.extend(handed_back);
        all.sort();
        assert_eq!(all, (0..10).collect::<Vec<_>>());
    });
}

#[test]
fn a_submit_reaches_all_readers_or_none() {
    let publisher = SubmissionPublisher::with_capacity(1);
    assert_eq!(publisher.offer(0).unwrap_err().reason, Refusal::NoConsumer);
    let (mut fast, slow) = (publisher.flux(), publisher.flux());
    publisher.offer(1).unwrap();
    run(fast.next());
    assert!(publisher.submit(2).now_or_never().is_none());
    assert_eq!(
        run(publisher.submit_timeout(3, ms(1))),
        Err(SubmitError { item: 3, reason: Refusal::Full })
    );
    publisher.close();
    assert_eq!((values(fast), values(slow)), (vec![], vec![1]));
    assert_eq!(publisher.offer(4).unwrap_err().reason, Refusal::Closed);
}

#[test]
fn a_graceful_stop_writes_every_accepted_item() {
    on_each(|executor| async move {
        let (emitter, inbox) = Flux::channel(64, Overflow::Wait);
        let (stop, stopped) = oneshot::channel::<()>();
        let producer = rt::spawn(&executor, async move {
            let (mut accepted, mut stop) = (0, Some(stop));
            while emitter.submit(accepted).await.is_ok() {
                accepted += 1;
                stop.take_if(|_| accepted == 215);
            }
            accepted
        });
        let calls = inbox
            .map_ordered(16, |x| sleep(ms(1)).map(move |()| x))
            .with_window(8)
            .run_on(executor);
        let batches = calls.chunks_timeout(50, DEADLINE).stop_on(stopped, DEADLINE);
        let (written, end) = drained(batches.delay_each(ms(2))).await;
        assert_eq!((written.concat(), end), ((0..producer.await.unwrap()).collect(), None));
    });
}

#[test]
fn a_stop_that_runs_out_of_time_counts_what_it_abandons() {
    let time = VirtualTime::new();
    let (emitter, inbox) = Flux::channel(64, Overflow::Wait);
    (0..64).try_for_each(|x| emitter.offer(x)).unwrap();
    let calls = inbox.map_ordered(4, |x| sleep(ms(10)).map(move |()| x)).run_on(time.clone());
    let mut written = 0;
    let writing =
        calls.chunks(5).stop_on(sleep(ms(5)), ms(30)).fold((), |(), batch| written += batch.len());
    let error = time.block_on(writing).unwrap_err();
    assert_eq!((written, error.kind()), (10, ErrorKind::Timeout));
    assert_eq!(error.downcast_ref(), Some(&Abandoned { items: 54 }));
}

#[test]
fn the_bound_is_not_per_handle() {
    let (emitter, _flux) = Flux::channel(16, Overflow::Wait);
    assert_eq!(
        (0..10_000).filter(|x| emitter.clone().send(*x).now_or_never().is_some()).count(),
        16
    );
}

#[test]
fn each_policy_does_what_it_says() {
    for (overflow, items, dropped, end) in [
        (Overflow::Wait, [0, 1], 0, None),
        (Overflow::DropOldest, [3, 4], 3, None),
        (Overflow::DropNewest, [0, 1], 3, None),
        (Overflow::Fail, [0, 1], 0, Some(ErrorKind::Overflow)),
    ] {
        let (emitter, flux) = Flux::channel(2, overflow);
        let refused = (0..5).filter(|x| emitter.offer(*x).is_err()).count() as u64;
        emitter.close();
        assert_eq!(
            (run(drained(flux)), emitter.dropped(), refused),
            ((items.to_vec(), end), dropped, 3 - dropped)
        );
    }
}

#[test]
fn a_channel_completes_only_when_told() {
    let ended = |end: fn(Emitter<u8>)| {
        let (emitter, flux) = Flux::channel(2, Overflow::Wait);
        emitter.offer(1).unwrap();
        emitter.clone().finish();
        end(emitter);
        run(drained(flux))
    };
    assert_eq!(ended(|emitter| emitter.close()), (vec![1], None));
    assert_eq!(ended(Emitter::finish), (vec![1], None));
    assert_eq!(ended(|emitter| emitter.clone().finish()), (vec![1], Some(ErrorKind::Aborted)));
    assert_eq!(ended(drop), (vec![1], Some(ErrorKind::Aborted)));
    assert_eq!(ended(|emitter| emitter.fail("no")), (vec![1], Some(ErrorKind::Other)));
    assert_eq!(ended(|emitter| emitter.abort("no")), (vec![], Some(ErrorKind::Other)));
    let crash = |emitter: Emitter<u8>| {
        let doomed = emitter.clone();
        let crashing = move || {
            let _held = doomed;
            std::panic::resume_unwind(Box::new("crashed"))
        };
        std::thread::spawn(crashing).join().unwrap_err();
        emitter.finish();
    };
    assert_eq!(ended(crash), (vec![1], Some(ErrorKind::Aborted)));
}

#[test]
fn waiting_producers_take_turns() {
    let time = VirtualTime::new();
    let (emitter, flux) = Flux::channel(4, Overflow::Wait);
    let producer = |id| {
        rt::spawn(&time, Flux::iter(std::iter::repeat(id)).fallible().forward(emitter.clone()))
    };
    let _producers = [0, 1, 2].map(producer);
    let (seen, _) = time.block_on(drained(flux.take(300)));
    assert!((0..3).all(|id| seen.iter().filter(|seen| **seen == id).count() >= 50), "{seen:?}");
}

#[test]
fn a_producer_sees_the_demand() {
    let (emitter, flux) = Flux::channel(16, Overflow::Wait);
    testkit::Verifier::new(flux)
        .then(|| assert_eq!(emitter.demand(), 0))
        .request(5)
        .then(|| emitter.offer(1).unwrap())
        .expect_next(1)
        .then(|| assert_eq!(emitter.demand(), 4))
        .cancel();
    assert!(emitter.is_cancelled());
}

#[test]
fn a_callback_guard_may_join_a_blocked_producer() {
    struct Join(Option<std::thread::JoinHandle<()>>);
    impl Drop for Join {
        fn drop(&mut self) {
            self.0.take().unwrap().join().unwrap();
        }
    }
    on_each(|_| async {
        let ticks = Flux::from_callback(1, Overflow::Wait, |emitter| {
            Join(Some(std::thread::spawn(move || while emitter.submit_blocking(1).is_ok() {})))
        });
        assert_eq!(ticks.take(5).count().await.unwrap(), 5);
    });
}

#[test]
fn a_joiner_that_races_the_last_leaver_or_the_end_gets_one_terminal_signal() {
    for backend in common::backends() {
        common::within_deadline(backend.name.into(), move || {
            let (hubs, inbox) = mpsc::channel::<Hub<u32>>();
            let start = Arc::new(Barrier::new(2));
            let go = start.clone();
            let joiner = std::thread::spawn(move || {
                (backend.block_on)(Box::pin(async {
                    for hub in inbox {
                        go.wait();
                        let mut flux = hub.flux();
                        let (items, end) = drained(flux.by_ref()).await;
                        assert!(
                            items.is_sorted() && matches!(end, None | Some(ErrorKind::Aborted))
                        );
                        assert!(flux.next().await.is_none());
                    }
                }));
            });
            for round in 0..10_000 {
                let hub = Flux::iter(0..4).share(Share::default().buffer(1));
                let first = hub.flux().take(if round % 2 == 0 { 1 } else { 9 });
                hubs.send(hub).unwrap();
                start.wait();
                assert_eq!(rt::block_on(drained(first)).1, None);
            }
            drop(hubs);
            joiner.join().unwrap();
        });
    }
}

#[test]
fn a_subscriber_that_cancels_frees_a_waiting_submit() {
    struct Idle(Option<oneshot::Sender<Arc<dyn Subscription>>>);
    impl Subscriber<u32> for Idle {
        fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
            let _ = self.0.take().unwrap().send(subscription);
        }
        fn on_next(&mut self, _: u32) {
            panic!("nothing was requested");
        }
        fn on_error(&mut self, _: Error) {}
        fn on_complete(&mut self) {}
    }
    on_each(|executor| async move {
        let publisher = SubmissionPublisher::with_capacity(2).with_executor(executor);
        let (subscribed, subscription) = oneshot::channel();
        publisher.subscribe(Box::new(Idle(Some(subscribed))));
        let other = publisher.flux();
        (0..2).try_for_each(|x| publisher.offer(x)).unwrap();
        let mut waiting = Box::pin(publisher.submit(2));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(publisher.flux());
        assert_eq!((publisher.subscriber_count(), publisher.lag(), publisher.demand()), (2, 2, 0));
        subscription.await.unwrap().cancel();
        let (_, received) =
            join(waiting.map(|sent| (sent.unwrap(), publisher.close())), drained(other)).await;
        assert_eq!(received, (vec![0, 1, 2], None));
    });
}

#[test]
fn close_hands_a_waiting_item_back_and_late_readers_get_the_end() {
    let publisher = SubmissionPublisher::with_capacity(1);
    let early = publisher.flux();
    publisher.offer(0).unwrap();
    let (refused, ()) = run(join(publisher.submit(1), async { publisher.fail("down") }));
    assert_eq!(refused, Err(SubmitError { item: 1, reason: Refusal::Closed }));
    assert_eq!(run(drained(early)), (vec![0], Some(ErrorKind::Other)));
    assert_eq!(
        outcome(publisher.flux()).1.unwrap_err().to_string(),
        publisher.error().unwrap().to_string()
    );
}

#[test]
fn a_callback_may_emit_subscribe_and_cancel() {
    on_each(|executor| async move {
        let publisher = SubmissionPublisher::new().with_executor(executor);
        let (inside, (done, late)) = (publisher.clone(), oneshot::channel());
        let (mut done, mut seen) = (Some(done), Vec::new());
        let on_next = move |x: u32, subscription: &dyn Subscription| {
            seen.push(x);
            if x < 1000 {
                subscription.request(1);
            } else {
                let _ = done.take().unwrap().send((seen.clone(), inside.flux()));
                subscription.cancel();
            }
            inside.offer(x + 1).unwrap();
        };
        publisher.subscribe(subscriber(1, on_next, |_| panic!("it was cancelled")));
        publisher.offer(0).unwrap();
        let (seen, late) = late.await.unwrap();
        assert_eq!((seen, late.first().await.unwrap()), ((0..=1000).collect(), Some(1001)));
    });
}

#[test]
fn readers_of_any_speed_get_everything_and_a_late_one_no_gap() {
    async fn scenario(unit: std::time::Duration) {
        let hub = Flux::iter(0..1000).share(Share::default().buffer(16).replay(10));
        let (joined, late) = oneshot::channel();
        let (mut joined, inside) = (Some(joined), hub.clone());
        let reader = |pace| hub.flux().delay_each(unit * pace).boxed();
        let slowest = reader(20).inspect(move |x| {
            _ = joined.take_if(|_| *x == 500).map(|to| to.send(inside.flux()).is_ok())
        });
        let readers = [reader(1), reader(5), slowest.boxed()].map(drained);
        let (all, (late, _)) =
            join(join_all(readers), async { drained(late.await.unwrap()).await }).await;
        assert!(all.iter().all(|reader| *reader == ((0..1000).collect(), None)));
        assert!(
            (491..=507).contains(&late[0]) && late == (late[0]..1000).collect::<Vec<_>>(),
            "{late:?}"
        );
    }
    run(scenario(ms(1)));
    on_each(|_| scenario(std::time::Duration::from_micros(1)));
}

#[test]
fn a_hub_gives_its_backlog_before_the_error() {
    on_each(|executor| async move {
        let failing = Flux::iter(1..=3)
            .fallible()
            .chain(Flux::error(Error::new("no")))
            .run_on(executor.clone());
        let hub = failing.share(Share::default().start_at(2).executor(executor));
        let (pull, push) = (hub.flux(), Flux::from_publisher(hub.clone()));
        let expected = (vec![1, 2, 3], Some(ErrorKind::Other));
        assert_eq!(join(drained(pull), drained(push)).await, (expected.clone(), expected));
    });
}

#[test]
fn a_reader_that_stops_polling_leaves_the_others_their_wake() {
    let (time, source) = (VirtualTime::new(), Script::<u8>::new());
    let hub = source.flux().share(Share::default());
    let waiting = rt::spawn(&time, hub.mono());
    time.run_for(ms(1));
    let mut stopped = hub.flux();
    assert!(stopped.next().now_or_never().is_none());
    source.push(7);
    assert_eq!(time.block_on(waiting).unwrap().unwrap(), Some(7));
    drop(stopped);
    assert!(source.is_cancelled());
}

#[test]
fn a_derived_value_never_mixes_old_and_new() {
    let x = Var::new(0_i64);
    let zero = x.map(|x| x * 2).combine(&x.map(|x| -x * 2), |a, b| a + b);
    let seen = zero.flux();
    let writer = std::thread::spawn(move || (1..=20_000).for_each(|value| x.set(value)));
    assert!(rt::block_on(seen.all(|sum| sum == 0)).unwrap());
    writer.join().unwrap();
}

#[test]
fn a_dispatcher_is_fair_and_outlives_a_bad_source() {
    let (dispatcher, running) = Dispatcher::new();
    let log = Arc::new(Mutex::new(Vec::new()));
    let handler = |name: char| {
        let (log, dispatcher) = (log.clone(), dispatcher.clone());
        move |event: Result<u32, Error>| {
            log.lock().unwrap().push((name, event.as_ref().err().map(Error::kind)));
            if name == 'a' && event.is_ok_and(|x| x == 100) {
                dispatcher.stop();
            }
        }
    };
    let crash = |_| std::panic::resume_unwind(Box::new("crashed"));
    let a = dispatcher.register(Flux::iter(0..), handler('a'));
    dispatcher.register(Flux::iter(0..), handler('b'));
    let crashed = dispatcher.register(Flux::iter(0..).map(crash), handler('c'));
    dispatcher.register(Flux::iter(0..), handler('d')).remove();
    dispatcher.register(Flux::iter(0..), move |_: Result<u32, _>| _ = crash(0));
    assert!(a.is_active());
    run(running);
    let log = log.lock().unwrap();
    let count = |name| log.iter().filter(|event| event.0 == name).count();
    assert!(
        count('a') == 101 && (90..=101).contains(&count('b')) && count('d') == 0,
        "{}",
        count('b')
    );
    assert!(log.contains(&('c', Some(ErrorKind::Panic))) && !crashed.is_active() && !a.is_active());
}

#[test]
fn an_idle_source_can_be_removed_while_the_dispatcher_runs() {
    let (time, source) = (VirtualTime::new(), Script::<u8>::new());
    let (dispatcher, running) = Dispatcher::new();
    let running = rt::spawn(&time, running);
    let registration = dispatcher.register(source.flux(), drop);
    time.run_for(ms(1));
    registration.remove();
    drop(dispatcher);
    time.block_on(running).unwrap();
    assert!(source.is_cancelled());
}

#[test]
fn a_sink_whose_send_was_given_up_keeps_no_slot() {
    let (emitter, mut flux) = Flux::channel(1, Overflow::Wait);
    let mut sink = emitter.clone();
    emitter.offer(1).unwrap();
    assert!(sink.send(2).now_or_never().is_none());
    let (sent, items) = run(join(emitter.submit(3), drained(flux.by_ref().take(2))));
    assert_eq!((sent, items.0, emitter.offer(4)), (Ok(()), vec![1, 3], Ok(())));
}

#[test]
fn a_sink_is_not_starved_by_a_producer_that_submits() {
    let time = VirtualTime::new();
    let (emitter, flux) = Flux::channel(1, Overflow::Wait);
    let _sink =
        rt::spawn(&time, Flux::iter(std::iter::repeat(1)).fallible().forward(emitter.clone()));
    let _other = rt::spawn(&time, async move { while emitter.submit(0).await.is_ok() {} });
    let from_sink = time.block_on(flux.take(100).fold(0, |sum, x| sum + x)).unwrap();
    assert!((40..=60).contains(&from_sink), "{from_sink}");
}

#[test]
fn a_graceful_stop_completes_when_a_publisher_drops_its_subscriber_on_cancel() {
    #[derive(Clone, Default)]
    struct Tidy(Arc<Mutex<Option<Box<dyn Subscriber<u8> + Send>>>>);
    impl Subscription for Tidy {
        fn request(&self, _: u64) {}
        fn cancel(&self) {
            self.0.lock().unwrap().take();
        }
    }
    impl Publisher<u8> for Tidy {
        fn subscribe(&self, mut subscriber: Box<dyn Subscriber<u8> + Send>) {
            subscriber.on_subscribe(Arc::new(self.clone()));
            *self.0.lock().unwrap() = Some(subscriber);
        }
    }
    assert_eq!(
        run(drained(Flux::from_publisher(Tidy::default()).stop_on(sleep(ms(5)), ms(100)))),
        (vec![], None)
    );
}

#[test]
fn a_graceful_stop_passes_through_sharing() {
    let inbox = || {
        let (emitter, flux) = Flux::channel(1000, Overflow::Wait);
        (0..1000).try_for_each(|x| emitter.offer(x)).unwrap();
        flux.finally(|_| drop(emitter))
    };
    let (even, odd) = inbox().partition(|x| x % 2 == 0);
    let (one, two) = (inbox().share(Share::default()), inbox().share(Share::default()));
    let both = Flux::merge_all([two.flux(), two.flux()]);
    for (chain, expected) in
        [(even.merge(odd).boxed(), 1000), (one.flux().boxed(), 1000), (both.boxed(), 2000)]
    {
        assert_eq!(
            run(chain.delay_each(ms(1)).stop_on(sleep(ms(20)), ms(9000)).count()).unwrap(),
            expected
        );
    }
}

#[test]
fn one_reader_can_stop_gracefully_while_another_reads_on() {
    let hub = Flux::interval(ms(10)).share(Share::default());
    let (stopping, staying) = (hub.flux().stop_on(sleep(ms(25)), ms(1)), hub.flux().take(5));
    assert_eq!(
        run(join(drained(stopping), drained(staying))),
        ((vec![0, 1], None), (vec![0, 1, 2, 3, 4], None))
    );
}
