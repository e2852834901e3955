//! Single commands, pipelines and key scans.

use super::client::Redis;
use super::entry::decode;
use super::link::{Expect, words};
use crate::{Flux, Mono, Source};
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult, Value, cmd};

impl Redis {
    /// Sends `command` at the first demand. A nil reply is an empty mono.
    ///
    /// ```no_run
    /// use creditflow::redis::*;
    /// async fn run(redis: Redis) -> RedisResult<()> {
    ///     redis.command::<()>(cmd("SET").arg("answer").arg(42)).await?;
    ///     assert_eq!(redis.command(cmd("GET").arg("answer")).await?, Some(42));
    ///     Ok(())
    /// }
    /// ```
    ///
    /// A command that blocks, such as `BLPOP`, holds up every clone of this `Redis`. Give it a
    /// `Redis` of its own.
    ///
    /// # Errors
    ///
    /// A lost connection is an error, because the command may have run. The next command
    /// reconnects, so wrap one that is safe to repeat in [`Mono::retry`].
    ///
    /// A command that would change the shared connection, such as `SELECT`, `MULTI` or `SUBSCRIBE`,
    /// is refused. Name the database in the URL, and use a script in place of a transaction.
    pub fn command<T: FromRedisValue>(
        &self,
        command: &Cmd,
    ) -> Mono<impl Source<Item = T, Error = RedisError> + use<T>> {
        let (redis, command) = (self.clone(), command.clone());
        let reply =
            async move { redis.query::<Option<T>>(&shareable::<RedisError>(command)?).await };
        Mono::from_try_future(reply).filter_map(|reply| reply)
    }

    /// Sends `commands` in order and emits their replies. Those that are ready together travel
    /// together, up to a [batch](Self::with_batch), and none waits for a batch to fill.
    ///
    /// ```no_run
    /// use creditflow::{Flux, redis::*};
    /// async fn run(redis: Redis) -> RedisResult<()> {
    ///     let visits = Flux::iter(0..3).map(|_| cmd("INCR").arg("visits").take());
    ///     let counts: Vec<u64> = redis.pipelined::<u64, _, _>(visits.fallible::<RedisError>()).collect().await?;
    ///     assert_eq!(counts, [1, 2, 3]);
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Demand
    ///
    /// Any demand lets a whole batch be sent. To limit what is written, put `take` on `commands`.
    ///
    /// # Errors
    ///
    /// A refused command fails the flux after the replies before it; the rest of its batch has
    /// still run. After a lost connection any part of the batch may have run, and none is sent again.
    pub fn pipelined<T, E, S>(
        &self,
        commands: Flux<S>,
    ) -> Flux<impl Source<Item = T, Error = E> + use<T, E, S>>
    where
        T: FromRedisValue,
        E: From<RedisError>,
        S: Source<Item = Cmd, Error = E>,
    {
        commands
            .try_map(shareable)
            .ready_chunks(self.batch)
            .try_then(sender(self.clone()))
            .flat_map_iter(std::convert::identity)
            .try_map(reply)
    }

    /// The keys that match the glob `pattern`, with the demand as the `COUNT` of each `SCAN`. As
    /// with `SCAN` itself, a key may come twice.
    ///
    /// ```no_run
    /// use creditflow::redis::*;
    /// async fn run(redis: Redis) -> RedisResult<()> {
    ///     let some: Vec<String> = redis.scan::<String>("user:*").take(10).collect().await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// A lost connection is an error: a cursor means nothing to a restarted server.
    pub fn scan<K: FromRedisValue>(
        &self,
        pattern: &str,
    ) -> Flux<impl Source<Item = K, Error = RedisError> + use<K>> {
        let (redis, batch, pattern) = (self.clone(), self.batch, pattern.to_owned());
        let keys = Flux::paged((0_u64, 0_usize), 1..=batch, move |(cursor, missed), wanted| {
            // The pattern is a filter, so the count grows by what it has dropped.
            let count = wanted.saturating_add(missed).min(batch);
            let scan =
                cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(count).take();
            let redis = redis.clone();
            async move {
                let (next, keys): (u64, Vec<Value>) = redis.query(&scan).await?;
                let missed = missed.saturating_add(count.saturating_sub(keys.len()));
                Ok((keys, (next != 0).then_some((next, missed))))
            }
        });
        keys.try_map(decode)
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.link.query(command).await.inspect(|_| self.mark_served())
    }
}

/// The commands that change what later commands on a connection mean, or which replies they get.
#[rustfmt::skip]
const STATEFUL: &[&[&str]] = &[
    &["SELECT"], &["AUTH"], &["HELLO", "2"], &["HELLO", "3"], &["RESET"], &["QUIT"],
    &["MULTI"], &["EXEC"], &["DISCARD"], &["WATCH"], &["UNWATCH"],
    &["SUBSCRIBE"], &["PSUBSCRIBE"], &["SSUBSCRIBE"],
    &["UNSUBSCRIBE"], &["PUNSUBSCRIBE"], &["SUNSUBSCRIBE"],
    &["MONITOR"], &["SYNC"], &["PSYNC"], &["REPLCONF"], &["CLIENT", "REPLY"], &["SCRIPT", "DEBUG"],
];

fn shareable<E: From<RedisError>>(command: Cmd) -> Result<Cmd, E> {
    let starts_with = |start: &[&str]| {
        let mut words = words(&command);
        start
            .iter()
            .all(|name| words.next().is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes())))
    };
    let refusal = match STATEFUL.iter().find(|start| starts_with(start)) {
        Some(start) => format!("{} would change a connection that others share", start.join(" ")),
        // The server sends no reply to it, so every later reply would go to the wrong caller.
        None if command.args_iter().len() == 0 => "it is empty".to_owned(),
        None => return Ok(command),
    };
    Err(RedisError::from((ErrorKind::Client, "the command was not sent", refusal)).into())
}

type Sending<E> = futures_util::future::BoxFuture<'static, Result<Vec<Value>, E>>;

fn sender<E: From<RedisError>>(redis: Redis) -> impl FnMut(Vec<Cmd>) -> Sending<E> {
    move |commands| {
        let redis = redis.clone();
        Box::pin(async move {
            let replies =
                redis.link.connection().await?.query_all(commands, Expect::default()).await?;
            redis.mark_served();
            Ok(replies)
        })
    }
}

fn reply<T: FromRedisValue, E: From<RedisError>>(value: Value) -> Result<T, E> {
    Ok(decode(value.extract_error()?)?)
}
