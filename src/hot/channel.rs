use super::emitter::Emitter;
use crate::flux::prelude::*;
use crate::queue::fanout::{Fanout, Overflow, Reader};

/// # Channels
impl Flux<Infallible> {
    /// A buffer of exactly `capacity` items between any number of producers and a flux.
    ///
    /// The flux's error type is [`Error`], as producers can vanish. In a `try_` body, convert your
    /// own errors with `.map_err(Error::new)?`, or change the type with [`map_err`](Flux::map_err).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (emitter, flux) = Flux::channel(2, Overflow::DropOldest);
    /// (1..=5).try_for_each(|x| emitter.offer(x)).unwrap();
    /// emitter.close();
    /// assert_eq!((values(flux), emitter.dropped()), (vec![4, 5], 3));
    /// ```
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[doc(alias("Sinks", "mpsc"))]
    #[track_caller]
    pub fn channel<T>(capacity: usize, overflow: Overflow) -> (Emitter<T>, Flux<Reader<T>>) {
        let fanout = Fanout::new();
        let reader = fanout.join(positive("capacity", capacity), overflow);
        (Emitter::new(fanout, None), Flux::new(reader))
    }

    /// A [`channel`](Self::channel) that is handed to a callback API at the first demand.
    ///
    /// `register` returns a guard, whose drop should unregister the callback. On a cancel, blocked
    /// producers are released first, so the guard may join their thread.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let ticks = Flux::from_callback(8, Overflow::Wait, |emitter| {
    ///     std::thread::spawn(move || (0..).try_for_each(|tick| emitter.submit_blocking(tick)))
    /// });
    /// assert_eq!(rt::block_on(ticks.nth(20)).unwrap(), Some(20));
    /// ```
    ///
    /// # Panics
    ///
    /// If `capacity` is 0.
    #[doc(alias("create", "push", "callbackFlow"))]
    #[track_caller]
    pub fn from_callback<T, G>(
        capacity: usize,
        overflow: Overflow,
        register: impl FnOnce(Emitter<T>) -> G,
    ) -> Flux<impl Source<Item = T, Error = Error>> {
        positive("capacity", capacity);
        Flux::defer(move || {
            let (emitter, flux) = Flux::channel(capacity, overflow);
            let guard = register(emitter);
            flux.finally(move |_| drop(guard))
        })
    }
}
