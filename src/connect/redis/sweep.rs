//! A walk through the group's pending list, in search of entries to take over.

use super::consumer::Consumer;
use super::entry::Id;
use redis::{RedisResult, Value};
use std::time::{Duration, Instant};

/// The longest pause between two walks. Entries that were handed back wait for the next one.
const PAUSE: Duration = Duration::from_secs(1);

/// Longer than any entry is really idle, and shorter than one that was handed back seems to be.
const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// A row of `XPENDING`.
#[derive(Clone, Copy)]
pub struct Pending {
    pub id: Id,
    /// The idle time, in milliseconds, that the entry must still have when it is claimed. The
    /// server checks it, so one of several rivals wins.
    pub idle: u64,
    pub deliveries: u64,
}

/// What a walk looks for. Each leads to the next, and the last is repeated.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// What was left under this consumer's name.
    Own,
    HandedBack,
    Expired,
}

#[derive(Clone, Copy)]
pub struct Sweep {
    target: Target,
    /// When the walk begins or began.
    due: Instant,
    after: Id,
    /// Whether the last step found all it wanted, so that a short list is likely to do.
    is_dense: bool,
}

impl Sweep {
    pub fn first() -> Self {
        Self::new(Target::Own, Duration::ZERO)
    }

    fn new(target: Target, pause: Duration) -> Self {
        Self { target, due: Instant::now() + pause, after: Id::default(), is_dense: false }
    }

    /// Goes back for the entries that this consumer has just handed back.
    pub fn rewind(&mut self) {
        match self.target {
            Target::Own => self.after = Id::default(),
            _ => *self = Self::new(Target::HandedBack, Duration::ZERO),
        }
    }

    /// Whether it goes ahead of new entries, so that they keep their order.
    pub fn is_urgent(&self) -> bool {
        self.target != Target::Expired
    }

    pub fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }

    /// Whether the walk has begun and has more to see.
    pub fn is_under_way(&self) -> bool {
        self.after != Id::default()
    }

    /// Lists up to `count` entries that `wants`, and moves past them. `XAUTOCLAIM` would not do:
    /// it gives no delivery counts, and cannot choose by them.
    pub async fn step(
        &mut self,
        consumer: &Consumer,
        count: usize,
        wants: impl Fn(&Pending) -> bool,
    ) -> RedisResult<Vec<Pending>> {
        let (redis, expired) = (&consumer.stream.redis, consumer.claim_after.min(NEVER));
        // What has failed since the walk began is not left over. The margin is for rounding.
        let left_over = self.due.elapsed().saturating_sub(Duration::from_millis(5));
        let idle = match self.target {
            Target::Own => left_over.min(expired),
            Target::HandedBack => NEVER,
            Target::Expired => expired,
        };
        let rows = if self.is_dense { count } else { redis.batch };
        let mut list = consumer.command("XPENDING");
        list.arg("IDLE").arg(idle.as_millis() as u64).arg(format!("({}", self.after)).arg("+");
        list.arg(rows).arg((self.target == Target::Own).then_some(&consumer.name));
        let listed: Vec<(Id, Value, u64, u64)> = redis.link.query(&list).await?;

        let pending = listed.iter().map(|&(id, _, idle, deliveries)| Pending {
            id,
            idle: idle.min(expired.as_millis() as u64),
            deliveries,
        });
        let found: Vec<_> = pending.filter(wants).take(count).collect();
        self.is_dense = found.len() == count;
        let last_found = found.get(count - 1).map(|last| last.id);
        *self = match (last_found.or(listed.get(rows - 1).map(|row| row.0)), self.target) {
            (Some(after), _) => Self { after, ..*self },
            (None, Target::Own) => Self::new(Target::HandedBack, Duration::ZERO),
            (None, Target::HandedBack) => Self::new(Target::Expired, Duration::ZERO),
            (None, Target::Expired) => Self::new(Target::Expired, PAUSE.min(expired / 2)),
        };
        Ok(found)
    }
}
