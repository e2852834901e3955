//! One function for each check. Each panics if its law is broken.

use super::probe::{End, Probe};
use super::subject::{Laws, request_for};
use crate::core::{Abandoned, ErrorKind, UNBOUNDED, WINDOW, catch};
use crate::meter::Meter;
use crate::rt::{self, sleep, timeout};
use crate::testkit::{Violation, VirtualTime, ms};
use futures_util::FutureExt;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

macro_rules! checks {
    ($($law:literal $check:ident,)*) => { [$(($law, stringify!($check), $check as fn(&Laws, &VirtualTime))),*] };
}

impl Laws {
    /// Runs every check, and gives the first law that is broken, by its number in the manual.
    pub fn check(&self) -> Result<(), Violation> {
        let checks = checks! {
            "1" nothing_starts_before_the_first_demand,
            "2" demand_reaches_the_source,
            "3" started_work_keeps_running,
            "3" a_consumer_that_blocks_or_stays_away_changes_nothing,
            "4" errors_keep_their_place,
            "5" a_panic_is_never_a_completion,
            "6" drop_is_cancel,
            "6" a_finished_input_is_dropped_at_once,
            "6" next_is_cancel_safe,
            "6" it_waits_for_the_cleanup_upstream,
            "7" reading_ahead_is_bounded,
            "7" a_slow_consumer_loses_nothing,
            "7" it_keeps_the_window_and_the_count_of_drops,
            "8" it_yields,
            "8" slow_items_do_not_hide_a_deadline,
            "9" building_starts_nothing,
            "10" it_stays_ended,
            "10" the_newest_waker_is_woken,
            "13" a_stop_loses_nothing_that_was_read,
            "13" a_stop_counts_what_it_abandons,
            "13" the_grace_binds_a_stalled_consumer,
        };
        checks.into_iter().try_for_each(|(rule, name, check)| {
            let time = VirtualTime::new();
            let held = catch(|| check(self, &time));
            time.shut_down();
            held.map_err(|why| Violation {
                rule,
                detail: format!("{}: {why}", name.replace('_', " ")),
            })
        })
    }
}

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

fn nothing_starts_before_the_first_demand(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..100, End::Complete);
    let (items, end) = request_for(time, op.behind(&probe, time), 0, 100);
    assert!(items.is_empty() && end.is_none());
    let seen = probe.seen();
    assert_eq!((seen.emitted, seen.max_demand), (0, 0));
}

fn demand_reaches_the_source(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..0, End::Never);
    request_for(time, op.behind(&probe, time), 3, 100);
    let shown = probe.seen().max_demand;
    assert!(op.shows.map_or(shown > 0, |shows| shown == shows), "it showed {shown}");
}

fn started_work_keeps_running(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..20, End::Never);
    probe.seen().heartbeats = Some(0);
    let busy = op.behind(&probe, time).for_each(|_| sleep(ms(30)));
    let mut busy = pin!(busy.fuse());
    let _ = time.block_on(timeout(ms(200), busy.as_mut()));
    let seen = probe.seen();
    let beats = seen.heartbeats.unwrap();
    // `start_with` has not reached its input while the consumer is busy with the first item.
    let expected = if op.input_waits { 169 } else { 199 };
    assert!(op.opaque || seen.dropped || beats >= expected, "{beats} heartbeats in 200 ms");
}

fn errors_keep_their_place(op: &Laws, time: &VirtualTime) {
    let (items, end) = op.outcome(&Probe::new(0..7, End::Fail));
    if op.own_end {
        return;
    }
    assert_eq!(end.unwrap_err().to_string(), "probe failed");
    let (expected, _) = op.outcome(&Probe::new(0..7, End::Complete));
    match op.needs_completion {
        true => assert!(expected.starts_with(&items)),
        false => assert_eq!(items, expected),
    }
    let (_, end) = request_for(time, op.behind(&Probe::new(0..0, End::Fail), time), 0, 100);
    assert!(op.input_waits || matches!(end, Some(Err(_))), "a lone error needs no credit");
}

fn a_panic_is_never_a_completion(op: &Laws, _: &VirtualTime) {
    let probe = Probe::new(0..0, End::Panic);
    if let Ok((_, end)) = catch(|| op.outcome(&probe)) {
        assert!(matches!(end.unwrap_err().kind(), ErrorKind::Panic | ErrorKind::Aborted));
    }
}

fn drop_is_cancel(op: &Laws, time: &VirtualTime) {
    for items in [0, 1000] {
        let probe = Probe::new(0..items, End::Never);
        request_for(time, op.behind(&probe, time), 1, 20);
        time.run_for(ms(0));
        assert!(probe.seen().dropped);
    }
}

fn a_finished_input_is_dropped_at_once(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..7, End::Fail);
    let mut flux = op.behind(&probe, time);
    time.block_on(async { while let Some(Ok(_)) = flux.next().await {} });
    time.run_for(ms(0));
    assert!(probe.seen().dropped);
}

fn next_is_cancel_safe(op: &Laws, time: &VirtualTime) {
    let stuttering = || {
        let probe = Probe::new(0..1000, End::Complete);
        probe.seen().stutters = true;
        probe
    };
    let (mut flux, mut items) = (op.behind(&stuttering(), time), Vec::new());
    time.block_on(poll_fn(|cx| {
        while let Some(item) = std::task::ready!(flux.next().poll_unpin(cx)) {
            items.extend(item);
        }
        Poll::Ready(())
    }));
    assert!(op.lossy || sorted(items) == sorted(op.outcome(&stuttering()).0));
}

fn reading_ahead_is_bounded(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..5000, End::Never);
    request_for(time, op.behind(&probe, time), 1, 10_000);
    let emitted = probe.seen().emitted;
    let most = op.reads.unwrap_or(if op.lossy { UNBOUNDED } else { 4 * WINDOW });
    assert!(emitted <= most, "it read {emitted}");
}

fn a_slow_consumer_loses_nothing(op: &Laws, time: &VirtualTime) {
    let (expected, expected_end) = op.outcome(&Probe::new(0..600, End::Complete));
    let mut items = Vec::new();
    let slow = op.behind(&Probe::new(0..600, End::Complete), time).for_each(|item| {
        items.push(item);
        sleep(ms(2_000_000))
    });
    assert_eq!(time.block_on(slow).is_ok(), expected_end.is_ok());
    assert!(op.lossy || sorted(items) == sorted(expected));
}

fn it_yields(op: &Laws, time: &VirtualTime) {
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
    let probes = [(); 3].map(|()| Probe::new(0..5000, End::Complete));
    let by_terminal = most_per_poll(time, &probes[0], op.behind(&probes[0], time).count());
    let mut flux = op.behind(&probes[1], time);
    let by_hand = most_per_poll(time, &probes[1], async { while flux.next().await.is_some() {} });
    let sparse = (op.build)(probes[2].flux().filter(|x| x % 100 == 0).boxed(), time.clone());
    let nested = most_per_poll(time, &probes[2], sparse.filter(|_| false).count());
    let most = by_terminal.max(by_hand).max(nested);
    assert!(most <= 1024 + 256, "{by_terminal}, {by_hand} and {nested} items in one poll");
}

fn building_starts_nothing(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..100, End::Complete);
    let _built = op.behind(&probe, time);
    time.run_for(ms(100));
    assert_eq!(probe.seen().polls, 0);
}

fn it_stays_ended(op: &Laws, time: &VirtualTime) {
    for end in [End::Complete, End::Fail] {
        let mut flux = op.behind(&Probe::new(0..7, end), time).take_until(sleep(ms(900)));
        time.block_on(async {
            while flux.next().await.is_some() {}
            assert!(flux.next().await.is_none() && flux.next().await.is_none());
        });
    }
}

fn the_newest_waker_is_woken(op: &Laws, time: &VirtualTime) {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let probe = Probe::new(0..0, End::Never);
    let mut flux = op.behind(&probe, time);
    let mut settle = || {
        let flag = Arc::new(Flag(AtomicBool::new(true)));
        let waker = Waker::from(flag.clone());
        while flag.0.swap(false, Ordering::Relaxed) {
            let all = rt::with_clock(time.clone(), async { while flux.next().await.is_some() {} });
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
}

fn a_stop_loses_nothing_that_was_read(op: &Laws, time: &VirtualTime) {
    if op.lossy || op.opaque || op.own_end || op.needs_completion {
        return;
    }
    let probe = Probe::new(0..2000, End::Never);
    let mut items = Vec::new();
    let stopping = op.behind(&probe, time).stop_on(sleep(ms(25)), ms(1_000_000)).for_each(|item| {
        items.push(item);
        sleep(ms(2))
    });
    time.block_on(stopping).unwrap();
    let read = probe.seen().emitted as u32;
    assert_eq!(sorted(items), sorted(op.outcome(&Probe::new(0..read, End::Complete)).0));
}

fn a_consumer_that_blocks_or_stays_away_changes_nothing(op: &Laws, time: &VirtualTime) {
    let numbers = || Probe::new(0..40, End::Complete);
    let (expected, expected_end) = op.outcome(&numbers());
    for blocks in [true, false] {
        let (mut flux, mut items, mut end) = (op.behind(&numbers(), time), Vec::new(), Ok(()));
        time.block_on(async {
            while let Some(next) = flux.next().await {
                next.map_or_else(|error| end = Err(error), |item| items.push(item));
                if blocks { time.advance(ms(2_000_000)) } else { sleep(ms(2_000_000)).await }
            }
        });
        assert_eq!(end.is_ok(), expected_end.is_ok(), "{end:?}");
        assert!(op.lossy || sorted(items) == sorted(expected.clone()));
    }
}

fn it_waits_for_the_cleanup_upstream(op: &Laws, time: &VirtualTime) {
    for items in [0, 5] {
        let probe = Probe::new(0..items, End::Never);
        probe.seen().cleaned_up = Some(false);
        let _any_end = time.block_on(op.behind(&probe, time).take_until(sleep(ms(100))).drain());
        assert!(op.opaque || op.bridged || probe.seen().cleaned_up == Some(true));
    }
}

fn it_keeps_the_window_and_the_count_of_drops(op: &Laws, time: &VirtualTime) {
    let (probe, meter) = (Probe::new(0..7, End::Complete), Meter::new());
    probe.seen().drops = 1000;
    let flux = (op.build)(probe.flux().with_window(77), time.clone());
    assert!(op.own_window || flux.window == 77, "the window became {}", flux.window);
    let _any_end = time.block_on(flux.meter(&meter).drain());
    let dropped = meter.read().dropped;
    assert!(op.opaque || op.bridged || (1000..1010).contains(&dropped), "{dropped} of 1000 drops");
}

fn slow_items_do_not_hide_a_deadline(op: &Laws, time: &VirtualTime) {
    let probe = Probe::new(0..5000, End::Never);
    probe.seen().slow_on = Some(time.clone());
    let _any_end = time.block_on(timeout(ms(100), op.behind(&probe, time).drain()));
    assert!(time.elapsed() <= ms(200), "a timeout of 100 ms took {:?}", time.elapsed());
}

fn a_stop_counts_what_it_abandons(op: &Laws, time: &VirtualTime) {
    let is_one_to_one = op.outcome(&Probe::new(0..50, End::Complete)).0.len() == 50;
    let (probe, mut delivered) = (Probe::new(0..2000, End::Never), 0);
    let stopping = op.behind(&probe, time).stop_on(sleep(ms(25)), ms(30)).for_each(|_| {
        delivered += 1;
        sleep(ms(10))
    });
    let end = time.block_on(stopping);
    assert!(time.elapsed() <= ms(55), "it ended at {:?}", time.elapsed());
    if is_one_to_one && !(op.lossy || op.opaque || op.bridged || op.uncounted) {
        let abandoned = end
            .err()
            .map_or(0, |error| error.downcast_ref::<Abandoned>().expect("another error").items);
        assert_eq!(delivered + abandoned, probe.seen().emitted, "{abandoned} were abandoned");
    }
}

fn the_grace_binds_a_stalled_consumer(op: &Laws, time: &VirtualTime) {
    if op.ends_grace || op.opaque || op.bridged {
        return;
    }
    for end in [End::Complete, End::Never] {
        let (start, stopping) =
            (time.elapsed(), Probe::new(0..7, end).flux().stop_on(sleep(ms(25)), ms(30)));
        let stalled = (op.build)(stopping.boxed(), time.clone()).for_each(|_| pending());
        time.block_on(timeout(ms(1000), stalled)).expect("it never ended").ok();
        assert!(time.elapsed() - start <= ms(55));
    }
}
