//! Where a consumer's next entries come from: the stream, or the group's pending list.

use super::consumer::{Consumer, DeadLetter};
use super::entry::{self, Entry, Id};
use super::ledger::{Book, Ledger, SUSPECT_FROM};
use super::link::Expect;
use super::page_size::PageSize;
use super::runtime::within;
use super::stream::Start;
use super::sweep::{Pending, Sweep};
use crate::core::sync::{AtomicBool, Lock, Ordering};
use redis::{Cmd, RedisResult, Value, cmd};
use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long one read waits on the server. A graceful stop or a claim may have to sit it out.
const BLOCK: Duration = Duration::from_millis(250);

/// How long to wait for a suspect to finish before looking for new entries again.
const SUSPECT_WAIT: Duration = Duration::from_millis(20);

/// The three kinds of entry take turns, so that none starves another.
#[derive(Clone, Copy)]
enum Turn {
    Retries,
    Suspects,
    New,
}

#[derive(Clone, Copy)]
struct Plan {
    joined: Instant,
    turn: Turn,
    retries: Sweep,
    suspects: Sweep,
}

pub struct Fetcher {
    /// On this reader's own connection.
    pub consumer: Consumer,
    pub ledger: Arc<Ledger>,
    /// `None` before the group is joined, and after a failure. A new connection joins again too.
    plan: Lock<Option<Plan>>,
    /// The id that [`Consumer::start`] stood for at first.
    origin: OnceLock<Id>,
    size: PageSize,
    receiving: AtomicBool,
}

impl Fetcher {
    pub fn new(consumer: &Consumer) -> Self {
        Self {
            consumer: consumer.separate(),
            ledger: Arc::default(),
            plan: Lock::new(None),
            origin: OnceLock::new(),
            size: PageSize::default(),
            receiving: AtomicBool::new(false),
        }
    }

    /// Whether the step under way may be bringing entries that are already this consumer's.
    pub fn is_receiving(&self) -> bool {
        self.receiving.load(Ordering::Relaxed)
    }

    /// Takes one step, which puts up to `wanted` entries on the ledger's page.
    pub async fn fetch(self: Arc<Self>, wanted: usize) -> RedisResult<()> {
        self.consumer.stream.redis.persist(|| self.step(self.size.count(wanted))).await
    }

    async fn step(&self, count: usize) -> RedisResult<()> {
        // A step that fails leaves no plan behind: the lost reply may have held entries.
        let plan = self.plan.lock().take();
        let opened = self.consumer.stream.redis.link.connection().await?.opened;
        let mut plan = match plan.filter(|plan| plan.joined >= opened) {
            Some(plan) => plan,
            None => self.join().await?,
        };
        let (has_returned, suspect_since) = {
            let mut book = self.ledger.book.lock();
            (std::mem::take(&mut book.has_returned), book.suspect_since())
        };
        if has_returned {
            plan.retries.rewind();
        }
        let (retries, suspects) = (plan.retries.is_due(), plan.suspects.is_due());
        plan.turn = match plan.turn {
            turn if plan.retries.is_urgent() || retries && matches!(turn, Turn::Retries) => {
                self.take_over(&mut plan.retries, count, false).await?;
                Turn::Suspects
            }
            Turn::Retries | Turn::Suspects if suspects && suspect_since.is_none() => {
                self.take_over(&mut plan.suspects, 1, true).await?;
                Turn::New
            }
            _ => {
                // A blocking read would hold up the next suspect, unless this one is slow anyway.
                let is_soon = suspect_since.is_none_or(|since| since.elapsed() < BLOCK);
                let is_sweeping =
                    plan.retries.is_under_way() || is_soon && plan.suspects.is_under_way();
                let read = self.read_new(count, (!is_sweeping).then_some(BLOCK)).await?;
                if read == 0 && is_sweeping && !plan.retries.is_under_way() {
                    self.wait_for_suspect().await;
                }
                Turn::Retries
            }
        };
        *self.plan.lock() = Some(plan);
        Ok(())
    }

    async fn join(&self) -> RedisResult<Plan> {
        let Consumer { stream, group, .. } = &self.consumer;
        let mut create = cmd("XGROUP");
        create
            .arg("CREATE")
            .arg(&*stream.key)
            .arg(group)
            .arg(self.start_id().await?)
            .arg("MKSTREAM");
        match stream.redis.link.query::<()>(&create).await {
            Err(error) if error.code() == Some("BUSYGROUP") => {}
            // These come whether or not the group exists.
            Err(error) if matches!(error.code(), Some("OOM" | "NOPERM")) => {
                let exists =
                    stream.redis.link.query::<()>(&self.consumer.command("XPENDING")).await;
                exists
                    .map_err(|other| if other.code() == Some("NOGROUP") { error } else { other })?;
            }
            created => created?,
        }
        Ok(Plan {
            joined: Instant::now(),
            turn: Turn::Retries,
            retries: Sweep::first(),
            suspects: Sweep::first(),
        })
    }

    /// Where the group begins if it is missing. `$` would skip what came while it was.
    async fn start_id(&self) -> RedisResult<Id> {
        let newest = async || {
            let mut range = cmd("XREVRANGE");
            range.arg(&*self.consumer.stream.key).arg(&["+", "-", "COUNT", "1"]);
            let newest = self.query(&range, 1, None, entry::listed).await?;
            RedisResult::Ok(newest.first().map(Entry::id).unwrap_or_default())
        };
        let origin = match (self.consumer.start, self.origin.get()) {
            (Start::Oldest, _) => Id::default(),
            (Start::After(id), None) => id,
            (Start::New, None) => newest().await?,
            // A stream that ends before the place where this one began is another stream.
            (Start::New, Some(origin)) if newest().await? < *origin => return Ok(Id::default()),
            (_, Some(origin)) => *origin,
        };
        Ok(*self.origin.get_or_init(|| origin))
    }

    async fn read_new(&self, count: usize, block: Option<Duration>) -> RedisResult<usize> {
        let Consumer { stream, group, name, .. } = &self.consumer;
        let mut read = cmd("XREADGROUP");
        stream.read_arguments(read.arg("GROUP").arg(group).arg(name), count, block).arg(">");
        let entries = self.query(&read, count, block, entry::read).await?;
        let count = entries.len();
        self.ledger.admit(entries, |_| 1);
        Ok(count)
    }

    async fn wait_for_suspect(&self) {
        let is_free = |book: &mut Book| book.suspect_since().is_none().then_some(());
        let free = poll_fn(|cx| self.ledger.watch(&self.ledger.reader, cx, is_free));
        within(SUSPECT_WAIT, free).await;
    }

    /// Claims the next suspects, or the next other entries. The latter sweep also finds the
    /// entries that have had all their tries.
    async fn take_over(&self, sweep: &mut Sweep, count: usize, suspects: bool) -> RedisResult<()> {
        let dead_letter = self.consumer.dead_letter.as_ref();
        let is_spent =
            |row: &Pending| dead_letter.is_some_and(|to| row.deliveries >= to.max_deliveries);
        let wants = |row: &Pending| {
            let is_suspect = row.deliveries >= SUSPECT_FROM - 1 && !is_spent(row);
            is_suspect == suspects && !self.ledger.book.lock().held.contains_key(&row.id)
        };
        let found = sweep.step(&self.consumer, count, wants).await?;
        let (spent, live): (Vec<_>, Vec<_>) = found.into_iter().partition(is_spent);
        if let Some(to) = dead_letter {
            for row in spent {
                self.move_to_dead_letters(row, to).await?;
            }
        }
        let Some(idle) = live.iter().map(|row| row.idle).min() else { return Ok(()) };
        let mut claim = self.consumer.claim(idle);
        live.iter().for_each(|row| _ = claim.arg(row.id));
        // The server strikes off those that were trimmed.
        let claimed = self.query(&claim, live.len(), None, entry::listed).await?;
        let before: HashMap<_, _> = live.iter().map(|row| (row.id, row.deliveries)).collect();
        self.ledger.admit(claimed, |id| before.get(&id).map_or(1, |n| n.saturating_add(1)));
        Ok(())
    }

    async fn move_to_dead_letters(&self, row: Pending, to: &DeadLetter) -> RedisResult<()> {
        let redis = &self.consumer.stream.redis;
        // A transaction has no rollback: were the key not a stream, the entry would be lost.
        redis.link.query::<()>(cmd("XLEN").arg(&to.key)).await?;
        let claim =
            self.consumer.claim(row.idle).arg(row.id).arg("RETRYCOUNT").arg(row.deliveries).take();
        let Some(entry) = self.query(&claim, 1, None, entry::listed).await?.pop() else {
            return Ok(());
        };

        let mut add = cmd("XADD").arg(&to.key).arg("*").take();
        entry.fields().for_each(|field| _ = add.arg(field));
        add.arg("source-id").arg(row.id);
        let ack = self.consumer.command("XACK").arg(row.id).take();
        let both = vec![cmd("MULTI"), add, ack, cmd("EXEC")];
        let replies = redis.link.connection().await?.query_all(both, Expect::default()).await?;
        match Value::Array(replies).extract_error() {
            // The entry stays pending, and must not keep the worker from the others.
            Err(error) if error.code() == Some("OOM") => redis.report_retry(&error),
            moved => {
                let (.., (copy, acked)): (Value, Value, Value, (Id, bool)) = entry::decode(moved?)?;
                // This worker stalled after its claim, and another has dealt with the entry.
                if !acked {
                    redis.link.query::<()>(cmd("XDEL").arg(&to.key).arg(copy)).await?;
                }
            }
        }
        Ok(())
    }

    /// Runs a command that brings up to `count` entries.
    async fn query(
        &self,
        command: &Cmd,
        count: usize,
        block: Option<Duration>,
        parse: fn(Value) -> RedisResult<Vec<Entry>>,
    ) -> RedisResult<Vec<Entry>> {
        let connection = self.consumer.stream.redis.link.connection().await?;
        self.receiving.store(true, Ordering::Relaxed);
        let reply =
            connection.query(command, self.size.expect(count, block.unwrap_or_default())).await;
        self.receiving.store(false, Ordering::Relaxed);
        let entries = parse(reply.inspect_err(|error| self.size.learn_from(error))?)?;
        self.size.learn(&entries);
        Ok(entries)
    }
}
