//! The runtime that the `redis` crate puts its connections on, and a bounded wait.

use crate::rt::{self, Executor};
use futures_util::future::{Either, select};
use redis::RedisResult;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// tokio inside a tokio runtime, and otherwise smol.
pub fn executor() -> RedisResult<Arc<dyn Executor>> {
    #[cfg(feature = "tokio")]
    if let Ok(handle) = tokio::runtime::Handle::try_current() {
        return Ok(Arc::new(rt::Tokio::from(handle)));
    }
    #[cfg(feature = "smol")]
    return Ok(Arc::new(rt::Smol));
    #[cfg(not(feature = "smol"))]
    Err((redis::ErrorKind::Client, "Redis needs a tokio runtime, or the feature `smol`").into())
}

/// Awaits `future` for up to `limit`. Unlike `timeout`, it does not start again after a late poll.
pub async fn within<F: Future>(limit: Duration, future: F) -> Option<F::Output> {
    match select(pin!(future), rt::sleep(limit)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}
