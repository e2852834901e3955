//! A parallel map on real threads: what it holds, and what one slow call does to the rest.

use crate::common::{DEADLINE, backends};
use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

/// A megabyte, which counts how many of its kind there are and have been at once.
struct Large {
    _bytes: Vec<u8>,
    counts: Arc<(AtomicUsize, AtomicUsize)>,
}

impl Large {
    fn new(counts: &Arc<(AtomicUsize, AtomicUsize)>) -> Self {
        counts.1.fetch_max(counts.0.fetch_add(1, SeqCst) + 1, SeqCst);
        Self { _bytes: vec![0; 1 << 20], counts: counts.clone() }
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        self.counts.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn slow_calls_hold_at_most_twice_the_limit() {
    for is_ordered in [true, false] {
        let counts = Arc::default();
        let items = Flux::iter(0..40).map(|_| Large::new(&counts));
        let call = |item| (std::thread::sleep(ms(10)), item).1;
        let results = match is_ordered {
            true => items.map_blocking_ordered(2, rt::Threads, call).boxed(),
            false => items.map_blocking_unordered(2, rt::Threads, call).boxed(),
        };
        assert_eq!(rt::block_on(timeout(DEADLINE, results.count())).unwrap().unwrap(), 40);
        assert!(counts.1.load(SeqCst) <= 4, "{counts:?}");
    }
}

#[test]
fn quick_calls_hold_at_most_a_window() {
    let (read, mut done) = (AtomicUsize::new(0), 0);
    let items = Flux::iter(0..20_000).inspect(|_| _ = read.fetch_add(1, SeqCst)).with_window(50);
    let checked = items.map_blocking_ordered(2, rt::Threads, |x| x).inspect(|x| {
        assert_eq!(*x, done);
        assert!(read.load(SeqCst) <= done + 50);
        done += 1;
    });
    assert_eq!(rt::block_on(timeout(DEADLINE, checked.count())).unwrap().unwrap(), 20_000);
}

#[test]
fn one_stuck_call_holds_up_no_other_result() {
    for backend in backends() {
        for stuck in [0, 1, 700, 1999] {
            let (release, released) = mpsc::channel::<()>();
            let released = Mutex::new(released);
            let call = move |x| {
                if x == stuck {
                    released.lock().unwrap().recv_timeout(DEADLINE).unwrap();
                }
                x
            };
            let results = Flux::iter(0..2000)
                .map_blocking_unordered(2, backend.executor.clone(), call)
                .enumerate()
                .inspect(|(index, _)| _ = (*index == 1998).then(|| release.send(())));
            (backend.block_on)(Box::pin(async {
                assert_eq!(results.last().await.unwrap(), Some((1999, stuck)), "{}", backend.name);
            }));
        }
    }
}

#[test]
fn no_call_starts_after_a_drop() {
    let (started, starts) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let call = move |x| {
        if x >= 1000 {
            started.send(x).unwrap();
            released.lock().unwrap().recv_timeout(DEADLINE).unwrap_err();
        }
    };
    let mut cursor = Flux::iter(0..).map_blocking_ordered(1, rt::Threads, call).cursor();
    rt::block_on(async {
        for _ in 0..1000 {
            cursor.next().await.unwrap().unwrap();
        }
        let first =
            rt::spawn_blocking(&rt::Threads, move || (starts.recv_timeout(DEADLINE), starts));
        let (first, starts) = cursor.alongside(first).await.unwrap();
        drop((cursor, release));
        assert_eq!(
            (first, starts.recv_timeout(DEADLINE)),
            (Ok(1000), Err(mpsc::RecvTimeoutError::Disconnected))
        );
    });
}

#[test]
fn spawned_calls_are_as_slow_as_the_clock_in_force_says() {
    let time = VirtualTime::new();
    let results = Flux::iter(0..400).spawn_ordered(2, time.clone(), |_| sleep(ms(10)));
    let times: Vec<_> = time.block_on(results.map(|()| time.elapsed()).collect()).unwrap();
    assert_eq!(times, Vec::from_iter((0..400).map(|n| ms(10 * (n / 2 + 1)))));
}

#[test]
fn a_failure_among_quick_calls_follows_all_earlier_results() {
    for failing in [3, 500, 4001, 9990] {
        let (mut next, call) =
            (0, move |x| if x == failing { Err(Error::new("no")) } else { Ok(x) });
        let results = Flux::iter(0..10_000).fallible::<Error>().try_map_blocking_ordered(
            3,
            rt::Threads,
            call,
        );
        let checked = results.inspect(|x| assert_eq!(*x, std::mem::replace(&mut next, x + 1)));
        let end = rt::block_on(timeout(DEADLINE, checked.drain())).unwrap();
        assert_eq!((next, end.unwrap_err().to_string()), (failing, "no".to_owned()));
    }
}
