//! Operators that look at the next item of each of many inputs.

use super::two::peek;
use crate::operator::prelude::*;
use std::cmp::Ordering;

pub struct Head<S, T, E> {
    input: Pin<Box<Input<S, E>>>,
    item: Option<T>,
}

impl<S, T, E> Head<S, T, E> {
    fn is_exhausted(&self) -> bool {
        self.item.is_none() && !self.input.is_live()
    }
}

/// How output is made from the heads.
pub trait Choose<T> {
    type Item;

    /// Whether the first input to run out ends the whole.
    const NEEDS_ALL: bool;

    /// Whether one item is enough to choose, so that the other inputs need no poll.
    const NEEDS_ONE: bool = false;

    /// Takes an output from `heads`, if they allow one. It may remove inputs.
    fn choose<S, E>(&mut self, heads: &mut Vec<Head<S, T, E>>) -> Option<Self::Item>;
}

pub struct Heads<S, T, E, C> {
    heads: Vec<Head<S, T, E>>,
    chooser: C,
}

impl<S, T, E, C> Heads<S, T, E, C> {
    pub fn new(sources: impl IntoIterator<Item = S>, chooser: C) -> Self {
        let head = |source| Head { input: Box::pin(Input::new(Some(source))), item: None };
        Self { heads: sources.into_iter().map(head).collect(), chooser }
    }
}

impl<S, T, E, C> Unpin for Heads<S, T, E, C> {}

impl<T, E, S: Source<Item = T, Error = E>, C: Choose<T>> Source for Heads<S, T, E, C> {
    type Item = C::Item;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Self { heads, chooser } = self.get_mut();
        for head in heads.iter_mut() {
            peek(head.input.as_mut(), &mut head.item, cx, credit);
            if head.is_exhausted() && (C::NEEDS_ALL || head.input.has_failed()) {
                return head.input.as_mut().poll_end();
            }
            if head.item.is_some() && C::NEEDS_ONE {
                break;
            }
        }
        heads.retain(|head| !head.is_exhausted());
        if heads.is_empty() {
            return Poll::Ready(Signal::Complete);
        }
        if let Some(token) = credit.token()
            && let Some(item) = chooser.choose(heads)
        {
            return Poll::Ready(Signal::Next(item, token));
        }
        for head in heads.iter_mut().filter(|head| head.item.is_some()) {
            head.input.as_mut().poll_closed(cx, credit, less(credit.demand(), 1));
        }
        Poll::Pending
    }

    fn backlog(&self) -> usize {
        self.heads.iter().map(|head| usize::from(head.item.is_some()) + head.input.backlog()).sum()
    }
}

/// One item of each input.
pub struct Row;

impl<T> Choose<T> for Row {
    type Item = Vec<T>;
    const NEEDS_ALL: bool = true;

    fn choose<S, E>(&mut self, heads: &mut Vec<Head<S, T, E>>) -> Option<Vec<T>> {
        let complete = heads.iter().all(|head| head.item.is_some());
        complete.then(|| heads.iter_mut().filter_map(|head| head.item.take()).collect())
    }
}

/// The least item, once every input has shown one.
pub struct Least<F>(pub F);

impl<T, F: FnMut(&T, &T) -> Ordering> Choose<T> for Least<F> {
    type Item = T;
    const NEEDS_ALL: bool = false;

    fn choose<S, E>(&mut self, heads: &mut Vec<Head<S, T, E>>) -> Option<T> {
        let mut least = (0, heads.first()?.item.as_ref()?);
        for (index, head) in heads.iter().enumerate().skip(1) {
            let item = head.item.as_ref()?;
            if self.0(item, least.1).is_lt() {
                least = (index, item);
            }
        }
        let index = least.0;
        heads[index].item.take()
    }
}

/// The input that is first with an item. The others are dropped.
pub struct Winner;

impl<T> Choose<T> for Winner {
    type Item = T;
    const NEEDS_ALL: bool = true;
    const NEEDS_ONE: bool = true;

    fn choose<S, E>(&mut self, heads: &mut Vec<Head<S, T, E>>) -> Option<T> {
        let winner = heads.iter().position(|head| head.item.is_some())?;
        heads.swap(0, winner);
        heads.truncate(1);
        heads[0].item.take()
    }
}
