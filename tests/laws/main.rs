//! Checks each of the twelve laws on every line of `table.rs`.

mod extremes;
mod probe;
mod reentry;
mod table;

use creditflow::rt;
use creditflow::testkit::{VirtualTime, ms};
use creditflow::{Credit, Error, ErrorKind, Flux, Signal, Source, UNBOUNDED, sleep};
use futures::FutureExt;
use probe::{End, Probe};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use table::{Op, Out, operators, sources};

/// Runs `law` on each of `ops`, and names all that break it.
fn check(ops: Vec<Op>, law: impl Fn(&Op, &VirtualTime)) {
    let broken = ops.iter().filter(|op| {
        let time = VirtualTime::new();
        let held = catch_unwind(AssertUnwindSafe(|| law(op, &time)));
        time.shut_down();
        held.inspect_err(|_| eprintln!("  ^ {}", op.name)).is_err()
    });
    let broken: Vec<_> = broken.map(|op| op.name).collect();
    assert!(broken.is_empty(), "broken by {broken:#?}");
}

fn build(op: &Op, probe: &Probe, time: &VirtualTime) -> Out {
    (op.build)(probe.flux(), time.clone())
}

/// Lets `requested` items through, and after that polls only with no demand.
struct Requested(Out, usize);

impl Source for Requested {
    type Item = String;
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, String, Error>> {
        let credit = credit.with_demand(self.1);
        let polled = Pin::new(&mut self.0).poll_signal(cx, credit);
        self.1 -= usize::from(matches!(polled, Poll::Ready(Signal::Next(..))));
        polled
    }
}

/// The items, and the end if it came within `millis`.
fn request_for(
    time: &VirtualTime,
    flux: Out,
    requested: usize,
    millis: u64,
) -> (Vec<String>, Option<Result<(), Error>>) {
    let mut items = Vec::new();
    // A terminal on its own reads in runs, which a wrapper would turn into single polls.
    let flux = if requested == UNBOUNDED {
        flux
    } else {
        Flux::from_source(Requested(flux, requested)).boxed()
    };
    let all = flux.fold((), |(), item| items.push(item));
    let end = time.block_on(creditflow::timeout(ms(millis), all)).ok();
    (items, end)
}

fn to_the_end(op: &Op, probe: &Probe) -> (Vec<String>, Result<(), Error>) {
    let time = VirtualTime::new();
    let (items, end) = request_for(&time, build(op, probe, &time), UNBOUNDED, 100_000);
    (items, end.expect("it never ended"))
}

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

#[test]
fn law_1_nothing_starts_before_the_first_demand() {
    let law = |op: &Op, time: &VirtualTime| {
        let probe = Probe::new(0..100, End::Complete);
        let (items, end) = request_for(time, build(op, &probe, time), 0, 100);
        assert!(items.is_empty() && end.is_none());
        let seen = probe.seen();
        assert_eq!((seen.emitted, seen.max_demand), (0, 0));
    };
    check(operators(), law);
    check(sources(), law);
}

#[test]
fn law_2_demand_reaches_the_source() {
    check(operators(), |op, time| {
        let probe = Probe::new(0..0, End::Never);
        request_for(time, build(op, &probe, time), 3, 100);
        assert_eq!(probe.seen().max_demand, op.shows);
    });
    check(sources(), |op, time| {
        let (items, _) = request_for(time, build(op, &Probe::new(0..0, End::Never), time), 2, 100);
        assert_eq!(items.len(), if op.own_end { 1 } else { 2 });
    });
}

#[test]
fn law_3_started_work_keeps_running() {
    check(operators(), |op, time| {
        let probe = Probe::new(0..20, End::Never);
        probe.seen().heartbeats = Some(0);
        let busy = build(op, &probe, time).for_each(|_| sleep(ms(30)));
        let mut busy = pin!(busy.fuse());
        let _ = time.block_on(creditflow::timeout(ms(200), busy.as_mut()));
        let seen = probe.seen();
        let beats = seen.heartbeats.unwrap();
        // `start_with` has not reached its input while the consumer is busy with the first item.
        let expected = if op.input_waits { 169 } else { 199 };
        assert!(op.opaque || seen.dropped || beats >= expected, "{beats} heartbeats in 200 ms");
    });
}

#[test]
fn law_4_errors_keep_their_place() {
    check(operators(), |op, time| {
        let (items, end) = to_the_end(op, &Probe::new(0..7, End::Fail));
        if op.own_end {
            return;
        }
        assert_eq!(end.unwrap_err().to_string(), "probe failed");
        let (expected, _) = to_the_end(op, &Probe::new(0..7, End::Complete));
        match op.needs_completion {
            true => assert!(expected.starts_with(&items)),
            false => assert_eq!(items, expected),
        }
        let (_, end) = request_for(time, build(op, &Probe::new(0..0, End::Fail), time), 0, 100);
        assert!(op.input_waits || matches!(end, Some(Err(_))), "a lone error needs no credit");
    });
}

#[test]
fn law_5_a_panic_is_never_a_completion() {
    check(operators(), |op, _| {
        let probe = Probe::new(0..0, End::Panic);
        if let Ok((_, end)) = catch_unwind(AssertUnwindSafe(|| to_the_end(op, &probe))) {
            assert!(matches!(end.unwrap_err().kind(), ErrorKind::Panic | ErrorKind::Aborted));
        }
    });
}

#[test]
fn law_6_drop_is_cancel() {
    check(operators(), |op, time| {
        for items in [0, 1000] {
            let probe = Probe::new(0..items, End::Never);
            request_for(time, build(op, &probe, time), 1, 20);
            time.run_for(ms(0));
            assert!(probe.seen().dropped);
        }
    });
}

#[test]
fn law_6_a_finished_input_is_dropped_at_once() {
    check(operators(), |op, time| {
        let probe = Probe::new(0..7, End::Fail);
        let mut flux = build(op, &probe, time);
        time.block_on(async { while let Some(Ok(_)) = flux.next().await {} });
        time.run_for(ms(0));
        assert!(probe.seen().dropped);
    });
    let probe = Probe::new(0..7, End::Never);
    let mut last = probe.flux().boxed_local().take(1);
    assert!(last.next().now_or_never().is_some() && probe.seen().dropped);
}

#[test]
fn law_6_next_is_cancel_safe() {
    check(operators(), |op, time| {
        let stuttering = || {
            let probe = Probe::new(0..1000, End::Complete);
            probe.seen().stutters = true;
            probe
        };
        let (mut flux, mut items) = (build(op, &stuttering(), time), Vec::new());
        time.block_on(poll_fn(|cx| {
            while let Some(item) = std::task::ready!(flux.next().poll_unpin(cx)) {
                items.extend(item);
            }
            Poll::Ready(())
        }));
        assert!(op.lossy || sorted(items) == sorted(to_the_end(op, &stuttering()).0));
    });
}

#[test]
fn law_7_reading_ahead_is_bounded() {
    check(operators(), |op, time| {
        let probe = Probe::new(0..5000, End::Never);
        request_for(time, build(op, &probe, time), 1, 10_000);
        let emitted = probe.seen().emitted;
        assert!(emitted <= op.reads, "it read {emitted}");
    });
}

#[test]
fn law_7_a_slow_consumer_loses_nothing() {
    check(operators(), |op, time| {
        let (expected, expected_end) = to_the_end(op, &Probe::new(0..600, End::Complete));
        let mut items = Vec::new();
        let slow = build(op, &Probe::new(0..600, End::Complete), time).for_each(|item| {
            items.push(item);
            sleep(ms(2_000_000))
        });
        assert_eq!(time.block_on(slow).is_ok(), expected_end.is_ok());
        assert!(op.lossy || sorted(items) == sorted(expected));
    });
}

#[test]
fn law_8_it_yields() {
    fn most_per_poll(time: &VirtualTime, probe: &Probe, consumer: impl Future) -> usize {
        let (mut consumer, mut most) = (pin!(consumer), 0);
        time.block_on(poll_fn(|cx| {
            let before = probe.seen().emitted;
            let polled = consumer.as_mut().poll(cx).map(drop);
            most = most.max(probe.seen().emitted - before);
            polled
        }));
        most
    }
    check(operators(), |op, time| {
        let probes = [(); 3].map(|()| Probe::new(0..5000, End::Complete));
        let by_terminal = most_per_poll(time, &probes[0], build(op, &probes[0], time).count());
        let mut flux = build(op, &probes[1], time);
        let by_hand =
            most_per_poll(time, &probes[1], async { while flux.next().await.is_some() {} });
        let sparse = (op.build)(probes[2].flux().filter(|x| x % 100 == 0).boxed(), time.clone());
        let nested = most_per_poll(time, &probes[2], sparse.filter(|_| false).count());
        let most = by_terminal.max(by_hand).max(nested);
        assert!(most <= 1024 + 256, "{by_terminal}, {by_hand} and {nested} items in one poll");
    });
}

#[test]
fn law_9_building_starts_nothing() {
    check(operators(), |op, time| {
        let probe = Probe::new(0..100, End::Complete);
        let _built = build(op, &probe, time);
        time.run_for(ms(100));
        assert_eq!(probe.seen().polls, 0);
    });
}

#[test]
fn law_10_it_stays_ended() {
    let law = |op: &Op, time: &VirtualTime| {
        for end in [End::Complete, End::Fail] {
            let mut flux = build(op, &Probe::new(0..7, end), time).take_until(sleep(ms(900)));
            time.block_on(async {
                while flux.next().await.is_some() {}
                assert!(flux.next().await.is_none() && flux.next().await.is_none());
            });
        }
    };
    check(operators(), law);
    check(sources().into_iter().filter(|op| op.own_end).collect(), law);
}

#[test]
fn law_10_the_newest_waker_is_woken() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    check(operators(), |op, time| {
        let probe = Probe::new(0..0, End::Never);
        let mut flux = build(op, &probe, time);
        let mut settle = || {
            let flag = Arc::new(Flag(AtomicBool::new(true)));
            let waker = Waker::from(flag.clone());
            while flag.0.swap(false, Ordering::Relaxed) {
                let all =
                    rt::with_clock(time.clone(), async { while flux.next().await.is_some() {} });
                assert!(pin!(all).poll(&mut Context::from_waker(&waker)).is_pending());
                time.run_for(ms(0));
            }
            flag
        };
        let (_old, newest) = (settle(), settle());
        probe.seen().end = End::Complete;
        let waker = probe.seen().waker.take();
        waker.unwrap().wake();
        time.run_for(ms(0));
        assert!(newest.0.load(Ordering::Relaxed));
    });
}

#[test]
fn a_graceful_stop_loses_nothing_that_was_read() {
    check(operators(), |op, time| {
        if op.lossy || op.opaque || op.own_end || op.needs_completion {
            return;
        }
        let probe = Probe::new(0..2000, End::Never);
        let mut items = Vec::new();
        let stopping =
            build(op, &probe, time).stop_on(sleep(ms(25)), ms(1_000_000)).for_each(|item| {
                items.push(item);
                sleep(ms(2))
            });
        time.block_on(stopping).unwrap();
        let read = probe.seen().emitted as u32;
        assert_eq!(sorted(items), sorted(to_the_end(op, &Probe::new(0..read, End::Complete)).0));
    });
}

#[test]
fn every_operator_is_in_the_table() {
    // Terminals are what the laws are checked through, and a thread cannot run on virtual time.
    let elsewhere =
        ["terminals.rs", "by_hand.rs", "by_ref", "from_blocking_iter", "error", "subscribe"];
    let table = [include_str!("table.rs"), include_str!("main.rs")].concat();
    let src = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files =
        ["flux", "mono", "push", "hot"].iter().flat_map(|dir| src.join(dir).read_dir().unwrap());
    let mut checked = 0;
    for path in files.map(|entry| entry.unwrap().path()) {
        let (text, mut in_flux) = (std::fs::read_to_string(&path).unwrap(), false);
        for line in text.lines() {
            if line.starts_with("impl") {
                in_flux = line.contains(" Flux<");
            } else if line.starts_with("    Flux<") {
                in_flux = true;
            }
            let Some(rest) = line.strip_prefix("    pub fn ").filter(|_| in_flux) else { continue };
            let name = rest.split(['<', '(']).next().unwrap();
            let listed = [".", "::"].iter().any(|dot| {
                ["(", "::<"].iter().any(|call| table.contains(&format!("{dot}{name}{call}")))
            });
            assert!(
                listed || elsewhere.iter().any(|other| *other == name || path.ends_with(other)),
                "`{name}` is missing"
            );
            checked += 1;
        }
    }
    assert!(checked > 130, "only {checked} methods were found");
}
