use super::inners::Inners;
use super::slots::keep_scanning;
use crate::core::shrink::pop_front;
use crate::operator::prelude::*;
use std::collections::VecDeque;

pin_project! {
    /// Runs up to `limit` inner sources and emits from the oldest. The others see closed credit,
    /// so each must do its own reading ahead.
    pub struct MergeOrdered<S, E, F, I> {
        #[pin]
        outer: Input<S, E>,
        open: F,
        inners: Inners<I>,
        // Slots, oldest first. `None` is an inner that completed while it waited.
        order: VecDeque<Option<usize>>,
        // For each slot, the number of its inner, and the number of the one at the front.
        numbers: Vec<u64>,
        front: u64,
        limit: usize,
    }
}

impl<S, E, F, I: Source> MergeOrdered<S, E, F, I> {
    pub fn new(source: Option<S>, limit: usize, open: F) -> Self {
        let (outer, inners) = (Input::new(source), Inners::new());
        Self { outer, open, inners, order: VecDeque::new(), numbers: Vec::new(), front: 0, limit }
    }
}

impl<T, E, S, F, I> Source for MergeOrdered<S, E, F, I>
where
    S: Source<Item = T, Error = E>,
    F: FnMut(T) -> I,
    I: Source<Error = E>,
{
    type Item = I::Item;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut outer, inners, order) = (this.outer, this.inners, this.order);
        inners.collect(credit.for_inner());
        let mut front_is_idle = false;
        for polled in 0.. {
            let (index, shown) = match order.front() {
                Some(None) => {
                    pop_front(order);
                    *this.front += 1;
                    continue;
                }
                // The front goes first, except once after each of its items.
                Some(Some(front))
                    if !front_is_idle && (polled > 0 || inners.unpolled.len() < 2) =>
                {
                    (*front, credit)
                }
                _ => match inners.unpolled.pop() {
                    Some(index) => (index, credit.closed()),
                    None => {
                        let room = less(*this.limit, order.len());
                        let wanted =
                            if credit.demand() == 0 { 0 } else { credit.demand().max(room) };
                        let Poll::Ready(Some(item)) =
                            outer.as_mut().pull(cx, credit, Ask::new(wanted, room > 0))
                        else {
                            break;
                        };
                        let index = inners.add((this.open)(item));
                        this.numbers.resize(inners.slots.capacity(), 0);
                        this.numbers[index] = *this.front + order.len() as u64;
                        order.push_back(Some(index));
                        ready!(credit.spend(cx));
                        continue;
                    }
                },
            };
            let place = this.numbers[index].wrapping_sub(*this.front) as usize;
            match inners.poll(index, shown.for_inner()) {
                Poll::Pending => front_is_idle |= place == 0 && shown.is_open() == credit.is_open(),
                Poll::Ready(Signal::Complete) => {
                    order[place] = None;
                    front_is_idle &= place > 0;
                }
                Poll::Ready(Signal::Error(error)) => {
                    order.drain(place..).flatten().for_each(|later| inners.cancel(later, credit));
                    outer.as_mut().fail(cx, credit, error);
                }
                next => return next,
            }
            if !keep_scanning(cx, credit, polled) {
                return Poll::Pending;
            }
        }
        if let Some(moved) = inners.compact() {
            *this.numbers = moved.iter().map(|old| this.numbers[*old]).collect();
            order
                .iter_mut()
                .flatten()
                .for_each(|index| *index = moved.partition_point(|old| old < index));
        }
        inners.slots.park(cx);
        if inners.poll_cancelled(cx, credit).is_ready() && order.is_empty() {
            outer.poll_end()
        } else {
            Poll::Pending
        }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        let inners = this.inners.poll_cancel(cx, credit);
        ready!(this.outer.poll_cancel(cx, credit.after_cleanup(inners)));
        inners
    }

    forward!(outer: visit_deadlines);

    fn backlog(&self) -> usize {
        self.outer.backlog() + self.inners.backlog()
    }
}
