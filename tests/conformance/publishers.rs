use crate::{assert_caught, hasty};
use creditflow::{Error, ErrorKind, Flux, Publisher, Subscriber, Subscription, rt};
use std::sync::{Arc, Condvar, Mutex};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    SendsOneTooMany,
    NeverCompletes,
    CompletesTwice,
    SkipsOnSubscribe,
    SubscribePanics,
    SubscribesTwice,
    LocksAroundOnNext,
    RequestUndoesCancel,
    SecondCancelPanics,
    ReplacesDemand,
    IgnoresZero,
    IgnoresCancel,
    KeepsSubscriber,
    CancelPanics,
    RequestPanics,
    DemandWraps,
}

/// Counts to a number on a thread of its own.
struct Counter(Flaw, usize);

#[derive(Default)]
struct State {
    demand: u64,
    cancelled: bool,
    invalid: bool,
}

struct Handle(Flaw, Mutex<State>, Condvar);

impl Subscription for Handle {
    fn request(&self, n: u64) {
        assert_ne!(self.0, Flaw::RequestPanics);
        let mut state = self.1.lock().unwrap();
        state.invalid |= n == 0 && self.0 != Flaw::IgnoresZero;
        state.cancelled &= self.0 != Flaw::RequestUndoesCancel;
        state.demand = match self.0 {
            Flaw::ReplacesDemand => n,
            Flaw::DemandWraps => state.demand.wrapping_add(n),
            Flaw::SendsOneTooMany => state.demand.saturating_add(n).saturating_add(1),
            _ => state.demand.saturating_add(n),
        };
        self.2.notify_one();
    }

    fn cancel(&self) {
        assert_ne!(self.0, Flaw::CancelPanics);
        let again = std::mem::replace(&mut self.1.lock().unwrap().cancelled, true);
        assert!(!again || self.0 != Flaw::SecondCancelPanics);
        self.2.notify_one();
    }
}

impl Publisher<usize> for Counter {
    fn subscribe(&self, mut subscriber: Box<dyn Subscriber<usize> + Send>) {
        let Self(flaw, count) = *self;
        let handle = Arc::new(Handle(flaw, Mutex::default(), Condvar::new()));
        match flaw {
            Flaw::SubscribePanics => panic!("no subscribers today"),
            Flaw::SkipsOnSubscribe => return subscriber.on_complete(),
            Flaw::SubscribesTwice => subscriber.on_subscribe(handle.clone()),
            _ => {}
        }
        subscriber.on_subscribe(handle.clone());
        std::thread::spawn(move || handle.serve(count, subscriber));
    }
}

impl Handle {
    fn serve(&self, count: usize, mut subscriber: Box<dyn Subscriber<usize> + Send>) {
        let flaw = self.0;
        for item in 0..count {
            let is_idle =
                |state: &mut State| state.demand == 0 && !state.cancelled && !state.invalid;
            let mut state = self.2.wait_while(self.1.lock().unwrap(), is_idle).unwrap();
            if state.cancelled && flaw == Flaw::RequestUndoesCancel {
                // It drops the subscriber as it should, unless a request comes first.
                let grace = std::time::Duration::from_millis(200);
                state = self.2.wait_timeout_while(state, grace, |state| state.cancelled).unwrap().0;
            }
            if state.cancelled && (flaw != Flaw::IgnoresCancel || state.demand == 0) {
                if flaw == Flaw::KeepsSubscriber {
                    std::mem::forget(subscriber);
                }
                return;
            }
            if state.invalid {
                drop(state);
                return subscriber.on_error(Error::with_kind(ErrorKind::InvalidRequest, "0"));
            }
            state.demand -= 1;
            let _held = (flaw == Flaw::LocksAroundOnNext).then_some(state);
            subscriber.on_next(item);
        }
        if flaw == Flaw::CompletesTwice {
            subscriber.on_complete();
        }
        if flaw != Flaw::NeverCompletes {
            subscriber.on_complete();
        }
    }
}

#[test]
fn each_flaw_is_caught_under_its_rule() {
    let cases = [
        (Flaw::None, None),
        (Flaw::SendsOneTooMany, Some("1.1")),
        (Flaw::NeverCompletes, Some("1.5")),
        (Flaw::CompletesTwice, Some("1.7")),
        (Flaw::SkipsOnSubscribe, Some("1.9")),
        (Flaw::SubscribePanics, Some("1.9")),
        (Flaw::SubscribesTwice, Some("2.12")),
        (Flaw::LocksAroundOnNext, Some("3.2")),
        (Flaw::RequestUndoesCancel, Some("3.6")),
        (Flaw::SecondCancelPanics, Some("3.7")),
        (Flaw::ReplacesDemand, Some("3.8")),
        (Flaw::IgnoresZero, Some("3.9")),
        (Flaw::IgnoresCancel, Some("3.12")),
        (Flaw::KeepsSubscriber, Some("3.13")),
        (Flaw::CancelPanics, Some("3.15")),
        (Flaw::RequestPanics, Some("3.16")),
        (Flaw::DemandWraps, Some("3.17")),
    ];
    assert_caught(&cases, |flaw| hasty().publisher(move |count| Counter(flaw, count)));
}

#[test]
fn a_swallowed_error_is_caught() {
    let swallowing = || Flux::error("no").on_error_return(1).into_publisher(rt::Threads);
    assert_eq!(hasty().failing_publisher(swallowing).unwrap_err().rule, "1.4");
}
