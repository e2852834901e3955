use crate::engine::concurrent::calls::finished;
use crate::operator::input::emit_held;
use crate::operator::prelude::*;

pin_project! {
    /// One future, whose output `into_result` turns into at most one item.
    pub struct Call<Fut, K, T> {
        #[pin]
        future: Option<Fut>,
        into_result: K,
        started: bool,
        held: Option<T>,
    }
}

impl<Fut, K, T> Call<Fut, K, T> {
    #[inline]
    pub fn new(future: Fut, into_result: K) -> Self {
        Self { future: Some(future), into_result, started: false, held: None }
    }
}

impl<T, E, Fut, K> Source for Call<Fut, K, T>
where
    Fut: Future,
    K: Fn(Fut::Output) -> Result<Option<T>, E>,
{
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        if this.future.is_some() {
            if !*this.started && credit.is_draining() {
                return Poll::Ready(Signal::Complete);
            }
            if !*this.started && credit.demand() == 0 {
                return Poll::Pending;
            }
            *this.started = true;
            let Some(output) = finished(this.future, cx) else { return Poll::Pending };
            match (this.into_result)(output) {
                Ok(item) => *this.held = item,
                Err(error) => return Poll::Ready(Signal::Error(error)),
            }
        }
        if this.held.is_none() {
            return Poll::Ready(Signal::Complete);
        }
        emit_held(this.held, credit).map_or(Poll::Pending, Poll::Ready)
    }

    fn poll_cancel(self: Pin<&mut Self>, _: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        this.future.set(None);
        *this.held = None;
        Poll::Ready(())
    }

    fn backlog(&self) -> usize {
        (self.held.is_some() || self.started && self.future.is_some()).into()
    }
}
