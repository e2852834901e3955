//! What the law table cannot say of single operators: their timing, their counts and their endings.

use creditflow::testkit::{Script, Verifier, VirtualTime, at, ms, outcome, run, timeline, values};
use creditflow::*;
use futures::future::join;
use std::future::{pending, ready};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

fn abandoned(end: Result<(), Error>) -> usize {
    end.unwrap_err().downcast_ref::<Abandoned>().unwrap().items
}

/// How a flux ended, and at which millisecond.
fn end_of<S: Source>(source: S) -> (Result<(), S::Error>, u128) {
    let time = VirtualTime::new();
    (time.block_on(Flux::from_source(source).drain()), time.elapsed().as_millis())
}

#[test]
fn weighed_chunks_keep_all_three_limits() {
    for seed in 0..200 {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), 0);
        let items = Vec::from_iter((0..60).map(|_| {
            now += random.u64(0..8);
            (now, random.usize(0..13))
        }));
        let chunks = || {
            at(items.clone().into_iter().map(|item| (item.0, item))).chunks_by_weight_timeout(
                4,
                10,
                ms(9),
                |item| item.1,
            )
        };
        let prompt = timeline(chunks());
        assert!(prompt.iter().all(|(time, chunk)| *time <= chunk[0].0 + 9), "seed {seed}");
        let prompt = prompt.into_iter().map(|(_, chunk)| chunk).collect();
        for chunks in [prompt, values(chunks().delay_each(ms(20)))] {
            assert_eq!(chunks.concat(), items);
            let weight = |chunk: &[(u64, usize)]| chunk.iter().map(|item| item.1).sum::<usize>();
            assert!(chunks.iter().all(|c| c.len() == 1 || c.len() <= 4 && weight(c) <= 10));
        }
    }
}

#[test]
fn the_wait_of_a_weighed_chunk_starts_with_the_item_that_did_not_fit() {
    let script = Script::<usize>::new();
    Verifier::new(script.flux().chunks_by_weight_timeout(9, 3, ms(10), |x| *x))
        .request(2)
        .then(|| script.extend([2, 2]))
        .expect_next(vec![2])
        .expect_silence(ms(9))
        .expect_next(vec![2])
        .cancel();
}

#[test]
fn a_heartbeat_ends_with_the_data_and_does_not_pile_up() {
    let beating = || at([(100, 'a')]).heartbeat(ms(10), || '.');
    assert_eq!(end_of(beating()), (Ok(()), 100));
    assert_eq!(timeline(beating().delay_each(ms(60))), [(70, '.'), (130, '.'), (190, 'a')]);
    let stopped = Flux::never().heartbeat(ms(10), || '.').stop_on(sleep(ms(25)), ms(100));
    assert_eq!(timeline(stopped), [(10, '.'), (20, '.')]);
}

#[test]
fn a_heartbeat_does_not_hide_a_timeout_upstream() {
    let (beats, end) = outcome(Flux::never().timeout(ms(35)).heartbeat(ms(10), || ()));
    assert_eq!((beats.len(), end.unwrap_err().kind()), (3, ErrorKind::Timeout));
}

#[test]
fn the_first_item_has_a_limit_of_its_own() {
    let (end, time) = end_of(at([(50, 1)]).timeout_first(ms(20), ms(100)));
    assert_eq!((end.unwrap_err().to_string().as_str(), time), ("timed out after 20ms", 20));
    let (end, time) = end_of(at([(5, 1), (900, 2)]).timeout_first(ms(100), ms(10)));
    assert_eq!((end.unwrap_err().to_string().as_str(), time), ("timed out after 10ms", 15));
    assert_eq!(values(at([(5, 1), (900, 2)]).timeout_first(ms(10), Duration::MAX)), [1, 2]);
}

#[test]
fn a_total_timeout_counts_the_consumer_and_spares_a_flux_that_is_done() {
    let (end, time) = end_of(Flux::iter(0..).timeout_total(ms(25)).delay_each(ms(10)));
    assert_eq!((end.unwrap_err().kind(), time), (ErrorKind::Timeout, 30));
    let mut two = Flux::iter(0..2).timeout_total(ms(15));
    run(async {
        while let Some(item) = two.next().await {
            item.unwrap();
            sleep(ms(10)).await;
        }
    });
    let endless = Flux::iter(0_u64..).timeout_total(ms(5)).drain();
    assert_eq!(rt::block_on(endless).unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn a_total_timeout_waits_for_the_clean_up_for_one_more_limit() {
    let ticks =
        |release| Flux::interval(ms(10)).finally_async(rt::Threads, move |_| sleep(release));
    assert_eq!(end_of(ticks(ms(7)).timeout_total(ms(25))).1, 32);
    assert_eq!(end_of(ticks(ms(900)).timeout_total(ms(25))).1, 50);
}

#[test]
fn a_crawl_keeps_its_limit_busy() {
    let (running, most) = (&AtomicU32::new(0), &AtomicU32::new(0));
    let tree = Flux::just(1).expand_unordered(4, |x| async move {
        most.fetch_max(running.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        sleep(ms(10)).await;
        running.fetch_sub(1, Ordering::Relaxed);
        (x, [2 * x, 2 * x + 1].into_iter().filter(|child| *child < 64))
    });
    let (times, mut nodes): (Vec<_>, Vec<_>) = timeline(tree).into_iter().unzip();
    nodes.sort();
    assert_eq!((nodes, most.load(Ordering::Relaxed)), (Vec::from_iter(1..64), 4));
    assert_eq!(times.last(), Some(&170), "two rounds to get wide, and 60 nodes four at a time");
}

#[test]
fn a_stop_goes_on_with_a_crawl_and_counts_what_is_left() {
    let crawl = |grace| {
        let visit = |x| async move {
            sleep(ms(10)).await;
            (x, if x == 0 { 1..6 } else { 0..0 })
        };
        outcome(Flux::iter([0, 9]).expand_unordered(1, visit).stop_on(sleep(ms(5)), grace))
    };
    assert!(matches!(crawl(ms(100)), (items, Ok(())) if items == [0, 1, 2, 3, 4, 5]));
    let (items, end) = crawl(ms(20));
    assert_eq!((items, abandoned(end)), (vec![0, 1], 4));
}

/// Checks that each notice stands where its items are missing, and gives the number of notices.
fn exact_gaps(marked: Vec<Result<u64, Gap>>, total: u64) -> usize {
    let mut next = 0;
    for item in &marked {
        next += item.map_or_else(|gap| gap.items, |x| u64::from(x == next));
    }
    assert_eq!(next, total, "{marked:?}");
    marked.iter().filter(|item| item.is_err()).count()
}

#[test]
fn a_gap_stands_where_the_oldest_were_dropped() {
    for (capacity, pause) in [(1, 3), (4, 3), (4, 25), (16, 7)] {
        let ticks = || Flux::interval(ms(1)).take(200);
        let buffered = ticks().on_backpressure_buffer(capacity, Overflow::DropOldest);
        assert!(exact_gaps(values(buffered.mark_gaps().delay_each(ms(pause))), 200) > 1);

        let publisher = SubmissionPublisher::new();
        let reader = publisher.flux_with(capacity, Overflow::DropOldest).mark_gaps();
        let feed = ticks().inspect(|x| publisher.offer(*x).unwrap());
        let feed = feed.inspect_complete(|| publisher.close()).drain();
        let (_, marked) = run(join(feed, reader.delay_each(ms(pause)).collect()));
        assert!(exact_gaps(marked.unwrap(), 200) > 1);
    }
}

#[test]
fn a_gap_is_told_though_no_item_follows() {
    let marked = Flux::iter(0..5).on_backpressure_drop().mark_gaps().delay_each(ms(1));
    assert_eq!(values(marked), [Ok(0), Err(Gap { items: 4 })]);
    assert_eq!(values(Flux::iter(0..5).filter(|x| *x == 4).mark_gaps()), [Ok(4)]);
}

type Endings = Arc<Mutex<Vec<Ending>>>;

/// Runs `body` in a transaction whose release takes 10 ms, and always fails.
fn doomed(
    endings: &Endings,
    body: impl Source<Item = u32, Error = &'static str> + Send + 'static,
) -> BoxFlux<'static, u32, &'static str> {
    let release = |endings: Endings, how| async move {
        sleep(ms(10)).await;
        endings.lock().unwrap().push(how);
        Err("release")
    };
    Flux::try_using_async(rt::Threads, ready(Ok(endings.clone())), |_| body, release).boxed()
}

#[test]
fn a_failed_commit_is_never_a_success() {
    let (endings, one) = (&Endings::default(), || Mono::just(1).delay(ms(1)).fallible());
    assert_eq!(run(doomed(endings, one()).first()), Err("release"));
    assert_eq!(run(doomed(endings, one()).take(1).count()), Err("release"));
    assert_eq!(run(doomed(endings, one()).map_ordered(4, ready).first()), Err("release"));
    assert_eq!(run(doomed(endings, Flux::empty().fallible()).first()), Err("release"));
    assert_eq!(outcome(doomed(endings, Flux::iter(0..2).fallible())), (vec![0, 1], Err("release")));
    assert_eq!(*endings.lock().unwrap(), [Ending::Completed; 5]);
}

#[test]
fn a_failed_rollback_leaves_the_ending_as_it_was() {
    let endings = &Endings::default();
    let failing = Flux::just(1).fallible().chain(Flux::error("body"));
    assert_eq!(outcome(doomed(endings, failing)), (vec![1], Err("body")));
    assert_eq!(end_of(doomed(endings, Flux::iter(0..).fallible()).take(3)), (Ok(()), 10));
    assert_eq!(*endings.lock().unwrap(), [Ending::Failed, Ending::Cancelled]);
}

/// A factory of calls that take 10 ms and give their own number, and the count of those calls.
fn numbered(
    answer: fn(u32) -> Result<u32, &'static str>,
) -> (impl Fn() -> BoxMono<'static, u32, &'static str> + Send + Sync, Arc<AtomicU32>) {
    let calls = Arc::<AtomicU32>::default();
    let count = calls.clone();
    let factory = move || {
        let number = count.fetch_add(1, Ordering::Relaxed);
        Mono::timer(ms(10)).fallible().try_map(move |()| answer(number)).boxed()
    };
    (factory, calls)
}

#[test]
fn a_cached_value_is_shared_until_it_expires_or_is_invalidated() {
    let cached = Mono::cache_with(numbered(Ok).0, |number| ms(100 + u64::from(*number)));
    let get = async || cached.mono().await.unwrap().unwrap();
    run(async {
        assert_eq!(join(get(), get()).await, (0, 0));
        sleep(ms(99)).await;
        assert_eq!(get().await, 0);
        sleep(ms(1)).await;
        assert_eq!(get().await, 1);
        cached.invalidate();
        let during_the_call = async {
            sleep(ms(5)).await;
            cached.invalidate();
            get().await
        };
        assert_eq!(join(get(), during_the_call).await, (2, 3));
        assert_eq!(get().await, 3);
    });
}

#[test]
fn an_error_a_panic_and_a_deserted_call_are_not_cached() {
    let (factory, calls) = numbered(|number| match number {
        0 => Err("busy"),
        1 => std::panic::resume_unwind(Box::new("crashed")),
        _ => Ok(number),
    });
    let cached = Mono::cache_with(factory, |_| Duration::MAX);
    run(async {
        assert!(matches!(join(cached.mono(), cached.mono()).await, (Err(_), Err(_))));
        assert_eq!(cached.mono().await.unwrap_err().kind(), ErrorKind::Panic);
        assert!(timeout(ms(5), cached.mono()).await.is_err());
        assert_eq!(cached.mono().await.unwrap(), Some(3));
        assert_eq!(cached.mono().await.unwrap(), Some(3));
    });
    assert_eq!(calls.load(Ordering::Relaxed), 4);
}

#[test]
fn a_lifetime_of_zero_shares_only_the_call() {
    let cached = Mono::cache_with(numbered(Ok).0, |_| Duration::ZERO);
    let get = async || cached.mono().await.unwrap().unwrap();
    assert_eq!(run(async { (join(get(), get()).await, get().await) }), ((0, 0), 1));
}

#[test]
fn a_share_from_a_factory_starts_again_after_each_kind_of_end() {
    let runs = AtomicU32::new(0);
    let shared = Flux::share_with(Share::default().replay(1), move || {
        let run = runs.fetch_add(1, Ordering::Relaxed);
        let end = match run {
            0 => Flux::empty().fallible().boxed(),
            1 => Flux::error("no").boxed(),
            _ => Flux::never().fallible().boxed(),
        };
        Flux::just(run).fallible().chain(end)
    });
    let lagging = shared.flux();
    assert_eq!(values(shared.flux()), [0]);
    assert!(matches!(outcome(shared.flux()), (items, Err(_)) if items == [1]));
    assert_eq!(values(lagging), [0]);
    assert_eq!(values(shared.flux().take(1)), [2]);
    assert_eq!(values(shared.flux().stop_on(sleep(ms(1)), ms(1))), [3]);
    let staying = shared.flux();
    assert_eq!([values(shared.flux().take(1)), values(shared.flux().take(1))], [[4], [4]]);
    drop(staying);
}

#[test]
fn readers_that_come_and_go_on_many_threads_always_get_an_item() {
    let shared = Flux::share_with(Share::default(), || Flux::iter(0_u64..));
    let cached = Mono::cache_with(|| Mono::just(1), |_| Duration::from_micros(20));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..2000 {
                    let both = shared.flux().first().zip(cached.mono());
                    assert!(rt::block_on(both.timeout(ms(60_000))).unwrap().is_some());
                }
            });
        }
    });
}

#[test]
fn a_grace_passes_through_each_of_them_to_a_stalled_body() {
    let stopped = Flux::iter(0..).stop_on(sleep(ms(5)), ms(10));
    let chain = stopped
        .heartbeat(ms(100), || 0)
        .timeout_first(ms(100), ms(100))
        .timeout_total(ms(100))
        .try_finally_async(rt::Threads, |_| ready(Ok(())))
        .expand_unordered(2, |x| ready((x, None)))
        .chunks_by_weight_timeout(2, 2, ms(1), |_| 1)
        .mark_gaps();
    let time = VirtualTime::new();
    assert!(abandoned(time.block_on(chain.for_each(|_| pending()))) > 0);
    assert_eq!(time.elapsed(), ms(15));
}
