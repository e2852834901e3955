//! A source made of an async body.

use crate::core::sync::Lock;
use crate::engine::concurrent::calls::finished;
use crate::operator::prelude::*;
use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Waker;

/// Where the body of [`Flux::generate`](crate::Flux::generate) puts its items.
pub struct Output<T>(Arc<Lock<Shared<T>>>);

struct Shared<T> {
    /// One item for each `emit` that is under way.
    items: VecDeque<T>,
    /// How many items have been emitted, and how many of those `emit`s may return.
    emitted: u64,
    released: u64,
    demand: usize,
    /// The `emit`s that wait under a waker of their own, as inside a `FuturesUnordered`.
    emitters: Vec<Waker>,
    /// The source's own waker, and whether it has gone to sleep.
    source: Option<Arc<Waker>>,
    is_asleep: bool,
}

impl<T> Output<T> {
    /// Emits `item`, and returns when the consumer wants the next.
    pub async fn emit(&self, item: T) {
        let (mut item, mut number) = (Some(item), 0);
        poll_fn(|cx| {
            let mut shared = self.0.lock();
            if let Some(item) = item.take() {
                shared.items.push_back(item);
                shared.emitted += 1;
                number = shared.emitted;
            }
            if shared.released >= number {
                return Poll::Ready(());
            }
            let is_known = shared
                .source
                .as_deref()
                .into_iter()
                .chain(shared.emitters.last())
                .any(|known| known.will_wake(cx.waker()));
            let sleeper =
                if std::mem::take(&mut shared.is_asleep) { shared.source.clone() } else { None };
            drop(shared);
            sleeper.inspect(|source| source.wake_by_ref());
            if !is_known {
                let waker = cx.waker().clone();
                let mut shared = self.0.lock();
                shared.emitters.push(waker);
                if shared.released >= number {
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
        .await;
    }

    /// How many more items the consumer wants, or [`UNBOUNDED`].
    pub fn demand(&self) -> usize {
        self.0.lock().demand
    }
}

impl<T> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("demand", &self.demand()).finish()
    }
}

pin_project! {
    pub struct Generate<T, E, Fut> {
        #[pin]
        body: Option<Fut>,
        shared: Arc<Lock<Shared<T>>>,
        waker: Option<Arc<Waker>>,
        started: bool,
        error: Option<E>,
    }
}

impl<T, E, Fut> Generate<T, E, Fut> {
    pub fn new(body: impl FnOnce(Output<T>) -> Fut) -> Self {
        let (items, emitters, source) = Default::default();
        let shared = Shared {
            items,
            emitted: 0,
            released: 0,
            demand: 0,
            emitters,
            source,
            is_asleep: false,
        };
        let shared = Arc::new(Lock::new(shared));
        Self {
            body: Some(body(Output(shared.clone()))),
            shared,
            waker: None,
            started: false,
            error: None,
        }
    }
}

impl<T, E, Fut: Future<Output = Result<(), E>>> Source for Generate<T, E, Fut> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        *this.started |= credit.demand() > 0;
        if this.body.is_some() && credit.is_draining() {
            this.body.set(None);
        }
        let is_known = this.waker.as_ref().is_some_and(|known| known.will_wake(cx.waker()));
        let mut waker = (!is_known).then(|| this.waker.insert(cx.waker().clone().into()).clone());

        let mut shared = this.shared.lock();
        if waker.is_some() {
            std::mem::swap(&mut shared.source, &mut waker);
        }
        (shared.demand, shared.is_asleep) = (credit.demand(), false);
        let mut emitters = Vec::new();
        if credit.is_open() && shared.items.is_empty() {
            (shared.released, emitters) = (shared.emitted, std::mem::take(&mut shared.emitters));
        }
        drop(shared);
        emitters.into_iter().for_each(Waker::wake);
        if *this.started
            && let Some(end) = finished(this.body.as_mut(), cx)
        {
            *this.error = end.err();
        }

        let mut shared = this.shared.lock();
        if let Some(token) = credit.token()
            && let Some(item) = shared.items.pop_front()
        {
            return Poll::Ready(Signal::Next(item, token));
        }
        if this.body.is_none() && shared.items.is_empty() {
            return Poll::Ready(this.error.take().map_or(Signal::Complete, Signal::Error));
        }
        shared.is_asleep = credit.is_open();
        Poll::Pending
    }

    fn poll_cancel(self: Pin<&mut Self>, _: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        self.project().body.set(None);
        Poll::Ready(())
    }

    fn backlog(&self) -> usize {
        self.shared.lock().items.len()
    }
}
