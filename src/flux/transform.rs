use super::prelude::*;
use crate::core::run::Lent;
use crate::engine::shared::via_stream::{Items, ViaStream};
use crate::engine::source::stream::FromStream;
use crate::operator::step::Step;
use futures_core::Stream;
use futures_util::StreamExt;

/// # Transforming
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Replaces each item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=3).map(|x| x * 2)), [2, 4, 6]);
    /// ```
    #[inline]
    pub fn map<U>(self, f: impl FnMut(T) -> U) -> Flux<impl Source<Item = U, Error = E>> {
        fn always<T, U>(mut f: impl FnMut(T) -> U) -> impl FnMut(T) -> Option<U> {
            move |item| Some(f(item))
        }
        self.mapping(always(f))
    }

    /// Replaces each item, or fails. As in every `try_` operator, the error has the flux's own type:
    /// a flux that cannot fail first needs [`fallible`](Self::fallible).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let parsed = Flux::iter(["1", "x"]).fallible().try_map(|text| text.parse::<u8>());
    /// assert!(matches!(outcome(parsed), (items, Err(_)) if items == [1]));
    /// ```
    #[doc(alias("handle"))]
    pub fn try_map<U>(
        self,
        f: impl FnMut(T) -> Result<U, E>,
    ) -> Flux<impl Source<Item = U, Error = E>> {
        fn judge<T, U, E>(mut f: impl FnMut(T) -> Result<U, E>) -> impl FnMut(T) -> Verdict<U, E> {
            move |item| f(item).map_or_else(|error| Verdict::End(Err(error)), Verdict::Emit)
        }
        self.try_stepped(judge(f))
    }

    /// Replaces each item with the help of a state. `None` completes.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let sums = Flux::iter(1..=3).scan(0, |sum, x| { *sum += x; Some(*sum) });
    /// assert_eq!(values(sums), [1, 3, 6]);
    /// ```
    #[doc(alias("scanWith", "map_while"))]
    pub fn scan<A, U>(
        self,
        state: A,
        f: impl FnMut(&mut A, T) -> Option<U>,
    ) -> Flux<impl Source<Item = U, Error = E>> {
        fn judge<A, T, U, E>(
            mut state: A,
            mut f: impl FnMut(&mut A, T) -> Option<U>,
        ) -> impl FnMut(T) -> Verdict<U, E> {
            move |item| f(&mut state, item).map_or(Verdict::End(Ok(())), Verdict::Emit)
        }
        self.stepped(judge(state, f))
    }

    /// Numbers the items from 0.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(['a', 'b']).enumerate()), [(0, 'a'), (1, 'b')]);
    /// ```
    #[doc(alias("index"))]
    pub fn enumerate(self) -> Flux<impl Source<Item = (usize, T), Error = E>> {
        self.stepped(Enumerate(0))
    }

    /// Pairs each item with the one before it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=3).pairwise()), [(1, 2), (2, 3)]);
    /// ```
    pub fn pairwise(self) -> Flux<impl Source<Item = (T, T), Error = E>>
    where
        T: Clone,
    {
        fn pair<T: Clone>() -> impl FnMut(T) -> Option<(T, T)> {
            let mut previous = None;
            move |item: T| previous.replace(item.clone()).zip(Some(item))
        }
        self.filtering(pair())
    }

    /// Applies a processor, which is any function from a flux to a flux.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// fn doubled<E>(flux: Flux<impl Source<Item = u8, Error = E>>) -> Flux<impl Source<Item = u8, Error = E>> {
    ///     flux.map(|x| x * 2)
    /// }
    /// assert_eq!(values(Flux::iter([1, 2]).via(doubled)), [2, 4]);
    /// ```
    #[doc(alias("transform", "as"))]
    pub fn via<R>(self, processor: impl FnOnce(Self) -> R) -> R {
        processor(self)
    }

    /// Applies any function from a stream to a stream.
    ///
    /// The function sees plain items. Demand goes around it, and so does an error: its input ends,
    /// and the error follows its last output.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// use futures::StreamExt;
    /// let sums = Flux::iter(1..=4).via_stream(|items| items.chunks(2).map(|two| two[0] + two[1]));
    /// assert_eq!(values(sums), [3, 7]);
    /// ```
    pub fn via_stream<St: Stream>(
        self,
        processor: impl FnOnce(Items<S, T, E>) -> St,
    ) -> Flux<impl Source<Item = St::Item, Error = E>> {
        self.wrap(|source| {
            ViaStream::new(source, |items| FromStream::new(processor(items).map(Ok)))
        })
    }
}

#[derive(Default)]
struct Enumerate(usize);

impl<T, E> Step<T, E> for Enumerate {
    type Item = (usize, T);
    const WIDENS: bool = false;
    const MAY_END: bool = false;

    #[inline]
    fn item(&mut self, item: T) -> Verdict<(usize, T), E> {
        self.0 += 1;
        Verdict::Emit((self.0 - 1, item))
    }

    #[inline(always)]
    fn in_loop<R>(&mut self, run: impl FnOnce(&mut Self) -> R) -> R {
        run(&mut Lent::from(self).value)
    }
}
