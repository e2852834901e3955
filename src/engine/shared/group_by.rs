//! Sorts items into a queue for each key, and opens a group on each queue.

use crate::core::shrink::Shrink;
use crate::core::sync::Lock;
use crate::core::{Error, ErrorKind};
use crate::operator::prelude::*;
use crate::queue::fanout::{Claim, Lender, Overflow, QueueSender, Reader, Refusal};
use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// What the groups tell the router, from whichever task they run on.
pub struct Inbox<T> {
    /// The numbers of the groups whose pipeline has ended.
    ended: Lock<Vec<u64>>,
    lender: Arc<Lender<T>>,
    /// Upstream has failed, so the errors of the pipelines are only echoes of that.
    has_failed: AtomicBool,
}

struct Group<T> {
    queue: QueueSender<T>,
    number: u64,
    has_pipeline: bool,
    /// The reader once the pipeline has dropped it, with what it has not read.
    returned: Option<Reader<T>>,
    /// How many items had been read when this pipeline was opened.
    read_before: u64,
}

pin_project! {
    /// Emits each key whose group opens, with its reader.
    ///
    /// It ends after the last pipeline. An error goes to every queue first, so that the groups can
    /// work off their backlogs before it is raised.
    pub struct Router<S, T, E, K, F> {
        #[pin]
        input: Input<S, E>,
        key_of: F,
        groups: Groups<K, T>,
        // The item that has no place yet, with its place in line if its group is full.
        blocked: Option<(K, T, Option<Claim<T>>)>,
        max_groups: usize,
        window: usize,
        failure: Option<E>,
        is_closed: bool,
    }
}

struct Groups<K, T> {
    by_key: HashMap<K, Group<T>>,
    keys: HashMap<u64, K>,
    opened: u64,
    /// Keys whose next group is due, as the last left items unread.
    reopening: VecDeque<K>,
    pipelines: usize,
    /// The group that last kept a new key waiting.
    busy: Option<u64>,
    inbox: Arc<Inbox<T>>,
}

impl<K: Hash + Eq + Clone, T> Groups<K, T> {
    /// Frees the places of the groups that have ended, or lines them up to open again.
    fn read_inbox(&mut self, credit: Credit<'_>) {
        let ended = std::mem::take(&mut *self.inbox.ended.lock());
        let returned = self
            .inbox
            .lender
            .take_returned()
            .into_iter()
            .map(|(number, reader)| (number, Some(reader)));
        for (number, reader) in returned.chain(ended.into_iter().map(|number| (number, None))) {
            self.pipelines -= usize::from(reader.is_none());
            let Some(key) = self.keys.get(&number) else { continue };
            let Some(group) = self.by_key.get_mut(key) else { continue };
            match reader {
                None => group.has_pipeline = false,
                reader => group.returned = reader,
            }
            let Some(reader) = group.returned.as_mut().filter(|_| !group.has_pipeline) else {
                continue;
            };
            // Or a pipeline that reads nothing would be opened for ever.
            if reader.taken() == group.read_before {
                credit.report_dropped(reader.discard_one().into());
            }
            if reader.backlog() > 0 {
                self.reopening.push_back(key.clone());
            } else {
                self.by_key.remove(key);
                self.keys.remove(&number);
                self.by_key.shrink_after_burst();
                self.keys.shrink_after_burst();
            }
        }
    }

    fn insert(&mut self, key: K, item: T, window: usize) {
        let (queue, reader) = QueueSender::pair(window, Overflow::Wait);
        let _has_room = queue.0.send(item, false);
        self.opened += 1;
        let group = Group {
            queue,
            number: self.opened,
            has_pipeline: false,
            returned: Some(reader),
            read_before: 0,
        };
        self.keys.insert(self.opened, key.clone());
        self.by_key.insert(key.clone(), group);
        self.reopening.push_back(key);
    }

    fn open_next(&mut self) -> Option<Opened<K, T>> {
        let key = self.reopening.pop_front()?;
        let group = self.by_key.get_mut(&key)?;
        let reader = group.returned.take()?;
        (group.has_pipeline, group.read_before) = (true, reader.taken());
        self.pipelines += 1;
        let reader = reader.lent_by(self.inbox.lender.clone(), group.number);
        Some((key, reader, GroupGuard { number: group.number, inbox: self.inbox.clone() }))
    }

    /// Whether a group may yet end without another item, and so free its place.
    fn any_may_end(&mut self) -> bool {
        let may_end = |group: &&Group<T>| group.has_pipeline && !group.queue.0.is_awaited();
        let last = self.busy.and_then(|number| self.by_key.get(self.keys.get(&number)?));
        self.busy = last
            .filter(may_end)
            .or_else(|| self.by_key.values().find(may_end))
            .map(|group| group.number);
        self.busy.is_some()
    }
}

pub type Opened<K, T> = (K, Reader<T>, GroupGuard<T>);

/// Tells the router when a group's pipeline is gone.
pub struct GroupGuard<T> {
    number: u64,
    inbox: Arc<Inbox<T>>,
}

impl<T> Drop for GroupGuard<T> {
    fn drop(&mut self) {
        self.inbox.ended.lock().push(self.number);
        self.inbox.lender.changed.notify();
    }
}

impl<S, T, E, K, F> Router<S, T, E, K, F> {
    pub fn new(source: Option<S>, max_groups: usize, window: usize, key_of: F) -> Self {
        let inbox = Arc::new(Inbox {
            ended: Lock::default(),
            lender: Lender::new(),
            has_failed: AtomicBool::new(false),
        });
        let (by_key, keys, reopening) = Default::default();
        let groups = Groups { by_key, keys, opened: 0, reopening, pipelines: 0, busy: None, inbox };
        let (input, failure) = (Input::new(source), None);
        Self { input, key_of, groups, blocked: None, max_groups, window, failure, is_closed: false }
    }
}

impl<S, T, E, K, F> Router<S, T, E, K, F>
where
    S: Source<Item = T, Error = E>,
    E: From<Error> + 'static,
    K: Hash + Eq + Clone,
{
    /// Puts the blocked item into its queue. Is `Pending` if that must wait.
    fn place(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        let Some((key, item, claim)) = this.blocked.take() else { return Poll::Ready(()) };
        let Some(group) = this.groups.by_key.get(&key) else {
            if this.groups.by_key.len() < *this.max_groups {
                this.groups.insert(key, item, *this.window);
                return Poll::Ready(());
            }
            this.groups.inbox.lender.went_idle.register(cx.waker());
            if !this.groups.reopening.is_empty() || this.groups.any_may_end() {
                *this.blocked = Some((key, item, None));
                return Poll::Pending;
            }
            let message =
                format!("group_by met more keys at once than `max_groups` ({})", this.max_groups);
            this.input.fail(cx, credit, Error::with_kind(ErrorKind::Overflow, message).into());
            return Poll::Ready(());
        };
        let mut claim = claim.filter(|claim| Arc::ptr_eq(claim.fanout(), &group.queue.0));
        if claim.as_mut().is_some_and(|claim| claim.poll(cx, 1).is_pending()) {
            *this.blocked = Some((key, item, claim));
            return Poll::Pending;
        }
        match group.queue.0.send(item, claim.as_mut().is_some_and(Claim::use_slot)) {
            Ok(()) => Poll::Ready(()),
            Err((item, Refusal::Full)) => {
                *this.blocked = Some((key, item, Some(Claim::new(group.queue.0.clone()))));
                Poll::Ready(())
            }
            // A graceful stop inside the pipeline has shut the queue, so the item opens the next group.
            Err((item, _)) => {
                *this.blocked = Some((key, item, None));
                Poll::Pending
            }
        }
    }

    fn close_queues(self: Pin<&mut Self>) {
        let this = self.project();
        let failure = this.input.take_end().err();
        // A group's error type is `Error`, and the real one can go to only one place.
        let echo =
            failure.as_ref().map(|error| match (error as &dyn Any).downcast_ref::<Error>() {
                Some(error) => error.clone(),
                None => Error::aborted("the input of `group_by` failed"),
            });
        this.groups.inbox.has_failed.store(failure.is_some(), Ordering::Relaxed);
        (*this.failure, *this.is_closed) = (failure, true);
        this.groups
            .by_key
            .values()
            .for_each(|group| group.queue.close(echo.clone().map_or(Ok(()), Err)));
    }
}

impl<S, T, E, K, F> Source for Router<S, T, E, K, F>
where
    S: Source<Item = T, Error = E>,
    E: From<Error> + 'static,
    K: Hash + Eq + Clone,
    F: FnMut(&T) -> K,
{
    type Item = Opened<K, T>;
    type Error = E;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let groups = self.as_mut().project().groups;
        groups.inbox.lender.changed.register(cx.waker());
        groups.read_inbox(credit);
        loop {
            let placed = self.as_mut().place(cx, credit);
            let mut this = self.as_mut().project();
            if let Some(token) = credit.token()
                && let Some(opened) = this.groups.open_next()
            {
                return Poll::Ready(Signal::Next(opened, token));
            }
            if placed.is_pending() {
                this.input.poll_closed(cx, credit, credit.demand());
                return Poll::Pending;
            }
            if this.blocked.is_none() {
                let Some(item) = ready!(this.input.as_mut().pull(cx, credit, Ask::like(credit)))
                else {
                    break;
                };
                *this.blocked = Some(((this.key_of)(&item), item, None));
                ready!(credit.spend(cx));
            }
        }
        if !self.is_closed {
            self.as_mut().close_queues();
        }
        if self.groups.pipelines > 0 || !self.groups.reopening.is_empty() {
            return Poll::Pending;
        }
        Poll::Ready(self.project().failure.take().map_or(Signal::Complete, Signal::Error))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.blocked = None;
        this.groups.by_key.clear();
        drop(this.groups.inbox.lender.take_returned());
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        // Counted here and not by each group, which may be behind a task hop.
        let unread: usize = self.groups.by_key.values().map(|group| group.queue.0.lag()).sum();
        usize::from(self.blocked.is_some()) + unread + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}

pin_project! {
    /// A group's pipeline. Once upstream has failed, its own error is not news.
    pub struct Pipeline<I, T> {
        #[pin]
        source: I,
        guard: GroupGuard<T>,
    }
}

impl<I, T> Pipeline<I, T> {
    pub fn new(source: I, guard: GroupGuard<T>) -> Self {
        Self { source, guard }
    }
}

impl<I: Source, T> Source for Pipeline<I, T> {
    type Item = I::Item;
    type Error = I::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        this.source.poll_signal(cx, credit).map(|signal| match signal {
            Signal::Error(_) if this.guard.inbox.has_failed.load(Ordering::Relaxed) => {
                Signal::Complete
            }
            signal => signal,
        })
    }

    forward!(source: poll_cancel, backlog);
}
