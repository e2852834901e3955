//! Faults that users have met in other stream libraries, each with the right result.

mod common;

use creditflow::testkit::*;
use creditflow::*;
use futures::StreamExt;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

/// Two awaits and a deadline: it times out if it is left unpolled in between.
async fn call(x: u64) -> bool {
    timeout(ms(100), async { (sleep(ms(x)).await, sleep(ms(10)).await) }).await.is_ok()
}

#[test]
fn calls_keep_running_under_a_slow_consumer() {
    let time = VirtualTime::new();
    let calls = || Flux::iter(1..=10).map_ordered(5, call).fallible::<Error>();
    for chain in [
        calls().boxed(),
        Flux::iter(1..=10).map_unordered(5, call).fallible().boxed(),
        calls().chunks(2).flat_map_iter(|pair| pair).boxed(),
        calls().chunks_timeout(3, ms(5)).flat_map_iter(|some| some).boxed(),
        calls().run_on(time.clone()).boxed(),
    ] {
        let in_time = chain.try_fold(0, |count, ok| async move {
            Ok((sleep(ms(500)).await, count + u32::from(ok)).1)
        });
        assert_eq!(time.block_on(in_time).unwrap(), 10);
    }
}

#[test]
fn calls_and_their_consumer_can_share_a_fair_mutex() {
    let mutex = tokio::sync::Mutex::new(());
    let locked = |_| async {
        let _guard = mutex.lock().await;
        sleep(ms(1)).await;
    };
    let side = || Flux::iter(0..2).then(locked);
    for chain in [
        Flux::iter(0..4).map_ordered(2, locked).boxed(),
        Flux::iter(0..4).map_unordered(2, locked).boxed(),
        side().merge(side()).boxed(),
        Flux::merge_all([side(), side()]).boxed(),
        Flux::iter(0..4).flat_map_unordered(2, |x| Mono::from_future(locked(x))).boxed(),
        Flux::iter(0..4).flat_map_ordered(2, |x| Mono::from_future(locked(x))).boxed(),
    ] {
        assert_eq!(run(chain.then(|()| locked(0)).count()), Ok(4));
    }
}

#[test]
fn a_ticker_inside_nested_flattens_is_woken() {
    for depth in 1..=3 {
        let nested = (0..depth).fold(Flux::interval(ms(500)).boxed(), |inner, _| {
            let mut inner = Some(inner);
            Flux::just(()).flat_map_unordered(2, move |()| inner.take().unwrap()).boxed()
        });
        assert_eq!(
            timeline(nested.take(5)),
            [(500, 0), (1000, 1), (1500, 2), (2000, 3), (2500, 4)]
        );
    }
}

#[test]
fn switch_map_carries_unmet_demand_to_the_new_inner() {
    let outer = Script::<u32>::new();
    let inner =
        |first| Flux::iter(first..).take(if first == 0 { 2 } else { 100 }).chain(Flux::never());
    Verifier::new(outer.flux().switch_map(inner))
        .request(5)
        .then(|| outer.push(0))
        .expect_items([0, 1])
        .then(|| outer.push(100))
        .request(3)
        .expect_items(100..106)
        .expect_silence(ms(100));
}

#[test]
fn debounce_flushes_the_last_value_and_holds_it_for_credit() {
    let burst = || at((1..=100).map(|x| (x, x))).debounce(ms(50));
    assert_eq!(timeline(burst()), [(100, 100)]);
    let early = at([(0, 0)].into_iter().chain((1..=100).map(|x| (60 + x, x)))).debounce(ms(50));
    Verifier::new(early)
        .request(1)
        .expect_next(0)
        .expect_silence(ms(1000))
        .request(1)
        .expect_next(100)
        .expect_complete();
}

#[test]
fn a_due_batch_waits_for_credit() {
    let source = Script::<u32>::new();
    source.extend(0..100);
    source.complete();
    let batches = (0..10).map(|batch| (batch * 10..batch * 10 + 10).collect::<Vec<_>>());
    Verifier::new(source.flux().chunks_timeout(10, ms(50)))
        .expect_silence(ms(10_000))
        .request(1)
        .expect_items(batches.clone().take(1))
        .expect_silence(ms(10_000))
        .then(|| assert!(source.emitted() <= 20))
        .request(9)
        .expect_items(batches.skip(1))
        .expect_complete();
}

#[test]
fn an_interval_skips_the_ticks_of_a_stall() {
    let stalling = Flux::interval(ms(10)).timestamp().then(|(at, tick)| async move {
        sleep(ms(if tick == 0 { 1000 } else { 0 })).await;
        at
    });
    let gaps = values(stalling.take(4).pairwise().map(|(a, b)| b - a));
    assert_eq!(gaps, [ms(1000), ms(10), ms(10)]);
}

#[test]
fn too_many_groups_is_a_prompt_error_that_names_the_limit() {
    let (items, end) = outcome(Flux::iter(0..500).group_by(128, |x| *x, |_, group| group));
    let error = end.unwrap_err();
    assert_eq!((items.len(), error.kind()), (128, ErrorKind::Overflow));
    assert!(error.to_string().contains("`max_groups` (128)"), "{error}");
}

#[test]
fn a_group_that_ends_early_does_not_stall_the_rest() {
    let mut all = values(Flux::iter(0..10_000).group_by(3, |x| x % 3, |_, group| group.take(2)));
    all.sort();
    assert_eq!(all, Vec::from_iter(0..10_000));

    // The changelog's recipe for the first items of each key.
    let mut firsts = values(Flux::iter(0..10_000).group_by(
        3,
        |x| x % 3,
        |_, group| group.enumerate().filter_map(|(index, item)| (index < 2).then_some(item)),
    ));
    firsts.sort();
    assert_eq!(firsts, [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_dropped_window_is_passed_over() {
    let firsts = Flux::iter(0..400).window(10).try_then(|window| window.first());
    assert_eq!(values(firsts), (0..40).map(|x| Some(x * 10)).collect::<Vec<_>>());
}

#[test]
fn a_window_can_be_read_late_and_after_the_outer_is_gone() {
    for (take, expected) in [(usize::MAX, 10), (3, 3)] {
        let source = Script::<u32>::new();
        source.extend(0..100);
        source.complete();
        let mut late = source.flux().window(10).take(take).boxed();
        let mut read = Vec::new();
        run(async {
            while let Some(window) = late.next().await {
                sleep(ms(100)).await;
                read.push(window.unwrap().collect::<Vec<_>>().await.unwrap());
            }
        });
        assert_eq!(
            read,
            (0..expected).map(|x| (x * 10..x * 10 + 10).collect::<Vec<_>>()).collect::<Vec<_>>()
        );
        assert_eq!((source.emitted(), source.is_cancelled()), (read.len() * 10, take == 3));
    }
}

#[test]
fn map_by_key_keeps_order_and_its_slots_busy() {
    /// Counts how many keys are alive.
    #[derive(Hash, PartialEq, Eq, Clone)]
    struct Key(u32, std::rc::Rc<()>);

    let (time, keys, most_keys) = (VirtualTime::new(), std::rc::Rc::new(()), Cell::new(0));
    let last = RefCell::new(HashMap::new());
    let events = Flux::iter(0..10_000).map_by_key(
        8,
        |x| Key(x / 10, keys.clone()),
        |x| {
            most_keys.set(most_keys.get().max(std::rc::Rc::strong_count(&keys)));
            let last = &last;
            async move {
                sleep(ms(1)).await;
                assert_eq!(last.borrow_mut().insert(x / 10, x), (x % 10 > 0).then(|| x - 1));
            }
        },
    );
    assert_eq!(time.block_on(events.count()), Ok(10_000));
    let busy_slots = 10_000.0 / time.elapsed().as_millis() as f64;
    assert!(busy_slots >= 7.5, "{busy_slots}");
    assert!(most_keys.get() < 100, "{} keys were kept", most_keys.get());
}

#[test]
fn failing_inners_give_one_error_and_no_completion() {
    for failing in [vec![2], vec![1, 2]] {
        let inner = |x: u8| {
            let fails = failing.contains(&x);
            Mono::timer(ms(10)).fallible().try_map(move |()| if fails { Err(x) } else { Ok(x) })
        };
        let outer = || Flux::iter(0..3).fallible::<u8>();
        for chain in [
            outer().flat_map_unordered(3, inner).boxed(),
            outer().flat_map_ordered(3, inner).boxed(),
            outer()
                .try_map_unordered(3, |x| async move { inner(x).await.map(Option::unwrap) })
                .boxed(),
            Flux::merge_all((0..3).map(inner)).boxed(),
        ] {
            let signals = run(StreamExt::collect::<Vec<_>>(chain));
            assert_eq!(signals.iter().filter(|signal| signal.is_err()).count(), 1);
            assert!(signals.last().unwrap().is_err());
        }
    }
}

#[test]
fn a_timeout_does_not_count_while_nobody_asks() {
    let source = Script::<u8>::new();
    let error = Verifier::new(source.flux().timeout(ms(10)))
        .expect_silence(ms(1000))
        .request(1)
        .expect_silence(ms(9))
        .then(|| source.push(1))
        .expect_next(1)
        .expect_silence(ms(1000))
        .request(1)
        .expect_error();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}

#[test]
fn calls_stay_busy_for_a_subscriber_that_requests_one_at_a_time() {
    let time = VirtualTime::new();
    let calls = Flux::iter(0..64).map_unordered(8, |_| sleep(ms(10)));
    time.block_on(calls.subscribe(common::subscriber(
        1,
        |(), subscription: &dyn Subscription| subscription.request(1),
        Result::unwrap,
    )));
    assert_eq!(time.elapsed(), ms(80));
}

#[test]
fn calls_that_are_ready_at_once_do_not_starve_a_slow_one() {
    let time = VirtualTime::new();
    let calls =
        Flux::iter(0_u64..).inspect(|_| time.advance(ms(1))).map_unordered(2, |x| async move {
            sleep(ms(if x == 0 { 5 } else { 0 })).await;
            x
        });
    assert_eq!(time.block_on(calls.take(20).find(|x| *x == 0)), Ok(Some(0)));
}

#[test]
fn retry_backs_off_with_jitter_and_resets_on_success() {
    let failing = || Flux::just(()).fallible().chain(Flux::error("no"));
    let gaps = |policy| {
        values(Flux::retry(policy, failing).timestamp().take(40).pairwise().map(|(a, b)| b.0 - a.0))
    };
    let jittered = gaps(Retry::forever().backoff(ms(100), ms(800)));
    for (gap, most) in jittered.iter().zip([100, 200, 400].into_iter().chain([800; 40])) {
        assert!((ms(most / 2)..=ms(most)).contains(gap), "{gap:?} against {most}");
    }
    assert!(jittered[4..].iter().any(|gap| *gap != jittered[3]));
    assert_eq!(
        gaps(Retry::times(1).backoff(ms(100), ms(800)).jitter(0.0).reset_on_success()),
        [ms(100); 39]
    );
    let picky = Retry::forever().when(|error: &&str| *error != "no");
    assert_eq!(outcome(Flux::retry(picky, failing)), (vec![()], Err("no")));
}

#[test]
fn async_cleanup_runs_after_a_cancel() {
    let (time, (log, endings)) = (VirtualTime::new(), std::sync::mpsc::channel());
    let release = |name, how| async move { log.send((sleep(ms(5)).await, name, how)).unwrap() };
    let rows = Flux::using_async(time.clone(), async { Ok("db") }, |_| Flux::iter(0..), release);
    assert_eq!(time.block_on(rows.nth(3)), Ok(Some(3)));
    time.run_for(ms(5));
    assert_eq!(endings.try_recv(), Ok(((), "db", Ending::Cancelled)));
}

#[test]
fn delayed_errors_widen_the_demand_as_a_filter_does() {
    let script = Script::<Result<u8, ()>>::new();
    Verifier::new(script.flux().delay_errors())
        .request(1)
        .then(|| script.extend([Err(()); 3]))
        .cancel();
    assert_eq!(script.max_demand(), 4);
}

#[test]
fn a_meter_counts_drops_across_a_task() {
    let (time, meter) = (VirtualTime::new(), Meter::new());
    let sampled =
        at((0..100).map(|x| (x, x))).throttle_first(ms(10)).run_on(time.clone()).meter(&meter);
    assert_eq!(time.block_on(sampled.count()).unwrap(), 10);
    assert_eq!((meter.read().items, meter.read().dropped), (10, 90));
}

#[test]
fn a_failed_expectation_shows_the_signals_seen() {
    let failure = std::panic::catch_unwind(|| {
        Verifier::new(at([(5, 1), (9, 2)])).request(2).expect_items([1, 3]).cancel()
    });
    let message = failure.unwrap_err().downcast::<String>().unwrap();
    assert!(
        message.starts_with("expected Next(3), but got Next(2)") && message.contains("5ms Next(1)"),
        "{message}"
    );
}

#[test]
fn an_error_keeps_its_source_chain_and_never_nests() {
    use std::error::Error as _;
    #[derive(Debug)]
    struct Outer(std::fmt::Error);
    impl std::fmt::Display for Outer {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("outer")
        }
    }
    impl std::error::Error for Outer {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    let error = outcome(
        Flux::error::<u8, _>(Outer(std::fmt::Error))
            .map_err(Error::new)
            .map_err(Error::new)
            .timeout(ms(1))
            .timeout(ms(1)),
    )
    .1
    .unwrap_err();
    assert!(
        error.source().unwrap().is::<std::fmt::Error>() && error.downcast_ref::<Outer>().is_some()
    );
    assert_eq!(error.to_string(), "outer");
}

#[test]
fn a_timeout_after_a_flood_of_short_waits_is_never_early_and_at_most_a_tick_late() {
    for flood in [10, 63, 64, 65, 500, 5000] {
        let time = VirtualTime::new();
        let short = |_| {
            time.advance(std::time::Duration::from_micros(1));
            futures_lite::future::yield_now()
        };
        let stalling = Flux::iter(0..flood).then(short).chain(Flux::never()).timeout(ms(100));
        assert_eq!(time.block_on(stalling.count()).unwrap_err().kind(), ErrorKind::Timeout);
        let waited = time.elapsed() - std::time::Duration::from_micros(flood);
        assert!((ms(100)..=ms(101)).contains(&waited), "{waited:?} after {flood}");
    }
}
