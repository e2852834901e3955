//! A hand-written `Processor` that passes even numbers on.
//!
//! It requests from upstream only as many items as it holds permits for, so `on_next` never blocks.

use creditflow::{
    Error, Flux, Permits, Publisher, SubmissionPublisher, Subscriber, Subscription, rt,
};
use std::sync::{Arc, Mutex};

const BATCH: usize = 4;

#[derive(Clone)]
struct Even {
    output: SubmissionPublisher<u32>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    permits: Option<Permits<u32>>,
    outstanding: usize,
    upstream: Option<Arc<dyn Subscription>>,
    reserving: Option<rt::Spawned<()>>,
}

impl Even {
    /// Waits for room on another task, and only then asks for items to fill it.
    fn reserve(&self, state: &mut State) {
        let (this, upstream) = (self.clone(), state.upstream.clone().unwrap());
        state.reserving = Some(rt::spawn(&rt::Threads, async move {
            let Ok(permits) = this.output.reserve_many(BATCH).await else {
                return upstream.cancel();
            };
            let mut state = this.state.lock().unwrap();
            (state.permits, state.outstanding) = (Some(permits), BATCH);
            drop(state);
            upstream.request(BATCH as u64);
        }));
    }
}

impl Subscriber<u32> for Even {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        let mut state = self.state.lock().unwrap();
        state.upstream = Some(subscription);
        self.reserve(&mut state);
    }

    fn on_next(&mut self, item: u32) {
        let mut state = self.state.lock().unwrap();
        if item.is_multiple_of(2) && state.permits.as_mut().unwrap().submit(item).is_err() {
            return state.upstream.as_ref().unwrap().cancel();
        }
        state.outstanding -= 1;
        if state.outstanding == 0 {
            state.permits = None;
            self.reserve(&mut state);
        }
    }

    fn on_error(&mut self, error: Error) {
        self.output.fail(error);
    }

    fn on_complete(&mut self) {
        self.output.close();
    }
}

impl Publisher<u32> for Even {
    fn subscribe(&self, subscriber: Box<dyn Subscriber<u32> + Send>) {
        self.output.subscribe(subscriber);
    }
}

fn main() {
    let even =
        Even { output: SubmissionPublisher::with_capacity(2 * BATCH), state: Arc::default() };
    let numbers: Vec<_> = rt::block_on(Flux::iter(1..=100).via_processor(even).collect()).unwrap();
    println!("{numbers:?}");
    assert!(numbers.into_iter().eq((2..=100).step_by(2)));
}
