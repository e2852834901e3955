//! Pull to push: drives a source on behalf of a subscriber.

use super::{Subscriber, Subscription};
use crate::core::sync::{AtomicBool, AtomicU64, Ordering, WakerCell};
use crate::core::{BoxError, Budget, Error, ErrorKind, can_run, demand_left, step};
use crate::flux::Flux;
use crate::operator::input::overdue;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::rt::{self, Executor};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

/// # Pushing to subscribers
impl<T, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// A future that pushes the items to `subscriber`, as it requests them. [`Subscriber`] has an
    /// example.
    ///
    /// # Errors
    ///
    /// The subscriber gets [`Panic`](ErrorKind::Panic) if the chain panics, and
    /// [`Aborted`](ErrorKind::Aborted) if the future is dropped before the end. A panic of the
    /// subscriber itself is a panic of the future.
    pub fn subscribe(self, subscriber: impl Subscriber<T>) -> impl Future<Output = ()> {
        Subscribe::new(self.erase(), subscriber)
    }
}

/// Pushes `source` to `subscriber` from a task of `executor`.
pub(crate) fn serve<T: 'static>(
    executor: &impl Executor,
    source: impl Source<Item = T, Error: Into<BoxError>> + Send + 'static,
    subscriber: Box<dyn Subscriber<T> + Send>,
) {
    rt::detach(executor, Subscribe::new(Flux::new(source).erase(), subscriber));
}

#[derive(Default)]
struct Requests {
    /// The sum of all requests. `u64::MAX` is unbounded.
    total: AtomicU64,
    /// Set by a cancel, by the end, and after `invalid`.
    stopped: AtomicBool,
    invalid: AtomicBool,
    driver: WakerCell,
}

impl Requests {
    #[inline]
    fn total(&self) -> u64 {
        self.total.load(Ordering::Acquire)
    }

    #[inline]
    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    /// Has the driver woken by the next request or cancel. Says whether none has come since `total`.
    fn register(&self, total: u64, cx: &Context<'_>) -> bool {
        self.driver.register(cx.waker());
        // As this writes too, any later request sees the listener with no fence of its own.
        self.total.fetch_add(0, Ordering::AcqRel) == total && !self.is_stopped()
    }
}

impl Subscription for Requests {
    fn request(&self, n: u64) {
        if n == 0 {
            if !self.stopped.load(Ordering::Relaxed) {
                self.invalid.store(true, Ordering::Relaxed);
                self.cancel();
            }
            return;
        }
        let add = |total: u64| {
            let sum = total.saturating_add(n);
            (total != u64::MAX).then_some(if sum >= i64::MAX as u64 { u64::MAX } else { sum })
        };
        if self.total.fetch_update(Ordering::AcqRel, Ordering::Relaxed, add).is_ok() {
            self.driver.notify_unfenced();
        }
    }

    fn cancel(&self) {
        self.stopped.store(true, Ordering::Release);
        self.driver.notify();
    }
}

pin_project! {
    /// The source is dropped before the subscriber hears of the end.
    pub(super) struct Subscribe<S, T, U: Subscriber<T>> {
        #[pin]
        source: Input<S, Error>,
        session: Session<T, U>,
        slice: TimeSlice,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Active,
    /// A panic in this phase is the subscriber's own.
    InCallback,
    Over,
}

struct Session<T, U: Subscriber<T>> {
    subscriber: U,
    requests: Arc<Requests>,
    sent: u64,
    phase: Phase,
    items: PhantomData<fn(T)>,
}

impl<T, U: Subscriber<T>, S: Source<Item = T, Error = Error>> Subscribe<S, T, U> {
    pub fn new(flux: Flux<S>, subscriber: U) -> Self {
        let requests = Arc::default();
        let session =
            Session { subscriber, requests, sent: 0, phase: Phase::New, items: PhantomData };
        Self { source: Input::new(flux.into_source()), session, slice: TimeSlice::LOOSE }
    }

    pub fn drive(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        crate::rt::yield_to_page!(cx, this.slice.page);
        let (mut source, session) = (this.source, this.session);
        let pushed = catch_unwind(AssertUnwindSafe(|| {
            session.begin();
            if !session.requests.is_stopped()
                && let Some(mut live) = source.as_mut().reading()
            {
                let push = |cx: &mut Context<'_>| session.push(live.as_mut(), cx, credit);
                match this.slice.poll_with(cx, credit, 4096, push, Poll::is_pending) {
                    Poll::Ready(Some(end)) => {
                        source.as_mut().drop_source();
                        return Poll::Ready(end);
                    }
                    Poll::Ready(None) => {}
                    Poll::Pending => {
                        let error = ready!(overdue(live, cx));
                        source.as_mut().drop_source();
                        return Poll::Ready(Err(error));
                    }
                }
            }
            ready!(source.as_mut().poll_cancel(cx, credit));
            source.as_mut().drop_source();
            Poll::Ready(Ok(()))
        }));
        let end = match pushed {
            Ok(polled) => ready!(polled),
            Err(panic) => {
                source.drop_source();
                if session.phase == Phase::InCallback {
                    resume_unwind(panic);
                }
                Err(Error::panic(&*panic))
            }
        };
        session.end(end);
        Poll::Ready(())
    }

    pub fn subscriber(&self) -> &U {
        &self.session.subscriber
    }

    pub fn backlog(&self) -> usize {
        self.source.backlog()
    }

    pub fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        self.project().source.poll_cancel(cx, credit)
    }
}

impl<T, U: Subscriber<T>, S: Source<Item = T, Error = Error>> Future for Subscribe<S, T, U> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.drive(cx, Budget::full().credit())
    }
}

impl<T, U: Subscriber<T>> Session<T, U> {
    fn begin(&mut self) {
        if self.phase == Phase::New {
            self.phase = Phase::InCallback;
            self.subscriber.on_subscribe(self.requests.clone());
            self.phase = Phase::Active;
        }
    }

    /// Gives the end of the source, or `None` after a cancel.
    #[inline]
    fn push<S>(
        &mut self,
        mut source: Pin<&mut S>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) -> Poll<Option<Result<(), Error>>>
    where
        S: Source<Item = T, Error = Error>,
    {
        let Self { subscriber, requests, sent, phase, .. } = self;
        let requests = &**requests;
        while !requests.is_stopped() {
            let total = requests.total();
            let ask = Ask::open(demand_left(*sent, total));
            let run = if can_run::<S>(ask) {
                Some(signal_run(source.as_mut(), subscriber, phase, sent, requests, cx, credit))
            } else {
                step(source.as_mut(), cx, credit, ask, &mut |item| {
                    *sent += 1;
                    signal(subscriber, phase, item);
                    true
                })
            };
            match run {
                Some(Run::Ended(end)) => return Poll::Ready(Some(end)),
                Some(Run::Waiting) if requests.register(total, cx) => return Poll::Pending,
                Some(_) => ready!(credit.spend(cx)),
                None => {}
            }
        }
        Poll::Ready(None)
    }

    fn end(&mut self, end: Result<(), Error>) {
        let stopped = self.requests.stopped.swap(true, Ordering::Acquire);
        self.requests.driver.forget();
        if std::mem::replace(&mut self.phase, Phase::Over) != Phase::Active {
            return;
        }
        match end {
            _ if stopped && self.requests.invalid.load(Ordering::Relaxed) => {
                let message = "rule 3.9: a request must be for a positive number of items";
                self.subscriber.on_error(Error::with_kind(ErrorKind::InvalidRequest, message));
            }
            _ if stopped => {}
            Ok(()) => self.subscriber.on_complete(),
            Err(error) => self.subscriber.on_error(error),
        }
    }
}

#[inline(always)]
fn signal<T>(subscriber: &mut impl Subscriber<T>, phase: &mut Phase, item: T) {
    *phase = Phase::InCallback;
    subscriber.on_next(item);
    *phase = Phase::Active;
}

/// Signals a run of items, for as long as requests keep ahead of it.
// A function of its own, so that the compiler knows that nothing else touches the arguments.
#[inline(never)]
fn signal_run<S: Source>(
    source: Pin<&mut S>,
    subscriber: &mut impl Subscriber<S::Item>,
    phase: &mut Phase,
    sent: &mut u64,
    requests: &Requests,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
) -> Run<S::Error> {
    let mut total = requests.total();
    let mut each = inlined(
        #[inline(always)]
        |item| {
            *sent += 1;
            signal(subscriber, phase, item);
            if *sent == total {
                total = requests.total();
            }
            *sent < total && !requests.is_stopped()
        },
    );
    source.poll_run(cx, credit.for_run(), &mut each)
}

impl<T, U: Subscriber<T>> Drop for Session<T, U> {
    fn drop(&mut self) {
        if self.phase != Phase::Over {
            self.begin();
            self.end(Err(Error::task_dropped()));
        }
    }
}
