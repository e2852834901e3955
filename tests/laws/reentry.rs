//! Law 12: a clone, a drop, a waker or a closure may call back in. Under a lock that would hang.

use creditflow::testkit::values;
use creditflow::*;
use futures::FutureExt;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

#[derive(Default)]
struct Hook {
    call: OnceLock<Box<dyn Fn() + Send + Sync>>,
    calls: AtomicUsize,
}

/// Calls the hook whenever it is cloned, dropped or woken.
struct Nosy(Arc<Hook>);

impl Nosy {
    fn call(&self) {
        if let Some(call) = self.0.call.get() {
            self.0.calls.fetch_add(1, Ordering::Relaxed);
            call();
        }
    }
}

impl Clone for Nosy {
    fn clone(&self) -> Self {
        self.call();
        Self(self.0.clone())
    }
}

impl Drop for Nosy {
    fn drop(&mut self) {
        self.call();
    }
}

impl Wake for Nosy {
    fn wake(self: Arc<Self>) {
        self.call();
    }
}

fn without_deadlock(scenario: impl FnOnce(&Arc<Hook>) + Send + 'static) {
    let (done, finished) = mpsc::channel();
    std::thread::spawn(move || {
        let hook = Arc::default();
        scenario(&hook);
        done.send(hook.calls.load(Ordering::Relaxed))
    });
    assert!(finished.recv_timeout(Duration::from_secs(20)).expect("it hung or failed") > 0);
}

fn poll_with(hook: &Arc<Hook>, future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(&Waker::from(Arc::new(Nosy(hook.clone()))))).is_ready()
}

#[test]
fn law_12_channels_and_publishers() {
    for overflow in [Overflow::Wait, Overflow::DropOldest, Overflow::DropNewest, Overflow::Fail] {
        without_deadlock(move |hook| {
            let publisher = SubmissionPublisher::new();
            let (mut first, second) =
                (publisher.flux_with(1, overflow), publisher.flux_with(1, overflow));
            let inside = publisher.clone();
            hook.call.get_or_init(|| Box::new(move || _ = inside.lag()));
            for _ in 0..2 {
                assert!(!poll_with(hook, pin!(first.next())));
                assert!(!poll_with(hook, pin!(publisher.cancelled())));
            }
            for _ in 0..3 {
                let mut submit = pin!(publisher.submit(Nosy(hook.clone())));
                let _ = poll_with(hook, submit.as_mut()) || poll_with(hook, submit);
            }
            assert!(first.next().now_or_never().is_some());
            drop(second);
            publisher.abort("enough");
        });
    }
}

#[test]
fn law_12_hubs() {
    without_deadlock(|hook| {
        let item = Nosy(hook.clone());
        let hub =
            Flux::iter(0..9).map(move |_| item.clone()).share(Share::default().buffer(2).replay(1));
        let (first, second, inside) = (hub.flux(), hub.flux(), hub.clone());
        hook.call.get_or_init(|| Box::new(move || _ = inside.reader_count()));
        assert_eq!(values(first.merge(second)).len(), 18);
        assert_eq!(values(hub.flux()).len(), 1);
    });
}

#[test]
fn law_12_variables() {
    without_deadlock(|hook| {
        let var = Var::new(Nosy(hook.clone()));
        let (mut changes, counted) = (var.map(Nosy::clone).flux(), var.map(|_| 1));
        hook.call.get_or_init(|| Box::new(move || assert_eq!(counted.get(), 1)));
        assert!(poll_with(hook, pin!(changes.next())) && !poll_with(hook, pin!(changes.next())));
        var.set(var.get());
        var.update(Nosy::clone);
        assert!(poll_with(hook, pin!(changes.next())));
    });
}
