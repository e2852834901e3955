//! Seeded random chains against a `Vec` model, under random demand and injected `Pending`.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use fastrand::Rng;
use futures::FutureExt;
use std::collections::HashSet;
use std::pin::Pin;
use std::task::{Context, Poll};

type Numbers = BoxFlux<'static, u64, Error>;

/// Items, and whether an error follows them.
type Model = (Vec<u64>, bool);

/// Answers `Pending` at random, and at random narrows or closes the credit it passes on.
///
/// The count is how often it has done so since its last item: with no limit, virtual time would
/// hardly ever move.
struct Fickle(Numbers, Rng, u8);

impl Source for Fickle {
    type Item = u64;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, u64, Error>> {
        let Self(flux, rng, tricks) = self.get_mut();
        let (flux, demand) = (Pin::new(flux), credit.demand().min(rng.usize(1..8)));
        let trick = rng.u8(if *tricks < 4 { 0..6 } else { 3..6 });
        let polled = match trick {
            0 => Poll::Pending,
            1 => flux.poll_signal(cx, credit.closed()),
            2 => flux.poll_signal(cx, credit.with_demand(0)),
            3 => flux.poll_signal(cx, credit.with_demand(demand)),
            _ => flux.poll_signal(cx, credit),
        };
        if trick < 3 {
            cx.waker().wake_by_ref();
        }
        *tricks = if polled.is_ready() { 0 } else { *tricks + u8::from(trick < 3) };
        polled
    }
}

fn fickle(flux: Numbers, rng: &mut Rng) -> Numbers {
    Flux::from_source(Fickle(flux, rng.fork(), 0)).boxed()
}

fn source(rng: &mut Rng, may_fail: bool) -> (Numbers, Model) {
    let longest = if rng.u8(..10) == 0 { 1500 } else { 20 };
    let items: Vec<_> = (0..rng.usize(..longest)).map(|_| rng.u64(..10)).collect();
    let fails = may_fail && rng.u8(..4) == 0;
    let signals = items.clone().into_iter().map(Ok).chain(fails.then(|| Err(Error::new("failed"))));
    let flux = match rng.u8(..5) {
        // With no box in between, `take` reads its input in runs.
        2 if !fails => {
            Flux::iter(items.clone().into_iter().cycle()).take(items.len()).fallible().boxed()
        }
        0 => Flux::iter(signals).dematerialize().boxed(),
        1 => Flux::from_try_stream(futures::stream::iter(signals)).boxed(),
        _ => fickle(Flux::from_try_stream(futures::stream::iter(signals)).boxed(), rng),
    };
    (flux, (items, fails))
}

async fn later(x: u64) -> u64 {
    sleep(ms(x % 3)).await;
    x
}

fn repeated(x: u64) -> Vec<u64> {
    vec![x; x as usize % 3]
}

fn digest(items: &[u64]) -> u64 {
    items.iter().fold(0, |digest, x| (digest * 31 + x) % 1009)
}

/// For an operator that may reorder: makes the output comparable.
fn sorted(flux: Flux<impl Source<Item = u64, Error = Error> + Send + 'static>) -> Numbers {
    let sort = |mut all: Vec<u64>| {
        all.sort();
        all
    };
    flux.chunks(usize::MAX).flat_map_iter(sort).boxed()
}

fn extend(
    flux: Numbers,
    (mut items, fails): Model,
    rng: &mut Rng,
    time: &VirtualTime,
) -> (Numbers, Model) {
    let (n, time) = (rng.usize(1..5), time.clone());
    let (k, iter) = (n as u64, items.clone().into_iter());
    let inner = |x| Flux::iter(repeated(x)).then(later).fallible();
    let (other, (others, _)) = source(rng, false);
    let in_order = |mut items: Vec<u64>| {
        items.sort();
        items
    };
    let (flux, items) = match rng.u8(..32) {
        0 => (flux.map(move |x| x + k).boxed(), iter.map(|x| x + k).collect()),
        1 => (flux.filter(move |x| x % 5 != k).boxed(), iter.filter(|x| x % 5 != k).collect()),
        2 => {
            return (
                flux.take(n * 3).boxed(),
                (iter.take(n * 3).collect(), fails && items.len() < n * 3),
            );
        }
        3 => (flux.skip(n).boxed(), iter.skip(n).collect()),
        4 => (flux.skip_while(move |x| *x > k).boxed(), iter.skip_while(|x| *x > k).collect()),
        5 => (
            flux.take_last(n).boxed(),
            if fails { vec![] } else { items.split_off(items.len().saturating_sub(n)) },
        ),
        6 => (flux.skip_last(n).boxed(), iter.take(items.len().saturating_sub(n)).collect()),
        7 => {
            let mut seen = HashSet::new();
            (flux.distinct().boxed(), iter.filter(|x| seen.insert(*x)).collect())
        }
        8 => (
            flux.chunks(n).map(|chunk| digest(&chunk)).boxed(),
            items.chunks(n).map(digest).collect(),
        ),
        9 => (
            flux.sliding(n, 2).map(|run| digest(&run)).boxed(),
            items.windows(n).step_by(2).map(digest).collect(),
        ),
        10 => (flux.chunks_timeout(n, ms(k)).flat_map_iter(|chunk| chunk).boxed(), items),
        11 => (flux.ready_chunks(n).flat_map_iter(|chunk| chunk).boxed(), items),
        12 => (flux.window_timeout(n, ms(k)).flat_map_ordered(n, |window| window).boxed(), items),
        13 => (flux.then(later).boxed(), items),
        14 => (flux.map_ordered(n, later).boxed(), items),
        15 => (sorted(flux.map_unordered(n, later)), in_order(items)),
        16 => (sorted(flux.map_by_key(n, |x| x % 3, later)), in_order(items)),
        17 => (flux.flat_map(inner).boxed(), iter.flat_map(repeated).collect()),
        18 => (
            flux.with_window(1).flat_map_ordered(n, inner).boxed(),
            iter.flat_map(repeated).collect(),
        ),
        19 if !fails => {
            (sorted(flux.flat_map_unordered(n, inner)), in_order(iter.flat_map(repeated).collect()))
        }
        20 if !fails => (sorted(flux.merge(other)), in_order([items, others].concat())),
        21 if !fails => {
            (sorted(Flux::merge_all([flux, other])), in_order([items, others].concat()))
        }
        22 if !fails => (
            flux.zip(other).map(|(a, b)| a + b).boxed(),
            iter.zip(others).map(|(a, b)| a + b).collect(),
        ),
        23 => (flux.chain(other).boxed(), if fails { items } else { [items, others].concat() }),
        24 => {
            return (
                flux.on_error_resume(|_| other).boxed(),
                (if fails { [items, others].concat() } else { items }, false),
            );
        }
        25 => (
            sorted(flux.with_window(n).group_by(3, |x| x % 3, |_, group| group.then(later))),
            in_order(items),
        ),
        26 => (flux.with_window(n).run_on(time).boxed(), items),
        27 => (Flux::from_publisher_with_window(n, flux.into_publisher(time)).boxed(), items),
        28 => (flux.share(Share::default().buffer(n)).flux().boxed(), items),
        29 => (flux.with_window(n).delay(ms(k)).timeout(ms(1_000_000)).boxed(), items),
        30 => (flux.via_stream(|items| items).boxed(), items),
        _ => (flux.prefetch(n).limit_demand(n).boxed(), items),
    };
    (flux, (items, fails))
}

#[test]
fn random_chains_agree_with_the_model() {
    for seed in 0..3000 {
        let (mut rng, time) = (Rng::with_seed(seed), VirtualTime::new());
        let (mut flux, mut model) = source(&mut rng, true);
        for _ in 0..rng.usize(1..7) {
            (flux, model) = extend(flux, model, &mut rng, &time);
            if rng.u8(..3) == 0 {
                flux = fickle(flux, &mut rng);
            }
        }
        if rng.u8(..3) == 0 {
            // This makes single polls of any run.
            flux = flux.limit_demand(UNBOUNDED).boxed();
        }
        let mut items = Vec::new();
        // A fold reads in long runs, and `for_each` in short ones with closed polls in between.
        let consumer = match rng.bool() {
            true => flux.fold((), |(), x| items.push(x)).left_future(),
            false => flux
                .for_each(|x| {
                    items.push(x);
                    sleep(ms(rng.u64(..8).saturating_sub(4)))
                })
                .right_future(),
        };
        let end = time
            .block_on(timeout(ms(100_000_000), consumer))
            .unwrap_or_else(|_| panic!("seed {seed} hung"));
        assert_eq!((items, end.is_err()), model, "seed {seed}");
        time.shut_down();
    }
}
