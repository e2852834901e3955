//! Sources whose signals are known from the start.

use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use std::convert::Infallible;
use std::marker::PhantomData;

/// No items, and the given error or else no end.
pub struct Silent<T, E>(Option<E>, PhantomData<fn() -> T>);

impl<T, E> Silent<T, E> {
    pub fn new(error: Option<E>) -> Self {
        Self(error, PhantomData)
    }
}

impl<T, E> Unpin for Silent<T, E> {}

impl<T, E> Source for Silent<T, E> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        match self.get_mut().0.take() {
            Some(error) => Poll::Ready(Signal::Error(error)),
            None if credit.is_draining() => Poll::Ready(Signal::Complete),
            None => Poll::Pending,
        }
    }
}

/// One item that stands for something accepted, such as an error, so that a stop does not drop it.
pub struct Accepted<T>(pub Option<T>);

impl<T> Unpin for Accepted<T> {}

impl<T> Source for Accepted<T> {
    type Item = T;
    type Error = Infallible;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let item = &mut self.get_mut().0;
        if item.is_none() {
            return Poll::Ready(Signal::Complete);
        }
        emit_held(item, credit).map_or(Poll::Pending, Poll::Ready)
    }

    fn backlog(&self) -> usize {
        self.0.is_some().into()
    }
}
