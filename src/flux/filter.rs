use super::prelude::*;
use crate::core::run::Lent;
use crate::engine::hold::buffer::{SkipLast, Tail};
use crate::engine::sequential::take::Take;
use crate::operator::step::Step;
use std::collections::HashSet;
use std::hash::Hash;

/// # Filtering
///
/// A filter adds the number of items it has dropped lately to the demand, so that a sparse match makes few
/// calls to a paged source.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Keeps the items that pass `test`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).filter(|x| x % 2 == 0)), [2, 4]);
    /// ```
    #[inline]
    pub fn filter(self, test: impl FnMut(&T) -> bool) -> Flux<impl Source<Item = T, Error = E>> {
        fn keep<T>(mut test: impl FnMut(&T) -> bool) -> impl FnMut(T) -> Option<T> {
            move |item| test(&item).then_some(item)
        }
        self.filtering(keep(test))
    }

    /// Replaces each item, or drops it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(["1", "x"]).filter_map(|text| text.parse::<u8>().ok())), [1]);
    /// ```
    #[doc(alias("mapNotNull"))]
    pub fn filter_map<U>(
        self,
        f: impl FnMut(T) -> Option<U>,
    ) -> Flux<impl Source<Item = U, Error = E>> {
        self.filtering(f)
    }

    /// Keeps the items that pass an async test, which run one at a time.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).filter_async(|&x| async move { x > 2 })), [3, 4]);
    /// ```
    #[doc(alias("filterWhen"))]
    pub fn filter_async<Fut>(
        self,
        test: impl FnMut(&T) -> Fut,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        Fut: Future<Output = bool>,
    {
        async fn keep<T>((passed, item): (impl Future<Output = bool>, T)) -> Option<T> {
            passed.await.then_some(item)
        }
        fn start<T, Fut>(mut test: impl FnMut(&T) -> Fut) -> impl FnMut(T) -> (Fut, T) {
            move |item| (test(&item), item)
        }
        self.map(start(test)).then(keep).filter_map(identity)
    }

    /// The first `count` items. The source is dropped with the last, and never asked for more.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..).take(2)), [1, 2]);
    /// ```
    pub fn take(self, count: usize) -> Flux<impl Source<Item = T, Error = E>> {
        fn never<T>(_: &T) -> bool {
            false
        }
        self.wrap(|source| Take::new(source, count, never))
    }

    /// Items as long as they pass `test`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..).take_while(|x| *x < 3)), [1, 2]);
    /// ```
    pub fn take_while(
        self,
        test: impl FnMut(&T) -> bool,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        fn judge<T, E>(mut test: impl FnMut(&T) -> bool) -> impl FnMut(T) -> Verdict<T, E> {
            move |item| if test(&item) { Verdict::Emit(item) } else { Verdict::End(Ok(())) }
        }
        self.stepped(judge(test))
    }

    /// Items up to and including the first for which `is_last` holds.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..).take_through(|x| *x == 3)), [1, 2, 3]);
    /// ```
    #[doc(alias("takeUntil"))]
    pub fn take_through(
        self,
        is_last: impl FnMut(&T) -> bool,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        self.wrap(|source| Take::new(source, UNBOUNDED, is_last))
    }

    /// The last `count` items, once the flux has completed. After an error there are none.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=5).take_last(2)), [4, 5]);
    /// ```
    #[doc(alias("takeLast"))]
    pub fn take_last(self, count: usize) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(Tail::new(count))
    }

    /// All but the first `count` items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).skip(2)), [3, 4]);
    /// ```
    pub fn skip(self, count: usize) -> Flux<impl Source<Item = T, Error = E>> {
        self.stepped(Skip(count))
    }

    /// Items from the first that fails `test` on.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 3, 1]).skip_while(|x| *x < 2)), [3, 1]);
    /// ```
    #[doc(alias("skipUntil"))]
    pub fn skip_while(
        self,
        test: impl FnMut(&T) -> bool,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        fn keep<T>(mut test: impl FnMut(&T) -> bool) -> impl FnMut(&T) -> bool {
            let mut passing = false;
            move |item| {
                passing = passing || !test(item);
                passing
            }
        }
        self.filter(keep(test))
    }

    /// All but the last `count` items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=4).skip_last(2)), [1, 2]);
    /// ```
    #[doc(alias("skipLast"))]
    pub fn skip_last(self, count: usize) -> Flux<impl Source<Item = T, Error = E>> {
        self.holding(SkipLast::new(count))
    }

    /// Drops items that have been seen before. It remembers every distinct item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 2, 1, 3]).distinct()), [1, 2, 3]);
    /// ```
    #[doc(alias("unique"))]
    pub fn distinct(self) -> Flux<impl Source<Item = T, Error = E>>
    where
        T: Hash + Eq + Clone,
    {
        self.distinct_by_key(T::clone)
    }

    /// Drops items whose key has been seen before. It remembers every key.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 2, 3]).distinct_by_key(|x| x % 2)), [1, 2]);
    /// ```
    pub fn distinct_by_key<K: Hash + Eq>(
        self,
        key: impl FnMut(&T) -> K,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        fn keep<T, K: Hash + Eq>(mut key: impl FnMut(&T) -> K) -> impl FnMut(&T) -> bool {
            let mut seen = HashSet::new();
            move |item| seen.insert(key(item))
        }
        self.filter(keep(key))
    }

    /// Drops items that equal the one before.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 1, 2, 1]).distinct_until_changed()), [1, 2, 1]);
    /// ```
    #[doc(alias("dedup", "distinctUntilChanged"))]
    pub fn distinct_until_changed(self) -> Flux<impl Source<Item = T, Error = E>>
    where
        T: PartialEq + Clone,
    {
        self.distinct_until_changed_by_key(T::clone)
    }

    /// Drops items whose key equals that of the one before.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 3, 4]).distinct_until_changed_by_key(|x| x % 2)), [1, 4]);
    /// ```
    pub fn distinct_until_changed_by_key<K: PartialEq>(
        self,
        key: impl FnMut(&T) -> K,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        self.filter(key_changes(key))
    }
}

/// Whether an item's key differs from that of the item before. The first item's does.
pub(super) fn key_changes<T, K: PartialEq>(mut key: impl FnMut(&T) -> K) -> impl FnMut(&T) -> bool {
    let mut last = None;
    move |item| last.replace(key(item)) != last
}

#[derive(Default)]
struct Skip(usize);

impl<T, E> Step<T, E> for Skip {
    type Item = T;
    const WIDENS: bool = false;
    const MAY_END: bool = false;

    #[inline]
    fn will_skip(&self) -> usize {
        self.0
    }

    #[inline]
    fn item(&mut self, item: T) -> Verdict<T, E> {
        if self.0 == 0 {
            return Verdict::Emit(item);
        }
        self.0 -= 1;
        Verdict::Skip
    }

    #[inline(always)]
    fn in_loop<R>(&mut self, run: impl FnOnce(&mut Self) -> R) -> R {
        run(&mut Lent::from(self).value)
    }
}
