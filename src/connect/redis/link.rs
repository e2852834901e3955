//! One connection, made on demand and replaced when it is lost.

use crate::core::sync::Lock;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, Client, Cmd, ErrorKind, FromRedisValue, Pipeline};
use redis::{RedisError, RedisResult, Value};
use std::io;
use std::time::Duration;

/// Shared, so that callers who arrive together wait for the same attempt.
type Connecting = Shared<BoxFuture<'static, RedisResult<MultiplexedConnection>>>;

pub struct Link {
    client: Client,
    timeout: Duration,
    current: Lock<Option<Connecting>>,
}

impl Link {
    pub fn new(client: Client, timeout: Duration) -> Self {
        Self { client, timeout, current: Lock::new(None) }
    }

    pub fn another(&self, timeout: impl FnOnce(Duration) -> Duration) -> Self {
        Self::new(self.client.clone(), timeout(self.timeout))
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let send = |mut to: MultiplexedConnection| async move {
            to.req_packed_command(command).await?.extract_error()
        };
        decode(self.connected(send).await?)
    }

    /// One reply for each command, any of which may be the server's refusal.
    pub async fn query_all(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let send = |mut to: MultiplexedConnection| async move {
            to.req_packed_commands(commands, 0, commands.len()).await
        };
        self.connected(send).await
    }

    async fn connected<T, Fut>(
        &self,
        send: impl FnOnce(MultiplexedConnection) -> Fut,
    ) -> RedisResult<T>
    where
        Fut: Future<Output = RedisResult<T>>,
    {
        let used = self.current.lock().get_or_insert_with(|| self.connect()).clone();
        let (result, lost) = match used.clone().await {
            Ok(connection) => {
                let result = within(self.timeout, send(connection)).await;
                let lost = result.as_ref().is_err_and(needs_new_connection);
                (result, lost)
            }
            Err(error) => (Err(error), true),
        };
        // Another caller may have replaced it already.
        let _old = self.current.lock().take_if(|current| lost && current.ptr_eq(&used));
        result
    }

    fn connect(&self) -> Connecting {
        let (client, limit) = (self.client.clone(), self.timeout);
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connect = async move {
            within(limit, client.get_multiplexed_async_connection_with_config(&config)).await
        };
        connect.boxed().shared()
    }
}

/// The `redis` crate's own timeout looks at the clock first on smol, so a consumer that was busy
/// for too long would lose a reply that came in time.
async fn within<T>(limit: Duration, call: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let late = |error| io::Error::new(io::ErrorKind::TimedOut, error);
    crate::timeout(limit, call).await.map_err(late)?
}

/// A reply that was cut short is a `Parse` error, and a demoted primary answers `READONLY`.
fn needs_new_connection(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse) || error.code() == Some("READONLY")
}

/// Whether waiting may help.
pub fn is_transient(error: &RedisError) -> bool {
    needs_new_connection(error) || matches!(error.code(), Some("LOADING" | "BUSY" | "MASTERDOWN"))
}

pub fn decode<T: FromRedisValue>(value: Value) -> RedisResult<T> {
    T::from_redis_value(value).map_err(unexpected)
}

/// Kept apart from `Parse`, so that a value of the wrong type is not taken for a lost connection.
pub fn unexpected(detail: impl ToString) -> RedisError {
    (ErrorKind::UnexpectedReturnType, "unexpected value", detail.to_string()).into()
}
