use super::value::Flux;
use crate::core::DynSource;
use crate::operator::prelude::*;
use std::sync::{Mutex, PoisonError};

/// A flux whose type has a name. It is `Send`, `Sync` and `Unpin`, and keeps demand.
pub type BoxFlux<'a, T, E> = Flux<Boxed<'a, T, E>>;

/// A [`BoxFlux`] that need not be `Send`.
pub type LocalBoxFlux<'a, T, E> = Flux<Pin<Box<dyn Source<Item = T, Error = E> + 'a>>>;

type Erased<'a, T, E> = Pin<Box<dyn DynSource<Item = T, Error = E> + Send + 'a>>;

/// The source of a [`BoxFlux`].
// The mutex only makes it `Sync`: a poll has `&mut`, and takes no lock.
pub struct Boxed<'a, T, E>(Mutex<Erased<'a, T, E>>);

impl<'a, T, E> Boxed<'a, T, E> {
    #[inline]
    fn source(self: Pin<&mut Self>) -> Pin<&mut (dyn DynSource<Item = T, Error = E> + Send + 'a)> {
        self.get_mut().0.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut()
    }
}

impl<T, E> std::fmt::Debug for Boxed<'_, T, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Boxed").finish_non_exhaustive()
    }
}

impl<T, E> Source for Boxed<'_, T, E> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        self.source().poll_signal(cx, credit)
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        self.source().poll_run_dyn(cx, credit, each)
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        self.source().poll_cancel(cx, credit)
    }

    fn accepts_nothing(&self) -> bool {
        self.0.try_lock().is_ok_and(|source| source.accepts_nothing())
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        self.source().visit_deadlines(visit)
    }

    fn backlog(&self) -> usize {
        self.0.try_lock().map_or(0, |source| source.backlog())
    }
}

/// # Naming and reusing
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Erases the type of the chain, for a struct field, a branch, or a `next()` loop.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let pick = |even| if even { Flux::just(2).boxed() } else { Flux::iter([1, 3]).boxed() };
    /// assert_eq!(values(pick(false)), [1, 3]);
    /// ```
    pub fn boxed<'a>(self) -> BoxFlux<'a, T, E>
    where
        S: Send + 'a,
    {
        self.lift(|source| Boxed(Mutex::new(Box::pin(source))))
    }

    /// Erases the type of a chain that is not `Send`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(*values(Flux::just(std::rc::Rc::new(1)).boxed_local())[0], 1);
    /// ```
    pub fn boxed_local<'a>(self) -> LocalBoxFlux<'a, T, E>
    where
        S: 'a,
    {
        self.lift(|source| Box::pin(source) as _)
    }

    /// Borrows the flux, so that it can go on after a chain has used part of it.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut numbers = Flux::iter(1..=4);
    /// assert_eq!(values(numbers.by_ref().take(1)), [1]);
    /// assert_eq!(values(numbers), [2, 3, 4]);
    /// ```
    pub fn by_ref(&mut self) -> Flux<Pin<&mut Self>>
    where
        S: Unpin,
    {
        let window = self.window;
        Flux::new(Pin::new(self)).in_window(window)
    }
}
