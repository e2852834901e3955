//! Timeouts blame only the slow, deadlines are noticed, and rates hold.

use crate::slow;
use creditflow::testkit::{VirtualTime, at, ms, run, timeline};
use creditflow::*;
use futures::future::join;
use std::future::pending;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

/// Its first timer goes off a millisecond early, once.
struct Hasty(VirtualTime);

struct HastyTimer(Pin<Box<dyn rt::Timer>>, bool);

impl rt::Clock for Hasty {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn timer(&self) -> Pin<Box<dyn rt::Timer>> {
        Box::pin(HastyTimer(self.0.timer(), true))
    }
}

impl rt::Timer for HastyTimer {
    fn poll_until(mut self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let early = if std::mem::take(&mut self.1) { ms(1) } else { ms(0) };
        self.0.as_mut().poll_until(cx, deadline - early)
    }
}

#[test]
fn a_timer_that_wakes_early_is_set_again() {
    let time = VirtualTime::new();
    time.block_on(rt::with_clock(Hasty(time.clone()), sleep(ms(20))));
    assert_eq!(time.elapsed(), ms(20));
    let late = Flux::never::<u8>().timeout(ms(20)).with_clock(Hasty(time.clone()));
    assert_eq!(time.block_on(late.drain()).unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(time.elapsed(), ms(40));
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_spent_tokio_budget_is_not_a_timeout() {
    for as_operator in [false, true] {
        let call = move |x: u64| async move {
            let work = tokio::time::sleep(ms(if x == 0 { 1 } else { 10 }));
            match as_operator {
                true => Mono::from_future(work).timeout(ms(200)).await.map(drop),
                false => timeout(ms(200), work).await,
            }
        };
        let mut calls = Flux::iter(0..1000).map_unordered(1000, call).boxed();
        let mut timeouts = usize::from(calls.next().await.unwrap().unwrap().is_err());
        tokio::time::sleep(ms(500)).await;
        timeouts += calls.filter(Result::is_err).count().await.unwrap();
        assert_eq!(timeouts, 0);
    }
}

async fn two_steps() -> u8 {
    sleep(ms(10)).await;
    sleep(ms(10)).await;
    7
}

#[test]
fn a_cached_call_is_not_blamed_for_having_no_caller() {
    let cached = Mono::from_future(two_steps()).timeout(ms(100)).cache();
    let value = run(async {
        timeout(ms(5), cached.mono()).await.unwrap_err();
        sleep(ms(1000)).await;
        cached.mono().await
    });
    assert_eq!(value.unwrap(), Some(7));
}

#[test]
fn a_call_is_not_blamed_for_the_body_of_a_loop() {
    let call =
        |first| async move { if first { Ok(0) } else { timeout(ms(100), two_steps()).await } };
    let mut calls = Flux::iter([false, true]).map_unordered(2, call).boxed();
    run(async {
        while let Some(Ok(result)) = calls.next().await {
            result.unwrap();
            sleep(ms(1000)).await;
        }
    });
}

#[test]
fn a_call_that_hangs_times_out_however_busy_the_consumer() {
    let hung = Flux::from_future(timeout(ms(100), pending::<()>())).map(|end| end.is_err());
    let mut events = hung.merge(Flux::iter(0..).map(|_| false)).boxed();
    let time = VirtualTime::new();
    time.block_on(async {
        while events.next().await == Some(Ok(false)) {
            sleep(ms(500)).await;
        }
    });
    assert!(time.elapsed() <= ms(4000), "{:?}", time.elapsed());
}

#[test]
fn time_inside_the_input_counts() {
    let time = VirtualTime::new();
    let blocks = || async {
        time.advance(ms(200));
        pending::<()>().await
    };
    time.block_on(timeout(ms(50), blocks())).unwrap_err();
    time.block_on(Mono::from_future(blocks()).timeout(ms(50))).unwrap_err();
    assert_eq!(time.elapsed(), ms(400));
}

#[test]
fn a_hub_hands_slow_items_out_promptly() {
    let time = VirtualTime::new();
    let hub = slow(&time, 2).share(Share::default());
    let first = hub.flux().map(|_| time.elapsed()).take(400).collect::<Vec<_>>();
    let second = hub.flux().timeout(ms(200)).take(400).count();
    let (first, second) = (first, rt::spawn(&time, second));
    let (times, count) = time.block_on(join(first, second));
    let times = times.unwrap();
    assert!(
        times[0] <= ms(6) && times.windows(2).all(|two| two[1] - two[0] <= ms(10)),
        "{times:?}"
    );
    assert_eq!(count.unwrap().unwrap(), 400);
}

#[test]
fn deadlines_are_noticed_behind_slow_items() {
    type Wait = fn(crate::Numbers) -> futures::future::LocalBoxFuture<'static, ()>;
    macro_rules! waits {
        (|$f:ident| $($wait:expr;)*) => {
            [$((stringify!($wait), (|$f| Box::pin(async move { let _ = $wait.await; })) as Wait)),*]
        };
    }
    let waits = waits! { |f|
        f.chunks_timeout(1000, ms(50)).first();
        f.ready_chunks(1000).first();
        f.window_timeout(1000, ms(50)).try_then(|window| window.count()).first();
        f.filter(|_| false).timeout(ms(50)).drain();
        f.filter(|_| false).timeout(ms(50)).first();
        f.chunks(1000).timeout(ms(50)).drain();
        f.filter(|_| false).take_until(sleep(ms(50))).drain();
        f.take_until(sleep(ms(50))).drain();
        f.stop_on(sleep(ms(50)), ms(10)).drain();
        f.filter(|_| false).start_with([1]).debounce(ms(50)).first();
        timeout(ms(50), f.drain());
        timeout(ms(50), f.last());
        timeout(ms(50), async { let mut f = f; while f.next().await.is_some() {} });
    };
    for (name, wait) in waits {
        for cost in [2, 15] {
            let time = VirtualTime::new();
            time.block_on(wait(slow(&time, cost).take(5000).boxed()));
            assert!(
                time.elapsed() <= ms(100),
                "{name}: {:?} with items of {cost} ms",
                time.elapsed()
            );
        }
    }
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_rate_below_the_timers_resolution_holds() {
    let paced = Flux::iter(0..).rate_limit(1, std::time::Duration::from_micros(100));
    let count = paced.take_until(sleep(ms(1000))).count().await.unwrap();
    assert!((9_900..=10_020).contains(&count), "{count}");
}

#[test]
fn a_busy_consumer_gets_no_burst() {
    let busy = |paced: crate::Numbers| {
        let time = VirtualTime::new();
        let both = paced.map(Some).merge(at([(50, None)]).fallible());
        let passed = both.filter_map(|item| {
            time.advance(ms(if item.is_none() { 500 } else { 0 }));
            item.map(|_| time.elapsed().as_millis())
        });
        time.block_on(passed.take(4).collect::<Vec<_>>()).unwrap()
    };
    assert_eq!(busy(Flux::iter(0..).rate_limit(1, ms(100)).fallible().boxed()), [0, 550, 650, 750]);
    let events = at((0..1000).map(|x| (u64::from(x), x)));
    assert_eq!(busy(events.throttle_latest(ms(100)).fallible().boxed()), [0, 550, 650, 750]);
}

#[test]
fn retrying_for_ever_pauses_for_longer_and_longer() {
    let attempts =
        Flux::retry(Retry::forever(), || Flux::just(()).fallible().chain(Flux::error("no")));
    let times: Vec<_> = timeline(attempts.take(9)).into_iter().map(|(at, ())| at).collect();
    assert!(times[1] > 0 && times[8] - times[7] > 10 * times[1], "{times:?}");
}
