//! The README's guarantees under default settings, in the cases where stream libraries break them.

#[path = "../common/mod.rs"]
mod common;

mod bounds;
#[cfg(feature = "tokio")]
mod call_deadlines;
mod cleanup;
mod endings;
mod parallel;
mod stop;
mod time;
#[cfg(feature = "tokio")]
mod wakes;

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use std::sync::{Arc, Mutex};

type Numbers = BoxFlux<'static, u32, Error>;

/// A channel that has accepted `count` items, and whose producer lives on.
fn accepted(count: u32) -> Numbers {
    let (emitter, flux) = Flux::channel(1000, Overflow::Wait);
    (0..count).try_for_each(|x| emitter.offer(x)).unwrap();
    flux.finally(|_| drop(emitter)).boxed()
}

/// An endless source that is always ready, and takes `millis` for each item.
fn slow(time: &VirtualTime, millis: u64) -> Numbers {
    let time = time.clone();
    Flux::iter(0..).inspect(move |_| time.advance(ms(millis))).fallible().boxed()
}

fn abandoned(error: &Error) -> usize {
    assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
    error.downcast_ref::<Abandoned>().expect("the error of a stop").items
}

/// What happened, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn note(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
