//! Meters, and the report that finds the slow stage.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use futures::FutureExt;
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::mpsc;

type Numbers = BoxFlux<'static, u64, Error>;

type Steps = fn(Numbers) -> Numbers;

fn numbers() -> Numbers {
    Flux::iter(0..).fallible().boxed()
}

async fn after(millis: u64, item: u64) -> u64 {
    sleep(ms(millis)).await;
    item
}

fn run_for(time: &VirtualTime, millis: u64, job: Pin<&mut impl Future>) {
    assert!(time.block_on(timeout(ms(millis), job)).is_err(), "the job ended");
}

fn slowest(meters: &Meters) -> String {
    meters.report().slowest().unwrap().name.clone()
}

const NAMES: [&str; 4] = ["read", "fetch", "store", "(consumer)"];

/// What stands between two stages.
#[derive(Clone, Copy, Debug)]
enum Joint {
    None,
    Buffer,
    Task,
}

const JOINTS: [Joint; 3] = [Joint::None, Joint::Buffer, Joint::Task];

/// Four stages. `cost` gives the milliseconds that a stage adds for an item, at full concurrency.
async fn four_stages(
    (time, meters, joint): (&VirtualTime, &Meters, Joint),
    cost: impl Fn(usize, u64) -> u64 + Copy + Send + 'static,
) -> Result<(), Error> {
    let end = |stage: Numbers, name: &str| {
        let stage = stage.meter(&meters.named(name)).with_window(16);
        match joint {
            Joint::None => stage.boxed(),
            Joint::Buffer => stage.prefetch(16).boxed(),
            Joint::Task => {
                stage.run_on(time.clone()).meter(&meters.named(&format!("after {name}"))).boxed()
            }
        }
    };
    let read = end(numbers().then(move |n| after(cost(0, n), n)).boxed(), "read");
    let fetch = end(read.map_ordered(8, move |n| after(8 * cost(1, n), n)).boxed(), "fetch");
    let store = end(fetch.map_unordered(2, move |n| after(2 * cost(2, n), n)).boxed(), "store");
    store.for_each(|n| sleep(ms(cost(3, n)))).await
}

#[test]
fn it_points_at_a_stage_that_is_only_a_little_slower() {
    for (slow, name) in NAMES.into_iter().enumerate() {
        for joint in JOINTS {
            let (time, meters) = (VirtualTime::new(), Meters::new());
            let cost = move |stage, _| if stage == slow { 10 } else { 7 };
            let mut job = pin!(four_stages((&time, &meters, joint), cost));
            run_for(&time, 30_000, job.as_mut());
            let report = meters.report();
            assert_eq!(report.slowest().unwrap().name, name, "{joint:?}\n{report}");
            assert_eq!(report.stalled_for, None);
            let Stage { items, rate, .. } = *report.stages.last().unwrap();
            assert!((rate - items as f64 / 30.0).abs() < 2.0, "{joint:?}\n{report}");
        }
    }
}

#[test]
fn it_points_at_a_stall_after_a_long_run_with_another_bottleneck() {
    for (stuck, name) in NAMES.into_iter().enumerate() {
        for joint in JOINTS {
            let (time, meters) = (VirtualTime::new(), Meters::new());
            let cost = move |stage, n| match stage {
                _ if stage == stuck && n >= 3000 => 1_000_000,
                _ if stage == (stuck + 2) % 4 => 10,
                _ => 1,
            };
            let mut job = pin!(four_stages((&time, &meters, joint), cost));
            run_for(&time, 29_000, job.as_mut());
            assert_eq!(slowest(&meters), NAMES[(stuck + 2) % 4]);
            run_for(&time, 3000, job.as_mut());
            let report = meters.report();
            assert_eq!(report.slowest().unwrap().name, name, "{joint:?}\n{report}");
            assert!(report.stalled_for.is_some_and(|time| time > ms(1000)), "{report}");
            assert!(report.stages.iter().all(|stage| stage.rate == 0.0), "{report}");
        }
    }
}

#[test]
fn it_follows_a_bottleneck_that_moves() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    let cost = |stage, n| if stage == if n < 20_000 { 1 } else { 2 } { 10 } else { 1 };
    let mut job = pin!(four_stages((&time, &meters, Joint::None), cost));
    run_for(&time, 200_000, job.as_mut());
    assert_eq!(slowest(&meters), "fetch");
    run_for(&time, 10_000, job.as_mut());
    assert_eq!(slowest(&meters), "store");
}

#[test]
fn steps_that_take_turns_share_the_time() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    let first = numbers().take(1000).delay_each(ms(1)).meter(&meters.named("first"));
    let second = first.flat_map(|n| Flux::from_future(after(7, n)).fallible());
    time.block_on(second.meter(&meters.named("second")).for_each(|_| sleep(ms(2)))).unwrap();
    // A chain that has ended keeps its figures.
    time.run_for(ms(100_000));
    let stages = meters.report().stages;
    let busy: Vec<_> = stages.iter().map(|stage| (stage.busy * 100.0).round()).collect();
    assert_eq!(busy, [10.0, 70.0, 20.0]);
    assert_eq!((stages[1].items, stages[1].rate.round()), (1000, 100.0));
}

#[test]
fn a_stage_that_ended_early_is_not_blamed() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    let read = numbers().take(100).then(|n| after(1, n)).meter(&meters.named("read"));
    time.block_on(read.prefetch(100).meter(&meters.named("buffer")).for_each(|_| sleep(ms(10))))
        .unwrap();
    assert_eq!(slowest(&meters), "(consumer)");
}

#[test]
fn the_body_of_a_next_loop_is_blamed_for_the_calls_that_it_freezes() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    let read = numbers().then(|n| after(5, n)).meter(&meters.named("read"));
    let mut flux = read.map_ordered(8, |n| after(1, n)).meter(&meters.named("fetch")).boxed();
    let mut job = pin!(async {
        while flux.next().await.is_some() {
            sleep(ms(100)).await;
        }
    });
    run_for(&time, 10_000, job.as_mut());
    assert_eq!(slowest(&meters), "(consumer)", "{}", meters.report());
}

#[test]
fn a_step_that_blocks_its_thread_is_seen_from_another() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    let ((entered, is_inside), (release, released)) = (mpsc::channel(), mpsc::channel());
    let job = numbers().meter(&meters.named("read")).map(move |_| {
        entered.send(()).unwrap();
        released.recv_timeout(ms(60_000)).unwrap()
    });
    let job = job.meter(&meters.named("parse")).take(1).with_clock(time.clone());
    let thread = std::thread::spawn(|| rt::block_on(job.drain()));
    is_inside.recv_timeout(ms(60_000)).unwrap();
    time.run_for(ms(3000));
    let report = meters.report();
    release.send(()).unwrap();
    thread.join().unwrap().unwrap();
    assert_eq!((&*report.slowest().unwrap().name, report.stalled_for), ("parse", Some(ms(3000))));
}

#[test]
fn calls_in_flight_are_shown_against_their_limit() {
    async fn hang(n: u64) -> u64 {
        if n % 2 == 1 { after(1, n).await } else { pending().await }
    }
    let cases: [(Steps, _); 11] = [
        (
            |f| f.call_ordered(&Limiter::fixed(3), Retry::times(0), |n| hang(n).map(Ok)).boxed(),
            Some((3, 3)),
        ),
        (|f| f.take(3).chain(Flux::never().fallible()).boxed(), None),
        (|f| f.then(hang).boxed(), Some((1, 1))),
        (|f| f.map_unordered(8, hang).boxed(), Some((8, 8))),
        (|f| f.take(6).map_unordered(8, hang).boxed(), Some((3, 8))),
        // Results that wait for their turn are not in flight.
        (|f| f.map_ordered(8, hang).boxed(), Some((4, 8))),
        (|f| f.map_by_key(8, |n| n % 4, hang).boxed(), Some((2, 8))),
        (|f| f.flat_map_unordered(8, |n| Flux::just(n).then(hang).fallible()).boxed(), None),
        (|f| f.then(hang).chunks(100).map(|_| 0).boxed(), Some((1, 1))),
        (|f| f.map_unordered(8, hang).chunks(100).map(|_| 0).boxed(), Some((8, 8))),
        (|f| f.map_ordered(3, |n| after(1, n)).map_unordered(8, hang).boxed(), Some((8, 8))),
    ];
    for (case, (stage, expected)) in cases.into_iter().enumerate() {
        let (time, meters) = (VirtualTime::new(), Meters::new());
        let flux = stage(numbers()).meter(&meters.named("a")).meter(&meters.named("b"));
        let mut job = pin!(flux.drain());
        run_for(&time, 1000, job.as_mut());
        let stages = meters.report().stages;
        assert_eq!((stages[0].calls, stages[1].calls), (expected, None), "case {case}");
    }
}

#[test]
fn spawned_calls_are_blamed_only_when_they_are_slow() {
    for (call, body, name) in [(40, 5, "spawn"), (20, 10, "(consumer)")] {
        let (time, meters) = (VirtualTime::new(), Meters::new());
        let calls = numbers().spawn_ordered(4, time.clone(), move |n| after(call, n));
        let mut job = pin!(calls.meter(&meters.named("spawn")).for_each(|_| sleep(ms(body))));
        run_for(&time, 10_003, job.as_mut());
        let report = meters.report();
        assert_eq!(report.slowest().unwrap().name, name, "{report}");
        // Behind a slow consumer the calls come in bursts, so only their limit is certain.
        let (calls, limit) = report.stages[0].calls.unwrap();
        assert!(limit == 4 && (calls == 4 || name != "spawn"), "{report}");
    }
}

#[test]
fn calls_that_wait_for_their_limiter_are_the_bottleneck() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    let limiter = Limiter::fixed(8).rate(1, ms(20));
    let read = numbers().then(|n| after(2, n)).meter(&meters.named("read"));
    let calls = read.call_unordered(&limiter, Retry::times(0), |n| after(50, n).map(Ok));
    let mut job = pin!(calls.meter(&meters.named("call")).for_each(|_| sleep(ms(2))));
    run_for(&time, 10_005, job.as_mut());
    let report = meters.report();
    let call = report.slowest().unwrap();
    assert_eq!((&*call.name, call.calls, call.rate.round()), ("call", Some((3, 8)), 50.0));

    limiter.set_limit(1);
    run_for(&time, 1000, job.as_mut());
    assert_eq!(meters.report().stages[1].calls, Some((1, 1)));
}

#[test]
fn the_table_marks_a_stall() {
    let (time, meters) = (VirtualTime::new(), Meters::new());
    assert_eq!(meters.report().slowest(), None);
    let read = numbers().meter(&meters.named("read"));
    let fetch = read.map_ordered(4, |n| after(if n < 8 { 10 } else { 1_000_000 }, n));
    let mut job = pin!(fetch.meter(&meters.named("fetch")).drain());
    run_for(&time, 3220, job.as_mut());
    let table = "\
stage           items    items/s  starved  blocked  busy    calls
read               12        0.0       0%     100%    0%        -
fetch               8        0.0       0%       0%  100%      4/4  <- stalled for 3.2 s
(consumer)          8        0.0     100%       0%    0%        -";
    assert_eq!(meters.report().to_string(), table);
}

#[test]
fn a_reading_includes_the_wait_that_is_going_on_until_the_flux_is_dropped() {
    let (time, meter) = (VirtualTime::new(), Meter::new());
    let mut starved = Box::pin(Flux::never::<u8>().meter(&meter).drain());
    let mut blocked = Box::pin(numbers().meter(&meter).for_each(|_| pending()));
    run_for(&time, 10_000, starved.as_mut());
    run_for(&time, 1000, blocked.as_mut());
    let waits =
        |reading: Reading| (reading.upstream_wait, reading.downstream_wait, reading.is_starved);
    assert_eq!(waits(meter.read()), (ms(11_000), ms(1000), true));
    drop((starved, blocked));
    time.run_for(ms(5000));
    assert_eq!(waits(meter.read()), (ms(11_000), ms(1000), false));
}
