use super::prelude::*;
use crate::engine::sequential::chain::{Chain, Recover};
use crate::engine::sequential::map_err::MapErr;
use crate::engine::source::fixed::Accepted;
use crate::operator::step::Step;

type Converted<S, E, X> = Flux<MapErr<S, fn(E) -> X>>;

/// # Errors
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Replaces the error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(Flux::error::<u8, _>("no").map_err(str::len)).1, Err(2));
    /// ```
    #[doc(alias("onErrorMap"))]
    pub fn map_err<E2>(self, f: impl FnOnce(E) -> E2) -> Flux<impl Source<Item = T, Error = E2>> {
        self.lift(|source| MapErr::new(source, f))
    }

    /// Converts the error with `Into`. For [`Error`] itself, use `map_err(Error::new)`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(Flux::error::<u8, _>("no").err_into::<String>()).1, Err("no".to_owned()));
    /// ```
    pub fn err_into<E2>(self) -> Flux<impl Source<Item = T, Error = E2>>
    where
        E: Into<E2>,
    {
        self.map_err(E::into)
    }

    /// After an error, goes on with the flux that `fallback` makes of it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::error("no").on_error_resume(|error| Flux::just(error.len()))), [2]);
    /// ```
    #[doc(alias("onErrorResume", "catch"))]
    pub fn on_error_resume<I: Source<Item = T>>(
        self,
        fallback: impl FnOnce(E) -> I,
    ) -> Flux<impl Source<Item = T, Error = I::Error>> {
        self.wrap(|source| Chain::new(source, Recover(fallback)))
    }

    /// Ends with `item` in place of an error.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::error("no").on_error_return(0)), [0]);
    /// ```
    #[doc(alias("onErrorReturn"))]
    pub fn on_error_return(self, item: T) -> Flux<impl Source<Item = T, Error = Infallible>> {
        fn fallback<T, E>(item: T) -> impl FnOnce(E) -> Accepted<T> {
            move |_| Accepted(Some(item))
        }
        self.on_error_resume(fallback(item))
    }

    /// Emits the error as a last item, so that the flux cannot fail.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::just(1).fallible().chain(Flux::error("no")).materialize()), [Ok(1), Err("no")]);
    /// ```
    pub fn materialize(self) -> Flux<impl Source<Item = Result<T, E>, Error = Infallible>> {
        fn fallback<T, E>(error: E) -> Accepted<Result<T, E>> {
            Accepted(Some(Err(error)))
        }
        self.map(Ok).on_error_resume(fallback)
    }

    /// For an operator that adds a failure of its own.
    pub(crate) fn widen(self) -> Converted<S, E, E::Wide>
    where
        E: Fallible,
    {
        self.lift(|source| MapErr::new(source, E::widen as fn(E) -> E::Wide))
    }

    /// For an operator that gives its error to several readers, or to the push traits.
    pub(crate) fn erase(self) -> Converted<S, E, Error>
    where
        E: Into<BoxError>,
    {
        self.lift(|source| MapErr::new(source, Error::new as fn(E) -> Error))
    }
}

/// # Fluxes that cannot fail
impl<T, S: Source<Item = T, Error = Infallible>> Flux<S> {
    /// Gives the flux an error type, so that it can meet one that has it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(Flux::just(1).fallible().chain(Flux::error("no"))), (vec![1], Err("no")));
    /// ```
    pub fn fallible<E>(self) -> Flux<impl Source<Item = T, Error = E>> {
        fn absurd<E>(never: Infallible) -> E {
            match never {}
        }
        self.map_err(absurd)
    }
}

/// # Fluxes of `Result`s
///
/// An error of the flux ends it. To go on after a failed item, keep that failure in the item.
impl<T, X, E, S: Source<Item = Result<T, X>, Error = E>> Flux<S> {
    /// Hands the failed items to `divert`, and goes on with the rest.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut failed = Vec::new();
    /// let good = Flux::iter([Ok(1), Err("no"), Ok(2)]).divert_errors(|error| failed.push(error));
    /// assert_eq!((values(good), failed), (vec![1, 2], vec!["no"]));
    /// ```
    #[doc(alias("onErrorContinue"))]
    pub fn divert_errors(self, divert: impl FnMut(X)) -> Flux<impl Source<Item = T, Error = E>> {
        fn sort<T, X>(mut divert: impl FnMut(X)) -> impl FnMut(Result<T, X>) -> Option<T> {
            move |item| item.map_err(&mut divert).ok()
        }
        self.filter_map(sort(divert))
    }

    /// Drops the failed items.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter([Ok(1), Err("no"), Ok(2)]).skip_errors()), [1, 2]);
    /// ```
    pub fn skip_errors(self) -> Flux<impl Source<Item = T, Error = E>> {
        self.filter_map(Result::ok)
    }
}

/// # Undoing `materialize`
impl<T, E, S: Source<Item = Result<T, E>, Error = Infallible>> Flux<S> {
    /// Fails at the first failed item.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(outcome(Flux::iter([Ok(1), Err("no"), Ok(2)]).dematerialize()), (vec![1], Err("no")));
    /// ```
    pub fn dematerialize(self) -> Flux<impl Source<Item = T, Error = E>> {
        self.fallible().try_map(identity)
    }

    /// Emits all good items, and then fails with the first failed one, if any.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let both = Flux::error("no").materialize().merge(Flux::iter([1, 2]).fallible().materialize());
    /// assert_eq!(outcome(both.delay_errors()), (vec![1, 2], Err("no")));
    /// ```
    #[doc(alias("mergeDelayError", "concatDelayError", "flatMapDelayError"))]
    pub fn delay_errors(self) -> Flux<impl Source<Item = T, Error = E>> {
        self.fallible().stepped(DelayErrors(Ok(())))
    }
}

/// Keeps the first error.
struct DelayErrors<E>(Result<(), E>);

impl<T, E> Step<Result<T, E>, E> for DelayErrors<E> {
    type Item = T;

    fn item(&mut self, item: Result<T, E>) -> Verdict<T, E> {
        match item {
            Ok(item) => return Verdict::Emit(item),
            Err(error) if self.0.is_ok() => self.0 = Err(error),
            Err(_) => {}
        }
        Verdict::Skip
    }

    fn complete(&mut self) -> Result<(), E> {
        std::mem::replace(&mut self.0, Ok(()))
    }
}
