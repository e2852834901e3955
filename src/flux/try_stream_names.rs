use super::prelude::*;
use super::stream_names::or_unbounded;
use crate::engine::hold::chunks::{Chunk, TimedChunk};
use crate::engine::hold::partial::{KeepPartial, TryChunksError};
use crate::engine::source::fixed::Accepted;
use crate::operator::hold::Holder;
use futures_core::{FusedFuture, TryFuture};
use futures_util::future::{Either, IntoFuture, Map, Ready, TryJoin, ok, try_join};
use futures_util::{FutureExt, TryFutureExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// # The names of `TryStreamExt`
///
/// These take what the trait's methods take, and give a flux, which ends at its first error. For
/// the trait's own, call `into_stream()` first.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// The same as [`map`](Self::map).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=2).map_ok(|x| x * 2)), [2, 4]);
    /// ```
    pub fn map_ok<U>(self, f: impl FnMut(T) -> U) -> Flux<impl Source<Item = U, Error = E>> {
        self.map(f)
    }

    /// The same as [`inspect`](Self::inspect).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut sum = 0;
    /// values(Flux::iter(1..=2).inspect_ok(|x| sum += x));
    /// assert_eq!(sum, 3);
    /// ```
    pub fn inspect_ok(self, look: impl FnMut(&T)) -> Flux<impl Source<Item = T, Error = E>> {
        self.inspect(look)
    }

    /// The same as [`try_then`](Self::try_then).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=2).and_then(|x| async move { Ok(x * 2) })), [2, 4]);
    /// ```
    pub fn and_then<Fut: TryFuture<Error = E>>(
        self,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = Fut::Ok, Error = E>> {
        self.map(call).try_then(TryFutureExt::into_future)
    }

    /// Ends with the result of `fallback` in place of an error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mended = Flux::error("no").or_else(|error| async move { Ok::<_, ()>(error.len()) });
    /// assert_eq!(values(mended), [2]);
    /// ```
    pub fn or_else<Fut: TryFuture<Ok = T>>(
        self,
        fallback: impl FnMut(E) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = Fut::Error>> {
        fn call<E, Fut: TryFuture>(
            (error, fallback): (E, impl FnMut(E) -> Fut),
        ) -> impl Source<Item = Fut::Ok, Error = Fut::Error> {
            Flux::new(Accepted(Some(error))).fallible().and_then(fallback)
        }
        fn with<E, F>(fallback: F) -> impl FnOnce(E) -> (E, F) {
            move |error| (error, fallback)
        }
        self.map_err(with(fallback)).on_error_resume(call)
    }

    /// Keeps the items that pass an async test, as [`filter_async`](Self::filter_async) does.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).try_filter(|&x| async move { x > 2 })), [3, 4]);
    /// ```
    pub fn try_filter<Fut: Future<Output = bool>>(
        self,
        test: impl FnMut(&T) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        type Test<Fut, E> = Map<Fut, fn(bool) -> Result<bool, E>>;
        fn judge<T, E, Fut: Future<Output = bool>>(
            mut test: impl FnMut(&T) -> Fut,
        ) -> impl FnMut(&T) -> Test<Fut, E> {
            move |item| test(item).map(Ok as _)
        }
        self.tested(judge(test)).filter_map(if_passed)
    }

    /// Replaces each item with the output of a call, or drops it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let parsed = Flux::iter(["1", "x"]).try_filter_map(|text| async { Ok(text.parse::<u8>().ok()) });
    /// assert_eq!(values(parsed), [1]);
    /// ```
    pub fn try_filter_map<U, Fut: TryFuture<Ok = Option<U>, Error = E>>(
        self,
        call: impl FnMut(T) -> Fut,
    ) -> Flux<impl Source<Item = U, Error = E>> {
        self.and_then(call).filter_map(identity)
    }

    /// [`take_while`](Self::take_while) with an async test that may fail.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..).try_take_while(|&x| async move { Ok(x < 3) })), [1, 2]);
    /// ```
    pub fn try_take_while<Fut: TryFuture<Ok = bool, Error = E>>(
        self,
        test: impl FnMut(&T) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        fn judge<T, E>(tested: (bool, T)) -> Verdict<T, E> {
            if_passed(tested).map_or(Verdict::End(Ok(())), Verdict::Emit)
        }
        self.tested(test).stepped(judge)
    }

    /// [`skip_while`](Self::skip_while) with an async test that may fail.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 3, 1]).try_skip_while(|&x| async move { Ok(x < 2) })), [3, 1]);
    /// ```
    pub fn try_skip_while<Fut: TryFuture<Ok = bool, Error = E>>(
        self,
        test: impl FnMut(&T) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        type Test<Fut, E> = Either<Ready<Result<bool, E>>, IntoFuture<Fut>>;
        fn until<T, E, Fut: TryFuture<Ok = bool, Error = E>>(
            is_passing: Arc<AtomicBool>,
            mut test: impl FnMut(&T) -> Fut,
        ) -> impl FnMut(&T) -> Test<Fut, E> {
            move |item| match is_passing.load(Ordering::Relaxed) {
                true => Either::Left(ok(false)),
                false => Either::Right(TryFutureExt::into_future(test(item))),
            }
        }
        fn keep<T>(is_passing: Arc<AtomicBool>) -> impl FnMut((bool, T)) -> Option<T> {
            move |(skips, item)| {
                is_passing.store(!skips, Ordering::Relaxed);
                (!skips).then_some(item)
            }
        }
        let is_passing = Arc::<AtomicBool>::default();
        self.tested(until(is_passing.clone(), test)).filter_map(keep(is_passing))
    }

    /// [`try_map_ordered`](Self::try_map_ordered) for a flux of futures.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).map_ok(|t| async move { sleep(ms(t)).await; Ok(t) });
    /// assert_eq!(values(calls.try_buffered(8)), [30, 10]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_buffered(self, limit: usize) -> Flux<impl Source<Item = T::Ok, Error = E>>
    where
        T: TryFuture<Error = E>,
    {
        self.try_map_ordered(limit, TryFutureExt::into_future)
    }

    /// [`try_map_unordered`](Self::try_map_unordered) for a flux of futures.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let calls = Flux::iter([30, 10]).map_ok(|t| async move { sleep(ms(t)).await; Ok(t) });
    /// assert_eq!(values(calls.try_buffer_unordered(8)), [10, 30]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn try_buffer_unordered(self, limit: usize) -> Flux<impl Source<Item = T::Ok, Error = E>>
    where
        T: TryFuture<Error = E>,
    {
        self.try_map_unordered(limit, TryFutureExt::into_future)
    }

    /// [`chunks`](Self::chunks), with the partial chunk inside the error and not before it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let chunks = Flux::iter(1..=3).fallible().chain(Flux::error("no")).try_chunks(2);
    /// assert_eq!(outcome(chunks), (vec![vec![1, 2]], Err(TryChunksError(vec![3], "no"))));
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    pub fn try_chunks(
        self,
        size: usize,
    ) -> Flux<impl Source<Item = Vec<T>, Error = TryChunksError<T, E>>> {
        self.partial_in_error(Chunk::new(positive("size", size)), size)
    }

    /// [`ready_chunks`](Self::ready_chunks), with the partial chunk inside the error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let chunks = at([(0, 1), (5, 2)]).fallible().chain(Flux::error("no")).try_ready_chunks(9);
    /// assert_eq!(outcome(chunks), (vec![vec![1]], Err(TryChunksError(vec![2], "no"))));
    /// ```
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    pub fn try_ready_chunks(
        self,
        size: usize,
    ) -> Flux<impl Source<Item = Vec<T>, Error = TryChunksError<T, E>>> {
        self.partial_in_error(TimedChunk::new(positive("size", size), None), size)
    }

    /// [`next`](Self::next) with the `Result` outside, for `?`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::just(1).try_next()), Ok(Some(1)));
    /// ```
    pub fn try_next(&mut self) -> impl FusedFuture<Output = Result<Option<T>, E>> + Unpin
    where
        S: Unpin,
    {
        self.next().map(Option::transpose)
    }

    /// The same as [`collect`](Self::collect).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..=2).try_collect::<Vec<_>>()), Ok(vec![1, 2]));
    /// ```
    pub fn try_collect<C: Default + Extend<T>>(self) -> impl Future<Output = Result<C, E>> {
        self.collect()
    }

    /// Extends the first item with all later ones.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter([vec![1, 2], vec![3]]).try_concat()), Ok(vec![1, 2, 3]));
    /// ```
    pub fn try_concat(self) -> impl Future<Output = Result<T, E>>
    where
        T: IntoIterator + Extend<T::Item> + Default,
    {
        fn append<T: IntoIterator + Extend<T::Item>>(all: Option<T>, more: T) -> Option<T> {
            let Some(mut all) = all else { return Some(more) };
            all.extend(more);
            Some(all)
        }
        self.fold(None, append).map_ok(Option::unwrap_or_default)
    }

    /// [`any`](Self::any) with an async test.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).try_any(|x| async move { x == 3 })), Ok(true));
    /// ```
    pub fn try_any<Fut: Future<Output = bool>>(
        self,
        test: impl FnMut(T) -> Fut,
    ) -> impl Future<Output = Result<bool, E>> {
        self.then(test).any(identity)
    }

    /// [`all`](Self::all) with an async test.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).try_all(|x| async move { x < 3 })), Ok(false));
    /// ```
    pub fn try_all<Fut: Future<Output = bool>>(
        self,
        test: impl FnMut(T) -> Fut,
    ) -> impl Future<Output = Result<bool, E>> {
        self.then(test).all(identity)
    }

    /// Awaits up to `limit` bodies at once. As in futures, `None` or 0 is no limit.
    ///
    /// The error of a body drops the others. An error from upstream waits for those that have begun.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let checked = Flux::iter(1..).fallible().try_for_each_concurrent(4, |x| async move {
    ///     if x < 3 { Ok(()) } else { Err(x) }
    /// });
    /// assert_eq!(run(checked), Err(3));
    /// ```
    pub fn try_for_each_concurrent<Fut: Future<Output = Result<(), E>>>(
        self,
        limit: impl Into<Option<usize>>,
        body: impl FnMut(T) -> Fut,
    ) -> impl Future<Output = Result<(), E>> {
        self.try_map_unordered(or_unbounded(limit), body).drain()
    }

    /// Pairs each item with the answer of `test`. With no `async` block, it is `Unpin` if that is.
    fn tested<Fut: TryFuture<Ok = bool, Error = E>>(
        self,
        test: impl FnMut(&T) -> Fut,
    ) -> Flux<impl Source<Item = (bool, T), Error = E>> {
        fn start<T, E, Fut: TryFuture<Error = E>>(
            mut test: impl FnMut(&T) -> Fut,
        ) -> impl FnMut(T) -> TryJoin<Fut, Ready<Result<T, E>>> {
            move |item| try_join(test(&item), ok(item))
        }
        self.try_then(start(test))
    }

    fn partial_in_error(
        self,
        chunks: impl Holder<T, E, Item = Vec<T>>,
        size: usize,
    ) -> Flux<impl Source<Item = Vec<T>, Error = TryChunksError<T, E>>> {
        let chunks = KeepPartial::new(chunks, size);
        let attach = chunks.attach();
        self.holding(chunks).map_err(attach)
    }
}

fn if_passed<T>((passed, item): (bool, T)) -> Option<T> {
    passed.then_some(item)
}
