//! The user code at the ends of a graph's stages: producers, subscribers and their pauses.

use crate::executors::Place;
use crate::ledger::{End, Item, Items, Label, Record, Shared};
use creditflow::{Emitter, Error, Refusal, SubmitError, Subscriber, Subscription, rt};
use fastrand::Rng;
use futures::FutureExt;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A panic that the hook does not see.
pub fn crash() -> ! {
    resume_unwind(Box::new("injected"))
}

pub fn launch(place: &Place, task: impl Future + Send + 'static) {
    place.executor.spawn(Box::pin(AssertUnwindSafe(task).catch_unwind().map(drop)));
}

/// Makes pauses, which are mostly over at once, and otherwise wait for the executor, a timer or
/// another thread.
pub struct Pauses {
    pub rng: Rng,
    pub is_virtual: bool,
}

impl Pauses {
    pub fn before<T>(&mut self, value: T) -> impl Future<Output = T> + use<T> {
        let (dice, is_virtual) = (self.rng.u8(..), self.is_virtual);
        async move {
            match dice {
                0..40 => futures_lite::future::yield_now().await,
                40..140 if is_virtual => rt::sleep(Duration::from_micros(dice.into())).await,
                40..44 => drop(rt::spawn(&rt::Threads, async {}).await),
                _ => {}
            }
            value
        }
    }
}

/// Records what a dispatcher hands it, and may panic.
pub fn handler(
    record: Shared<Record>,
    quit_at: usize,
    witness: Item,
) -> impl FnMut(Result<Item, Error>) {
    /// A handler hears of a completion only by being dropped.
    struct Completion(Shared<Record>, Item);

    impl Drop for Completion {
        fn drop(&mut self) {
            self.0.lock().unwrap().close(End::Completed);
        }
    }

    let completion = Completion(record, witness);
    move |event| {
        let Completion(record, _witness) = &completion;
        let mut record = record.lock().unwrap();
        assert_eq!(record.end, End::Open, "an event after the end");
        match event {
            Ok(item) if record.seen.len() < quit_at => record.seen.push(item.label),
            Ok(_) => {
                record.end = End::Cancelled;
                drop(record);
                crash()
            }
            Err(error) => record.end = End::Failed(error.kind()),
        }
    }
}

/// What the producers of one buffer were told.
#[derive(Default)]
pub struct Receipts {
    pub accepted: Vec<Label>,
    pub handed_back: Vec<Label>,
    pub dropped: u64,
    pub failed: bool,
    pub aborted: bool,
}

pub async fn feed(input: Items, emitter: Emitter<Item>, receipts: Shared<Receipts>, mut rng: Rng) {
    let mut input = input.take_until(emitter.cancelled()).boxed();
    while let Some(next) = input.next().await {
        let item = match next {
            Ok(item) => item,
            Err(error) if rng.u8(..4) == 0 => {
                receipts.lock().unwrap().aborted = true;
                return emitter.abort(error);
            }
            Err(error) => {
                receipts.lock().unwrap().failed = true;
                return emitter.fail(error);
            }
        };
        let label = item.label;
        let sent = match rng.u8(..16) {
            0 => emitter.offer(item),
            1 => {
                let timed = emitter.submit_timeout(item, Duration::from_micros(50));
                rt::with_clock(rt::SystemClock, timed).await
            }
            2..5 => match emitter.reserve_many(rng.usize(1..3)).await {
                Ok(mut permits) => permits.submit(item),
                Err(SubmitError { reason, .. }) => Err(SubmitError { item, reason }),
            },
            _ => emitter.submit(item).await,
        };
        let mut receipts = receipts.lock().unwrap();
        receipts.dropped = emitter.dropped();
        match sent {
            Ok(()) => receipts.accepted.push(label),
            Err(SubmitError { item, reason }) => {
                receipts.handed_back.push(item.label);
                assert!(
                    matches!(reason, Refusal::Full | Refusal::TooMany) || emitter.is_cancelled()
                );
            }
        }
    }
    drop(input);
    emitter.finish();
}

/// Requests random amounts, from its callbacks or from another thread, and may quit early.
pub struct Fickle {
    rng: Rng,
    quit_at: usize,
    record: Shared<Record>,
    subscription: Option<Arc<dyn Subscription>>,
    /// What it has decided to request, and what it has so far passed to `request`.
    planned: u64,
    requested: Arc<AtomicU64>,
    /// Keeps the graph alive until the last signal is recorded.
    _witness: Item,
}

impl Fickle {
    pub fn new(rng: Rng, quit_at: usize, record: Shared<Record>, witness: Item) -> Self {
        let requested = Arc::default();
        Self { rng, quit_at, record, subscription: None, planned: 0, requested, _witness: witness }
    }

    fn act(&mut self, received: usize) {
        let subscription = self.subscription.clone().expect("`on_subscribe` comes first");
        let call: Box<dyn FnOnce() + Send> = if received == self.quit_at {
            if self.rng.u8(..4) == 0 {
                crash();
            }
            Box::new(move || subscription.cancel())
        } else if self.planned == received as u64 || self.rng.u8(..16) == 0 {
            let count = [1, 1, 2, 3, 17, 300][self.rng.usize(..6)];
            self.planned += count;
            let requested = self.requested.clone();
            Box::new(move || {
                requested.fetch_add(count, Ordering::Relaxed);
                subscription.request(count);
            })
        } else {
            return;
        };
        if self.rng.u8(..4) == 0 {
            rt::Executor::spawn_blocking(&rt::Threads, call)
        } else {
            call()
        }
    }

    fn end(&mut self, end: End) {
        let before = std::mem::replace(&mut self.record.lock().unwrap().end, end);
        assert_eq!(before, End::Open, "a second terminal signal");
    }
}

impl Subscriber<Item> for Fickle {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        assert!(self.subscription.replace(subscription).is_none());
        self.act(0);
    }

    fn on_next(&mut self, item: Item) {
        let mut record = self.record.lock().unwrap();
        record.seen.push(item.label);
        let (received, end) = (record.seen.len(), record.end);
        drop(record);
        assert_eq!(end, End::Open, "an item after the end");
        assert!(received as u64 <= self.requested.load(Ordering::Relaxed), "an unrequested item");
        self.act(received);
    }

    fn on_error(&mut self, error: Error) {
        self.end(End::Failed(error.kind()));
    }

    fn on_complete(&mut self) {
        self.end(End::Completed);
    }
}

impl Drop for Fickle {
    fn drop(&mut self) {
        let mut record = self.record.lock().unwrap();
        if record.end == End::Open {
            assert!(record.seen.len() >= self.quit_at, "dropped with no terminal signal");
            record.end = End::Cancelled;
        }
    }
}
