use crate::engine::shared::multicast::{Broadcast, HubHandle, Member, Partition, Settings};
use crate::flux::prelude::*;
use crate::mono::Mono;
use crate::push::{Publisher, Subscriber, serve};
use crate::rt::{Executor, Threads};
use std::sync::Arc;

/// How [`Flux::share`] shares.
#[derive(Clone, Default)]
#[must_use]
pub struct Share {
    settings: Settings,
    replay: usize,
    executor: Option<Arc<dyn Executor>>,
}

impl Share {
    /// How far the slowest reader may fall behind before it holds the others back. It is
    /// [`WINDOW`](crate::WINDOW) unless set.
    #[track_caller]
    pub fn buffer(mut self, buffer: usize) -> Self {
        self.settings.buffer = positive("buffer", buffer);
        self
    }

    /// Gives a new reader the last `count` items first, also after the end.
    pub fn replay(mut self, count: usize) -> Self {
        self.replay = count;
        self
    }

    /// Waits until this many readers have joined, or until the last [`Hub`] handle is dropped.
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

    /// Runs push subscribers on `executor`, in place of [`Threads`].
    pub fn executor(mut self, executor: impl Executor) -> Self {
        self.executor = Some(Arc::new(executor));
        self
    }
}

/// One upstream for many readers, pull or push. Clones are the same hub. See [`Flux::share`].
pub struct Hub<T> {
    handle: Arc<HubHandle<T>>,
    executor: Arc<dyn Executor>,
}

impl<T> Hub<T> {
    /// Joins now, as a reader of every item from here on.
    pub fn flux(&self) -> Flux<Member<T>> {
        Flux::new(self.handle.join())
    }

    /// Joins now, for one item.
    pub fn mono(&self) -> Mono<impl Source<Item = T, Error = Error> + use<T>> {
        self.flux().first()
    }

    /// How many readers it has.
    pub fn reader_count(&self) -> usize {
        self.handle.readers()
    }
}

impl<T> Clone for Hub<T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), executor: self.executor.clone() }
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
    /// item, put `stop_on` before `share`. Put `run_on` there if upstream blocks or computes for long,
    /// as readers get nothing until a batch of ready items has been read.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
        let handle =
            HubHandle::new(Box::pin(self.widen()), Broadcast::new(how.replay), how.settings);
        Hub { handle, executor: how.executor.unwrap_or_else(|| Arc::new(Threads)) }
    }

    /// Splits the flux into the items that pass `test` and the rest.
    ///
    /// A side that falls a [window](Self::with_window) behind holds the other back. The items of a
    /// side that was dropped are passed over. A graceful stop of either side stops both.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let (even, odd) = Flux::iter(1..=4).partition(|x| x % 2 == 0);
    /// assert_eq!((values(even), values(odd)), (vec![2, 4], vec![1, 3]));
    /// ```
    pub fn partition(
        self,
        mut test: impl FnMut(&T) -> bool + Send + 'static,
    ) -> (crate::BoxFlux<'static, T, Error>, crate::BoxFlux<'static, T, Error>) {
        let settings = Settings { buffer: self.window, stops_as_one: true, ..Settings::default() };
        let marked = self.map(move |item| (test(&item), item)).widen();
        let handle = HubHandle::new(Box::pin(marked), Partition, settings);
        let side = || Flux::new(handle.join()).map(|(_, item)| item).boxed();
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
    /// # use creditflow::{*, testkit::*};
    /// let cached = Mono::timer(ms(10)).map(|()| 7).cache();
    /// assert_eq!((timeline(cached.mono()), timeline(cached.mono())), (vec![(10, 7)], vec![(0, 7)]));
    /// ```
    pub fn cache(self) -> Hub<T> {
        self.into_flux().share(Share::default().replay(1).keep_alive())
    }
}
