//! The current `tracing` span follows work to other tasks and threads.
#![cfg(feature = "tracing")]

mod common;

use creditflow::{Error, Flux, Mono, rt};
use tracing::instrument::WithSubscriber;
use tracing::{Instrument, Span, info_span};
use tracing_subscriber::Registry;

fn current<T>(_: T) -> Option<&'static str> {
    Span::current().metadata().map(|span| span.name())
}

/// The span that is current behind each way to leave the task.
async fn spans_elsewhere(x: impl rt::Executor + Clone) -> Result<Vec<Option<&'static str>>, Error> {
    let items = || Flux::iter(0..3);
    let after_a_wait = |item| async move {
        creditflow::sleep(std::time::Duration::from_micros(1)).await;
        current(item)
    };
    let all = Flux::concat([
        items().map(current).run_on(x.clone()).run_on(x.clone()).boxed(),
        items().spawn_ordered(2, x.clone(), after_a_wait).boxed(),
        items().spawn_unordered(2, x.clone(), after_a_wait).boxed(),
        items().map_blocking_ordered(2, x.clone(), current).boxed(),
        items().map_blocking_unordered(2, x.clone(), current).boxed(),
        Mono::from_blocking(x, || current(())).into_flux().boxed(),
    ]);
    all.collect().await
}

#[test]
fn the_span_crosses_and_does_not_stay_behind() {
    common::on_each(|executor| {
        let requests = async move {
            for span in [info_span!("first"), info_span!("second"), Span::none()] {
                let name = span.metadata().map(|span| span.name());
                let seen = spans_elsewhere(executor.clone()).instrument(span).await;
                assert_eq!(seen.unwrap(), [name; 16]);
            }
        };
        requests.with_subscriber(Registry::default())
    });
}
