use super::prelude::*;
use crate::meter::{Meter, Metered};

/// # Measuring
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Reports this point of the chain to `meter`. It reads the clock twice for each poll.
    /// [`Meters`](crate::Meters) compares several points, and finds the slow stage.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let meter = Meter::new();
    /// values(at([(5, 1), (6, 2)]).meter(&meter).delay_each(ms(10)));
    /// let Reading { items, upstream_wait, downstream_wait, .. } = meter.read();
    /// assert_eq!((items, upstream_wait, downstream_wait), (2, ms(5), ms(10)));
    /// ```
    #[doc(alias("metrics"))]
    pub fn meter(self, meter: &Meter) -> Flux<impl Source<Item = T, Error = E> + use<T, E, S>> {
        self.lift(|source| Metered::new(source, meter.clone()))
    }
}
