//! Sources behind a pointer.

use super::credit::Credit;
use super::deadlines::Deadlines;
use super::run::{Lent, Run, inlined};
use super::source::{Signal, Source};
use futures_util::future::Either;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Keeps runs through a box, which the generic method cannot.
pub trait DynSource: Source {
    /// A run into `batch`, which pauses when that holds `most` items.
    fn fill(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        batch: &mut Vec<Self::Item>,
        most: usize,
    ) -> Run<Self::Error>;

    fn poll_run_dyn(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut dyn FnMut(Self::Item) -> bool,
    ) -> Run<Self::Error>;
}

impl<S: Source> DynSource for S {
    fn fill(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        batch: &mut Vec<S::Item>,
        most: usize,
    ) -> Run<S::Error> {
        loop {
            batch.reserve(1);
            let (room, mut lent) = (most.min(batch.capacity()), Lent::from(&mut *batch));
            let mut push = inlined(
                #[inline(always)]
                |item| {
                    // A vector that cannot grow in the loop stays in registers.
                    assert!(lent.value.len() < lent.value.capacity());
                    lent.value.push(item);
                    lent.value.len() < room
                },
            );
            match self.as_mut().poll_run(cx, credit, &mut push) {
                Run::Paused if room < most => {}
                run => return run,
            }
        }
    }

    fn poll_run_dyn(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        mut each: &mut dyn FnMut(S::Item) -> bool,
    ) -> Run<S::Error> {
        self.poll_run(cx, credit, &mut each)
    }
}

/// A borrowed source. A chain that is done with it leaves it running.
impl<S: Source> Source for Pin<&mut S> {
    type Item = S::Item;
    type Error = S::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, S::Item, S::Error>> {
        // A probe would swallow an error that the owner has yet to read.
        if credit.is_probing() {
            Poll::Pending
        } else {
            self.as_deref_mut().poll_signal(cx, credit)
        }
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(S::Item) -> bool,
    ) -> Run<S::Error> {
        self.as_deref_mut().poll_run(cx, credit, each)
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    fn accepts_nothing(&self) -> bool {
        (**self).accepts_nothing()
    }

    fn backlog(&self) -> usize {
        (**self).backlog()
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<S::Error> {
        self.as_deref_mut().visit_deadlines(visit)
    }
}

impl<S: Source + ?Sized> Source for Pin<Box<S>> {
    type Item = S::Item;
    type Error = S::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, S::Item, S::Error>> {
        self.as_deref_mut().poll_signal(cx, credit)
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        self.as_deref_mut().poll_cancel(cx, credit)
    }

    fn accepts_nothing(&self) -> bool {
        (**self).accepts_nothing()
    }

    fn backlog(&self) -> usize {
        (**self).backlog()
    }

    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<S::Error> {
        self.as_deref_mut().visit_deadlines(visit)
    }
}

macro_rules! on_either {
    ($either:expr, $source:ident => $call:expr) => {
        match $either {
            Either::Left($source) => $call,
            Either::Right($source) => $call,
        }
    };
}

impl<A: Source, B: Source<Item = A::Item, Error = A::Error>> Source for Either<A, B> {
    type Item = A::Item;
    type Error = A::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, A::Item, A::Error>> {
        on_either!(self.as_pin_mut(), source => source.poll_signal(cx, credit))
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(A::Item) -> bool,
    ) -> Run<A::Error> {
        on_either!(self.as_pin_mut(), source => source.poll_run(cx, credit, each))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        on_either!(self.as_pin_mut(), source => source.poll_cancel(cx, credit))
    }

    #[inline]
    fn ignores_demand() -> bool {
        A::ignores_demand() && B::ignores_demand()
    }

    fn accepts_nothing(&self) -> bool {
        on_either!(self, source => source.accepts_nothing())
    }

    fn backlog(&self) -> usize {
        on_either!(self, source => source.backlog())
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<A::Error> {
        on_either!(self.as_pin_mut(), source => source.visit_deadlines(visit))
    }
}
