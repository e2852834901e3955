use super::{Conformance, Verdict, Violation, Watched, ensure, returns};
use crate::core::{Error, ErrorKind};
use crate::push::{Publisher, Subscriber, Subscription};
use std::sync::Arc;
use std::time::Instant;

/// # Publishers
impl Conformance {
    /// Checks the publishers from `make(count)`, which give their first subscriber `count` items and
    /// then complete. One check passes `usize::MAX`, so make the items as they are requested.
    ///
    /// The rules are 1.1, 1.5, 1.7, 1.9, 2.12, 3.2, 3.6 to 3.9, 3.12, 3.13 and 3.15 to 3.17.
    pub fn publisher<T, P: Publisher<T>>(
        self,
        make: impl Fn(usize) -> P + Send + Sync + 'static,
    ) -> Verdict {
        let make = &Arc::new(make);
        let check = |rule, count, reflex, steps: fn(&Session) -> Verdict| {
            self.check(rule, make, move |checks, make| checks.session(make(count), reflex, steps))
        };
        check("1.1", 5, Reflex::None, |session| {
            session.faults_after_quiet()?;
            session.request(1)?;
            session.expect("3.8", "the item requested", |log| log.received == 1)
        })?;
        for count in [0, 3] {
            check("1.5", count, Reflex::None, |session| {
                session.request(10)?;
                session.expect("1.5", "`on_complete`", |log| log.end == Some(Ok(())))
            })?;
        }
        check("3.8", 9, Reflex::Opening(&[2, 3]), |session| {
            session.expect("3.8", "5 items for requests of 2 and 3", |log| log.received == 5)
        })?;
        check("3.2", 100, Reflex::OneByOne, |session| {
            session.expect("3.2", "100 items requested from `on_next`", |log| log.received == 100)
        })?;
        check("3.9", 5, Reflex::None, |session| {
            session.request(0)?;
            let refused = Some(Err(ErrorKind::InvalidRequest));
            session.expect("3.9", "an `InvalidRequest` error", |log| log.end == refused)
        })?;
        check("3.17", 3, Reflex::Opening(&[i64::MAX as u64, i64::MAX as u64, 2]), |session| {
            let is_done = |log: &Log| log.received == 3 && log.end == Some(Ok(()));
            session.expect("3.17", "all items for requests beyond `u64::MAX`", is_done)
        })?;
        check("3.12", usize::MAX, Reflex::CancelAtFirst, Session::falls_silent)?;
        check("3.13", 5, Reflex::None, |session| {
            session.cancel("3.15")?;
            session.expect("3.13", "the subscriber to be dropped", |log| log.dropped)
        })?;
        check("3.6", 5, Reflex::None, |session| {
            session.cancel("3.15")?;
            session.request(3)?;
            session.stays_silent("3.6", "a request after a cancel caused a signal")?;
            session.cancel("3.7")?;
            session.stays_silent("3.7", "a second cancel caused a signal")
        })
    }

    /// Checks that the publisher from `make()`, which must fail sooner or later, calls
    /// `on_subscribe` and in the end `on_error` (rules 1.4, 1.7 and 1.9).
    pub fn failing_publisher<T, P: Publisher<T>>(
        self,
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Verdict {
        self.check("1.4", &Arc::new(make), |checks, make| {
            checks.session(make(), Reflex::OneByOne, |session| {
                session.expect("1.4", "`on_error`", |log| matches!(log.end, Some(Err(_))))
            })
        })
    }

    fn session<T>(
        self,
        publisher: impl Publisher<T>,
        reflex: Reflex,
        steps: fn(&Session) -> Verdict,
    ) -> Verdict {
        let session = Session { checks: self, log: Arc::default() };
        let probe = Probe { log: session.log.clone(), reflex };
        // A panic that comes through one of the probe's own calls is that call's.
        let subscribe = || publisher.subscribe(Box::new(probe));
        if let Reflex::None = reflex {
            returns("1.9", "`subscribe`", subscribe)?
        } else {
            subscribe()
        }
        session.expect("1.9", "`on_subscribe`", |log| log.subscription.is_some())?;
        let verdict = steps(&session).and_then(|()| session.faults_after_quiet());
        // The verdict is in. This only frees the publisher's task.
        let subscription = session.log.get().subscription.take();
        let _ignored = returns("3.15", "`cancel`", || subscription.inspect(|s| s.cancel()));
        verdict
    }
}

/// What the probe does from inside its callbacks.
#[derive(Clone, Copy)]
enum Reflex {
    None,
    /// Makes these requests in `on_subscribe`.
    Opening(&'static [u64]),
    OneByOne,
    /// Requests everything, and cancels at the first item.
    CancelAtFirst,
}

#[derive(Default)]
struct Log {
    subscription: Option<Arc<dyn Subscription>>,
    subscribed: bool,
    requested: u64,
    received: u64,
    end: Option<Result<(), ErrorKind>>,
    dropped: bool,
    /// The first signal that was wrong whatever the check.
    fault: Option<Violation>,
}

impl Log {
    fn note(&mut self, verdict: Verdict) {
        self.fault = self.fault.take().or(verdict.err());
    }

    fn signal(&mut self, name: &str) {
        if !self.subscribed || self.end.is_some() {
            self.note(ensure(self.subscribed, "1.9", format!("{name} came before `on_subscribe`")));
            self.note(ensure(self.end.is_none(), "1.7", format!("{name} came after the end")));
        }
    }
}

impl Watched<Log> {
    fn request(&self, count: u64) {
        let subscription = self.change(|log| {
            log.requested = log.requested.saturating_add(count);
            log.subscription.clone()
        });
        subscription.inspect(|subscription| subscription.request(count));
    }

    fn cancel(&self) {
        let subscription = self.get().subscription.clone();
        subscription.inspect(|subscription| subscription.cancel());
    }

    fn end(&self, name: &str, end: Result<(), ErrorKind>) {
        self.change(|log| {
            log.signal(name);
            log.end = Some(end);
        });
    }
}

struct Probe {
    log: Arc<Watched<Log>>,
    reflex: Reflex,
}

impl<T> Subscriber<T> for Probe {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        let _earlier = self.log.change(|log| {
            log.note(ensure(!log.subscribed, "2.12", "`on_subscribe` came twice"));
            log.subscribed = true;
            log.subscription.replace(subscription)
        });
        match self.reflex {
            Reflex::None => {}
            Reflex::Opening(counts) => counts.iter().for_each(|count| self.log.request(*count)),
            Reflex::OneByOne => self.log.request(1),
            Reflex::CancelAtFirst => self.log.request(u64::MAX),
        }
    }

    fn on_next(&mut self, _: T) {
        let received = self.log.change(|log| {
            log.signal("`on_next`");
            log.received += 1;
            log.note(ensure(log.received <= log.requested, "1.1", "an item was not requested"));
            log.received
        });
        match self.reflex {
            Reflex::OneByOne => self.log.request(1),
            Reflex::CancelAtFirst if received == 1 => self.log.cancel(),
            // Its check is over, and nothing else would stop an endless publisher.
            Reflex::CancelAtFirst if Arc::strong_count(&self.log) == 1 => {
                std::panic::resume_unwind(Box::new("rule 3.12: the cancel was ignored"));
            }
            _ => {}
        }
    }

    fn on_error(&mut self, error: Error) {
        self.log.end("`on_error`", Err(error.kind()));
    }

    fn on_complete(&mut self) {
        self.log.end("`on_complete`", Ok(()));
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.log.change(|log| log.dropped = true);
    }
}

struct Session {
    checks: Conformance,
    log: Arc<Watched<Log>>,
}

impl Session {
    fn request(&self, count: u64) -> Verdict {
        returns("3.16", "`request`", || self.log.request(count))
    }

    fn cancel(&self, rule: &'static str) -> Verdict {
        returns(rule, "`cancel`", || self.log.cancel())
    }

    fn faults(&self) -> Verdict {
        self.log.get().fault.clone().map_or(Ok(()), Err)
    }

    fn expect(&self, rule: &'static str, what: &str, holds: impl Fn(&Log) -> bool) -> Verdict {
        let held = self.log.wait(self.checks.patience, |log| log.fault.is_some() || holds(log));
        self.faults()?;
        let Log { received, end, .. } = *self.log.get();
        ensure(held, rule, format!("expected {what}; got {received} items and the end {end:?}"))
    }

    /// Gives a wrong signal the time to come.
    fn faults_after_quiet(&self) -> Verdict {
        self.log.wait(self.checks.quiet, |log| log.fault.is_some());
        self.faults()
    }

    fn stays_silent(&self, rule: &'static str, detail: &str) -> Verdict {
        let spoke = self.log.wait(self.checks.quiet, |log| log.received > 0 || log.end.is_some());
        ensure(!spoke, rule, detail)
    }

    fn falls_silent(&self) -> Verdict {
        self.expect("3.17", "an item for a request of `u64::MAX`", |log| log.received > 0)?;
        let start = Instant::now();
        while start.elapsed() < self.checks.patience {
            let before = self.log.get().received;
            if !self.log.wait(self.checks.quiet, |log| log.received > before) {
                return Ok(());
            }
        }
        ensure(false, "3.12", "items kept coming after the cancel")
    }
}
