//! Keeps `docs/from-reactor.md` in step with the API, and runs its recipes.

mod sources;

use creditflow::testkit::{ms, outcome, run, timeline, values};
use creditflow::*;
use futures::{FutureExt, TryFutureExt};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

type Numbers = BoxFlux<'static, u32, &'static str>;

/// The rows of one table of the page.
fn table(heading: &str) -> BTreeMap<&'static str, &'static str> {
    let section = include_str!("../docs/from-reactor.md")
        .split("\n## ")
        .find(|part| part.starts_with(heading));
    let rows =
        section.unwrap().lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    rows.map(|(name, here)| (name, here.trim_end_matches(" |"))).collect()
}

#[test]
fn each_name_is_listed_once() {
    let rows = include_str!("data/reactor-methods.tsv")
        .lines()
        .map(|line| line.split('\t').collect::<Vec<_>>());
    let names: BTreeSet<_> =
        rows.filter(|row| ["Flux", "Mono"].contains(&row[0])).map(|row| row[1]).collect();
    let mut listed: Vec<_> = ["Methods", "Recipes", "Left out"]
        .into_iter()
        .flat_map(|part| table(part).into_keys())
        .collect();
    listed.sort();
    assert_eq!((names.len(), listed), (211, Vec::from_iter(names)));
    assert!(table("Methods").len() + table("Recipes").len() >= 190);
}

#[test]
fn each_method_exists() {
    let read = |file| std::fs::read_to_string(file).unwrap();
    let code: String = sources::files("src").into_iter().map(read).collect();
    let code = code.replace("pub async fn", "pub fn").replace('<', "(");
    for method in table("Methods").into_values().flat_map(|here| here.split(", ")) {
        assert!(
            code.contains(&format!("pub fn {}(", method.trim_matches('`'))),
            "{method} is gone"
        );
    }
}

#[test]
fn each_recipe_is_run_below() {
    let squeezed = |text: &str| text.replace([' ', '\\', '`'], "");
    let checks = squeezed(include_str!("from_reactor.rs"));
    for (name, recipe) in table("Recipes") {
        assert!(checks.contains(&squeezed(recipe)), "the recipe for `{name}` is not tested");
    }
}

fn numbers<const N: usize>(items: [u32; N]) -> Numbers {
    Flux::iter(items).fallible().boxed()
}

fn odd(x: &u32) -> bool {
    x % 2 == 1
}

fn tally<S: Source>(source: S) -> (usize, Result<(), S::Error>) {
    let (items, end) = outcome(source);
    (items.len(), end)
}

#[test]
#[rustfmt::skip]
fn recipes_give_the_right_results() {
    let (d, executor, noted) = (ms(10), rt::Threads, RefCell::new(Vec::new()));
    let note = |x: u32| noted.borrow_mut().push(x);
    let mut answers = [None, None, Some(7)].into_iter();
    macro_rules! check {
        (|$a:ident, $b:ident, $bad:ident, $none:ident, $m:ident| $($got:expr => $expected:expr;)*) => {$({
            let ($a, $b, $none, $m) = (numbers([1, 2, 3]), numbers([4, 5]), numbers([]), numbers([1]).first());
            let $bad = numbers([1]).chain(Flux::error("no")).boxed();
            let _ = (&$a, &$b, &$bad, &$none, &$m);
            let (got, expected) = ($got, $expected);
            assert_eq!(got, expected, "{}", stringify!($got));
        })*};
    }
    check! { |a, b, bad, none, m|
        run(m.into_flux().merge(b).drain()) => Ok(());
        rt::block_on(m) => Ok(Some(1));
        rt::block_on(a.first()) => Ok(Some(1));
        rt::block_on(a.last()) => Ok(Some(3));
        values(a.chunks_by_key(odd).filter(|run| odd(&run[0]))) => [[1], [3]];
        rt::block_on(a.map_err(Error::new).run_on(executor).count()).unwrap() => 3;
        values(a.map(u64::from)) => [1_u64, 2, 3];
        outcome(bad.map_err(|error| format!("loading: {error}"))) => (vec![1], Err("loading: no".to_owned()));
        run(a.map(|x| (x, x * 2)).collect::<BTreeMap<_, _>>()).unwrap() => BTreeMap::from([(1, 2), (2, 4), (3, 6)]);
        run(a.fold(BTreeMap::<_, Vec<_>>::new(), |mut map, x| { map.entry(odd(&x)).or_default().push(x); map })).unwrap() => BTreeMap::from([(false, vec![2]), (true, vec![1, 3])]);
        run(b.chain(a).collect::<BinaryHeap<_>>().map_ok(BinaryHeap::into_sorted_vec)).unwrap() => [1, 2, 3, 4, 5];
        outcome(bad.materialize().chain(b.materialize()).delay_errors()) => (vec![1, 4, 5], Err("no"));
        outcome(Flux::iter([bad, b]).flat_map(Flux::materialize).delay_errors()) => (vec![1, 4, 5], Err("no"));
        values(a.chain(Flux::iter([8, 9]).fallible())) => [1, 2, 3, 8, 9];
        timeline(Mono::timer(d).fallible().flat_map_many(|()| b)) => [(10, 4), (10, 5)];
        timeline(b.then(|x| sleep(d).map(move |()| x))) => [(10, 4), (20, 5)];
        (values(Flux::defer(|| { note(0); a })).len(), noted.take()) => (3, vec![0]);
        (outcome(bad.materialize().inspect(|signal| note(signal.unwrap_or(0))).dematerialize()).1, noted.take()) => (Err("no"), vec![1, 0]);
        (run(m.inspect(|x| note(*x))), noted.take()) => (Ok(Some(1)), vec![1]);
        values(Flux::defer(|| a.delay_each(d).timestamp().scan(rt::now(), |last, (now, x)| Some((now - std::mem::replace(last, now), x))))) => [(d, 1), (d, 2), (d, 3)];
        values(Mono::from_try_future(Flux::merge_all([none, b].map(|mut flux| Mono::from_future(async move { flux.next().await?.ok().map(|first| flux.start_with([first])) }).filter_map(|flux| flux).fallible())).first()).filter_map(|flux| flux).flat_map_many(|flux| flux)) => [4, 5];
        values(Mono::from_try_future(Flux::merge_all([none, numbers([])].map(|mut flux| Mono::from_future(async move { flux.next().await?.ok().map(|first| flux.start_with([first])) }).filter_map(|flux| flux).fallible())).first()).filter_map(|flux| flux).flat_map_many(|flux| flux)) => [0; 0];
        tally(Flux::iter([bad, b]).flat_map_unordered(2, Flux::materialize).delay_errors()) => (3, Err("no"));
        outcome(Flux::iter([bad, b]).flat_map_ordered(2, Flux::materialize).delay_errors()) => (vec![1, 4, 5], Err("no"));
        run(a.any(|x| x == 2)).unwrap() => true;
        run(none.any(|_| true)).unwrap() => false;
        outcome(bad.materialize().merge_sorted(b.materialize()).delay_errors()) => (vec![1, 4, 5], Err("no"));
        outcome(bad.materialize().merge(b.materialize()).delay_errors()) => (vec![1, 4, 5], Err("no"));
        values(b.merge(a).ready_chunks(256).flat_map_iter(|ready| BinaryHeap::from(ready).into_sorted_vec())) => [1, 2, 3, 4, 5];
        outcome(b.materialize().merge(bad.materialize()).ready_chunks(256).flat_map_iter(|ready| BinaryHeap::from(ready).into_sorted_vec()).delay_errors()) => (vec![1, 4, 5], Err("no"));
        values(Flux::iter([a, b]).fallible().flat_map_ordered(2, |flux| flux)) => [1, 2, 3, 4, 5];
        values(a.filter_map(|x| std::num::NonZeroU32::new(x - 1))).len() => 2;
        outcome(a.map_err(Error::new).on_backpressure_buffer(1, Overflow::Fail).delay_each(d)).1.unwrap_err().kind() => ErrorKind::Overflow;
        values(bad.on_error_resume(|_| Flux::empty())) => [1];
        values(Flux::iter(4..6)) => [4, 5];
        timeline(Flux::interval(d).take(2).flat_map(|_| Flux::iter(4..6))) => [(10, 4), (10, 5), (20, 4), (20, 5)];
        timeline(Flux::repeat(UNBOUNDED, d, || Mono::from_option(answers.next().flatten())).first()) => [(20, 7)];
        { let hub = a.share(Share::default().replay(2)); (values(hub.flux()).len(), values(hub.flux())) } => (3, vec![2, 3]);
        run(futures::future::try_join(a.collect::<Vec<_>>(), b.collect::<Vec<_>>()).map_ok(|(x, y)| x == y)).unwrap() => false;
        { let hub = a.first().cache(); [values(hub.mono()), values(hub.mono())] } => [[1], [1]];
        run(none.map_err(Error::new).single().switch_if_empty(Mono::error(Error::new("no item")))).unwrap_err().to_string() => "no item";
        values(none.first().map(Some).default_if_empty(None)) => [None];
        values(a.skip_while(|x| *x != 2)) => [2, 3];
        values(b.chain(a).chunks(UNBOUNDED).flat_map_iter(|all| BinaryHeap::from(all).into_sorted_vec())) => [1, 2, 3, 4, 5];
        { let mut a = a; values(run(async { a.next().await.unwrap().map(|first| a.start_with([first]).map(move |x| x + first)) }).unwrap()) } => [2, 3, 4];
        values(Flux::iter([a, b]).fallible().switch_map(|flux| flux)) => [4, 5];
        run(a.drain().and_then(|()| m)).unwrap() => Some(1);
        run(a.drain().and_then(|()| bad.drain())) => Err("no");
        values(Mono::from_try_future(a.drain()).flat_map_many(|()| b)) => [4, 5];
        values(Mono::from_try_future(a.drain()).map(|()| 9)) => [9];
        run(async { m.await.unwrap() }) => Some(1);
        format!("{a:?}") => "Flux { ended: false }";
        values(Flux::defer(|| a.via(Flux::enumerate))) => [(0, 1), (1, 2), (2, 3)];
        run(Flux::merge_all([a, bad]).drain()) => Err("no");
        run(Flux::merge_all([bad, b].map(Flux::materialize)).delay_errors().drain()) => Err("no");
        values(a.chunks_until(|x| *x == 2).map(Flux::iter).then(Flux::count)) => [Ok(2), Ok(1)];
        values(a.chunks_by_key(|x| x / 2).map(Flux::iter).then(Flux::count)) => [Ok(1), Ok(2)];
        values(a.chunks_by_key(odd).filter(|run| odd(&run[0])).map(Flux::iter).then(Flux::count)) => [Ok(1), Ok(1)];
        run(futures::future::join(m, bad.last()).map(|(x, y)| Ok(x?.zip(y?)))) => Err("no");
        values(m.flat_map(|x| b.first().map(move |y| (x, y)))) => [(1, 4)];
        values(b.zip(Flux::iter("xy".chars()).fallible())) => [(4, 'x'), (5, 'y')];
    }
}
