//! A long chain must build under the compiler's default limits, also where it has to be `Send`.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;

#[test]
fn thirty_mixed_operators_build_and_run_on_a_task() {
    let time = VirtualTime::new();
    let chain = Flux::iter(0..100_u64)
        .map(|x| x + 1)
        .filter(|x| *x > 0)
        .then(|x| async move { x })
        .timeout(ms(1000))
        .map_ordered(4, |x| async move { x })
        .flat_map(|x| Flux::just(x).fallible())
        .chunks_timeout(4, ms(10))
        .flat_map_iter(|chunk| chunk)
        .merge(Flux::empty().fallible())
        .take(1000)
        .scan((), |(), x| Some(x))
        .distinct()
        .delay(ms(1))
        .chain(Flux::empty().fallible())
        .zip(Flux::iter(0..).fallible())
        .map(|(x, _): (u64, u64)| x)
        .inspect(|_| {})
        .prefetch(8)
        .on_error_resume(Flux::error)
        .skip_while(|x| *x == 0)
        .flat_map_ordered(2, |x| Mono::just(x).fallible())
        .timeout(ms(1000))
        .default_if_empty(0)
        .map_by_key(2, |x| x % 2, |x| async move { x })
        .take_until(sleep(ms(100_000)))
        .rate_limit(10, ms(1))
        .map_unordered(2, |x| async move { x })
        .finally(drop)
        .start_with([0])
        .group_by(2, |x| x % 2, |_, group| group);
    let sum = rt::spawn(&time, async { chain.fold(0, |sum, x| sum + x).await });
    assert_eq!(time.block_on(sum).unwrap().unwrap(), 5050);
}

/// If a stage doubled the code of a run, this would not build.
#[test]
fn many_stages_of_one_kind_build() {
    macro_rules! four_times {
        ($flux:expr, $($stage:tt)+) => { $flux$($stage)+$($stage)+$($stage)+$($stage)+ };
    }
    let chain = four_times!(Flux::iter(0..100), .prefetch(1).prefetch(2).prefetch(3).prefetch(4).prefetch(5).prefetch(6));
    assert_eq!(testkit::run(chain.count()), Ok(100));
    let chain = four_times!(Flux::iter(0..100), .take(99).take(98).take(97).then(std::future::ready).then(std::future::ready).then(std::future::ready));
    assert_eq!(testkit::run(chain.count()), Ok(97));
}
