use crate::core::{Error, ErrorKind};
use crate::operator::prelude::*;
use crate::queue::fanout::{Claim, Overflow, QueueSender, Reader, Refusal};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

pin_project! {
    /// Sorts items into a queue per key, and emits each new key with its queue.
    ///
    /// It always completes. An error goes to every queue and into `failure`, so that the groups can
    /// work off their backlogs before it is raised.
    pub struct Route<S, T, K, F> {
        #[pin]
        input: Input<S, Error>,
        key_of: F,
        groups: HashMap<K, QueueSender<T>>,
        // The item whose group is full.
        blocked: Option<(Claim<T>, T)>,
        max_groups: usize,
        window: usize,
        failure: Arc<OnceLock<Error>>,
    }
}

impl<S, T, K, F> Route<S, T, K, F> {
    pub fn new(source: Option<S>, max_groups: usize, window: usize, key_of: F) -> Self {
        let (input, groups, failure) = (Input::new(source), HashMap::new(), Arc::default());
        Self { input, key_of, groups, blocked: None, max_groups, window, failure }
    }

    pub fn failure(&self) -> Arc<OnceLock<Error>> {
        self.failure.clone()
    }
}

impl<S, T, K, F> Source for Route<S, T, K, F>
where
    S: Source<Item = T, Error = Error>,
    K: Hash + Eq + Clone,
    F: FnMut(&T) -> K,
{
    type Item = (K, Reader<T>);
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        loop {
            if let Some((mut claim, item)) = this.blocked.take() {
                if claim.poll(cx, 1).is_pending() {
                    *this.blocked = Some((claim, item));
                    this.input.poll_closed(cx, credit, credit.demand());
                    return Poll::Pending;
                }
                let reserved = claim.use_slot();
                let _unwanted = claim.fanout().send(item, reserved);
            }
            let pulled = ready!(this.input.as_mut().pull(cx, credit, Ask::like(credit)));
            let Some((item, token)) = pulled.zip(credit.token()) else { break };
            let key = (this.key_of)(&item);
            if let Some(group) = this.groups.get(&key) {
                // A group whose pipeline has ended refuses too, and so its items are passed over.
                if let Err((item, Refusal::Full)) = group.0.send(item, false) {
                    *this.blocked = Some((Claim::new(group.0.clone()), item));
                }
            } else if this.groups.len() < *this.max_groups {
                let (group, reader) = QueueSender::pair(*this.window, Overflow::Wait);
                let _has_room = group.0.send(item, false);
                this.groups.insert(key.clone(), group);
                return Poll::Ready(Signal::Next((key, reader), token));
            } else {
                let message =
                    format!("group_by met more keys than `max_groups` ({})", this.max_groups);
                this.input.as_mut().fail(Error::with_kind(ErrorKind::Overflow, message));
            }
            ready!(credit.spend(cx));
        }
        let end = this.input.finish().map_err(|error| this.failure.get_or_init(|| error));
        this.groups.drain().for_each(|(_, group)| group.close(end.map_err(Error::clone)));
        Poll::Ready(Signal::Complete)
    }

    fn backlog(&self) -> usize {
        usize::from(self.blocked.is_some()) + self.input.backlog()
    }
}
