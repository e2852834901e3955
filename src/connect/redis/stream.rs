//! Following a stream, and writing to it.

use super::entry::{self, Entry, Id};
use super::intake::Intake;
use super::{BLOCK, Redis};
use crate::{Flux, Source};
use redis::{Cmd, RedisError, RedisResult, ToSingleRedisArg, cmd};
use std::fmt;
use std::sync::Arc;

/// Where in a stream to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the oldest entry.
    Oldest,
    /// With the entries added after the server is first reached, which follows the first demand.
    New,
    /// At the entry after this one.
    After(Id),
}

/// The stream at one key, from [`Redis::stream`].
#[derive(Clone)]
pub struct RedisStream {
    pub(super) redis: Redis,
    pub(super) key: Arc<[u8]>,
}

impl Redis {
    /// The stream at `key`, which need not exist yet.
    pub fn stream(&self, key: impl AsRef<[u8]>) -> RedisStream {
        RedisStream { redis: self.clone(), key: key.as_ref().into() }
    }
}

impl RedisStream {
    /// Every entry from `start` on, once each and in order, across reconnections too. It does not
    /// complete. The `COUNT` of each read is the demand, up to a [batch](Redis::with_batch).
    ///
    /// ```no_run
    /// use creditflow::redis::*;
    /// async fn run(redis: Redis) -> RedisResult<()> {
    ///     let news = redis.stream("news").read(Start::New);
    ///     news.for_each(|entry| async move { println!("{}", entry.id()) }).await
    /// }
    /// ```
    pub fn read(
        &self,
        start: Start,
    ) -> Flux<impl Source<Item = Entry, Error = RedisError> + use<>> {
        let stream = self.for_blocking();
        let pages = Flux::paged(start, 1..=self.redis.batch, move |start, count| {
            let stream = stream.clone();
            async move {
                let (entries, last) = stream.redis.persist(|| stream.page(start, count)).await?;
                Ok((entries, Some(Start::After(last))))
            }
        });
        Flux::from_source(Intake::new(pages, ()))
    }

    /// Adds an entry for each list of fields, and emits its id. This is [`Redis::pipelined`] over
    /// `XADD`, with the same demand and errors.
    ///
    /// ```no_run
    /// use creditflow::{Flux, redis::*};
    /// async fn run(redis: Redis) -> RedisResult<()> {
    ///     let jobs = Flux::iter(0..1000).map(|n| [("n", n)]);
    ///     redis.stream("jobs").append(jobs.fallible()).drain().await
    /// }
    /// ```
    pub fn append<F, K, V, E, S>(
        &self,
        entries: Flux<S>,
    ) -> Flux<impl Source<Item = Id, Error = E> + use<F, K, V, E, S>>
    where
        F: IntoIterator<Item = (K, V)>,
        K: ToSingleRedisArg,
        V: ToSingleRedisArg,
        E: From<RedisError>,
        S: Source<Item = F, Error = E>,
    {
        self.redis.pipelined(entries.map(adder(self.key.clone())))
    }

    pub(super) fn for_blocking(&self) -> Self {
        Self { redis: self.redis.for_blocking(), key: self.key.clone() }
    }

    /// Some entries, and the id to go on from.
    async fn page(&self, start: Start, count: usize) -> RedisResult<(Vec<Entry>, Id)> {
        let link = &self.redis.link;
        let after = match start {
            Start::Oldest => Id::default(),
            Start::After(id) => id,
            // Reading from `$` would skip whatever is added between two reads.
            Start::New => {
                let newest = cmd("XREVRANGE").arg(&*self.key).arg(&["+", "-", "COUNT", "1"]).take();
                let newest = entry::listed(link.query(&newest).await?)?;
                return Ok((Vec::new(), newest.first().map(Entry::id).unwrap_or_default()));
            }
        };
        let read = self.waiting(&mut cmd("XREAD"), count).arg(after).take();
        let entries = entry::read(link.query(&read).await?)?;
        let last = entries.last().map_or(after, Entry::id);
        Ok((entries, last))
    }

    /// Adds the arguments that `XREAD` and `XREADGROUP` share.
    pub(super) fn waiting<'a>(&self, read: &'a mut Cmd, count: usize) -> &'a mut Cmd {
        read.arg("COUNT").arg(count).arg("BLOCK").arg(BLOCK.as_millis() as u64);
        read.arg("STREAMS").arg(&*self.key)
    }
}

fn adder<F, K, V>(key: Arc<[u8]>) -> impl FnMut(F) -> Cmd
where
    F: IntoIterator<Item = (K, V)>,
    K: ToSingleRedisArg,
    V: ToSingleRedisArg,
{
    move |fields| {
        let mut add = cmd("XADD");
        add.arg(&*key).arg("*");
        for (name, value) in fields {
            add.arg(name).arg(value);
        }
        add
    }
}

impl fmt::Debug for RedisStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisStream").field(&String::from_utf8_lossy(&self.key)).finish()
    }
}
