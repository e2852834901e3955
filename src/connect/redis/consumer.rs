//! The settings of one member of a consumer group.

use super::stream::{RedisStream, Start};
use crate::core::positive;
use redis::{Cmd, cmd};
use std::time::Duration;

/// The settings of one member of a consumer group, from [`RedisStream::consumer`].
#[derive(Clone, Debug)]
#[must_use = "a consumer does nothing until it is opened"]
pub struct Consumer {
    pub(super) stream: RedisStream,
    pub(super) group: String,
    pub(super) name: String,
    pub(super) start: Start,
    pub(super) max_unacked: usize,
    pub(super) claim_after: Duration,
    pub(super) renew_for: Duration,
    pub(super) dead_letter: Option<DeadLetter>,
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub key: Vec<u8>,
    pub max_deliveries: u64,
}

impl RedisStream {
    /// The member `name` of `group`. Each running consumer needs a name of its own. One that keeps
    /// its name across a restart gets its unfinished entries back at once.
    pub fn consumer(&self, group: impl Into<String>, name: impl Into<String>) -> Consumer {
        Consumer {
            stream: self.clone(),
            group: group.into(),
            name: name.into(),
            start: Start::Oldest,
            max_unacked: 1024,
            claim_after: Duration::from_secs(60),
            renew_for: Duration::from_secs(60 * 60),
            dead_letter: None,
        }
    }
}

impl Consumer {
    /// Sets where the group begins if it has to be created, in place of [`Start::Oldest`].
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Sets how many entries this consumer may hold without an acknowledgement, in place of 1,024.
    /// At that bound reading waits, so it must be at least the size of any `chunks` ahead of the
    /// `ack`. An entry whose [`Delivery`](super::Delivery) was dropped does not count.
    ///
    /// # Panics
    ///
    /// If `max_unacked` is 0.
    #[track_caller]
    pub fn max_unacked(self, max_unacked: usize) -> Self {
        Self { max_unacked: positive("max_unacked", max_unacked), ..self }
    }

    /// Takes over entries whose lease has not been renewed for `idle`, in place of 60 s: those of
    /// a dead worker, and those that failed. `Duration::MAX` turns that off. Leases are renewed
    /// several times within `idle`, so give all members of a group the same value.
    pub fn claim_after(self, idle: Duration) -> Self {
        Self { claim_after: idle, ..self }
    }

    /// Sets how long the lease of one entry is renewed, in place of an hour. After that its job
    /// counts as hung, and the entry is delivered again.
    pub fn renew_for(self, limit: Duration) -> Self {
        Self { renew_for: limit, ..self }
    }

    /// Gives up on an entry after `max_deliveries` tries. In one transaction its fields are added
    /// to the stream at `key`, followed by its id as `source-id`, and it is acknowledged. Unless
    /// this is set, an entry is tried for ever.
    ///
    /// Allow at least 3 tries: the first two may fail because another entry crashed the worker.
    ///
    /// # Panics
    ///
    /// If `max_deliveries` is 0, or `key` is the stream that is being consumed.
    #[track_caller]
    pub fn dead_letter(self, key: impl AsRef<[u8]>, max_deliveries: u64) -> Self {
        let key = key.as_ref().to_vec();
        assert!(max_deliveries > 0, "`max_deliveries` must be at least 1");
        assert!(*key != *self.stream.key, "`key` must not be the stream that is being consumed");
        Self { dead_letter: Some(DeadLetter { key, max_deliveries }), ..self }
    }

    /// The same consumer on a connection of its own.
    pub(super) fn separate(&self) -> Self {
        Self { stream: self.stream.separate(), ..self.clone() }
    }

    /// The start of a command on this group.
    pub(super) fn command(&self, name: &str) -> Cmd {
        cmd(name).arg(&*self.stream.key).arg(&self.group).take()
    }

    /// The start of an `XCLAIM` of entries that have been idle for at least `idle` milliseconds.
    pub(super) fn claim(&self, idle: u64) -> Cmd {
        self.command("XCLAIM").arg(&self.name).arg(idle).take()
    }
}
