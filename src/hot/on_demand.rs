//! Hubs that are made from a factory, and made again when the last one is of no more use.

use super::hub::{Hub, Share};
use crate::core::sync::Lock;
use crate::engine::shared::multicast::Member;
use crate::flux::prelude::*;
use crate::mono::Mono;
use crate::rt::{self, Deadline};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// What upstream tells of itself to those who would join its hub.
#[derive(Default)]
struct Progress {
    has_ended: AtomicBool,
    /// Set once there is a value to cache.
    expiry: OnceLock<Deadline>,
}

struct Run<T> {
    hub: Hub<T>,
    progress: Arc<Progress>,
}

impl<T> Run<T> {
    fn is_over(&self) -> bool {
        match self.progress.expiry.get() {
            Some(expiry) => expiry.has_passed(rt::now()),
            None => self.progress.has_ended.load(Ordering::SeqCst) || self.hub.is_closing(),
        }
    }
}

type Start<T> = Box<dyn Fn(Arc<Progress>) -> Hub<T> + Send + Sync>;

struct Runs<T> {
    current: Lock<Option<Arc<Run<T>>>>,
    /// It calls no user code, so it may run under the lock.
    start: Start<T>,
}

impl<T> Runs<T> {
    fn new(start: Start<T>) -> Arc<Self> {
        Arc::new(Self { current: Lock::new(None), start })
    }

    fn join(&self) -> Flux<Member<T>> {
        loop {
            let run = Arc::clone(self.current.lock().get_or_insert_with(|| {
                let progress = Arc::<Progress>::default();
                Arc::new(Run { hub: (self.start)(progress.clone()), progress })
            }));
            // It joins before it looks, so that the run cannot lose its last reader in between.
            let reader = run.hub.flux();
            if !run.is_over() {
                return reader;
            }
            let _old = self.current.lock().take_if(|current| Arc::ptr_eq(current, &run));
        }
    }
}

/// A flux that is shared while it has readers. Clones are the same. See [`Flux::share_with`].
pub struct OnDemand<T>(Arc<Runs<T>>);

impl<T> OnDemand<T> {
    /// Joins the run that is under way, or else a new one.
    pub fn flux(&self) -> Flux<Member<T>> {
        self.0.join()
    }
}

/// A value that is fetched when it is needed. Clones are the same. See [`Mono::cache_with`].
pub struct Cached<T>(Arc<Runs<T>>);

impl<T> Cached<T> {
    /// The value as of the first demand: the cached one, or that of a call.
    pub fn mono(&self) -> Mono<impl Source<Item = T, Error = Error> + use<T>> {
        let runs = self.0.clone();
        Mono::defer(move || runs.join().first())
    }

    /// Forgets the value. A call that is under way serves only those who already wait for it.
    pub fn invalidate(&self) {
        let _old = self.0.current.lock().take();
    }
}

impl<T> Clone for OnDemand<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Clone for Cached<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for OnDemand<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnDemand").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cached").finish_non_exhaustive()
    }
}

/// Shares `flux`, and notes its end before any reader hears of it.
fn tracked<I>(flux: Flux<I>, how: Share, progress: Arc<Progress>) -> Hub<I::Item>
where
    I: Source<Item: Clone + Send + 'static, Error = Error> + Send + 'static,
{
    flux.finally(move |_| progress.has_ended.store(true, Ordering::SeqCst)).share(how)
}

/// # Sharing from a factory
impl Flux<Infallible> {
    /// [Shares](Flux::share) a flux that `factory` makes at the first demand. Once that has ended,
    /// or its last reader has left, the next reader starts a new one, with nothing to replay.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let ticks = Flux::share_with(Share::default(), || Flux::interval(ms(10)));
    /// assert_eq!(values(ticks.flux().zip(ticks.flux()).take(2)), [(0, 0), (1, 1)]);
    /// assert_eq!(values(ticks.flux().take(1)), [0]);
    /// ```
    #[doc(alias("refCount", "shareIn"))]
    pub fn share_with<I>(
        how: Share,
        factory: impl Fn() -> I + Send + Sync + 'static,
    ) -> OnDemand<I::Item>
    where
        I: Source<Item: Clone + Send + 'static, Error: Into<BoxError> + Send> + Send + 'static,
    {
        let factory = Arc::new(factory);
        OnDemand(Runs::new(Box::new(move |progress| {
            let factory = factory.clone();
            tracked(Flux::defer(move || factory()).erase(), how.clone(), progress)
        })))
    }
}

/// # Sharing from a factory
impl Mono<Infallible> {
    /// Caches the value of a mono from `factory`, for as long as `lifetime` says of that value.
    ///
    /// Callers that come while a call is under way share it, and the last to leave cancels it. An
    /// error or an empty result goes to those callers alone, and is not cached.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let token = Mono::cache_with(|| Mono::timer(ms(10)).map(|()| "secret"), |_| ms(100));
    /// let later = |wait| Mono::timer(ms(wait)).fallible().flat_map(|()| token.mono());
    /// let uses = Flux::iter([0, 50, 50]).fallible().flat_map(later);
    /// assert_eq!(timeline(uses), [(10, "secret"), (60, "secret"), (120, "secret")]);
    /// ```
    #[doc(alias("cacheInvalidateIf", "cacheInvalidateWhen"))]
    pub fn cache_with<T, I>(
        factory: impl Fn() -> Mono<I> + Send + Sync + 'static,
        lifetime: impl Fn(&T) -> Duration + Send + Sync + 'static,
    ) -> Cached<T>
    where
        T: Clone + Send + 'static,
        I: Source<Item = T, Error: Into<BoxError> + Send> + Send + 'static,
    {
        let (factory, lifetime) = (Arc::new(factory), Arc::new(lifetime));
        Cached(Runs::new(Box::new(move |progress| {
            let (factory, lifetime, noted) = (factory.clone(), lifetime.clone(), progress.clone());
            let call = Flux::defer(move || factory()).erase().first().inspect(move |value| {
                noted.expiry.get_or_init(|| Deadline::after(rt::now(), lifetime(value)));
            });
            tracked(call.into_flux(), Share::default().replay(1), progress)
        })))
    }
}
