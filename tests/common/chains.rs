//! Sources and consumers that need no threads.

use creditflow::{BoxFlux, Error, Flux, Subscriber, Subscription};
use std::sync::{Arc, Mutex};

/// An endless table of row numbers, and the page sizes that it was asked for.
pub fn table() -> (BoxFlux<'static, usize, Error>, Arc<Mutex<Vec<usize>>>) {
    let calls = Arc::<Mutex<Vec<usize>>>::default();
    let log = calls.clone();
    let rows = Flux::paged(0, 1..=1000, move |from, size| {
        log.lock().unwrap().push(size);
        async move { Ok(((from..from + size).collect(), Some(from + size))) }
    });
    (rows.boxed(), calls)
}

/// A subscriber made of closures.
pub struct Callbacks<N, E> {
    pub first_request: u64,
    pub on_next: N,
    pub on_end: Option<E>,
    pub subscription: Option<Arc<dyn Subscription>>,
}

pub fn subscriber<T, N, E>(first_request: u64, on_next: N, on_end: E) -> Box<Callbacks<N, E>>
where
    N: FnMut(T, &dyn Subscription),
    E: FnOnce(Result<(), Error>),
{
    Box::new(Callbacks { first_request, on_next, on_end: Some(on_end), subscription: None })
}

impl<T, N: FnMut(T, &dyn Subscription), E: FnOnce(Result<(), Error>)> Subscriber<T>
    for Callbacks<N, E>
{
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.subscription.insert(subscription).request(self.first_request);
    }

    fn on_next(&mut self, item: T) {
        (self.on_next)(item, self.subscription.as_deref().unwrap());
    }

    fn on_error(&mut self, error: Error) {
        self.on_end.take().expect("a second terminal signal")(Err(error));
    }

    fn on_complete(&mut self) {
        self.on_end.take().expect("a second terminal signal")(Ok(()));
    }
}

/// The items of a flux, and the kind of its error.
pub async fn drained<T>(
    flux: Flux<impl creditflow::Source<Item = T, Error = Error>>,
) -> (Vec<T>, Option<creditflow::ErrorKind>) {
    let mut items = Vec::new();
    let end = flux.fold((), |(), item| items.push(item)).await;
    (items, end.err().map(|error| error.kind()))
}
