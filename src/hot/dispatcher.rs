use crate::core::sync::{AtomicBool, Ordering, WakerCell};
use crate::core::{BoxError, Error, catch};
use crate::flux::Flux;
use crate::operator::prelude::*;
use crate::queue::fanout::{CloseOnDrop, Fanout, Overflow};
use std::convert::identity;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Waker;

type Entry = Pin<Box<dyn Source<Item = (), Error = Error> + Send>>;

/// The Reactor pattern: one task waits on many event sources, and calls their handlers in turn.
///
/// Sources come and go while it runs, also from inside a handler. An idle source costs nothing.
///
/// ```
/// use creditflow::{testkit::*, *};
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
        let whole = Registration(Arc::default());
        let status = MarkOver(whole.0.clone());
        let stopped = poll_fn(move |cx| {
            let MarkOver(status) = &status;
            status
                .dispatcher
                .watch(cx.waker(), || status.over.load(Ordering::Relaxed).then_some(()))
        });
        let running = flux.flat_map_unordered(UNBOUNDED, identity).take_until(stopped).drain();
        (Self { entries: Arc::new(CloseOnDrop(entries)), whole }, async { drop(running.await) })
    }

    /// Calls `handler` for each item of `source`, and for its error or panic. That, or a panic of
    /// the handler or of either's `Drop`, ends this source alone. A dispatcher that is closed drops the source.
    pub fn register<S>(
        &self,
        source: S,
        handler: impl FnMut(Result<S::Item, Error>) + Send + 'static,
    ) -> Registration
    where
        S: Source<Error: Into<BoxError>> + Send + 'static,
    {
        let status = Arc::<Status>::default();
        let (input, mark_over) =
            (Input::new(Flux::new(source).erase().into_source()), MarkOver(status.clone()));
        let entry = Registered { input, handler: Some(handler), mark_over, listener: None };
        let _closed = self.entries.0.send(Box::pin(entry), false);
        Registration(status)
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

struct MarkOver(Arc<Status>);

impl Drop for MarkOver {
    fn drop(&mut self) {
        self.0.over.store(true, Ordering::Relaxed);
        self.0.dispatcher.forget();
    }
}

pin_project! {
    /// All of the user's code runs inside a `catch`, so that no panic reaches the other sources.
    struct Registered<S, F> {
        #[pin]
        input: Input<S, Error>,
        handler: Option<F>,
        mark_over: MarkOver,
        listener: Option<Waker>,
    }

    impl<S, F> PinnedDrop for Registered<S, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            // The panic hook has reported it.
            let _ = catch(|| this.input.set(Input::new(None)));
            let _ = catch(|| *this.handler = None);
        }
    }
}

impl<S, F> Source for Registered<S, F>
where
    S: Source<Error = Error>,
    F: FnMut(Result<S::Item, Error>),
{
    type Item = ();
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.as_mut().project();
        let status = &this.mark_over.0;
        if !this.listener.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
            status.dispatcher.register(this.listener.insert(cx.waker().clone()));
        }
        if let Some(handler) =
            this.handler.as_mut().filter(|_| !status.over.load(Ordering::Relaxed))
        {
            let (event, token) = match catch(|| this.input.as_mut().forward(cx, credit)) {
                Ok(Poll::Pending) => return Poll::Pending,
                Ok(Poll::Ready(Signal::Complete)) => return Poll::Ready(Signal::Complete),
                Ok(Poll::Ready(Signal::Next(item, token))) => (Ok(item), Some(token)),
                Ok(Poll::Ready(Signal::Error(error))) => (Err(error), None),
                Err(panic) => {
                    let _ = catch(|| this.input.as_mut().drop_source());
                    (Err(panic), None)
                }
            };
            if let (Ok(()), Some(token)) = (catch(|| handler(event)), token) {
                return Poll::Ready(Signal::Next((), token));
            }
        }
        self.poll_cancel(cx, credit).map(|()| Signal::Complete)
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        this.mark_over.0.over.store(true, Ordering::Relaxed);
        catch(|| this.input.poll_cancel(cx, credit)).unwrap_or(Poll::Ready(()))
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher").field("is_active", &self.whole.is_active()).finish()
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").field("is_active", &self.is_active()).finish()
    }
}
