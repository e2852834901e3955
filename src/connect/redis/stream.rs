//! A stream, and writing to it.

use super::client::Redis;
use super::entry::Id;
use crate::{Flux, Source};
use redis::{Cmd, RedisError, ToSingleRedisArg, cmd};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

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
    pub(super) skips_gaps: bool,
}

impl Redis {
    /// The stream at `key`, which need not exist yet.
    pub fn stream(&self, key: impl AsRef<[u8]>) -> RedisStream {
        RedisStream { redis: self.clone(), key: key.as_ref().into(), skips_gaps: false }
    }
}

impl RedisStream {
    /// Lets [`read`](Self::read) go on with the oldest entry that is left when others were trimmed
    /// before it read them.
    #[must_use]
    pub fn skip_gaps(self) -> Self {
        Self { skips_gaps: true, ..self }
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

    /// The same stream on a connection of its own.
    pub(super) fn separate(&self) -> Self {
        Self { redis: self.redis.separate(), ..self.clone() }
    }

    /// Adds the arguments that `XREAD` and `XREADGROUP` share.
    pub(super) fn read_arguments<'a>(
        &self,
        read: &'a mut Cmd,
        count: usize,
        block: Option<Duration>,
    ) -> &'a mut Cmd {
        read.arg("COUNT").arg(count).arg(block.map(|block| ("BLOCK", block.as_millis() as u64)));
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
