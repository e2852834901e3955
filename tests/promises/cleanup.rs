//! A chain waits for its own clean-up, innermost first.

use crate::{Log, Numbers};
use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use futures::future::BoxFuture;
use std::future::{pending, ready};

fn release(
    log: &Log,
    name: &'static str,
    millis: u64,
) -> impl FnOnce(Ending) -> BoxFuture<'static, ()> + Send + use<> {
    let log = log.clone();
    move |how| {
        Box::pin(async move {
            sleep(ms(millis)).await;
            log.note(format!("{name} {how:?}"));
        })
    }
}

/// The inner release is the slower, so only waiting for it puts it first.
fn nested(time: &VirtualTime, log: &Log, body: Numbers) -> Numbers {
    let (inner, outer) = (release(log, "inner", 20), release(log, "outer", 10));
    let inner = Flux::using_async(time.clone(), ready(Ok(())), |()| body, |(), how| inner(how));
    Flux::using_async(time.clone(), ready(Ok(())), |()| inner, |(), how| outer(how)).boxed()
}

fn numbers() -> Numbers {
    Flux::iter(0..).fallible().boxed()
}

#[test]
fn a_mono_completes_before_its_value_is_returned() {
    type Chain = fn(VirtualTime, Log) -> BoxMono<'static, u32, Error>;
    fn one() -> BoxMono<'static, u32, Error> {
        Mono::timer(ms(1)).map(|()| 7).fallible().boxed()
    }
    let chains: [Chain; 5] = [
        |t, log| one().via(move |f| f.finally_async(t, release(&log, "it", 10))).boxed(),
        |t, log| one().into_flux().finally_async(t, release(&log, "it", 10)).first().boxed(),
        |t, log| {
            one()
                .run_on(t.clone())
                .via(move |f| f.finally_async(t, release(&log, "it", 10)))
                .boxed()
        },
        |t, log| {
            let (executor, release) = (t.clone(), release(&log, "it", 10));
            one().via(|f| f.finally_async(executor, release)).run_on(t).boxed()
        },
        |t, log| {
            one()
                .zip(one().into_flux().finally_async(t, release(&log, "it", 10)))
                .map(|(x, _)| x)
                .boxed()
        },
    ];
    for (line, chain) in chains.into_iter().enumerate() {
        let (time, log) = (VirtualTime::new(), Log::default());
        assert_eq!(time.block_on(chain(time.clone(), log.clone())).unwrap(), Some(7));
        assert_eq!(log.events(), ["it Completed"], "line {line}");
    }
    let (time, log) = (VirtualTime::new(), Log::default());
    time.block_on(nested(&time, &log, one().into_flux().boxed()).first()).unwrap();
    assert_eq!(log.events(), ["inner Completed", "outer Completed"]);
}

#[test]
fn releases_finish_innermost_first_before_the_terminal_returns() {
    type End = fn(Numbers, VirtualTime) -> futures::future::LocalBoxFuture<'static, ()>;
    macro_rules! ends {
        (|$f:ident, $t:ident| $($end:expr;)*) => {
            [$((stringify!($end), (|$f, $t| Box::pin(async move { let _ = &$t; let _ = $end.await; })) as End)),*]
        };
    }
    fn no<T>() -> Result<T, Error> {
        Err(Error::new("no"))
    }
    let ends = ends! { |f, t|
        f.take(3).drain();
        f.skip(1).first();
        f.take_while(|x| *x < 3).drain();
        f.delay_each(ms(1)).take_until(sleep(ms(5))).drain();
        f.delay_each(ms(1)).skip(1).try_map(|_| no::<()>()).drain();
        f.skip(1).try_for_each(|_| ready(no()));
        f.skip(1).try_fold((), |(), _| ready(no()));
        f.skip(1).forward(futures::sink::unfold((), |(), _| ready(no())));
        f.skip(1).then(|_| pending::<()>()).timeout(ms(50)).drain();
        f.skip(1).flat_map(|_| Flux::error::<(), _>(Error::new("no"))).drain();
        f.merge(Mono::timer(ms(1)).fallible().try_map(|()| no())).delay_each(ms(1)).drain();
        f.zip(Flux::iter(0..3).fallible()).drain();
        f.skip(1).then(|_| pending()).race(Mono::timer(ms(1)).fallible()).drain();
        f.run_on(t).take(3).drain();
        f.share(Share::default()).flux().take(3).drain();
        f.window(2).take(2).flat_map(|window| window).drain();
        async { let mut f = f.take(3); while f.next().await.is_some() {} };
    };
    for (name, end) in ends {
        let (time, log) = (VirtualTime::new(), Log::default());
        time.block_on(end(nested(&time, &log, numbers()), time.clone()));
        assert_eq!(log.events(), ["inner Cancelled", "outer Cancelled"], "{name}");
    }
}

#[test]
fn an_input_that_is_never_reached_is_released_before_the_terminal_returns() {
    fn failing() -> Numbers {
        Flux::error(Error::new("no")).boxed()
    }
    let chains: [fn(Numbers) -> Numbers; 6] = [
        |f| f.take(0).boxed(),
        |f| failing().chain(f).boxed(),
        |f| numbers().chain(f).take(3).boxed(),
        |f| numbers().take(3).switch_if_empty(f).boxed(),
        |f| Flux::concat([failing(), numbers(), f]).boxed(),
        |f| Flux::concat([numbers(), f]).take(3).boxed(),
    ];
    for (line, chain) in chains.into_iter().enumerate() {
        let (time, log) = (VirtualTime::new(), Log::default());
        let unreached = numbers().finally_async(time.clone(), release(&log, "it", 10));
        let _end = time.block_on(chain(unreached.boxed()).drain());
        assert_eq!(log.events(), ["it Cancelled"], "line {line}");
        let unreached = numbers().finally_async(time.clone(), release(&log, "hop", 10));
        let _end = time.block_on(chain(unreached.run_on(time.clone()).boxed()).drain());
        assert_eq!(log.events(), ["it Cancelled", "hop Cancelled"], "line {line}");
    }
    let lazy = (0..9).map(|n| if n == 0 { numbers() } else { panic!("flux {n} was made") });
    assert_eq!(VirtualTime::new().block_on(Flux::concat(lazy).take(3).count()).unwrap(), 3);
}

#[test]
fn a_retry_opens_its_resource_again_only_after_the_release() {
    let (time, log) = (VirtualTime::new(), Log::default());
    let attempt = || {
        log.note("open");
        numbers()
            .finally_async(time.clone(), release(&log, "it", 10))
            .skip(1)
            .try_map(|_| Err::<(), _>(Error::new("no")))
    };
    time.block_on(Flux::retry(Retry::times(1), attempt).drain()).unwrap_err();
    assert_eq!(log.events(), ["open", "it Cancelled", "open", "it Cancelled"]);
}

#[test]
fn a_slow_release_moves_to_the_executor_after_a_limit_or_the_grace() {
    type Chain = fn(Numbers) -> Numbers;
    let chains: [(Chain, u64); 2] =
        [(|f| f.timeout(ms(50)).boxed(), 100), (|f| f.stop_on(sleep(ms(20)), ms(50)).boxed(), 70)];
    for (chain, returns_at) in chains {
        let (time, log) = (VirtualTime::new(), Log::default());
        let idle = Flux::never().fallible().finally_async(time.clone(), release(&log, "it", 1000));
        assert_eq!(
            time.block_on(chain(idle.boxed()).drain()).unwrap_err().kind(),
            ErrorKind::Timeout
        );
        assert_eq!((time.elapsed(), log.events().len()), (ms(returns_at), 0));
        time.run_for(ms(1000));
        assert_eq!(log.events().len(), 1);
    }
}

#[test]
fn a_dropped_flux_is_released_innermost_first_too() {
    let (time, log) = (VirtualTime::new(), Log::default());
    let mut flux = nested(&time, &log, numbers());
    time.block_on(flux.next());
    drop(flux);
    time.run_for(ms(100));
    assert_eq!(log.events(), ["inner Cancelled", "outer Cancelled"]);
}

#[test]
fn a_borrowed_flux_is_not_released() {
    let (time, log) = (VirtualTime::new(), Log::default());
    let mut flux = nested(&time, &log, numbers());
    assert_eq!(time.block_on(flux.by_ref().finally(drop).first()).unwrap(), Some(0));
    assert_eq!((time.block_on(flux.next()).unwrap().unwrap(), log.events().len()), (1, 0));
}

#[test]
fn a_hop_with_no_release_does_not_wait_for_a_blocked_source() {
    crate::common::within_deadline("a blocked source".into(), || {
        let (sender, receiver) = std::sync::mpsc::channel();
        sender.send(1).unwrap();
        assert_eq!(
            rt::block_on(Flux::from_blocking_iter(receiver).take_through(|_| true).count())
                .unwrap(),
            1
        );
    });
}
