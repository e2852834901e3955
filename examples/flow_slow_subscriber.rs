//! A subscriber that stalls on its first item stops the producer once its buffer is full.

use creditflow::{Error, Publisher, Refusal, SubmissionPublisher, Subscriber, Subscription};
use std::sync::{Arc, mpsc};

struct Slow {
    took: mpsc::Sender<u32>,
    /// Blocks until `main` drops the other end. A push subscriber has a thread of its own.
    stall: mpsc::Receiver<()>,
}

impl Subscriber<u32> for Slow {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        subscription.request(u64::MAX);
    }

    fn on_next(&mut self, item: u32) {
        self.took.send(item).unwrap();
        let _ = self.stall.recv();
    }

    fn on_error(&mut self, error: Error) {
        panic!("{error}");
    }

    fn on_complete(&mut self) {}
}

fn main() {
    let ((took, taken), (resume, stall)) = (mpsc::channel(), mpsc::channel());
    let publisher = SubmissionPublisher::new();
    publisher.subscribe(Box::new(Slow { took, stall }));
    publisher.submit_blocking(0).unwrap();
    assert_eq!(taken.recv(), Ok(0));

    let refused = (1..).find_map(|item| publisher.offer(item).err()).unwrap();
    println!(
        "{} items were accepted: one being handled, and {} in the buffer",
        refused.item,
        publisher.lag()
    );
    assert_eq!((refused.item, refused.reason), (257, Refusal::Full));

    drop(resume);
    (refused.item..1000).try_for_each(|item| publisher.submit_blocking(item)).unwrap();
    publisher.close();
    assert!(taken.iter().eq(1..1000));
}
