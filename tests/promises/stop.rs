//! A graceful stop delivers all that was accepted, or says how much it did not, within its grace.

use crate::{Numbers, abandoned, accepted};
use creditflow::testkit::{VirtualTime, ms, outcome, run, values};
use creditflow::*;
use std::future::pending;

fn ticks() -> Numbers {
    Flux::interval(ms(10)).map(|tick| tick as u32).fallible().boxed()
}

fn never() -> Numbers {
    Flux::never().fallible().boxed()
}

fn stopped<T>(flux: Flux<impl Source<Item = T, Error = Error>>) -> (usize, Result<(), usize>) {
    let (items, end) = outcome(flux.stop_on(sleep(ms(25)), ms(5000)));
    (items.len(), end.map_err(|error| abandoned(&error)))
}

#[test]
fn accepted_items_get_the_partners_that_they_need() {
    assert_eq!(stopped(accepted(10).zip(ticks())), (10, Ok(())));
    assert_eq!(stopped(ticks().zip(accepted(10))), (10, Ok(())));
    assert_eq!(stopped(accepted(10).zip(ticks().start_with([0]))), (10, Ok(())));
    assert_eq!(
        stopped(Flux::iter(0..).fallible().zip(accepted(10)).delay_each(ms(10))),
        (10, Ok(()))
    );
    assert_eq!(stopped(Flux::zip_all([accepted(10), ticks()])), (10, Ok(())));
    assert_eq!(stopped(Flux::zip_all([ticks(), accepted(10), ticks()])), (10, Ok(())));
    assert_eq!(stopped(Flux::iter(0..).fallible().zip(ticks())), (2, Ok(())));
    assert_eq!(stopped(Flux::just(1).fallible().zip(accepted(0))), (0, Ok(())));
    assert_eq!(
        stopped(Flux::zip_all([Flux::just(1).fallible().boxed(), accepted(0)])),
        (0, Ok(()))
    );
}

#[test]
fn accepted_items_with_no_partner_are_abandoned() {
    assert_eq!(stopped(accepted(10).zip(accepted(3))), (3, Err(7)));
    assert_eq!(stopped(Flux::zip_all([accepted(3), accepted(10), ticks()])), (3, Err(7)));
    let time = VirtualTime::new();
    let across = accepted(10).zip(never()).run_on(time.clone()).stop_on(sleep(ms(25)), ms(5000));
    assert_eq!(abandoned(&time.block_on(across.drain()).unwrap_err()), 10);
}

#[test]
fn items_with_no_partner_are_counted_when_the_grace_cuts_their_report_off() {
    type Across = fn(Numbers, VirtualTime) -> Numbers;
    let ways: [Across; 2] =
        [|f, time| f.run_on(time).boxed(), |f, _| f.share(Share::default()).flux().boxed()];
    for (line, across) in ways.into_iter().enumerate() {
        let time = VirtualTime::new();
        let pairs = across(accepted(10).zip(accepted(3)).map(|(x, _)| x).boxed(), time.clone());
        let end = time.block_on(pairs.stop_on(sleep(ms(5)), ms(10)).for_each(|_| sleep(ms(10))));
        assert_eq!(abandoned(&end.unwrap_err()), 1 + 7, "line {line}");
    }
}

#[test]
fn the_count_crosses_several_hops() {
    let time = VirtualTime::new();
    let hops = accepted(100).with_window(1).run_on(time.clone()).run_on(time.clone());
    let stuck = hops.run_on(time.clone()).stop_on(sleep(ms(5)), ms(10)).for_each(|_| pending());
    assert_eq!(abandoned(&time.block_on(stuck).unwrap_err()), 99);
}

#[test]
fn a_later_flux_of_a_concat_accepts_nothing_after_the_stop() {
    let (emitter, later) = Flux::channel(9, Overflow::Wait);
    emitter.offer(0).unwrap();
    let both = Flux::concat([accepted(1).delay_each(ms(100)).boxed(), later.boxed()]);
    let offer = async {
        sleep(ms(50)).await;
        emitter.offer(1).map_err(|refused| refused.reason)
    };
    let count = both.stop_on(sleep(ms(25)), ms(5000)).count();
    let (count, offered) = run(futures::future::join(count, offer));
    assert_eq!((count.unwrap(), offered), (2, Err(Refusal::NoConsumer)));
}

#[test]
fn a_stop_visits_the_later_fluxes_of_a_concat() {
    assert_eq!(stopped(Flux::concat([never(), accepted(10)])), (10, Ok(())));
    assert_eq!(stopped(never().chain(accepted(10))), (10, Ok(())));
    assert_eq!(stopped(Flux::concat(std::iter::repeat_with(never))), (0, Ok(())));
    let stuck = || accepted(1).then(|_| pending::<u32>()).boxed();
    assert_eq!(stopped(Flux::concat([stuck(), accepted(10)])), (0, Err(11)));
    assert_eq!(stopped(stuck().chain(accepted(10))), (0, Err(11)));
}

#[test]
fn an_input_that_the_stop_ended_hides_no_accepted_items_of_another() {
    let late = || accepted(10).delay_each(ms(100)).boxed();
    assert_eq!(stopped(never().race(late())), (10, Ok(())));
    assert_eq!(stopped(late().race(never())), (10, Ok(())));
    assert_eq!(stopped(Flux::race_all([never(), late(), never()])), (10, Ok(())));
    assert_eq!(stopped(Flux::race_all([never(), never()])), (0, Ok(())));
    assert_eq!(stopped(never().combine_latest(late())), (0, Err(10)));
    assert_eq!(stopped(late().combine_latest(never())), (0, Err(10)));
    assert_eq!(stopped(Flux::combine_latest_all([late(), never(), late()])), (0, Err(20)));
    assert_eq!(stopped(Flux::combine_latest_all([never(), never()])), (0, Ok(())));
    assert_eq!(
        stopped(never().combine_latest(late().share(Share::default()).flux())),
        (0, Err(10))
    );
    assert_eq!(
        stopped(never().combine_latest(never().switch_if_empty(accepted(10)))),
        (0, Err(10))
    );
    assert_eq!(stopped(never().combine_latest(ticks())), (0, Ok(())));
}

#[test]
fn an_input_that_ends_by_itself_wins_a_race_under_a_stop_too() {
    let after = |millis| Mono::timer(ms(millis)).fallible().into_flux();
    assert_eq!(stopped(after(100).filter(|()| false).race(after(200))), (0, Ok(())));
}

#[test]
fn an_error_whose_clean_up_outlasts_the_grace_is_not_lost() {
    let time = VirtualTime::new();
    let failing = || Flux::error(Error::new("no"));
    let slow = |flux: Numbers| flux.finally_async(time.clone(), |_| sleep(ms(9000)));
    let chains: [Numbers; 4] = [
        slow(failing().boxed()).boxed(),
        slow(accepted(1)).try_map(|_| Err(Error::new("no"))).boxed(),
        failing().chain(slow(never())).boxed(),
        Flux::concat([failing().boxed(), slow(never()).boxed()]).boxed(),
    ];
    for (line, chain) in chains.into_iter().enumerate() {
        let end = time.block_on(chain.stop_on(sleep(ms(5)), ms(50)).drain());
        assert_eq!(end.unwrap_err().to_string(), "no", "line {line}");
    }
}

#[test]
fn a_stop_does_not_swallow_an_error() {
    let failing = accepted(1).try_then(|_| async {
        sleep(ms(50)).await;
        Err::<u32, _>(Error::new("no"))
    });
    let items = values(failing.materialize().stop_on(sleep(ms(25)), ms(5000)));
    assert!(matches!(items[..], [Err(_)]));
}

/// A sink that takes nothing, or that takes everything and never flushes.
fn stalled_sink(is_full: bool) -> impl futures::Sink<u32, Error = Error> {
    use futures::SinkExt;
    let stalled = futures::sink::unfold((), |(), _: u32| pending::<Result<(), Error>>());
    Box::pin(stalled).buffer(if is_full { 0 } else { 1000 })
}

#[test]
fn the_grace_binds_a_stalled_consumer() {
    type Consume =
        fn(Numbers, VirtualTime) -> futures::future::LocalBoxFuture<'static, Result<(), Error>>;
    macro_rules! consumers {
        (|$f:ident, $t:ident| $($end:expr;)*) => {
            [$((stringify!($end), (|$f, $t| { let _ = &$t; Box::pin($end) }) as Consume)),*]
        };
    }
    let consumers = consumers! { |f, t|
        f.for_each(|_| pending());
        f.try_for_each(|_| pending());
        f.try_fold((), |(), _| pending());
        f.forward(stalled_sink(true));
        f.forward(stalled_sink(false));
        f.map_unordered(8, |_| pending::<()>()).drain();
        f.flat_map(|_| never()).drain();
        f.map(|x| x + 1).map_err(|error| error).prefetch(9).for_each(|_| pending());
        f.start_with([0]).chain(never()).forward(stalled_sink(false));
        f.take(2).finally(drop).for_each(|_| pending());
        f.run_on(t).for_each(|_| pending());
    };
    for (name, consume) in consumers {
        // The source is still live at the stop, or has ended long before it.
        for source in [accepted(3), accepted(3).take(3).boxed()] {
            let time = VirtualTime::new();
            let stopping = source.stop_on(sleep(ms(25)), ms(100)).boxed();
            let end = time.block_on(timeout(ms(9000), consume(stopping, time.clone())));
            abandoned(&end.unwrap_or_else(|_| panic!("{name} never ended")).unwrap_err());
            assert_eq!(time.elapsed(), ms(125), "{name}");
        }
    }
}

#[test]
fn the_grace_stays_inside_a_merge_an_inner_flux_and_a_recovery() {
    let stopping = || accepted(1).stop_on(sleep(ms(25)), ms(100)).boxed();
    let chains: [Numbers; 4] = [
        stopping().merge(Flux::empty().fallible()).boxed(),
        Flux::just(()).fallible().flat_map(move |()| stopping()).boxed(),
        stopping().on_error_resume(Flux::error).boxed(),
        stopping().share(Share::default()).flux().boxed(),
    ];
    for chain in chains {
        run(chain.for_each(|_| sleep(ms(1000)))).unwrap();
    }
}

#[cfg(feature = "io")]
#[test]
fn a_peer_that_does_not_read_holds_up_neither_a_stop_nor_a_timeout() {
    use tokio::io::AsyncWriteExt;

    let (time, (near, _far)) = (VirtualTime::new(), tokio::io::duplex(64));
    let writing =
        Flux::iter(std::iter::repeat("data")).stop_on(sleep(ms(25)), ms(100)).write_to_tokio(near);
    abandoned(&time.block_on(timeout(ms(9000), writing)).expect("it never ended").unwrap_err());
    assert_eq!(time.elapsed(), ms(125));

    let (time, (near, mut far)) = (VirtualTime::new(), tokio::io::duplex(64));
    let (reader, writer) = tokio::io::split(near);
    time.block_on(far.write_all(&[0; 64])).unwrap();
    let twice =
        io::read_tokio(reader).map_err(Error::new).timeout(ms(50)).map(|data| data.repeat(2));
    let end =
        time.block_on(timeout(ms(9000), twice.write_to_tokio(writer))).expect("it never ended");
    assert_eq!((end.unwrap_err().kind(), time.elapsed()), (ErrorKind::Timeout, ms(1050)));
}

#[test]
fn a_timed_batch_does_not_wait_for_a_straggler() {
    let calls = || accepted(16).map_unordered(16, |x| sleep(ms(if x == 0 { 60_000 } else { 10 })));
    let (batches, end) =
        outcome(calls().chunks_timeout(50, ms(5000)).stop_on(sleep(ms(25)), ms(1000)));
    assert_eq!((batches.concat().len(), abandoned(&end.unwrap_err())), (15, 1));
    let windows = calls().window_timeout(50, ms(5000)).try_then(|window| window.count());
    let (counts, end) = outcome(windows.stop_on(sleep(ms(25)), ms(1000)));
    assert_eq!((counts, abandoned(&end.unwrap_err())), (vec![15], 1));
}

#[test]
fn the_count_includes_what_any_stage_holds() {
    let time = VirtualTime::new();
    let across = |_, group: Flux<_>| group.with_window(1).run_on(time.clone());
    let groups = accepted(100).group_by(9, |x| x % 3, across).stop_on(sleep(ms(5)), ms(10));
    let end = time.block_on(groups.for_each(|_| sleep(ms(10))));
    assert_eq!(abandoned(&end.unwrap_err()), 98);

    let failing = |_| {
        Mono::retry(Retry::times(9).backoff(ms(9000), ms(9000)), || Mono::error(Error::new("no")))
    };
    let chains: [(&str, Numbers, usize); 7] = [
        ("flat_map_iter", accepted(1).flat_map_iter(|_| 0..100).boxed(), 100),
        (
            "flat_map",
            accepted(2).flat_map(|_| Flux::iter(0..100).map(|x| x).fallible()).boxed(),
            101,
        ),
        ("skip_last", accepted(100).skip_last(20).boxed(), 100),
        ("hub", accepted(500).share(Share::default()).flux().boxed(), 500),
        ("retry", accepted(5).flat_map_unordered(9, failing).boxed(), 5),
        ("group_by", accepted(100).group_by(9, |x| x % 3, |_, group| group.take(1)).boxed(), 100),
        ("window", accepted(100).window(30).flat_map(|window| window).boxed(), 100),
    ];
    for (name, chain, total) in chains {
        let mut delivered = 0;
        let end = run(chain.stop_on(sleep(ms(5)), ms(90)).for_each(|_| {
            delivered += 1;
            sleep(ms(10))
        }));
        assert_eq!(delivered + abandoned(&end.unwrap_err()), total, "{name}");
    }
}
