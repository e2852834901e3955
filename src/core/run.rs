//! The bulk form of a poll, for a consumer that wants everything.
//!
//! A terminal's loop pays for each stage's state on each item. Turned inside out, the loop sits in
//! the source and that state stays in registers. Demand is unbounded here, so there is none to count.

use super::{Credit, Source, UNBOUNDED};
use std::pin::Pin;
use std::task::{Context, Poll};

/// Why a run of items stopped.
pub enum Run<E> {
    /// The consumer said so.
    Paused,
    /// The source is `Pending`, or the budget is spent.
    Waiting,
    Ended(Result<(), E>),
}

/// A run made of single polls. Every faster one must behave as this does.
#[inline]
pub fn one_by_one<S: Source + ?Sized>(
    mut source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Run<S::Error> {
    loop {
        let goes_on = match credit.pull(source.as_mut(), cx, UNBOUNDED) {
            Poll::Ready(Some(Ok(item))) => each(item),
            Poll::Ready(Some(Err(error))) => return Run::Ended(Err(error)),
            Poll::Ready(None) => return Run::Ended(Ok(())),
            Poll::Pending => return Run::Waiting,
        };
        if let Some(run) = Run::after(1, goes_on, cx, credit) {
            return run;
        }
    }
}

/// Hands out items that are at hand, as far as the budget goes. `None` means that they ran out.
#[inline]
pub fn at_hand<T, E>(
    mut next: impl FnMut() -> Option<T>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(T) -> bool,
) -> Option<Run<E>> {
    let (allowed, mut count, mut goes_on) = (credit.allowance(), 0, true);
    while goes_on && count < allowed {
        let Some(item) = next() else {
            credit.charge(count);
            return None;
        };
        (count, goes_on) = (count + 1, each(item));
    }
    Run::after(count, goes_on, cx, credit)
}

impl<E> Run<E> {
    /// Charges for `count` items, and says whether to stop. A pause is never hidden by a wait.
    #[inline]
    pub fn after(
        count: usize,
        goes_on: bool,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) -> Option<Self> {
        if !goes_on {
            credit.charge(count);
            return Some(Self::Paused);
        }
        credit.charge(count - 1);
        credit.spend(cx).is_pending().then_some(Self::Waiting)
    }
}

/// Keeps runs through a box, which the generic method cannot.
pub trait DynSource: Source {
    fn poll_run_dyn(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut dyn FnMut(Self::Item) -> bool,
    ) -> Run<Self::Error>;
}

impl<S: Source> DynSource for S {
    fn poll_run_dyn(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        mut each: &mut dyn FnMut(S::Item) -> bool,
    ) -> Run<S::Error> {
        self.poll_run(cx, credit, &mut each)
    }
}
