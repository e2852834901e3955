use super::prelude::*;
use crate::engine::lifecycle::cleanup::Ending;
use crate::engine::sequential::demand::MapDemand;

/// # Seeing inside
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Shows each item to `look`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut seen = 0;
    /// assert_eq!(values(Flux::iter(1..).inspect(|_| seen += 1).take(3)).len(), seen);
    /// ```
    #[doc(alias("doOnNext", "tap"))]
    pub fn inspect(self, look: impl FnMut(&T)) -> Flux<impl Source<Item = T, Error = E>> {
        fn pass<T>(mut look: impl FnMut(&T)) -> impl FnMut(T) -> T {
            move |item| {
                look(&item);
                item
            }
        }
        self.map(pass(look))
    }

    /// Shows the error to `look`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut seen = "";
    /// assert_eq!(outcome(Flux::error::<u8, _>("no").inspect_err(|error| seen = error)).1, Err(seen));
    /// ```
    #[doc(alias("doOnError"))]
    pub fn inspect_err(self, look: impl FnOnce(&E)) -> Flux<impl Source<Item = T, Error = E>> {
        fn pass<E>(look: impl FnOnce(&E)) -> impl FnOnce(E) -> E {
            move |error| {
                look(&error);
                error
            }
        }
        self.map_err(pass(look))
    }

    /// Calls `look` at the completion.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut completed = false;
    /// values(Flux::just(1).inspect_complete(|| completed = true));
    /// assert!(completed);
    /// ```
    #[doc(alias("doOnComplete"))]
    pub fn inspect_complete(self, look: impl FnOnce()) -> Flux<impl Source<Item = T, Error = E>> {
        self.finally(on(Ending::Completed, look))
    }

    /// Calls `look` if the flux is dropped before its end.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut cancelled = false;
    /// values(Flux::iter(1..).inspect_cancel(|| cancelled = true).take(1));
    /// assert!(cancelled);
    /// ```
    #[doc(alias("doOnCancel"))]
    pub fn inspect_cancel(self, look: impl FnOnce()) -> Flux<impl Source<Item = T, Error = E>> {
        self.finally(on(Ending::Cancelled, look))
    }

    /// Shows the demand to `look` whenever it has changed.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut seen = Vec::new();
    /// values(Flux::iter(1..).inspect_demand(|demand| seen.push(demand)).take(3));
    /// assert_eq!(seen, [3, 2, 1]);
    /// ```
    #[doc(alias("doOnRequest"))]
    pub fn inspect_demand(self, look: impl FnMut(usize)) -> Flux<impl Source<Item = T, Error = E>> {
        fn pass(mut look: impl FnMut(usize)) -> impl FnMut(usize) -> usize {
            let mut last = 0;
            move |demand| {
                if std::mem::replace(&mut last, demand) != demand {
                    look(demand);
                }
                demand
            }
        }
        self.lift(|source| MapDemand::new(source, pass(look)))
    }

    /// Reports demand, items, the error and the ending as `tracing` events of level `DEBUG`, with
    /// the target `creditflow` and the field `flux` set to `name`. It needs the feature `tracing`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(1..=2).log("numbers")), [1, 2]);
    /// ```
    #[cfg(feature = "tracing")]
    pub fn log(self, name: &'static str) -> Flux<impl Source<Item = T, Error = E>>
    where
        T: std::fmt::Debug,
        E: std::fmt::Debug,
    {
        use std::fmt::Debug;
        fn by_value<V: Debug>(flux: &'static str, signal: &'static str) -> impl Fn(V) {
            move |value| tracing::debug!(target: "creditflow", flux, ?value, "{signal}")
        }
        fn by_ref<V: Debug>(flux: &'static str, signal: &'static str) -> impl Fn(&V) {
            move |value| by_value(flux, signal)(value)
        }
        let flux = self.inspect_demand(by_value(name, "demand")).inspect(by_ref(name, "item"));
        flux.inspect_err(by_ref(name, "error")).finally(by_value(name, "end"))
    }
}

fn on(wanted: Ending, look: impl FnOnce()) -> impl FnOnce(Ending) {
    move |ending| {
        if ending == wanted {
            look();
        }
    }
}
