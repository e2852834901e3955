use crate::core::sync::Lock;
use crate::engine::lifecycle::cleanup::DroppedReleases;
use crate::operator::prelude::*;
use futures_util::future::Either;
use std::collections::VecDeque;

/// Under a stop, this many later fluxes get each poll. Polling them all would be quadratic.
const KEPT_RUNNING: usize = 64;

/// The fluxes of a `concat`. A graceful stop visits them all, if their number is bounded.
pub struct List<It: Iterator, E> {
    /// Behind a lock, so that a stop can count a list that it has not yet polled.
    fluxes: Lock<Option<Fluxes<It, E>>>,
    /// After a cancel: the clean-ups of those that were not reached.
    releases: DroppedReleases,
}

/// A flux that is polled before its turn must stay where it is.
type Early<I, E> = Pin<Box<Input<I, E>>>;

struct Fluxes<It: Iterator, E> {
    rest: It,
    /// Those that a stop has taken early, so that what they have accepted can be counted.
    ahead: VecDeque<Early<It::Item, E>>,
    /// How many of those have been told of the stop.
    told: usize,
}

impl<It: Iterator, E> Fluxes<It, E> {
    /// Says whether their number is bounded.
    fn take_ahead(&mut self) -> bool {
        let is_bounded = self.rest.size_hint().1.is_some();
        if is_bounded {
            let more = self.rest.by_ref().take(4096 - self.ahead.len());
            self.ahead.extend(more.map(|flux| Box::pin(Input::new(Some(flux)))));
        }
        is_bounded
    }
}

impl<It: Iterator, E> List<It, E> {
    pub fn new(fluxes: It) -> Self {
        let fluxes = Lock::new(Some(Fluxes { rest: fluxes, ahead: VecDeque::new(), told: 0 }));
        Self { fluxes, releases: DroppedReleases::default() }
    }
}

impl<It: Iterator, E> Unpin for List<It, E> {}

impl<It: Iterator<Item: Source<Error = E>>, E> Source for List<It, E> {
    type Item = Either<It::Item, Early<It::Item, E>>;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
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
        let Fluxes { rest, ahead, told } = fluxes;
        // Each is polled once, so that its channels accept nothing more, and the next few each time,
        // as that may have begun a clean-up. One that accepts nothing may yet be needed.
        for index in (0..KEPT_RUNNING.min(*told)).chain(*told..ahead.len()) {
            if !ahead[index].accepts_nothing() {
                ahead[index].as_mut().poll_closed(cx, credit, 0);
            }
        }
        *told = ahead.len();
        match credit.token() {
            Some(token) => {
                *told = told.saturating_sub(1);
                let next =
                    ahead.pop_front().map(Either::Right).or_else(|| rest.next().map(Either::Left));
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
