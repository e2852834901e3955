use super::value::Mono;
use crate::engine::hold::buffer::Reduce;
use crate::engine::sequential::first::First;
use crate::flux::infallibly;
use crate::flux::prelude::*;
use std::cmp;

/// # Down to one item
///
/// These give a [`Mono`], which can be awaited or chained further.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// The first item. The source is asked for one, and then dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).first()), Ok(Some(1)));
    /// ```
    #[doc(alias("blockFirst"))]
    pub fn first(self) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.wrap(First::new))
    }

    /// The item at `index`, counted from 0.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).nth(2)), Ok(Some(3)));
    /// ```
    #[doc(alias("elementAt"))]
    pub fn nth(self, index: usize) -> Mono<impl Source<Item = T, Error = E>> {
        self.skip(index).first()
    }

    /// The first item that passes `test`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..).find(|x| x % 7 == 0)), Ok(Some(7)));
    /// ```
    pub fn find(self, test: impl FnMut(&T) -> bool) -> Mono<impl Source<Item = T, Error = E>> {
        self.filter(test).first()
    }

    /// The last item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..=3).last()), Ok(Some(3)));
    /// ```
    #[doc(alias("blockLast"))]
    pub fn last(self) -> Mono<impl Source<Item = T, Error = E>> {
        fn newer<T>(_: T, item: T) -> T {
            item
        }
        self.reduce(newer)
    }

    /// The only item, if there is one. A second is an [`Overflow`](crate::ErrorKind::Overflow).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::just(1).single()).unwrap(), Some(1));
    /// assert_eq!(run(Flux::iter(1..).single()).unwrap_err().kind(), ErrorKind::Overflow);
    /// ```
    #[doc(alias("singleOrEmpty"))]
    pub fn single(self) -> Mono<impl Source<Item = T, Error = E::Wide>>
    where
        E: Fallible,
    {
        fn refuse<T, E: From<Error>>(_: T, _: T) -> Result<T, E> {
            Err(Error::with_kind(crate::ErrorKind::Overflow, "`single` met a second item").into())
        }
        Mono::of(self.take(2).widen().holding(Reduce::new(refuse::<T, E::Wide>)))
    }

    /// Folds all items into one, starting from the first.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(1..=4).reduce(|a, b| a * b)), Ok(Some(24)));
    /// ```
    pub fn reduce(self, merge: impl FnMut(T, T) -> T) -> Mono<impl Source<Item = T, Error = E>> {
        Mono::of(self.holding(Reduce::new(infallibly(merge))))
    }

    /// The least item; of equals, the first.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter([2, 1, 3]).min()), Ok(Some(1)));
    /// ```
    pub fn min(self) -> Mono<impl Source<Item = T, Error = E>>
    where
        T: Ord,
    {
        self.reduce(cmp::min)
    }

    /// The greatest item; of equals, the last.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter([2, 3, 1]).max()), Ok(Some(3)));
    /// ```
    pub fn max(self) -> Mono<impl Source<Item = T, Error = E>>
    where
        T: Ord,
    {
        self.reduce(cmp::max)
    }

    /// The item with the least key; of equals, the first.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(["ab", "c"]).min_by_key(|text| text.len())), Ok(Some("c")));
    /// ```
    pub fn min_by_key<K: Ord>(
        self,
        key: impl FnMut(&T) -> K,
    ) -> Mono<impl Source<Item = T, Error = E>> {
        fn lesser<T, K: Ord>(mut key: impl FnMut(&T) -> K) -> impl FnMut(T, T) -> T {
            move |a, b| cmp::min_by_key(a, b, &mut key)
        }
        self.reduce(lesser(key))
    }

    /// The item with the greatest key; of equals, the last.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(run(Flux::iter(["ab", "c"]).max_by_key(|text| text.len())), Ok(Some("ab")));
    /// ```
    pub fn max_by_key<K: Ord>(
        self,
        key: impl FnMut(&T) -> K,
    ) -> Mono<impl Source<Item = T, Error = E>> {
        fn greater<T, K: Ord>(mut key: impl FnMut(&T) -> K) -> impl FnMut(T, T) -> T {
            move |a, b| cmp::max_by_key(a, b, &mut key)
        }
        self.reduce(greater(key))
    }
}
