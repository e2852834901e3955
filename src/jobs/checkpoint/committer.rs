//! The two ends of a checkpoint: one hands out tickets, and the other commits.

use super::ledger::Ledger;
use super::ticket::Ticket;
use crate::core::{Error, ErrorKind};
use crate::operator::prelude::*;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

/// Finds an item's partition and position.
pub trait Locate<T> {
    type Key: Hash + Eq + Send + Sync + 'static;
    type Position: Send + 'static;

    fn locate(&mut self, item: &T) -> (Self::Key, Self::Position);
}

pin_project! {
    /// The items that a [`checkpoint`](crate::Flux::checkpoint) gives to its pipeline, each with
    /// its [`Ticket`].
    pub struct Ticketed<S, E, L, K, P> {
        #[pin]
        input: Input<S, E>,
        locate: L,
        ledger: Arc<Ledger<K, P>>,
    }
}

impl<S, E, L, K, P> Ticketed<S, E, L, K, P> {
    pub(super) fn new(source: Option<S>, locate: L, ledger: Arc<Ledger<K, P>>) -> Self {
        Self { input: Input::new(source), locate, ledger }
    }
}

impl<T, E, S, L, K, P> Source for Ticketed<S, E, L, K, P>
where
    S: Source<Item = T, Error = E>,
    L: Locate<T, Key = K, Position = P>,
    K: Hash + Eq + Send + Sync + 'static,
    P: Send + 'static,
{
    type Item = (T, Ticket);
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let ledger = &*this.ledger;
        if credit.is_draining() {
            ledger.close();
        }
        loop {
            let room = ledger.room();
            if room.is_none() {
                // Upstream can be read again, so it is not drained.
                this.input.as_mut().cancel(cx, credit);
            }
            let shown = credit.with_demand(credit.demand().min(room.unwrap_or(0)));
            match this.input.as_mut().forward(cx, shown).into_end() {
                Ok(end) => {
                    ledger.note_read_to_end();
                    return Poll::Ready(end.into());
                }
                Err(Poll::Ready(Signal::Next(item, token))) => {
                    let (key, position) = this.locate.locate(&item);
                    let ticket = Ticket::new(ledger.clone(), ledger.enter(key, position));
                    return Poll::Ready(Signal::Next((item, ticket), token));
                }
                Err(_) => ledger.reader.register(cx.waker()),
            }
            if ledger.room() == room {
                return Poll::Pending;
            }
            ready!(credit.spend(cx));
        }
    }

    forward!(input: poll_cancel, visit_deadlines);
}

impl<S, E, L, K, P> fmt::Debug for Ticketed<S, E, L, K, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticketed").finish_non_exhaustive()
    }
}

pin_project! {
    /// Runs a pipeline, and commits beside it. `next_commit` starts a commit if one is due.
    pub struct Committer<S, E, C, Fut, K, P> {
        #[pin]
        pipeline: Input<S, E>,
        next_commit: C,
        #[pin]
        commit: Option<Fut>,
        commit_error: Option<E>,
        ledger: Arc<Ledger<K, P>>,
    }
}

impl<S, E, C, Fut, K, P> Committer<S, E, C, Fut, K, P>
where
    C: FnMut(&Ledger<K, P>) -> Option<Fut>,
    Fut: Future<Output = Result<(), E>>,
{
    pub fn new(pipeline: Option<S>, next_commit: C, ledger: Arc<Ledger<K, P>>) -> Self {
        let pipeline = Input::new(pipeline);
        Self { pipeline, next_commit, commit: None, commit_error: None, ledger }
    }

    /// Is ready when no commit is running or due.
    fn poll_commits(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.project();
        loop {
            if let Some(commit) = this.commit.as_mut().as_pin_mut() {
                let result = ready!(commit.poll(cx));
                this.commit.set(None);
                if let Err(error) = result {
                    this.commit_error.get_or_insert(error);
                    this.ledger.note_failed_commit();
                    // The pipeline is to hear of the stop.
                    cx.waker().wake_by_ref();
                }
                ready!(credit.spend(cx));
            }
            this.commit.set((this.next_commit)(this.ledger));
            if this.commit.is_none() {
                return Poll::Ready(());
            }
        }
    }
}

impl<U, E, S, C, Fut, K, P> Source for Committer<S, E, C, Fut, K, P>
where
    S: Source<Item = U, Error = E>,
    E: From<Error>,
    C: FnMut(&Ledger<K, P>) -> Option<Fut>,
    Fut: Future<Output = Result<(), E>>,
{
    type Item = U;
    type Error = E;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.as_mut().project();
        this.ledger.committer.register(cx.waker());
        credit.expect_cleanup();
        if credit.stage().is_draining() {
            this.ledger.close();
        }
        // A dropped ticket or a failed commit stops the pipeline gracefully. An error of its own,
        // which may be why the ticket was dropped, then still comes out.
        let stops = !credit.stage().is_draining() && this.ledger.status().has_fault;
        let inner = if stops { credit.at_stage(StopStage::Draining) } else { credit };
        let pulled = this.pipeline.as_mut().pull(cx, inner, Ask::like(credit));
        // Read before the commits, so that the last one covers every ticket that this counts.
        let status = this.ledger.status();
        let committed = self.as_mut().poll_commits(cx, credit);
        if let (Poll::Ready(Some(item)), Some(token)) = (pulled, credit.token()) {
            return Poll::Ready(Signal::Next(item, token));
        }
        if committed.is_pending() {
            if !self.pipeline.is_live() {
                credit.budget().mark(Mark::CleaningUp);
            }
            return Poll::Pending;
        }

        let this = self.project();
        let dropped = status.dropped.filter(|_| status.read_to_end);
        let failed = this.pipeline.has_failed() || this.commit_error.is_some() || dropped.is_some();
        if this.pipeline.is_live() || (status.unsettled > 0 && !failed) {
            return Poll::Pending;
        }
        let own = this.commit_error.take().or_else(|| Some(ticket_dropped(dropped?).into()));
        Poll::Ready(this.pipeline.take_end().and(own.map_or(Ok(()), Err)).into())
    }

    fn poll_cancel(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let cancelled = self.as_mut().project().pipeline.poll_cancel(cx, credit);
        ready!(self.poll_commits(cx, credit));
        cancelled
    }

    forward!(pipeline: backlog, visit_deadlines);
}

fn ticket_dropped(index: u64) -> Error {
    let message = format!(
        "the ticket of item {index} (counted from 0) was dropped without `done`; \
         an item that is filtered out must be `done` too"
    );
    Error::with_kind(ErrorKind::Aborted, message)
}
