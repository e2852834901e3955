//! What to do about each error, and the errors that the connector makes itself.

use crate::Error;
use redis::{ErrorKind, RedisError};
use std::error::Error as StdError;
use std::io;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// The server will get over it.
    Retry,
    /// The connection is lost, or the address may by now lead to another server.
    Reconnect,
    Fail,
}

/// Sorts the codes that Redis 7 and 8 and Valkey send. Any other needs a person: `NOAUTH`,
/// `WRONGPASS`, `NOPERM`, `DENIED`, `WRONGTYPE`, a cluster's `MOVED`, and so on.
pub fn remedy(error: &RedisError) -> Remedy {
    let says = |text| error.detail().is_some_and(|detail| detail.contains(text));
    match error.code() {
        // A reply that was cut short is a `Parse` error.
        _ if matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse) => Remedy::Reconnect,
        Some("READONLY" | "MASTERDOWN" | "REDIRECT") => Remedy::Reconnect,
        Some("LOADING" | "BUSY" | "TRYAGAIN" | "CLUSTERDOWN") => Remedy::Retry,
        Some("OOM" | "MISCONF" | "NOREPLICAS") => Remedy::Retry,
        // A blocked read ends like this when the server is demoted or the stream is deleted.
        Some("UNBLOCKED" | "NOGROUP") => Remedy::Retry,
        Some("ERR") if says("max number of clients") => Remedy::Reconnect,
        // The `redis` crate drops the code of a refused `SELECT`.
        Some("ERR") if says("is busy running") => Remedy::Retry,
        _ => Remedy::Fail,
    }
}

/// Kept apart from `Parse`, so that a value of the wrong type is not taken for a lost connection.
pub fn unexpected(detail: impl ToString) -> RedisError {
    (ErrorKind::UnexpectedReturnType, "unexpected value", detail.to_string()).into()
}

/// Lets `timeout`, `stop_on` and the like keep a flux's `RedisError`. A wrapped `RedisError` comes
/// back as it was, and a timeout answers [`is_timeout`](RedisError::is_timeout).
impl From<Error> for RedisError {
    fn from(error: Error) -> Self {
        let wrapped = error.downcast_ref().filter(|_| error.kind() == crate::ErrorKind::Other);
        wrapped.cloned().unwrap_or_else(|| io::Error::from(error).into())
    }
}

/// An `Error` that was turned into a `RedisError` comes back with its kind and its cause, such as
/// the count in [`Abandoned`](crate::Abandoned).
impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        let original = || {
            let cause = error.source()?.downcast_ref::<Arc<dyn StdError + Send + Sync>>()?;
            cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<Self>().cloned()
        };
        original().unwrap_or_else(|| Self::new(error))
    }
}
