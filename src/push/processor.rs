use super::inlet::{Inlet, InletState, Intake, inlet};
use super::subscribe::Subscribe;
use super::{Processor, Publisher, Subscriber, Subscription, serve};
use crate::core::sync::Lock;
use crate::core::{BoxError, Error, WINDOW};
use crate::engine::shared::distribute::Broadcast;
use crate::engine::shared::multicast::{HubHandle, Settings};
use crate::flux::Flux;
use crate::operator::prelude::*;
use crate::rt::Executor;
use std::sync::Arc;

/// A push [`Processor`] made from a function from a flux to a flux. Clones are the same processor.
///
/// It serves any number of subscribers as [`share`](Flux::share) does: it reads for the largest
/// demand, is paced by the slowest, and cancels upstream when the last leaves. A subscriber's
/// backlog comes before an error.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let even = FluxProcessor::new(rt::Threads, |numbers| numbers.filter(|x: &u32| x % 2 == 0));
/// Flux::iter(1..=6).into_publisher(rt::Threads).subscribe(Box::new(even.clone()));
/// assert_eq!(rt::block_on(Flux::from_publisher(even).collect::<Vec<_>>()).unwrap(), [2, 4, 6]);
/// ```
pub struct FluxProcessor<T, U> {
    input: Arc<Lock<Intake<T>>>,
    link: Arc<InletState>,
    output: Arc<HubHandle<U>>,
    executor: Arc<dyn Executor>,
}

impl<T, U: Clone + Send + 'static> FluxProcessor<T, U> {
    /// The chain and the subscribers run on `executor`. For a function from a stream to a stream,
    /// pass `|flux| flux.via_stream(f)`.
    pub fn new<S>(executor: impl Executor, process: impl FnOnce(Flux<Inlet<T>>) -> S) -> Self
    where
        S: Source<Item = U, Error: Into<BoxError>> + Send + 'static,
    {
        let (input, inlet) = inlet(WINDOW);
        let upstream = Box::pin(Flux::new(process(Flux::new(inlet))).erase());
        let output = HubHandle::new(upstream, Broadcast::new(0), Settings::default());
        let (link, input) = (input.link.clone(), Arc::new(Lock::new(input)));
        Self { input, link, output, executor: Arc::new(executor) }
    }
}

impl<T, U> Clone for FluxProcessor<T, U> {
    fn clone(&self) -> Self {
        Self {
            input: self.input.clone(),
            link: self.link.clone(),
            output: self.output.clone(),
            executor: self.executor.clone(),
        }
    }
}

impl<T, U> Subscriber<T> for FluxProcessor<T, U> {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.link.subscribed(subscription);
    }

    fn on_next(&mut self, item: T) {
        let admitted = self.input.lock().admit(item);
        self.link.admitted(admitted);
    }

    fn on_error(&mut self, error: Error) {
        self.link.end(Err(error));
    }

    fn on_complete(&mut self) {
        self.link.end(Ok(()));
    }
}

impl<T, U: Send + 'static> Publisher<U> for FluxProcessor<T, U> {
    fn subscribe(&self, subscriber: Box<dyn Subscriber<U> + Send>) {
        serve(&self.executor, self.output.join(), subscriber);
    }
}

/// # Push processors
impl<T, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// Sends the items through a push [`Processor`]. Its subscriber side is called on this task.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let doubled = FluxProcessor::new(rt::Threads, |numbers| numbers.map(|x: u32| x * 2));
    /// let sum = Flux::iter(1..=3).via_processor(doubled).fold(0, |sum, x| sum + x);
    /// assert_eq!(rt::block_on(sum).unwrap(), 12);
    /// ```
    pub fn via_processor<U: Send + 'static>(
        self,
        processor: impl Processor<T, U>,
    ) -> Flux<impl Source<Item = U, Error = Error>> {
        let (window, (intake, output)) = (self.window, inlet(self.window));
        let through = Through {
            output,
            intake: Some(intake),
            feed: Subscribe::new(self.erase(), processor),
            fed: false,
        };
        Flux::new(through).with_window(window)
    }
}

pin_project! {
    /// The output is dropped first, so that the processor sees a cancel. The processor is kept after
    /// its input has ended, as it may have a backlog.
    struct Through<S, T, U, P: Subscriber<T>> {
        output: Inlet<U>,
        intake: Option<Intake<U>>,
        #[pin]
        feed: Subscribe<S, T, P>,
        fed: bool,
    }
}

impl<S, T, U, P> Source for Through<S, T, U, P>
where
    S: Source<Item = T, Error = Error>,
    U: Send + 'static,
    P: Processor<T, U>,
{
    type Item = U;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if let Some(intake) = this.intake.take() {
            this.feed.subscriber().subscribe(Box::new(intake));
        }
        let polled = Pin::new(&mut *this.output).poll_signal(cx, credit.for_inner());
        if polled.is_ready() || *this.fed {
            return polled;
        }
        *this.fed = this.feed.as_mut().drive(cx, credit).is_ready();
        Pin::new(this.output).poll_signal(cx, credit.for_inner())
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        ready!(Pin::new(this.output).poll_cancel(cx, credit));
        this.feed.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        self.output.backlog() + self.feed.backlog()
    }
}

impl<T, U> std::fmt::Debug for FluxProcessor<T, U> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FluxProcessor")
            .field("subscribers", &self.output.readers())
            .finish_non_exhaustive()
    }
}
