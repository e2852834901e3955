//! The JDK Flow basic case: five items, to a subscriber that requests one at a time.

use creditflow::{Error, Publisher, SubmissionPublisher, Subscriber, Subscription};
use std::sync::{Arc, mpsc};

struct Printer {
    subscription: Option<Arc<dyn Subscription>>,
    log: mpsc::Sender<String>,
}

impl Subscriber<u32> for Printer {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.subscription.insert(subscription).request(1);
    }

    fn on_next(&mut self, item: u32) {
        self.log.send(item.to_string()).unwrap();
        self.subscription.as_ref().unwrap().request(1);
    }

    fn on_error(&mut self, error: Error) {
        self.log.send(error.to_string()).unwrap();
    }

    fn on_complete(&mut self) {
        self.log.send("done".into()).unwrap();
    }
}

fn main() {
    let (log, lines) = mpsc::channel();
    let publisher = SubmissionPublisher::new();
    publisher.subscribe(Box::new(Printer { subscription: None, log }));
    for item in 1..=5 {
        publisher.submit_blocking(item).unwrap();
    }
    publisher.close();

    let lines: Vec<_> = lines.iter().inspect(|line| println!("{line}")).collect();
    assert_eq!(lines, ["1", "2", "3", "4", "5", "done"]);
}
