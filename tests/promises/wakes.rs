//! No wake waits for user code, or for a runtime that was left.
//!
//! The races need speed: `cargo test --release --features tokio --test promises -- --ignored` runs
//! each 20 times with 300,000 items.

use crate::common::within_deadline;
use creditflow::testkit::ms;
use creditflow::*;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{block_in_place, spawn_blocking};

/// A count that one side raises, and that the other blocks on.
#[derive(Default)]
struct Progress(AtomicU32, Mutex<()>, Condvar);

impl Progress {
    fn reach(&self, count: u32) {
        self.0.store(count, Ordering::SeqCst);
        drop(self.1.lock());
        self.2.notify_all();
    }

    /// It spins first, so that the two sides meet as closely as they can.
    fn wait_for(&self, count: u32) {
        let is_there = || self.0.load(Ordering::SeqCst) >= count;
        if !(0..2000).any(|_| is_there()) {
            drop(self.2.wait_while(self.1.lock().unwrap(), |()| !is_there()));
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Blocking {
    HandleBlockOn,
    FuturesBlockOn,
    InPlace,
}

fn reader_blocks_until_the_freed_slot_is_used(items: u32, how: Blocking) {
    let runtime = Runtime::new().unwrap();
    let ((emitter, flux), sent) = (Flux::channel(8, Overflow::Wait), Arc::<Progress>::default());
    let progress = sent.clone();
    std::thread::spawn(move || {
        for item in 0..items {
            emitter.submit_blocking(item).unwrap();
            progress.reach(item + 1);
        }
        emitter.close();
    });
    let reading = flux.fold(0, move |count, item| {
        let wait = || sent.wait_for((item + 9).min(items));
        if matches!(how, Blocking::InPlace) {
            block_in_place(wait)
        } else {
            wait()
        }
        count + 1
    });
    let count = runtime.block_on(async move {
        match how {
            Blocking::HandleBlockOn => spawn_blocking(|| Handle::current().block_on(reading)).await,
            Blocking::FuturesBlockOn => {
                spawn_blocking(|| futures::executor::block_on(reading)).await
            }
            Blocking::InPlace => tokio::spawn(reading).await,
        }
    });
    assert_eq!(count.unwrap().unwrap(), items);
}

fn source_blocks_until_the_consumer_replies(items: u32) {
    let (runtime, seen) = (Runtime::new().unwrap(), Arc::<Progress>::default());
    let replies = seen.clone();
    let source =
        Flux::iter(0..items).inspect(move |item| block_in_place(|| replies.wait_for(*item)));
    let hop = source.run_on(rt::Tokio::from(runtime.handle().clone()));
    let counting = hop.inspect(|item| seen.reach(item + 1)).count();
    // A consumer that polls again the moment that it is woken meets the producer most closely.
    assert_eq!(busy_block_on(counting).unwrap(), items as usize);
}

fn busy_block_on<F: Future>(future: F) -> F::Output {
    struct Wakes(Progress);
    impl std::task::Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.reach(1);
        }
    }
    let wakes = Arc::new(Wakes(Progress::default()));
    let (waker, mut future) = (wakes.clone().into(), std::pin::pin!(future));
    loop {
        wakes.0.0.store(0, Ordering::SeqCst);
        if let std::task::Poll::Ready(output) =
            future.as_mut().poll(&mut std::task::Context::from_waker(&waker))
        {
            return output;
        }
        wakes.0.wait_for(1);
    }
}

fn blocked_readers(runs: usize, items: u32) {
    for how in [Blocking::HandleBlockOn, Blocking::FuturesBlockOn, Blocking::InPlace] {
        for run in 0..runs {
            within_deadline(format!("{how:?}, run {run}"), move || {
                reader_blocks_until_the_freed_slot_is_used(items, how)
            });
        }
    }
}

fn blocked_sources(runs: usize, items: u32) {
    for run in 0..runs {
        within_deadline(format!("run {run}"), move || {
            source_blocks_until_the_consumer_replies(items)
        });
    }
}

#[test]
fn a_producer_hears_of_room_while_the_reader_blocks() {
    blocked_readers(1, 10_000);
}

#[test]
fn a_consumer_hears_of_an_item_while_the_source_blocks() {
    blocked_sources(1, 10_000);
}

#[test]
#[ignore = "it takes minutes, and needs a release build"]
fn at_length_a_producer_hears_of_room_while_the_reader_blocks() {
    blocked_readers(20, 300_000);
}

#[test]
#[ignore = "it takes minutes, and needs a release build"]
fn at_length_a_consumer_hears_of_an_item_while_the_source_blocks() {
    blocked_sources(20, 300_000);
}

#[test]
fn an_interval_ticks_on_after_its_runtime_is_left() {
    type Ticks = BoxFlux<'static, u64, Error>;
    fn ticks() -> Ticks {
        Flux::interval(ms(20)).fallible().boxed()
    }
    type Chain = fn() -> Ticks;
    let chains: [(&str, Chain); 4] = [
        ("alone", ticks),
        ("hub", || ticks().share(Share::default()).flux().boxed()),
        ("merge", || Flux::merge_all([ticks(), ticks()]).boxed()),
        ("calls", || {
            Flux::iter(0..)
                .fallible()
                .map_ordered(2, |x| async move {
                    sleep(ms(20)).await;
                    x
                })
                .boxed()
        }),
    ];
    let single = || Builder::new_current_thread().enable_all().build().unwrap();
    for (name, chain) in chains {
        for (is_dropped, to_tokio) in [(true, true), (true, false), (false, true), (false, false)] {
            within_deadline(
                format!("{name}, dropped {is_dropped}, to tokio {to_tokio}"),
                move || {
                    let (first, mut flux) = (single(), chain());
                    let _ = first.block_on(async { futures::poll!(flux.next()) });
                    let _idle = (!is_dropped).then_some(first);
                    let three = flux.take(3).count();
                    assert_eq!(
                        if to_tokio { single().block_on(three) } else { rt::block_on(three) }
                            .unwrap(),
                        3
                    );
                },
            );
        }
    }
}
