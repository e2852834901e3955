use crate::operator::prelude::*;
use std::collections::VecDeque;

/// The fluxes of a `concat`. A graceful stop visits them all, if their number is bounded.
pub struct List<It: Iterator> {
    rest: It,
    /// Those that a stop has taken early, so that what they have accepted can be counted.
    ahead: VecDeque<It::Item>,
}

impl<It: Iterator> List<It> {
    pub fn new(fluxes: It) -> Self {
        Self { rest: fluxes, ahead: VecDeque::new() }
    }
}

impl<It: Iterator> Unpin for List<It> {}

impl<It: Iterator<Item: Source>> Source for List<It> {
    type Item = It::Item;
    type Error = <It::Item as Source>::Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Self { rest, ahead } = self.get_mut();
        if credit.stage().is_draining() {
            if rest.size_hint().1.is_some() {
                ahead.extend(rest.take(4096 - ahead.len()));
            } else if credit.stage() == StopStage::Draining && credit.is_draining() {
                return Poll::Ready(Signal::Complete);
            }
        }
        match credit.token() {
            Some(token) => {
                let next = ahead.pop_front().or_else(|| rest.next());
                Poll::Ready(next.map_or(Signal::Complete, |flux| Signal::Next(flux, token)))
            }
            None if ahead.is_empty() && rest.size_hint().1 == Some(0) => {
                Poll::Ready(Signal::Complete)
            }
            None => Poll::Pending,
        }
    }

    fn backlog(&self) -> usize {
        self.ahead.iter().map(Source::backlog).sum()
    }
}
