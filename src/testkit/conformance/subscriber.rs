use super::{Conformance, Verdict, Violation, Watched, ensure, returns};
use crate::core::Error;
use crate::push::{Subscriber, Subscription};
use std::sync::Arc;
use std::thread::{self, ThreadId};

/// The most items that one subscriber is sent.
const COUNT: u64 = 20;

/// # Subscribers
impl Conformance {
    /// Checks the subscribers from `make()`, which must request without being prompted. `item(n)`
    /// makes the item to send them in place `n`.
    ///
    /// The rules are 2.1, 2.3, 2.5, 2.8, 2.9, 2.10 and 2.13. Rule 2.8 comes into play only for a
    /// subscriber that cancels within its first 20 items, with more requested.
    pub fn subscriber<T, S: Subscriber<T>>(
        self,
        make: impl Fn() -> S + Send + Sync + 'static,
        item: impl Fn(u64) -> T + Send + Sync + 'static,
    ) -> Verdict {
        let subject = &Arc::new((make, item));
        self.check("2.13", subject, |checks, (make, item)| {
            checks.feed(&mut make(), item).map(drop)
        })?;
        self.check("2.5", subject, |checks, (make, _)| {
            let mut subscriber = make();
            subscribe(&mut subscriber, "2.13")?;
            let second = subscribe(&mut subscriber, "2.5")?;
            let refused = second.0.wait(checks.patience, |calls| calls.cancelled);
            ensure(refused, "2.5", "a second subscription was not cancelled")
        })?;
        for (rule, fails) in [("2.9", false), ("2.10", true)] {
            self.check(rule, subject, move |checks, (make, item)| {
                let (mut fresh, mut fed) = (make(), make());
                subscribe(&mut fresh, "2.13")?.end(&mut fresh, rule, fails)?;
                checks.feed(&mut fed, item)?.end(&mut fed, rule, fails)
            })?;
        }
        Ok(())
    }

    /// Sends what is requested, also after a cancel.
    fn feed<T>(
        self,
        subscriber: &mut impl Subscriber<T>,
        item: impl Fn(u64) -> T,
    ) -> Result<Arc<Recorder>, Violation> {
        let recorder = subscribe(subscriber, "2.13")?;
        let spoke = recorder.0.wait(self.patience, |calls| calls.requested > 0 || calls.cancelled);
        ensure(spoke, "2.1", "it neither requested nor cancelled")?;
        for sent in 0..COUNT {
            if !recorder.0.wait(self.quiet, |calls| calls.requested > sent) {
                break;
            }
            let (rule, item) =
                (if recorder.0.get().cancelled { "2.8" } else { "2.13" }, item(sent));
            returns(rule, "`on_next`", || subscriber.on_next(item))?;
        }
        Ok(recorder)
    }
}

fn subscribe<T>(
    subscriber: &mut impl Subscriber<T>,
    rule: &'static str,
) -> Result<Arc<Recorder>, Violation> {
    let recorder = Arc::<Recorder>::default();
    returns(rule, "`on_subscribe`", || subscriber.on_subscribe(recorder.clone()))?;
    Ok(recorder)
}

#[derive(Default)]
struct Recorder(Watched<Calls>);

#[derive(Default)]
struct Calls {
    requested: u64,
    cancelled: bool,
    /// The thread that is inside a terminal signal. A call from another may just be late.
    ending: Option<ThreadId>,
    called_while_ending: bool,
}

impl Recorder {
    fn record(&self, call: impl FnOnce(&mut Calls)) {
        self.0.change(|calls| {
            calls.called_while_ending |= calls.ending == Some(thread::current().id());
            call(calls);
        });
    }

    fn end<T>(
        &self,
        subscriber: &mut impl Subscriber<T>,
        rule: &'static str,
        fails: bool,
    ) -> Verdict {
        self.0.get().ending = Some(thread::current().id());
        let name = if fails { "`on_error`" } else { "`on_complete`" };
        returns(rule, name, || match fails {
            true => subscriber.on_error(Error::new("the conformance check's own error")),
            false => subscriber.on_complete(),
        })?;
        ensure(!self.0.get().called_while_ending, "2.3", format!("{name} called the subscription"))
    }
}

impl Subscription for Recorder {
    fn request(&self, n: u64) {
        self.record(|calls| calls.requested = calls.requested.saturating_add(n));
    }

    fn cancel(&self) {
        self.record(|calls| calls.cancelled = true);
    }
}
