use super::prelude::*;
use crate::engine::combine::many::{CombineMany, Least, Row, Winner};
use crate::engine::combine::select::{Interleave, Latest, Select, UntilEmpty};
use crate::engine::combine::with_latest::WithLatest;
use crate::engine::combine::zip::Zip;
use crate::engine::concurrent::merge::Merge;
use crate::engine::lifecycle::take_until::TakeUntil;
use crate::engine::sequential::chain::{Append, Chain};
use crate::engine::sequential::flatten::Flatten;
use crate::engine::source::fixed::Accepted;
use crate::engine::source::future::Call;
use crate::engine::source::iter::Iter;
use crate::engine::source::list::List;
use futures_util::future::Either;
use std::cmp::Ordering;

/// # Combining
///
/// Both sides have the same error type: [`fallible`](Self::fallible) widens one that cannot fail.
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// The items of this flux, and then those of `other`, which is not polled before.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::just(1).chain(Flux::just(2))), [1, 2]);
    /// ```
    #[doc(alias("concatWith"))]
    pub fn chain(
        self,
        other: impl Source<Item = T, Error = E>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        self.wrap(|source| Chain::new(source, Append { source: other, only_if_empty: false }))
    }

    /// Emits `items` first.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::just(3).start_with([1, 2])), [1, 2, 3]);
    /// ```
    #[doc(alias("startWith"))]
    pub fn start_with(
        self,
        items: impl IntoIterator<Item = T>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        Flux::new(Iter::new(items.into_iter())).in_window(self.window).chain(self)
    }

    /// The items of this flux, or if it has none, those of `other`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::empty().switch_if_empty(Flux::iter([1, 2]))), [1, 2]);
    /// ```
    #[doc(alias("switchIfEmpty"))]
    pub fn switch_if_empty(
        self,
        other: impl Source<Item = T, Error = E>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        self.wrap(|source| Chain::new(source, Append { source: other, only_if_empty: true }))
    }

    /// The items of this flux, or if it has none, `item`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::empty().default_if_empty(9)), [9]);
    /// ```
    #[doc(alias("defaultIfEmpty"))]
    pub fn default_if_empty(self, item: T) -> Flux<impl Source<Item = T, Error = E>> {
        self.switch_if_empty(Iter::new(Some(item).into_iter()))
    }

    /// The items of both, as they come. When both are ready they take turns.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 3]).merge(Flux::iter([2, 4]))), [1, 2, 3, 4]);
    /// ```
    #[doc(alias("mergeWith", "select"))]
    pub fn merge(
        self,
        other: impl Source<Item = T, Error = E>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        self.wrap(|source| Select::new(source, other, Interleave))
    }

    /// Merges two sorted fluxes into one that is sorted.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([1, 4]).merge_sorted(Flux::iter([2, 3]))), [1, 2, 3, 4]);
    /// ```
    #[doc(alias("mergeComparingWith"))]
    pub fn merge_sorted(
        self,
        other: impl Source<Item = T, Error = E>,
    ) -> Flux<impl Source<Item = T, Error = E>>
    where
        T: Ord,
    {
        let window = self.window;
        Flux::merge_all_sorted_by([Either::Left(self), Either::Right(other)], T::cmp)
            .in_window(window)
    }

    /// Whichever flux is first to signal. The other is dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(at([(20, 'a')]).race(at([(10, 'b'), (30, 'c')]))), ['b', 'c']);
    /// ```
    #[doc(alias("or", "amb"))]
    pub fn race(
        self,
        other: impl Source<Item = T, Error = E>,
    ) -> Flux<impl Source<Item = T, Error = E>> {
        let window = self.window;
        Flux::race_all([Either::Left(self), Either::Right(other)]).in_window(window)
    }

    /// Pairs the items of both in order, until either ends.
    ///
    /// Under a [graceful stop](Self::stop_on), an `iter` or an `interval` goes on for as long as the
    /// other side has accepted items. Any that find no partner are [abandoned](crate::Abandoned).
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..).zip(Flux::iter(['a', 'b']))), [(1, 'a'), (2, 'b')]);
    /// ```
    #[doc(alias("zipWith"))]
    pub fn zip<U>(
        self,
        other: impl Source<Item = U, Error = E>,
    ) -> Flux<impl Source<Item = (T, U), Error = E>> {
        self.wrap(|source| Zip::new(source, other))
    }

    /// The newest items of both, whenever either has a new one.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let both = at([(10, 1), (30, 2)]).combine_latest(at([(20, 'a')]));
    /// assert_eq!(timeline(both), [(20, (1, 'a')), (30, (2, 'a'))]);
    /// ```
    #[doc(alias("combineLatest"))]
    pub fn combine_latest<U: Clone>(
        self,
        other: impl Source<Item = U, Error = E>,
    ) -> Flux<impl Source<Item = (T, U), Error = E>>
    where
        T: Clone,
    {
        self.wrap(|source| Select::new(source, other, Latest(None, None)))
    }

    /// Pairs each item with the newest of `other`. Items before its first are dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let both = at([(10, 1), (30, 2)]).with_latest_from(at([(20, 'a'), (25, 'b')]));
    /// assert_eq!(values(both), [(2, 'b')]);
    /// ```
    #[doc(alias("withLatestFrom"))]
    pub fn with_latest_from<U: Clone>(
        self,
        other: impl Source<Item = U, Error = E>,
    ) -> Flux<impl Source<Item = (T, U), Error = E>> {
        self.wrap(|source| WithLatest::new(source, other))
    }

    /// Completes when `signal` does. That cancels upstream, with whatever it holds, where
    /// [`stop_on`](Self::stop_on) drains it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::interval(ms(10)).take_until(sleep(ms(25)))), [0, 1]);
    /// ```
    #[doc(alias("takeUntilOther"))]
    pub fn take_until(self, signal: impl Future) -> Flux<impl Source<Item = T, Error = E>> {
        self.wrap(|source| TakeUntil::new(source, signal))
    }

    /// Drops items until `signal` completes.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::interval(ms(10)).skip_until(sleep(ms(25))).take(2)), [2, 3]);
    /// ```
    #[doc(alias("skipUntilOther"))]
    pub fn skip_until(self, signal: impl Future) -> Flux<impl Source<Item = T, Error = E>> {
        fn fired<O, E>(_: O) -> Result<Option<()>, E> {
            Ok(Some(()))
        }
        fn item<T>((item, ()): (T, ())) -> Option<T> {
            Some(item)
        }
        self.wrap(|source| WithLatest::new(source, Call::new(Box::pin(signal), fired)))
            .mapping(item)
    }
}

/// # Combining many
///
/// To mix chains of different types, make each [`boxed`](Flux::boxed).
impl Flux<Infallible> {
    /// The items of each flux, one flux after another. A [graceful stop](Flux::stop_on) drains the
    /// later ones too, if the iterator has an upper bound.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::concat([Flux::iter(1..3), Flux::iter(3..4)])), [1, 2, 3]);
    /// ```
    pub fn concat<I: Source>(
        fluxes: impl IntoIterator<Item = I>,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        Flux::new(Flatten::of_intakes(Some(List::new(fluxes.into_iter())), identity))
    }

    /// The items of all, as they come. Those that are ready take turns.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::merge_all([Flux::iter([1, 3]), Flux::iter([2, 4])])), [1, 2, 3, 4]);
    /// ```
    #[doc(alias("select_all"))]
    pub fn merge_all<I: Source>(
        fluxes: impl IntoIterator<Item = I>,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        Flux::new(Merge::all(fluxes))
    }

    /// Merges fluxes that are each sorted by `compare` into one that is.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let sorted = Flux::merge_all_sorted_by([Flux::iter([4, 1]), Flux::iter([3, 2])], |a, b| b.cmp(a));
    /// assert_eq!(values(sorted), [4, 3, 2, 1]);
    /// ```
    #[doc(alias("mergeComparing"))]
    pub fn merge_all_sorted_by<I: Source>(
        fluxes: impl IntoIterator<Item = I>,
        compare: impl FnMut(&I::Item, &I::Item) -> Ordering,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        Flux::new(CombineMany::new(fluxes, Least::new(compare)))
    }

    /// Whichever flux is first to signal. The others are dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::race_all([at([(20, 'a')]), at([(10, 'b')])])), ['b']);
    /// ```
    #[doc(alias("firstWithSignal"))]
    pub fn race_all<I: Source>(
        fluxes: impl IntoIterator<Item = I>,
    ) -> Flux<impl Source<Item = I::Item, Error = I::Error>> {
        Flux::new(CombineMany::new(fluxes, Winner::default()))
    }

    /// One item of each flux at a time, until any ends.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::zip_all([Flux::iter(1..3), Flux::iter(5..9)])), [[1, 5], [2, 6]]);
    /// ```
    pub fn zip_all<I: Source>(
        fluxes: impl IntoIterator<Item = I>,
    ) -> Flux<impl Source<Item = Vec<I::Item>, Error = I::Error>> {
        Flux::new(CombineMany::new(fluxes, Row))
    }

    /// The newest item of each flux, whenever any has a new one.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let all = Flux::combine_latest_all([at(vec![(10, 1), (30, 2)]), at(vec![(20, 5)])]);
    /// assert_eq!(values(all), [[1, 5], [2, 5]]);
    /// ```
    pub fn combine_latest_all<I: Source<Item: Clone>>(
        fluxes: impl IntoIterator<Item = I>,
    ) -> Flux<impl Source<Item = Vec<I::Item>, Error = I::Error>> {
        let marked = |(index, flux)| {
            let empty = Flux::new(Accepted(Some(None))).fallible();
            Flux::new(flux).map(move |item| Some((index, item))).switch_if_empty(empty)
        };
        let fluxes: Vec<_> = fluxes.into_iter().enumerate().map(marked).collect();
        let (mut latest, mut missing) = (vec![None; fluxes.len()], fluxes.len());
        let merged = UntilEmpty::new(Merge::all(fluxes));
        Flux::new(merged).stepped(move |(index, item): (usize, I::Item)| {
            missing -= usize::from(latest[index].replace(item).is_none());
            (missing == 0).then(|| latest.iter().flatten().cloned().collect()).into()
        })
    }
}
