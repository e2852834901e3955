//! The bulk paths that only a chain with no box in it takes. They must behave as single polls do.

mod common;

use common::{on_each, subscriber};
use creditflow::testkit::{VirtualTime, ms, run, values};
use creditflow::*;
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

/// An endless iterator, and how many items were read from it. It holds a handle until dropped.
fn counted() -> (Flux<impl Source<Item = usize, Error = Infallible>>, Arc<AtomicUsize>) {
    let read = Arc::<AtomicUsize>::default();
    let count = read.clone();
    (Flux::iter(std::iter::repeat_with(move || count.fetch_add(1, Ordering::Relaxed))), read)
}

const SIZES: [usize; 8] = [1, 2, 127, 128, 256, 257, 1024, 3000];

#[test]
fn take_reads_no_more_and_drops_its_input_before_the_last_item() {
    for size in SIZES {
        let (numbers, read) = counted();
        let held = numbers.filter(|x| x % 3 == 2).take(size).map(|_| Arc::strong_count(&read) > 1);
        assert_eq!(values(held), [vec![true; size - 1], vec![false]].concat());
        assert_eq!(read.load(Ordering::Relaxed), size * 3);

        let (numbers, read) = counted();
        let held = numbers.take_through(|x| x + 1 == size).map(|_| Arc::strong_count(&read) > 1);
        assert_eq!(values(held), [vec![true; size - 1], vec![false]].concat());
    }
}

#[test]
fn a_hop_reads_no_more_than_is_demanded() {
    for size in SIZES {
        let (time, (numbers, read)) = (VirtualTime::new(), counted());
        let taken = time.block_on(numbers.run_on(time.clone()).take(size).collect::<Vec<_>>());
        assert_eq!(taken.unwrap(), Vec::from_iter(0..size));
        time.run_for(ms(1));
        assert_eq!(read.load(Ordering::Relaxed), size);
    }
}

#[test]
fn a_subscriber_gets_what_it_requests_and_nothing_after_a_cancel() {
    for size in SIZES {
        let (numbers, read) = counted();
        let once_more = |x, subscription: &dyn Subscription| {
            if x == 0 {
                subscription.request(size as u64);
            }
        };
        let pushing = numbers.subscribe(subscriber(1, once_more, drop));
        assert!(run(timeout(ms(1), pushing)).is_err());
        assert_eq!(read.load(Ordering::Relaxed), size + 1);

        let (numbers, read) = counted();
        let leave = |x, subscription: &dyn Subscription| {
            if x + 1 == size {
                subscription.cancel();
            }
        };
        run(numbers.subscribe(subscriber(u64::MAX, leave, |_| panic!("a signal after a cancel"))));
        assert_eq!(read.load(Ordering::Relaxed), size);
    }
}

#[test]
fn a_subscriber_that_keeps_requesting_lets_other_tasks_run() {
    let (numbers, read) = counted();
    let again = |_, subscription: &dyn Subscription| subscription.request(1);
    let polled = futures::FutureExt::now_or_never(numbers.subscribe(subscriber(1, again, drop)));
    assert!(polled.is_none() && read.load(Ordering::Relaxed) <= 1024);
}

#[test]
fn then_stops_at_a_failure_and_resumes_after_a_wait() {
    let (numbers, read) = counted();
    let mut seen = Vec::new();
    let calls = numbers.fallible().try_then(|x| async move {
        if x % 500 == 3 {
            sleep(ms(1)).await;
        }
        if x < 2000 { Ok(x) } else { Err("too large") }
    });
    let end = run(calls.fold((), |(), x| seen.push(x)));
    assert_eq!((seen, end), (Vec::from_iter(0..2000), Err("too large")));
    assert_eq!(read.load(Ordering::Relaxed), 2001);
}

#[test]
fn concurrent_calls_stay_at_their_limit() {
    let (running, counts) = (Cell::new(0), RefCell::new(Vec::new()));
    let calls = Flux::iter(0..3000).map_unordered(8, |x| {
        running.set(running.get() + 1);
        counts.borrow_mut().push(running.get());
        let running = &running;
        async move {
            futures_lite::future::yield_now().await;
            running.set(running.get() - 1);
            x
        }
    });
    let mut results = values(calls);
    results.sort();
    assert_eq!(results, Vec::from_iter(0..3000));
    let counts = counts.into_inner();
    assert_eq!(counts.iter().max(), Some(&8));
    assert!(counts.iter().filter(|count| **count == 8).count() > 2900);
}

/// Says that its tasks do not block, as tokio does, and so gets no fence for each item.
struct Unfenced;

impl rt::Executor for Unfenced {
    fn spawn(&self, task: rt::Task) {
        rt::Threads.spawn(task);
    }

    fn may_block(&self) -> bool {
        false
    }
}

#[test]
fn a_hop_holds_nothing_back_and_a_cancel_stops_it_at_the_next_item() {
    common::within_deadline("a stalled source".into(), || {
        let ((stalled, has_stalled), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
        let (numbers, read) = counted();
        let stalling = numbers.inspect(move |x| {
            if *x == 100 {
                stalled.send(()).unwrap();
                let _dropped = resumed.recv();
            }
        });
        let mut hop = stalling.run_on(Unfenced).boxed();
        let mut next = || futures::FutureExt::now_or_never(hop.next()).flatten();
        let first = next();
        has_stalled.recv().unwrap();
        let items = first.into_iter().chain(std::iter::from_fn(next)).map(Result::unwrap);
        assert_eq!(Vec::from_iter(items), Vec::from_iter(0..100));
        drop((hop, resume));
        assert!(has_stalled.recv().is_err());
        assert_eq!(read.load(Ordering::Relaxed), 101);
    });
}

#[test]
fn large_items_cross_in_order_while_the_ring_grows() {
    on_each(|executor| async move {
        let blocks = || Flux::iter(0..3000).map(|x| [x; 512]);
        let bridged = Flux::from_publisher(blocks().into_publisher(executor.clone()));
        for crossed in [blocks().run_on(executor).boxed(), bridged.boxed()] {
            let numbers = crossed.map(|block| block[511]).collect::<Vec<u64>>().await;
            assert_eq!(numbers.unwrap(), Vec::from_iter(0..3000));
        }
    });
}

#[test]
fn a_cancel_frees_the_items_of_a_publisher_that_keeps_its_subscriber() {
    struct Keeper(Arc<()>, Mutex<Option<Box<dyn Subscriber<Arc<()>> + Send>>>);
    struct Deaf;
    impl Subscription for Deaf {
        fn request(&self, _: u64) {}

        fn cancel(&self) {}
    }
    impl Publisher<Arc<()>> for Keeper {
        fn subscribe(&self, mut subscriber: Box<dyn Subscriber<Arc<()>> + Send>) {
            subscriber.on_subscribe(Arc::new(Deaf));
            *self.1.lock().unwrap() = Some(subscriber);
        }
    }
    let keeper = Keeper(Arc::default(), Mutex::default());
    let send = || keeper.1.lock().unwrap().as_mut().unwrap().on_next(keeper.0.clone());
    let mut flux = Flux::from_publisher(&keeper).boxed();
    assert!(futures::FutureExt::now_or_never(flux.next()).is_none());
    (0..3).for_each(|_| send());
    assert_eq!(Arc::strong_count(&keeper.0), 4);
    drop(flux);
    send();
    assert_eq!(Arc::strong_count(&keeper.0), 1);
}

/// A full channel that turns an abort into 1000 to 1002, and the way to abort it.
fn abortable() -> (impl Fn() + Send + 'static, BoxFlux<'static, u32, Infallible>) {
    let (emitter, flux) = Flux::channel(20, Overflow::Wait);
    (0..20).for_each(|x| emitter.offer(x).unwrap());
    (move || emitter.abort("stop"), flux.on_error_resume(|_| Flux::iter(1000..1003)).boxed())
}

#[tokio::test]
async fn an_abort_does_not_hide_that_a_run_was_paused() {
    type Chain = fn(BoxFlux<'static, u32, Infallible>) -> BoxFlux<'static, u32, Infallible>;
    async fn waits_at_2(x: u32) -> u32 {
        if x == 2 {
            futures_lite::future::yield_now().await;
        }
        x
    }
    let resumed = &[0, 1, 2, 1000, 1001, 1002][..];
    let chains: [(Chain, &[u32]); 6] = [
        (|f| f.then(waits_at_2).boxed(), resumed),
        (|f| f.map_ordered(2, waits_at_2).boxed(), resumed),
        (|f| f.zip(Flux::iter(0..).then(waits_at_2)).map(|pair| pair.0).boxed(), resumed),
        (|f| f.with_window(3).run_on_or(Unfenced, |error| panic!("{error}")).boxed(), resumed),
        (|f| f.take_through(|x| *x == 2).boxed(), &[0, 1, 2]),
        (|f| f.take_while(|x| *x != 2).boxed(), &[0, 1]),
    ];
    for (chain, expected) in chains {
        let (abort, flux) = abortable();
        let aborting = flux.inspect(move |x| (*x == 2).then(&abort).unwrap_or(()));
        let items = tokio::spawn(chain(aborting.boxed()).collect::<Vec<_>>());
        assert_eq!(items.await.unwrap().unwrap(), expected);
    }
}

#[test]
fn a_consumer_that_blocks_may_wait_for_a_submit_that_has_room() {
    const ITEMS: usize = 20_000;
    fn read() {
        let ((emitter, flux), sent) =
            (Flux::channel(4, Overflow::Wait), Arc::<AtomicUsize>::default());
        let count = sent.clone();
        std::thread::spawn(move || {
            for x in 0..ITEMS {
                emitter.submit_blocking(x).unwrap();
                count.fetch_add(1, Ordering::SeqCst);
            }
            emitter.close();
        });
        let mut rng = fastrand::Rng::with_seed(1);
        let until_full_again = |count, x: usize| {
            while sent.load(Ordering::SeqCst) < ITEMS.min(x + 5) {
                std::thread::yield_now();
            }
            // So that the next item is taken just as the producer starts to wait.
            (0..rng.u32(..60)).for_each(|_| std::hint::spin_loop());
            count + 1
        };
        assert_eq!(rt::block_on(flux.fold(0, until_full_again)).unwrap(), ITEMS);
    }
    common::within_deadline("a thread".into(), read);
    common::within_deadline("a blocking task".into(), || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(runtime.spawn_blocking(read)).unwrap();
    });
}

#[test]
fn calls_that_are_ready_at_once_do_not_hold_up_one_that_was_woken() {
    for (limit, yielding) in [(2, 1), (3, 3), (8, 15)] {
        let (open, gate) = futures::channel::oneshot::channel::<()>();
        let (mut open, mut gate) = (Some(open), Some(gate));
        let calls = Flux::iter(0..3000).map_unordered(limit, move |x| {
            drop(open.take_if(|_| x == 40));
            let gate = gate.take();
            async move {
                match gate {
                    Some(gate) => drop(gate.await),
                    None if x <= yielding => futures_lite::future::yield_now().await,
                    None => {}
                }
                x
            }
        });
        let place = values(calls).iter().position(|x| *x == 0).unwrap();
        assert!(place <= 40 + limit, "it came out in place {place}");
    }
}
