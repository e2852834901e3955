//! Small, deterministic cases of faults that take several operators together, as the soak has them.

use creditflow::testkit::{VirtualTime, ms, outcome};
use creditflow::{Abandoned, BoxFlux, Error, ErrorKind, Flux, Overflow, Share, sleep};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

type Numbers = BoxFlux<'static, u32, Error>;

/// Whether a release upstream of `shape` has finished when `take` has ended the chain.
fn is_released_at_return(shape: impl FnOnce(Numbers, VirtualTime) -> Numbers) -> bool {
    let (time, released) = (VirtualTime::new(), Arc::new(AtomicBool::new(false)));
    let flag = released.clone();
    let source = Flux::iter(0..).delay_each(ms(1)).finally_async(time.clone(), |_| async move {
        sleep(ms(10)).await;
        flag.store(true, Ordering::Relaxed);
    });
    let first = shape(source.fallible().boxed(), time.clone()).take(3);
    assert_eq!(time.block_on(first.count()).unwrap(), 3);
    released.load(Ordering::Relaxed)
}

#[test]
fn a_stop_abandons_no_item_of_a_zipped_iter() {
    let (emitter, accepted) = Flux::channel(4, Overflow::Wait);
    emitter.offer(7).unwrap();
    let zipped = Flux::iter(0..).fallible().zip(accepted);
    let (items, end) = outcome(zipped.stop_on(sleep(ms(5)), ms(100)));
    assert_eq!((items, end.map_err(|error| error.to_string())), (vec![(0, 7)], Ok(())));
}

#[test]
fn take_waits_for_a_release_behind_a_window_on_another_task() {
    assert!(is_released_at_return(|numbers, time| {
        numbers.window(8).flat_map(move |window| window.run_on(time.clone())).boxed()
    }));
}

#[test]
fn take_waits_for_a_release_behind_a_hub_whose_readers_are_on_other_tasks() {
    assert!(is_released_at_return(|numbers, time| {
        let hub = numbers.share(Share::default());
        Flux::merge_all([(); 3].map(|()| hub.flux().run_on(time.clone()))).boxed()
    }));
}

#[test]
fn a_source_that_panics_on_a_windows_task_is_not_polled_again() {
    let time = VirtualTime::new();
    let source = Flux::iter(0..).then(|n| async move {
        sleep(ms(1)).await;
        assert!(n < 2, "the source is broken");
        n
    });
    let (mut windows, mut items) = (source.window(8).boxed(), Vec::new());
    let first = time.block_on(windows.next()).unwrap().unwrap();
    let end = time.block_on(first.run_on(time.clone()).fold((), |(), n| items.push(n)));
    assert_eq!((items, end.map_err(|error| error.kind())), (vec![0, 1], Err(ErrorKind::Panic)));
    let rest = time.block_on(windows.count());
    assert_eq!(rest.map_err(|error| error.kind()), Err(ErrorKind::Panic));
}

#[test]
fn a_stop_counts_what_a_flux_has_accepted_before_its_turn() {
    let shapes: [fn(Numbers, VirtualTime) -> Numbers; 3] = [
        |numbers, time| numbers.run_on(time).boxed(),
        |numbers, _| Flux::concat([numbers]).boxed(),
        |numbers, _| numbers.share(Share::default()).flux().boxed(),
    ];
    let counts = shapes.map(|shape| {
        let (time, (emitter, accepted)) = (VirtualTime::new(), Flux::channel(4, Overflow::Wait));
        (0..3).for_each(|n| emitter.offer(n).unwrap());
        let stalled = Flux::just(9).fallible().then(|_| std::future::pending());
        let both = stalled.chain(shape(accepted.boxed(), time.clone()));
        let error = time.block_on(both.stop_on(sleep(ms(5)), ms(5)).drain()).unwrap_err();
        error.downcast_ref::<Abandoned>().unwrap().items
    });
    assert_eq!(counts, [4; 3]);
}
