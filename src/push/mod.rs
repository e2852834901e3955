//! The four Reactive Streams interfaces, and the bridges between them and `Flux`.

mod inlet;
mod processor;
mod publisher;
mod subscribe;

pub use inlet::Inlet;
pub use processor::FluxProcessor;
pub use publisher::FluxPublisher;
pub(crate) use subscribe::serve;

use crate::core::Error;
use std::sync::Arc;

/// Receives what it has requested.
///
/// It gets `on_subscribe` first, then items, then at most one of `on_error` and `on_complete`. The
/// calls never overlap, and each may call the [`Subscription`].
///
/// ```
/// use creditflow::{Error, Flux, Subscriber, Subscription, rt};
/// use std::sync::Arc;
///
/// #[derive(Default)]
/// struct OneByOne { subscription: Option<Arc<dyn Subscription>>, sum: u32 }
///
/// impl Subscriber<u32> for OneByOne {
///     fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
///         self.subscription.insert(subscription).request(1);
///     }
///     fn on_next(&mut self, item: u32) {
///         self.sum += item;
///         self.subscription.as_ref().unwrap().request(1);
///     }
///     fn on_error(&mut self, error: Error) { panic!("{error}") }
///     fn on_complete(&mut self) {}
/// }
///
/// let mut subscriber = OneByOne::default();
/// rt::block_on(Flux::iter(1..=4).subscribe(&mut subscriber));
/// assert_eq!(subscriber.sum, 10);
/// ```
pub trait Subscriber<T> {
    /// The subscription has begun. No item comes until it is requested.
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>);

    /// An item that was requested.
    fn on_next(&mut self, item: T);

    /// The publisher failed. This needs no request.
    fn on_error(&mut self, error: Error);

    /// The publisher has no more items. This needs no request.
    fn on_complete(&mut self);
}

/// A subscriber's handle on its publisher. It may be used from any thread, also after the end.
///
/// Dropping it does not cancel.
pub trait Subscription: Send + Sync {
    /// Asks for `n` more items. A total of `i64::MAX` or more is unbounded, and 0 is an
    /// [`InvalidRequest`](crate::ErrorKind::InvalidRequest) error.
    fn request(&self, n: u64);

    /// Stops the signals, and has the publisher drop the subscriber.
    fn cancel(&self);
}

/// Pushes items to subscribers, as many as each requests.
pub trait Publisher<T> {
    /// Starts a subscription. A refusal is `on_subscribe` followed by `on_error`.
    fn subscribe(&self, subscriber: Box<dyn Subscriber<T> + Send>);
}

/// A stage that subscribes to `T`s and publishes `U`s. Whatever is both is a `Processor`.
pub trait Processor<T, U>: Subscriber<T> + Publisher<U> {}

impl<T, U, P: Subscriber<T> + Publisher<U> + ?Sized> Processor<T, U> for P {}

macro_rules! forward_subscriber {
    ($($pointer:ty),*) => {$(
        impl<T, S: Subscriber<T> + ?Sized> Subscriber<T> for $pointer {
            fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
                (**self).on_subscribe(subscription);
            }

            #[inline]
            fn on_next(&mut self, item: T) {
                (**self).on_next(item);
            }

            fn on_error(&mut self, error: Error) {
                (**self).on_error(error);
            }

            fn on_complete(&mut self) {
                (**self).on_complete();
            }
        }
    )*};
}

macro_rules! forward_publisher {
    ($($pointer:ty),*) => {$(
        impl<T, P: Publisher<T> + ?Sized> Publisher<T> for $pointer {
            fn subscribe(&self, subscriber: Box<dyn Subscriber<T> + Send>) {
                (**self).subscribe(subscriber);
            }
        }
    )*};
}

forward_subscriber!(&mut S, Box<S>);
forward_publisher!(&P, Box<P>, Arc<P>);
