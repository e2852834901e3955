use crate::engine::shared::distribute::{Broadcast, Partition};
use crate::engine::shared::multicast::{HubHandle, Member, Settings};
use crate::flux::prelude::*;
use crate::mono::Mono;
use crate::push::{Publisher, Subscriber, serve};
use crate::rt::{DefaultExecutor, Executor};
use std::fmt;
use std::sync::Arc;

/// How [`Flux::share`] shares.
#[derive(Clone, Default)]
#[must_use]
pub struct Share {
    settings: Settings,
    buffer: Option<usize>,
    replay: usize,
    executor: Option<Arc<dyn Executor>>,
}

impl Share {
    /// How far the slowest reader may fall behind before it holds the others back. It is a
    /// [window](Flux::with_window) unless set.
    ///
    /// # Panics
    ///
    /// If `buffer` is 0.
    #[track_caller]
    pub fn buffer(mut self, buffer: usize) -> Self {
        self.buffer = Some(positive("buffer", buffer));
        self
    }

    /// Gives a new reader the last `count` items first, also after the end.
    pub fn replay(mut self, count: usize) -> Self {
        self.replay = count;
        self
    }

    /// Waits until this many readers have joined, or until the last [`Hub`] handle is dropped.
    ///
    /// # Panics
    ///
    /// If `readers` is 0.
    #[doc(alias("autoConnect", "refCount"))]
    #[track_caller]
    pub fn start_at(mut self, readers: usize) -> Self {
        self.settings.start_at = positive("readers", readers);
        self
    }

    /// Keeps upstream, paused, while there is no reader but still a [`Hub`] handle. What had been
    /// read ahead for a reader that left is gone with it, except for the [`replay`](Self::replay).
    pub fn keep_alive(mut self) -> Self {
        self.settings.keep_alive = true;
        self
    }

    /// Runs push subscribers on `executor`, in place of [`Threads`](crate::rt::Threads).
    pub fn executor(mut self, executor: impl Executor) -> Self {
        self.executor = Some(Arc::new(executor));
        self
    }
}

/// One upstream for many readers, pull or push. Clones are the same hub. See [`Flux::share`].
pub struct Hub<T> {
    handle: Arc<HubHandle<T>>,
    window: usize,
    executor: Arc<dyn Executor>,
}

impl<T> Hub<T> {
    /// Joins now, as a reader of every item from here on.
    pub fn flux(&self) -> Flux<Member<T>> {
        Flux::new(self.handle.join()).in_window(self.window)
    }

    /// Joins now, for one item.
    pub fn mono(&self) -> Mono<impl Source<Item = T, Error = Error> + use<T>> {
        self.flux().first()
    }

    /// How many readers it has.
    pub fn reader_count(&self) -> usize {
        self.handle.readers()
    }

    pub(super) fn is_closing(&self) -> bool {
        self.handle.is_closing()
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { buffer, replay, .. } = self;
        f.debug_struct("Share")
            .field("buffer", buffer)
            .field("replay", replay)
            .finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Hub<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("readers", &self.reader_count()).finish_non_exhaustive()
    }
}

impl<T> Clone for Hub<T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), window: self.window, executor: self.executor.clone() }
    }
}

impl<T: Send + 'static> Publisher<T> for Hub<T> {
    fn subscribe(&self, subscriber: Box<dyn Subscriber<T> + Send>) {
        serve(&self.executor, self.flux(), subscriber);
    }
}

/// # Sharing
impl<T, E, S> Flux<S>
where
    S: Source<Item = T, Error = E> + Send + 'static,
    T: Send + 'static,
    E: Into<BoxError> + 'static,
{
    /// Shares this flux among readers, losing nothing.
    ///
    /// It needs no executor: a reader that runs dry reads what is ready for all. It reads for the
    /// largest demand and is paced by the slowest reader, so drop a reader that you will not read.
    /// Upstream is dropped when the last reader leaves, and a later one gets
    /// [`Aborted`](crate::ErrorKind::Aborted), unless the hub is [kept alive](Share::keep_alive).
    ///
    /// A reader's [graceful stop](Self::stop_on) reaches upstream once all readers are stopping; until
    /// then a reader just ends after its own backlog. To stop readers on several tasks at the same
    /// item, put `stop_on` before `share`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let hub = Flux::iter(1..=3).share(Share::default().replay(2));
    /// let (first, second) = (hub.flux(), hub.flux());
    /// assert_eq!(values(first.zip(second)), [(1, 1), (2, 2), (3, 3)]);
    /// assert_eq!(values(hub.flux()), [2, 3]);
    /// ```
    #[doc(alias("publish", "replay", "multicast"))]
    pub fn share(self, how: Share) -> Hub<T>
    where
        T: Clone,
    {
        let window = self.window;
        let settings = Settings { buffer: how.buffer.unwrap_or(window), ..how.settings };
        let handle = HubHandle::new(Box::pin(self.erase()), Broadcast::new(how.replay), settings);
        Hub { handle, window, executor: how.executor.unwrap_or_else(|| Arc::new(DefaultExecutor)) }
    }

    /// Splits the flux into the items that pass `test` and the rest.
    ///
    /// A side that falls a [window](Self::with_window) behind holds the other back, so read both together. The
    /// items of a
    /// side that was dropped are passed over. A graceful stop of either side stops both.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (even, odd) = Flux::iter(0..600).partition(|x| x % 2 == 0);
    /// let (even, odd) = run(futures::future::join(even.count(), odd.count()));
    /// assert_eq!((even.unwrap(), odd.unwrap()), (300, 300));
    /// ```
    pub fn partition(
        self,
        mut test: impl FnMut(&T) -> bool + Send + 'static,
    ) -> (crate::BoxFlux<'static, T, Error>, crate::BoxFlux<'static, T, Error>) {
        let settings = Settings { buffer: self.window, stops_as_one: true, ..Settings::default() };
        let marked = self.map(move |item| (test(&item), item)).erase();
        let handle = HubHandle::new(Box::pin(marked), Partition, settings);
        let side =
            || Flux::new(handle.join()).in_window(settings.buffer).map(|(_, item)| item).boxed();
        (side(), side())
    }
}

/// # Sharing
impl<T, E, S> Mono<S>
where
    S: Source<Item = T, Error = E> + Send + 'static,
    T: Clone + Send + 'static,
    E: Into<BoxError> + 'static,
{
    /// Runs the mono once, at the first demand, and gives its result to every [`Hub::mono`].
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let cached = Mono::timer(ms(10)).map(|()| 7).cache();
    /// assert_eq!((timeline(cached.mono()), timeline(cached.mono())), (vec![(10, 7)], vec![(0, 7)]));
    /// ```
    pub fn cache(self) -> Hub<T> {
        self.into_flux().erase().first().into_flux().share(Share::default().replay(1).keep_alive())
    }
}
