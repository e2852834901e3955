//! Law 11: zero is refused by name, and the greatest value means no limit.

use creditflow::testkit::{at, ms, run, timeline, values};
use creditflow::*;
use std::future::ready;
use std::panic::catch_unwind;
use std::time::Duration;

fn numbers() -> BoxFlux<'static, u32, Error> {
    Flux::iter(1..=3).fallible().boxed()
}

macro_rules! sized {
    (|$n:ident| $($argument:literal: $chain:expr;)*) => {
        [$(($argument, (|$n| $chain.map(drop).boxed()) as fn(usize) -> BoxFlux<'static, (), Error>)),*]
    };
}

#[test]
fn law_11_sizes() {
    let table = sized! { |n|
        "limit": numbers().map_ordered(n, ready);
        "limit": numbers().try_map_ordered(n, |x| ready(Ok(x)));
        "limit": numbers().map_unordered(n, ready);
        "limit": numbers().try_map_unordered(n, |x| ready(Ok(x)));
        "limit": numbers().map_by_key(n, |x| *x, ready);
        "limit": numbers().flat_map_unordered(n, |_| numbers());
        "limit": numbers().flat_map_ordered(n, |_| numbers());
        "limit": numbers().spawn_ordered(n, rt::Threads, ready);
        "limit": numbers().map_blocking_unordered(n, rt::Threads, |x| x);
        "max_open": numbers().checkpoint(n, |x| *x, |_| ready(Ok(())), |items| items.map(|(_, ticket)| ticket.done()));
        "limit": numbers().map(ready).buffered(n);
        "limit": numbers().map(|x| ready(Ok(x))).try_buffer_unordered(n);
        "size": numbers().try_chunks(n).map_err(|error| error.1);
        "max_groups": numbers().group_by(n, |x| *x, |_, group| group);
        "size": numbers().chunks(n);
        "size": numbers().chunks_timeout(n, Duration::MAX);
        "size": numbers().ready_chunks(n);
        "size": numbers().window(n);
        "size": numbers().window_timeout(n, Duration::MAX);
        "size": numbers().sliding(n, 1).default_if_empty(vec![]);
        "step": numbers().sliding(1, n);
        "max_weight": numbers().chunks_by_weight(n, |_| usize::MAX / 2);
        "max_weight": numbers().chunks_by_weight_timeout(9, n, Duration::MAX, |_| usize::MAX / 2);
        "size": numbers().chunks_by_weight_timeout(n, 9, Duration::MAX, |_| usize::MAX);
        "limit": numbers().expand_unordered(n, |x| ready((x, None)));
        "burst": numbers().rate_limit(n, Duration::MAX);
        "count": numbers().prefetch(n);
        "max_demand": numbers().limit_demand(n);
        "window": numbers().with_window(n).run_on(rt::Threads);
        "window": numbers().with_window(n).delay(ms(1));
        "window": Flux::from_publisher_with_window(n, numbers().into_publisher(rt::Threads));
        "capacity": numbers().on_backpressure_buffer(n, Overflow::Fail);
        "capacity": Flux::from_callback(n, Overflow::Wait, |emitter| (emitter.offer(1), emitter.close()));
        "capacity": SubmissionPublisher::<u8>::with_capacity(n).flux().on_error_return(0).fallible();
        "buffer": numbers().share(Share::default().buffer(n).replay(n)).flux();
        "readers": numbers().share(Share::default().start_at(n)).flux();
        "sizes": Flux::paged((), n..=n, |(), _| ready(Ok((vec![1], None))));
    };
    for (line, (argument, build)) in table.into_iter().enumerate() {
        let refusal = catch_unwind(|| drop(build(0))).expect_err("0 was accepted");
        assert!(
            refusal.downcast_ref::<String>().unwrap().contains(&format!("`{argument}`")),
            "line {line}"
        );
        assert!(!values(build(usize::MAX)).is_empty(), "line {line}");
    }
}

#[test]
fn law_11_zero_is_an_ordinary_count() {
    assert_eq!(values(numbers().take(0)), [0; 0]);
    assert_eq!(values(numbers().take_last(0)), [0; 0]);
    assert_eq!(
        values(numbers().skip(0).skip_last(0).share(Share::default().replay(0)).flux()),
        [1, 2, 3]
    );
    assert_eq!(
        values(numbers().skip(usize::MAX).chain(numbers().take_last(usize::MAX))),
        [1, 2, 3]
    );
}

#[test]
fn law_11_the_longest_duration_never_passes() {
    let (never, events) = (Duration::MAX, || at([(0, 1), (u64::from(u32::MAX), 2)]));
    assert_eq!(values(events().timeout(never)), [1, 2]);
    assert_eq!(values(events().timeout_first(never, never).timeout_total(never)), [1, 2]);
    assert_eq!(values(events().heartbeat(never, || 0)), [1, 2]);
    assert_eq!(values(events().debounce(never)), [2]);
    assert_eq!(values(events().sample(never)), [2]);
    assert_eq!(values(events().throttle_first(never)), [1]);
    assert_eq!(values(events().throttle_latest(never)), [1, 2]);
    assert_eq!(values(events().chunks_timeout(9, never)), [[1, 2]]);
    assert_eq!(values(events().delay(ms(1)).stop_on(ready(()), never)), [0; 0]);
    let stalled = Flux::interval(never)
        .map(drop)
        .merge(Flux::just(()).delay(never))
        .merge(Mono::timer(never));
    assert!(timeline(stalled.take_until(sleep(ms(u64::from(u32::MAX))))).is_empty());
    let retried = Flux::retry(Retry::forever().backoff(never, never), numbers);
    assert_eq!(run(retried.count()).unwrap(), 3);
}
