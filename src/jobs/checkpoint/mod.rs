//! `checkpoint` and its form for partitions.

mod committer;
mod ledger;
mod partitions;
mod ticket;

pub use committer::Ticketed;
pub use partitions::Partitions;
pub use ticket::Ticket;

use crate::flux::prelude::*;
use committer::{Committer, Locate};
use ledger::Ledger;
use std::hash::Hash;
use std::sync::Arc;

/// The error type after a checkpoint around the pipeline `R`.
type Wide<R> = <<R as Source>::Error as Fallible>::Wide;

/// Puts every item in one partition.
#[derive(Debug)]
pub struct Whole<F>(F);

impl<T, P: Send + 'static, F: FnMut(&T) -> P> Locate<T> for Whole<F> {
    type Key = ();
    type Position = P;

    fn locate(&mut self, item: &T) -> ((), P) {
        ((), self.0(item))
    }
}

#[derive(Debug)]
pub struct Partitioned<F>(F);

impl<T, K, P, F: FnMut(&T) -> (K, P)> Locate<T> for Partitioned<F>
where
    K: Hash + Eq + Send + Sync + 'static,
    P: Send + Sync + 'static,
{
    type Key = K;
    type Position = Arc<P>;

    fn locate(&mut self, item: &T) -> (K, Arc<P>) {
        let (key, position) = self.0(item);
        (key, Arc::new(position))
    }
}

/// # Checkpoints
impl<T, E, S: Source<Item = T, Error = E>> Flux<S> {
    /// Runs `pipeline` on the items, and commits a position from which it is safe to resume.
    ///
    /// Each item comes with a [`Ticket`](crate::Ticket), which may be finished in any order.
    /// `commit` gets the position of the last item that has no unfinished one before it, by order
    /// of arrival. One commit runs at a time, and those that fall due meanwhile merge into one. The
    /// last commit comes before the end, also after an error, a stop or a `take` downstream, but
    /// not when the whole chain is dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut commits = Vec::new();
    /// let job = Flux::iter([("a", 20), ("b", 10), ("c", 30)]).checkpoint(
    ///     100,
    ///     |row| row.0,
    ///     |name| { commits.push(name); async { Ok(()) } },
    ///     |rows| rows.map_unordered(3, |((_, t), ticket)| async move { sleep(ms(t)).await; ticket.done() }),
    /// );
    /// assert_eq!(run(job.count()).unwrap(), 3);
    /// assert_eq!(commits, ["b", "c"]);
    /// ```
    ///
    /// # Demand
    ///
    /// At most `max_open` items are out, counted from the oldest unfinished one. So no stage may
    /// hold a ticket until more items come: batch with [`chunks_timeout`](Self::chunks_timeout),
    /// not `chunks`. A completion waits for the tickets that have left the pipeline. A
    /// [stop](Self::stop_on) drops upstream at once, since that can be read again.
    ///
    /// # Errors
    ///
    /// A failed commit or a dropped ticket ([`Aborted`](crate::ErrorKind::Aborted)) stops the
    /// pipeline gracefully, and then fails the flux, unless the pipeline has an error of its own.
    /// So an item that is filtered out must be `done` too, and a `take` belongs outside. A
    /// flux that was cancelled cannot report that its last commit failed.
    ///
    /// # Panics
    ///
    /// If `max_open` is 0.
    #[track_caller]
    pub fn checkpoint<P, F, Fut, R>(
        self,
        max_open: usize,
        position: F,
        commit: impl FnMut(P) -> Fut,
        pipeline: impl FnOnce(Flux<Ticketed<S, E, Whole<F>, (), P>>) -> R,
    ) -> Flux<impl Source<Item = R::Item, Error = Wide<R>>>
    where
        P: Send + 'static,
        F: FnMut(&T) -> P,
        Fut: Future<Output = Result<(), Wide<R>>>,
        R: Source<Error: Fallible>,
    {
        fn next<P, Fut>(
            mut commit: impl FnMut(P) -> Fut,
        ) -> impl FnMut(&Ledger<(), P>) -> Option<Fut> {
            move |ledger| Some(commit(ledger.take_due(Option::take).pop()?.1))
        }
        let ledger = Ledger::new(positive("max_open", max_open));
        let items = self.wrap(|source| Ticketed::new(source, Whole(position), ledger.clone()));
        let window = items.window;
        let pipeline = Flux::new(pipeline(items)).with_window(window).widen();
        pipeline.wrap(|source| Committer::new(source, next(commit), ledger))
    }

    /// [`checkpoint`](Self::checkpoint) with a position for each partition.
    ///
    /// `position` gives an item's partition and its position there. `commit` gets those that have
    /// moved. `max_open` bounds all partitions together, and `partitions` hands one over.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (partitions, mut saved) = (Partitions::new(), std::collections::BTreeMap::new());
    /// let job = Flux::iter([('a', 7), ('b', 3), ('a', 9)]).checkpoint_partitions(
    ///     &partitions,
    ///     100,
    ///     |&(partition, offset)| (partition, offset),
    ///     |moved| { saved.extend(moved); async { Ok(()) } },
    ///     |records| records.map(|(_, ticket)| ticket.done()),
    /// );
    /// assert_eq!(run(job.count()).unwrap(), 3);
    /// assert_eq!(Vec::from_iter(saved), [('a', 9), ('b', 3)]);
    /// assert_eq!(partitions.revoke(&'a'), Some(9));
    /// ```
    ///
    /// # Panics
    ///
    /// If `max_open` is 0.
    #[track_caller]
    pub fn checkpoint_partitions<K, P, F, Fut, R, C, L>(
        self,
        partitions: &Partitions<K, P>,
        max_open: usize,
        position: F,
        commit: C,
        pipeline: L,
    ) -> Flux<impl Source<Item = R::Item, Error = Wide<R>> + use<T, E, S, K, P, F, Fut, R, C, L>>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
        P: Clone + Send + Sync + 'static,
        F: FnMut(&T) -> (K, P),
        C: FnMut(Vec<(K, P)>) -> Fut,
        Fut: Future<Output = Result<(), Wide<R>>>,
        L: FnOnce(Flux<Ticketed<S, E, Partitioned<F>, K, Arc<P>>>) -> R,
        R: Source<Error: Fallible>,
    {
        fn next<K: Clone, P: Clone, Fut>(
            mut commit: impl FnMut(Vec<(K, P)>) -> Fut,
        ) -> impl FnMut(&Ledger<K, Arc<P>>) -> Option<Fut> {
            move |ledger| {
                let due = ledger.take_due(|safe| safe.clone());
                let owned = |(key, at)| (Arc::unwrap_or_clone(key), Arc::unwrap_or_clone(at));
                (!due.is_empty()).then(|| commit(due.into_iter().map(owned).collect()))
            }
        }
        let ledger = Ledger::new(positive("max_open", max_open));
        partitions.attach(ledger.clone());
        let items =
            self.wrap(|source| Ticketed::new(source, Partitioned(position), ledger.clone()));
        let window = items.window;
        let pipeline = Flux::new(pipeline(items)).with_window(window).widen();
        pipeline.wrap(|source| Committer::new(source, next(commit), ledger))
    }
}
