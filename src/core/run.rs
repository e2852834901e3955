//! The bulk form of a poll, for a consumer that wants everything.
//!
//! A terminal's loop pays for each stage's state on each item. Turned inside out, the loop sits in
//! the source and that state stays in registers. Demand is unbounded here, so there is none to count.
//!
//! An engine calls `each` from one place in the closure that it passes on, or a chain's code would
//! double at each stage. Once `each` has answered `false`, the run must end as `Paused`.

use super::credit::Credit;
use std::mem::ManuallyDrop;
use std::task::Context;

/// Why a run of items stopped.
#[derive(Debug)]
pub enum Run<E> {
    /// The consumer said so.
    Paused,
    /// The source is `Pending`, or the budget is spent.
    Waiting,
    Ended(Result<(), E>),
}

/// Hands out items that are at hand, as far as the budget goes. `None` means that they ran out.
#[inline(always)]
pub fn at_hand<T, E>(
    mut next: impl FnMut() -> Option<T>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(T) -> bool,
) -> Option<Run<E>> {
    let allowance = credit.allowance();
    let mut left = allowance;
    let run = loop {
        let Some(item) = next() else { break None };
        left -= 1;
        if !each(item) {
            break Some(Run::Paused);
        }
        if left == 0 {
            cx.waker().wake_by_ref();
            break Some(Run::Waiting);
        }
    };
    credit.charge(allowance - left);
    run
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

/// Gives a closure a place for `#[inline(always)]`, which Rust allows only on an argument.
#[inline(always)]
pub fn inlined<T, F: FnMut(T) -> bool>(each: F) -> F {
    each
}

/// `each`, which also counts its items. A count makes a tighter loop than a flag does.
#[inline(always)]
pub fn counting<T>(items: &mut u64, each: &mut impl FnMut(T) -> bool) -> impl FnMut(T) -> bool {
    inlined(
        #[inline(always)]
        move |item| {
            *items += 1;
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
