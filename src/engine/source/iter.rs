use crate::core::run::Lent;
use crate::operator::prelude::*;
use std::marker::PhantomData;

pub struct Iter<I, E> {
    /// Always there: the `Option` is for `Lent`.
    items: Option<I>,
    /// It was made of an accepted item, so what is left of it is accepted too.
    is_inner: bool,
    error: PhantomData<fn() -> E>,
}

impl<I, E> Iter<I, E> {
    #[inline]
    pub fn new(items: I) -> Self {
        Self { items: Some(items), is_inner: false, error: PhantomData }
    }
}

impl<I: Iterator, E> Iter<I, E> {
    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.as_ref().map_or((0, Some(0)), I::size_hint)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.size_hint().1 == Some(0)
    }

    #[inline]
    fn is_stopped(&self, credit: Credit<'_>) -> bool {
        credit.stage() == StopStage::Draining && (self.is_empty() || credit.is_draining())
    }
}

impl<I, E> Unpin for Iter<I, E> {}

impl<I: Iterator, E> Source for Iter<I, E> {
    type Item = I::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        match credit.token() {
            _ if this.is_stopped(credit) => Poll::Ready(Signal::Complete),
            Some(token) => {
                let next = this.items.as_mut().and_then(I::next);
                Poll::Ready(next.map_or(Signal::Complete, |x| Signal::Next(x, token)))
            }
            None if this.is_empty() => Poll::Ready(Signal::Complete),
            None => {
                this.is_inner = credit.stage() == StopStage::Inner;
                Poll::Pending
            }
        }
    }

    #[inline(always)]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(I::Item) -> bool,
    ) -> Run<E> {
        let this = self.get_mut();
        if this.is_stopped(credit) {
            return Run::Ended(Ok(()));
        }
        // One that fits the budget needs no second bound, which lets its loop be unrolled.
        if this.size_hint().1.is_none_or(|length| length >= credit.allowance()) {
            // A run may be one item long, so a large iterator must not be moved for it.
            let run = if const { size_of::<I>() > 64 } {
                at_hand(|| this.items.as_mut()?.next(), cx, credit, each)
            } else {
                let mut items = Lent::from(&mut this.items);
                at_hand(|| items.value.as_mut()?.next(), cx, credit, each)
            };
            return run.unwrap_or(Run::Ended(Ok(())));
        }
        let Some(items) = &mut this.items else { return Run::Ended(Ok(())) };
        let mut count = 0;
        for item in items {
            count += 1;
            if !each(item) {
                credit.charge(count);
                return Run::Paused;
            }
        }
        credit.charge(count);
        Run::Ended(Ok(()))
    }

    #[inline]
    fn ignores_demand() -> bool {
        true
    }

    fn accepts_nothing(&self) -> bool {
        true
    }

    /// An endless one, or one that cannot tell, counts as one item.
    fn backlog(&self) -> usize {
        match self.size_hint() {
            _ if !self.is_inner || self.is_empty() => 0,
            (least, _) if least < u32::MAX as usize => least.max(1),
            _ => 1,
        }
    }
}
