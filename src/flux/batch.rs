use super::filter::key_changes;
use super::prelude::*;
use crate::engine::hold::chunks::{Chunk, Cut, Sliding, Split, TimedChunk, WeighedChunk};
use crate::engine::shared::window::Windows;

/// # Batching
///
/// No chunk is empty. A partial chunk comes out at the end, and before an error.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Chunks of `size` items. It multiplies the demand by `size`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=3).chunks(2)), [vec![1, 2], vec![3]]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[doc(alias("buffer"))]
    #[track_caller]
    pub fn chunks(self, size: usize) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        self.holding(Chunk::new(positive("size", size)))
    }

    /// Chunks of `size` items, or of what there is `wait` after a chunk's first. The next chunk
    /// fills while the consumer is busy, and one that is due waits for credit. Under a
    /// [graceful stop](Self::stop_on), a chunk is due as soon as the input is idle.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let chunks = at([(0, 1), (5, 2), (30, 3)]).chunks_timeout(9, ms(10));
    /// assert_eq!(timeline(chunks), [(10, vec![1, 2]), (30, vec![3])]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[doc(alias("bufferTimeout"))]
    #[track_caller]
    pub fn chunks_timeout(
        self,
        size: usize,
        wait: Duration,
    ) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        self.holding(TimedChunk::new(positive("size", size), Some(wait)))
    }

    /// Chunks of whatever is ready, up to `size` items. It never waits to fill one, and spends
    /// about 10 ms at most on reading one from a slow source.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(at([(0, 1), (0, 2), (5, 3)]).ready_chunks(9)), [vec![1, 2], vec![3]]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    pub fn ready_chunks(self, size: usize) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        self.holding(TimedChunk::new(positive("size", size), None))
    }

    /// Chunks that each end with an item for which `is_last` holds.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 0, 2]).chunks_until(|x| *x == 0)), [vec![1, 0], vec![2]]);
    /// ```
    #[doc(alias("bufferUntil"))]
    pub fn chunks_until(
        self,
        is_last: impl FnMut(&T) -> bool,
    ) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        fn cut<T>(mut is_last: impl FnMut(&T) -> bool) -> impl FnMut(&[T], &T) -> Cut {
            move |_, item| Cut { before: false, after: is_last(item) }
        }
        self.holding(Split::new(cut(is_last)))
    }

    /// Runs of items with the same key.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 3, 4]).chunks_by_key(|x| x % 2)), [vec![1, 3], vec![4]]);
    /// ```
    #[doc(alias("bufferUntilChanged", "chunk_by"))]
    pub fn chunks_by_key<K: PartialEq>(
        self,
        key: impl FnMut(&T) -> K,
    ) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        fn cut<T>(mut is_first: impl FnMut(&T) -> bool) -> impl FnMut(&[T], &T) -> Cut {
            move |_, item| Cut { before: is_first(item), after: false }
        }
        self.holding(Split::new(cut(key_changes(key))))
    }

    /// Chunks that weigh at most `max_weight`. A heavier item is a chunk of its own.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let packets = Flux::iter(["ab", "c", "defg"]).chunks_by_weight(3, |text| text.len());
    /// assert_eq!(values(packets), [vec!["ab", "c"], vec!["defg"]]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `max_weight` is 0.
    #[track_caller]
    pub fn chunks_by_weight(
        self,
        max_weight: usize,
        weigh: impl FnMut(&T) -> usize,
    ) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        fn cut<T>(max: usize, mut weigh: impl FnMut(&T) -> usize) -> impl FnMut(&[T], &T) -> Cut {
            let mut total = 0_usize;
            move |open, item| {
                let weight = weigh(item);
                let before = open.is_empty() || total.saturating_add(weight) > max;
                total = if before { weight } else { total.saturating_add(weight) };
                Cut { before, after: total >= max }
            }
        }
        self.holding(Split::new(cut(positive("max_weight", max_weight), weigh)))
    }

    /// [`chunks_timeout`](Self::chunks_timeout) whose chunks also weigh at most `max_weight`, as
    /// the requests of a bulk API must. A heavier item is a chunk of its own.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let lines = at([(0, "ab"), (1, "cd"), (2, "e"), (3, "f"), (50, "g")]);
    /// let requests = lines.chunks_by_weight_timeout(2, 3, ms(10), |line| line.len());
    /// let expected = [(1, vec!["ab"]), (2, vec!["cd", "e"]), (13, vec!["f"]), (50, vec!["g"])];
    /// assert_eq!(timeline(requests), expected);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` or `max_weight` is 0.
    #[doc(alias("groupedWeightedWithin"))]
    #[track_caller]
    pub fn chunks_by_weight_timeout(
        self,
        size: usize,
        max_weight: usize,
        wait: Duration,
        weigh: impl FnMut(&T) -> usize,
    ) -> Flux<impl Source<Item = Vec<T>, Error = E>> {
        let timed = TimedChunk::new(positive("size", size), Some(wait));
        self.holding(WeighedChunk::new(timed, positive("max_weight", max_weight), weigh))
    }

    /// Every full run of `size` items, each starting `step` items after the one before.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).sliding(3, 1)), [[1, 2, 3], [2, 3, 4]]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` or `step` is 0.
    #[track_caller]
    pub fn sliding(self, size: usize, step: usize) -> Flux<impl Source<Item = Vec<T>, Error = E>>
    where
        T: Clone,
    {
        self.holding(Sliding::new(positive("size", size), positive("step", step)))
    }

    /// Like [`chunks`](Self::chunks), but each is a flux, emitted with its first item.
    ///
    /// A window can be read at any time, also after the outer flux is gone. Dropping it passes over
    /// the rest of its items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let firsts = Flux::iter(1..=5).window(2).flat_map(|window| window.take(1));
    /// assert_eq!(values(firsts), [1, 3, 5]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    pub fn window(
        self,
        size: usize,
    ) -> Flux<impl Source<Item = Flux<impl Source<Item = T, Error = Error>>, Error = Error>>
    where
        E: Into<BoxError>,
    {
        positive("size", size);
        self.windows(size, None)
    }

    /// Like [`window`](Self::window), but each also ends `wait` after its first item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let windows = at([(0, 1), (5, 2), (30, 3)]).window_timeout(9, ms(10));
    /// assert_eq!(timeline(windows.try_then(|window| window.count())), [(10, 2), (30, 1)]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[doc(alias("windowTimeout"))]
    #[track_caller]
    pub fn window_timeout(
        self,
        size: usize,
        wait: Duration,
    ) -> Flux<impl Source<Item = Flux<impl Source<Item = T, Error = Error>>, Error = Error>>
    where
        E: Into<BoxError>,
    {
        positive("size", size);
        self.windows(size, Some(wait))
    }

    fn windows(
        self,
        size: usize,
        wait: Option<Duration>,
    ) -> Flux<impl Source<Item = Flux<impl Source<Item = T, Error = Error>>, Error = Error>>
    where
        E: Into<BoxError>,
    {
        fn as_flux<W>(window: usize) -> impl FnMut(W) -> Option<Flux<W>> {
            move |source| Some(Flux::new(source).in_window(window))
        }
        let window = self.window;
        self.erase().wrap(|source| Windows::new(source, size, wait)).mapping(as_flux(window))
    }
}
