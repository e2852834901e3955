use crate::operator::prelude::*;
use std::ops::RangeInclusive;

pin_project! {
    /// Fetches a page when the last one is used up and there is demand.
    pub struct Paged<P, F, Fut, T> {
        cursor: Option<P>,
        sizes: RangeInclusive<usize>,
        fetch: F,
        #[pin]
        fetching: Option<Fut>,
        page: std::vec::IntoIter<T>,
    }
}

impl<P, F, Fut, T> Paged<P, F, Fut, T> {
    pub fn new(cursor: P, sizes: RangeInclusive<usize>, fetch: F) -> Self {
        Self { cursor: Some(cursor), sizes, fetch, fetching: None, page: Default::default() }
    }
}

impl<P, F, Fut, T, E> Source for Paged<P, F, Fut, T>
where
    F: FnMut(P, usize) -> Fut,
    Fut: Future<Output = Result<(Vec<T>, Option<P>), E>>,
{
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        while this.page.len() == 0 {
            if let Some(fetching) = this.fetching.as_mut().as_pin_mut() {
                let (page, cursor) = match ready!(fetching.poll(cx)) {
                    Ok(fetched) => fetched,
                    Err(error) => return Poll::Ready(Signal::Error(error)),
                };
                this.fetching.set(None);
                (*this.page, *this.cursor) = (page.into_iter(), cursor);
                ready!(credit.spend(cx));
            } else if this.cursor.is_none() || credit.is_draining() {
                return Poll::Ready(Signal::Complete);
            } else if let Some(cursor) = this.cursor.take_if(|_| credit.demand() > 0) {
                let size = credit.demand().clamp(*this.sizes.start(), *this.sizes.end());
                this.fetching.set(Some((this.fetch)(cursor, size)));
            } else {
                return Poll::Pending;
            }
        }
        let next = credit.token().and_then(|token| Some(Signal::Next(this.page.next()?, token)));
        next.map_or(Poll::Pending, Poll::Ready)
    }

    fn poll_cancel(self: Pin<&mut Self>, _: &mut Context<'_>, _: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        this.fetching.set(None);
        *this.page = Default::default();
        Poll::Ready(())
    }

    fn backlog(&self) -> usize {
        self.page.len()
    }
}
