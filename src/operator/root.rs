//! The outermost poll of a chain, which owns the budget and answers for the grace.

use super::input::overdue;
use super::time_slice::TimeSlice;
use crate::core::{Budget, Credit, Source};
use crate::rt::{self, Deadline};
use std::pin::Pin;
use std::task::{Context, Poll};

/// The budget of a caller that takes one item at a time. What is left carries over until a poll is
/// `Pending`, so that a loop over ready items yields too.
#[derive(Clone)]
pub(crate) struct LoopBudget {
    used: u16,
    slice: TimeSlice,
}

impl LoopBudget {
    pub const NEW: Self = Self { used: 0, slice: TimeSlice::LOOSE };

    #[inline(always)]
    pub fn poll<R>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>, Credit<'_>) -> Poll<R>,
    ) -> Poll<R> {
        rt::yield_to_page!(cx, self.slice.page);
        let before = self.used;
        if before as isize >= Budget::FULL {
            self.used = 0;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let budget = Budget::new(Budget::FULL - before as isize);
        let credit = budget.credit();
        let polled =
            self.slice.poll_with(cx, credit, 4096, |cx| poll(cx, credit), Poll::is_pending);
        self.used = if polled.is_ready() {
            (Budget::FULL + 1 - budget.left.get().max(0)) as u16
        } else {
            0
        };
        // After 1, 2, 4, ... turns, so that a loop over slow items cannot hide a timeout around it.
        if (self.used ^ before) > before && enclosing_timeout_is_due() {
            self.used = Budget::FULL as u16;
        }
        polled
    }

    /// Puts the next item of `source` into `item`, or gives its end or the error of a grace that has
    /// passed. An item that went through these layers by value would be copied at each.
    #[inline(always)]
    pub fn next<S: Source>(
        &mut self,
        mut source: Pin<&mut S>,
        cx: &mut Context<'_>,
        demand: usize,
        item: &mut Option<S::Item>,
    ) -> Poll<Result<(), S::Error>> {
        rt::yield_to_page!(cx, self.slice.page);
        let next = self.poll(cx, |cx, credit| credit.pull_into(source.as_mut(), cx, demand, item));
        if next.is_ready() { next } else { overdue(source, cx).map(Err) }
    }
}

#[inline]
fn enclosing_timeout_is_due() -> bool {
    let deadline = rt::enclosing_deadline();
    deadline != Deadline::Never && deadline.has_passed(rt::now())
}
