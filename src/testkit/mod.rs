//! Tools for testing chains, sources, publishers and subscribers with no runtime and no real waiting.
//!
//! - [`values`], [`timeline`], [`outcome`] and [`run`] run something to its end on [`VirtualTime`].
//! - [`Verifier`] steps through a flux with explicit demand.
//! - [`Script`] and [`at`] are sources that a test controls.
//! - [`Laws`] checks your own operator.
//! - [`Conformance`] checks your own source, publisher or subscriber against the rules.

mod conformance;
mod laws;
mod script;
mod time;
mod verifier;

pub use conformance::{Conformance, Violation};
pub use laws::Laws;
pub use script::Script;
pub use time::VirtualTime;
pub use verifier::Verifier;

use crate::flux::prelude::*;
use crate::rt::{Alarm, sleep};
use std::fmt::Debug;

/// Short for `Duration::from_millis`.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Runs `future` on a fresh [`VirtualTime`].
#[track_caller]
pub fn run<F: IntoFuture>(future: F) -> F::Output {
    VirtualTime::new().block_on(future)
}

/// The items of `source` and how it ended, on a fresh [`VirtualTime`].
#[track_caller]
pub fn outcome<S: Source>(source: S) -> (Vec<S::Item>, Result<(), S::Error>) {
    let mut items = Vec::new();
    let end = run(Flux::new(source).fold((), |(), item| items.push(item)));
    (items, end)
}

/// The items of `source`, on a fresh [`VirtualTime`].
///
/// # Panics
///
/// If it fails.
#[track_caller]
pub fn values<S: Source<Error: Debug>>(source: S) -> Vec<S::Item> {
    let (items, end) = outcome(source);
    if let Err(error) = end {
        panic!("the flux failed after {} items: {error:?}", items.len());
    }
    items
}

/// [`values`], each with the millisecond at which it came.
#[track_caller]
pub fn timeline<S: Source<Error: Debug>>(source: S) -> Vec<(u64, S::Item)> {
    values(Flux::defer(|| {
        let start = Alarm::default().now();
        Flux::new(source)
            .timestamp()
            .map(move |(time, item)| ((time - start).as_millis() as u64, item))
    }))
}

/// Items that are each available from a millisecond on, counted from the first demand.
///
/// ```
/// use creditflow::{testkit::*, *};
/// assert_eq!(timeline(at([(5, 'a'), (20, 'b')])), [(5, 'a'), (20, 'b')]);
/// ```
pub fn at<T>(
    items: impl IntoIterator<Item = (u64, T)>,
) -> Flux<impl Source<Item = T, Error = Infallible>> {
    Flux::defer(|| {
        let mut clock = Alarm::default();
        let start = clock.now();
        Flux::iter(items).then(move |(millis, item)| {
            let wait = sleep(ms(millis).saturating_sub(clock.now() - start));
            futures_util::FutureExt::map(wait, |()| item)
        })
    })
}
