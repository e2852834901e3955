//! One member of a consumer group.

use super::acks::{Acks, Delivery, Ledger};
use super::entry::{self, Id};
use super::intake::{Duties, Intake};
use super::{BLOCK, RedisStream, Start};
use crate::core::positive;
use crate::core::sync::{AtomicBool, Lock, Ordering};
use crate::{Flux, Source, timeout};
use redis::{Cmd, RedisError, RedisResult, Value, cmd};
use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// The settings of one member of a consumer group, from [`RedisStream::consumer`].
#[derive(Clone, Debug)]
#[must_use = "a consumer does nothing until it is opened"]
pub struct Consumer {
    stream: RedisStream,
    group: String,
    name: String,
    start: Start,
    max_unacked: usize,
    claim_after: Duration,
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
        }
    }
}

impl Consumer {
    /// Sets where the group begins if it has to be created, in place of [`Start::Oldest`].
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Sets how many entries may be read and not yet acknowledged, in place of 1,024. At that
    /// bound reading waits, so it must be at least the size of any `chunks` ahead of the `ack`.
    ///
    /// # Panics
    ///
    /// If `max_unacked` is 0.
    #[track_caller]
    pub fn max_unacked(self, max_unacked: usize) -> Self {
        Self { max_unacked: positive("max_unacked", max_unacked), ..self }
    }

    /// Takes over entries that have been pending for `idle`, in place of 60 s. `Duration::MAX`
    /// turns that off.
    ///
    /// A slow worker looks like a dead one, so allow for the time to work through a whole
    /// [batch](super::Redis::with_batch).
    pub fn claim_after(self, idle: Duration) -> Self {
        Self { claim_after: idle, ..self }
    }

    /// This consumer's entries, each delivered at least once, and the means to wait for their
    /// acknowledgements. The flux does not complete unless it is [stopped](Flux::stop_on).
    ///
    /// At the first demand, and after each reconnection, it creates the stream and the group if
    /// they are missing and emits the entries still pending under its name. Then come new entries
    /// and claimed ones. A pending entry that was trimmed away is struck off.
    ///
    /// # Demand
    ///
    /// The `COUNT` of each read is the demand, up to a [batch](super::Redis::with_batch) and to the
    /// room under [`max_unacked`](Self::max_unacked).
    ///
    /// # Cancel safety
    ///
    /// Entries that were read and not acknowledged stay pending. A graceful stop leaves none behind
    /// in the source: it waits up to 250 ms for the read under way, emits what it has, and
    /// completes when the acknowledgements made so far have reached the server.
    pub fn open(self) -> (Flux<impl Source<Item = Delivery, Error = RedisError>>, Acks) {
        let reader = Arc::new(Reader {
            own: self.stream.for_blocking(),
            consumer: self,
            ledger: Arc::default(),
            stage: Lock::new(Stage::Join),
            receiving: AtomicBool::new(false),
        });
        let (acks, duties) = (Acks(reader.ledger.clone()), reader.clone());
        let pages = Flux::paged(true, 1..=reader.own.redis.batch, move |is_first, wanted| {
            if is_first {
                reader.ledger.start(reader.consumer.stream.redis.clone(), reader.on_group("XACK"));
            }
            let reader = reader.clone();
            async move {
                let page = reader.own.redis.persist(|| reader.page(wanted)).await?;
                Ok((page, Some(false)))
            }
        });
        (Flux::from_source(Intake::new(pages, duties)), acks)
    }
}

#[derive(Clone, Copy)]
enum Stage {
    Join,
    /// Going through the pending list, which has been seen up to this id.
    Sweep(Whose, Id),
    /// Reading new entries since this time. One read comes between any two sweeps, so that
    /// entries that keep failing cannot starve the rest.
    Follow(Option<Instant>),
}

#[derive(Clone, Copy)]
enum Whose {
    Own,
    Idle,
}

struct Reader {
    consumer: Consumer,
    /// The stream, on this reader's own connection.
    own: RedisStream,
    ledger: Arc<Ledger>,
    stage: Lock<Stage>,
    receiving: AtomicBool,
}

impl Reader {
    /// Takes one step, which may bring no entries.
    async fn page(&self, wanted: usize) -> RedisResult<Vec<Delivery>> {
        let Consumer { max_unacked, claim_after, .. } = self.consumer;
        // A step that fails leaves `Join` behind: the lost reply may have held entries.
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Join);
        // The wait is cut short so that dropped entries come due even when they fill the bound.
        let room = timeout(BLOCK, self.ledger.room(max_unacked)).await.unwrap_or(Ok(0))?;
        let release = || self.ledger.release_dropped(claim_after);
        // A release is followed by a sweep, so that the room goes to old entries before new ones.
        let sweep = |whose| (Vec::new(), Stage::Sweep(whose, Id::default()));
        let (page, next) = match (stage, wanted.min(room)) {
            (Stage::Join, _) => {
                self.join().await?;
                sweep(Whose::Own)
            }
            (Stage::Sweep(whose, _), 0) if release() => sweep(whose),
            (Stage::Follow(_), 0) if release() => sweep(Whose::Idle),
            (_, 0) => (Vec::new(), stage),
            (Stage::Sweep(whose, after), count) => self.sweep(whose, after, count).await?,
            (Stage::Follow(Some(since)), _) if since.elapsed() > claim_after / 2 => {
                release();
                sweep(Whose::Idle)
            }
            (Stage::Follow(since), count) => {
                (self.follow(count).await?, Stage::Follow(since.or_else(|| Some(Instant::now()))))
            }
        };
        *self.stage.lock() = next;
        Ok(page)
    }

    async fn join(&self) -> RedisResult<()> {
        let mut create = cmd("XGROUP");
        create.arg("CREATE").arg(&*self.own.key).arg(&self.consumer.group);
        match self.consumer.start {
            Start::Oldest => create.arg(Id::default()),
            Start::New => create.arg("$"),
            Start::After(id) => create.arg(id),
        };
        match self.own.redis.link.query::<()>(create.arg("MKSTREAM")).await {
            Err(error) if error.code() != Some("BUSYGROUP") => Err(error),
            _ => Ok(()),
        }
    }

    async fn follow(&self, count: usize) -> RedisResult<Vec<Delivery>> {
        let mut read = cmd("XREADGROUP");
        read.arg("GROUP").arg(&self.consumer.group).arg(&self.consumer.name);
        let reply = self.receive(self.own.waiting(&mut read, count).arg(">")).await?;
        Ok(self.ledger.admit(entry::read(reply)?, |_| 1))
    }

    /// Lists and then claims. `XAUTOCLAIM` gives no delivery counts, and would take again what is
    /// still being worked on here.
    async fn sweep(
        &self,
        whose: Whose,
        after: Id,
        count: usize,
    ) -> RedisResult<(Vec<Delivery>, Stage)> {
        let Consumer { name, claim_after, .. } = &self.consumer;
        let (idle, owner, then) = match whose {
            Whose::Own => (0, Some(name), Stage::Sweep(Whose::Idle, Id::default())),
            Whose::Idle => {
                let idle = i64::try_from(claim_after.as_millis()).unwrap_or(i64::MAX);
                (idle, None, Stage::Follow(None))
            }
        };
        let mut list = self.on_group("XPENDING");
        list.arg("IDLE").arg(idle).arg(format!("({after}")).arg("+").arg(count).arg(owner);
        let pending: Vec<(Id, Value, Value, u64)> = self.own.redis.link.query(&list).await?;
        let next = pending.get(count - 1).map_or(then, |(last, ..)| Stage::Sweep(whose, *last));

        let free = pending.iter().filter(|(id, ..)| !self.ledger.holds(*id));
        let (ids, before): (Vec<_>, HashMap<_, _>) = free.map(|&(id, .., n)| (id, (id, n))).unzip();
        if ids.is_empty() {
            return Ok((Vec::new(), next));
        }
        // The server checks the idle time again, so one of several rivals wins each entry. It also
        // strikes off those that were trimmed.
        let claimed = self.receive(self.on_group("XCLAIM").arg(name).arg(idle).arg(&ids)).await?;
        let deliveries = |id| before.get(&id).map_or(1, |n| n.saturating_add(1));
        Ok((self.ledger.admit(entry::listed(claimed)?, deliveries), next))
    }

    /// Runs a command that makes entries this consumer's.
    async fn receive(&self, command: &Cmd) -> RedisResult<Value> {
        self.receiving.store(true, Ordering::Relaxed);
        let reply = self.own.redis.link.query(command).await;
        self.receiving.store(false, Ordering::Relaxed);
        reply
    }

    fn on_group(&self, name: &str) -> Cmd {
        cmd(name).arg(&*self.own.key).arg(&self.consumer.group).take()
    }
}

impl Duties<RedisError> for Arc<Reader> {
    fn is_receiving(&self) -> bool {
        self.receiving.load(Ordering::Relaxed)
    }

    fn poll_settled(&self, cx: &mut Context<'_>) -> Poll<RedisResult<()>> {
        self.ledger.poll_sent(cx)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.ledger.close();
    }
}
