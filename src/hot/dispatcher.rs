use crate::core::sync::{AtomicBool, Ordering, WakerCell};
use crate::core::{BoxError, Error, catch};
use crate::flux::Flux;
use crate::operator::prelude::*;
use crate::queue::fanout::{CloseOnDrop, Fanout, Overflow};
use std::convert::identity;
use std::sync::Arc;
use std::task::Waker;

type Entry = Pin<Box<dyn Source<Item = (), Error = Error> + Send>>;

/// The Reactor pattern: one task waits on many event sources, and calls their handlers in turn.
///
/// Sources come and go while it runs, also from inside a handler. An idle source costs nothing.
///
/// ```
/// # use creditflow::{*, testkit::*};
/// let (dispatcher, running) = Dispatcher::new();
/// let (log, events) = std::sync::mpsc::channel();
/// let log_too = log.clone();
/// dispatcher.register(Flux::error::<u8, _>("broken"), move |event| log.send(event.is_ok()).unwrap());
/// dispatcher.register(Flux::just(1), move |event| log_too.send(event.is_ok()).unwrap());
/// dispatcher.close();
/// run(running);
/// assert_eq!(events.iter().collect::<Vec<_>>(), [false, true]);
/// ```
#[derive(Clone)]
pub struct Dispatcher {
    entries: Arc<CloseOnDrop<Entry>>,
    whole: Registration,
}

impl Dispatcher {
    /// A handle, and the future that does the dispatching. That ends when all sources have, once no
    /// more can come: after [`close`](Self::close), or when the last handle is gone.
    pub fn new() -> (Self, impl Future<Output = ()> + Send + use<>) {
        let entries = Fanout::new();
        let flux = Flux::new(entries.join(UNBOUNDED, Overflow::Wait));
        let (all, whole) = registered(flux.flat_map_unordered(UNBOUNDED, identity), drop);
        let running = Flux::new(all).drain();
        (Self { entries: Arc::new(CloseOnDrop(entries)), whole }, async { drop(running.await) })
    }

    /// Calls `handler` for each item of `source`, and for its error or panic. That, or a panic of
    /// the handler, ends this source alone. A dispatcher that is closed drops the source.
    pub fn register<S>(
        &self,
        source: S,
        handler: impl FnMut(Result<S::Item, Error>) + Send + 'static,
    ) -> Registration
    where
        S: Source<Error: Into<BoxError>> + Send + 'static,
    {
        let (entry, registration) = registered(source, handler);
        let _closed = self.entries.0.send(Box::pin(entry), false);
        registration
    }

    /// Takes no more sources. Those it has run to their end.
    pub fn close(&self) {
        self.entries.0.close(Ok(()), false);
    }

    /// Drops all sources, and ends the dispatching.
    pub fn stop(&self) {
        self.whole.remove();
    }
}

/// A source's place in a [`Dispatcher`]. Dropping this leaves the source running.
#[derive(Clone)]
pub struct Registration(Arc<Status>);

#[derive(Default)]
struct Status {
    over: AtomicBool,
    dispatcher: WakerCell,
}

impl Registration {
    /// Drops the source. A call of its handler that is under way on another thread is the last.
    pub fn remove(&self) {
        self.0.over.store(true, Ordering::Relaxed);
        self.0.dispatcher.notify();
    }

    /// Whether the source has neither ended nor been removed.
    pub fn is_active(&self) -> bool {
        !self.0.over.load(Ordering::Relaxed)
    }
}

struct Ticket(Arc<Status>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.over.store(true, Ordering::Relaxed);
        self.0.dispatcher.forget();
    }
}

pin_project! {
    struct Registered<S, F> {
        #[pin]
        source: S,
        handler: F,
        ticket: Ticket,
        listener: Option<Waker>,
    }
}

fn registered<S, F>(source: S, handler: F) -> (Registered<S, F>, Registration) {
    let status = Arc::<Status>::default();
    (
        Registered { source, handler, ticket: Ticket(status.clone()), listener: None },
        Registration(status),
    )
}

impl<S, F> Source for Registered<S, F>
where
    S: Source<Error: Into<BoxError>>,
    F: FnMut(Result<S::Item, Error>),
{
    type Item = ();
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let status = &this.ticket.0;
        if !this.listener.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
            status.dispatcher.register(this.listener.insert(cx.waker().clone()));
        }
        if status.over.load(Ordering::Relaxed) {
            return Poll::Ready(Signal::Complete);
        }
        let (event, next) = match catch(|| this.source.poll_signal(cx, credit)) {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(Signal::Complete)) => return Poll::Ready(Signal::Complete),
            Ok(Poll::Ready(Signal::Next(item, token))) => (Ok(item), Signal::Next((), token)),
            Ok(Poll::Ready(Signal::Error(error))) => (Err(Error::new(error)), Signal::Complete),
            Err(panic) => (Err(panic), Signal::Complete),
        };
        Poll::Ready(catch(|| (this.handler)(event)).map_or(Signal::Complete, |()| next))
    }
}
