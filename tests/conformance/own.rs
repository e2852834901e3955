use creditflow::testkit::{Conformance, ms};
use creditflow::{
    Emitter, Flux, FluxProcessor, Overflow, Publisher, Share, SubmissionPublisher, Subscriber, rt,
};

fn fill(emitter: Emitter<usize>, count: usize) {
    std::thread::spawn(move || {
        let _cancelled = (0..count).try_for_each(|item| emitter.submit_blocking(item));
        emitter.close();
    });
}

#[test]
fn sources_pass() {
    let checks = Conformance::new();
    let numbers = |count| Flux::iter(0..count);
    checks.source(numbers).unwrap();
    checks.source(move |count| numbers(count).delay_each(ms(1))).unwrap();
    checks.source(move |count| numbers(count).map_ordered(2, |_| rt::sleep(ms(1)))).unwrap();
    checks.source(move |count| numbers(count).run_on(rt::Threads)).unwrap();
    checks.source(move |count| numbers(count).share(Share::default().buffer(2)).flux()).unwrap();
    let bridged = move |count| Flux::from_publisher(numbers(count).into_publisher(rt::Threads));
    checks.source(bridged).unwrap();
    let channel = |count| Flux::from_callback(1, Overflow::Wait, move |to| fill(to, count));
    checks.source(channel).unwrap();
    checks
        .failing_source(|| Flux::error::<u8, _>(creditflow::Error::new("no")).run_on(rt::Threads))
        .unwrap();
}

#[test]
fn a_flux_as_a_publisher_passes() {
    let checks = Conformance::new();
    checks.publisher(|count| Flux::iter(0..count).into_publisher(rt::Threads)).unwrap();
    checks.publisher(|count| Flux::publisher(rt::Threads, move || Flux::iter(0..count))).unwrap();
    checks.failing_publisher(|| Flux::error::<u8, _>("no").into_publisher(rt::Threads)).unwrap();
}

#[test]
fn a_hub_passes() {
    let checks = Conformance::new();
    checks.publisher(|count| Flux::iter(0..count).share(Share::default())).unwrap();
    checks.failing_publisher(|| Flux::error::<u8, _>("no").share(Share::default())).unwrap();
}

#[test]
fn a_submission_publisher_passes() {
    /// Submits once there is a subscriber, as nothing is kept for a later one.
    struct Fed(SubmissionPublisher<usize>, usize);
    impl Publisher<usize> for Fed {
        fn subscribe(&self, subscriber: Box<dyn Subscriber<usize> + Send>) {
            self.0.subscribe(subscriber);
            fill((*self.0).clone(), self.1);
        }
    }
    Conformance::new()
        .publisher(|count| Fed(SubmissionPublisher::with_capacity(2), count))
        .unwrap();
    let failed = || {
        let publisher = SubmissionPublisher::<u8>::new();
        publisher.fail("no");
        publisher
    };
    Conformance::new().failing_publisher(failed).unwrap();
}

#[test]
fn a_processor_passes_on_both_sides() {
    let publishing = |count| {
        let processor = FluxProcessor::new(rt::Threads, |items| items);
        Flux::iter(0..count).into_publisher(rt::Threads).subscribe(Box::new(processor.clone()));
        processor
    };
    Conformance::new().publisher(publishing).unwrap();
    let subscribing = || {
        let processor = FluxProcessor::new(rt::Threads, |items| items);
        let output = Flux::from_publisher(processor.clone());
        std::thread::spawn(|| rt::block_on(output.take(3).drain()));
        processor
    };
    Conformance::new().subscriber(subscribing, |n| n).unwrap();
}
