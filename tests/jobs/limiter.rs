use creditflow::testkit::{VirtualTime, ms, outcome, run, timeline, values};
use creditflow::*;
use futures::FutureExt;
use futures::future::{join, join_all, join3};
use std::cell::{Cell, RefCell};
use std::future::ready;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const NEVER: Duration = Duration::MAX;

fn rows<E>(count: u64) -> Flux<impl Source<Item = u64, Error = E>> {
    Flux::iter(0..count).fallible()
}

async fn takes(millis: u64) -> Result<u64, Error> {
    sleep(ms(millis)).await;
    Ok(millis)
}

fn once() -> Retry {
    Retry::times(0)
}

/// Must hold for any mix of users, failures and pauses.
#[test]
fn users_and_their_retries_keep_to_the_limit_the_rate_and_every_pause() {
    for seed in 0..300 {
        let random = &RefCell::new(fastrand::Rng::with_seed(seed));
        let pick = |range: std::ops::Range<u64>| random.borrow_mut().u64(range);
        let (limit, burst, period) = (pick(1..9), pick(1..4), ms(pick(0..4) * pick(0..9)));
        let limiter = match seed % 3 {
            0 => Limiter::adaptive_up_to(limit as usize),
            _ => Limiter::fixed(limit as usize),
        };
        let limiter =
            &if period.is_zero() { limiter } else { limiter.rate(burst as usize, period) };
        let (time, starts) = (&VirtualTime::new(), &RefCell::new(Vec::new()));
        let (running, paused_until) = (&Cell::new(0), &Cell::new(Duration::ZERO));
        let call = |row: u64| async move {
            assert!(time.elapsed() >= paused_until.get(), "seed {seed}: an early start");
            starts.borrow_mut().push(time.elapsed());
            running.set(running.get() + 1);
            assert!(running.get() <= limit, "seed {seed}: over the limit");
            sleep(ms(pick(0..30))).await;
            running.set(running.get() - 1);
            match pick(0..20) {
                0 => {
                    let pause = ms(pick(1..200));
                    paused_until.set(paused_until.get().max(time.elapsed() + pause));
                    Err(Some(pause))
                }
                1..8 => Err(None),
                _ => Ok(row),
            }
        };
        let retry = Retry::forever().backoff(ms(pick(0..3)), ms(20)).jitter(0.0);
        let retry = retry.after(|pause: &Option<Duration>| *pause);
        let slowly = |row| async move { (sleep(ms(pick(0..40))).await, row).1 };
        let ordered = rows(40).call_ordered(limiter, retry, call).then(slowly);
        let unordered = rows(40).call_unordered(limiter, retry, call);
        let singles = join_all((0..20).map(|row| limiter.call(retry, move || call(row))));
        let all = join3(ordered.collect::<Vec<_>>(), unordered.count(), singles);
        let (ordered, unordered, singles) = time.block_on(all);
        assert_eq!((ordered, unordered), (Ok(Vec::from_iter(0..40)), Ok(40)), "seed {seed}");
        assert!(singles.iter().all(Result::is_ok) && limiter.in_flight() == 0);
        let starts = starts.take();
        for (first, at) in starts.iter().enumerate() {
            for (count, later) in (1..).zip(&starts[first..]) {
                let least = period * u32::saturating_sub(count, burst as u32);
                assert!(*later - *at >= least, "seed {seed}: over the rate");
            }
        }
    }
}

#[test]
fn a_call_that_gives_up_still_pauses_the_others() {
    let (time, limiter) = (VirtualTime::new(), Limiter::fixed(9));
    let refused = limiter.call(once().after(|_: &()| Some(ms(500))), || ready(Err::<(), _>(())));
    assert_eq!((time.block_on(refused), time.elapsed()), (Err(()), ms(0)));
    time.block_on(limiter.call(once(), || takes(0))).unwrap();
    assert_eq!(time.elapsed(), ms(500));
}

#[test]
fn a_call_holds_no_slot_while_it_pauses() {
    let (time, limiter) = (VirtualTime::new(), Limiter::fixed(1));
    let retry = Retry::times(1).backoff(ms(100), ms(100)).jitter(0.0);
    let failing = limiter.call(retry, || ready(Err::<(), _>(())));
    let other = limiter.call(once(), || ready(Ok::<_, ()>(time.elapsed())));
    assert_eq!(time.block_on(join(failing, other)).1, Ok(ms(0)));

    let failed = &Cell::new(false);
    let call = |row| ready(if row == 0 && !failed.replace(true) { Err(()) } else { Ok(row) });
    assert_eq!(timeline(rows(3).call_unordered(&limiter, retry, call)), [(0, 1), (0, 2), (100, 0)]);
}

#[test]
fn it_holds_twice_the_limit_with_paused_calls() {
    let read = Cell::new(0);
    let calls = rows(99).inspect(|_| read.set(read.get() + 1));
    let calls =
        calls.call_unordered(&Limiter::fixed(3), Retry::forever(), |_| ready(Err::<(), _>(())));
    assert!(run(timeout(ms(5000), calls.count())).is_err());
    assert_eq!(read.get(), 6);
}

#[test]
fn a_failure_drops_the_calls_that_it_dooms_and_frees_their_slots() {
    let limiter = Limiter::fixed(3);
    let call = |t| async move { if takes(t).await.unwrap() == 10 { Err(t) } else { Ok(t) } };
    let items = || Flux::iter([30, 10, 20, 1, 1]).fallible();
    assert_eq!(outcome(items().call_ordered(&limiter, once(), call)), (vec![30], Err(10)));
    assert_eq!(outcome(items().call_unordered(&limiter, once(), call)), (vec![], Err(10)));
    assert_eq!(limiter.in_flight(), 0);
}

/// How many calls each of two endless users finishes, of which the second starts late.
fn shares(limiter: &Limiter, first: u64, second: u64) -> [u64; 2] {
    let user = |millis| rows(u64::MAX).call_unordered(limiter, once(), move |_| takes(millis));
    let count = |millis, start| async move {
        sleep(ms(start)).await;
        user(millis).take_until(sleep(ms(10_000 - start))).count().await.unwrap() as u64
    };
    run(join(count(first, 0), count(second, 55))).into()
}

#[test]
fn users_take_turns() {
    for (limiter, total) in [
        (Limiter::fixed(1), 1000),
        (Limiter::fixed(10), 10_000),
        (Limiter::fixed(99).rate(1, ms(5)), 2000),
        (Limiter::fixed(2).rate(5, ms(20)), 500),
        (Limiter::fixed(4).rate(4, ms(1)), 4000),
    ] {
        let [first, second] = shares(&limiter, 10, 10);
        assert!(first.min(second) > total * 47 / 100, "{first} and {second} of {total}");
    }
    let [slow, quick] = shares(&Limiter::fixed(10), 97, 3);
    assert!(quick > slow * 9 / 10, "{slow} and {quick}");
}

#[test]
fn a_single_call_does_not_wait_behind_a_backlog() {
    let (time, limiter) = (VirtualTime::new(), Limiter::fixed(4));
    let backlog = rows(1000).call_unordered(&limiter, once(), |_| takes(10));
    let single = async {
        sleep(ms(15)).await;
        limiter.call(once(), || ready(Ok::<_, ()>(time.elapsed()))).await
    };
    assert_eq!(time.block_on(join(backlog.count(), single)).1, Ok(ms(20)));
}

#[test]
fn one_limiter_serves_two_stages_and_the_body_of_a_loop() {
    for limit in [1, 2, 5] {
        for limiter in [Limiter::fixed(limit), Limiter::fixed(limit).rate(2, ms(3))] {
            let call = |row| takes(1 + row % 7);
            let stages = rows(50).call_ordered(&limiter, once(), call);
            assert_eq!(values(stages.call_unordered(&limiter, once(), call)).len(), 50);

            let mut outputs = rows(50).call_ordered(&limiter, once(), call).boxed();
            let total = run(async {
                let mut total = 0;
                while outputs.next().await.is_some() {
                    total += limiter.call(once(), || takes(2)).await.unwrap();
                }
                total
            });
            assert_eq!(total, 100);
        }
    }
}

#[test]
fn a_waiter_that_is_dropped_or_never_polled_does_not_stop_the_others() {
    let (time, limiter) = (VirtualTime::new(), Limiter::fixed(4).rate(1, ms(100)));
    let now = || limiter.call(once(), || ready(Ok::<_, ()>(time.elapsed().as_millis())));
    time.block_on(async {
        assert_eq!(now().await, Ok(0));
        let (cancelled, next) = join(timeout(ms(50), now()), now()).await;
        assert_eq!((cancelled.is_err(), next), (true, Ok(100)));

        let mut frozen = Box::pin(now());
        assert!(futures::poll!(&mut frozen).is_pending());
        assert_eq!([now().await, now().await, frozen.await], [Ok(310), Ok(410), Ok(510)]);
    });
}

#[test]
fn set_limit_takes_effect_while_calls_run() {
    let limiter = Limiter::fixed(1);
    let changes = Flux::iter([(5, 3), (7, 1)]).fallible().flat_map(|(wait, limit)| {
        let limiter = &limiter;
        Flux::from_future(async move { (sleep(ms(wait)).await, limiter.set_limit(limit)) })
            .filter_map(|_| None)
            .fallible()
    });
    let calls = rows(6).call_unordered(&limiter, once(), |_| takes(10));
    let ends: Vec<_> = timeline(calls.merge(changes)).into_iter().map(|(at, _)| at).collect();
    assert_eq!((ends, limiter.limit()), (vec![10, 15, 15, 20, 30, 40], 1));
}

#[test]
fn a_rate_does_not_burst_after_a_busy_consumer() {
    let time = VirtualTime::new();
    let limiter = Limiter::fixed(9).rate(1, ms(100));
    let calls = rows(4).call_unordered(&limiter, once(), |_| ready(Ok(time.elapsed().as_millis())));
    let busy = Flux::from_future(sleep(ms(50))).inspect(|()| time.advance(ms(500)));
    let starts = calls.merge(busy.filter_map(|()| None)).collect::<Vec<_>>();
    assert_eq!(time.block_on(starts), Ok(vec![0, 550, 650, 750]));
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_rate_holds_its_average_on_timers_of_a_millisecond() {
    for (micros, burst) in [(10, 1), (100, 1), (100, 4), (700, 1), (1500, 1)] {
        let limiter = Limiter::fixed(64).rate(burst, Duration::from_micros(micros));
        let user = || {
            let calls = rows(u64::MAX).call_unordered(&limiter, once(), |_| ready(Ok::<_, ()>(())));
            calls.take_until(sleep(ms(1000))).count()
        };
        let (first, second) = join(user(), user()).await;
        let (first, second, most) = (first.unwrap(), second.unwrap(), 1_000_000 / micros as usize);
        assert!((most * 99 / 100..=most + burst).contains(&(first + second)), "{first} + {second}");
        assert!(first.min(second) > most * 45 / 100, "{first} and {second}");
    }
}

#[test]
fn threads_share_a_limit() {
    let (limiter, running) = (Limiter::fixed(3), AtomicUsize::new(0));
    let call = |row| {
        let running = &running;
        async move {
            assert!(running.fetch_add(1, SeqCst) < 3);
            smol::future::yield_now().await;
            running.fetch_sub(1, SeqCst);
            Ok::<u64, Error>(row)
        }
    };
    std::thread::scope(|scope| {
        for user in 0..4 {
            let calls = match user % 2 {
                0 => rows(10_000).call_unordered(&limiter, once(), call).boxed(),
                _ => rows(10_000)
                    .try_map_ordered(5, |row| limiter.call(once(), move || call(row)))
                    .boxed(),
            };
            let count = || rt::block_on(timeout(ms(60_000), calls.count())).unwrap().unwrap();
            scope.spawn(|| assert_eq!(count(), 10_000));
        }
    });
}

#[test]
fn a_call_that_always_fails_at_once_lets_a_timeout_through() {
    let retry = Retry::forever().backoff(ms(0), ms(0));
    let call = Limiter::fixed(1).call(retry, || ready(Err::<(), _>(())));
    assert!(rt::block_on(timeout(ms(5), call)).is_err());
}

#[test]
fn extremes() {
    let limiter = Limiter::fixed(usize::MAX).rate(usize::MAX, NEVER);
    assert_eq!(values(rows(3).call_ordered(&limiter, once(), takes)), [0, 1, 2]);
    for limiter in [Limiter::fixed(1), Limiter::adaptive_up_to(usize::MAX)] {
        let call =
            limiter.call(Retry::forever().after(|_: &()| Some(NEVER)), || ready(Err::<(), _>(())));
        assert!(run(timeout(ms(u64::from(u32::MAX)), call)).is_err());
    }
    type Build = fn() -> Limiter;
    let refusals: [(&str, Build); 4] = [
        ("`limit`", || Limiter::fixed(0)),
        ("`max`", || Limiter::adaptive_up_to(0)),
        ("`burst`", || Limiter::fixed(1).rate(0, ms(1))),
        ("`limit`", || (Limiter::adaptive().set_limit(0), Limiter::adaptive()).1),
    ];
    for (name, build) in refusals {
        let refusal = std::panic::catch_unwind(build).unwrap_err();
        assert!(refusal.downcast_ref::<String>().unwrap().contains(name));
    }
}

/// The highest adaptive limit while `job` calls a service that never slows down.
fn highest_limit(job: impl AsyncFnOnce(&Limiter)) -> usize {
    let limiter = Limiter::adaptive();
    let limits = Flux::interval(ms(5)).map(|_| limiter.limit()).take_until(job(&limiter));
    run(limits.max()).unwrap().unwrap()
}

#[test]
fn only_a_backlog_raises_an_adaptive_limit() {
    fn calls(limiter: &Limiter, count: u64) -> BoxFlux<'static, u64, Error> {
        rows(count).call_unordered(limiter, once(), |row| takes(18 + row % 5)).boxed()
    }
    assert_eq!(highest_limit(async |limiter| drop(calls(limiter, 30_000).count().await)), 4096);

    let idle_source = async |limiter: &Limiter| {
        let items = Flux::interval(ms(4)).take(3000).fallible();
        items.call_ordered(limiter, once(), |_| takes(20)).count().await.unwrap();
    };
    assert_eq!(highest_limit(idle_source), 8);
    for pace in [4, 100] {
        let slow =
            async |limiter: &_| calls(limiter, 2000).for_each(|_| sleep(ms(pace))).await.unwrap();
        assert_eq!(highest_limit(slow), 8, "a consumer that takes {pace} ms");
        let slow_loop = async |limiter: &_| {
            let mut calls = calls(limiter, 2000);
            while calls.next().await.is_some() {
                sleep(ms(pace)).await;
            }
        };
        assert_eq!(highest_limit(slow_loop), 8, "a loop that takes {pace} ms");
    }
    let under_a_rate = async |limiter: &Limiter| {
        calls(&limiter.clone().rate(1, ms(10)), 2000).count().await.unwrap();
    };
    assert_eq!(highest_limit(under_a_rate), 8);
}

#[test]
fn an_adaptive_limit_never_delays_one_call_at_a_time() {
    let (time, limiter, mut random) =
        (VirtualTime::new(), Limiter::adaptive(), fastrand::Rng::with_seed(1));
    // The service's speed wanders, as if it were overloaded at times.
    let lengths: Vec<_> = (0..5000).map(|call| random.u64(1..20) * (1 + call / 100 % 7)).collect();
    let calls = Flux::iter(&lengths).then(|millis| limiter.call(once(), || takes(*millis)));
    time.block_on(calls.count()).unwrap();
    assert_eq!(time.elapsed(), ms(lengths.iter().sum()));
}

#[test]
fn only_an_error_that_would_be_retried_lowers_an_adaptive_limit() {
    for (is_overload, limit) in [(true, 1), (false, 8)] {
        let limiter = Limiter::adaptive();
        let retry = once().when(|_: &()| is_overload);
        let call = |_| limiter.call(retry, || sleep(ms(20)).map(Err::<(), _>));
        run(rows::<()>(3000).map_unordered(50, call).count()).unwrap();
        assert_eq!(limiter.limit(), limit);
    }
}

#[test]
fn calls_that_time_out_from_outside_lower_an_adaptive_limit() {
    let (time, limiter) = (VirtualTime::new(), Limiter::adaptive_up_to(64));
    // After a second, the service answers in time only up to four calls at once.
    let attempt = || {
        let stalls = time.elapsed() > ms(1000) && limiter.in_flight() > 4;
        takes(if stalls { 9999 } else { 10 })
    };
    let call = |_| timeout(ms(500), limiter.call(once(), attempt));
    let calls = rows::<()>(u64::MAX).map_unordered(100, call).map(|_| limiter.limit());
    let limits = time.block_on(calls.take_until(sleep(ms(9000))).collect::<Vec<_>>()).unwrap();
    let highest = limits.iter().position(|limit| *limit == 64).unwrap();
    assert!(limits[highest..].iter().any(|limit| *limit <= 16));
}
