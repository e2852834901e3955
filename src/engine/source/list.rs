use crate::core::sync::Lock;
use crate::engine::lifecycle::cleanup::DroppedReleases;
use crate::operator::prelude::*;
use std::collections::VecDeque;

/// The fluxes of a `concat`. A graceful stop visits them all, if their number is bounded.
pub struct List<It: Iterator> {
    /// Behind a lock, so that a stop can count a list that it has not yet polled.
    fluxes: Lock<Option<Fluxes<It>>>,
    /// After a cancel: the clean-ups of those that were not reached.
    releases: DroppedReleases,
}

struct Fluxes<It: Iterator> {
    rest: It,
    /// Those that a stop has taken early, so that what they have accepted can be counted.
    ahead: VecDeque<It::Item>,
}

impl<It: Iterator> Fluxes<It> {
    /// Says whether their number is bounded.
    fn take_ahead(&mut self) -> bool {
        let is_bounded = self.rest.size_hint().1.is_some();
        if is_bounded {
            self.ahead.extend(self.rest.by_ref().take(4096 - self.ahead.len()));
        }
        is_bounded
    }
}

impl<It: Iterator> List<It> {
    pub fn new(fluxes: It) -> Self {
        let fluxes = Lock::new(Some(Fluxes { rest: fluxes, ahead: VecDeque::new() }));
        Self { fluxes, releases: DroppedReleases::default() }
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
        let Some(fluxes) = self.get_mut().fluxes.get_mut() else {
            return Poll::Ready(Signal::Complete);
        };
        if credit.stage().is_draining()
            && !fluxes.take_ahead()
            && credit.stage() == StopStage::Draining
            && credit.is_draining()
        {
            return Poll::Ready(Signal::Complete);
        }
        let Fluxes { rest, ahead } = fluxes;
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

    /// Drops the list whole, since going through a lazy one would make fluxes that nobody wants.
    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.get_mut();
        if credit.cleanup_waits() {
            return Poll::Pending;
        }
        this.releases.poll(cx, this.fluxes.get_mut().take())
    }

    fn backlog(&self) -> usize {
        // Taken out, since the iterator is user code.
        let Some(mut fluxes) = self.fluxes.lock().take() else { return 0 };
        fluxes.take_ahead();
        let backlog = fluxes.ahead.iter().map(Source::backlog).sum();
        *self.fluxes.lock() = Some(fluxes);
        backlog
    }
}
