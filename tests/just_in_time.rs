//! The pages that a source is asked for behind `just_in_time`, on virtual time.

use creditflow::testkit::{at, ms, run};
use creditflow::{Error, Flux, Source, sleep};
use std::cell::{Cell, RefCell};
use std::time::Duration;

const HORIZON: Duration = Duration::from_millis(100);

/// An endless queue of numbers that records the size of each page.
fn queue(
    pages: &RefCell<Vec<usize>>,
    fetch: Duration,
) -> Flux<impl Source<Item = usize, Error = Error>> {
    Flux::paged(0, 1..=256, move |from, count| async move {
        pages.borrow_mut().push(count);
        sleep(fetch).await;
        Ok(((from..from + count).collect(), Some(from + count)))
    })
}

/// The pages for `items` jobs, `limit` at a time, each of which takes `cost` milliseconds.
fn pages(items: usize, limit: usize, fetch: u64, cost: impl Fn(usize) -> u64) -> Vec<usize> {
    let pages = RefCell::default();
    let jobs = queue(&pages, ms(fetch)).just_in_time(HORIZON);
    // `take` would cap the last pages.
    let done = jobs.take_while(|n| *n < items).map_unordered(limit, |n| sleep(ms(cost(n))));
    run(done.drain()).unwrap();
    let pages: Vec<usize> = pages.take();
    assert_eq!(pages[0], 1);
    assert!(pages.windows(2).all(|pair| pair[1] <= 2 * pair[0]), "{pages:?}");
    pages
}

#[test]
fn a_fast_consumer_gets_whole_pages_even_if_a_fetch_outlasts_the_horizon() {
    for fetch in [0, 5, 300] {
        let pages = pages(2000, 1, fetch, |_| 0);
        assert_eq!(pages[..11], [1, 2, 4, 8, 16, 32, 64, 128, 256, 256, 256], "{fetch} ms");
    }
}

#[test]
fn a_page_holds_the_work_of_one_horizon() {
    for (limit, cost, expected) in [(1, 10, 10), (1, 30, 3), (4, 10, 40), (1, 60_000, 1)] {
        let pages = pages(1000, limit, 0, |_| cost);
        let settled = &pages[pages.len() / 2..];
        let is_near = |page: &usize| page.abs_diff(expected) <= expected / 5;
        assert!(settled.iter().all(is_near), "{limit} of {cost} ms: {pages:?}");
    }
}

#[test]
fn the_next_page_follows_a_change_of_pace() {
    let slower = pages(800, 1, 0, |n| if n < 400 { 0 } else { 50 });
    assert_eq!(slower[8], 256);
    assert!(slower[9..].iter().all(|page| *page <= 2), "{slower:?}");
    let faster = pages(2000, 1, 0, |n| if n < 20 { 500 } else { 0 });
    assert_eq!((faster[19], faster.last()), (1, Some(&256)));
}

#[test]
fn nothing_is_fetched_ahead_of_a_slow_job() {
    let pages = RefCell::default();
    let jobs = queue(&pages, ms(1)).just_in_time(HORIZON).take(5).for_each(|n| {
        let pages = &pages;
        async move {
            sleep(ms(1000)).await;
            assert_eq!(pages.borrow().iter().sum::<usize>(), n + 1);
        }
    });
    run(jobs).unwrap();
}

#[test]
fn a_trickle_does_not_raise_the_cap_and_an_idle_source_resets_it() {
    let (shown, highest) = (Cell::new(0), Cell::new(0));
    let record = |demand| (shown.set(demand), highest.set(highest.get().max(demand))).0;
    let trickle = at((0..50).map(|n| (n * 200, n))).inspect_demand(record);
    run(trickle.just_in_time(HORIZON).drain()).unwrap();
    assert_eq!(highest.get(), 2);

    let burst = at((0..=127).map(|n| (if n < 127 { 0 } else { 5000 }, n))).inspect_demand(record);
    let last = run(burst.just_in_time(HORIZON).map(|_| shown.get()).collect::<Vec<_>>());
    assert_eq!(last.unwrap()[126..], [64, 1]);
}

#[test]
fn the_extreme_horizons_mean_one_at_a_time_and_plain_doubling() {
    for (horizon, expected) in [(Duration::ZERO, vec![1; 7]), (Duration::MAX, vec![1, 2, 4])] {
        let pages = RefCell::default();
        run(queue(&pages, ms(1)).just_in_time(horizon).take(7).drain()).unwrap();
        assert_eq!(pages.take(), expected);
    }
}
