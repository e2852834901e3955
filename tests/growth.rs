//! Work grows no faster than the job. Polls and comparisons are counted, so no test here is timed.

use creditflow::testkit::{VirtualTime, ms, run, values};
use creditflow::*;
use futures::FutureExt;
use futures_lite::future::yield_now;
use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

type Numbers = BoxFlux<'static, usize, Error>;

/// Counts the polls of the sources that it wraps.
#[derive(Clone, Default)]
struct Polls(Arc<AtomicUsize>);

struct Counted(Numbers, Polls);

impl Source for Counted {
    type Item = usize;
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, usize, Error>> {
        self.1.0.fetch_add(1, Ordering::Relaxed);
        Pin::new(&mut self.0).poll_signal(cx, credit)
    }
}

impl Polls {
    fn of(
        &self,
        flux: Flux<impl Source<Item = usize, Error = std::convert::Infallible> + Send + 'static>,
    ) -> Numbers {
        Flux::from_source(Counted(flux.fallible().boxed(), self.clone())).boxed()
    }

    /// One item after `millis`.
    fn after(&self, millis: usize) -> Numbers {
        self.of(Flux::from_future(sleep(ms(millis as u64)).map(move |()| millis)))
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

#[test]
fn each_input_is_polled_a_few_times() {
    macro_rules! jobs {
        (|$n:ident, $p:ident| $($job:expr;)*) => {
            [$((stringify!($job), (|$n, $p| $job.map(drop).boxed()) as fn(usize, Polls) -> BoxFlux<'static, (), Error>)),*]
        };
    }
    let jobs = jobs! { |n, p|
        Flux::merge_all((1..=n).map(move |i| p.after(i)));
        Flux::merge_all((0..n).map(move |_| p.of(Flux::iter(0..2)))).chunks(4).then(|_| yield_now());
        Flux::zip_all((1..=n).map(move |i| p.after(i)));
        Flux::race_all((1..=n).map(move |i| p.after(i)));
        Flux::concat((0..n).map(move |_| p.after(1)));
        Flux::merge_all_sorted_by((1..=n).map(move |i| p.after(i)), usize::cmp);
        Flux::combine_latest_all((1..=n).map(move |i| p.after(i)));
        Flux::iter(1..=n).fallible().flat_map_unordered(UNBOUNDED, move |i| p.after(i));
        Flux::iter(1..=n).fallible().flat_map_ordered(UNBOUNDED, move |i| p.after(n + 1 - i));
        Flux::iter(1..=n).fallible().try_map_ordered(UNBOUNDED, move |i| p.after(n + 1 - i).count());
        Flux::iter(1..=n).fallible().try_map_by_key(UNBOUNDED, |i| *i, move |i| p.after(i).count());
        Flux::iter(1..=n).group_by(UNBOUNDED, |i| *i, move |i, group| group.chain(p.after(i)));
        Flux::just(0).fallible().expand_deep(move |&depth| p.of(Flux::iter((depth < n).then_some(depth + 1)).delay_each(ms(1)).chain(Flux::never().take_until(sleep(ms(99_000))))));
    };
    for (name, job) in jobs {
        let polls = Polls::default();
        run(job(1000, polls.clone()).drain()).unwrap();
        assert!(polls.count() <= 10 * 1000, "{name}: {} polls", polls.count());
    }
}

#[test]
fn a_sorted_merge_compares_about_log_k_times() {
    let comparisons = Cell::new(0);
    let inputs = (0..1024).map(|first| Flux::iter((first..8192).step_by(1024)));
    let sorted = Flux::merge_all_sorted_by(inputs, |a: &u32, b| {
        comparisons.set(comparisons.get() + 1);
        a.cmp(b)
    });
    assert_eq!(values(sorted), Vec::from_iter(0..8192));
    assert!(comparisons.get() <= 8192 * 15, "{} comparisons", comparisons.get());
}

#[test]
fn stages_that_share_their_input_do_not_multiply_its_polls() {
    let stages: [fn(Numbers) -> Numbers; 3] = [
        |f| f.via_stream(|items| items).boxed(),
        |f| f.window(4).flat_map(|window| window).boxed(),
        |f| f.window(4).flat_map_unordered(2, |window| window).boxed(),
    ];
    for (line, stage) in stages.into_iter().enumerate() {
        let polls = Polls::default();
        let source = polls.of(Flux::just(0).chain(Flux::from_future(sleep(ms(10)).map(|()| 1))));
        assert_eq!(values((0..12).fold(source, |flux, _| stage(flux))), [0, 1]);
        assert!(polls.count() <= 100, "line {line}: {} polls", polls.count());
    }
}

#[test]
fn joining_a_waiting_hub_does_not_poll_its_source() {
    let (time, polls) = (VirtualTime::new(), Polls::default());
    let cached = polls.after(1_000_000).first().cache();
    let join = |_| {
        let caller = rt::spawn(&time, cached.mono());
        time.run_for(ms(1));
        caller
    };
    let callers = Vec::from_iter((0..4000).map(join));
    for caller in callers {
        assert_eq!(time.block_on(caller).unwrap().unwrap(), Some(1_000_000));
    }
    assert!(polls.count() <= 10, "{} polls", polls.count());
}
