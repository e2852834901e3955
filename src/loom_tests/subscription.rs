use super::{Threads, block_on, drain, explore, pull, spawn};
use crate::{Error, ErrorKind, Flux, Source, Subscriber, Subscription, UNBOUNDED};
use std::convert::Infallible;
use std::sync::Arc;

pub type Call = fn(&dyn Subscription);

/// Makes each of its calls from a thread of its own.
#[derive(Default)]
pub struct Caller {
    calls: Vec<Call>,
    pub items: Vec<u8>,
    pub ends: Vec<Result<(), ErrorKind>>,
}

impl Subscriber<u8> for Caller {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        for call in self.calls.drain(..) {
            let subscription = subscription.clone();
            let _detached = spawn(move || call(&*subscription));
        }
    }

    fn on_next(&mut self, item: u8) {
        assert_eq!(self.ends, []);
        self.items.push(item);
    }

    fn on_error(&mut self, error: Error) {
        self.ends.push(Err(error.kind()));
    }

    fn on_complete(&mut self) {
        self.ends.push(Ok(()));
    }
}

pub fn serve<E: Into<crate::BoxError>>(
    flux: Flux<impl Source<Item = u8, Error = E>>,
    calls: &[Call],
) -> Caller {
    let mut caller = Caller { calls: calls.to_vec(), ..Caller::default() };
    block_on(flux.subscribe(&mut caller));
    caller
}

fn endless() -> Flux<impl Source<Item = u8, Error = Infallible>> {
    Flux::iter(1..=u8::MAX)
}

#[test]
fn requests_from_two_threads_add_up() {
    explore(3, || {
        let caller = serve(endless().take(3), &[|s| s.request(1), |s| s.request(2)]);
        assert_eq!((caller.items, caller.ends), (vec![1, 2, 3], vec![Ok(())]));
    });
}

#[test]
fn a_cancel_that_races_a_request_ends_in_silence() {
    explore(3, || {
        let caller = serve(endless(), &[|s| s.request(1), |s| s.cancel()]);
        assert!([1].starts_with(&caller.items) && caller.ends.is_empty());
    });
}

#[test]
fn a_request_for_nothing_is_one_error() {
    explore(3, || {
        let caller = serve(endless(), &[|s| s.request(1), |s| s.request(0)]);
        assert_eq!(caller.ends, [Err(ErrorKind::InvalidRequest)]);
    });
}

#[test]
fn both_bridges_carry_items_and_the_end() {
    explore(2, || {
        let publisher = Flux::iter([1, 2]).into_publisher(Threads { may_block: false });
        let flux = Flux::from_publisher_with_window(1, publisher);
        assert_eq!(drain(flux.boxed(), UNBOUNDED), (vec![1, 2], Ok(())));
    });
}

#[test]
fn both_bridges_carry_a_cancel_to_an_idle_source() {
    explore(3, || {
        let idle = Flux::just(1).chain(Flux::never()).into_publisher(Threads { may_block: false });
        assert_eq!(pull(&mut Flux::from_publisher(idle).boxed(), 1), Some(Ok(1)));
    });
}
