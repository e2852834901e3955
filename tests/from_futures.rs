//! Holds the methods of `StreamExt` and `TryStreamExt` to what `docs/from-futures.md` says of them.

mod sources;

use creditflow::testkit::{ms, outcome, run};
use creditflow::{BoxFlux, Error, ErrorKind, Flux, TryChunksError, sleep, timeout};
use futures::future::{ok, ready};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// The names in the first column of one table of the page.
fn listed(heading: &str) -> Vec<&'static str> {
    let mut parts = include_str!("../docs/from-futures.md").split("\n## ");
    let rows = parts.find(|part| part.starts_with(heading)).unwrap().lines();
    let cells = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once("` |")?.0));
    cells.flat_map(|cell| cell.split("`, `")).collect()
}

fn cargo(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Read from the source of the futures-util that this test was built with.
fn trait_methods() -> Vec<String> {
    let version = cargo(&["-vV"]);
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let metadata = cargo(&["metadata", "--format-version=1", "--filter-platform", host]);
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let futures = packages.find(|package| package["name"] == "futures-util").unwrap();
    let src = Path::new(futures["manifest_path"].as_str().unwrap()).with_file_name("src/stream");
    let read = |file| std::fs::read_to_string(src.join(file)).unwrap();
    let code = read("stream/mod.rs") + &read("try_stream/mod.rs");
    let names = code.lines().filter_map(|line| line.strip_prefix("    fn "));
    names.map(|rest| rest.split(['<', '(']).next().unwrap().to_owned()).collect()
}

#[test]
fn each_method_is_ours_or_a_named_way_out() {
    let (ours, ways_out) = (listed("The same names"), listed("Ways out"));
    let (mut all, mut theirs) = ([&ours[..], &ways_out].concat(), trait_methods());
    all.sort();
    theirs.sort();
    assert_eq!(all, theirs);
    let methods = sources::flux_methods();
    let is_ours = |name: &str| methods.iter().any(|method| method.name == name && method.has_self);
    assert_eq!(Vec::from_iter(ours.into_iter().filter(|name| !is_ours(name))), [""; 0]);
    assert_eq!(Vec::from_iter(ways_out.into_iter().filter(|name| is_ours(name))), [""; 0]);
}

/// Four connections, which the calls of a chain and its writer share.
#[derive(Clone)]
struct Pool(Arc<Semaphore>, Arc<std::sync::atomic::AtomicU32>);

const ROWS: u32 = 40;

impl Pool {
    fn new() -> Self {
        Self(Arc::new(Semaphore::new(4)), Arc::default())
    }

    async fn query(&self, row: u32) -> Result<u32, Error> {
        let _connection = self.0.acquire().await.unwrap();
        sleep(ms(10 + u64::from(row))).await;
        Ok(row)
    }

    fn calls(&self) -> BoxFlux<'_, u32, Error> {
        Flux::iter(0..ROWS).fallible().try_map_ordered(8, |row| self.query(row)).boxed()
    }

    async fn write<T>(&self, _: T) -> Result<(), Error> {
        self.query(0).await?;
        self.1.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Ok(())
    }

    /// Writes, and then gives `answer`.
    async fn answer<A>(&self, answer: A) -> A {
        self.write(()).await.unwrap();
        answer
    }

    fn writes(&self) -> u32 {
        self.1.load(std::sync::atomic::Ordering::Relaxed)
    }
}

/// Runs each job on a fresh pool, and gives the text of them all.
macro_rules! all_finish {
    (|$f:ident, $pool:ident| $($job:expr;)*) => {{
        $({
            let $pool = &Pool::new();
            let $f = $pool.calls();
            let end = run(timeout(ms(60_000), $job)).expect(stringify!($job));
            assert!(end.is_ok() && $pool.writes() >= ROWS / 2, "{}", stringify!($job));
        })*
        concat!($(stringify!($job)),*)
    }};
}

/// The same for adapters, each with the writer behind it.
macro_rules! all_finish_with_writer {
    (|$f:ident| $($chain:expr;)*) => {
        all_finish! { |$f, pool| $($chain.try_for_each(|item| pool.write(item));)* }
    };
}

fn one(row: u32) -> BoxFlux<'static, u32, Error> {
    Flux::just(row).fallible().boxed()
}

#[test]
fn calls_and_a_writer_that_share_a_pool_finish_behind_each_name() {
    let adapters = all_finish_with_writer! { |f|
        f.map(|x| x).then(ready).inspect(|_| {}).enumerate().take(99).skip(1);
        f.take_until(sleep(ms(50_000)));
        f.chunks(2);
        f.ready_chunks(2);
        f.map(ready).buffered(2);
        f.map(ready).buffer_unordered(2);
        f.fuse();
        { f }.by_ref();
        f.map_ok(|x| x);
        f.inspect_ok(|_| {});
        f.and_then(ok);
        f.or_else(futures::future::err);
        f.map_err(Error::new).inspect_err(|_| {}).err_into::<Error>();
        f.try_filter(|_| ready(true));
        f.try_filter_map(|x| ok(Some(x)));
        f.try_take_while(|_| ok(true));
        f.try_skip_while(|x| ok(*x < 2));
        f.map_ok(ok).try_buffered(2);
        f.map_ok(ok).try_buffer_unordered(2);
        f.filter(|_| true).filter_map(Some).take_while(|_| true).skip_while(|_| false);
        f.scan((), |(), x| Some(x));
        f.chain(one(0)).zip(Flux::iter(0..).fallible());
        f.flat_map(one).flat_map_unordered(2, one);
        f.map(one).flatten();
        f.map(one).flatten_unordered(2);
        Flux::just(f).fallible().flatten();
        f.map_ok(|x| stream::iter([Ok::<_, Error>(x)])).try_flatten();
        f.map_ok(|x| stream::iter([Ok::<_, Error>(x)])).try_flatten_unordered(2);
        f.try_chunks(2).map_err(|error| error.1);
        f.try_ready_chunks(2).map_err(|error| error.1);
        f.boxed().boxed_local();
    };
    let terminals = all_finish! { |f, pool|
        f.for_each(|_| pool.answer(()));
        f.for_each_concurrent(2, |_| pool.answer(())).unit_error();
        f.try_for_each_concurrent(2, |x| pool.write(x));
        f.try_fold((), |(), x| pool.write(x));
        f.try_any(|_| pool.answer(false));
        f.try_all(|_| pool.answer(true));
        f.forward(futures::sink::unfold((), |(), x| pool.write(x)));
        f.and_then(|x| pool.write(x)).try_collect::<Vec<_>>();
        f.and_then(|x| pool.write(x)).collect::<Vec<_>>();
        f.and_then(|x| pool.write(x)).count();
        f.and_then(|x| pool.write(x)).fold((), |(), ()| ());
        f.then(|_| pool.answer(false)).any(|x| x);
        f.then(|_| pool.answer(true)).all(|x| x);
        f.then(|x| pool.answer(vec![x])).try_concat();
        f.then(|x| pool.answer((x, x))).unzip::<Vec<_>, Vec<_>>();
        f.try_filter(|_| pool.answer(true)).drain();
        f.try_filter_map(|x| pool.answer(Ok(Some(x)))).drain();
        f.try_take_while(|_| pool.answer(Ok(true))).drain();
        f.try_skip_while(|_| pool.answer(Ok(true))).drain();
        async {
            let mut written = f.and_then(|x| pool.write(x)).boxed();
            while written.next().await.is_some() && written.try_next().await?.is_some() {}
            Ok::<_, Error>(())
        };
    };
    let tested = [adapters, terminals].concat().replace([' ', '\n'], "");
    for name in listed("The same names") {
        let is_called = ["(", "::<"].iter().any(|call| tested.contains(&format!(".{name}{call}")));
        assert!(is_called, "`{name}` is not tested");
    }
}

#[test]
fn the_same_pool_deadlocks_behind_a_way_out() {
    let pool = &Pool::new();
    let job = pool.calls().into_stream().try_for_each(|row| pool.write(row));
    assert_eq!(run(timeout(ms(60_000), job)).unwrap_err().kind(), ErrorKind::Timeout);
}

/// The `Result`s of a stream, up to its first error.
fn until_error<T, E>(stream: impl futures::Stream<Item = Result<T, E>>) -> (Vec<T>, Result<(), E>) {
    outcome(Flux::from_try_stream(stream))
}

/// The same text on a flux and on a stream, with both traits in scope, over inputs that end well,
/// fail, and are empty.
macro_rules! agree {
    ($finish:expr, |$f:ident| $($chain:expr;)*) => {$(
        for (count, fails) in [(7, false), (7, true), (6, true), (0, false), (0, true)] {
            let input = || stream::iter((0..count).map(Ok).chain(fails.then_some(Err("no"))));
            let ours = { let $f = Flux::from_try_stream(input()); $finish($chain) };
            let theirs = { let $f = input(); $finish($chain) };
            assert_eq!(ours, theirs, "{}", stringify!($chain));
        }
    )*};
}

fn unpinned<T, E>(
    stream: impl futures::Stream<Item = Result<T, E>> + Unpin + Send,
) -> (Vec<T>, Result<(), E>) {
    until_error(stream)
}

#[test]
fn a_program_for_the_traits_gives_the_same_results() {
    let check = |x: u32| if x == 6 { Err("six") } else { Ok(x) };
    agree! { unpinned, |f|
        f.map_ok(|x| x * 2).inspect_ok(|_| {}).fuse();
        f.and_then(|x| ready(check(x)));
        f.or_else(|error| ok::<_, ()>(error.len() as u32));
        f.or_else(|error| ready(Err(error.len())));
        f.try_filter(|x| ready(x % 2 == 0));
        f.try_filter_map(|x| ready(check(x).map(|x| x.checked_sub(2))));
        f.try_take_while(|x| ok(*x < 3));
        f.try_take_while(|x| ready(check(*x).map(|_| true)));
        f.try_skip_while(|x| ready(check(*x).map(|x| x != 2)));
        f.try_chunks(3).map_err(|error| (error.0, error.1));
        f.try_ready_chunks(3).map_err(|error| (error.0, error.1));
        f.map_ok(|x| stream::iter([Ok(x), check(x)])).try_flatten();
    }
    agree! { run, |f|
        f.try_collect::<BTreeSet<_>>();
        f.map_ok(|x| vec![x; 2]).try_concat();
        f.try_any(|x| ready(x == 6));
        f.try_all(|x| ready(x < 6));
        f.map_ok(ok).try_buffered(3).try_collect::<Vec<_>>();
        f.map_ok(ok).try_buffer_unordered(3).try_collect::<BTreeSet<_>>();
        f.map_ok(|x| stream::iter([check(x)])).try_flatten_unordered(0).try_collect::<BTreeSet<_>>().map(|end| end.ok());
        f.try_for_each_concurrent(None, |_| ok(()));
        f.try_for_each_concurrent(0, |_| ok(()));
        { f }.try_next();
        async {
            let seen = Cell::new((0, 0));
            f.for_each_concurrent(Some(2), |result| {
                let (sum, errors) = seen.get();
                seen.set(result.map_or((sum, errors + 1), |x| (sum + x, errors)));
                ready(())
            })
            .await;
            seen.get()
        };
    }
}

#[test]
fn a_full_chunk_that_waits_for_the_consumer_stays_ahead_of_the_error() {
    let failing = Flux::iter(1..=4).fallible().chain(Flux::error("no"));
    let chunks = failing.try_ready_chunks(2).delay_each(ms(1));
    assert_eq!(outcome(chunks), (vec![vec![1, 2], vec![3, 4]], Err(TryChunksError(vec![], "no"))));
}

#[test]
fn an_error_from_upstream_waits_for_the_bodies_that_have_begun() {
    let (failing, done) = (Flux::iter(1..=3).fallible().chain(Flux::error("no")), &Cell::new(0));
    let all = failing.try_for_each_concurrent(8, |_| async move {
        sleep(ms(1)).await;
        done.set(done.get() + 1);
        Ok(())
    });
    assert_eq!((run(all), done.get()), (Err("no"), 3));
}

/// Borrowed items in a spawned future are where the compiler fails to prove `Send`.
#[test]
fn chains_over_borrowed_items_can_be_spawned() {
    async fn job(text: String) -> Result<usize, Error> {
        let words = || Flux::iter(text.split(' ')).fallible::<Error>();
        let (prefix, text) = (&text[..1], &text);
        let kept = words()
            .map_ok(|word| async move { Ok(word) })
            .try_buffered(2)
            .and_then(|word| async move { Ok(word) })
            .try_filter(|&word| async move { word.starts_with(prefix) })
            .try_skip_while(|word| ok(word.is_empty()))
            .try_take_while(|word| ok(!word.is_empty()))
            .try_filter_map(|word| ok(Some(word)))
            .or_else(|_| ok::<_, Error>(prefix))
            .try_chunks(2)
            .map_err(|error| error.1)
            .try_concat()
            .await?;
        words().try_for_each_concurrent(2, |_| ok(())).await?;
        words().for_each_concurrent(2, |_| ready(())).await;
        assert!(words().try_all(|word| async move { text.contains(word) }).await?);
        let calls = words().map(|word| async move { word }).buffer_unordered(2);
        let streams = calls.map(|word| stream::iter([Ok::<_, Error>(word)])).try_flatten();
        Ok(kept.len() + streams.try_collect::<Vec<_>>().await?.len())
    }
    let spawned = creditflow::rt::spawn(&creditflow::rt::Threads, job("ab cd ae".to_owned()));
    assert_eq!(creditflow::rt::block_on(spawned).unwrap().unwrap(), 5);
}
