//! One connection, made on demand and replaced when it is lost.

use super::entry::decode;
use super::errors::{Remedy, remedy};
use super::runtime::{self, within};
use crate::core::sync::Lock;
use futures_util::future::{BoxFuture, FutureExt, Shared, WeakShared, maybe_done};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Arg, AsyncConnectionConfig, Client, Cmd, ErrorKind, FromRedisValue, InfoDict};
use redis::{Pipeline, RedisError, RedisResult, Value, cmd};
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

/// A transfer gets one more timeout for each time that it has this many bytes.
pub const BYTES_PER_TIMEOUT: usize = 1 << 20;

/// A connection that has been quiet for this long is checked before use. The server may have
/// closed it, and once a command has been handed over nobody can tell whether it ran.
const CHECK_AFTER: Duration = Duration::from_millis(10);

/// The same for callers who retry, to whom the check only spares an error. A server's idle timeout
/// is at least a second.
const CHECK_BEFORE_RETRYING_AFTER: Duration = Duration::from_millis(900);

/// The commands of a batch that are answered together, so that a long reply shows progress.
const PART: usize = 16;

type Attempt = BoxFuture<'static, RedisResult<Arc<Connection>>>;

pub struct Link {
    pub client: Client,
    timeout: Duration,
    check_after: Duration,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<Connection>>,
    /// Callers who arrive together wait for the same attempt, which ends when the last one leaves.
    attempt: Option<WeakShared<Attempt>>,
}

impl Link {
    pub fn new(client: Client, timeout: Duration) -> Self {
        Self { client, timeout, check_after: CHECK_AFTER, state: Lock::default() }
    }

    /// Another link to the same server, for calls that are safe to repeat.
    pub fn for_retrying(&self) -> Self {
        let check_after = CHECK_BEFORE_RETRYING_AFTER;
        Self { check_after, ..Self::new(self.client.clone(), self.timeout) }
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.connection().await?.query(command, Expect::default()).await
    }

    /// A connection that has just been seen to work.
    pub async fn connection(&self) -> RedisResult<Arc<Connection>> {
        let attempt = {
            let mut state = self.state.lock();
            match &state.current {
                Some(current) if current.has_replied_within(self.check_after) => {
                    return Ok(current.clone());
                }
                _ => self.attempt(&mut state),
            }
        };
        let connection = attempt.await?;
        let _old = self.state.lock().current.replace(connection.clone());
        Ok(connection)
    }

    fn attempt(&self, state: &mut State) -> Shared<Attempt> {
        let under_way = state.attempt.as_ref().and_then(WeakShared::upgrade);
        if let Some(attempt) = under_way.filter(|attempt| attempt.peek().is_none()) {
            return attempt;
        }
        let (client, timeout, old) = (self.client.clone(), self.timeout, state.current.clone());
        let attempt = async move {
            match old {
                Some(old) if old.answers().await => Ok(old),
                _ => Connection::open(&client, timeout).await.map(Arc::new),
            }
        };
        let attempt = attempt.boxed().shared();
        state.attempt = attempt.downgrade();
        attempt
    }
}

/// What may make a reply slow.
#[derive(Clone, Copy, Default)]
pub struct Expect {
    /// How long the server may block.
    pub block: Duration,
    /// The likely size of the reply.
    pub bytes: usize,
}

pub struct Connection {
    inner: MultiplexedConnection,
    timeout: Duration,
    pub opened: Instant,
    /// `None` once the connection is lost.
    last_reply: Lock<Option<Instant>>,
}

impl Connection {
    async fn open(client: &Client, timeout: Duration) -> RedisResult<Self> {
        // Without a runtime the `redis` crate would panic.
        runtime::executor()?;
        // A request that found the queue full would wait for its caller's next poll.
        let config = AsyncConnectionConfig::new().set_pipeline_buffer_size(usize::MAX >> 3);
        let config = config.set_connection_timeout(None).set_response_timeout(None);
        let connect = client.get_multiplexed_async_connection_with_config(&config);
        let inner = unless_silent(timeout, || (), connect).await;
        let inner = inner.map_err(|error| with_address(error, client))?;
        let opened = Instant::now();
        let connection = Self { inner, timeout, opened, last_reply: Lock::new(Some(opened)) };
        connection.check_version().await?;
        Ok(connection)
    }

    async fn check_version(&self) -> RedisResult<()> {
        // A server that refuses `INFO` is taken on trust.
        let reply = self.exchange(cmd("INFO").arg("server"), Expect::default()).await?;
        let version = decode::<InfoDict>(reply).ok().and_then(|info| info.get("redis_version"));
        let is_old = |version: &String| {
            version
                .split('.')
                .next()
                .and_then(|major| major.parse().ok())
                .is_some_and(|n: u32| n < 7)
        };
        version.filter(is_old).map_or(Ok(()), |version| {
            let found = format!("the server has version {version}");
            Err((ErrorKind::Client, "Redis 7 or later is needed", found).into())
        })
    }

    fn has_replied_within(&self, time: Duration) -> bool {
        self.last_reply.lock().is_some_and(|at| at.elapsed() < time)
    }

    /// A refusal is an answer too.
    async fn answers(&self) -> bool {
        let is_lost = || self.last_reply.lock().is_none();
        !is_lost() && self.exchange(&cmd("PING"), Expect::default()).await.is_ok() && !is_lost()
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd, expect: Expect) -> RedisResult<T> {
        decode(self.exchange(command, expect).await?.extract_error()?)
    }

    async fn exchange(&self, command: &Cmd, expect: Expect) -> RedisResult<Value> {
        let mut inner = self.inner.clone();
        let send = inner.req_packed_command(command);
        let reply = self.wait(size(command), expect, send).await?;
        self.record(std::slice::from_ref(&reply));
        Ok(reply)
    }

    /// One reply for each command, any of which may be the server's refusal.
    pub async fn query_all(&self, commands: Vec<Cmd>, expect: Expect) -> RedisResult<Vec<Value>> {
        let (count, sent) = (commands.len(), commands.iter().map(size).sum());
        let mut commands = commands.into_iter();
        let part = |_| {
            let (mut inner, mut part) = (self.inner.clone(), Pipeline::new());
            commands.by_ref().take(PART).for_each(|command| _ = part.add_command(command));
            maybe_done(Box::pin(async move {
                let replies = inner.req_packed_commands(&part, 0, part.len()).await;
                replies.inspect(|replies| self.record(replies))
            }))
        };
        let mut parts: Vec<_> = (0..count.div_ceil(PART)).map(part).collect();
        // The parts are always polled in order, so they are sent in order.
        let all = poll_fn(|cx| {
            let pending =
                parts.iter_mut().filter_map(|part| part.poll_unpin(cx).is_pending().then_some(()));
            if pending.count() > 0 {
                return Poll::Pending;
            }
            let mut replies = Vec::with_capacity(count);
            for part in parts.iter_mut().filter_map(|part| Pin::new(part).take_output()) {
                replies.extend(part?);
            }
            Poll::Ready(Ok(replies))
        });
        self.wait(sent, expect, all).await
    }

    async fn wait<T>(
        &self,
        sent: usize,
        expect: Expect,
        reply: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        let timeouts = 1 + sent.saturating_add(expect.bytes) / BYTES_PER_TIMEOUT;
        let limit = self.timeout.saturating_mul(timeouts.try_into().unwrap_or(u32::MAX));
        // Replies come in order, so one for another caller brings this one nearer.
        let progress = || *self.last_reply.lock();
        let reply = unless_silent(limit.saturating_add(expect.block), progress, reply).await;
        reply.inspect_err(|error| {
            self.last_reply.lock().take_if(|_| remedy(error) == Remedy::Reconnect);
        })
    }

    fn record(&self, replies: &[Value]) {
        let ends_it = |reply: &Value| match reply {
            Value::ServerError(error) => remedy(&error.clone().into()) == Remedy::Reconnect,
            _ => false,
        };
        let is_lost = replies.iter().any(ends_it);
        let mut last_reply = self.last_reply.lock();
        *last_reply = last_reply.filter(|_| !is_lost).map(|_| Instant::now());
    }
}

/// Awaits `call`, unless `progress` stays the same for `limit`. The time is counted in slices, so
/// that a caller who was busy elsewhere for a long while has used up only one.
async fn unless_silent<T, P: PartialEq>(
    limit: Duration,
    progress: impl Fn() -> P,
    call: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    const SLICES: u32 = 8;
    let (mut call, mut silent) = (pin!(call), 0);
    while silent < SLICES {
        let before = progress();
        let slice = if limit == Duration::MAX { limit } else { limit / SLICES };
        if let Some(result) = within(slice, call.as_mut()).await {
            return result;
        }
        silent = if progress() == before { silent + 1 } else { 0 };
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, format!("no reply within {limit:?}")).into())
}

/// The words of a command.
pub fn words(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command
        .args_iter()
        .filter_map(|arg| if let Arg::Simple(word) = arg { Some(word) } else { None })
}

fn size(command: &Cmd) -> usize {
    words(command).map(<[u8]>::len).sum()
}

fn with_address(error: RedisError, client: &Client) -> RedisError {
    let kind = match &error {
        error if error.is_timeout() => io::ErrorKind::TimedOut,
        error if error.is_connection_refusal() => io::ErrorKind::ConnectionRefused,
        error if remedy(error) == Remedy::Reconnect => io::ErrorKind::NotConnected,
        _ => return error,
    };
    let address = client.get_connection_info().addr();
    io::Error::new(kind, format!("cannot connect to Redis at {address}: {error}")).into()
}
