//! The runtime that the `redis` crate puts its connections on.

use crate::rt::{self, Executor};
use redis::RedisResult;
use std::sync::Arc;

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
