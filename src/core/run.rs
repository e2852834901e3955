//! The bulk form of a poll, for a consumer that wants everything.
//!
//! A terminal's loop pays for each stage's state on each item. Turned inside out, the loop sits in
//! the source and that state stays in registers. Demand is unbounded here, so there is none to count.
//!
//! An engine calls `each` from one place in the closure that it passes on, or a chain's code would
//! double at each stage. Once `each` has answered `false`, the run must end as `Paused`.

use super::{Ask, Credit, Source, UNBOUNDED, less};
use std::mem::ManuallyDrop;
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
#[inline(always)]
pub fn one_by_one<S: Source + ?Sized>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Run<S::Error> {
    counting_down(source, cx, credit, Ask::open(UNBOUNDED), each)
}

/// Single polls, each of which shows the demand that is left of `ask`.
#[inline(always)]
pub(crate) fn counting_down<S: Source + ?Sized>(
    mut source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    mut ask: Ask,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Run<S::Error> {
    loop {
        if let Some(run) = step(source.as_mut(), cx, credit, ask, each) {
            return run;
        }
        ask = Ask::open(less(ask.demand(), 1));
    }
}

/// One poll of a run. `None` means that it goes on.
#[inline(always)]
pub fn just_one<S: Source + ?Sized>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Option<Run<S::Error>> {
    step(source, cx, credit, Ask::open(UNBOUNDED), each)
}

/// One poll that shows `ask`.
#[inline(always)]
pub(crate) fn step<S: Source + ?Sized>(
    source: Pin<&mut S>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    ask: Ask,
    each: &mut impl FnMut(S::Item) -> bool,
) -> Option<Run<S::Error>> {
    match credit.ask(source, cx, ask) {
        Poll::Ready(Some(Ok(item))) => Run::after(each(item), cx, credit),
        Poll::Ready(end) => Some(Run::Ended(end.transpose().map(drop))),
        Poll::Pending => Some(Run::Waiting),
    }
}

/// Whether `poll_run` can serve `ask`. The consumer must pause it when a bounded demand is met.
#[inline(always)]
pub(crate) fn can_run<S: Source>(ask: Ask) -> bool {
    ask.is_open() && (ask.demand() == UNBOUNDED || S::ignores_demand())
}

/// Hands out items that are at hand, as far as the budget goes. `None` means that they ran out.
#[inline(always)]
pub fn at_hand<T, E>(
    mut next: impl FnMut() -> Option<T>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(T) -> bool,
) -> Option<Run<E>> {
    for count in 0..credit.allowance() {
        let Some(item) = next() else {
            credit.charge(count);
            return None;
        };
        if !each(item) {
            credit.charge(count + 1);
            return Some(Run::Paused);
        }
    }
    credit.exhaust(cx);
    Some(Run::Waiting)
}

impl<E> Run<E> {
    /// Charges for one item, and says whether to stop. A pause is never hidden by a wait.
    #[inline(always)]
    pub fn after(goes_on: bool, cx: &mut Context<'_>, credit: Credit<'_>) -> Option<Self> {
        if !goes_on {
            credit.charge(1);
            return Some(Self::Paused);
        }
        credit.spend(cx).is_pending().then_some(Self::Waiting)
    }
}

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

/// Gives a closure a place for `#[inline(always)]`, which Rust allows only on an argument.
#[inline(always)]
pub fn inlined<T, F: FnMut(T) -> bool>(each: F) -> F {
    each
}

/// `each`, which also notes that it was given an item.
#[inline(always)]
pub fn noting<T>(had_items: &mut bool, each: &mut impl FnMut(T) -> bool) -> impl FnMut(T) -> bool {
    inlined(
        #[inline(always)]
        move |item| {
            *had_items = true;
            each(item)
        },
    )
}

/// Moves a field into a local for a loop, and back when dropped, also by a panic.
///
/// Dropping the value itself on that path would take its address, and so keep it out of registers.
pub struct Lent<'a, T: Default> {
    pub value: ManuallyDrop<T>,
    home: &'a mut T,
}

impl<'a, T: Default> Lent<'a, T> {
    /// The default value stands in meanwhile and is never dropped, so it must own nothing.
    #[inline(always)]
    pub fn from(home: &'a mut T) -> Self {
        Self { value: ManuallyDrop::new(std::mem::take(home)), home }
    }
}

impl<T: Default> Drop for Lent<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        std::mem::forget(std::mem::replace(self.home, std::mem::take(&mut *self.value)));
    }
}
