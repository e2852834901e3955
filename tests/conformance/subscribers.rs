use crate::{assert_caught, hasty};
use creditflow::{Error, Subscriber, Subscription};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    NeverRequests,
    CancelsInOnComplete,
    RequestsInOnError,
    TakesSecondSubscription,
    PanicsAfterCancel,
    NeedsAnItemToComplete,
    NeedsAnItemToFail,
    PanicsInOnNext,
}

/// Requests five items, and cancels after three.
struct Three {
    flaw: Flaw,
    subscription: Option<Arc<dyn Subscription>>,
    received: usize,
}

impl Subscriber<u64> for Three {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        if self.subscription.is_some() && self.flaw != Flaw::TakesSecondSubscription {
            return subscription.cancel();
        }
        if self.flaw != Flaw::NeverRequests {
            self.subscription.insert(subscription).request(5);
        }
    }

    fn on_next(&mut self, _: u64) {
        assert_ne!(self.flaw, Flaw::PanicsInOnNext);
        assert!(self.received < 3 || self.flaw != Flaw::PanicsAfterCancel);
        self.received += 1;
        if self.received == 3 {
            self.subscription.as_ref().unwrap().cancel();
        }
    }

    fn on_error(&mut self, _: Error) {
        assert!(self.received > 0 || self.flaw != Flaw::NeedsAnItemToFail);
        if self.flaw == Flaw::RequestsInOnError {
            self.subscription.as_ref().unwrap().request(1);
        }
    }

    fn on_complete(&mut self) {
        assert!(self.received > 0 || self.flaw != Flaw::NeedsAnItemToComplete);
        if self.flaw == Flaw::CancelsInOnComplete {
            self.subscription.as_ref().unwrap().cancel();
        }
    }
}

#[test]
fn each_flaw_is_caught_under_its_rule() {
    let cases = [
        (Flaw::None, None),
        (Flaw::NeverRequests, Some("2.1")),
        (Flaw::CancelsInOnComplete, Some("2.3")),
        (Flaw::RequestsInOnError, Some("2.3")),
        (Flaw::TakesSecondSubscription, Some("2.5")),
        (Flaw::PanicsAfterCancel, Some("2.8")),
        (Flaw::NeedsAnItemToComplete, Some("2.9")),
        (Flaw::NeedsAnItemToFail, Some("2.10")),
        (Flaw::PanicsInOnNext, Some("2.13")),
    ];
    assert_caught(&cases, |flaw| {
        hasty().subscriber(move || Three { flaw, subscription: None, received: 0 }, |n| n)
    });
}
