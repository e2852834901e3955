use super::{Publisher, Subscriber, serve};
use crate::core::sync::Lock;
use crate::flux::prelude::*;
use crate::rt::Executor;
use futures_util::future::Either;
use std::sync::Arc;

type Subscribe<T> = dyn Fn(Box<dyn Subscriber<T> + Send>) + Send + Sync;

/// A [`Publisher`] made from a flux, or from a factory of them. Clones are the same publisher.
pub struct FluxPublisher<T>(Arc<Subscribe<T>>);

impl<T> Clone for FluxPublisher<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Publisher<T> for FluxPublisher<T> {
    fn subscribe(&self, subscriber: Box<dyn Subscriber<T> + Send>) {
        self.0(subscriber);
    }
}

/// # Publishers
impl Flux<Infallible> {
    /// A publisher that gives each subscriber a flux of its own, run on `executor`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let publisher = Flux::publisher(rt::Threads, || Flux::iter(1..=3));
    /// for _ in 0..2 {
    ///     assert_eq!(rt::block_on(Flux::from_publisher(&publisher).count()).unwrap(), 3);
    /// }
    /// ```
    pub fn publisher<I>(
        executor: impl Executor,
        factory: impl Fn() -> I + Send + Sync + 'static,
    ) -> FluxPublisher<I::Item>
    where
        I: Source<Error: Into<BoxError>> + Send + 'static,
    {
        FluxPublisher(Arc::new(move |subscriber| {
            // `subscribe` must return normally, so the factory's panic becomes the flux's error.
            let flux = match crate::core::catch(&factory) {
                Ok(source) => Either::Left(Flux::new(source).erase()),
                Err(panic) => Either::Right(Flux::error(panic)),
            };
            serve(&executor, flux, subscriber);
        }))
    }
}

/// # Becoming a publisher
impl<T: 'static, E: Into<BoxError> + 'static, S: Source<Item = T, Error = E> + Send + 'static>
    Flux<S>
{
    /// A publisher for one subscriber, which it serves from a task of `executor`. A second one gets
    /// an error: to serve many, use [`Flux::publisher`] or [`share`](Self::share).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let publisher = Flux::iter(1..=3).into_publisher(rt::Threads);
    /// assert_eq!(rt::block_on(Flux::from_publisher(&publisher).count()).unwrap(), 3);
    /// assert!(rt::block_on(Flux::from_publisher(&publisher).count()).is_err());
    /// ```
    pub fn into_publisher(self, executor: impl Executor) -> FluxPublisher<T> {
        let flux = Lock::new(Some(self));
        FluxPublisher(Arc::new(move |subscriber| {
            let flux = flux.lock().take();
            let taken =
                "this publisher serves one subscriber; for more, use `Flux::publisher` or `share`";
            match flux {
                Some(flux) => serve(&executor, flux, subscriber),
                None => serve(&executor, Flux::error(Error::new(taken)), subscriber),
            }
        }))
    }
}

impl<T> std::fmt::Debug for FluxPublisher<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FluxPublisher").finish_non_exhaustive()
    }
}
